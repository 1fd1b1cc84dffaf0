// The kernel for x86 with AMX. All but the int8 products is done with AVX-512.

#include "target.h"

#if defined(__x86_64__)
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,avx512f,avx512bw,amx-tile,amx-int8")

#define KERNEL amx_kernel
#define NAME "amx"
#define USES_AMX 1

#include "x86_512.h"

#include "../ops/all.h"

END_TARGET
#endif
