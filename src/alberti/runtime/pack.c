#include "pack.h"

#include <stdlib.h>
#include <string.h>

#include "memory.h"

// The largest magnitude of the sum of two neighbouring weights. In 16 bits it vectorises.
static int16_t largest_pair(const int8_t *row, size_t inputs) {
    int16_t largest = 0;
    for (size_t pair = 0; pair < inputs / 2; pair++) {
        const int16_t magnitude = (int16_t)abs(row[2 * pair] + row[2 * pair + 1]);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

bool can_pack(const Kernel *kernel, const StoredLinear *stored) {
    if (stored->floats)
        return true;
    if (kernel->adds_pairs) {
        for (size_t output = 0; output < stored->outputs; output++) {
            if (largest_pair(stored->weights + output * stored->inputs, stored->inputs) >
                PAIR_LIMIT)
                return false;
        }
    }
    return stored->inputs <= MAX_INT8_INPUTS;
}

static float *padded_copy(const float *values, size_t count, size_t padded_count) {
    float *copy = allocate(padded_count * sizeof *copy);
    return copy ? memcpy(copy, values, count * sizeof *copy) : NULL;
}

static bool pack_floats(Linear *layer, const float *matrix) {
    const size_t columns = layer->kernel->columns, inputs = layer->inputs;
    layer->floats = allocate(size_mul(layer->panels * columns, inputs * sizeof(float)));
    if (!layer->floats)
        return false;
    for (size_t output = 0; output < layer->outputs; output++) {
        const size_t panel = output / columns;
        float *column = layer->floats + panel * inputs * columns + output % columns;
        for (size_t k = 0; k < inputs; k++)
            column[k * columns] = matrix[output * inputs + k];
    }
    return true;
}

// Fills `lane_offsets` and `max_energy` for one output's weights in the span at `index`. An output
// has two 16-bit lanes, which take the first and the second pair of each quad.
static void describe_lanes(Linear *layer, size_t index, size_t column, const int8_t *weights) {
    int16_t *offsets = layer->lane_offsets + (index * layer->kernel->columns + column) * 2;
    int32_t sums[2] = {0}, energies[2] = {0};
    for (size_t k = 0; k < layer->span; k += QUAD) {
        for (int lane = 0; lane < 2; lane++) {
            const int8_t *pair = weights + k + 2 * lane;
            sums[lane] += pair[0] + pair[1];
            energies[lane] += pair[0] * pair[0] + pair[1] * pair[1];
        }
    }
    for (int lane = 0; lane < 2; lane++)
        offsets[lane] = (int16_t)(-layer->quantizer.zero * sums[lane]);
    const int32_t energy = energies[0] > energies[1] ? energies[0] : energies[1];
    const int32_t allowed = energy ? INT16_MAX * INT16_MAX / energy : INT32_MAX;
    if (column == 0 || allowed < layer->max_energy[index])
        layer->max_energy[index] = allowed;
}

// Copies one output's weights in the chunk at `index` to its column, a quad of bytes at a time.
static void interleave_chunk(Linear *layer, size_t index, size_t column, const int8_t *weights) {
    const Kernel *kernel = layer->kernel;
    const size_t size = CHUNK * kernel->level_bytes;
    const int8_t *bytes = weights;
    int16_t wide[CHUNK];
    if (kernel->level_bytes == 2) {
        for (size_t k = 0; k < CHUNK; k++)
            wide[k] = weights[k];
        bytes = (const int8_t *)wide;
    }
    const size_t columns = kernel->columns;
    int8_t *lane = layer->weights + index * size * columns + column * QUAD;
    for (size_t k = 0; k < size; k += QUAD)
        memcpy(lane + k * columns, bytes + k, QUAD);
}

static void pack_output(Linear *layer, size_t output, const int8_t *row) {
    const Kernel *kernel = layer->kernel;
    const size_t panel = output / kernel->columns, column = output % kernel->columns;
    const size_t first_chunk = panel * layer->chunks;
    size_t span = first_chunk * CHUNK / layer->span;
    int32_t sum = 0;
    // A chunk that is all padding stays zero.
    for (size_t chunk = 0; chunk * CHUNK < layer->inputs; chunk++) {
        const size_t remaining = layer->inputs - chunk * CHUNK;
        const int8_t *weights = row + chunk * CHUNK;
        int8_t padded[CHUNK] = {0};
        if (remaining < CHUNK)
            weights = memcpy(padded, weights, remaining);
        interleave_chunk(layer, first_chunk + chunk, column, weights);
        for (size_t k = 0; k < CHUNK; k++)
            sum += weights[k];
        if (kernel->adds_pairs) {
            for (size_t k = 0; k < CHUNK; k += layer->span)
                describe_lanes(layer, span++, column, weights + k);
        }
    }
    const int stored_zero = layer->quantizer.zero - (kernel->signed_levels ? 128 : 0);
    layer->offsets[output] = -stored_zero * sum;
}

static bool pack_int8(Linear *layer, const StoredLinear *stored) {
    const size_t columns = layer->kernel->columns;
    layer->quantizer = stored->quantizer;
    // A long span pays only if its sums seldom overflow 16 bits. That holds for the levels of a
    // static scale, which are mostly small, and after an activation, which makes them sparse.
    const bool has_small_levels = stored->quantizer.step != 0 || stored->quantizer.one_sided;
    layer->span = has_small_levels ? CHUNK : SHORT_SPAN;
    const size_t at_once = layer->kernel->chunks_at_once;
    layer->chunks = ceil_div(layer->inputs, at_once * CHUNK) * at_once;
    const size_t all_chunks = layer->panels * layer->chunks;
    layer->weights = allocate(size_mul(all_chunks, columns * CHUNK * layer->kernel->level_bytes));
    layer->offsets = allocate(layer->panels * columns * sizeof(int32_t));
    layer->scales = padded_copy(stored->scales, layer->outputs, layer->panels * columns);
    layer->smooth = padded_copy(stored->smooth, layer->inputs, layer->chunks * CHUNK);
    if (!layer->weights || !layer->offsets || !layer->scales || !layer->smooth)
        return false;
    if (layer->kernel->adds_pairs) {
        const size_t all_spans = all_chunks * CHUNK / layer->span;
        layer->lane_offsets = allocate(all_spans * columns * 2 * sizeof(int16_t));
        layer->max_energy = allocate(all_spans * sizeof(int32_t));
        if (!layer->lane_offsets || !layer->max_energy)
            return false;
    }
    for (size_t output = 0; output < layer->outputs; output++)
        pack_output(layer, output, stored->weights + output * layer->inputs);
    return true;
}

Linear *pack_linear(const Kernel *kernel, const StoredLinear *stored) {
    Linear *layer = allocate(sizeof *layer);
    if (!layer)
        return NULL;
    layer->kernel = kernel;
    layer->inputs = stored->inputs;
    layer->outputs = stored->outputs;
    layer->panels = ceil_div(stored->outputs, kernel->columns);
    layer->bias = padded_copy(stored->bias, stored->outputs, layer->panels * kernel->columns);
    bool packed = stored->floats ? pack_floats(layer, stored->floats) : pack_int8(layer, stored);
    if (packed && layer->bias)
        return layer;
    free_linear(layer);
    return NULL;
}

void free_linear(Linear *layer) {
    release(layer->bias);
    release(layer->floats);
    release(layer->weights);
    release(layer->scales);
    release(layer->smooth);
    release(layer->offsets);
    release(layer->lane_offsets);
    release(layer->max_energy);
    release(layer);
}
