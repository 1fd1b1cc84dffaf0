// The two ends of the encoder: tokens to vectors, and a text's vectors to their mean.

#pragma once

#include "kernel.h"

typedef struct {
    const float *floats;               // [vocabulary, width], or NULL if the words are int8
    const int8_t *levels;              // [vocabulary, width]
    const float *scales;               // [vocabulary]
    const float *positions, *segments; // [their count, width]
    Norm norm;
} Embeddings;

typedef struct {
    size_t count;
    const size_t *ids, *positions, *segments; // [count]
} Tokens;

// Writes each token's normalised embedding to `out` [T, width].
void embed(const Kernel *kernel, const Embeddings *tables, const Tokens *tokens, Rows out);

// From `x` [T, width] to `out` [B, width], for texts that start at the rows `starts` [B + 1].
void average_texts(Rows x, size_t width, const size_t *starts, size_t texts, Rows out);
