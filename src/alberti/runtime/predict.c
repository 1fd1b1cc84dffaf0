// The whole path, a batch at a time: read the texts and try exit 0, run the rest, and answer them.

#include <string.h>

#include "answers.h"
#include "exits.h"
#include "memory.h"
#include "pool.h"
#include "scheduler.h"

// A batch ends at whichever comes first, so the memory depends only on the longest text.
enum { BATCH_TEXTS = 2048, BATCH_BYTES = 1 << 19 };
// Threads share a batch in slices of about this many bytes of text.
enum { SLICE_BYTES = 4096 };

typedef struct {
    const alberti_model *model;
    const alberti_options *options;
    size_t count, slices;
    const alberti_text *texts; // [count]
    Input *inputs;             // [count]; one is empty once it has its answer
    alberti_answer *answers;   // [count]
    float *logits;             // [count, C], or NULL
} Batch;

static Range texts_of(const Batch *batch, size_t slice) {
    return (Range){batch->count * slice / batch->slices,
                   batch->count * (slice + 1) / batch->slices};
}

static bool finish_input(const Batch *batch, size_t index) {
    float *logits = batch->logits ? batch->logits + index * batch->model->outputs : NULL;
    const bool had_memory = write_answer(batch->model, &batch->texts[index], &batch->inputs[index],
                                         batch->options, logits, &batch->answers[index]);
    release_input(&batch->inputs[index]);
    return had_memory;
}

// Tokenizes an input, and answers it at once if exit 0 is sure of all its windows. Like the other
// steps here, it returns false only if memory ran out.
static bool begin_input(const Batch *batch, size_t index, Tokenized tokens[2]) {
    Input *input = &batch->inputs[index];
    if (!read_input(batch->model, &batch->texts[index], tokens, input, &batch->answers[index]))
        return false;
    if (batch->answers[index].uncertain && batch->options->skips_uncertain) {
        release_input(input);
        return true;
    }
    bool has_left = true;
    for (Sequence *sequence = input->first; sequence; sequence = sequence->next) {
        try_exit_zero(batch->model, sequence);
        has_left &= sequence->depth != UNANSWERED;
    }
    return !has_left || finish_input(batch, index);
}

static bool begin_slice(const void *context, size_t slice) {
    const Range texts = texts_of(context, slice);
    Tokenized tokens[2] = {0};
    bool had_memory = true;
    for (size_t index = texts.begin; had_memory && index < texts.end; index++)
        had_memory = begin_input(context, index, tokens);
    release_tokenized(&tokens[0]);
    release_tokenized(&tokens[1]);
    return had_memory;
}

static bool finish_slice(const void *context, size_t slice) {
    const Batch *batch = context;
    const Range texts = texts_of(batch, slice);
    bool had_memory = true;
    for (size_t index = texts.begin; had_memory && index < texts.end; index++)
        had_memory = !batch->inputs[index].first || finish_input(batch, index);
    return had_memory;
}

static alberti_status run_batch(Schedule *schedule, const Batch *batch) {
    if (!parallel_for(schedule->threads, batch->slices, begin_slice, batch))
        return ALBERTI_NO_MEMORY;
    Sequence *first = NULL, **link = &first;
    for (const Input *input = batch->inputs; input < batch->inputs + batch->count; input++) {
        if (input->first) {
            *link = input->first;
            link = &input->last->next;
        }
    }
    const alberti_status status = run_sequences(schedule, first);
    if (status || !first)
        return status;
    const bool had_memory = parallel_for(schedule->threads, batch->slices, finish_slice, batch);
    return had_memory ? ALBERTI_OK : ALBERTI_NO_MEMORY;
}

// A model that takes one text refuses a pair, and a model of pairs refuses a single text.
static bool suits_model(const alberti_model *model, const alberti_text *text) {
    return (text->text || !text->size) && model->info.texts != (text->pair ? 1 : 2);
}

alberti_status alberti_predict(const alberti_model *model, const alberti_text *texts, size_t count,
                               const alberti_options *options, alberti_answer *answers) {
    static const alberti_options defaults;
    options = options ? options : &defaults;
    Schedule schedule = {
        .model = model,
        .threads = options->threads > 1 ? smaller((size_t)options->threads, MAX_THREADS) : 1,
        .should_stop = options->should_stop,
        .context = options->context,
    };
    Input *inputs = allocate(smaller(count, BATCH_TEXTS) * sizeof *inputs);
    alberti_status status = inputs ? ALBERTI_OK : ALBERTI_NO_MEMORY;
    for (size_t index = 0; index < count; index++) {
        answers[index] = (alberti_answer){0};
        status = suits_model(model, &texts[index]) ? status : ALBERTI_BAD_INPUT;
    }
    for (size_t done = 0; done < count && !status;) {
        size_t size = 0, bytes = 0;
        for (; done + size < count && size < BATCH_TEXTS && bytes < BATCH_BYTES; size++)
            bytes += texts[done + size].size +
                     (texts[done + size].pair ? texts[done + size].pair_size : 0);
        const Batch batch = {
            .model = model,
            .options = options,
            .count = size,
            .slices = smaller(size, 1 + bytes / SLICE_BYTES),
            .texts = texts + done,
            .inputs = inputs,
            .answers = answers + done,
            .logits = options->logits ? options->logits + done * model->outputs : NULL,
        };
        const bool stops = done && options->should_stop && options->should_stop(options->context);
        status = stops ? ALBERTI_STOPPED : run_batch(&schedule, &batch);
        for (size_t index = 0; status && index < size; index++)
            release_input(&inputs[index]);
        done += size;
    }
    release(inputs);
    if (status)
        alberti_free_answers(answers, count);
    return status;
}

void alberti_free_answers(alberti_answer *answers, size_t count) {
    for (size_t index = 0; index < count; index++) {
        release(answers[index].labels);
        release(answers[index].top);
        release(answers[index].embedding);
        release(answers[index].pair_embedding);
        answers[index] = (alberti_answer){0};
    }
}
