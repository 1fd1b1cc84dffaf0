// What check_kernels.c needs of an operating system, on Bochs with none. It stands in for the
// engine's memory.c and pool.c too.

#include <stdint.h>

#include "memory.h"
#include "pool.h"

enum { CONSOLE_PORT = 0xe9, SHUTDOWN_PORT = 0x8900, HEAP_START = 16 << 20 };

int main(void);

static void write_port(uint16_t port, const char *text) {
    while (*text)
        __asm__ volatile("outb %0, %1" ::"a"(*text++), "d"(port));
}

__attribute__((section(".entry"))) void start(void) {
    main();
    write_port(SHUTDOWN_PORT, "Shutdown");
}

int puts(const char *text) {
    write_port(CONSOLE_PORT, text);
    write_port(CONSOLE_PORT, "\n");
    return 0;
}

void *memcpy(void *to, const void *from, size_t bytes) {
    void *next = to;
    __asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(bytes)::"memory");
    return to;
}

void *memset(void *to, int value, size_t bytes) {
    void *next = to;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(bytes) : "a"(value) : "memory");
    return to;
}

// Nothing is ever freed.
void *allocate(size_t bytes) {
    static uintptr_t next = HEAP_START;
    void *data = (void *)next;
    next += (bytes + 63) / 64 * 64;
    return memset(data, 0, bytes);
}

void release(void *data) {
    (void)data;
}

void *scratch(ScratchSlot slot, size_t bytes) {
    (void)slot;
    return allocate(bytes);
}

bool parallel_for(size_t threads, size_t count, LoopBody *body, const void *context) {
    (void)threads;
    bool succeeded = true;
    for (size_t index = 0; index < count; index++)
        succeeded &= body(context, index);
    return succeeded;
}

// Every request is refused, so AMX is never offered.
long syscall(long number, ...) {
    (void)number;
    return -1;
}
