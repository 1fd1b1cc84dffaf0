// The kernel for x86 with the 256-bit VNNI that needs no AVX-512.

#include "target.h"

#if defined(__x86_64__)
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,prfchw,avxvnni")

#define KERNEL avx_vnni_kernel
#define NAME "avx-vnni"

#include "x86_256.h"

INLINE Ints dot(Ints sums, Ints levels, Ints weights) {
    return (Ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)levels, (__m256i)weights);
}

#include "../ops/all.h"

END_TARGET
#endif
