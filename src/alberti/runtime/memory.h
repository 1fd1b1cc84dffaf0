// Memory for weights, and scratch buffers for each thread. All of it is aligned for any vector.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Returns zeroed memory for `release`, or NULL. The library gets memory in no other way. A test
// that compiles it with -DALBERTI_MAY_ALLOCATE=f defines `bool f(size_t bytes)`, to refuse some.
void *allocate(size_t bytes);
void release(void *data);

// No allocation or section can have this size.
static const size_t TOO_LARGE = SIZE_MAX / 2 + 1;

// Multiplies two sizes, and saturates at TOO_LARGE.
static inline size_t size_mul(size_t a, size_t b) {
    size_t product;
    const bool overflows = __builtin_mul_overflow(a, b, &product);
    return overflows || product > TOO_LARGE ? TOO_LARGE : product;
}

// The buffers that each thread keeps from call to call, so that no pass pays to fault pages in.
typedef enum {
    // linear.c
    LEVELS,
    STEPS,
    ENERGY,
    // block.c
    QKV,
    QUERY_TOKENS,
    SCORES,
    RECEIVED,
    CONTEXT,
    ATTENDED,
    INNER,
    EXACT_INNER,
    // scheduler.c
    STATES,
    NEXT_STATES,
    PAUSED_CONTEXT,
    GATHERED_STATES,
    GATHERED_CONTEXT,
    WAVE_TEXTS,
    WAVE_INDICES,
    RANKS,
    READS,
    LOGITS,
    // exits.c
    POOLED,
    // answers.c
    LABEL_SCORES,
    SORTED_LABELS,
    SCRATCH_SLOTS,
} ScratchSlot;

// Returns this thread's buffer for `slot`, or NULL. It has room for `bytes`, and is not zeroed.
void *scratch(ScratchSlot slot, size_t bytes);
