// Matrix products. The scales, the bias, the activation and the residual are applied to each tile
// while it is still at hand.

// Writes the first `width` columns of a tile's results, from its linear part.
INLINE void write_tile(const Activation activation, const size_t width, const Product *product,
                       Range rows, size_t panel, FloatTile tile) {
    const size_t first = panel * COLUMNS;
    const Rows residual = product->residual, out = product->out;
    Floats bias[PANEL_VECTORS];
    memcpy(bias, product->layer->bias + first, sizeof bias);
    for (size_t row = rows.begin; row < rows.end; row++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++) {
            Floats y = activate(activation, tile[row - rows.begin][v] + bias[v]);
            if (residual.data)
                y += load_within(row_at(residual, row) + first, v * LANES, width);
            store_within(row_at(out, row) + first, v * LANES, width, y);
        }
    }
}

// The usual cases get code of their own, with no tests in it.
INLINE void finish_tile(const Product *product, Range rows, size_t panel, FloatTile tile) {
    const size_t width = smaller(COLUMNS, product->layer->outputs - panel * COLUMNS);
    if (width == COLUMNS && product->activation == IDENTITY)
        write_tile(IDENTITY, COLUMNS, product, rows, panel, tile);
    else if (width == COLUMNS && product->activation == GELU)
        write_tile(GELU, COLUMNS, product, rows, panel, tile);
    else if (width == COLUMNS && product->activation == GELU_TANH)
        write_tile(GELU_TANH, COLUMNS, product, rows, panel, tile);
    else
        write_tile(product->activation, width, product, rows, panel, tile);
}

INLINE void multiply_int8(const Product *product, Range rows, size_t panel, FloatTile out) {
    const Linear *layer = product->layer;
    const size_t first_chunk = rows.begin / INT8_ROWS * layer->chunks;
    const size_t panel_bytes = layer->chunks * WEIGHTS_PER_CHUNK;
    const int8_t *weights = layer->weights + panel * panel_bytes;
    const size_t turn = rows.begin / ROWS_AT_ONCE % PREFETCHING_TILES;
    const Int8Operands in = {
        .layer = layer,
        .panel = panel,
        .levels = product->quantized.levels + first_chunk * LEVELS_PER_CHUNK,
        .energy = product->quantized.energy + first_chunk * SPANS_PER_CHUNK,
        .weights = weights,
        .upcoming = (uintptr_t)weights + panel_bytes + turn * panel_bytes / PREFETCHING_TILES,
    };
    IntTile sums;
    int8_tile(rows.end - rows.begin, &in, sums);
    const float *steps = product->quantized.steps + rows.begin;
    Floats scales[PANEL_VECTORS];
    memcpy(scales, layer->scales + panel * COLUMNS, sizeof scales);
    for (size_t row = 0; row < rows.end - rows.begin; row++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            out[row][v] = __builtin_convertvector(sums[row][v], Floats) * (steps[row] * scales[v]);
    }
}

INLINE void multiply_floats(const Product *product, Range rows, size_t panel, FloatTile out) {
    const Linear *layer = product->layer;
    const FloatOperands in = {
        .a = row_at(product->in, rows.begin),
        .row_stride = product->in.stride,
        .k_stride = 1,
        .b = {layer->floats + panel * layer->inputs * COLUMNS, COLUMNS},
        .depth = layer->inputs,
    };
    float_tile(rows.end - rows.begin, &in, out);
}

// A tile's rows lie far apart, so the processor would not fetch them ahead by itself. With AMX
// there are so many that fetching them would hold up the loads of the weights.
INLINE void prefetch_tile(Rows x, Range rows, size_t panel) {
    for (size_t row = rows.begin; !USES_AMX && x.data && row < rows.end; row++)
        __builtin_prefetch(row_at(x, row) + panel * COLUMNS);
}

// A panel stays in the nearest cache while all the rows pass it.
static void multiply(const Product *product, Range rows, Range panels) {
    const size_t height = product->layer->floats ? TILE_ROWS : ROWS_AT_ONCE;
    MatrixState saved;
    begin_int8(&saved);
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        for (size_t row = rows.begin; row < rows.end; row += height) {
            const Range tile_rows = {row, smaller(row + height, rows.end)};
            Floats tile[ROWS_AT_ONCE][PANEL_VECTORS];
            prefetch_tile(product->residual, tile_rows, panel);
            prefetch_tile(product->out, tile_rows, panel);
            if (product->layer->floats)
                multiply_floats(product, tile_rows, panel, tile);
            else
                multiply_int8(product, tile_rows, panel, tile);
            finish_tile(product, tile_rows, panel, tile);
        }
    }
    end_int8(&saved);
}
