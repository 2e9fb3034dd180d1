# G, the weighted spread of the hidden outputs within classes, and its gradient. Rows are sorted by
# class, so a tile holds few classes.

cdef struct VarianceJob:
    void* objective
    const real* negated_means
    bint over_weights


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
    weigh_members(block)
    for j in range(s.hidden):
        activate(<JumpSlopes*>NULL, &objective.layers, j, tile.width, tile.sums + j * stride,
                 hidden, slopes, jump_slopes, stride)
        multiply(distances, hidden, block.weights, tile.width)
        combine(distances, 1,
                transposed(job.negated_means + block.first_class * s.hidden + j, s.hidden),
                block.errors, block.n_classes, tile.width, stride, True)
        add_dots(of_jumps + j, s.hidden, jump_slopes, s.levels, distances, 1, tile.width, stride)
        if job.over_weights:
            multiply(tile.slopes + j * stride, distances, slopes, tile.width)
    if job.over_weights:
        add_dots(sums + s.hidden_at, s.inputs + 1, tile.slopes, s.hidden, tile.inputs,
                 s.inputs + 1, tile.width, stride)


cdef void visit_variance(void* context, Block* block, double* sums) noexcept nogil:
    cdef VarianceJob* job = <VarianceJob*>context
    variance_block(<Objective>job.objective, job, block, sums)


cdef void variance_gradient(
    Objective objective, const double* parameters, const double* class_means, bint over_weights,
    double* gradient_out,
) noexcept nogil:
    """dG/dp over the jumps and, if asked, the hidden weights; the rest of the vector is zeroed."""
    cdef VarianceJob job = VarianceJob(<void*>objective, objective.direction, over_weights)
    cdef index i
    for i in range(objective.shape.outputs * objective.shape.hidden):
        objective.direction[i] = <real>-class_means[i]
    objective.load(parameters)
    objective.sweep(visit_variance, &job, False, gradient_out, objective.n_parameters)
    for i in range(objective.n_parameters):
        gradient_out[i] *= 2


def variance_and_gradient(Objective objective not None, const double[::1] parameters):
    """G, and its gradient as a whole parameter vector."""
    objective.check_length(parameters)
    result = np.empty(objective.n_parameters)
    cdef double[::1] gradient = result
    cdef double[::1] means = np.empty(objective.shape.outputs * objective.shape.hidden)
    cdef Score score
    with nogil:
        score = objective.evaluate(&parameters[0], &means[0])
        variance_gradient(objective, &parameters[0], &means[0], True, &gradient[0])
        dismiss_team(&objective.team)
    return score.variance, result
