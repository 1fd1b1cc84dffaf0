// The kernel for x86 with AVX-512 and VNNI.

#include "target.h"

#if defined(__x86_64__)
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,prfchw,avx512f,avx512bw,avx512vnni")

#define KERNEL avx512_vnni_kernel
#define NAME "avx512-vnni"

#include "x86_512.h"

INLINE Ints dot(Ints sums, Ints levels, Ints weights) {
    return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)levels, (__m512i)weights);
}

#include "../ops/all.h"

END_TARGET
#endif
