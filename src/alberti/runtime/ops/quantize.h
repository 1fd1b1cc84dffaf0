// Quantises float rows to the 8-bit levels that an int8 layer multiplies.

enum { CHUNK_VECTORS = CHUNK / LANES };

INLINE Floats smoothed(const Linear *layer, const float *x, size_t column) {
    return load_within(x, column, layer->inputs) * load(layer->smooth + column);
}

// Returns the row's scale: what one level is worth in it.
INLINE float row_step(const Linear *layer, const float *x) {
    const Quantizer quantizer = layer->quantizer;
    if (quantizer.step)
        return quantizer.step;
    Floats peaks[CHUNK_VECTORS] = {0};
    for (size_t column = 0; column < layer->inputs; column += CHUNK) {
        UNROLL
        for (int v = 0; v < CHUNK_VECTORS; v++) {
            Floats value = smoothed(layer, x, column + v * LANES);
            peaks[v] = maximum(quantizer.one_sided ? value : absolute(value), peaks[v]);
        }
    }
    Floats peak = splat(quantizer.least_peak);
    UNROLL
    for (int v = 0; v < CHUNK_VECTORS; v++)
        peak = maximum(peaks[v], peak);
    return largest_lane(peak) / (float)(255 - quantizer.zero);
}

// Returns the offset of a chunk of a row in its tile, in bytes.
INLINE size_t level_offset(size_t row, size_t chunk) {
    const size_t within = chunk % CHUNKS_AT_ONCE;
    return (chunk - within) * LEVELS_PER_CHUNK +
           (row * CHUNKS_AT_ONCE + within) * CHUNK * LEVEL_BYTES;
}

static void quantize(const Linear *shared, Rows x, Range rows, Quantized out) {
    const Linear layer = *shared; // A store of bytes could alias the original, but not this copy.
    const size_t first_chunk = rows.begin / INT8_ROWS * layer.chunks;
    uint8_t *tile = out.levels + first_chunk * LEVELS_PER_CHUNK;
    const Floats zero = splat((float)layer.quantizer.zero);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *values = row_at(x, row);
        out.steps[row] = row_step(&layer, values);
        const Floats per_step = splat(1 / out.steps[row]);
        for (size_t chunk = 0; chunk < layer.chunks; chunk++) {
            Floats levels[CHUNK_VECTORS];
            UNROLL
            for (int v = 0; v < CHUNK_VECTORS; v++)
                levels[v] =
                    mul_add(smoothed(&layer, values, chunk * CHUNK + v * LANES), per_step, zero);
            store_levels(tile + level_offset(row - rows.begin, chunk), levels);
        }
    }
#if ADDS_PAIRS
    measure_energy(&layer, tile, rows.end - rows.begin, out.energy + first_chunk * SPANS_PER_CHUNK);
#endif
}
