#include "block.h"

#include <string.h>

#include "linear.h"
#include "memory.h"
#include "pool.h"

enum {
    GROUP_TOKENS = 96,    // Texts go through in groups of about this, which stay in the cache.
    TEXTS_PER_THREAD = 4, // With fewer, threads share each product, and not the groups.
    TILES_PER_THREAD = 2,
    ROW_PADDING = 16, // It keeps the rows of a buffer from falling in the same cache sets.
};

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

static Rows scratch_rows(Buffer buffer, size_t rows, size_t width) {
    const size_t stride = (ceil_div(width, ROW_PADDING) | 1) * ROW_PADDING;
    return (Rows){scratch(buffer, times(rows, stride * sizeof(float))), stride};
}

static bool attend_one_head(const void *context, size_t index) {
    const Group *group = context;
    const Attention *attention = group->block->attention;
    const Kernel *kernel = attention->qkv->kernel;
    const size_t text = group->texts.begin + index / attention->heads;
    const size_t *tokens = group->block->texts.token_starts + text;
    const size_t *rows = group->block->texts.row_starts + text;
    const size_t token = tokens[0] - group->tokens.begin, row = rows[0] - group->rows.begin;
    const size_t width = attention->output->inputs, size = width / attention->heads;
    const size_t number = index % attention->heads, column = number * size;
    const Head head = {
        .size = size,
        .key_count = tokens[1] - tokens[0],
        .query_count = rows[1] - rows[0],
        .queries = rows_from(group->qkv, token, column),
        .keys = rows_from(group->qkv, token, width + column),
        .values = rows_from(group->qkv, token, 2 * width + column),
        .query_tokens = group->query_tokens + row,
        .context = rows_from(group->context, row, rows[1] > rows[0] ? column : 0),
        .received =
            group->received ? group->received + number * length(group->tokens) + token : NULL,
        .scratch =
            scratch(SCORES, (size + tokens[1] - tokens[0]) * kernel->columns * sizeof(float)),
    };
    if (head.scratch)
        kernel->attend(&head);
    return head.scratch;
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

// With a few tiles for each, threads divide the rows. Then they meet only around attention, and a
// row stays in one core's cache. With fewer, they divide the weights of each product.
static size_t row_shares(const Group *group, size_t rows) {
    const size_t tile_rows = group->block->attention->qkv->kernel->tile_rows;
    return rows >= group->threads * TILES_PER_THREAD * tile_rows ? group->threads : 1;
}

static bool project_share(const void *context, size_t index) {
    const Group *group = context;
    const size_t shares = row_shares(group, length(group->tokens));
    const Range own = share_of(length(group->tokens), shares, index);
    const Product product = {
        .layer = group->block->attention->qkv,
        .in = rows_from(group->block->x, group->tokens.begin + own.begin, 0),
        .out = rows_from(group->qkv, own.begin, 0),
    };
    return run_linear(product, length(own), NULL, group->threads / shares);
}

// Attention: from the hidden states of all tokens to the context of the wanted rows.
static bool first_half(Group group) {
    const Block *block = group.block;
    const Linear *qkv = block->attention->qkv;
    const size_t tokens = length(group.tokens), heads = block->attention->heads;
    group.qkv = scratch_rows(QKV, tokens, qkv->outputs + qkv->kernel->columns);
    group.query_tokens = scratch(QUERY_TOKENS, length(group.rows) * sizeof(size_t));
    group.received = block->received ? scratch(RECEIVED, heads * tokens * sizeof(float)) : NULL;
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

// The hidden states of the wanted rows, side by side. They are copied to `spare` if need be.
static Rows wanted_states(const Group *group, Rows spare) {
    const Block *block = group->block;
    const size_t *rows = block->texts.rows + group->rows.begin, count = length(group->rows);
    size_t in_a_run = 0;
    while (in_a_run < count && rows[in_a_run] == rows[0] + in_a_run)
        in_a_run++;
    if (count && in_a_run == count)
        return rows_from(block->x, rows[0], 0);
    for (size_t row = group->rows.begin; row < group->rows.end; row++)
        memcpy(row_at(spare, row - group->rows.begin), row_at(block->x, block->texts.rows[row]),
               block->ffn->norm.width * sizeof(float));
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

// The output product and the FFN: from the context of some wanted rows to their new states.
static bool second_half(const void *context, size_t index) {
    Group group = *(const Group *)context;
    const size_t shares = row_shares(&group, length(group.rows));
    const Range own = share_of(length(group.rows), shares, index);
    group.context = rows_from(group.context, own.begin, 0);
    group.rows = (Range){group.rows.begin + own.begin, group.rows.begin + own.end};
    group.threads /= shares;
    const Attention *attention = group.block->attention;
    const Ffn *ffn = group.block->ffn;
    const size_t rows = length(group.rows), threads = group.threads;
    const Rows x = scratch_rows(ATTENDED, rows, ffn->up->inputs);
    const Rows inner = scratch_rows(INNER, rows, ffn->up->outputs);
    const Rows out = rows_from(group.block->out, group.rows.begin, 0);
    if (!x.data || !inner.data)
        return false;
    const Rows before = wanted_states(&group, x);
    const Product output = {
        .layer = attention->output, .in = group.context, .residual = before, .out = x};
    const Product up = {.layer = ffn->up, .in = x, .activation = ffn->activation, .out = inner};
    const Product down = {.layer = ffn->down, .in = inner, .residual = x, .out = out};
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

// The first text of a group. The groups divide the tokens as evenly as whole texts can.
static size_t first_text(const Plan *plan, size_t group) {
    const Texts *texts = &plan->block->texts;
    const size_t *starts = texts->token_starts;
    const size_t target = starts[texts->count] * group / plan->groups;
    size_t low = 0, high = texts->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if ((starts[middle] + starts[middle + 1]) / 2 < target)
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
    group.context = block->context.data ? rows_from(block->context, group.rows.begin, 0)
                                        : scratch_rows(CONTEXT, length(group.rows),
                                                       block->attention->output->inputs);
    const size_t shares = block->second_half ? row_shares(&group, length(group.rows)) : 0;
    return group.context.data && (!block->first_half || first_half(group)) &&
           parallel_for(group.threads, shares, second_half, &group);
}

bool run_block(const Block *block, size_t threads) {
    const Texts *texts = &block->texts;
    const size_t tokens = texts->token_starts[texts->count];
    const Linear *qkv = block->attention->qkv;
    threads = useful_threads(threads, tokens * qkv->inputs * qkv->outputs);
    size_t longest = 0;
    for (size_t text = 0; text < texts->count; text++)
        longest = larger(longest, texts->token_starts[text + 1] - texts->token_starts[text]);
    // Threads that have whole groups to themselves never wait for each other.
    const size_t rounds = ceil_div(tokens, threads * GROUP_TOKENS);
    if (tokens >= threads * larger(TEXTS_PER_THREAD * longest, GROUP_TOKENS / 2)) {
        const Plan plan = {.block = block, .groups = rounds * threads, .threads_per_group = 1};
        return parallel_for(threads, plan.groups, run_group, &plan);
    }
    const Plan plan = {.block = block, .groups = rounds, .threads_per_group = threads};
    return parallel_for(1, plan.groups, run_group, &plan);
}
