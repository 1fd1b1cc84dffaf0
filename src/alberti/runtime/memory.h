// Memory for weights, and for the work of one thread. All of it is aligned for any vector.

#pragma once

#include <stddef.h>

// Returns zeroed memory for `free`, or NULL.
void *allocate(size_t bytes);

// The buffers that each thread keeps from call to call, so that no pass pays to fault pages in.
typedef enum {
    LEVELS,
    STEPS,
    ENERGY,
    QKV,
    ASKING,
    SCORES,
    RECEIVED,
    CONTEXT,
    ATTENDED,
    INNER,
    EXACT_INNER,
    BUFFER_COUNT,
} Buffer;

// Returns this thread's `buffer`, with room for `bytes` and any contents, or NULL.
void *scratch(Buffer buffer, size_t bytes);
