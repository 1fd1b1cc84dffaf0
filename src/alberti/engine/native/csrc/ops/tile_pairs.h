// The int8 tile, for x86 without VNNI.
//
// There, one multiplication gives 16-bit sums of two products, and a second is needed to widen
// them. This tile widens once a chunk, and so nearly halves the multiplications.
//
// Over a chunk, a 16-bit lane adds 16 products. It may wrap on the way, but it ends exact if the
// sum of (level - zero) * weight fits. By the Cauchy-Schwarz inequality that is certain when
//
//     sum((level - zero)^2) * sum(weight^2) <= 32767^2.
//
// Call such a sum of squares a lane's energy. Packing notes the most energy that the levels of each
// chunk may have, and quantising measures what they do have. The few chunks that have more are
// widened at every step. Both ways are exact, so the choice never shows in an answer.

// Adds to each lane of `sums` the products of its four levels and its four weights.
INLINE Ints dot(Ints sums, Ints levels, Ints weights) {
    return sums + widen_pairs(multiply_pairs(levels, weights), (Shorts){0} + 1);
}

// The most energy in any lane, for one chunk of a tile. A row's pairs go to its two lanes in turn.
INLINE int32_t chunk_energy(const uint8_t *levels, size_t rows, int zero) {
    __m128i most = _mm_setzero_si128();
    for (size_t row = 0; row < rows; row++) {
        __m256i pairs = _mm256_setzero_si256();
        UNROLL
        for (int half = 0; half < 2; half++) {
            __m128i bytes = _mm_loadu_si128((const __m128i *)(levels + row * CHUNK) + half);
            __m256i x = _mm256_sub_epi16(_mm256_cvtepu8_epi16(bytes), _mm256_set1_epi16(zero));
            pairs = _mm256_add_epi32(pairs, _mm256_madd_epi16(x, x));
        }
        __m128i x =
            _mm_add_epi32(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
        most = _mm_max_epi32(most, _mm_add_epi32(x, _mm_unpackhi_epi64(x, x)));
    }
    return _mm_cvtsi128_si32(_mm_max_epi32(most, _mm_srli_epi64(most, 32)));
}

INLINE void add_chunk_in_16_bits(const int rows, const uint8_t *levels, const int8_t *weights,
                                 const int16_t *lane_sums, Shorts minus_zero, IntTile out) {
    Shorts sums[TILE_ROWS][PANEL_VECTORS];
    FOR_TILE(row, rows, v)
        sums[row][v] = (Shorts)load_ints(lane_sums + v * LANES * 2) * minus_zero;
    UNROLL
    for (int k = 0; k < CHUNK; k += QUAD) {
        FOR_TILE(row, rows, v) {
            sums[row][v] += multiply_pairs(load_quad(levels + row * CHUNK + k),
                                           load_ints(weights + k * COLUMNS + v * LANES * QUAD));
            PIN(sums[row][v]);
        }
    }
    FOR_TILE(row, rows, v)
        out[row][v] += widen_pairs(sums[row][v], (Shorts){0} + 1);
}

INLINE void add_chunk_in_32_bits(const int rows, const uint8_t *levels, const int8_t *weights,
                                 const int16_t *lane_sums, Shorts minus_zero, IntTile out) {
    IntTile sums;
    FOR_TILE(row, rows, v)
        sums[row][v] = widen_pairs((Shorts)load_ints(lane_sums + v * LANES * 2), minus_zero);
    for (int k = 0; k < CHUNK; k += QUAD) {
        FOR_TILE(row, rows, v) {
            sums[row][v] = dot(sums[row][v], load_quad(levels + row * CHUNK + k),
                               load_ints(weights + k * COLUMNS + v * LANES * QUAD));
            PIN(sums[row][v]);
        }
    }
    FOR_TILE(row, rows, v)
        out[row][v] += sums[row][v];
}

// out[row, column] = the sum of (level - zero) * weight.
INLINE void int8_tile_of(const int rows, const Int8Operands *in, IntTile out) {
    const size_t chunks = in->layer->chunks;
    const int32_t *energy = in->energy, *max_energy = in->layer->max_energy + in->panel * chunks;
    const int16_t *lane_sums = in->layer->lane_sums + in->panel * chunks * COLUMNS * 2;
    const uint8_t *levels = in->levels;
    const int8_t *weights = in->weights;
    const Shorts minus_zero = (Shorts){0} - (uint16_t)in->layer->quantizer.zero;
    FOR_TILE(row, rows, v)
        out[row][v] = (Ints){0};
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        if (__builtin_expect(energy[chunk] <= max_energy[chunk], true))
            add_chunk_in_16_bits(rows, levels, weights, lane_sums, minus_zero, out);
        else
            add_chunk_in_32_bits(rows, levels, weights, lane_sums, minus_zero, out);
        levels += LEVELS_PER_CHUNK;
        weights += WEIGHTS_PER_CHUNK;
        lane_sums += COLUMNS * 2;
        __asm__("" ::: "memory"); // `out` must stay in memory: the registers are all in use.
    }
}
