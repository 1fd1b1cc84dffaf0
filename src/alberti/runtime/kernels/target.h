// Code between BEGIN_TARGET and END_TARGET may use more instructions than the rest of the build.
// So one build, with the same flags for every file, runs on any processor of its architecture.

#pragma once

#include <math.h>
#include <string.h>

#include "../kernel.h"

#define PRAGMA(text) _Pragma(#text)

#if defined(__clang__)
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

// Together, these let a tile's loops vanish and its sums live in registers. With a sanitizer's
// checks in every copy of a loop, or with no optimiser, they would only make the build slow.
#if defined(__SANITIZE_ADDRESS__) || !defined(__OPTIMIZE__)
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL PRAGMA(GCC unroll 8)
#endif
