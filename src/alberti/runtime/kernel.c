// Which kernels this processor can run.

#include "kernel.h"

extern const Kernel plain_kernel;

#if defined(__x86_64__)

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const Kernel amx_kernel, avx512_vnni_kernel, avx_vnni_kernel, avx512_kernel, avx2_kernel;

// Older compilers have no name for this feature in __builtin_cpu_supports.
static bool has_avx_vnni(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & 1 << 4);
}

// Linux lets a process use the matrix registers only once it has asked for them.
static bool may_use_amx(void) {
#if defined(__linux__)
    enum { TILES = 1 << 24, INT8 = 1 << 25, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & TILES) && (edx & INT8) &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

static size_t vector_kernels(const Kernel **found) {
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
    size_t count = 0;
    if (avx512 && may_use_amx())
        found[count++] = &amx_kernel;
    if (avx512 && __builtin_cpu_supports("avx512vnni"))
        found[count++] = &avx512_vnni_kernel;
    if (avx2 && has_avx_vnni())
        found[count++] = &avx_vnni_kernel;
    if (avx512)
        found[count++] = &avx512_kernel;
    if (avx2)
        found[count++] = &avx2_kernel;
    return count;
}

#elif defined(__aarch64__)

extern const Kernel arm_dot_kernel;

#if defined(__linux__)
#include <sys/auxv.h>
#define HAS_DOT_PRODUCT (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#elif defined(__ARM_FEATURE_DOTPROD)
#define HAS_DOT_PRODUCT true
#else
#define HAS_DOT_PRODUCT false
#endif

static size_t vector_kernels(const Kernel **found) {
    found[0] = &arm_dot_kernel;
    return HAS_DOT_PRODUCT ? 1 : 0;
}

#else

static size_t vector_kernels(const Kernel **found) {
    (void)found;
    return 0;
}

#endif

size_t supported_kernels(const Kernel *found[MAX_KERNELS]) {
    size_t count = vector_kernels(found);
    found[count] = &plain_kernel;
    return count + 1;
}
