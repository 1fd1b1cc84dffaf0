#include "memory.h"

#include <string.h>

#include "system.h"

enum { ALIGNMENT = 64 };

// A sanitizer sees an overrun only if a buffer is no larger than was asked for.
#if defined(__SANITIZE_ADDRESS__)
static const bool EXACT_SIZES = true;
#else
static const bool EXACT_SIZES = false;
#endif

typedef struct {
    void *data[BUFFER_COUNT];
    size_t bytes[BUFFER_COUNT];
} Scratch;

void *allocate(size_t bytes) {
#if defined(ALBERTI_MAY_ALLOCATE)
    extern bool ALBERTI_MAY_ALLOCATE(size_t bytes);
    if (!ALBERTI_MAY_ALLOCATE(bytes))
        return NULL;
#endif
    void *data = bytes > SIZE_MAX / 2 ? NULL : allocate_aligned(ALIGNMENT, bytes ? bytes : 1);
    return data ? memset(data, 0, bytes) : NULL;
}

void release(void *data) {
    release_aligned(data);
}

void end_thread(void *value) {
    Scratch *own = value;
    for (int buffer = 0; buffer < BUFFER_COUNT; buffer++)
        release(own->data[buffer]);
    release(own);
}

static Scratch *own_scratch(void) {
    Scratch *own = thread_value();
    if (!own && (own = allocate(sizeof *own)) && !set_thread_value(own)) {
        release(own);
        return NULL;
    }
    return own;
}

void *scratch(Buffer buffer, size_t bytes) {
    Scratch *own = own_scratch();
    if (!own)
        return NULL;
    bool fits = EXACT_SIZES ? bytes == own->bytes[buffer] : bytes <= own->bytes[buffer];
    if (!fits || !own->data[buffer]) {
        release(own->data[buffer]);
        own->bytes[buffer] = EXACT_SIZES || bytes > SIZE_MAX / 2 ? bytes : bytes + bytes / 4;
        own->data[buffer] = allocate(own->bytes[buffer]);
    }
    return own->data[buffer];
}
