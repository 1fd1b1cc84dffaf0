// The int8 tile, for WebAssembly, whose dot product takes only 16-bit numbers.
//
// Levels are widened as they are stored, and weights as they are packed. So the four bytes of a
// lane hold two inputs, and not four.

// out[row, column] = the sum of (level - zero) * weight.
INLINE void int8_tile_of(const int rows, const Int8Operands *in, IntTile out) {
    IntTile sums;
    FOR_TILE(row, rows, v)
        sums[row][v] = load_ints(in->layer->offsets + in->panel * COLUMNS + v * LANES);
    for (size_t chunk = 0; chunk < in->layer->chunks; chunk++) {
        const uint8_t *levels = in->levels + chunk * LEVELS_PER_CHUNK;
        const int8_t *weights = in->weights + chunk * WEIGHTS_PER_CHUNK;
        const int8_t *end = weights + WEIGHTS_PER_CHUNK;
        // V8 does all the loads of a loop's body first, so a longer one would spill registers.
        for (; weights != end; weights += QUAD * COLUMNS, levels += QUAD) {
            // This hides the pointers from the optimiser, so each load keeps a constant offset.
            __asm__("" : "+r"(weights), "+r"(levels));
            FOR_TILE(row, rows, v)
                sums[row][v] = dot(sums[row][v], load_quad(levels + row * CHUNK * LEVEL_BYTES),
                                   load_ints(weights + v * LANES * QUAD));
        }
    }
    FOR_TILE(row, rows, v)
        out[row][v] = sums[row][v];
}
