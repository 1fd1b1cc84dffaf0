// The kernel for WebAssembly with 128-bit SIMD. plain.c says what each helper does.

#include "target.h"

#if defined(__wasm_simd128__)
#include <wasm_simd128.h>

#define KERNEL wasm_simd_kernel
#define NAME "wasm-simd"
#define LANES 4
#define TILE_ROWS 4
#define LEVEL_BYTES 2

#include "../ops/vector.h"

INLINE Floats mul_add(Floats a, Floats b, Floats c) {
    return a * b + c;
}

INLINE Floats maximum(Floats a, Floats b) {
    return (Floats)wasm_f32x4_pmax((v128_t)b, (v128_t)a);
}

INLINE Floats minimum(Floats a, Floats b) {
    return (Floats)wasm_f32x4_pmin((v128_t)b, (v128_t)a);
}

// Adding 2^23 rounds, and leaves the level in the low bits.
INLINE v128_t round_to_levels(Floats x) {
    return (v128_t)(minimum(maximum(x, splat(0)), splat(255)) + 0x1p23f);
}

INLINE void store_levels(uint8_t *levels, const Floats x[CHUNK / LANES]) {
    UNROLL
    for (int i = 0; i < CHUNK / LANES; i += 2) {
        const v128_t first = round_to_levels(x[i]), second = round_to_levels(x[i + 1]);
        wasm_v128_store(levels + i * LANES * LEVEL_BYTES,
                        wasm_i16x8_shuffle(first, second, 0, 2, 4, 6, 8, 10, 12, 14));
    }
}

// Adds to each lane of `sums` the products of its two levels and its two weights.
INLINE Ints dot(Ints sums, Ints levels, Ints weights) {
    return sums + wasm_i32x4_dot_i16x8(levels, weights);
}

#include "../ops/all.h"

#endif
