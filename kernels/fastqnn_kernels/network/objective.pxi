# The training objective over a set of tiles, and products with its Jacobian.
#
# E = sum of weighted losses + alpha |p|^2, where a loss is the squared error or -2 log(p_class).
# "Gradient" means half of dE/dp throughout: J'e + alpha p.
#
# A tile of data has d input rows, a row of ones, a row of sample weights (0 in the padding), then
# the targets: one row of class numbers, or a row for each output.

cdef enum:
    # Tiles are summed in this many fixed groups at most, whatever the number of threads.
    MAX_PARTS = 32
    PARTIAL_SUM_BYTES = 32 << 20
    SPARE_ROWS = 4

cdef struct Block:
    Tile tile
    const real* ones
    const real* weights
    const real* targets
    index first_class
    index n_classes
    index worker
    real* errors  # M rows
    real* changes  # H rows
    real* spare

cdef struct Score:
    double error  # E
    double variance  # G
    double miss  # the measure that a target error refers to

ctypedef void (*Visit)(void* context, Block* block, double* sums) noexcept nogil

cdef struct Sweep:
    void* objective
    Visit visit
    void* context
    bint cached
    index n_sums


@cython.final
cdef class Objective:
    """E and G for one network on one set of rows. One thread at a time may use it."""

    cdef Workspace workspace
    cdef Layers layers
    cdef Shape shape
    cdef Team team
    cdef const real[:, :, ::1] tiles
    cdef const index[:, ::1] spans
    cdef const double[:, ::1] start_jumps
    cdef const double[::1] output_units
    cdef readonly index n_rows, n_free, n_parameters
    cdef readonly double total_weight
    cdef double alpha
    cdef index learned_levels, stride, feature_rows, scratch_rows, n_parts, partial_stride
    cdef bint has_classes, log_loss, output_bias, measures_largest, reuses_sums, scores_variance
    cdef double miss_factor
    cdef real* cache
    cdef real* scratch
    cdef real* direction
    cdef double* partials
    cdef double* totals
    cdef double largest[MAX_THREADS]

    def __init__(self, architecture, goal, tiles, spans, index n_threads, index cache_bytes):
        """`spans` has a row for each tile to use: its number, samples, first class and classes."""
        self.workspace = Workspace()
        create_layers(&self.layers, architecture, self.workspace)
        cdef Shape s = self.layers.shape
        cdef index t, k, n_tiles = len(spans)
        self.shape, self.tiles, self.spans = s, tiles, spans
        self.start_jumps, self.output_units = goal.start_jumps, goal.output_units
        self.has_classes, self.log_loss = goal.has_classes, goal.loss == "log"
        self.output_bias, self.learned_levels = architecture.output_bias, goal.learned_levels
        self.alpha = goal.alpha
        self.n_parameters = s.parameters
        self.n_free = s.jumps_at + self.learned_levels * s.hidden
        self.stride = self.tiles.shape[2]
        for t in range(n_tiles):
            self.n_rows += self.spans[t, 1]
            for k in range(self.spans[t, 1]):
                self.total_weight += self.tiles[self.spans[t, 0], s.inputs + 1, k]
        self.measures_largest = goal.measure == "max"
        self.miss_factor = 1 / (self.total_weight * s.outputs) if goal.measure == "mean" else 1
        open_team(&self.team, n_threads)

        self.partial_stride = round_up(2 * s.parameters - s.jumps_at + 2 * s.outputs, 8)
        self.n_parts = max(
            1, min(n_tiles, MAX_PARTS, PARTIAL_SUM_BYTES // (8 * self.partial_stride))
        )
        self.partials = self.workspace.doubles((self.n_parts + 1) * self.partial_stride)
        self.totals = self.partials + self.n_parts * self.partial_stride
        self.direction = self.workspace.reals(s.parameters)
        self.feature_rows = (
            (2 + (s.levels if self.learned_levels else 0)) * s.hidden + 1 + s.outputs
        )
        self.scratch_rows = self.feature_rows + s.hidden + s.outputs + s.levels + SPARE_ROWS
        self.scratch = self.new_features(self.team.n_threads, self.scratch_rows)
        if n_tiles * self.feature_rows * self.stride * <index>sizeof(real) <= cache_bytes:
            self.cache = self.new_features(n_tiles, self.feature_rows)

    cdef real* new_features(self, index count, index n_rows) except NULL:
        cdef real* features = self.workspace.reals(count * n_rows * self.stride)
        cdef index i
        for i in range(count):
            fill(features + (i * n_rows + self.shape.hidden) * self.stride, self.stride,
                 self.output_bias)
        return features

    cdef void locate(self, Block* block, index t, index worker, bint cached) noexcept nogil:
        cdef index stride = self.stride, H = self.shape.hidden
        cdef real* scratch = self.scratch + worker * self.scratch_rows * stride
        cdef Tile* tile = &block.tile
        tile.count, tile.stride = self.spans[t, 1], stride
        tile.width = round_up(tile.count, LANES)
        tile.inputs = &self.tiles[self.spans[t, 0], 0, 0]
        block.ones = tile.inputs + self.shape.inputs * stride
        block.weights, block.targets = block.ones + stride, block.ones + 2 * stride
        block.first_class, block.n_classes = self.spans[t, 2], self.spans[t, 3]
        block.worker = worker
        tile.hidden = scratch
        if cached and self.cache != NULL:
            tile.hidden = self.cache + t * self.feature_rows * stride
        tile.jump_slopes = tile.hidden + (H + 1) * stride
        tile.outputs = tile.hidden + (self.feature_rows - self.shape.outputs) * stride
        tile.slopes = tile.outputs - H * stride
        tile.sums = block.changes = scratch + self.feature_rows * stride
        block.errors = block.changes + H * stride
        block.spare = block.errors + self.shape.outputs * stride
        if self.reuses_sums and self.cache != NULL:
            tile.sums = self.cache + (t * self.feature_rows + H + 1) * stride

    cdef inline double pass_work(self) noexcept nogil:
        """Multiply-adds in one forward pass, counting a level as ten."""
        return <double>self.n_rows * (self.shape.jumps_at + 10 * self.shape.parameters
                                      - 10 * self.shape.jumps_at + 20 * self.shape.hidden)

    cdef void sweep(
        self, Visit visit, void* context, bint cached, double* sums_out, index n_sums
    ) noexcept nogil:
        """Visit every tile, and add up what the visits add to their `sums`."""
        cdef Sweep job = Sweep(<void*>self, visit, context, cached, n_sums)
        cdef index part
        run_tasks(&self.team, sweep_part, &job, self.n_parts, 2 * self.pass_work())
        memcpy(sums_out, self.partials, n_sums * sizeof(double))
        for part in range(1, self.n_parts):
            add_scaled(sums_out, self.partials + part * self.partial_stride, 1, n_sums)

    cdef void to_probabilities(self, Block* block) noexcept nogil:
        """Turn the outputs into probabilities, and leave each sample's loss in the spare row."""
        cdef Tile* tile = &block.tile
        cdef real* losses = block.spare
        cdef real* top = losses + tile.stride
        cdef real* total = top + tile.stride
        cdef real* row
        cdef real label, value, before, tiny = <real>(1e-12 if sizeof(real) == 4 else 1e-40)
        cdef index i, k
        for i in range(block.first_class, block.first_class + block.n_classes):
            row, label = tile.outputs + i * tile.stride, <real>i
            for k in range(tile.width):
                value, before = row[k], losses[k]
                losses[k] = value if block.targets[k] == label else before
        fill(losses + tile.count, tile.width - tile.count, 0)
        softmax(tile.outputs, self.shape.outputs, tile.width, tile.stride, top, total)
        for k in range(tile.width):
            losses[k] = <real>2 * (top[k] - losses[k] + logarithm(total[k]))
        # Drops the smallest: their products would be slow subnormal numbers.
        for i in range(self.shape.outputs):
            row = tile.outputs + i * tile.stride
            for k in range(tile.width):
                row[k] = row[k] if row[k] > tiny else <real>0

    cdef void compute_features(self, Block* block) noexcept nogil:
        if self.learned_levels:
            forward(<JumpSlopes*>NULL, &self.layers, &block.tile)
        else:
            forward(<Slopes*>NULL, &self.layers, &block.tile)
        if self.log_loss:
            self.to_probabilities(block)

    cdef inline void recall_features(self, Block* block) noexcept nogil:
        """The features at the point last linearised, for a block located as `cached`."""
        if self.cache == NULL:
            self.compute_features(block)

    cdef void subtract_targets(self, const Block* block, index i, unaliased out) noexcept nogil:
        cdef const real* row = block.tile.outputs + i * self.stride
        cdef const real* targets = block.targets + (0 if self.has_classes else i * self.stride)
        cdef real label = <real>i
        cdef index k
        if self.has_classes:
            for k in range(block.tile.width):
                out[k] = row[k] - (<real>1 if targets[k] == label else <real>0)
        else:
            for k in range(block.tile.width):
                out[k] = row[k] - targets[k]

    cdef void score_block(self, Block* block, double* sums) noexcept nogil:
        cdef Tile* tile = &block.tile
        cdef real* errors = block.spare + self.stride
        cdef real* weighted = errors + self.stride
        cdef real largest
        cdef index i, k
        if not (self.reuses_sums and self.cache != NULL):
            weigh_inputs(&self.shape, self.layers.weights, tile, tile.sums)
        forward_from_sums(<Values*>NULL, &self.layers, tile)
        if self.log_loss:
            self.to_probabilities(block)
            add_dot(sums, block.spare, block.weights, tile.width)
        for i in range(self.shape.outputs if self.measures_largest or not self.log_loss else 0):
            self.subtract_targets(block, i, errors)
            if not self.log_loss:
                multiply(weighted, errors, block.weights, tile.width)
                add_dot(sums + i, errors, weighted, tile.width)
            if self.measures_largest:
                largest = 0
                for k in range(tile.count):
                    largest = at_least(at_least(errors[k], -errors[k]), largest)
                self.largest[block.worker] = max(
                    self.largest[block.worker], largest * self.output_units[i]
                )
        if self.scores_variance:
            add_class_sums(&self.shape, block, sums + self.shape.outputs)

    cdef void add_penalty_slope(self, double* out, const double* p, index count) noexcept nogil:
        """out += alpha p, but for the output biases."""
        cdef index i, H = self.shape.hidden, at = self.shape.hidden_at
        for i in range(self.shape.outputs):
            add_scaled(out + i * (H + 1), p + i * (H + 1), self.alpha, H)
        add_scaled(out + at, p + at, self.alpha, count - at)

    cdef double penalty(self, const double* p) noexcept nogil:
        cdef index i, H = self.shape.hidden, at = self.shape.hidden_at
        cdef double total = inner(p + at, p + at, self.n_parameters - at)
        for i in range(self.shape.outputs):
            total += inner(p + i * (H + 1), p + i * (H + 1), H)
        return self.alpha * total

    cdef inline void load(self, const double* parameters) noexcept nogil:
        load_layers(&self.layers, parameters, &self.start_jumps[0, 0])

    cdef Score score_loaded(self, double* class_means) noexcept nogil:
        """As `evaluate`, at what the layers hold and without the penalty."""
        cdef Score score = Score(0, 0, 0)
        cdef index i, M = self.shape.outputs
        self.scores_variance = class_means != NULL
        clear(self.largest, self.team.n_threads)
        self.sweep(visit_score, <void*>self, False, self.totals,
                   M + (self.shape.hidden_at + 1 if self.scores_variance else 0))
        for i in range(M):
            score.error += self.totals[i]
            score.miss += self.miss_factor * self.totals[i] * self.output_units[i] ** 2
        if self.measures_largest:
            score.miss = 0 if isfinite(score.error) else INFINITY
            for i in range(self.team.n_threads):
                score.miss = max(score.miss, self.largest[i])
        if self.scores_variance:
            score.variance = finish_variance(&self.shape, self.totals + M, class_means)
        return score

    cdef Score evaluate(self, const double* parameters, double* class_means) noexcept nogil:
        """E at `parameters`; G too, and the class means (M, H), unless `class_means` is NULL."""
        self.load(parameters)
        cdef Score score = self.score_loaded(class_means)
        # Taken at alpha = 0 too: it carries a non-finite parameter into E.
        score.error += self.penalty(parameters)
        return score

    cdef void pull_back(self, Block* block, double* sums) noexcept nogil:
        """sums += J' v, for the v that stands in `block.errors`."""
        cdef Tile* tile = &block.tile
        cdef Shape* s = &self.shape
        cdef index j, r, at, stride = self.stride
        add_dots(sums, s.hidden + 1, block.errors, s.outputs, tile.hidden, s.hidden + 1,
                 tile.width, stride)
        pass_back(s, self.layers.weights, tile, block.errors, block.changes)
        for j in range(s.hidden):
            for r in range(self.learned_levels):
                at = r * s.hidden + j
                add_dot(sums + s.jumps_at + at, block.changes + j * stride,
                        tile.jump_slopes + at * stride, tile.width)
            multiply_in_place(block.changes + j * stride, tile.slopes + j * stride, tile.width)
        add_dots(sums + s.hidden_at, s.inputs + 1, block.changes, s.hidden, tile.inputs,
                 s.inputs + 1, tile.width, stride)

    cdef void push_forward(self, Block* block) noexcept nogil:
        """block.errors = J direction."""
        cdef Tile* tile = &block.tile
        cdef Shape* s = &self.shape
        cdef index j, r, at, stride = self.stride
        weigh_inputs(s, self.direction, tile, block.changes)
        for j in range(s.hidden):
            multiply_in_place(block.changes + j * stride, tile.slopes + j * stride, tile.width)
            for r in range(self.learned_levels):
                at = r * s.hidden + j
                add_scaled(block.changes + j * stride, tile.jump_slopes + at * stride,
                           self.direction[s.jumps_at + at], tile.width)
        weigh_hidden(s, self.direction, tile, block.errors)
        combine(block.errors, s.outputs, by_rows(self.layers.weights, s.hidden + 1),
                block.changes, s.hidden, tile.width, stride, True)

    cdef void weigh_errors(self, Block* block) noexcept nogil:
        cdef index i
        for i in range(self.shape.outputs):
            self.subtract_targets(block, i, block.errors + i * self.stride)
            multiply_in_place(block.errors + i * self.stride, block.weights, block.tile.width)

    cdef void gradient_block(self, Block* block, double* sums) noexcept nogil:
        self.compute_features(block)
        self.weigh_errors(block)
        self.pull_back(block, sums)

    cdef void linearise(self, const double* parameters, double* gradient_out) noexcept nogil:
        """The gradient at `parameters`, which become the point that Jacobian products refer to."""
        self.load(parameters)
        self.sweep(visit_gradient, <void*>self, True, gradient_out, self.n_free)
        self.add_penalty_slope(gradient_out, parameters, self.n_free)

    cdef void curvature_block(self, Block* block, double* sums) noexcept nogil:
        cdef index i, k, width = block.tile.width
        cdef real* mean = block.spare
        cdef real* row
        cdef const real* chances
        self.recall_features(block)
        self.push_forward(block)
        if self.log_loss:
            fill(mean, width, 0)
            for i in range(self.shape.outputs):
                multiply_add(mean, block.errors + i * self.stride,
                             block.tile.outputs + i * self.stride, width)
        for i in range(self.shape.outputs):
            row, chances = block.errors + i * self.stride, block.tile.outputs + i * self.stride
            if self.log_loss:
                for k in range(width):
                    row[k] = chances[k] * (row[k] - mean[k])
            multiply_in_place(row, block.weights, width)
        self.pull_back(block, sums)

    cdef void apply_curvature(self, const double* direction, double* out) noexcept nogil:
        """out = (J'J + alpha P) direction."""
        narrow(self.direction, direction, self.n_free)
        self.sweep(visit_curvature, <void*>self, True, out, self.n_free)
        self.add_penalty_slope(out, direction, self.n_free)

    cdef int check_length(self, const double[::1] parameters) except -1:
        if parameters.shape[0] != self.n_parameters:
            raise ValueError(f"Expected {self.n_parameters} parameters, got {parameters.shape[0]}.")
        return 0

    def score(self, const double[::1] parameters):
        """E, and the measure that a target error refers to."""
        cdef Score score
        self.check_length(parameters)
        with nogil:
            score = self.evaluate(&parameters[0], NULL)
            dismiss_team(&self.team)
        return score.error, score.miss


cdef void sweep_part(void* context, index part, index worker) noexcept nogil:
    cdef Sweep* job = <Sweep*>context
    cdef index t, n_tiles = (<Objective>job.objective).spans.shape[0]
    cdef index n_parts = (<Objective>job.objective).n_parts
    cdef double* sums = (<Objective>job.objective).partials
    cdef Block block
    sums += part * (<Objective>job.objective).partial_stride
    clear(sums, job.n_sums)
    for t in range(part * n_tiles // n_parts, (part + 1) * n_tiles // n_parts):
        (<Objective>job.objective).locate(&block, t, worker, job.cached)
        job.visit(job.context, &block, sums)


cdef void visit_score(void* objective, Block* block, double* sums) noexcept nogil:
    (<Objective>objective).score_block(block, sums)


cdef void visit_gradient(void* objective, Block* block, double* sums) noexcept nogil:
    (<Objective>objective).gradient_block(block, sums)


cdef void visit_curvature(void* objective, Block* block, double* sums) noexcept nogil:
    (<Objective>objective).curvature_block(block, sums)
