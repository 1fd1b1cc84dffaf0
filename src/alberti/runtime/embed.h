// The two ends of the encoder: tokens to vectors, and a text's vectors to their mean.

#pragma once

#include "kernel.h"
#include "sequence.h"

typedef struct {
    size_t word_count, position_count, segment_count;
    const float *floats;               // [word_count, width], or NULL if the words are int8
    const int8_t *levels;              // [word_count, width]
    const float *scales;               // [word_count]
    const float *positions, *segments; // [their count, width]
    Norm norm;
} Embeddings;

// Writes each token's normalised embedding to `out` [length, width].
void embed(const Kernel *kernel, const Embeddings *tables, const Sequence *sequence, Rows out);

// Writes the mean of these rows of `x` to `mean` [width].
void average_rows(Rows x, Range rows, size_t width, float *mean);
