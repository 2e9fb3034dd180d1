# The evaluator for tiles in memory.

cdef enum:
    # Tiles are summed in this many fixed groups at most, whatever the number of threads.
    MAX_PARTS = 32
    PARTIAL_SUM_BYTES = 32 << 20

cdef enum Job:
    SCORE, SPREADS, GRADIENT_SUMS, CURVATURE_PRODUCT, VARIANCE_SLOPES

# What the cache holds for every tile.
cdef enum Cached:
    NOTHING
    # Hidden outputs, slopes and curvatures of `point`.
    FEATURES
    # The first layer's sums for `trial`, which spare a step of the jumps that product.
    FIRST_SUMS

cdef struct Sweep:
    void* evaluator
    Job job
    index n_parts
    index n_sums
    bint with_variance
    Extent extent

cdef struct Reading:
    void* evaluator
    void* reader
    index n_shares
    double work_per_row

# One thread's working rows for a tile.
cdef struct Scratch:
    real* changes  # a row for each hidden unit and output
    real* members  # a row for each class
    real* spare  # LOSS_ROWS + R


cdef class TileEvaluator(Evaluator):
    # The member as last scored. Trials thus leave `point` and its features alone.
    cdef Stack trial
    cdef const real[:, :, ::1] tiles
    cdef const index[:, ::1] spans
    cdef const index* chosen
    cdef index n_chosen
    cdef double* tile_weights
    cdef double* start_jumps
    cdef const double[::1] output_units
    cdef index feature_rows, scratch_rows, n_parts, partial_stride
    cdef bint measures_largest
    cdef double miss_factor
    cdef Cached cached
    cdef real* cache
    cdef real* scratch
    cdef real* direction
    cdef real* negated_means
    cdef double* partials
    cdef double* totals
    cdef double largest[MAX_THREADS]

    def __init__(self, architecture, goal, tiles, spans, index n_threads, index cache_bytes,
                 check=None):
        """`spans` has a row for each tile to use, as `locate_data` reads it."""
        Evaluator.__init__(self, architecture, goal, n_threads, check)
        create_stack(&self.trial, self.shape, architecture, self)
        cdef Shape* s = &self.shape
        cdef index t, k, n_tiles = len(spans), n_classes = s.outputs * self.loss.has_classes
        self.tiles, self.spans = tiles, spans
        self.n_tiles = self.n_chosen = n_tiles
        self.output_units = goal.output_units
        cdef const double[:, ::1] start_jumps = goal.start_jumps
        self.tile_weights = self.doubles(n_tiles + s.levels * s.units)
        self.start_jumps = self.tile_weights + n_tiles
        for k in range(s.levels * s.units):
            self.start_jumps[k] = start_jumps[k // s.units, k % s.units]
        self.stride = self.tiles.shape[2]
        for t in range(n_tiles):
            self.n_rows += self.spans[t, 1]
            for k in range(self.spans[t, 1]):
                self.total_weight += self.tiles[self.spans[t, 0], s.inputs + 1, k]
                self.tile_weights[t] += self.tiles[self.spans[t, 0], s.inputs + 1, k]
        self.chosen_weight = self.total_weight
        self.measures_largest = goal.measure == "max"
        self.miss_factor = 1 / (self.total_weight * s.outputs) if goal.measure == "mean" else 1

        self.partial_stride = round_up(
            max(s.parameters + s.levels * s.units, count_class_sums(s)) + 2 * s.outputs, 8
        )
        self.n_parts = max(
            1, min(n_tiles, MAX_PARTS, PARTIAL_SUM_BYTES // (8 * self.partial_stride))
        )
        self.partials = self.doubles((self.n_parts + 1) * self.partial_stride)
        self.totals = self.partials + self.n_parts * self.partial_stride
        self.direction = self.reals(s.parameters + n_classes * s.units)
        self.negated_means = self.direction + s.parameters
        self.feature_rows = (
            hidden_rows(s) + (1 + (s.levels if self.learned_levels else 0)) * s.units
            + s.outputs * (2 if self.loss.curvature == DIAGONAL else 1)
        )
        self.scratch_rows = (
            self.feature_rows + s.units + s.outputs + n_classes + LOSS_ROWS + s.levels
            + s.units * (n_classes > 0 and s.depth > 1)
        )
        self.scratch = self.new_features(self.threads.count, self.scratch_rows)
        if n_tiles * self.feature_rows * self.stride * <index>sizeof(real) <= cache_bytes:
            self.cache = self.new_features(n_tiles, self.feature_rows)

    cdef real* new_features(self, index count, index n_rows) except NULL:
        cdef real* features = self.reals(count * n_rows * self.stride)
        cdef index i
        for i in range(count):
            fill_bias_rows(&self.shape, features + i * n_rows * self.stride, self.stride)
        return features

    cdef int choose_tiles(self, const index* tiles, index count) except -1 nogil:
        cdef index n
        self.chosen, self.n_chosen = tiles, self.n_tiles if tiles == NULL else count
        self.chosen_weight, self.cached = self.total_weight if tiles == NULL else 0, NOTHING
        for n in range(0 if tiles == NULL else count):
            self.chosen_weight += self.tile_weights[tiles[n]]
        return 0

    cdef inline index chosen_tile(self, index n) noexcept nogil:
        return n if self.chosen == NULL else self.chosen[n]

    cdef Scratch locate(self, Block* block, index t, index worker, bint at_point) noexcept nogil:
        """Features that are `at_point` lie in the cache, if it holds them."""
        cdef Shape* s = &self.shape
        cdef index stride = self.stride
        cdef real* own = self.scratch + worker * self.scratch_rows * stride
        cdef real* kept = self.cache + t * self.feature_rows * stride
        cdef Tile* tile = &block.tile
        cdef Scratch rows
        locate_data(block, &self.tiles[self.spans[t, 0], 0, 0], s.inputs, &self.spans[t, 0], stride)
        tile.hidden = kept if at_point and self.cached == FEATURES else own
        tile.jump_slopes = tile.hidden + hidden_rows(s) * stride
        tile.slopes = tile.jump_slopes + (s.levels if self.learned_levels else 0) * s.units * stride
        tile.outputs = tile.slopes + s.units * stride
        block.curvatures = tile.outputs + (self.loss.curvature == DIAGONAL) * s.outputs * stride
        # The sums are spent before any pass needs `changes`.
        tile.sums = rows.changes = own + self.feature_rows * stride
        if self.cached == FIRST_SUMS and not at_point:
            tile.sums = kept + hidden_rows(s) * stride
        rows.members = rows.changes + (s.units + s.outputs) * stride
        rows.spare = rows.members + self.loss.has_classes * s.outputs * stride
        return rows

    cdef void compute_features(self, Block* block, real* spare) noexcept nogil:
        if self.learned_levels:
            forward(<JumpSlopes*>NULL, &self.point, &block.tile, False, False)
        else:
            forward(<Slopes*>NULL, &self.point, &block.tile, False, False)
        self.loss.prepare(block, spare)

    cdef void score_block(
        self, const Sweep* sweep, Block* block, const Scratch* rows, index worker, double* sums
    ) noexcept nogil:
        cdef real largest
        cdef index i, k
        forward(<Values*>NULL, &self.trial, &block.tile, self.cached == FIRST_SUMS, False)
        if sweep.job == SPREADS:
            self.loss.add_spreads(block, rows.spare, sums)
            return
        self.loss.add_values(block, rows.spare, sums)
        for i in range(self.shape.outputs if self.measures_largest else 0):
            self.loss.residuals(block, i, rows.spare)
            largest = 0
            for k in range(block.tile.count):
                largest = at_least(magnitude(rows.spare[k]), largest)
            self.largest[worker] = max(self.largest[worker], largest * self.output_units[i])
        if sweep.with_variance:
            add_class_sums(&self.shape, block, rows.members, rows.spare, sums + self.shape.outputs)

    cdef void variance_block(
        self, Extent extent, Block* block, const Scratch* rows, double* sums
    ) noexcept nogil:
        # A tile's slopes and outputs have the layout of `changes`, and this pass stores no slopes.
        # With one layer, nothing needs the error's rows and the variance's at once.
        cdef VarianceRows own = VarianceRows(
            rows.members, block.tile.slopes, block.tile.slopes, rows.spare
        )
        if self.shape.depth > 1:
            own.of_variance = rows.spare + (LOSS_ROWS + self.shape.levels) * self.stride
        if extent == AGREED_JUMPS:
            forward(<Values*>NULL, &self.trial, &block.tile, False, False)
            self.loss.prepare(block, rows.spare)
            self.loss.weigh_slopes(block, rows.members)
            copy(block.tile.outputs, rows.members, self.shape.outputs * self.stride)
        else:
            forward_to_last_sums(<Values*>NULL, &self.trial, &block.tile, False)
        add_variance_slopes(&self.trial, block, self.negated_means, extent, &own, sums)

    cdef void add_tile(self, const Sweep* sweep, index t, index worker, double* sums) noexcept nogil:
        cdef Block block
        cdef bint at_point = sweep.job == GRADIENT_SUMS or sweep.job == CURVATURE_PRODUCT
        cdef Scratch rows = self.locate(&block, t, worker, at_point)
        cdef real* of_outputs = rows.changes + self.shape.units * self.stride
        if sweep.job == VARIANCE_SLOPES:
            self.variance_block(sweep.extent, &block, &rows, sums)
        elif not at_point:
            self.score_block(sweep, &block, &rows, worker, sums)
        else:
            if sweep.job == GRADIENT_SUMS or self.cached != FEATURES:
                self.compute_features(&block, rows.spare)
            if sweep.job == GRADIENT_SUMS:
                self.loss.weigh_slopes(&block, of_outputs)
            else:
                push(&self.point, &block.tile, self.direction, self.learned_levels, rows.changes)
                apply_curvature(self.loss.curvature, &block, self.shape.outputs, of_outputs,
                                rows.spare)
            pull(&self.point, &block.tile, rows.changes, self.learned_levels, sums, NULL)

    cdef void add_part(self, const Sweep* sweep, index part, index worker) noexcept nogil:
        cdef index n, count = self.n_chosen
        cdef double* sums = self.partials + part * self.partial_stride
        clear(sums, sweep.n_sums)
        for n in range(part * count // sweep.n_parts, (part + 1) * count // sweep.n_parts):
            if may_go_on(&self.threads, worker, self.pass_work() / self.n_tiles):
                self.add_tile(sweep, self.chosen_tile(n), worker, sums)

    cdef int sweep(
        self, Job job, double* out, index n_sums, bint with_variance=False, Extent extent=JUMPS
    ) except -1 nogil:
        cdef index part, n_parts = min(self.n_parts, self.n_chosen)
        cdef Sweep sweep = Sweep(<void*>self, job, n_parts, n_sums, with_variance, extent)
        try_tasks(&self.threads, sweep_task, &sweep, n_parts,
                  2 * self.pass_work() * self.n_chosen / self.n_tiles)
        if self.threads.interruption != NULL:
            self.cached = NOTHING
            raise_interruption(&self.threads)
        memcpy(out, self.partials, n_sums * sizeof(double))
        for part in range(1, n_parts):
            add_scaled(out, self.partials + part * self.partial_stride, 1, n_sums)
        return 0

    cdef void load_trial(self, const double* parameters) noexcept nogil:
        cdef index k
        cdef int moved = 0
        if self.cached == FIRST_SUMS:
            for k in range(self.shape.layers[0].start, self.shape.weights):
                moved |= self.trial.weights[k] != <real>parameters[k]
            self.cached = NOTHING if moved else FIRST_SUMS
        load_stack(&self.trial, parameters, self.start_jumps)

    cdef int score_trial(self, double* class_means, Score* out) except -1 nogil:
        cdef index i, M = self.shape.outputs
        cdef bint with_variance = class_means != NULL
        clear(self.largest, self.threads.count)
        self.sweep(SCORE, self.totals, M + with_variance * count_class_sums(&self.shape),
                   with_variance)
        out[0] = Score(0, 0, 0)
        for i in range(M):
            out.error += self.totals[i]
            out.miss += self.miss_factor * self.totals[i] * self.output_units[i] ** 2
        if self.measures_largest:
            out.miss = 0 if isfinite(out.error) else INFINITY
            for i in range(self.threads.count):
                out.miss = max(out.miss, self.largest[i])
        if with_variance:
            out.variance = finish_variance(&self.shape, self.totals + M, class_means)
        return 0

    cdef int evaluate(
        self, const double* parameters, double* class_means, Score* out
    ) except -1 nogil:
        self.load_trial(parameters)
        self.score_trial(class_means, out)
        # Taken at alpha = 0 too: it carries a non-finite parameter into E.
        out.error += self.alpha * penalised_size(&self.shape, parameters)
        return 0

    cdef int evaluate_weights(self, const float* weights, Score* out) except -1 nogil:
        """The short way for a search: no penalty, and the jumps of the last trial."""
        cdef real* own = self.trial.weights
        cdef index k
        for k in range(self.shape.weights):
            own[k] = weights[k]
        if self.cached == FIRST_SUMS:
            self.cached = NOTHING
        return self.score_trial(NULL, out)

    cdef int sum_spreads(self, const double* parameters, double* out) except -1 nogil:
        self.load_trial(parameters)
        return self.sweep(SPREADS, out, self.shape.outputs)

    cdef int linearise(self, const double* parameters, double* gradient_out) except -1 nogil:
        load_stack(&self.point, parameters, self.start_jumps)
        self.cached = NOTHING if self.cache == NULL else FEATURES
        self.sweep(GRADIENT_SUMS, gradient_out, self.n_free)
        add_penalty_slope(&self.shape, self.alpha, gradient_out, parameters, self.n_free)
        return 0

    cdef int multiply_curvature(self, const double* direction, double* out) except -1 nogil:
        narrow(self.direction, direction, self.n_free)
        self.sweep(CURVATURE_PRODUCT, out, self.n_free)
        add_penalty_slope(&self.shape, self.alpha, out, direction, self.n_free)
        return 0

    cdef int variance_gradient(
        self, const double* parameters, const double* class_means, Extent extent, double* out
    ) except -1 nogil:
        cdef index i, n = self.n_parameters, n_jumps = n - self.shape.weights
        cdef double* sums = self.totals
        if not self.loss.has_classes:
            raise ValueError("G needs classes.")
        for i in range(self.shape.outputs * self.shape.units):
            self.negated_means[i] = <real>-class_means[i]
        self.load_trial(parameters)
        self.cached = NOTHING if self.cache == NULL else FIRST_SUMS
        self.sweep(VARIANCE_SLOPES, sums, n + n_jumps, False, extent)
        for i in range(n):
            out[i] = 2 * sums[i]
        for i in range(n - n_jumps, n if extent == AGREED_JUMPS else 0):
            if sums[i] * (sums[i + n_jumps] + self.alpha * parameters[i]) <= 0:
                out[i] = 0
        return 0

    cdef void show_share(self, const Reading* reading, index number, index worker) noexcept nogil:
        cdef Share share = Share(number, reading.n_shares, worker)
        cdef Block block
        cdef Scratch rows
        cdef index n, t
        for n in range(self.n_chosen):
            t = self.chosen_tile(n)
            if not may_go_on(&self.threads, worker, reading.work_per_row * self.spans[t, 1]):
                return
            rows = self.locate(&block, t, worker, True)
            if self.cached != FEATURES:
                self.compute_features(&block, rows.spare)
            (<Reader>reading.reader).add_block(&block, &share)

    cdef int show_blocks(self, Reader reader, double work) except -1 nogil:
        cdef index n_shares = enlist(&self.threads, work)
        cdef Reading reading = Reading(
            <void*>self, <void*>reader, n_shares, (work / n_shares + self.pass_work()) / self.n_rows
        )
        return run_tasks(&self.threads, reading_task, &reading, n_shares, work)


cdef void sweep_task(void* sweep, index part, index worker) noexcept nogil:
    (<TileEvaluator>(<Sweep*>sweep).evaluator).add_part(<Sweep*>sweep, part, worker)


cdef void reading_task(void* reading, index number, index worker) noexcept nogil:
    (<TileEvaluator>(<Reading*>reading).evaluator).show_share(<Reading*>reading, number, worker)
