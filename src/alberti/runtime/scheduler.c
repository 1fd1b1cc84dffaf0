#include "scheduler.h"

#include <string.h>

#include "block.h"
#include "exits.h"
#include "linear.h"
#include "memory.h"
#include "wave.h"

enum {
    TOKENS_PER_THREAD = 512,
    SHRINKING_FACTOR = 4, // When texts leave early, more start together, so that enough are left.
    MOST_TOKENS = 16384,  // of a wave, which bounds the memory
    READS_AT_ONCE = 48,
    FEWEST_TO_PAUSE = 8, // For fewer texts, finishing [CLS] apart costs more than it saves.
};
static const uint64_t WORK_BETWEEN_POLLS = 1ull << 31;

static Rows scratch_matrix(Buffer buffer, size_t rows, size_t width) {
    return (Rows){scratch(buffer, times(rows, width * sizeof(float))), width};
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
    const size_t work = times(tokens, times(projection->inputs, projection->outputs));
    const Product product = {
        .layer = projection, .in = {wave->next.data, projection->inputs}, .out = wave->x};
    return run_linear(product, tokens, NULL, useful_threads(wave->schedule->threads, work));
}

// Reading the states, and answering.

// `next` holds each sequence's reads side by side, or else all its tokens.
typedef struct {
    const Wave *wave;
    bool holds_reads;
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
    const size_t threads = wave->count <= TEXTS_PER_SLICE ? wave->schedule->threads : 1;
    const Rows states = scratch_matrix(READS, READS_AT_ONCE, model->hidden);
    const Rows logits = scratch_matrix(LOGITS, READS_AT_ONCE, model->outputs);
    if (!states.data || !logits.data)
        return false;
    for (size_t text = texts.begin, read = 0; text < texts.end;) {
        float *places[READS_AT_ONCE];
        size_t count = 0;
        for (; count < READS_AT_ONCE && text < texts.end; count++) {
            read_state(reading, text, read, row_at(states, count));
            places[count] = wave->sequences[text]->outputs + read * model->outputs;
            if (++read == wave->sequences[text]->read_count)
                text++, read = 0;
        }
        if (!run_head(model, wave->depth, states, count, logits, threads))
            return false;
        for (size_t i = 0; i < count; i++)
            memcpy(places[i], row_at(logits, i), model->outputs * sizeof(float));
    }
    for (size_t text = texts.begin; text < texts.end; text++) {
        Sequence *sequence = wave->sequences[text];
        if (wave->depth == model->pass_count)
            sequence->depth = (int)wave->depth;
        else if (!is_held_back(reading, text, states.data))
            try_exit(model, sequence, wave->depth, current_pass(wave)->threshold);
    }
    return true;
}

static bool visit(const Wave *wave, bool holds_reads) {
    Task *task = wave->schedule->traces ? trace_slice : answer_slice;
    return for_each_slice(wave, task, &(Reading){wave, holds_reads});
}

// The passes.

// A whole block, from all the rows of `x` to the same rows of `next`.
static Block whole_block(const Wave *wave, BlockWeights weights) {
    return (Block){
        .attention = weights.attention,
        .ffn = weights.ffn,
        .texts = {wave->count, wave->starts, wave->starts, wave->counting},
        .x = wave->x,
        .out = wave->next,
        .first_half = true,
        .second_half = true,
    };
}

// Takes some rows of a paused block through its second half, to `next`.
static bool finish_rows(const Wave *wave, Block block, Wanted wanted) {
    choose_rows(wave, wanted);
    const size_t count = wave->next_starts[wave->count];
    block.texts = (Texts){count, wave->counting, wave->counting, wave->counting};
    block.x = scratch_matrix(GATHERED_STATES, count, wave->x.stride);
    block.context = scratch_matrix(GATHERED_CONTEXT, count, wave->context.stride);
    block.received = NULL;
    block.first_half = false;
    block.second_half = true;
    return gather_rows(wave, wave->x, block.x) && gather_rows(wave, wave->context, block.context) &&
           (!count || run_block(&block, wave->schedule->threads));
}

static bool run_pass(Wave *wave) {
    const alberti_model *model = wave->model;
    const Schedule *schedule = wave->schedule;
    const Pass *pass = current_pass(wave);
    const bool is_last = wave->depth == model->pass_count, drops = model->drops_tokens && !is_last;
    const bool may_exit = pass->threshold <= 1 && !schedule->traces;
    const bool averages = model->pools_mean || wave->sequences[0]->is_averaged;
    // What follows attention is three quarters of a pass. An exit that reads only [CLS] can answer
    // before the other tokens have paid for that.
    const bool checks_early =
        may_exit && !averages && model->pooler && wave->count >= FEWEST_TO_PAUSE;
    const bool ranks_by_attention = drops && !pass->ranking;
    if (drops && pass->ranking)
        rank_tokens(wave);

    Block block;
    for (size_t index = 0;; index++) {
        block = whole_block(wave, pass->blocks[index]);
        block.received = ranks_by_attention && !index ? wave->ranks : NULL;
        if (index + 1 == pass->block_count)
            break;
        if (!run_block(&block, schedule->threads))
            return false;
        swap_states(wave);
    }

    // In the last pass, only what is read is computed.
    const Wanted wanted = drops ? KEPT_ROWS : is_last && !averages ? READ_ROWS : ALL_ROWS;
    if (checks_early || ranks_by_attention) {
        const size_t width = block.attention->output->inputs;
        block.context = wave->context = scratch_matrix(PAUSED_CONTEXT, token_count(wave), width);
        block.second_half = false;
        if (!block.context.data || !run_block(&block, schedule->threads) ||
            (checks_early && !(finish_rows(wave, block, READ_ROWS) && visit(wave, true))) ||
            !finish_rows(wave, block, wanted))
            return false;
    } else {
        choose_rows(wave, wanted);
        block.texts.row_starts = wave->next_starts;
        block.texts.rows = wave->rows;
        if (!run_block(&block, schedule->threads))
            return false;
    }
    const bool visits = is_last || schedule->traces || (may_exit && !checks_early);
    if (visits && !visit(wave, wanted == READ_ROWS))
        return false;
    advance(wave);
    return true;
}

static bool is_stopped(const Wave *wave) {
    Schedule *schedule = wave->schedule;
    const Linear *qkv = current_pass(wave)->blocks->attention->qkv;
    schedule->work += (uint64_t)token_count(wave) * qkv->inputs * qkv->outputs;
    if (!schedule->should_stop || schedule->work < WORK_BETWEEN_POLLS)
        return false;
    schedule->work = 0;
    return schedule->should_stop(schedule->context);
}

static alberti_status run_wave(Schedule *schedule, Sequence *first, size_t count, size_t tokens) {
    const alberti_model *model = schedule->model;
    const size_t widest = larger(model->hidden, model->embeddings.norm.width);
    size_t *indices = scratch(WAVE_INDICES, times(2 * (count + tokens) + 3, sizeof *indices));
    Wave wave = {
        .schedule = schedule,
        .model = model,
        .sequences = scratch(WAVE_TEXTS, count * sizeof *wave.sequences),
        .ranks = scratch(RANKS, times(tokens, sizeof *wave.ranks)),
        .x = {scratch_matrix(STATES, tokens, widest).data, model->hidden},
        .next = {scratch_matrix(NEXT_STATES, tokens, widest).data, model->hidden},
    };
    if (!indices || !wave.sequences || !wave.ranks || !wave.x.data || !wave.next.data)
        return ALBERTI_NO_MEMORY;
    wave.starts = indices;
    wave.next_starts = wave.starts + count + 1;
    wave.counting = wave.next_starts + count + 1;
    wave.rows = wave.counting + tokens + 1;
    for (size_t i = 0; i <= tokens; i++)
        wave.counting[i] = i;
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
    const size_t each = TOKENS_PER_THREAD * (shrinks ? SHRINKING_FACTOR : 1);
    const size_t budget = smaller(schedule->threads * each, MOST_TOKENS);
    alberti_status status = ALBERTI_OK;
    for (Sequence *end = first; first && !status; first = end) {
        size_t count = 0, tokens = 0;
        for (; end && tokens < budget; end = end->next) {
            count += end->depth == UNANSWERED;
            tokens += end->depth == UNANSWERED ? end->length : 0;
        }
        status = count ? run_wave(schedule, first, count, tokens) : ALBERTI_OK;
    }
    return status;
}
