#include "scheduler.h"

#include <string.h>

#include "block.h"
#include "exits.h"
#include "linear.h"
#include "memory.h"
#include "wave.h"

enum {
    TOKENS_PER_THREAD = 512, // in a wave
    SHRINKING_FACTOR = 4, // If texts or tokens leave early, a wave starts this many times as large.
    MAX_TOKENS = 16384,   // in a wave, which bounds the memory
    READS_AT_ONCE = 48,   // rows that go through the head together
    FEWEST_TO_PAUSE = 8,  // For fewer texts, finishing [CLS] apart costs more than it saves.
};
static const uint64_t WORK_BETWEEN_POLLS = 1ull << 31; // in multiplications

static Rows scratch_matrix(ScratchSlot slot, size_t rows, size_t width) {
    return (Rows){scratch(slot, size_mul(rows, width * sizeof(float))), width};
}

static bool embed_slice(const void *context, size_t slice) {
    const Wave *wave = context;
    const Embeddings *tables = &wave->model->embeddings;
    const Rows out = {wave->x.data, tables->norm.width};
    const Range texts = slice_of(wave, slice);
    for (size_t text = texts.begin; text < texts.end; text++)
        embed(wave->model->kernel, tables, wave->sequences[text],
              rows_from(out, wave->starts[text], 0));
    return true;
}

static bool embed_wave(Wave *wave) {
    const Linear *projection = wave->model->projection;
    for_each_slice(wave, embed_slice, wave);
    if (!projection)
        return true;
    swap_states(wave);
    const size_t tokens = token_count(wave);
    const Product product = {
        .layer = projection, .in = {wave->next.data, projection->inputs}, .out = wave->x};
    const size_t threads = useful_threads(wave->schedule->threads, projection, tokens);
    return run_linear(product, tokens, NULL, threads);
}

// Reading a pass's new states, which are in `next`.

typedef struct {
    const Wave *wave;
    bool holds_reads; // whether `next` has only each sequence's reads, or else all its tokens
} Reading;

static void read_state(const Reading *reading, size_t text, size_t read, float *state) {
    const Wave *wave = reading->wave;
    const Sequence *sequence = wave->sequences[text];
    const Range rows = {wave->next_starts[text], wave->next_starts[text + 1]};
    const size_t row = rows.begin + (reading->holds_reads ? read : sequence->reads[read]);
    if (wave->model->pools_mean || sequence->is_averaged)
        average_rows(wave->next, rows, wave->model->hidden, state);
    else
        memcpy(state, row_at(wave->next, row), wave->model->hidden * sizeof *state);
}

static bool trace_slice(const void *context, size_t slice) {
    const Reading *reading = context;
    const Wave *wave = reading->wave;
    const Range texts = slice_of(wave, slice);
    for (size_t text = texts.begin; text < texts.end; text++) {
        const Rows states = {wave->sequences[text]->outputs, wave->model->hidden};
        for (size_t read = 0; read < wave->sequences[text]->read_count; read++)
            read_state(reading, text, read,
                       row_at(states, read * wave->model->pass_count + wave->depth - 1));
    }
    return true;
}

// Whether the pass's gate keeps the text from leaving; see engine/gates.py. `state` is scratch.
static bool is_held_back(const Reading *reading, size_t text, float *state) {
    const float *gate = current_pass(reading->wave)->gate;
    if (!gate)
        return false;
    const size_t hidden = reading->wave->model->hidden;
    read_state(reading, text, 0, state);
    float sum = gate[hidden];
    for (size_t i = 0; i < hidden; i++)
        sum += gate[i] * state[i];
    return sum > 0;
}

static bool answer_slice(const void *context, size_t slice) {
    const Reading *reading = context;
    const Wave *wave = reading->wave;
    const alberti_model *model = wave->model;
    const Range texts = slice_of(wave, slice);
    // A wave of one slice has the threads to itself.
    const size_t threads = wave->count <= TEXTS_PER_SLICE ? wave->schedule->threads : 1;
    const Rows states = scratch_matrix(READS, READS_AT_ONCE, model->hidden);
    const Rows logits = scratch_matrix(LOGITS, READS_AT_ONCE, model->outputs);
    if (!states.data || !logits.data)
        return false;
    // The reads of all the slice's texts are gathered in batches, and their outputs scattered back.
    for (size_t text = texts.begin, read = 0; text < texts.end;) {
        float *places[READS_AT_ONCE];
        size_t count = 0;
        for (; count < READS_AT_ONCE && text < texts.end; count++) {
            read_state(reading, text, read, row_at(states, count));
            places[count] = wave->sequences[text]->outputs + read * model->outputs;
            read++;
            if (read == wave->sequences[text]->read_count) {
                text++;
                read = 0;
            }
        }
        if (!run_head(model, wave->depth, states, count, logits, threads))
            return false;
        for (size_t i = 0; i < count; i++)
            memcpy(places[i], row_at(logits, i), model->outputs * sizeof(float));
    }
    for (size_t text = texts.begin; text < texts.end; text++) {
        Sequence *sequence = wave->sequences[text];
        if (is_last_pass(wave))
            sequence->depth = (int)wave->depth;
        else if (!is_held_back(reading, text, states.data))
            try_exit(model, sequence, wave->depth, current_pass(wave)->threshold);
    }
    return true;
}

// Runs the head and lets the sure texts leave. When tracing, it records the states instead.
static bool read_out(const Wave *wave, bool holds_reads) {
    LoopBody *body = wave->schedule->traces ? trace_slice : answer_slice;
    return for_each_slice(wave, body, &(Reading){wave, holds_reads});
}

// The passes.

static bool drops_tokens(const Wave *wave) {
    return wave->model->drops_tokens && !is_last_pass(wave);
}

// Without a learned ranking, tokens are ranked by the attention that they get in the first block.
static bool ranks_by_attention(const Wave *wave) {
    return drops_tokens(wave) && !current_pass(wave)->ranking;
}

// Describes one block of the current pass, from all the rows of `x` to the same rows of `next`.
static Block whole_block(const Wave *wave, size_t index) {
    const BlockWeights *weights = &current_pass(wave)->blocks[index];
    return (Block){
        .attention = weights->attention,
        .ffn = weights->ffn,
        .received = index == 0 && ranks_by_attention(wave) ? wave->ranks : NULL,
        .texts = {wave->count, wave->starts, wave->starts, wave->identity},
        .x = wave->x,
        .out = wave->next,
        .runs_attention = true,
        .runs_ffn = true,
    };
}

// Takes some rows of a paused block through its second half, to `next`.
static bool finish_rows(const Wave *wave, Block block, Wanted wanted) {
    choose_rows(wave, wanted);
    const size_t count = wave->next_starts[wave->count];
    // The second half takes each row alone, so each gathered row can pass for a text.
    block.texts = (Texts){count, wave->identity, wave->identity, wave->identity};
    block.x = scratch_matrix(GATHERED_STATES, count, wave->x.stride);
    block.context = scratch_matrix(GATHERED_CONTEXT, count, wave->context.stride);
    block.received = NULL;
    block.runs_attention = false;
    block.runs_ffn = true;
    if (!block.x.data || !block.context.data)
        return false;
    gather_rows(wave, wave->x, block.x);
    gather_rows(wave, wave->context, block.context);
    return count == 0 || run_block(&block, wave->schedule->threads);
}

// Runs a block for the wanted rows, when those are known before it starts.
static bool run_straight(const Wave *wave, Block block, Wanted wanted) {
    choose_rows(wave, wanted);
    block.texts.row_starts = wave->next_starts;
    block.texts.rows = wave->rows;
    return run_block(&block, wave->schedule->threads);
}

// Runs a block with a pause after attention, when the wanted rows are known only then. With
// `exits_in_pause`, the reads are finished first, and only the texts that stay finish the rest.
static bool run_with_pause(Wave *wave, Block block, Wanted wanted, bool exits_in_pause) {
    const size_t width = block.attention->output->inputs;
    wave->context = scratch_matrix(PAUSED_CONTEXT, token_count(wave), width);
    block.context = wave->context;
    block.runs_ffn = false;
    if (!block.context.data || !run_block(&block, wave->schedule->threads))
        return false;
    if (exits_in_pause && (!finish_rows(wave, block, READ_ROWS) || !read_out(wave, true)))
        return false;
    return finish_rows(wave, block, wanted);
}

static bool run_pass(Wave *wave) {
    const alberti_model *model = wave->model;
    const Schedule *schedule = wave->schedule;
    const Pass *pass = current_pass(wave);
    if (drops_tokens(wave) && pass->ranking)
        rank_tokens(wave);
    for (size_t index = 0; index + 1 < pass->block_count; index++) {
        const Block block = whole_block(wave, index);
        if (!run_block(&block, schedule->threads))
            return false;
        swap_states(wave);
    }

    // The pass's last block computes only the rows that are still needed after it.
    const bool averages = model->pools_mean || wave->sequences[0]->is_averaged;
    Wanted wanted = ALL_ROWS;
    if (drops_tokens(wave))
        wanted = KEPT_ROWS;
    else if (is_last_pass(wave) && !averages)
        wanted = READ_ROWS;
    // What follows attention is three quarters of a pass. An exit that reads only [CLS] can answer
    // before the other tokens have paid for that.
    const bool may_exit = pass->has_open_exit && !schedule->traces;
    const bool exits_in_pause =
        may_exit && !averages && model->pooler && wave->count >= FEWEST_TO_PAUSE;
    const bool pauses = exits_in_pause || ranks_by_attention(wave);
    const Block last = whole_block(wave, pass->block_count - 1);
    const bool had_memory = pauses ? run_with_pause(wave, last, wanted, exits_in_pause)
                                   : run_straight(wave, last, wanted);
    if (!had_memory)
        return false;

    const bool is_read = is_last_pass(wave) || schedule->traces || (may_exit && !exits_in_pause);
    if (is_read && !read_out(wave, wanted == READ_ROWS))
        return false;
    advance(wave);
    return true;
}

// Asks `should_stop`, if enough work has been done since it was last asked.
static bool is_stopped(const Wave *wave) {
    Schedule *schedule = wave->schedule;
    const Linear *qkv = current_pass(wave)->blocks->attention->qkv;
    schedule->work += (uint64_t)token_count(wave) * qkv->inputs * qkv->outputs;
    if (!schedule->should_stop || schedule->work < WORK_BETWEEN_POLLS)
        return false;
    schedule->work = 0;
    return schedule->should_stop(schedule->context);
}

// Runs the next `count` unanswered sequences from `first` on, which have `tokens` tokens in all.
static alberti_status run_wave(Schedule *schedule, Sequence *first, size_t count, size_t tokens) {
    const alberti_model *model = schedule->model;
    const size_t widest = max_size(model->hidden, model->embeddings.norm.width);
    // One buffer holds `starts`, `next_starts`, `identity` and `rows`.
    const size_t index_count = 2 * (count + 1) + (tokens + 1) + tokens;
    size_t *indices = scratch(WAVE_INDICES, size_mul(index_count, sizeof *indices));
    Wave wave = {
        .schedule = schedule,
        .model = model,
        .sequences = scratch(WAVE_TEXTS, count * sizeof *wave.sequences),
        .ranks = scratch(RANKS, size_mul(tokens, sizeof *wave.ranks)),
        .x = {scratch_matrix(STATES, tokens, widest).data, model->hidden},
        .next = {scratch_matrix(NEXT_STATES, tokens, widest).data, model->hidden},
    };
    if (!indices || !wave.sequences || !wave.ranks || !wave.x.data || !wave.next.data)
        return ALBERTI_NO_MEMORY;
    wave.starts = indices;
    wave.next_starts = wave.starts + count + 1;
    wave.identity = wave.next_starts + count + 1;
    wave.rows = wave.identity + tokens + 1;
    for (size_t i = 0; i <= tokens; i++)
        wave.identity[i] = i;
    wave.starts[0] = 0;
    for (Sequence *sequence = first; wave.count < count; sequence = sequence->next) {
        if (sequence->depth == UNANSWERED) {
            wave.starts[wave.count + 1] = token_count(&wave) + sequence->length;
            wave.sequences[wave.count++] = sequence;
        }
    }
    if (!embed_wave(&wave))
        return ALBERTI_NO_MEMORY;
    for (wave.depth = 1; wave.count && wave.depth <= model->pass_count; wave.depth++) {
        if (is_stopped(&wave))
            return ALBERTI_STOPPED;
        if (!run_pass(&wave))
            return ALBERTI_NO_MEMORY;
        drop_answered(&wave);
    }
    return ALBERTI_OK;
}

alberti_status run_sequences(Schedule *schedule, Sequence *first) {
    const bool shrinks = schedule->model->drops_tokens || schedule->model->has_open_exits;
    const size_t per_thread = TOKENS_PER_THREAD * (shrinks ? SHRINKING_FACTOR : 1);
    const size_t budget = min_size(schedule->threads * per_thread, MAX_TOKENS);
    alberti_status status = ALBERTI_OK;
    while (first && status == ALBERTI_OK) {
        Sequence *end = first;
        size_t count = 0, tokens = 0;
        for (; end && tokens < budget; end = end->next) {
            if (end->depth == UNANSWERED) {
                count++;
                tokens += end->length;
            }
        }
        if (count)
            status = run_wave(schedule, first, count, tokens);
        first = end;
    }
    return status;
}
