// Detects which kernels this processor can run.

#define _GNU_SOURCE // for syscall

#include "kernel.h"

extern const Kernel plain_kernel;

#if defined(__x86_64__)

#include <cpuid.h>

#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

extern const Kernel amx_kernel, avx512_vnni_kernel, avx_vnni_kernel, avx512_kernel, avx2_kernel;

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Features;

// __builtin_cpu_supports would be shorter, but it needs a library that not every linker has.
static Features cpuid(unsigned leaf, unsigned subleaf) {
    Features found = {0};
    __get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
    return found;
}

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

// The sets of registers that the operating system saves when it changes threads.
static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

// Linux lets a process use the matrix registers only once it has asked for them.
static bool may_use_amx(void) {
#if defined(__linux__)
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

static size_t vector_kernels(const Kernel **found) {
    enum { SAVES_256_BITS = 0x06, SAVES_512_BITS = 0xe6 };
    // These are bits of CPUID that older compilers' <cpuid.h> lacks.
    enum { AVX_VNNI = 1 << 4, AMX_TILES = 1 << 24, AMX_INT8 = 1 << 25 };
    const Features extended = cpuid(7, 0);
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA) ||
        !has_all(saved_registers(), SAVES_256_BITS) || !has_all(extended.ebx, bit_AVX2))
        return 0;
    const bool avx512 = has_all(saved_registers(), SAVES_512_BITS) &&
                        has_all(extended.ebx, bit_AVX512F | bit_AVX512BW);
    size_t count = 0;
    if (avx512 && has_all(extended.edx, AMX_TILES | AMX_INT8) && may_use_amx())
        found[count++] = &amx_kernel;
    if (avx512 && has_all(extended.ecx, bit_AVX512VNNI))
        found[count++] = &avx512_vnni_kernel;
    if (has_all(cpuid(7, 1).eax, AVX_VNNI))
        found[count++] = &avx_vnni_kernel;
    if (avx512)
        found[count++] = &avx512_kernel;
    found[count++] = &avx2_kernel;
    return count;
}

#elif defined(__aarch64__)

extern const Kernel arm_dot_kernel;

#if defined(__linux__)
#include <sys/auxv.h>
#define HAS_DOT_PRODUCT (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#elif defined(_WIN32)
// Declared here, because names in <windows.h> clash with ours.
__declspec(dllimport) int IsProcessorFeaturePresent(unsigned long feature);
#define HAS_DOT_PRODUCT IsProcessorFeaturePresent(43) // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
#elif defined(__ARM_FEATURE_DOTPROD)                  // as on every Mac
#define HAS_DOT_PRODUCT true
#else
#define HAS_DOT_PRODUCT false
#endif

static size_t vector_kernels(const Kernel **found) {
    found[0] = &arm_dot_kernel;
    return HAS_DOT_PRODUCT ? 1 : 0;
}

#elif defined(__wasm_simd128__)

extern const Kernel wasm_simd_kernel;

// A runtime without SIMD refuses the whole module, so there is nothing to detect.
static size_t vector_kernels(const Kernel **found) {
    found[0] = &wasm_simd_kernel;
    return 1;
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
