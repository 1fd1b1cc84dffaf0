// Takes texts to answers, a batch at a time. It tokenizes each text and tries exit 0, runs those
// that are left through the passes, and decodes their outputs.

#include "answers.h"
#include "memory.h"
#include "ngrams.h"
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
    bool is_answered = true;
    for (Sequence *sequence = input->first; sequence; sequence = sequence->next) {
        try_exit_zero(batch->model, sequence);
        is_answered &= sequence->depth != UNANSWERED;
    }
    return is_answered ? finish_input(batch, index) : true;
}

static bool begin_slice(const void *context, size_t slice) {
    const Batch *batch = context;
    const Range texts = share_of(batch->count, batch->slices, slice);
    Tokenized tokens[2] = {0};
    bool had_memory = true;
    for (size_t index = texts.begin; had_memory && index < texts.end; index++)
        had_memory = begin_input(batch, index, tokens);
    release_tokenized(&tokens[0]);
    release_tokenized(&tokens[1]);
    return had_memory;
}

static bool finish_slice(const void *context, size_t slice) {
    const Batch *batch = context;
    const Range texts = share_of(batch->count, batch->slices, slice);
    for (size_t index = texts.begin; index < texts.end; index++) {
        if (batch->inputs[index].first && !finish_input(batch, index))
            return false;
    }
    return true;
}

static alberti_status run_batch(Schedule *schedule, const Batch *batch) {
    if (!parallel_for(schedule->threads, batch->slices, begin_slice, batch))
        return ALBERTI_NO_MEMORY;
    // The scheduler takes one list, so the sequences of the unanswered inputs are linked together.
    Sequence *first = NULL, **link = &first;
    for (const Input *input = batch->inputs; input < batch->inputs + batch->count; input++) {
        if (input->first) {
            *link = input->first;
            link = &input->last->next;
        }
    }
    const alberti_status status = run_sequences(schedule, first);
    if (status != ALBERTI_OK || !first)
        return status;
    const bool had_memory = parallel_for(schedule->threads, batch->slices, finish_slice, batch);
    return had_memory ? ALBERTI_OK : ALBERTI_NO_MEMORY;
}

static bool is_valid_text(const alberti_model *model, const alberti_text *text) {
    return (text->text || !text->size) && accepts_input(model, text->pair != NULL);
}

// Sets the batch's `count` and `slices`, for as many of the `remaining` texts as it can take.
static void fill_batch(Batch *batch, size_t remaining) {
    size_t count = 0, bytes = 0;
    while (count < remaining && count < BATCH_TEXTS && bytes < BATCH_BYTES) {
        const alberti_text *text = &batch->texts[count++];
        bytes += text->size + (text->pair ? text->pair_size : 0);
    }
    batch->count = count;
    batch->slices = min_size(count, 1 + bytes / SLICE_BYTES);
}

alberti_status alberti_predict(const alberti_model *model, const alberti_text *texts, size_t count,
                               const alberti_options *options, alberti_answer *answers) {
    static const alberti_options defaults;
    options = options ? options : &defaults;
    Schedule schedule = {
        .model = model,
        .threads = options->threads > 1 ? min_size((size_t)options->threads, MAX_THREADS) : 1,
        .should_stop = options->should_stop,
        .context = options->context,
    };
    Input *inputs = allocate(min_size(count, BATCH_TEXTS) * sizeof *inputs);
    alberti_status status = inputs ? ALBERTI_OK : ALBERTI_NO_MEMORY;
    for (size_t index = 0; index < count; index++) {
        answers[index] = (alberti_answer){0};
        if (!is_valid_text(model, &texts[index]))
            status = ALBERTI_BAD_INPUT;
    }
    for (size_t done = 0; done < count && status == ALBERTI_OK;) {
        Batch batch = {
            .model = model,
            .options = options,
            .texts = texts + done,
            .inputs = inputs,
            .answers = answers + done,
            .logits = options->logits ? options->logits + done * model->outputs : NULL,
        };
        fill_batch(&batch, count - done);
        const bool stops = done && options->should_stop && options->should_stop(options->context);
        status = stops ? ALBERTI_STOPPED : run_batch(&schedule, &batch);
        done += batch.count;
    }
    if (status != ALBERTI_OK) {
        for (size_t index = 0; inputs && index < min_size(count, BATCH_TEXTS); index++)
            release_input(&inputs[index]);
        alberti_free_answers(answers, count);
    }
    release(inputs);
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
