// Windows, from Vista on.

#include "../system.h"

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

static SRWLOCK mutex = SRWLOCK_INIT;
static CONDITION_VARIABLE condition = CONDITION_VARIABLE_INIT;
static DWORD key;

void *allocate_aligned(size_t alignment, size_t bytes) {
    return _aligned_malloc(bytes, alignment);
}

void release_aligned(void *data) {
    _aligned_free(data);
}

static void WINAPI leave_thread(void *value) {
    if (value)
        end_thread(value);
}

// Fiber-local storage is used because it has a destructor, which thread-local storage lacks.
static BOOL WINAPI create_key(INIT_ONCE *once, void *argument, void **result) {
    (void)once, (void)argument, (void)result;
    key = FlsAlloc(leave_thread);
    return key != FLS_OUT_OF_INDEXES;
}

static bool has_key(void) {
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    return InitOnceExecuteOnce(&once, create_key, NULL, NULL);
}

void *thread_value(void) {
    return has_key() ? FlsGetValue(key) : NULL;
}

bool set_thread_value(void *value) {
    return has_key() && FlsSetValue(key, value);
}

static DWORD WINAPI enter_worker(void *worker) {
    run_worker((uintptr_t)worker);
    return 0;
}

bool start_worker(size_t worker) {
    const HANDLE thread = CreateThread(NULL, 0, enter_worker, (void *)worker, 0, NULL);
    if (thread)
        CloseHandle(thread);
    return thread != NULL;
}

void watch_for_forks(void) {
}

void lock_pool(void) {
    AcquireSRWLockExclusive(&mutex);
}

void unlock_pool(void) {
    ReleaseSRWLockExclusive(&mutex);
}

void sleep_until_woken(void) {
    SleepConditionVariableSRW(&condition, &mutex, INFINITE, 0);
}

void wake_sleepers(void) {
    WakeAllConditionVariable(&condition);
}

void yield_core(void) {
    SwitchToThread();
}

int64_t monotonic_nanoseconds(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)(1e9 * (double)ticks.QuadPart / (double)per_second.QuadPart);
}
#endif
