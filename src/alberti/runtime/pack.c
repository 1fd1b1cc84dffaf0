#include "pack.h"

#include <stdlib.h>
#include <string.h>

#include "memory.h"

bool can_pack(const Kernel *kernel, const StoredLinear *stored) {
    if (stored->floats)
        return true;
    bool saturates = false;
    for (size_t output = 0; kernel->adds_pairs && output < stored->outputs; output++) {
        const int8_t *row = stored->weights + output * stored->inputs;
        int16_t most = 0;
        for (size_t pair = 0; pair < stored->inputs / 2; pair++) {
            int16_t size = (int16_t)abs(row[2 * pair] + row[2 * pair + 1]);
            most = size > most ? size : most;
        }
        saturates |= most > PAIR_LIMIT;
    }
    return !saturates && stored->inputs <= MAX_INT8_INPUTS;
}

static float *padded_copy(const float *values, size_t count, size_t padded_count) {
    float *copy = allocate(padded_count * sizeof *copy);
    return copy ? memcpy(copy, values, count * sizeof *copy) : NULL;
}

static bool pack_floats(Linear *layer, const float *matrix) {
    const size_t columns = layer->kernel->columns, inputs = layer->inputs;
    layer->floats = allocate(layer->panels * inputs * columns * sizeof(float));
    for (size_t output = 0; layer->floats && output < layer->outputs; output++) {
        float *column = layer->floats + output / columns * inputs * columns + output % columns;
        for (size_t k = 0; k < inputs; k++)
            column[k * columns] = matrix[output * inputs + k];
    }
    return layer->floats;
}

// Notes what ops/tile_pairs.h needs to know of one output's weights in the span at `index`.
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

static void pack_output(Linear *layer, size_t output, const int8_t *row) {
    const Kernel *kernel = layer->kernel;
    const size_t columns = kernel->columns, column = output % columns;
    size_t span = output / columns * layer->chunks * CHUNK / layer->span;
    int32_t sum = 0;
    // A chunk that is all padding stays zero.
    for (size_t chunk = 0; chunk * CHUNK < layer->inputs; chunk++) {
        const size_t index = output / columns * layer->chunks + chunk;
        const size_t left = layer->inputs - chunk * CHUNK;
        const int8_t *weights = row + chunk * CHUNK;
        int8_t padded[CHUNK] = {0};
        if (left < CHUNK)
            weights = memcpy(padded, weights, left);
        int16_t wide[CHUNK];
        for (size_t k = 0; kernel->level_bytes == 2 && k < CHUNK; k++)
            wide[k] = weights[k];
        const int8_t *bytes = kernel->level_bytes == 2 ? (const int8_t *)wide : weights;
        const size_t size = CHUNK * kernel->level_bytes;
        int8_t *lane = layer->weights + index * size * columns + column * QUAD;
        for (size_t k = 0; k < size; k += QUAD)
            memcpy(lane + k * columns, bytes + k, QUAD);
        for (size_t k = 0; k < CHUNK; k++)
            sum += weights[k];
        for (size_t k = 0; kernel->adds_pairs && k < CHUNK; k += layer->span)
            describe_lanes(layer, span++, column, weights + k);
    }
    layer->offsets[output] = ((kernel->signed_levels ? 128 : 0) - layer->quantizer.zero) * sum;
}

static bool pack_int8(Linear *layer, const StoredLinear *stored) {
    const size_t columns = layer->kernel->columns;
    layer->quantizer = stored->quantizer;
    // A row with its own step fills the whole range of levels, unless an activation made it sparse.
    layer->span = stored->quantizer.step || stored->quantizer.one_sided ? CHUNK : SHORT_SPAN;
    const size_t at_once = layer->kernel->chunks_at_once;
    layer->chunks = ceil_div(layer->inputs, at_once * CHUNK) * at_once;
    const size_t all_chunks = layer->panels * layer->chunks;
    layer->weights = allocate(times(all_chunks, columns * CHUNK * layer->kernel->level_bytes));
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
