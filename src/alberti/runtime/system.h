// What the pool and the buffers need of an operating system. system/ has a file for each kind.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Returns memory at a multiple of `alignment`, for `release_aligned`, or NULL.
void *allocate_aligned(size_t alignment, size_t bytes);
void release_aligned(void *data);

// Each thread can keep one pointer. When the thread ends, `end_thread` is given it.
void *thread_value(void);
bool set_thread_value(void *value);
void end_thread(void *value);

// Starts a thread that calls `run_worker(worker)`, which never returns.
bool start_worker(size_t worker);
void run_worker(size_t worker);

// After `watch_for_forks`, the child of a fork calls `forget_workers`.
void watch_for_forks(void);
void forget_workers(void);

// The pool's one mutex, and the condition on which its workers sleep while they hold it.
void lock_pool(void);
void unlock_pool(void);
void sleep_until_woken(void);
void wake_sleepers(void);

// Offers the core to any thread that has work to do.
void yield_core(void);

int64_t monotonic_nanoseconds(void);
