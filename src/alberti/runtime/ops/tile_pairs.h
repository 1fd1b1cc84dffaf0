// The int8 tile, for x86 without VNNI.
//
// There, one multiplication gives 16-bit sums of two products, and a second is needed to widen
// them. This tile widens only once in a span of 16 or 32 inputs, and so saves most of those.
//
// A 16-bit lane may wrap on its way through a span, but it ends exact if the sum of its
// (level - zero) * weight fits. By the Cauchy-Schwarz inequality, that is certain when
//
//     sum((level - zero)^2) * sum(weight^2) <= 32767^2.
//
// Call such a sum of squares a lane's energy. Packing notes the most energy that the levels of each
// span may have, and quantising measures what they do have. The few spans that have more are
// widened at every step. Both ways are exact, so the choice never shows in an answer.

// Adds to each lane of `sums` the products of its four levels and its four weights.
INLINE Ints dot(Ints sums, Ints levels, Ints weights) {
    return sums + widen_pairs(multiply_pairs(levels, weights), (Shorts){0} + 1);
}

// The most energy in any lane, for one span of a tile. A row's pairs go to its two lanes in turn.
INLINE int32_t span_energy(const int span, const uint8_t *levels, size_t rows, int16_t zero) {
    __m128i most = _mm_setzero_si128();
    for (size_t row = 0; row < rows; row++) {
        __m256i pairs = _mm256_setzero_si256();
        UNROLL
        for (int k = 0; k < span; k += 16) {
            __m128i bytes = _mm_loadu_si128((const __m128i *)(levels + row * CHUNK + k));
            __m256i x = _mm256_sub_epi16(_mm256_cvtepu8_epi16(bytes), _mm256_set1_epi16(zero));
            pairs = _mm256_add_epi32(pairs, _mm256_madd_epi16(x, x));
        }
        __m128i x =
            _mm_add_epi32(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
        most = _mm_max_epi32(most, _mm_add_epi32(x, _mm_unpackhi_epi64(x, x)));
    }
    return _mm_cvtsi128_si32(_mm_max_epi32(most, _mm_srli_epi64(most, 32)));
}

INLINE void measure_energy(const Linear *layer, const uint8_t *tile, size_t rows, int32_t *energy) {
    const int16_t zero = (int16_t)layer->quantizer.zero;
    for (size_t chunk = 0; chunk < layer->chunks; chunk++, tile += LEVELS_PER_CHUNK) {
        if (layer->span == CHUNK) {
            *energy++ = span_energy(CHUNK, tile, rows, zero);
        } else {
            *energy++ = span_energy(SHORT_SPAN, tile, rows, zero);
            *energy++ = span_energy(SHORT_SPAN, tile + SHORT_SPAN, rows, zero);
        }
    }
}

// The operands of one span of a tile.
typedef struct {
    const uint8_t *levels;
    const int8_t *weights;
    const int16_t *lane_offsets;
    const volatile Shorts *ones; // Loading them is quicker than letting the compiler build them.
} Span;

// The fast way, for a span whose sums are certain to fit.
INLINE void add_in_16_bits(const int rows, const int span, Span in, IntTile out) {
    Shorts sums[TILE_ROWS][PANEL_VECTORS];
    FOR_TILE(row, rows, v)
        sums[row][v] = (Shorts)load_ints(in.lane_offsets + v * LANES * 2);
    UNROLL
    for (int k = 0; k < span; k += QUAD) {
        FOR_TILE(row, rows, v) {
            sums[row][v] += multiply_pairs(load_quad(in.levels + row * CHUNK + k),
                                           load_ints(in.weights + k * COLUMNS + v * LANES * QUAD));
            PIN(sums[row][v]);
        }
    }
    const Shorts ones = *in.ones;
    FOR_TILE(row, rows, v)
        out[row][v] += widen_pairs(sums[row][v], ones);
}

// The slow way, which widens at every step. It is not inlined, so as to keep the hot loop small.
static __attribute__((noinline)) void add_in_32_bits(int rows, int span, Span in, int zero,
                                                     IntTile out) {
    const Ints zeros =
        (Ints)((Shorts){0} + (uint16_t)(zero * 0x101)); // It has `zero` in every byte.
    for (int v = 0; v < PANEL_VECTORS; v++) {
        Ints offset = {0}, sums[TILE_ROWS] = {0};
        for (int k = 0; k < span; k += QUAD) {
            const Ints weights = load_ints(in.weights + k * COLUMNS + v * LANES * QUAD);
            offset = dot(offset, zeros, weights);
            UNROLL
            for (int row = 0; row < TILE_ROWS; row++)
                sums[row] = dot(sums[row], load_quad(in.levels + row * CHUNK + k), weights);
        }
        for (int row = 0; row < rows; row++)
            out[row][v] += sums[row] - offset;
    }
}

INLINE void add_spans(const int rows, const int span, const Int8Operands *in, IntTile out) {
    const Linear *layer = in->layer;
    const volatile Shorts ones = (Shorts){0} + 1;
    const size_t spans = layer->chunks * (CHUNK / span);
    const int32_t *energy = in->energy, *end = energy + spans;
    const int32_t *max_energy = layer->max_energy + in->panel * spans;
    Span next = {in->levels, in->weights, layer->lane_offsets + in->panel * spans * COLUMNS * 2,
                 &ones};
    uintptr_t upcoming = in->upcoming;
    while (energy < end) {
        UNROLL
        for (int k = 0; k < CHUNK; k += span) {
            if (__builtin_expect(*energy++ <= *max_energy++, true))
                add_in_16_bits(rows, span, next, out);
            else
                add_in_32_bits(rows, span, next, layer->quantizer.zero, out);
            next.levels += span;
            next.weights += span * COLUMNS;
            next.lane_offsets += COLUMNS * 2;
            __asm__("" ::: "memory"); // `out` must stay in memory: the registers are all in use.
        }
        next.levels += LEVELS_PER_CHUNK - CHUNK;
        upcoming = prefetch_weights(upcoming);
    }
}

// out[row, column] = the sum of (level - zero) * weight.
INLINE void int8_tile_of(const int rows, const Int8Operands *in, IntTile out) {
    FOR_TILE(row, rows, v)
        out[row][v] = (Ints){0};
    if (in->layer->span == CHUNK)
        add_spans(rows, CHUNK, in, out);
    else
        add_spans(rows, SHORT_SPAN, in, out);
}
