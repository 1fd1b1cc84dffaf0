#include "wave.h"

#include <math.h>
#include <string.h>

enum {
    FEWEST_KEPT = 4, // as in text/dropping.py
    PARTIAL_SUMS = 16,
};

Range slice_of(const Wave *wave, size_t slice) {
    return (Range){slice * TEXTS_PER_SLICE, min_size((slice + 1) * TEXTS_PER_SLICE, wave->count)};
}

bool for_each_slice(const Wave *wave, LoopBody *body, const void *context) {
    const size_t slices = ceil_div(wave->count, TEXTS_PER_SLICE);
    return parallel_for(wave->schedule->threads, slices, body, context);
}

void swap_states(Wave *wave) {
    const Rows x = wave->x;
    wave->x = wave->next;
    wave->next = x;
}

void advance(Wave *wave) {
    size_t *starts = wave->starts;
    wave->starts = wave->next_starts;
    wave->next_starts = starts;
    swap_states(wave);
}

// A dot product. It keeps several partial sums, so that it vectorises without reordering any.
static float learned_rank(const float *state, const float *weights, size_t width) {
    float sums[PARTIAL_SUMS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PARTIAL_SUMS <= width; i += PARTIAL_SUMS) {
        for (size_t lane = 0; lane < PARTIAL_SUMS; lane++)
            sums[lane] += state[i + lane] * weights[i + lane];
    }
    for (; i < width; i++)
        sum += state[i] * weights[i];
    for (size_t lane = 0; lane < PARTIAL_SUMS; lane++)
        sum += sums[lane];
    return sum;
}

static bool rank_slice(const void *context, size_t slice) {
    const Wave *wave = context;
    const Range texts = slice_of(wave, slice);
    for (size_t row = wave->starts[texts.begin]; row < wave->starts[texts.end]; row++)
        wave->ranks[row] =
            learned_rank(row_at(wave->x, row), current_pass(wave)->ranking, wave->model->hidden);
    return true;
}

void rank_tokens(const Wave *wave) {
    for_each_slice(wave, rank_slice, wave);
}

// Lists the `wanted` highest ranked of a text's `tokens`. Its first token is always among them,
// and a tie goes to the earlier token.
static void list_strongest(float *ranks, Range tokens, size_t wanted, size_t *rows) {
    ranks[tokens.begin] = INFINITY;
    for (size_t i = tokens.begin; i < tokens.end; i++)
        ranks[i] = isnan(ranks[i]) ? -INFINITY : ranks[i];
    for (size_t i = tokens.begin; i < tokens.end; i++) {
        uint32_t ahead = 0;
        for (size_t j = tokens.begin; j < i; j++)
            ahead += ranks[j] >= ranks[i];
        for (size_t j = i + 1; j < tokens.end; j++)
            ahead += ranks[j] > ranks[i];
        if (ahead < wanted)
            *rows++ = i;
    }
}

typedef struct {
    const Wave *wave;
    Wanted wanted;
} Choice;

static size_t wanted_count(const Wave *wave, size_t text, Wanted wanted) {
    const Sequence *sequence = wave->sequences[text];
    const size_t present = wave->starts[text + 1] - wave->starts[text];
    if (sequence->depth != UNANSWERED)
        return 0;
    if (wanted == ALL_ROWS)
        return present;
    if (wanted == READ_ROWS)
        return sequence->read_count;
    const size_t kept = (size_t)ceil((double)sequence->length * current_pass(wave)->kept_share);
    return min_size(present, max_size(kept, FEWEST_KEPT));
}

static bool choose_in_slice(const void *context, size_t slice) {
    const Choice *choice = context;
    const Wave *wave = choice->wave;
    const Range texts = slice_of(wave, slice);
    for (size_t text = texts.begin; text < texts.end; text++) {
        const Range tokens = {wave->starts[text], wave->starts[text + 1]};
        const size_t count = wave->next_starts[text + 1] - wave->next_starts[text];
        size_t *rows = wave->rows + wave->next_starts[text];
        if (choice->wanted != KEPT_ROWS) {
            const uint32_t *reads = wave->sequences[text]->reads;
            for (size_t i = 0; i < count; i++)
                rows[i] = tokens.begin + (choice->wanted == READ_ROWS ? reads[i] : i);
        } else if (count) {
            list_strongest(wave->ranks, tokens, count, rows);
        }
    }
    return true;
}

void choose_rows(const Wave *wave, Wanted wanted) {
    wave->next_starts[0] = 0;
    for (size_t text = 0; text < wave->count; text++)
        wave->next_starts[text + 1] = wave->next_starts[text] + wanted_count(wave, text, wanted);
    for_each_slice(wave, choose_in_slice, &(Choice){wave, wanted});
}

typedef struct {
    const Wave *wave;
    Rows from, to;
} Gather;

static bool gather_slice(const void *context, size_t slice) {
    const Gather *gather = context;
    const Wave *wave = gather->wave;
    const Range texts = slice_of(wave, slice);
    for (size_t i = wave->next_starts[texts.begin]; i < wave->next_starts[texts.end]; i++)
        memcpy(row_at(gather->to, i), row_at(gather->from, wave->rows[i]),
               gather->to.stride * sizeof(float));
    return true;
}

void gather_rows(const Wave *wave, Rows from, Rows to) {
    for_each_slice(wave, gather_slice, &(Gather){wave, from, to});
}

void drop_answered(Wave *wave) {
    size_t wanted = 0, count = 0;
    for (size_t text = 0; text < wave->count; text++)
        wanted += wanted_count(wave, text, ALL_ROWS);
    if (wanted < token_count(wave)) {
        choose_rows(wave, ALL_ROWS);
        gather_rows(wave, wave->x, wave->next);
        advance(wave);
    }
    for (size_t text = 0; text < wave->count; text++) {
        if (wave->sequences[text]->depth == UNANSWERED) {
            wave->starts[count + 1] = wave->starts[text + 1];
            wave->sequences[count++] = wave->sequences[text];
        }
    }
    wave->count = count;
}
