// The helpers that the 256-bit x86 kernels share. plain.c says what each must do.

#define LANES 8
#define TILE_ROWS 6
#define VECTOR_REGISTER "x"

#include "../ops/vector.h"

INLINE Floats mul_add(Floats a, Floats b, Floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Floats maximum(Floats a, Floats b) {
    return _mm256_max_ps(a, b);
}

INLINE Floats minimum(Floats a, Floats b) {
    return _mm256_min_ps(a, b);
}

INLINE void store_levels(uint8_t *levels, const Floats x[CHUNK / LANES]) {
    __m256i whole[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        whole[i] = _mm256_cvtps_epi32(minimum(x[i], splat(255)));
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                        _mm256_packs_epi32(whole[2], whole[3]));
    // Packing works within each half of a register, so the quads must be put back in order.
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    memcpy(levels, &bytes, CHUNK);
}
