// The caller works too, and waits only for tasks that a worker has begun. So a worker that is
// asleep, or that could not be started, costs speed and nothing else.

#include "pool.h"

#include <stdatomic.h>

#include "system.h"

// Waking a thread takes longer than a short text's product. So a worker stays awake for long
// enough to span the caller's work between two products, or two texts, and only then sleeps.
enum { AWAKE_NANOSECONDS = 500000, SPINS_PER_YIELD = 64 };

typedef struct {
    atomic_bool taken; // Its holder alone writes the job and starts workers.
    size_t workers;

    // The job is one loop, and a task one iteration. Only a thread with a task may read these.
    LoopBody *body;
    const void *context;
    size_t count;

    atomic_size_t helpers; // how many of the workers the job may use
    atomic_size_t unclaimed, unfinished;
    atomic_bool failed;
    atomic_size_t sleepers;
} Pool;

static Pool pool;

// One turn of a busy wait. Now and then it offers the core to any thread that has work to do.
static void spin(size_t turn) {
    if (turn % SPINS_PER_YIELD == 0)
        yield_core();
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
    if (!pool.body(pool.context, pool.count - left))
        pool.failed = true;
    pool.unfinished--;
    return true;
}

static bool has_work(size_t worker) {
    return pool.unclaimed && worker < pool.helpers;
}

static void wait_for_work(size_t worker) {
    const int64_t deadline = monotonic_nanoseconds() + AWAKE_NANOSECONDS;
    for (size_t turn = 1;; turn++) {
        if (turn % SPINS_PER_YIELD == 0 && monotonic_nanoseconds() >= deadline)
            break;
        if (has_work(worker))
            return;
        spin(turn);
    }
    lock_pool();
    pool.sleepers++;
    // A worker that wakes too late for one job stays up for the next.
    if (!has_work(worker)) {
        do
            sleep_until_woken();
        while (worker >= pool.helpers);
    }
    pool.sleepers--;
    unlock_pool();
}

void run_worker(size_t worker) {
    for (;;) {
        if (!has_work(worker) || !run_one_task())
            wait_for_work(worker);
    }
}

void forget_workers(void) {
    pool = (Pool){0};
}

static bool run_in_pool(size_t helpers, size_t count, LoopBody *body, const void *context) {
    while (pool.workers < helpers && start_worker(pool.workers))
        pool.workers++;
    pool.body = body;
    pool.context = context;
    pool.count = count;
    pool.helpers = helpers;
    pool.failed = false;
    pool.unfinished = count;
    pool.unclaimed = count;
    // The workers that this job may not use are expected to be asleep.
    const size_t spare_workers = pool.workers > helpers ? pool.workers - helpers : 0;
    if (pool.sleepers > spare_workers) {
        lock_pool();
        wake_sleepers();
        unlock_pool();
    }
    while (run_one_task())
        continue;
    for (size_t turn = 1; pool.unfinished; turn++)
        spin(turn);
    return !pool.failed;
}

bool parallel_for(size_t threads, size_t count, LoopBody *body, const void *context) {
    watch_for_forks();
    bool succeeded = true;
    if (threads > 1 && count > 1 && !atomic_exchange(&pool.taken, true)) {
        succeeded = run_in_pool(threads - 1, count, body, context);
        pool.taken = false;
    } else {
        for (size_t index = 0; index < count; index++)
            succeeded &= body(context, index);
    }
    return succeeded;
}
