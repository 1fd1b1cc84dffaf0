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
    void *data[SCRATCH_SLOTS];
    size_t bytes[SCRATCH_SLOTS];
} Scratch;

void *allocate(size_t bytes) {
#if defined(ALBERTI_MAY_ALLOCATE)
    extern bool ALBERTI_MAY_ALLOCATE(size_t bytes);
    if (!ALBERTI_MAY_ALLOCATE(bytes))
        return NULL;
#endif
    if (bytes >= TOO_LARGE)
        return NULL;
    void *data = allocate_aligned(ALIGNMENT, bytes ? bytes : 1);
    return data ? memset(data, 0, bytes) : NULL;
}

void release(void *data) {
    release_aligned(data);
}

void end_thread(void *value) {
    Scratch *buffers = value;
    for (int slot = 0; slot < SCRATCH_SLOTS; slot++)
        release(buffers->data[slot]);
    release(buffers);
}

static Scratch *thread_scratch(void) {
    Scratch *buffers = thread_value();
    if (buffers)
        return buffers;
    buffers = allocate(sizeof *buffers);
    if (buffers && set_thread_value(buffers))
        return buffers;
    release(buffers);
    return NULL;
}

void *scratch(ScratchSlot slot, size_t bytes) {
    Scratch *buffers = thread_scratch();
    if (!buffers || bytes >= TOO_LARGE)
        return NULL;
    const bool fits = EXACT_SIZES ? bytes == buffers->bytes[slot] : bytes <= buffers->bytes[slot];
    if (!fits || !buffers->data[slot]) {
        release(buffers->data[slot]);
        // A spare quarter saves growing again for a batch that is only a little larger.
        buffers->bytes[slot] = EXACT_SIZES ? bytes : bytes + bytes / 4;
        buffers->data[slot] = allocate(buffers->bytes[slot]);
    }
    return buffers->data[slot];
}
