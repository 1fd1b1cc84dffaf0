// One attention head of one text, for a panel of queries at a time.
//
// Each query has a lane to itself, so softmax needs no sum across lanes, and the keys and values
// are read where they lie.

typedef Floats Panel[PANEL_VECTORS];

// Writes the queries as the columns of `panel` [size]. Their scale includes log2(e), so that the
// softmax can use 2^x in place of e^x.
INLINE void gather_queries(const AttentionHead *head, Range queries, Panel *panel) {
    const size_t size = head->size;
    const float scale = 1.44269504f / sqrtf((float)size); // log2(e) / sqrt(size)
    float *columns = (float *)panel;
    memset(panel, 0, size * sizeof *panel);
    for (size_t i = queries.begin; i < queries.end; i++) {
        const float *query = row_at(head->queries, head->query_tokens[i]);
        UNROLL
        for (size_t k = 0; k < size; k++)
            columns[k * COLUMNS + i - queries.begin] = query[k];
    }
    for (size_t k = 0; k < size; k++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            panel[k][v] *= scale;
    }
}

// scores[key] = the key's dot product with each query of the panel.
INLINE void score_keys(const AttentionHead *head, Panel *queries, Panel *scores) {
    for (size_t key = 0; key < head->key_count; key += TILE_ROWS) {
        const FloatOperands in = {
            .a = row_at(head->keys, key),
            .row_stride = head->keys.stride,
            .k_stride = 1,
            .b = {(float *)queries, COLUMNS},
            .depth = head->size,
        };
        float_tile(min_size(TILE_ROWS, head->key_count - key), &in, scores + key);
    }
}

// Takes the softmax down each column, in the first `vectors` of a panel. The division is left for
// later, so `totals` gets each column's sum.
INLINE void exponentiate(const int vectors, Panel *scores, size_t keys, float totals[COLUMNS]) {
    Panel best = {scores[0][0], scores[0][1]}, sums = {0};
    for (size_t key = 1; key < keys; key++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            best[v] = maximum(scores[key][v], best[v]);
    }
    for (size_t key = 0; key < keys; key++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            scores[key][v] = power_of_two(scores[key][v] - best[v]);
            sums[v] += scores[key][v];
        }
    }
    memcpy(totals, sums, sizeof sums);
}

// context[query] = the sum over keys of weights[key, query] * values[key] / totals[query].
INLINE void mix_values(const AttentionHead *head, Range queries, const float *weights,
                       const float *totals) {
    const size_t size = head->size, count = queries.end - queries.begin;
    for (size_t column = 0; column < size; column += COLUMNS) {
        for (size_t first = 0; first < count; first += TILE_ROWS) {
            const size_t rows = min_size(TILE_ROWS, count - first);
            const FloatOperands in = {
                .a = weights + first,
                .row_stride = 1,
                .k_stride = COLUMNS,
                .b = rows_from(head->values, 0, column),
                .depth = head->key_count,
            };
            FloatTile tile;
            float_tile(rows, &in, tile);
            for (size_t row = 0; row < rows; row++) {
                float *context = row_at(head->context, queries.begin + first + row);
                const float scale = 1 / totals[first + row];
                UNROLL
                for (int v = 0; v < PANEL_VECTORS; v++)
                    store_within(context, column + v * LANES, size, tile[row][v] * scale);
            }
        }
    }
}

// Adds to each key's `received` the attention that the first `count` queries pay it.
INLINE void add_received(const AttentionHead *head, size_t count, Panel *weights,
                         const float *totals) {
    float scales[COLUMNS] = {0};
    for (size_t i = 0; i < count; i++)
        scales[i] = 1 / totals[i];
    for (size_t key = 0; key < head->key_count; key++) {
        Floats sum = splat(0);
        for (size_t v = 0; v * LANES < count; v++)
            sum = mul_add(weights[key][v], load(scales + v * LANES), sum);
        head->received[key] += sum_of_lanes(sum);
    }
}

static void attend(const AttentionHead *head) {
    Panel *panel = (Panel *)head->scratch, *scores = panel + head->size;
    if (head->received)
        memset(head->received, 0, head->key_count * sizeof *head->received);
    for (size_t first = 0; first < head->query_count; first += COLUMNS) {
        const size_t count = min_size(COLUMNS, head->query_count - first);
        const Range queries = {first, first + count};
        float totals[COLUMNS];
        gather_queries(head, queries, panel);
        score_keys(head, panel, scores);
        if (count <= LANES)
            exponentiate(1, scores, head->key_count, totals);
        else
            exponentiate(PANEL_VECTORS, scores, head->key_count, totals);
        mix_values(head, queries, (const float *)scores, totals);
        if (head->received)
            add_received(head, count, scores, totals);
    }
}
