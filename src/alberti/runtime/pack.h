// Packs stored weights [outputs, inputs] into the layout that a kernel reads.

#pragma once

#include "kernel.h"

typedef struct {
    size_t inputs, outputs;
    const float *bias;     // [outputs]
    const float *floats;   // [outputs, inputs], or NULL if the layer is int8
    const int8_t *weights; // [outputs, inputs]
    const float *scales;   // [outputs]
    const float *smooth;   // [inputs]
    Quantizer quantizer;
} StoredLinear;

// Whether the kernel can multiply by these weights exactly.
bool can_pack(const Kernel *kernel, const StoredLinear *stored);

// Returns a layer that owns all its memory, or NULL if there is not enough.
Linear *pack_linear(const Kernel *kernel, const StoredLinear *stored);

void free_linear(Linear *layer);
