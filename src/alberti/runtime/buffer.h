// A buffer that grows.

#pragma once

#include <stdbool.h>
#include <string.h>

#include "memory.h"

typedef struct {
    void *data;
    size_t bytes;
} Buffer;

// Grows the buffer to hold `count` items, keeps its contents, and returns its data. If memory runs
// out it returns NULL, and the buffer stays as it was.
static inline void *reserve(Buffer *buffer, size_t count, size_t item_size) {
    const size_t needed = size_mul(count, item_size);
    if (buffer->data && needed <= buffer->bytes)
        return buffer->data;
    const size_t grown = buffer->bytes + buffer->bytes / 2;
    const size_t bytes = needed > grown ? needed : grown;
    void *data = allocate(bytes);
    if (!data)
        return NULL;
    if (buffer->data)
        memcpy(data, buffer->data, buffer->bytes);
    release(buffer->data);
    *buffer = (Buffer){data, bytes};
    return data;
}
