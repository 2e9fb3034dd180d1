# The Gauss-Newton matrix J'C J, for any depth and curvature.
#
# An entry of L'J is a sensitivity times an input (see `find_sensitivities`). The parameters fall
# into groups that share these two sets of rows: each layer's weights, and the learned jumps, whose
# one input is 1. Each pair of groups has a table of moments, in one of three arrangements:
#
#   SYMMETRIC   pairs(S) x pairs(A)       a group with itself: a quarter of its entries differ
#   BY_KIND     (S, S') x (A, A')         S S' is first summed over the columns of L, so that the
#                                         cost hardly grows with the outputs
#   BY_GROUP    (S, A) x (S', A')         with one output there is no such sum, and this makes
#                                         fewer products

cdef enum Arrangement:
    SYMMETRIC, BY_KIND, BY_GROUP

cdef struct Group:
    index start  # in the parameter vector
    index first_sensitivity
    index sensitivities
    index inputs
    index layer  # -1 for the jumps

cdef struct Table:
    Group left
    Group right
    Arrangement arrangement
    index start


cdef class Gram(MomentTables):
    cdef int assemble(self) except -1 nogil:
        """Sum the tables at the point last linearised."""
        return self.gather()

    cdef void expand(self, real* matrix, index stride) noexcept nogil:
        """Write the upper triangle of the whole matrix. The lower one may be written too."""

    def update(self, parameters):
        """Assemble the tables at `parameters`, and return the gradient there."""
        gradient = self.evaluator.gradient(parameters)
        with self.evaluator, nogil:
            self.assemble()
        return gradient

    def to_array(self):
        cdef index n = self.evaluator.n_free
        result = np.empty((n, n), REAL)
        cdef real[:, ::1] matrix = result
        with nogil:
            self.expand(&matrix[0, 0], n)
            mirror(&matrix[0, 0], n, n)
        return result


cdef Group find_group(const Shape* s, index number, index levels) noexcept nogil:
    """Groups are numbered in the order of the parameter vector."""
    if number > s.depth:
        return Group(s.weights, s.units + s.outputs, levels * s.units, 1, -1)
    cdef const Layer* layer = s.layers + s.depth - number
    return Group(layer.start, layer.first_unit, layer.units, layer.inputs + 1, s.depth - number)


cdef void expand_row(const Table* table, const double* sums, index j, index a, real* out) noexcept nogil:
    """The entries of the left group's parameter (j, a) with the right group's."""
    cdef index m, b, n = table.right.inputs, n_units = table.right.sensitivities
    cdef const double* of_units
    if table.arrangement == BY_GROUP and table.left.start == table.right.start:
        for m in range(j, n_units):
            out[m] = <real>sums[m * n_units + j]
    elif table.arrangement == BY_GROUP:
        narrow(out, sums + (j * table.left.inputs + a) * n_units * n, n_units * n)
    elif table.arrangement == BY_KIND:
        for m in range(n_units):
            narrow(out + m * n, sums + ((j * n_units + m) * table.left.inputs + a) * n, n)
    else:
        for m in range(j, n_units):
            of_units = sums + pair_index(j, m) * pair_count(n)
            narrow(out + m * n, of_units + pair_count(a), a)
            for b in range(a, n):
                out[m * n + b] = <real>of_units[pair_count(b) + a]


@cython.final
cdef class LayerGram(Gram):
    cdef Table* pairs
    cdef index n_pairs, term_rows

    def __init__(self, Evaluator evaluator not None):
        cdef Shape* s = &evaluator.shape
        cdef index g, h, size = 0, levels = evaluator.learned_levels
        cdef index n_groups = s.depth + 1 + (levels > 0)
        cdef Group left, right
        cdef Arrangement arrangement
        self.pairs = <Table*>self.allocate(pair_count(n_groups) * sizeof(Table))
        for g in range(n_groups):
            for h in range(g, n_groups):
                left, right = find_group(s, g, levels), find_group(s, h, levels)
                arrangement = BY_GROUP if s.outputs == 1 else BY_KIND
                if g == h and (s.outputs > 1 or left.inputs > 1):
                    arrangement = SYMMETRIC
                self.pairs[self.n_pairs] = Table(left, right, arrangement, size)
                self.n_pairs += 1
                if arrangement == SYMMETRIC:
                    size += pair_count(left.sensitivities) * pair_count(left.inputs)
                else:
                    size += left.sensitivities * left.inputs * right.sensitivities * right.inputs
        self.term_rows = sensitivity_rows(s, levels)
        self.reserve(evaluator, size, s.outputs * self.term_rows)

    cdef inline const real* inputs(self, const Group* group, const Block* block) noexcept nogil:
        if group.layer < 0:
            return block.ones
        return inputs_of(&self.evaluator.shape, group.layer, &block.tile)

    cdef void add_block(self, const Block* block, const Share* share) noexcept nogil:
        cdef Portion portion = self.portion(share)
        cdef real* terms = self.own_rows(share)
        cdef index c, n, M = self.evaluator.shape.outputs, stride = block.tile.stride
        cdef index step = self.term_rows * stride
        cdef const Group* g
        cdef const Group* h
        cdef const real* of_g
        cdef const real* of_h
        cdef Products left, right
        for c in range(M):
            find_sensitivities(&self.evaluator.point, self.evaluator.loss.curvature, block, c,
                               self.evaluator.learned_levels, NULL, terms + c * step)
        for n in range(self.n_pairs):
            g, h = &self.pairs[n].left, &self.pairs[n].right
            of_g, of_h = terms + g.first_sensitivity * stride, terms + h.first_sensitivity * stride
            if self.pairs[n].arrangement == SYMMETRIC:
                left = summed(all_pairs(of_g, g.sensitivities), M, step)
                right = all_pairs(self.inputs(g, block), g.inputs)
            elif self.pairs[n].arrangement == BY_KIND:
                left = summed(crossed(of_g, g.sensitivities, of_h, h.sensitivities), M, step)
                right = crossed(self.inputs(g, block), g.inputs, self.inputs(h, block), h.inputs)
            else:
                left = crossed(of_g, g.sensitivities, self.inputs(g, block), g.inputs)
                right = crossed(of_h, h.sensitivities, self.inputs(h, block), h.inputs)
            add_moments(self.tables + self.pairs[n].start, left, right,
                        self.pairs[n].arrangement == BY_GROUP and g.start == h.start,
                        block.weights, &block.tile, &portion)

    cdef void expand(self, real* matrix, index stride) noexcept nogil:
        cdef const Table* table
        cdef index n, j, a, row
        for n in range(self.n_pairs):
            table = self.pairs + n
            for j in range(table.left.sensitivities):
                for a in range(table.left.inputs):
                    row = table.left.start + j * table.left.inputs + a
                    expand_row(table, self.tables + table.start, j, a,
                               matrix + row * stride + table.right.start)
