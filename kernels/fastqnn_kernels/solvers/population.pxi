# Scores a population search's candidates, each a vector of the leading parameters. The search runs
# in float32 whatever the network's precision, so it calls `score_population` through its address.

from cpython.time cimport perf_counter

cdef enum:
    CANDIDATES_PER_TASK = 5
    # With fewer rows, moving a candidate to a distant core can take longer than scoring it.
    ROWS_WORTH_SHARING = 64
    # Only the last half of a trial is timed, since the helpers take a while to start.
    TRIAL_GENERATIONS = 24
    TRIAL_PERIOD = 1024

# The time for some generations alone, and shared. Only the speed depends on it.
cdef struct Trial:
    index generation
    double last_time
    double seconds[2]


cdef bint sharing_pays(Trial* trial) noexcept nogil:
    """Call once a generation. Now and then it tries both ways, and otherwise takes the quicker."""
    cdef index phase = trial.generation % TRIAL_PERIOD, way = (phase - 1) // TRIAL_GENERATIONS
    cdef double now = perf_counter()
    if phase == 0:
        trial.seconds[0] = trial.seconds[1] = 0
    elif way < 2 and (phase - 1) % TRIAL_GENERATIONS >= TRIAL_GENERATIONS // 2:
        trial.seconds[way] += now - trial.last_time
    trial.generation, trial.last_time = trial.generation + 1, now
    if phase < 2 * TRIAL_GENERATIONS:
        return phase >= TRIAL_GENERATIONS
    return trial.seconds[1] < trial.seconds[0]


cdef void widen(double* out, const float* values, index count) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] = values[k]


cdef double fitness(
    TileEvaluator evaluator, const float* candidate, index n_variables, double* parameters
) noexcept nogil:
    """Tiles in memory cannot fail, unless they may be interrupted."""
    cdef double penalty = 0
    cdef Score score
    if n_variables == evaluator.n_parameters or evaluator.alpha > 0:
        widen(parameters, candidate, n_variables)
        evaluator.evaluate(parameters, NULL, &score)
        if evaluator.measures_largest:
            penalty = evaluator.alpha * penalised_size(&evaluator.shape, parameters)
    else:
        evaluator.evaluate_weights(candidate, &score)
    return penalty + (score.miss if evaluator.measures_largest else score.error)


@cython.final
cdef class Population(Trainer):
    """Keeps the best candidate so far as its current point, and a record for each generation."""

    cdef list evaluators
    cdef void* of_worker[MAX_THREADS]
    cdef double* parameters_of_worker
    cdef Threads threads
    cdef Trial trial_of_threads
    cdef index n_variables, n_recorded, n_candidates, stride
    cdef const float* candidates
    cdef double* values
    cdef double best_fitness
    cdef double[:, ::1] records

    def __init__(self, list evaluators, parameters, stopping, index n_variables):
        """`evaluators` are alike and single-threaded: one for each thread that may score."""
        Trainer.__init__(self, evaluators[0], parameters, stopping)
        cdef index worker, n = self.evaluator.n_parameters
        cdef TileEvaluator evaluator
        if n_variables != n and n_variables != self.evaluator.shape.weights:
            raise ValueError("Candidates hold the weights, with or without the jumps.")
        self.evaluators, self.n_variables, self.best_fitness = evaluators, n_variables, INFINITY
        open_threads(&self.threads, len(evaluators))
        self.parameters_of_worker = self.doubles(self.threads.count * n)
        for worker in range(self.threads.count):
            evaluator = evaluators[worker]
            evaluator.threads.interruptible = False
            evaluator.load_trial(self.current.parameters)
            self.of_worker[worker] = <void*>evaluator
            memcpy(self.parameters_of_worker + worker * n, self.current.parameters,
                   n * sizeof(double))

    def begin(self, index n_generations):
        """Returns the table for these generations' E, G and miss, then two addresses for `evolve`."""
        records = np.empty((n_generations, 3))
        self.records, self.n_recorded = records, 0
        return records, <size_t><void*>score_population, <size_t><void*>self

    def end(self):
        join_threads(&self.threads)
        if self.threads.interruption != NULL:
            raise_interruption(&self.threads)

    cdef void score_some(self, index task, index worker) noexcept nogil:
        cdef index n, first = task * CANDIDATES_PER_TASK
        for n in range(first, min(first + CANDIDATES_PER_TASK, self.n_candidates)):
            self.values[n] = fitness(
                <TileEvaluator>self.of_worker[worker], self.candidates + n * self.stride,
                self.n_variables, self.parameters_of_worker + worker * self.evaluator.n_parameters,
            )

    cdef bint score(self, const float* candidates, index count, double* values) noexcept nogil:
        cdef index n, winner = -1
        cdef bint shares = (
            self.evaluator.n_rows >= ROWS_WORTH_SHARING or sharing_pays(&self.trial_of_threads)
        )
        self.candidates, self.n_candidates, self.values = candidates, count, values
        try_tasks(&self.threads, population_task, <void*>self,
                  (count + CANDIDATES_PER_TASK - 1) // CANDIDATES_PER_TASK,
                  shares * count * self.evaluator.pass_work())
        if self.threads.interruption != NULL:
            return True
        for n in range(count):
            if values[n] < self.best_fitness:
                self.best_fitness, winner = values[n], n
        if winner >= 0:
            widen(self.current.parameters, candidates + winner * self.stride, self.n_variables)
        if winner >= 0 or not self.started:
            self.started = True
            self.evaluate(&self.current)
        cdef double* record = &self.records[self.n_recorded, 0]
        record[0], record[1] = self.current.score.error, self.current.score.variance
        record[2] = self.current.score.miss
        self.n_recorded += 1
        return self.current.score.miss <= self.target_error


cdef void population_task(void* population, index task, index worker) noexcept nogil:
    (<Population>population).score_some(task, worker)


cdef int score_population(
    void* population, const float* candidates, index stride, index count, double* values_out
) noexcept nogil:
    """Returns 1 once the target error is met, or to let `end` raise an interruption."""
    (<Population>population).stride = stride
    return (<Population>population).score(candidates, count, values_out)
