// The kernel for 64-bit Arm with the dot product instructions. plain.c says what each helper does.

#include "target.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#if defined(__clang__)
BEGIN_TARGET("dotprod")
#else
BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif

#define KERNEL arm_dot_kernel
#define NAME "arm-dot"
#define LANES 4
#define TILE_ROWS 8
#define VECTOR_REGISTER "w"
#define SIGNED_LEVELS 1 // The instruction multiplies signed bytes by signed bytes.

#include "../ops/vector.h"

INLINE Floats mul_add(Floats a, Floats b, Floats c) {
    return vfmaq_f32(c, a, b);
}

INLINE Floats maximum(Floats a, Floats b) {
    return vmaxnmq_f32(a, b);
}

INLINE Floats minimum(Floats a, Floats b) {
    return vminnmq_f32(a, b);
}

INLINE void store_levels(uint8_t *levels, const Floats x[CHUNK / LANES]) {
    UNROLL
    for (int i = 0; i < CHUNK / LANES; i += 2) {
        int16x8_t whole =
            vcombine_s16(vqmovn_s32(vcvtnq_s32_f32(x[i])), vqmovn_s32(vcvtnq_s32_f32(x[i + 1])));
        vst1_u8(levels + i * LANES, vsub_u8(vqmovun_s16(whole), vdup_n_u8(128)));
    }
}

// Before version 16, Clang hides vdotq_s32 unless the whole file is built for it.
INLINE Ints dot(Ints sums, Ints levels, Ints weights) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(levels), "w"(weights));
    return sums;
}

#include "../ops/all.h"

END_TARGET
#endif
