// A tile is the part of a product that fits in registers: up to TILE_ROWS rows by one panel.

// A matrix register of AMX holds 16 rows of two chunks, and two such tiles are summed together.
enum {
    INT8_ROWS = USES_AMX ? 16 : TILE_ROWS,               // of one tile of levels
    ROWS_AT_ONCE = USES_AMX ? 2 * INT8_ROWS : INT8_ROWS, // the most that `int8_tile` is given
    CHUNKS_AT_ONCE = USES_AMX ? 2 : 1,
};

typedef Floats FloatTile[TILE_ROWS][PANEL_VECTORS];
typedef Ints IntTile[ROWS_AT_ONCE][PANEL_VECTORS];

enum {
    LEVELS_PER_CHUNK = INT8_ROWS * CHUNK * LEVEL_BYTES, // in bytes
    WEIGHTS_PER_CHUNK = COLUMNS * CHUNK * LEVEL_BYTES,
    CACHE_LINE = 64,
    PREFETCHING_TILES = 4, // This many tiles share the prefetching of the next panel.
    PREFETCHED_PER_CHUNK = WEIGHTS_PER_CHUNK / PREFETCHING_TILES,
};

#define FOR_EACH(index, count) \
    UNROLL                     \
    for (int index = 0; index < count; index++)
#define FOR_TILE(row, rows, vector) \
    FOR_EACH(row, rows)             \
        FOR_EACH(vector, PANEL_VECTORS)

// Calls function(rows, ...) with `rows` as a constant, so that each count gets its own code.
#define WITH_ROWS(rows, function, ...)      \
    switch (rows) {                         \
        ROWS_CASE(1, function, __VA_ARGS__) \
        ROWS_CASE(2, function, __VA_ARGS__) \
        ROWS_CASE(3, function, __VA_ARGS__) \
        ROWS_CASE(4, function, __VA_ARGS__) \
        ROWS_CASE(5, function, __VA_ARGS__) \
        ROWS_CASE(6, function, __VA_ARGS__) \
        ROWS_CASE(7, function, __VA_ARGS__) \
        ROWS_CASE(8, function, __VA_ARGS__) \
    }
#define ROWS_CASE(rows, function, ...)   \
    case rows:                           \
        if (rows <= TILE_ROWS)           \
            function(rows, __VA_ARGS__); \
        break;

// The operands of an int8 tile.
typedef struct {
    const Linear *layer;
    size_t panel;
    const uint8_t *levels; // as in Quantized
    const int32_t *energy; // [spans]
    const int8_t *weights; // [chunks, CHUNK / QUAD, COLUMNS, QUAD]
    uintptr_t upcoming;    // the address of weights that a later tile will need
} Int8Operands;

// A tile calls this once a chunk, so that a few tiles fetch the whole of the next panel.
INLINE uintptr_t prefetch_weights(uintptr_t address) {
    UNROLL
    for (int line = 0; line < PREFETCHED_PER_CHUNK; line += CACHE_LINE)
        __builtin_prefetch((const void *)(address + line), 0, 2);
    return address + PREFETCHED_PER_CHUNK;
}

// The operands of a float tile: out[row] = the sum over k of a[row, k] * b[k].
typedef struct {
    const float *a;
    size_t row_stride, k_stride; // of `a`
    Rows b;                      // [depth, COLUMNS]
    size_t depth;
} FloatOperands;

INLINE void float_tile_of(const int rows, const FloatOperands *in, FloatTile out) {
    FloatTile sums;
    FOR_TILE(row, rows, v)
        sums[row][v] = splat(0);
    for (size_t k = 0; k < in->depth; k++) {
        const float *a = in->a + k * in->k_stride, *b = row_at(in->b, k);
        FOR_TILE(row, rows, v)
            sums[row][v] =
                mul_add(splat(a[row * in->row_stride]), load(b + v * LANES), sums[row][v]);
    }
    FOR_TILE(row, rows, v)
        out[row][v] = sums[row][v];
}

static void float_tile(size_t rows, const FloatOperands *in, FloatTile out) {
    WITH_ROWS(rows, float_tile_of, in, out)
}
