// The reference kernel, in portable C. It also says what each helper of a kernel must do.

#include "target.h"

#define KERNEL plain_kernel
#define NAME "plain"
#define LANES 4
#define TILE_ROWS 4

#include "../ops/vector.h"

// a * b + c, with one rounding or two.
INLINE Floats mul_add(Floats a, Floats b, Floats c) {
    return a * b + c;
}

// If `a` is not a number, these two give `b`.
INLINE Floats maximum(Floats a, Floats b) {
    return choose(a > b, a, b);
}

INLINE Floats minimum(Floats a, Floats b) {
    return choose(a < b, a, b);
}

// Rounds a chunk to the nearest levels from 0 to 255. A tie goes to the even one.
INLINE void store_levels(uint8_t *levels, const Floats x[CHUNK / LANES]) {
    for (int i = 0; i < CHUNK / LANES; i++) {
        Floats clamped = minimum(maximum(x[i], splat(0)), splat(255));
        for (int lane = 0; lane < LANES; lane++)
            levels[i * LANES + lane] = (uint8_t)lrintf(clamped[lane]);
    }
}

// Adds to each lane of `sums` the products of its four levels and its four weights.
INLINE Ints dot(Ints sums, Ints levels, Ints weights) {
    const uint8_t *level = (const uint8_t *)&levels;
    const int8_t *weight = (const int8_t *)&weights;
    for (int i = 0; i < LANES * QUAD; i++)
        sums[i / QUAD] += level[i] * weight[i];
    return sums;
}

#include "../ops/all.h"
