// A kernel is the engine's arithmetic, compiled for one set of a processor's instructions.
//
// A row's result never depends on the rows beside it, or on how the work was divided.

#pragma once

#include "layers.h"

// A matrix of floats, whose rows start `stride` floats apart.
typedef struct {
    float *data;
    size_t stride;
} Rows;

// The quantised inputs of one int8 layer, in tiles of the kernel's `tile_rows`. The last tile has
// room for all its rows, because a kernel may read the unused ones and discard their sums.
typedef struct {
    uint8_t *levels; // [tiles, chunks / chunks_at_once, tile_rows, chunks_at_once * CHUNK]
    float *steps;    // [rows]: what one level is worth in each row
    int32_t *energy; // [tiles, chunks * SPANS_PER_CHUNK], for ops/tile_pairs.h
} Quantized;

// out = activation(layer(in)) + residual. An int8 layer reads `quantized` in place of `in`.
typedef struct {
    const Linear *layer;
    Rows in;
    Quantized quantized;
    Activation activation;
    Rows residual; // it may have no data, or be `out` itself
    Rows out;
} Product;

// One attention head of one text.
typedef struct {
    size_t size, key_count, query_count;
    Rows queries, keys, values; // [key_count, size]; a whole panel may be read past a row of values
    const size_t *query_tokens; // [query_count]: the tokens whose queries are wanted
    Rows context;               // [query_count, size]
    float *received;            // [key_count]: each key's weights, summed over queries; or NULL
    float *scratch;             // [size + key_count, columns]
} AttentionHead;

typedef struct {
    size_t begin, end;
} Range;

struct Kernel {
    const char *name;
    size_t tile_rows;      // of an int8 tile
    size_t columns;        // of a panel
    size_t chunks_at_once; // how many chunks of a row one step of its int8 tile reads
    size_t level_bytes;    // 1, or 2 if it holds levels and weights in 16 bits
    bool adds_pairs;       // whether it uses ops/tile_pairs.h
    bool signed_levels;    // whether it stores each level less 128

    // Applies LayerNorm to these rows of `x`, in place.
    void (*normalize)(const Norm *norm, Rows x, Range rows);
    // Quantises the rows of one tile.
    void (*quantize)(const Linear *layer, Rows x, Range rows, Quantized out);
    // Computes these rows and panels of a product. In int8, the rows must start a tile.
    void (*multiply)(const Product *product, Range rows, Range panels);
    void (*attend)(const AttentionHead *head);
    // For benchmarks: sums int8 products on registers alone, and returns their number. Unless
    // `widened`, a kernel that adds pairs keeps its sums in 16 bits, which no real product could.
    uint64_t (*run_at_peak)(size_t rounds, bool widened);
};

enum { MAX_KERNELS = 6 };

// Lists the kernels that this processor can run, fastest first, and returns their number.
size_t supported_kernels(const Kernel *found[MAX_KERNELS]);

// Divides `count` items into `shares` nearly equal parts, and returns the part at `index`.
static inline Range share_of(size_t count, size_t shares, size_t index) {
    return (Range){count * index / shares, count * (index + 1) / shares};
}

static inline float *row_at(Rows x, size_t row) {
    return x.data + row * x.stride;
}

static inline Rows rows_from(Rows x, size_t row, size_t column) {
    return (Rows){row_at(x, row) + column, x.stride};
}
