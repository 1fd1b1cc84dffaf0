// Matrix products. The scales, the bias, the activation and the residual are fused: they are
// applied to each tile as soon as it is summed, so the outputs are written only once.

// The sums of a tile: whole numbers for an int8 layer, and floats for any other.
typedef union {
    IntTile ints;
    FloatTile floats;
} Sums;

// Writes the first `width` columns of a tile's results.
INLINE void write_tile(const bool is_int8, const Activation activation, const size_t width,
                       const Product *product, Range rows, size_t panel, const Sums *sums) {
    const size_t first = panel * COLUMNS;
    const Rows residual = product->residual, out = product->out;
    const float *steps = product->quantized.steps;
    Floats bias[PANEL_VECTORS], scales[PANEL_VECTORS];
    FOR_EACH(v, PANEL_VECTORS) {
        bias[v] = load(product->layer->bias + first + v * LANES);
        scales[v] = is_int8 ? load(product->layer->scales + first + v * LANES) : splat(1);
    }
    for (size_t row = rows.begin, i = 0; row < rows.end; row++, i++) {
        const float step = is_int8 ? steps[row] : 1;
        FOR_EACH(v, PANEL_VECTORS) {
            Floats y = is_int8
                           ? __builtin_convertvector(sums->ints[i][v], Floats) * (step * scales[v])
                           : sums->floats[i][v];
            y = activate(activation, y + bias[v]);
            if (residual.data)
                y += load_within(row_at(residual, row) + first, v * LANES, width);
            store_within(row_at(out, row) + first, v * LANES, width, y);
        }
    }
}

// The usual cases pass constants, so that the compiler gives each its own code without branches.
INLINE void finish_tile(const bool is_int8, const Product *product, Range rows, size_t panel,
                        const Sums *sums) {
    const size_t width = min_size(COLUMNS, product->layer->outputs - panel * COLUMNS);
    if (width == COLUMNS && product->activation == IDENTITY)
        write_tile(is_int8, IDENTITY, COLUMNS, product, rows, panel, sums);
    else if (is_int8 && width == COLUMNS && product->activation == GELU)
        write_tile(is_int8, GELU, COLUMNS, product, rows, panel, sums);
    else if (is_int8 && width == COLUMNS && product->activation == GELU_TANH)
        write_tile(is_int8, GELU_TANH, COLUMNS, product, rows, panel, sums);
    else
        write_tile(is_int8, product->activation, width, product, rows, panel, sums);
}

INLINE void multiply_int8(const Product *product, Range rows, size_t panel) {
    const Linear *layer = product->layer;
    const size_t first_chunk = rows.begin / INT8_ROWS * layer->chunks;
    const size_t panel_bytes = layer->chunks * WEIGHTS_PER_CHUNK;
    const int8_t *weights = layer->weights + panel * panel_bytes;
    // The tiles that pass this panel take turns to prefetch a part of the next one.
    const size_t turn = rows.begin / ROWS_AT_ONCE % PREFETCHING_TILES;
    const Int8Operands in = {
        .layer = layer,
        .panel = panel,
        .levels = product->quantized.levels + first_chunk * LEVELS_PER_CHUNK,
        .energy = product->quantized.energy + first_chunk * SPANS_PER_CHUNK,
        .weights = weights,
        .upcoming = (uintptr_t)weights + panel_bytes + turn * panel_bytes / PREFETCHING_TILES,
    };
    Sums sums;
    int8_tile(rows.end - rows.begin, &in, sums.ints);
    finish_tile(true, product, rows, panel, &sums);
}

INLINE void multiply_floats(const Product *product, Range rows, size_t panel) {
    const Linear *layer = product->layer;
    const FloatOperands in = {
        .a = row_at(product->in, rows.begin),
        .row_stride = product->in.stride,
        .k_stride = 1,
        .b = {layer->floats + panel * layer->inputs * COLUMNS, COLUMNS},
        .depth = layer->inputs,
    };
    Sums sums;
    float_tile(rows.end - rows.begin, &in, sums.floats);
    finish_tile(false, product, rows, panel, &sums);
}

// A tile's rows lie far apart, so the processor would not fetch them ahead by itself. With AMX
// there are so many that fetching them would hold up the loads of the weights.
INLINE void prefetch_tile(const bool to_write, Rows x, Range rows, size_t panel) {
    for (size_t row = rows.begin; !USES_AMX && x.data && row < rows.end; row++) {
        if (to_write) // This takes the line from the core that last read it.
            __builtin_prefetch(row_at(x, row) + panel * COLUMNS, 1);
        else
            __builtin_prefetch(row_at(x, row) + panel * COLUMNS);
    }
}

// Panels are the outer loop, so that one stays in the L1 cache while all the rows pass it.
static void multiply(const Product *product, Range rows, Range panels) {
    const size_t height = product->layer->floats ? TILE_ROWS : ROWS_AT_ONCE;
    MatrixState saved;
    begin_int8(&saved);
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        for (size_t row = rows.begin; row < rows.end; row += height) {
            const Range tile_rows = {row, min_size(row + height, rows.end)};
            prefetch_tile(false, product->residual, tile_rows, panel);
            prefetch_tile(true, product->out, tile_rows, panel);
            if (product->layer->floats)
                multiply_floats(product, tile_rows, panel);
            else
                multiply_int8(product, tile_rows, panel);
        }
    }
    end_int8(&saved);
}
