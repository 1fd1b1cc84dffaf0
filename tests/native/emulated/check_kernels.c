// Checks each kernel that this processor can run against the plain one. It needs no Python, so it
// can run on an emulator. It prints each kernel's name, and then its verdict.

#include <stdio.h>
#include <stdlib.h>

#include "block.h"
#include "linear.h"
#include "memory.h"
#include "pack.h"

enum { CASES = 24, TEXTS = 3, THREADS = 2 };

typedef struct {
    float *values;
    size_t count;
} Result;

static uint32_t seed;

static uint32_t draw(uint32_t limit) {
    seed = seed * 1664525 + 1013904223;
    return (seed >> 8) % limit;
}

static float *random_floats(size_t count, float center, float reach) {
    float *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = center + reach * ((float)draw(2001) / 1000 - 1);
    return values;
}

// Without a `quantizer` the layer is float.
static Linear *random_layer(const Kernel *kernel, size_t inputs, size_t outputs,
                            const Quantizer *quantizer) {
    StoredLinear stored = {
        .inputs = inputs, .outputs = outputs, .bias = random_floats(outputs, 0, 0.1f)};
    if (!quantizer) {
        stored.floats = random_floats(inputs * outputs, 0, 0.2f);
        return pack_linear(kernel, &stored);
    }
    int8_t *weights = allocate(inputs * outputs);
    for (size_t i = 0; i < inputs * outputs; i++)
        weights[i] = (int8_t)((int)draw(PAIR_LIMIT + 1) - PAIR_LIMIT / 2);
    stored.weights = weights;
    stored.scales = random_floats(outputs, 0.003f, 0.001f);
    stored.smooth = random_floats(inputs, 1, 0.3f);
    stored.quantizer = *quantizer;
    return pack_linear(kernel, &stored);
}

static Norm random_norm(size_t width) {
    const float *weight = random_floats(width, 1, 0.2f), *bias = random_floats(width, 0, 0.2f);
    return (Norm){width, 1e-12f, weight, bias};
}

// One int8 product. Its inputs are whole levels, some out of range, so every kernel must be exact.
static Result product_case(const Kernel *kernel, uint32_t number) {
    seed = number;
    const size_t rows = 1 + draw(20), inputs = 1 + draw(200), outputs = 1 + draw(70);
    const uint32_t reach = number % 2 ? 20 : 300;
    Linear *layer = random_layer(kernel, inputs, outputs,
                                 &(Quantizer){.zero = number % 3 ? 128 : 12, .step = 1});
    float *x = allocate(rows * inputs * sizeof *x), *out = allocate(rows * outputs * sizeof *out);
    for (size_t i = 0; i < inputs; i++)
        layer->smooth[i] = 1;
    for (size_t i = 0; i < rows * inputs; i++)
        x[i] = (float)draw(2 * reach + 1) - (float)reach;
    run_linear((Product){.layer = layer, .in = {x, inputs}, .out = {out, outputs}}, rows, NULL,
               THREADS);
    return (Result){out, rows * outputs};
}

// A whole block, in int8 with either kind of scale or in float, and the attention received.
static Result block_case(const Kernel *kernel, uint32_t number) {
    seed = number;
    const size_t heads = 1 + draw(3), width = heads * (1 + draw(40));
    const size_t hidden = width + 8 + draw(9), inner = 1 + draw(150), exact = 1 + draw(17);
    const Quantizer *normalized = &(Quantizer){128, number % 2 ? 0.04f : 0, 1e-12f, false};
    const Quantizer *activated = &(Quantizer){12, 0, 3.4f, true};
    if (number % 4 == 3)
        normalized = activated = NULL;
    Attention attention = {.heads = heads};
    attention.qkv = random_layer(kernel, hidden, 3 * width, normalized);
    attention.output = random_layer(kernel, width, hidden, normalized);
    attention.norm = random_norm(hidden);
    Ffn ffn = {.activation = (Activation)(GELU + number % 3)};
    ffn.up = random_layer(kernel, hidden, inner, normalized);
    ffn.down = random_layer(kernel, inner, hidden, activated);
    ffn.exact_up = random_layer(kernel, hidden, exact, NULL);
    ffn.exact_down = random_layer(kernel, exact, hidden, NULL);
    ffn.norm = random_norm(hidden);

    size_t starts[TEXTS + 1] = {0};
    for (size_t text = 0; text < TEXTS; text++)
        starts[text + 1] = starts[text] + 1 + draw(text ? 45 : 3);
    const size_t tokens = starts[TEXTS];
    size_t *rows = allocate(tokens * sizeof *rows);
    for (size_t row = 0; row < tokens; row++)
        rows[row] = row;
    float *out = allocate(tokens * (hidden + 1) * sizeof *out);
    const Block block = {
        .attention = &attention,
        .ffn = &ffn,
        .texts = {TEXTS, starts, starts, rows},
        .x = {random_floats(tokens * hidden, 0, 1.5f), hidden},
        .received = out + tokens * hidden,
        .out = {out, hidden},
        .runs_attention = true,
        .runs_ffn = true,
    };
    run_block(&block, THREADS);
    return (Result){out, tokens * (hidden + 1)};
}

// The share of values that differ by more than `tolerance`.
static float differing(Result a, Result b, float tolerance) {
    size_t count = 0;
    for (size_t i = 0; i < a.count; i++)
        count += !(__builtin_fabsf(a.values[i] - b.values[i]) <= tolerance);
    return (float)count / (float)a.count;
}

// Kernels round floats differently, which now and then moves one of a token's levels by one.
static bool agrees(const Kernel *kernel, const Kernel *plain) {
    for (uint32_t number = 0; number < CASES; number++) {
        const Result found = block_case(kernel, number), expected = block_case(plain, number);
        if (differing(product_case(kernel, number), product_case(plain, number), 0) > 0 ||
            differing(found, expected, 1e-4f) > 0.25f || differing(found, expected, 0.05f) > 0)
            return false;
    }
    return true;
}

int main(void) {
    const Kernel *kernels[MAX_KERNELS];
    const size_t count = supported_kernels(kernels);
    for (size_t i = 0; i + 1 < count; i++) {
        puts(kernels[i]->name);
        puts(agrees(kernels[i], kernels[count - 1]) ? "agrees" : "DIFFERS");
    }
    return EXIT_SUCCESS;
}
