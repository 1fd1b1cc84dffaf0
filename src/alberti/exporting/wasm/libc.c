// The little of libc that the runtime uses. With WASI's libc the module would need imports, and a
// first export would spend most of a minute compiling it.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 65536, HEADER = 16, SIZE_CLASSES = 108 };

// Sizes are rounded up to classes, four for each power of two. Each class has a list of freed
// blocks, and they are never split or merged.
typedef struct Block {
    struct Block *next;
    size_t size_class;
} Block;

static Block *free_lists[SIZE_CLASSES];

// Takes a block from the end of the heap, and grows the memory if it must. New memory is zeroed.
static Block *new_block(uint64_t bytes) {
    extern char __heap_base;
    static uint64_t used;
    const uint64_t heap_start = ((uintptr_t)&__heap_base + HEADER - 1) / HEADER * HEADER;
    const uint64_t start = heap_start + used;
    const size_t pages = (start + bytes + PAGE - 1) / PAGE, held = __builtin_wasm_memory_size(0);
    if (pages > held && __builtin_wasm_memory_grow(0, pages - held) == SIZE_MAX)
        return NULL;
    used += bytes;
    return (Block *)(uintptr_t)start;
}

void *malloc(size_t bytes) {
    for (size_t size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        const size_t doublings = size_class / 4, quarters = 4 + size_class % 4;
        const uint64_t room = ((uint64_t)quarters * HEADER) << doublings;
        if (room < bytes)
            continue;
        Block *block = free_lists[size_class] ? free_lists[size_class] : new_block(HEADER + room);
        if (!block)
            break;
        free_lists[size_class] = block->next;
        block->size_class = size_class;
        return (char *)block + HEADER;
    }
    return NULL;
}

void free(void *data) {
    if (data) {
        Block *block = (Block *)((char *)data - HEADER);
        block->next = free_lists[block->size_class];
        free_lists[block->size_class] = block;
    }
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

int memcmp(const void *first, const void *second, size_t bytes) {
    const uint8_t *a = first, *b = second;
    for (size_t i = 0; i < bytes; i++) {
        if (a[i] != b[i])
            return a[i] - b[i];
    }
    return 0;
}

int strcmp(const char *a, const char *b) {
    return memcmp(a, b, strlen(a) + 1);
}

// e^x = 2^n e^r, where r is so small that Taylor's series is within 2e-16.
double exp(double x) {
    if (!(x > -708 && x < 709)) // It would underflow or overflow, or it is NaN, which stays so.
        return x < 0 ? 0 : x * INFINITY;
    const double n = __builtin_rint(x * M_LOG2E);
    const double r = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33; // ln 2, in two parts
    double sum = 1;
#pragma unroll
    for (int term = 12; term > 0; term--)
        sum = 1 + sum * (r * (1.0 / term));
    const uint64_t bits = (uint64_t)((int)n + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return sum * power;
}

float expf(float x) {
    return (float)exp(x);
}

long lrintf(float x) {
    return (long)__builtin_rintf(x);
}

float tanhf(float x) {
    return (float)(1 - 2 / (exp(2.0 * x) + 1));
}
