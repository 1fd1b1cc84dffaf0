// The kernel for x86 with AVX-512 but without VNNI.

#include "target.h"

#if defined(__x86_64__)
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,prfchw,avx512f,avx512bw")

#define KERNEL avx512_kernel
#define NAME "avx512"
#define ADDS_PAIRS 1

#include "x86_512.h"

INLINE Shorts multiply_pairs(Ints levels, Ints weights) {
    return (Shorts)_mm512_maddubs_epi16((__m512i)levels, (__m512i)weights);
}

INLINE Ints widen_pairs(Shorts x, Shorts factors) {
    return (Ints)_mm512_madd_epi16((__m512i)x, (__m512i)factors);
}

#include "../ops/all.h"

END_TARGET
#endif
