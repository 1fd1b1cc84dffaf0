// The process's one pool of worker threads.

#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MAX_THREADS = 1024 };

// One iteration of a parallel loop. It returns false if it ran out of memory.
typedef bool LoopBody(const void *context, size_t index);

// Runs body(context, 0) to body(context, count - 1) on up to `threads` threads, the caller's among
// them, and returns whether all succeeded. While another caller has the pool, it runs them alone.
bool parallel_for(size_t threads, size_t count, LoopBody *body, const void *context);
