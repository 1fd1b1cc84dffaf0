#include "memory.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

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

static pthread_key_t scratch_key;
static bool has_key;

void *allocate(size_t bytes) {
#if defined(ALBERTI_MAY_ALLOCATE)
    extern bool ALBERTI_MAY_ALLOCATE(size_t bytes);
    if (!ALBERTI_MAY_ALLOCATE(bytes))
        return NULL;
#endif
    void *data;
    if (bytes > SIZE_MAX / 2 || posix_memalign(&data, ALIGNMENT, bytes ? bytes : 1))
        return NULL;
    return memset(data, 0, bytes);
}

void release(void *data) {
    free(data);
}

static void free_scratch(void *pointer) {
    Scratch *own = pointer;
    for (int buffer = 0; buffer < BUFFER_COUNT; buffer++)
        free(own->data[buffer]);
    free(own);
}

static void create_key(void) {
    has_key = pthread_key_create(&scratch_key, free_scratch) == 0;
}

static Scratch *own_scratch(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    if (!has_key)
        return NULL;
    Scratch *own = pthread_getspecific(scratch_key);
    if (!own && (own = calloc(1, sizeof *own)) && pthread_setspecific(scratch_key, own)) {
        free(own);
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
        free(own->data[buffer]);
        own->bytes[buffer] = EXACT_SIZES ? bytes : bytes + bytes / 4;
        own->data[buffer] = allocate(own->bytes[buffer]);
    }
    return own->data[buffer];
}
