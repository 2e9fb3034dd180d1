# The Jacobian itself, for callers who want to see it. Training never forms it.

@cython.final
cdef class JacobianWriter(Reader):
    cdef Evaluator evaluator
    cdef real[:, :, ::1] out
    cdef real* sensitivities
    cdef real* inputs
    cdef index n_rows, done

    def __init__(self, Evaluator evaluator not None, real[:, :, ::1] out):
        cdef Shape* s = &evaluator.shape
        self.evaluator, self.out = evaluator, out
        self.n_rows = sensitivity_rows(s, evaluator.learned_levels)
        self.sensitivities = self.reals(s.outputs * self.n_rows * evaluator.stride)
        self.inputs = self.reals(max(s.inputs, s.units) + 1)

    cdef void add_block(self, const Block* block, const Share* share) noexcept nogil:
        cdef const Shape* s = &self.evaluator.shape
        cdef const Layer* layer
        cdef const real* of_output
        cdef index k, i, l, j, n, stride = block.tile.stride, step = self.n_rows * stride
        cdef real factor
        for i in range(s.outputs):
            find_sensitivities(&self.evaluator.point, CONSTANT, block, i,
                               self.evaluator.learned_levels, NULL, self.sensitivities + i * step)
        for k in range(block.tile.count):
            for l in range(s.depth + 1):
                layer, n = s.layers + l, s.layers[l].inputs + 1
                for j in range(n):
                    self.inputs[j] = inputs_of(s, l, &block.tile)[j * stride + k]
                for i in range(s.outputs):
                    for j in range(layer.units):
                        factor = self.sensitivities[i * step + (layer.first_unit + j) * stride + k]
                        if factor != 0:
                            add_scaled(&self.out[self.done, i, layer.start + j * n], self.inputs,
                                       factor, n)
            for i in range(s.outputs):
                of_output = self.sensitivities + i * step + (s.units + s.outputs) * stride + k
                for j in range(self.evaluator.n_free - s.weights):
                    self.out[self.done, i, s.weights + j] = of_output[j * stride]
            self.done += 1


def explicit_jacobian(Evaluator evaluator not None, parameters):
    """The derivatives of the linear outputs, (rows, outputs, free parameters), in tile order."""
    result = np.zeros((evaluator.n_rows, evaluator.shape.outputs, evaluator.n_free), REAL)
    cdef JacobianWriter writer = JacobianWriter(evaluator, result)
    evaluator.gradient(parameters)
    with evaluator, nogil:
        evaluator.show_blocks(writer, 0)
    return result
