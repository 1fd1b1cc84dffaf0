// The int8 tile, for Intel's matrix registers. Each holds 16 rows of 64 bytes, and one instruction
// adds the products of 16 rows of 64 levels with 64 weights of each of 16 outputs.
//
// Registers 0 and 1 sum the upper tile, and 2 and 3 the lower. 4 and 5 hold their levels, and
// 6 and 7 the two halves of the panel. The intrinsics take only literal numbers for them.

enum {
    REGISTER_ROW = 64,
    REGISTER_BYTES = INT8_ROWS * REGISTER_ROW,
    PANEL_ROW = COLUMNS * QUAD, // the bytes of one row of sums, or of one quad of weights
};

typedef struct {
    uint8_t palette, reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} MatrixState;

// A compiler barrier, since GCC does not know which memory these intrinsics read and write.
INLINE void barrier(const void *memory) {
    __asm__ volatile("" : : "r"(memory) : "memory");
}

// A sanitizer cannot see a matrix load either, so it is shown the first and the last byte of one.
INLINE const void *checked(const void *start, size_t stride) {
#if defined(__SANITIZE_ADDRESS__)
    const volatile uint8_t *bytes = start;
    (void)bytes[0];
    (void)bytes[(INT8_ROWS - 1) * stride + REGISTER_ROW - 1];
#endif
    (void)stride;
    return start;
}

#define LOAD(number, start, stride) _tile_loadd(number, checked(start, stride), stride)
#define STREAM(number, start, stride) _tile_stream_loadd(number, checked(start, stride), stride)

// Configures the registers. Other libraries on this thread may count on their own configuration,
// so that is kept in `saved`.
INLINE void begin_int8(MatrixState *saved) {
    static const MatrixState shapes = {
        .palette = 1,
        .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
        .rows = {16, 16, 16, 16, 16, 16, 16, 16},
    };
    _tile_storeconfig(saved);
    barrier(saved);
    barrier(&shapes);
    _tile_loadconfig(&shapes);
}

INLINE void end_int8(const MatrixState *saved) {
    barrier(saved);
    _tile_loadconfig(saved);
}

// The lower tile follows the upper one in memory. It exists only if the caller has rows in it.
INLINE void sum_tiles(const bool has_lower, const Int8Operands *in, IntTile out) {
    const Linear *layer = in->layer;
    const int32_t *offsets = layer->offsets + in->panel * COLUMNS;
    const uint8_t *lower = in->levels + layer->chunks * LEVELS_PER_CHUNK;
    uintptr_t upcoming = in->upcoming;
    // With a stride of 0, every row starts from the same offsets.
    LOAD(0, offsets, 0);
    LOAD(1, offsets + LANES, 0);
    if (has_lower) {
        LOAD(2, offsets, 0);
        LOAD(3, offsets + LANES, 0);
    }
    for (size_t chunk = 0; chunk < layer->chunks; chunk += CHUNKS_AT_ONCE) {
        const int8_t *weights = in->weights + chunk * WEIGHTS_PER_CHUNK;
        STREAM(4, in->levels + chunk * LEVELS_PER_CHUNK, REGISTER_ROW);
        STREAM(6, weights, PANEL_ROW);
        _tile_dpbusd(0, 4, 6);
        STREAM(7, weights + REGISTER_ROW, PANEL_ROW);
        _tile_dpbusd(1, 4, 7);
        if (has_lower) {
            STREAM(5, lower + chunk * LEVELS_PER_CHUNK, REGISTER_ROW);
            _tile_dpbusd(2, 5, 6);
            _tile_dpbusd(3, 5, 7);
        }
        FOR_EACH(i, CHUNKS_AT_ONCE)
            upcoming = prefetch_weights(upcoming);
    }
    _tile_stored(0, &out[0][0], PANEL_ROW);
    _tile_stored(1, &out[0][1], PANEL_ROW);
    if (has_lower) {
        _tile_stored(2, &out[INT8_ROWS][0], PANEL_ROW);
        _tile_stored(3, &out[INT8_ROWS][1], PANEL_ROW);
    }
    barrier(out);
}

// out[row, column] = the sum of (level - zero) * weight. Rows past `rows` get sums of no meaning.
INLINE void int8_tile(size_t rows, const Int8Operands *in, IntTile out) {
    if (rows > INT8_ROWS)
        sum_tiles(true, in, out);
    else
        sum_tiles(false, in, out);
}

static uint64_t run_at_peak(size_t rounds, bool widened) {
    enum { REPEATS = 100 };
    (void)widened;
    MatrixState saved;
    begin_int8(&saved);
    for (size_t i = 0; i < rounds * REPEATS; i++) {
        _tile_dpbusd(0, 4, 6);
        _tile_dpbusd(1, 4, 7);
        _tile_dpbusd(2, 5, 6);
        _tile_dpbusd(3, 5, 7);
    }
    end_int8(&saved);
    return (uint64_t)rounds * REPEATS * 4 * REGISTER_BYTES * LANES;
}
