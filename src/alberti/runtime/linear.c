#include "linear.h"

#include "memory.h"
#include "pool.h"

enum {
    BLOCK_TILES = 16, // The levels of this many tiles stay in a core's L2 cache.
    MULTIPLICATIONS_PER_THREAD = 1 << 19, // With fewer, waking a thread costs more than it saves.
};

typedef struct {
    const Kernel *kernel;
    Product product; // without a layer, if there is only a norm to apply
    const Norm *norm;
    size_t rows, tiles;
    size_t row_shares, panel_shares; // how many parts the rows and the panels are divided into
} Job;

static Range rows_of_tiles(const Job *job, Range tiles) {
    const size_t height = job->kernel->tile_rows;
    return (Range){tiles.begin * height, min_size(tiles.end * height, job->rows)};
}

// Each tile is quantised right after its norm, while it is still in the L1 cache.
static bool prepare_share(const void *context, size_t index) {
    const Job *job = context;
    const Product *product = &job->product;
    const Range tiles = share_of(job->tiles, job->row_shares, index);
    for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
        const Range rows = rows_of_tiles(job, (Range){tile, tile + 1});
        if (job->norm)
            job->kernel->normalize(job->norm, product->in, rows);
        if (product->quantized.levels)
            job->kernel->quantize(product->layer, product->in, rows, product->quantized);
    }
    return true;
}

static bool multiply_share(const void *context, size_t index) {
    const Job *job = context;
    const Range tiles = share_of(job->tiles, job->row_shares, index / job->panel_shares);
    const size_t panel_count = job->product.layer->panels;
    const Range panels = share_of(panel_count, job->panel_shares, index % job->panel_shares);
    job->kernel->multiply(&job->product, rows_of_tiles(job, tiles), panels);
    return true;
}

static void prepare(Job job, size_t threads) {
    job.row_shares = min_size(job.tiles, threads);
    parallel_for(threads, job.row_shares, prepare_share, &job);
}

// Threads divide the panels before the rows, so that each reads only a part of the weights.
static void multiply(Job job, size_t threads) {
    job.panel_shares = min_size(job.product.layer->panels, threads);
    const size_t blocks = ceil_div(job.tiles, BLOCK_TILES);
    job.row_shares = min_size(job.tiles, max_size(blocks, threads / job.panel_shares));
    parallel_for(threads, job.row_shares * job.panel_shares, multiply_share, &job);
}

bool run_linear(Product product, size_t rows, const Norm *norm, size_t threads) {
    const Linear *layer = product.layer;
    const size_t tile_rows = layer->kernel->tile_rows, tiles = ceil_div(rows, tile_rows);
    if (!layer->floats) {
        Quantized *quantized = &product.quantized;
        const size_t tile_bytes = layer->chunks * tile_rows * CHUNK * layer->kernel->level_bytes;
        quantized->levels = scratch(LEVELS, size_mul(tiles, tile_bytes));
        quantized->steps = scratch(STEPS, rows * sizeof(float));
        quantized->energy =
            scratch(ENERGY, tiles * layer->chunks * SPANS_PER_CHUNK * sizeof(int32_t));
        if (!quantized->levels || !quantized->steps || !quantized->energy)
            return false;
    }
    const Job job = {
        .kernel = layer->kernel, .product = product, .norm = norm, .rows = rows, .tiles = tiles};
    if (norm || !layer->floats)
        prepare(job, threads);
    multiply(job, threads);
    return true;
}

void run_norm(const Kernel *kernel, const Norm *norm, Rows x, size_t rows, size_t threads) {
    const size_t tiles = ceil_div(rows, kernel->tile_rows);
    prepare((Job){.kernel = kernel, .product.in = x, .norm = norm, .rows = rows, .tiles = tiles},
            threads);
}

size_t useful_threads(size_t threads, const Linear *layer, size_t rows) {
    const size_t multiplications = size_mul(rows, size_mul(layer->inputs, layer->outputs));
    return max_size(1, min_size(threads, multiplications / MULTIPLICATIONS_PER_THREAD));
}
