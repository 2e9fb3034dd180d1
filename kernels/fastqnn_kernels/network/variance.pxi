# G, the weighted spread of the hidden outputs within classes, and its gradient. Rows are sorted by
# class, so a tile holds few classes.

cdef enum Extent:
    JUMPS
    JUMPS_AND_WEIGHTS
    # The jumps, but 0 for each one along which G cannot fall without E rising.
    AGREED_JUMPS

cdef struct VarianceJob:
    void* objective
    const real* negated_means
    Extent extent


cdef void weigh_members(Block* block) noexcept nogil:
    """A row of `block.errors` for each class of the tile: its samples' weights, else 0."""
    cdef index c, k
    cdef real label, weight
    cdef real* row
    for c in range(block.n_classes):
        row, label = block.errors + c * block.tile.stride, <real>(block.first_class + c)
        for k in range(block.tile.width):
            weight = block.weights[k]
            row[k] = weight if block.targets[k] == label else <real>0


cdef void add_class_sums(const Shape* s, Block* block, double* sums) noexcept nogil:
    """For each class, the sums of w h and of w; after them, the sum of w h^2."""
    cdef Tile* tile = &block.tile
    cdef double* of_class = sums + block.first_class * (s.hidden + 1)
    cdef index j
    weigh_members(block)
    add_dots(of_class, s.hidden + 1, block.errors, block.n_classes, tile.hidden, s.hidden,
             tile.width, tile.stride)
    add_dots(of_class + s.hidden, s.hidden + 1, block.errors, block.n_classes, block.ones, 1,
             tile.width, tile.stride)
    fill(block.spare, tile.width, 0)
    for j in range(s.hidden):
        multiply_add(block.spare, tile.hidden + j * tile.stride, tile.hidden + j * tile.stride,
                     tile.width)
    add_dot(sums + s.hidden_at, block.spare, block.weights, tile.width)


cdef double finish_variance(const Shape* s, const double* sums, double* means_out) noexcept nogil:
    cdef double weight, variance = sums[s.hidden_at]
    cdef const double* of_class
    cdef index c, j
    for c in range(s.outputs):
        of_class = sums + c * (s.hidden + 1)
        weight = of_class[s.hidden]
        for j in range(s.hidden):
            means_out[c * s.hidden + j] = of_class[j] / weight if weight > 0 else 0
        variance -= inner(of_class, means_out + c * s.hidden, s.hidden)
    return max(variance, 0)


cdef void variance_block(
    Objective objective, const VarianceJob* job, Block* block, double* sums
) noexcept nogil:
    cdef Shape* s = &objective.shape
    cdef Tile* tile = &block.tile
    cdef index j, stride = tile.stride
    cdef real* hidden = block.spare
    cdef real* slopes = hidden + stride
    cdef real* distances = slopes + stride
    cdef real* jump_slopes = distances + stride
    cdef double* of_jumps = sums + s.jumps_at
    weigh_inputs(s, objective.layers.weights, tile, tile.sums)
    if job.extent == AGREED_JUMPS:
        forward_from_sums(<Values*>NULL, &objective.layers, tile)
        if objective.log_loss:
            objective.to_probabilities(block)
        objective.weigh_errors(block)
        pass_back(s, objective.layers.weights, tile, block.errors, tile.slopes)
    weigh_members(block)
    for j in range(s.hidden):
        activate(<JumpSlopes*>NULL, &objective.layers, j, tile.width, tile.sums + j * stride,
                 hidden, slopes, jump_slopes, stride)
        multiply(distances, hidden, block.weights, tile.width)
        combine(distances, 1,
                transposed(job.negated_means + block.first_class * s.hidden + j, s.hidden),
                block.errors, block.n_classes, tile.width, stride, True)
        add_dots(of_jumps + j, s.hidden, jump_slopes, s.levels, distances, 1, tile.width, stride)
        if job.extent == AGREED_JUMPS:
            add_dots(sums + s.parameters + j, s.hidden, jump_slopes, s.levels,
                     tile.slopes + j * stride, 1, tile.width, stride)
        if job.extent == JUMPS_AND_WEIGHTS:
            multiply(tile.slopes + j * stride, distances, slopes, tile.width)
    if job.extent == JUMPS_AND_WEIGHTS:
        add_dots(sums + s.hidden_at, s.inputs + 1, tile.slopes, s.hidden, tile.inputs,
                 s.inputs + 1, tile.width, stride)


cdef void visit_variance(void* context, Block* block, double* sums) noexcept nogil:
    cdef VarianceJob* job = <VarianceJob*>context
    variance_block(<Objective>job.objective, job, block, sums)


cdef void variance_gradient(
    Objective objective, const double* parameters, const double* class_means, Extent extent,
    double* gradient_out,
) noexcept nogil:
    """dG/dp as a whole parameter vector, with zeros beyond `extent`."""
    cdef VarianceJob job = VarianceJob(<void*>objective, objective.direction, extent)
    cdef index i, n = objective.n_parameters, n_jumps = n - objective.shape.jumps_at
    cdef double* sums = objective.totals
    for i in range(objective.shape.outputs * objective.shape.hidden):
        objective.direction[i] = <real>-class_means[i]
    objective.load(parameters)
    objective.sweep(visit_variance, &job, False, sums, n + n_jumps)
    for i in range(n):
        gradient_out[i] = 2 * sums[i]
    for i in range(n - n_jumps, n if extent == AGREED_JUMPS else 0):
        if sums[i] * (sums[i + n_jumps] + objective.alpha * parameters[i]) <= 0:
            gradient_out[i] = 0


def variance_and_gradient(Objective objective not None, const double[::1] parameters):
    """G, and its gradient as a whole parameter vector."""
    objective.check_length(parameters)
    result = np.empty(objective.n_parameters)
    cdef double[::1] gradient = result
    cdef double[::1] means = np.empty(objective.shape.outputs * objective.shape.hidden)
    cdef Score score
    with nogil:
        score = objective.evaluate(&parameters[0], &means[0])
        variance_gradient(objective, &parameters[0], &means[0], JUMPS_AND_WEIGHTS, &gradient[0])
        dismiss_team(&objective.team)
    return score.variance, result
