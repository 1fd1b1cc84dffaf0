// A model's layers, as the engine holds them. Nothing changes them once they are made.
//
// Throughout, T counts the packed tokens of B texts, R the rows that are wanted, H is the hidden
// size, A the width of all attention heads together, and F the width of the FFN.
//
// A level is a quantised value, and a step is its scale: what one level is worth. A panel is a
// strip of a weight matrix, a few outputs wide. A tile is a few rows of the inputs, whose products
// with one panel fit in registers.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Kernel Kernel;

enum {
    QUAD = 4,   // inputs whose products one 32-bit lane adds at once
    CHUNK = 32, // inputs that are quantised together; int8 rows are padded to a multiple of it
    MAX_INT8_INPUTS = 65536, // with more, a sum could overflow 32 bits
};

// These are for kernels that add products in 16 bits, as ops/tile_pairs.h explains.
enum {
    PAIR_LIMIT = 128, // Two neighbouring weights that sum within this cannot saturate.
    SHORT_SPAN = 16,  // A span is this many inputs, or a whole chunk.
    SPANS_PER_CHUNK = CHUNK / SHORT_SPAN, // at most
};

typedef enum { IDENTITY, GELU, GELU_TANH, RELU } Activation;

// How float inputs become unsigned 8-bit levels: round(x * smooth / step) + zero.
typedef struct {
    int zero;         // the zero point
    float step;       // a static scale; or 0, for a dynamic one: a row's peak / (255 - zero)
    float least_peak; // a row's peak counts as no less than this
    bool one_sided;   // whether only positive inputs count toward the peak
} Quantizer;

// y = x W' + bias. W is cut into panels of the kernel's `columns` outputs, and padded with zeros.
typedef struct {
    const Kernel *kernel;
    size_t inputs, outputs, panels;
    float *bias;   // [panels * columns]
    float *floats; // [panels, inputs, columns], or NULL if the layer is int8

    size_t chunks;   // of a row, rounded up to a multiple of the kernel's `chunks_at_once`
    int8_t *weights; // [panels, chunks * CHUNK * level_bytes / QUAD, columns, QUAD]
    float *scales;   // [panels * columns]
    float *smooth;   // [chunks * CHUNK]: a factor for each input, which evens out their ranges
    Quantizer quantizer;
    int32_t *offsets; // [panels * columns]: sums start from these, which cancel the zero point

    // Only for kernels that add products in 16 bits.
    size_t span;
    int16_t *lane_offsets; // [panels, spans, columns, 2]: the offsets of one span, modulo 2^16
    int32_t *max_energy;   // [panels, spans]: the most energy of levels whose sums fit 16 bits
} Linear;

typedef struct {
    size_t width;
    float epsilon;
    const float *weight, *bias; // [width]
} Norm;

typedef struct {
    const Linear *qkv;    // H to 3 * A
    const Linear *output; // A to H
    Norm norm;
    size_t heads;
} Attention;

typedef struct {
    const Linear *up, *down;             // H to F, and back
    const Linear *exact_up, *exact_down; // the few neurons that stay in float, or NULL
    Norm norm;
    Activation activation;
} Ffn;

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t ceil_div(size_t a, size_t b) {
    return (a + b - 1) / b;
}
