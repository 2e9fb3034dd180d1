# All that steps and solvers know of the rows: sums over them. Any of these calls may fail.
#
# E = sum of weighted losses + alpha |p|^2. "Gradient" means half of dE/dp throughout.

cdef struct Score:
    double error  # E
    double variance  # G
    double miss  # the measure that a target error refers to

# Which part of a reader's work a call is to do, and the thread that is doing it.
cdef struct Share:
    index number
    index of
    index worker


cdef class Reader(Workspace):
    """Something that is shown every block, with its features at the point last linearised."""

    cdef void add_block(self, const Block* block, const Share* share) noexcept nogil:
        pass

    cdef list sums(self):
        """Views of all that `add_block` adds to, for a reader that can serve chunk by chunk."""
        raise NotImplementedError


cdef class Evaluator(Workspace):
    """E and G for one member on one set of rows. One thread at a time may use it.

    Subclasses supply the rows, through the methods that raise NotImplementedError here.
    """

    cdef Shape shape
    cdef Loss loss
    cdef Threads threads
    # The member at the point last linearised.
    cdef Stack point
    cdef readonly index n_rows, n_tiles, n_free, n_parameters
    cdef readonly double total_weight
    # Of the rows that `choose_tiles` has left.
    cdef double chosen_weight
    cdef double alpha
    # No block is wider than `stride`.
    cdef index learned_levels, stride
    cdef object check

    def __init__(self, architecture, goal, index n_threads, check):
        """`check` is None, or is called now and then and ends the work by raising."""
        self.shape = read_shape(architecture, self)
        create_stack(&self.point, self.shape, architecture, self)
        self.loss = globals()[goal.loss.kernel](goal.loss, self.shape.outputs)
        self.alpha, self.learned_levels = goal.alpha, goal.learned_levels
        self.n_parameters = self.shape.parameters
        self.n_free = self.shape.weights + self.learned_levels * self.shape.units
        open_threads(&self.threads, n_threads)
        self.check = check
        self.threads.check = NULL if check is None else <void*>check

    cdef int evaluate(
        self, const double* parameters, double* class_means, Score* out
    ) except -1 nogil:
        """E at `parameters`; G too, and the class means (M, units), unless that is NULL."""
        raise NotImplementedError

    cdef int linearise(self, const double* parameters, double* gradient_out) except -1 nogil:
        """The gradient at `parameters`, which become the point that the next two refer to."""
        raise NotImplementedError

    cdef int multiply_curvature(self, const double* direction, double* out) except -1 nogil:
        """out = (J'C J + alpha P) direction."""
        raise NotImplementedError

    cdef int show_blocks(self, Reader reader, double work) except -1 nogil:
        """Each share sees every block, in order. With no `work` there is one share."""
        raise NotImplementedError

    cdef int variance_gradient(
        self, const double* parameters, const double* class_means, Extent extent, double* out
    ) except -1 nogil:
        """dG/dp as a whole parameter vector, with zeros beyond `extent`."""
        raise NotImplementedError

    cdef int choose_tiles(self, const index* tiles, index count) except -1 nogil:
        """From now on sum over these tiles alone, whose numbers must stay put; NULL for all."""
        raise NotImplementedError

    cdef int sum_spreads(self, const double* parameters, double* out) except -1 nogil:
        """What `Loss.add_spreads` gives."""
        raise NotImplementedError

    cdef inline double pass_work(self) noexcept nogil:
        """Multiply-adds in one forward pass, counting a level as ten."""
        cdef Shape* s = &self.shape
        return <double>self.n_rows * (s.weights + (10 * s.levels + 20) * s.units)

    cdef int check_length(self, const double[::1] parameters) except -1:
        if parameters.shape[0] != self.n_parameters:
            raise ValueError(f"Expected {self.n_parameters} parameters, got {parameters.shape[0]}.")
        return 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Ends the helper threads, as every call from Python must."""
        if self.threads.n_helpers == 0:
            join_threads(&self.threads)
            return
        with nogil:
            join_threads(&self.threads)

    def score(self, const double[::1] parameters):
        """E, and the measure that a target error refers to."""
        cdef Score score
        self.check_length(parameters)
        with self, nogil:
            self.evaluate(&parameters[0], NULL, &score)
        return score.error, score.miss

    def gradient(self, const double[::1] parameters):
        """Linearise at `parameters`."""
        self.check_length(parameters)
        result = np.empty(self.n_free)
        cdef double[::1] gradient = result
        with self, nogil:
            self.linearise(&parameters[0], &gradient[0])
        return result

    def variance_and_gradient(self, const double[::1] parameters):
        """G, and its gradient as a whole parameter vector."""
        self.check_length(parameters)
        result = np.empty(self.n_parameters)
        cdef double[::1] gradient = result
        cdef double[::1] means = np.empty(self.shape.outputs * self.shape.units)
        cdef Score score
        with self, nogil:
            self.evaluate(&parameters[0], &means[0], &score)
            self.variance_gradient(&parameters[0], &means[0], JUMPS_AND_WEIGHTS, &gradient[0])
        return score.variance, result
