// The int8 tile, for WebAssembly, whose dot product takes only 16-bit numbers.
//
// Levels are widened once, as they are stored. Weights stay in 8 bits, and each vector of them is
// widened once for all the rows of a tile: first its even bytes, and then its odd ones.

// out[row, column] = the sum of (level - zero) * weight.
INLINE void int8_tile_of(const int rows, const Int8Operands *in, IntTile out) {
    IntTile sums;
    FOR_TILE(row, rows, v)
        sums[row][v] = load_ints(in->layer->offsets + in->panel * COLUMNS + v * LANES);
    const int8_t *weights = in->weights;
    for (size_t chunk = 0; chunk < in->layer->chunks; chunk++) {
        const uint8_t *levels = in->levels + chunk * LEVELS_PER_CHUNK;
        const int8_t *end = weights + WEIGHTS_PER_CHUNK;
        // Given a longer body, V8 loads everything first and then spills it.
        PRAGMA(GCC unroll 1)
        for (; weights != end; weights += QUAD * COLUMNS, levels += QUAD * LEVEL_BYTES) {
            FOR_EACH(odd, 2) {
                FOR_TILE(row, rows, v) {
                    const Ints pairs = widen_bytes(load_ints(weights + v * LANES * QUAD), odd);
                    const Ints pair = load_quad(levels + (row * CHUNK + 2 * odd) * LEVEL_BYTES);
                    sums[row][v] = dot(sums[row][v], pair, pairs);
                }
            }
        }
    }
    FOR_TILE(row, rows, v)
        out[row][v] = sums[row][v];
}
