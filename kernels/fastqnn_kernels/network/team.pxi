# Threads that live for one kernel call. None outlasts the call, so a fork never inherits a pool.
# CPython's portable thread and lock primitives stand in for OpenMP, which can hang after a fork.

cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    enum: NOWAIT_LOCK, WAIT_LOCK
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock(PyThread_type_lock, int wait)
    void PyThread_release_lock(PyThread_type_lock)
    unsigned long start_thread "PyThread_start_new_thread" (
        void (*function)(void*) noexcept nogil, void* argument
    )

cdef enum:
    MAX_THREADS = 64
    # Waking a sleeping thread costs more than many of the jobs, so poll for a while first.
    POLLS_BEFORE_SLEEP = 30000
    # Multiply-adds below which sharing a job costs more than it saves.
    SHARED_WORK = 200000
    # The same for a job that would first have to start the threads.
    STARTING_WORK = 3000000

ctypedef void (*Task)(void* context, index task, index worker) noexcept nogil

cdef struct Helper:
    void* team
    index worker
    PyThread_type_lock start
    PyThread_type_lock done

cdef struct Team:
    index n_threads
    index n_helpers
    Helper helpers[MAX_THREADS]
    PyThread_type_lock queue
    Task task
    void* context
    index n_tasks
    index next_task
    double work_seen


cdef void acquire(PyThread_type_lock lock) noexcept nogil:
    cdef index _
    for _ in range(POLLS_BEFORE_SLEEP):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


cdef void take_tasks(Team* team, index worker) noexcept nogil:
    cdef index task
    while True:
        acquire(team.queue)
        task = team.next_task
        team.next_task += 1
        PyThread_release_lock(team.queue)
        if task >= team.n_tasks:
            return
        team.task(team.context, task, worker)


cdef void serve(void* argument) noexcept nogil:
    cdef Helper* helper = <Helper*>argument
    cdef Team* team = <Team*>helper.team
    cdef bint dismissed = False
    while not dismissed:
        acquire(helper.start)
        dismissed = team.task == NULL
        if not dismissed:
            take_tasks(team, helper.worker)
        PyThread_release_lock(helper.done)


cdef void free_locks(Helper* helper) noexcept nogil:
    if helper.start != NULL:
        PyThread_free_lock(helper.start)
    if helper.done != NULL:
        PyThread_free_lock(helper.done)


cdef void start_helpers(Team* team) noexcept with gil:
    """Start as many helpers as the system allows; the work gets done with any number."""
    cdef Helper* helper
    team.queue = PyThread_allocate_lock()
    while team.queue != NULL and team.n_helpers < team.n_threads - 1:
        helper = &team.helpers[team.n_helpers]
        helper[0] = Helper(
            team, team.n_helpers + 1, PyThread_allocate_lock(), PyThread_allocate_lock()
        )
        if helper.start != NULL and helper.done != NULL:
            PyThread_acquire_lock(helper.start, NOWAIT_LOCK)
            PyThread_acquire_lock(helper.done, NOWAIT_LOCK)
            if start_thread(serve, helper) != <unsigned long>-1:
                team.n_helpers += 1
                continue
        free_locks(helper)
        break


cdef inline void open_team(Team* team, index n_threads) noexcept nogil:
    team.n_threads = max(1, min(n_threads, MAX_THREADS))
    team.n_helpers = 0
    team.queue = NULL
    team.work_seen = 0


cdef void dismiss_team(Team* team) noexcept nogil:
    """End the helpers. The team may be used again, and will start new ones."""
    cdef index i
    team.task = NULL
    for i in range(team.n_helpers):
        PyThread_release_lock(team.helpers[i].start)
    for i in range(team.n_helpers):
        acquire(team.helpers[i].done)
        free_locks(&team.helpers[i])
    if team.queue != NULL:
        PyThread_free_lock(team.queue)
    open_team(team, team.n_threads)


cdef index enlist(Team* team, double work) noexcept nogil:
    """The number of threads that will share a job of `work` multiply-adds."""
    if team.n_threads == 1 or work < SHARED_WORK:
        return 1
    team.work_seen += work
    if team.queue == NULL and team.work_seen >= STARTING_WORK:
        start_helpers(team)
    return 1 + min(team.n_helpers, <index>min(2 * work / SHARED_WORK, MAX_THREADS) - 1)


cdef void run_tasks(
    Team* team, Task task, void* context, index n_tasks, double work
) noexcept nogil:
    cdef index i, n_called = min(enlist(team, work), n_tasks) - 1 if n_tasks > 1 else 0
    if n_called == 0:
        for i in range(n_tasks):
            task(context, i, 0)
        return
    team.task, team.context, team.n_tasks, team.next_task = task, context, n_tasks, 0
    for i in range(n_called):
        PyThread_release_lock(team.helpers[i].start)
    take_tasks(team, 0)
    for i in range(n_called):
        # A helper that has not woken yet is not waited for: its call is taken back.
        if not PyThread_acquire_lock(team.helpers[i].start, NOWAIT_LOCK):
            acquire(team.helpers[i].done)
