// Linux, macOS and the like.

#define _GNU_SOURCE // for pthread_setname_np

#include "../system.h"

#if !defined(_WIN32) && !defined(__wasm__)
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_key_t key;
static bool key_exists;

void *allocate_aligned(size_t alignment, size_t bytes) {
    void *data;
    if (posix_memalign(&data, alignment, bytes))
        return NULL;
#if defined(MADV_POPULATE_WRITE)
    // All of it is about to be written. Faulting its pages in one by one would be most of the time
    // that a model takes to load.
    const uintptr_t page = 4096, start = ((uintptr_t)data + page - 1) / page * page;
    if (bytes >= 1 << 22)
        madvise((void *)start, bytes - page, MADV_HUGEPAGE);
    if (bytes >= 1 << 16)
        madvise((void *)start, bytes - page, MADV_POPULATE_WRITE);
#endif
    return data;
}

void release_aligned(void *data) {
    free(data);
}

static void create_key(void) {
    key_exists = pthread_key_create(&key, end_thread) == 0;
}

static bool has_key(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    return key_exists;
}

void *thread_value(void) {
    return has_key() ? pthread_getspecific(key) : NULL;
}

bool set_thread_value(void *value) {
    return has_key() && pthread_setspecific(key, value) == 0;
}

static void *enter_worker(void *worker) {
    run_worker((uintptr_t)worker);
    return NULL;
}

// Workers block every signal, so that signals reach the threads that the program knows.
bool start_worker(size_t worker) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const bool started = pthread_create(&thread, NULL, enter_worker, (void *)worker) == 0;
    if (started) {
#if defined(__linux__)
        pthread_setname_np(thread, "alberti-worker");
#endif
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

// The child may have been left a locked mutex.
static void after_fork(void) {
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    condition = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    forget_workers();
}

static void register_fork_handler(void) {
    pthread_atfork(NULL, NULL, after_fork);
}

void watch_for_forks(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
}

void lock_pool(void) {
    pthread_mutex_lock(&mutex);
}

void unlock_pool(void) {
    pthread_mutex_unlock(&mutex);
}

void sleep_until_woken(void) {
    pthread_cond_wait(&condition, &mutex);
}

void wake_sleepers(void) {
    pthread_cond_broadcast(&condition);
}

void yield_core(void) {
    sched_yield();
}

int64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
#endif
