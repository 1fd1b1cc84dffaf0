// The kernel for x86 with AVX2.

#include "target.h"

#if defined(__x86_64__)
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,prfchw")

#define KERNEL avx2_kernel
#define NAME "avx2"
#define ADDS_PAIRS 1

#include "x86_256.h"

INLINE Shorts multiply_pairs(Ints levels, Ints weights) {
    return (Shorts)_mm256_maddubs_epi16((__m256i)levels, (__m256i)weights);
}

INLINE Ints widen_pairs(Shorts x, Shorts factors) {
    return (Ints)_mm256_madd_epi16((__m256i)x, (__m256i)factors);
}

#include "../ops/all.h"

END_TARGET
#endif
