// WebAssembly, with one thread. No worker starts, so the pool's caller runs every task and nobody
// ever waits.

#include "../system.h"

#if defined(__wasm__)
#include <stdlib.h>

static void *only_value;

// Nothing here needs more alignment than malloc gives: that of a vector of 16 bytes.
void *allocate_aligned(size_t alignment, size_t bytes) {
    (void)alignment;
    return malloc(bytes);
}

void release_aligned(void *data) {
    free(data);
}

void *thread_value(void) {
    return only_value;
}

bool set_thread_value(void *value) {
    only_value = value;
    return true;
}

bool start_worker(size_t worker) {
    (void)worker;
    return false;
}

void watch_for_forks(void) {
}

void lock_pool(void) {
}

void unlock_pool(void) {
}

void sleep_until_woken(void) {
}

void wake_sleepers(void) {
}

void yield_core(void) {
}

int64_t monotonic_nanoseconds(void) {
    return 0;
}
#endif
