#include "block.h"

#include <string.h>

#include "linear.h"
#include "memory.h"
#include "pool.h"

// Texts go through in groups of about this many tokens, whose activations stay in the cache.
enum { GROUP_TOKENS = 96 };
// Each thread gets whole groups if there is work for it of this many times the longest text.
enum { TEXTS_PER_THREAD = 4 };
// Threads divide a group's rows if each then gets this many tiles.
enum { TILES_PER_THREAD = 2 };
enum { FLOATS_PER_CACHE_LINE = 16 };

// Neighbouring texts, with their part of each array.
typedef struct {
    const Block *block;
    Range texts, tokens, rows;
    size_t threads;
    Rows qkv, context;
    size_t *query_tokens; // for each wanted row, its token's place in its text
    float *received;      // [heads, tokens]
} Group;

static size_t length(Range range) {
    return range.end - range.begin;
}

// The stride is an odd number of cache lines, so that the rows do not share the same cache sets.
static Rows scratch_rows(ScratchSlot slot, size_t rows, size_t width) {
    const size_t lines = ceil_div(width, FLOATS_PER_CACHE_LINE) | 1;
    const size_t stride = lines * FLOATS_PER_CACHE_LINE;
    return (Rows){scratch(slot, size_mul(rows, stride * sizeof(float))), stride};
}

// `index` counts through every head of every text in the group.
static bool attend_one_head(const void *context, size_t index) {
    const Group *group = context;
    const Texts *texts = &group->block->texts;
    const Attention *attention = group->block->attention;
    const Kernel *kernel = attention->qkv->kernel;
    const size_t text = group->texts.begin + index / attention->heads;
    const size_t first_token = texts->token_starts[text] - group->tokens.begin;
    const size_t first_row = texts->row_starts[text] - group->rows.begin;
    const size_t width = attention->output->inputs, head_size = width / attention->heads;
    const size_t head_number = index % attention->heads, column = head_number * head_size;
    AttentionHead head = {
        .size = head_size,
        .key_count = texts->token_starts[text + 1] - texts->token_starts[text],
        .query_count = texts->row_starts[text + 1] - texts->row_starts[text],
        .queries = rows_from(group->qkv, first_token, column),
        .keys = rows_from(group->qkv, first_token, width + column),
        .values = rows_from(group->qkv, first_token, 2 * width + column),
        .query_tokens = group->query_tokens + first_row,
    };
    if (head.query_count)
        head.context = rows_from(group->context, first_row, column);
    if (group->received)
        head.received = group->received + head_number * length(group->tokens) + first_token;
    const size_t panel_bytes = kernel->columns * sizeof(float);
    head.scratch = scratch(SCORES, size_mul(head_size + head.key_count, panel_bytes));
    if (!head.scratch)
        return false;
    kernel->attend(&head);
    return true;
}

static void find_query_tokens(const Group *group) {
    const Texts *texts = &group->block->texts;
    for (size_t text = group->texts.begin; text < group->texts.end; text++) {
        for (size_t row = texts->row_starts[text]; row < texts->row_starts[text + 1]; row++)
            group->query_tokens[row - group->rows.begin] =
                texts->rows[row] - texts->token_starts[text];
    }
}

// Heads are added in order, so the sum does not depend on which thread ran which.
static void sum_received(const Group *group) {
    const size_t tokens = length(group->tokens);
    float *sums = memset(group->block->received + group->tokens.begin, 0, tokens * sizeof(float));
    for (size_t head = 0; head < group->block->attention->heads; head++) {
        for (size_t token = 0; token < tokens; token++)
            sums[token] += group->received[head * tokens + token];
    }
}

// Returns how many parts to divide the rows into. With enough rows, each thread takes a part, so
// that a row stays in one core's cache and threads meet only around attention. With fewer, there is
// one part, and the threads divide the weights of each product instead.
static size_t row_shares(const Group *group, size_t rows) {
    const size_t tile_rows = group->block->attention->qkv->kernel->tile_rows;
    return rows >= group->threads * TILES_PER_THREAD * tile_rows ? group->threads : 1;
}

static bool project_share(const void *context, size_t index) {
    const Group *group = context;
    const size_t shares = row_shares(group, length(group->tokens));
    const Range share = share_of(length(group->tokens), shares, index);
    const Product product = {
        .layer = group->block->attention->qkv,
        .in = rows_from(group->block->x, group->tokens.begin + share.begin, 0),
        .out = rows_from(group->qkv, share.begin, 0),
    };
    return run_linear(product, length(share), NULL, group->threads / shares);
}

// The first half takes the hidden states of all tokens to the context of the wanted rows.
static bool run_attention(Group group) {
    const Block *block = group.block;
    const Linear *qkv = block->attention->qkv;
    const size_t tokens = length(group.tokens), heads = block->attention->heads;
    // Attention reads the values a panel at a time, so each row has a spare panel at its end.
    group.qkv = scratch_rows(QKV, tokens, qkv->outputs + qkv->kernel->columns);
    group.query_tokens = scratch(QUERY_TOKENS, size_mul(length(group.rows), sizeof(size_t)));
    if (block->received)
        group.received = scratch(RECEIVED, size_mul(tokens, heads * sizeof(float)));
    if (!group.qkv.data || !group.query_tokens || (block->received && !group.received))
        return false;
    find_query_tokens(&group);
    if (!parallel_for(group.threads, row_shares(&group, tokens), project_share, &group) ||
        !parallel_for(group.threads, length(group.texts) * heads, attend_one_head, &group))
        return false;
    if (block->received)
        sum_received(&group);
    return true;
}

// Returns the hidden states of the wanted rows. Rows that lie apart are gathered in `spare`.
static Rows wanted_states(const Group *group, Rows spare) {
    const Block *block = group->block;
    const size_t *rows = block->texts.rows + group->rows.begin, count = length(group->rows);
    // The rows rise, so they are adjacent if the first and the last are this far apart.
    if (count && rows[count - 1] - rows[0] == count - 1)
        return rows_from(block->x, rows[0], 0);
    for (size_t i = 0; i < count; i++)
        memcpy(row_at(spare, i), row_at(block->x, rows[i]), block->ffn->norm.width * sizeof(float));
    return spare;
}

// Adds the output of the neurons that stay in float to `x`, in place.
static bool add_exact_neurons(const Ffn *ffn, Rows x, size_t rows, size_t threads) {
    const Rows inner = scratch_rows(EXACT_INNER, rows, ffn->exact_up->outputs);
    const Product up = {
        .layer = ffn->exact_up, .in = x, .activation = ffn->activation, .out = inner};
    const Product down = {.layer = ffn->exact_down, .in = inner, .residual = x, .out = x};
    return inner.data && run_linear(up, rows, NULL, threads) &&
           run_linear(down, rows, NULL, threads);
}

// The second half takes one share of the wanted rows from their context to their new states.
static bool run_ffn_share(const void *context, size_t index) {
    Group group = *(const Group *)context;
    const size_t shares = row_shares(&group, length(group.rows));
    const Range share = share_of(length(group.rows), shares, index);
    group.context = rows_from(group.context, share.begin, 0);
    group.rows = (Range){group.rows.begin + share.begin, group.rows.begin + share.end};
    group.threads /= shares;
    const Attention *attention = group.block->attention;
    const Ffn *ffn = group.block->ffn;
    const size_t rows = length(group.rows), threads = group.threads;
    const Rows x = scratch_rows(ATTENDED, rows, ffn->up->inputs);
    const Rows inner = scratch_rows(INNER, rows, ffn->up->outputs);
    const Rows out = rows_from(group.block->out, group.rows.begin, 0);
    if (!x.data || !inner.data)
        return false;
    const Rows residual = wanted_states(&group, x);
    const Product output = {
        .layer = attention->output, .in = group.context, .residual = residual, .out = x};
    const Product up = {.layer = ffn->up, .in = x, .activation = ffn->activation, .out = inner};
    const Product down = {.layer = ffn->down, .in = inner, .residual = x, .out = out};
    // Attention's norm is applied to `x` as `up` reads it.
    if (!run_linear(output, rows, NULL, threads) ||
        !run_linear(up, rows, &attention->norm, threads) ||
        (ffn->exact_up && !add_exact_neurons(ffn, x, rows, threads)) ||
        !run_linear(down, rows, NULL, threads))
        return false;
    run_norm(ffn->down->kernel, &ffn->norm, out, rows, threads);
    return true;
}

typedef struct {
    const Block *block;
    size_t groups, threads_per_group;
} Plan;

// Returns a group's first text. The groups divide the tokens evenly, and a text goes to the group
// in which its middle token falls.
static size_t first_text(const Plan *plan, size_t group) {
    const Texts *texts = &plan->block->texts;
    const size_t *starts = texts->token_starts;
    const size_t target = starts[texts->count] * group / plan->groups;
    size_t low = 0, high = texts->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const size_t middle_token = (starts[middle] + starts[middle + 1]) / 2;
        if (middle_token < target)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool run_group(const void *context, size_t index) {
    const Plan *plan = context;
    const Block *block = plan->block;
    const Range texts = {first_text(plan, index), first_text(plan, index + 1)};
    if (!length(texts))
        return true;
    Group group = {
        .block = block,
        .texts = texts,
        .tokens = {block->texts.token_starts[texts.begin], block->texts.token_starts[texts.end]},
        .rows = {block->texts.row_starts[texts.begin], block->texts.row_starts[texts.end]},
        .threads = plan->threads_per_group,
    };
    if (block->context.data)
        group.context = rows_from(block->context, group.rows.begin, 0);
    else
        group.context = scratch_rows(CONTEXT, length(group.rows), block->attention->output->inputs);
    if (!group.context.data)
        return false;
    if (block->runs_attention && !run_attention(group))
        return false;
    const size_t shares = row_shares(&group, length(group.rows));
    return !block->runs_ffn || parallel_for(group.threads, shares, run_ffn_share, &group);
}

bool run_block(const Block *block, size_t threads) {
    const Texts *texts = &block->texts;
    const size_t tokens = texts->token_starts[texts->count];
    threads = useful_threads(threads, block->attention->qkv, tokens);
    size_t longest = 0;
    for (size_t text = 0; text < texts->count; text++)
        longest = max_size(longest, texts->token_starts[text + 1] - texts->token_starts[text]);
    const size_t rounds = ceil_div(tokens, threads * GROUP_TOKENS);
    // Threads that have whole groups to themselves never wait for each other. With too few texts
    // for that, the groups run one after another, and all the threads share each.
    const size_t min_tokens_per_thread = max_size(TEXTS_PER_THREAD * longest, GROUP_TOKENS / 2);
    if (tokens >= threads * min_tokens_per_thread) {
        const Plan plan = {.block = block, .groups = rounds * threads, .threads_per_group = 1};
        return parallel_for(threads, plan.groups, run_group, &plan);
    }
    const Plan plan = {.block = block, .groups = rounds, .threads_per_group = threads};
    return parallel_for(1, plan.groups, run_group, &plan);
}
