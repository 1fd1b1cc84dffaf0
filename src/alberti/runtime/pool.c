// The caller works too, and waits only for tasks that a worker has begun. So a worker that is
// asleep, or that could not be started, costs speed and nothing else.

#define _GNU_SOURCE // for pthread_setname_np

#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

// Waking a thread takes longer than a short text's product. So a worker stays awake for long
// enough to span Python's work between two passes, or two texts, and only then sleeps.
enum { AWAKE_NANOSECONDS = 500000, SPINS_PER_YIELD = 64 };

typedef struct {
    atomic_bool taken; // Its holder alone writes the job and starts workers.
    size_t workers;

    // The job. A thread may read it only while it holds a task.
    Task *task;
    const void *context;
    size_t count;

    atomic_size_t helpers; // how many of the workers the job may use
    atomic_size_t unclaimed, unfinished;
    atomic_bool failed;

    pthread_mutex_t mutex;
    pthread_cond_t wake;
    atomic_size_t sleepers;
} Pool;

#define EMPTY_POOL {.mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER}

static Pool pool = EMPTY_POOL;

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// One turn of a busy wait. Now and then it offers the core to any thread that has work to do.
static void spin(size_t turn) {
    if (turn % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool run_one_task(void) {
    size_t left = pool.unclaimed;
    while (left && !atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1))
        continue;
    if (!left)
        return false;
    if (!pool.task(pool.context, pool.count - left))
        pool.failed = true;
    pool.unfinished--;
    return true;
}

static bool has_work(size_t worker) {
    return pool.unclaimed && worker < pool.helpers;
}

static void wait_for_work(size_t worker) {
    const int64_t bedtime = nanoseconds() + AWAKE_NANOSECONDS;
    for (size_t turn = 1; turn % SPINS_PER_YIELD || nanoseconds() < bedtime; turn++) {
        if (has_work(worker))
            return;
        spin(turn);
    }
    pthread_mutex_lock(&pool.mutex);
    pool.sleepers++;
    // A worker that wakes too late for one job stays up for the next.
    if (!has_work(worker)) {
        do
            pthread_cond_wait(&pool.wake, &pool.mutex);
        while (worker >= pool.helpers);
    }
    pool.sleepers--;
    pthread_mutex_unlock(&pool.mutex);
}

static void *work(void *number) {
    const size_t worker = (uintptr_t)number;
    for (;;) {
        if (!has_work(worker) || !run_one_task())
            wait_for_work(worker);
    }
    return NULL;
}

// The child of a fork has none of the workers, and may have been left a locked mutex.
static void forget_workers(void) {
    pool = (Pool)EMPTY_POOL;
}

static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

// Workers block every signal, so that signals reach the threads that Python knows.
static void start_workers(size_t wanted) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    while (pool.workers < wanted && !pthread_create(&thread, NULL, work, (void *)pool.workers)) {
#if defined(__linux__)
        pthread_setname_np(thread, "alberti-worker");
#endif
        pthread_detach(thread);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static bool run_in_pool(size_t helpers, size_t count, Task *task, const void *context) {
    if (pool.workers < helpers)
        start_workers(helpers);
    pool.task = task;
    pool.context = context;
    pool.count = count;
    pool.helpers = helpers;
    pool.failed = false;
    pool.unfinished = count;
    pool.unclaimed = count;
    if (pool.sleepers > pool.workers - (helpers < pool.workers ? helpers : pool.workers)) {
        pthread_mutex_lock(&pool.mutex);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.mutex);
    }
    while (run_one_task())
        continue;
    for (size_t turn = 1; pool.unfinished; turn++)
        spin(turn);
    return !pool.failed;
}

bool parallel_for(size_t threads, size_t count, Task *task, const void *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    bool succeeded = true;
    if (threads > 1 && count > 1 && !atomic_exchange(&pool.taken, true)) {
        succeeded = run_in_pool(threads - 1, count, task, context);
        pool.taken = false;
    } else {
        for (size_t index = 0; index < count; index++)
            succeeded &= task(context, index);
    }
    return succeeded;
}
