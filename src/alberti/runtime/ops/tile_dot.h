// The int8 tile, for processors with an instruction that adds four products to a 32-bit sum.

// out[row, column] = the sum of (level - zero) * weight.
INLINE void int8_tile_of(const int rows, const Int8Operands *in, IntTile out) {
    IntTile sums;
    FOR_TILE(row, rows, v)
        sums[row][v] = load_ints(in->layer->offsets + in->panel * COLUMNS + v * LANES);
    uintptr_t upcoming = in->upcoming;
    for (size_t chunk = 0; chunk < in->layer->chunks; chunk++) {
        const uint8_t *levels = in->levels + chunk * LEVELS_PER_CHUNK;
        const int8_t *weights = in->weights + chunk * WEIGHTS_PER_CHUNK;
        upcoming = prefetch_weights(upcoming);
        for (int k = 0; k < CHUNK; k += QUAD) {
            FOR_TILE(row, rows, v) {
                sums[row][v] = dot(sums[row][v], load_quad(levels + row * CHUNK + k),
                                   load_ints(weights + k * COLUMNS + v * LANES * QUAD));
                PIN(sums[row][v]);
            }
        }
    }
    FOR_TILE(row, rows, v)
        out[row][v] = sums[row][v];
}
