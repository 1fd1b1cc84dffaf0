// The processor's speed limits for int8 products, for benchmarks to compare with.

INLINE Ints add_products(const bool widened, Ints sums, Ints levels, Ints weights) {
#if ADDS_PAIRS
    if (!widened)
        return (Ints)((Shorts)sums + multiply_pairs(levels, weights));
#endif
    (void)widened;
    return dot(sums, levels, weights);
}

INLINE uint64_t repeat_tile(const bool widened, uint16_t repeats) {
    IntTile sums = {0};
    Ints levels = {1}, weights = {1};
    for (uint16_t i = 0; i < repeats; i++) {
        FOR_TILE(row, TILE_ROWS, v) {
            PIN(levels); // The compiler must not see that every product is the same.
            sums[row][v] = add_products(widened, sums[row][v], levels, weights);
            PIN(sums[row][v]);
        }
    }
    // The first lane of each sum has counted its additions.
    uint64_t additions = 0;
    FOR_TILE(row, TILE_ROWS, v)
        additions += (uint64_t)sums[row][v][0];
    return additions * LANES * QUAD / LEVEL_BYTES;
}

static uint64_t run_at_peak(size_t rounds, bool widened) {
    uint64_t products = 0;
    for (size_t round = 0; round < rounds; round++)
        products += widened ? repeat_tile(true, 1000) : repeat_tile(false, 1000);
    return products;
}
