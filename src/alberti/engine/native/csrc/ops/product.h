// Matrix products. The scales, the bias, the activation and the residual are applied to each tile
// while it is still at hand.

static __attribute__((noinline)) void int8_tile(size_t rows, const Int8Operands *in, IntTile out) {
    WITH_ROWS(rows, int8_tile_of, in, out)
}

// Adds the bias to the tile's linear part, and writes the results.
INLINE void finish_tile(const Product *product, Range rows, size_t panel, FloatTile tile) {
    const size_t width = product->layer->outputs, first = panel * COLUMNS;
    const float *bias = product->layer->bias + first;
    const Activation activation = product->activation;
    const Rows residual = product->residual, out = product->out;
    for (size_t row = rows.begin; row < rows.end; row++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++) {
            Floats y = activate(activation, tile[row - rows.begin][v] + load(bias + v * LANES));
            if (residual.data)
                y += load_within(row_at(residual, row), first + v * LANES, width);
            store_within(row_at(out, row), first + v * LANES, width, y);
        }
    }
}

INLINE void multiply_int8(const Product *product, Range rows, size_t panel, FloatTile out) {
    const Linear *layer = product->layer;
    const size_t first_chunk = rows.begin / TILE_ROWS * layer->chunks;
    const Int8Operands in = {
        .layer = layer,
        .panel = panel,
        .levels = product->quantized.levels + first_chunk * LEVELS_PER_CHUNK,
        .energy = product->quantized.energy + first_chunk,
        .weights = layer->weights + panel * layer->chunks * WEIGHTS_PER_CHUNK,
    };
    IntTile sums;
    int8_tile(rows.end - rows.begin, &in, sums);
    const float *steps = product->quantized.steps + rows.begin;
    const float *scales = layer->scales + panel * COLUMNS;
    for (size_t row = 0; row < rows.end - rows.begin; row++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            out[row][v] = __builtin_convertvector(sums[row][v], Floats) *
                          (steps[row] * load(scales + v * LANES));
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

// A panel stays in the nearest cache while all the rows pass it.
static void multiply(const Product *product, Range rows, Range panels) {
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        for (size_t row = rows.begin; row < rows.end; row += TILE_ROWS) {
            const Range tile_rows = {row, smaller(row + TILE_ROWS, rows.end)};
            FloatTile tile;
            if (product->layer->floats)
                multiply_floats(product, tile_rows, panel, tile);
            else
                multiply_int8(product, tile_rows, panel, tile);
            finish_tile(product, tile_rows, panel, tile);
        }
    }
}
