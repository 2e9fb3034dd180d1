# Threads that live for one kernel call. None outlasts the call, so a fork never inherits a pool.
# CPython's portable thread and lock primitives stand in for OpenMP, which can hang after a fork.

from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_DECREF, Py_INCREF

cdef extern from "Python.h" nogil:
    ctypedef struct PyThreadState
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState*)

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
    # Between looks for Ctrl-C, which need the GIL: about a tenth of a second.
    UNWATCHED_WORK = 2000000000

ctypedef void (*Task)(void* context, index task, index worker) noexcept nogil

cdef struct Helper:
    void* threads
    index worker
    PyThread_type_lock start
    PyThread_type_lock done

cdef struct Threads:
    index count
    index n_helpers
    Helper helpers[MAX_THREADS]
    PyThread_type_lock queue
    Task task
    void* context
    index n_tasks
    index next_task
    double work_per_task
    double work_seen
    # False where the caller may not be a Python thread.
    bint interruptible
    # NULL, or a borrowed callable that ends the work by raising.
    void* check
    double work_unwatched
    # NULL, or the exception that ended the work, until `raise_interruption` takes it.
    void* interruption


cdef inline PyThreadState* release_gil_for(double work) noexcept:
    """For a short job, getting the GIL back from another thread would take longer than the job."""
    return PyEval_SaveThread() if work >= SHARED_WORK else NULL


cdef inline void regain_gil(PyThreadState* state) noexcept nogil:
    if state != NULL:
        PyEval_RestoreThread(state)


cdef void look_for_interruption(Threads* threads) noexcept with gil:
    threads.work_unwatched = 0
    try:
        PyErr_CheckSignals()
        if threads.check != NULL:
            (<object>threads.check)()
    except BaseException as error:
        Py_INCREF(error)
        threads.interruption = <void*>error


cdef int raise_interruption(Threads* threads) except -1 with gil:
    error = <object>threads.interruption
    Py_DECREF(error)
    threads.interruption = NULL
    raise error


cdef inline bint may_go_on(Threads* threads, index worker, double work) noexcept nogil:
    """For a long task to ask before each piece of its work."""
    if worker == 0 and threads.interruptible and threads.interruption == NULL:
        threads.work_unwatched += work
        if threads.work_unwatched > UNWATCHED_WORK:
            look_for_interruption(threads)
    return threads.interruption == NULL


cdef void acquire(PyThread_type_lock lock) noexcept nogil:
    cdef index _
    for _ in range(POLLS_BEFORE_SLEEP):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


cdef void take_tasks(Threads* threads, index worker) noexcept nogil:
    cdef index task
    while True:
        acquire(threads.queue)
        task = threads.next_task
        threads.next_task += 1
        PyThread_release_lock(threads.queue)
        if task >= threads.n_tasks or not may_go_on(threads, worker, threads.work_per_task):
            return
        threads.task(threads.context, task, worker)


cdef void serve(void* argument) noexcept nogil:
    cdef Helper* helper = <Helper*>argument
    cdef Threads* threads = <Threads*>helper.threads
    cdef bint dismissed = False
    while not dismissed:
        acquire(helper.start)
        dismissed = threads.task == NULL
        if not dismissed:
            take_tasks(threads, helper.worker)
        PyThread_release_lock(helper.done)


cdef void free_locks(Helper* helper) noexcept nogil:
    if helper.start != NULL:
        PyThread_free_lock(helper.start)
    if helper.done != NULL:
        PyThread_free_lock(helper.done)


cdef void start_helpers(Threads* threads) noexcept with gil:
    """Start as many helpers as the system allows; the work gets done with any number."""
    cdef Helper* helper
    threads.queue = PyThread_allocate_lock()
    while threads.queue != NULL and threads.n_helpers < threads.count - 1:
        helper = &threads.helpers[threads.n_helpers]
        helper[0] = Helper(
            threads, threads.n_helpers + 1, PyThread_allocate_lock(), PyThread_allocate_lock()
        )
        if helper.start != NULL and helper.done != NULL:
            PyThread_acquire_lock(helper.start, NOWAIT_LOCK)
            PyThread_acquire_lock(helper.done, NOWAIT_LOCK)
            if start_thread(serve, helper) != <unsigned long>-1:
                threads.n_helpers += 1
                continue
        free_locks(helper)
        break


cdef inline void open_threads(Threads* threads, index n_threads) noexcept nogil:
    threads.count = max(1, min(n_threads, MAX_THREADS))
    threads.n_helpers = 0
    threads.queue = NULL
    threads.work_seen = threads.work_unwatched = 0
    threads.interruptible, threads.check, threads.interruption = True, NULL, NULL


cdef void join_threads(Threads* threads) noexcept nogil:
    """End the helpers. The next job that needs any will start new ones."""
    cdef index i
    threads.task = NULL
    for i in range(threads.n_helpers):
        PyThread_release_lock(threads.helpers[i].start)
    for i in range(threads.n_helpers):
        acquire(threads.helpers[i].done)
        free_locks(&threads.helpers[i])
    if threads.queue != NULL:
        PyThread_free_lock(threads.queue)
    threads.n_helpers, threads.queue, threads.work_seen = 0, NULL, 0


cdef index enlist(Threads* threads, double work) noexcept nogil:
    """The number of threads that will share a job of `work` multiply-adds."""
    if threads.count == 1 or work < SHARED_WORK:
        return 1
    threads.work_seen += work
    if threads.queue == NULL and threads.work_seen >= STARTING_WORK:
        start_helpers(threads)
    return 1 + min(threads.n_helpers, <index>min(2 * work / SHARED_WORK, MAX_THREADS) - 1)


cdef void try_tasks(
    Threads* threads, Task task, void* context, index n_tasks, double work
) noexcept nogil:
    """Run the tasks, or stop early and leave the reason in `threads.interruption`."""
    cdef index i, n_called = min(enlist(threads, work), n_tasks) - 1 if n_tasks > 1 else 0
    threads.work_per_task = work / max(n_tasks, 1)
    if n_called == 0:
        for i in range(n_tasks):
            if may_go_on(threads, 0, threads.work_per_task):
                task(context, i, 0)
        return
    threads.task, threads.context, threads.n_tasks, threads.next_task = task, context, n_tasks, 0
    for i in range(n_called):
        PyThread_release_lock(threads.helpers[i].start)
    take_tasks(threads, 0)
    for i in range(n_called):
        # A helper that has not woken yet is not waited for: its call is taken back.
        if not PyThread_acquire_lock(threads.helpers[i].start, NOWAIT_LOCK):
            acquire(threads.helpers[i].done)


cdef inline int run_tasks(
    Threads* threads, Task task, void* context, index n_tasks, double work
) except -1 nogil:
    try_tasks(threads, task, context, n_tasks, work)
    if threads.interruption != NULL:
        raise_interruption(threads)
    return 0
