# The work-stealing thread pool of one model.
#
# A stage is a parallel loop over task indices. Each thread starts on its own contiguous range of tasks, so
# that it reads memory sequentially, and then steals from the other ranges. There is no thread barrier: a
# stage ends when its tasks are complete, so a preempted thread delays only the tasks that it has claimed.

cdef enum:
    MAX_THREAD_COUNT = 64
    # A longer wait means that a thread was preempted, perhaps by the thread that is spinning.
    SPIN_TIMEOUT_NANOSECONDS = 150_000

ctypedef void (*Task)(void* job, int index, int thread) noexcept nogil

cdef struct PaddedCounter:  # the padding prevents false sharing at any alignment
    char leading_padding[64]
    int64_t value
    char trailing_padding[56]

cdef struct TaskQueue:  # padded too; its fields are adjacent, so one cache-line transfer starts a thread
    char leading_padding[64]
    int64_t task_range  # the unclaimed task indices, as start << 32 | end
    Task task  # `task` and `job` are valid for a thread that has claimed a task and not completed it
    void* job
    char trailing_padding[64]

cdef struct WorkerState:
    TaskQueue queue
    int64_t wake_pending  # 1 from the release of `wake_semaphore` until the worker acquires it
    PyThread_type_lock wake_semaphore  # binary; released to wake the worker


cdef inline Py_ssize_t get_first_task(
    Py_ssize_t task_count, Py_ssize_t thread, Py_ssize_t thread_count
) noexcept nogil:
    """Return the first index of `thread`'s range, when `task_count` tasks are divided evenly."""
    return task_count * thread // thread_count


cdef inline int count_unclaimed(int64_t task_range) noexcept nogil:
    return <int>((task_range & 0x7FFFFFFF) - (task_range >> 32))


cdef inline int drain_queue(TaskQueue* queue, int thread) noexcept nogil:
    """Claim and run the tasks of `queue` until none is unclaimed, and return how many this call ran.

    Each claim stalls the thread's prefetching, so it takes half of the remaining tasks rather than one.
    """
    cdef int64_t task_range, claim_count
    cdef int index, completed_count = 0
    while True:
        task_range = atomic_load64(&queue.task_range)
        if count_unclaimed(task_range) <= 0:
            return completed_count
        claim_count = (count_unclaimed(task_range) + 1) // 2
        if compare_exchange64(&queue.task_range, task_range, task_range + (claim_count << 32)):
            for index in range(task_range >> 32, (task_range >> 32) + claim_count):
                queue.task(queue.job, index, thread)
            completed_count += <int>claim_count


cdef class ThreadPool:
    """Runs parallel loops on the calling thread and on the threads that are in `run_worker`.

    Workers spin only inside `with pool:`, and sleep otherwise. One thread at a time may call `run_tasks`.
    """

    cdef readonly int thread_count
    cdef WorkerState workers[MAX_THREAD_COUNT]  # index 0 is the caller of `run_tasks`
    cdef PaddedCounter completed_tasks  # cumulative over all stages
    cdef PaddedCounter active_scopes  # open `with` blocks
    cdef int64_t is_closed

    def __cinit__(self, int thread_count):
        if not 1 <= thread_count <= MAX_THREAD_COUNT:
            raise ValueError(f"thread_count={thread_count} is outside 1..{<int>MAX_THREAD_COUNT}")
        for thread in range(thread_count):
            self.workers[thread].wake_semaphore = PyThread_allocate_lock()
            if self.workers[thread].wake_semaphore == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.workers[thread].wake_semaphore, WAIT_LOCK)
            self.thread_count = thread + 1

    def __dealloc__(self):
        for thread in range(self.thread_count):
            PyThread_free_lock(self.workers[thread].wake_semaphore)

    def __enter__(self):
        atomic_add64(&self.active_scopes.value, 1)
        self.wake_workers()

    def __exit__(self, *_):
        atomic_add64(&self.active_scopes.value, -1)

    def close(self):
        """Make every `run_worker` call return. The caller of `run_tasks` then runs all tasks itself."""
        atomic_exchange64(&self.is_closed, 1)
        self.wake_workers()

    def run_worker(self, int thread):
        """Run tasks as worker number `thread`, which is 1 or more, until the pool is closed."""
        cdef int64_t last_active_time
        if not 1 <= thread < self.thread_count:
            raise ValueError(f"thread={thread} is outside 1..{self.thread_count - 1}")
        with nogil:
            while not atomic_load64(&self.is_closed):
                PyThread_acquire_lock(self.workers[thread].wake_semaphore, WAIT_LOCK)
                atomic_exchange64(&self.workers[thread].wake_pending, 0)
                last_active_time = PyTime_PerfCounterRaw()
                while atomic_load64(&self.active_scopes.value):
                    if count_unclaimed(atomic_load64(&self.workers[thread].queue.task_range)) > 0:
                        self.drain_queues(thread)
                        last_active_time = PyTime_PerfCounterRaw()
                    elif PyTime_PerfCounterRaw() - last_active_time > SPIN_TIMEOUT_NANOSECONDS:
                        break
                    pause_cpu()

    cdef void wake_workers(self) noexcept nogil:
        cdef int thread
        for thread in range(1, self.thread_count):
            if not atomic_exchange64(&self.workers[thread].wake_pending, 1):
                PyThread_release_lock(self.workers[thread].wake_semaphore)

    cdef void run_tasks(self, Task task, void* job, int task_count) noexcept nogil:
        """Call `task(job, index, thread)` once for each index below `task_count`, and wait for all calls."""
        cdef int64_t thread, start, end, wait_start_time
        cdef int64_t target_count = atomic_load64(&self.completed_tasks.value) + task_count
        if task_count == 1:
            task(job, 0, 0)
            return
        for thread in reversed(range(self.thread_count)):
            start = get_first_task(task_count, thread, self.thread_count)
            end = get_first_task(task_count, thread + 1, self.thread_count)
            self.workers[thread].queue.task, self.workers[thread].queue.job = task, job
            atomic_store64(&self.workers[thread].queue.task_range, start << 32 | end)
        self.drain_queues(0)
        wait_start_time = PyTime_PerfCounterRaw()
        while atomic_load64(&self.completed_tasks.value) < target_count:
            if PyTime_PerfCounterRaw() - wait_start_time > SPIN_TIMEOUT_NANOSECONDS:
                yield_cpu()
            pause_cpu()

    cdef void drain_queues(self, int thread) noexcept nogil:
        """Run the tasks in `thread`'s own queue, then steal the unclaimed tasks of the other queues."""
        cdef int offset, completed_count
        for offset in range(self.thread_count):
            completed_count = drain_queue(&self.workers[(thread + offset) % self.thread_count].queue, thread)
            if completed_count:
                atomic_add64(&self.completed_tasks.value, completed_count)
