// The helpers that the 512-bit x86 kernels share. plain.c says what each must do.

#define LANES 16
#define TILE_ROWS 8
#define VECTOR_REGISTER "v"

#include "../ops/vector.h"

INLINE Floats mul_add(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Floats maximum(Floats a, Floats b) {
    return _mm512_max_ps(a, b);
}

INLINE Floats minimum(Floats a, Floats b) {
    return _mm512_min_ps(a, b);
}

INLINE void store_levels(uint8_t *levels, const Floats x[CHUNK / LANES]) {
    UNROLL
    for (int i = 0; i < CHUNK / LANES; i++) {
        __m128i bytes = _mm512_cvtusepi32_epi8(_mm512_cvtps_epu32(maximum(x[i], splat(0))));
        memcpy(levels + i * LANES, &bytes, LANES);
    }
}
