// Memory for weights, and for the work of one thread. All of it is aligned for any vector.

#pragma once

#include <stddef.h>
#include <stdint.h>

// Returns zeroed memory for `release`, or NULL. The library gets memory in no other way. A test
// that compiles it with -DALBERTI_MAY_ALLOCATE=f defines `bool f(size_t bytes)`, to refuse some.
void *allocate(size_t bytes);
void release(void *data);

// A product of sizes. If it overflows, it is a size that no allocation or section can have.
static inline size_t times(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) || product > SIZE_MAX / 2 ? SIZE_MAX / 2 + 1
                                                                            : product;
}

// The buffers that each thread keeps from call to call, so that no pass pays to fault pages in.
typedef enum {
    LEVELS,
    STEPS,
    ENERGY,
    QKV,
    QUERY_TOKENS,
    SCORES,
    RECEIVED,
    CONTEXT,
    ATTENDED,
    INNER,
    EXACT_INNER,
    // The scheduler's.
    STATES,
    NEXT_STATES,
    PAUSED_CONTEXT,
    GATHERED_STATES,
    GATHERED_CONTEXT,
    WAVE_TEXTS,
    WAVE_INDICES,
    RANKS,
    READS,
    POOLED,
    LOGITS,
    LABEL_SCORES,
    SORTED_LABELS,
    BUFFER_COUNT,
} Buffer;

// Returns this thread's `buffer`, with room for `bytes` and any contents, or NULL.
void *scratch(Buffer buffer, size_t bytes);
