// The speed limit of the usual int8 product, for benchmarks to compare with.

static uint64_t run_at_peak(size_t repeats) {
    IntTile sums = {0};
    Ints levels = {1}, weights = {1};
    for (size_t i = 0; i < repeats; i++) {
        FOR_TILE(row, TILE_ROWS, v) {
            PIN(levels); // The compiler must not see that every product is the same.
            sums[row][v] = dot(sums[row][v], levels, weights);
            PIN(sums[row][v]);
        }
    }
    // The first lane has counted the calls of `dot`.
    uint64_t calls = 0;
    FOR_TILE(row, TILE_ROWS, v)
        calls += (uint64_t)sums[row][v][0];
    return calls * LANES * QUAD;
}
