// A linear layer over many rows, divided among threads.

#pragma once

#include "kernel.h"

// Computes the product for `rows` rows, and quantises its input first if the layer is int8.
// With a `norm`, the input is first normalised in place. Returns false if memory ran out.
bool run_linear(Product product, size_t rows, const Norm *norm, size_t threads);

// Normalises the first `rows` rows of `x` in place.
void run_norm(const Kernel *kernel, const Norm *norm, Rows x, size_t rows, size_t threads);

// Returns how many of the `threads` are worth waking to take this many rows through the layer.
size_t useful_threads(size_t threads, const Linear *layer, size_t rows);
