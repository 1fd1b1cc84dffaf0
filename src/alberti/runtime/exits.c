#include "exits.h"

#include <math.h>
#include <string.h>

#include "linear.h"
#include "memory.h"

// These are explained in text/ngrams.py and engine/ngrams.py.
enum { BIGRAM_BUCKETS = 524287, FEWEST_KNOWN = 5, LEAST_KNOWN_EIGHTHS = 3 };
static const uint64_t MULTIPLIER = 2654435761;

enum { TOKENS_AT_ONCE = 32 };

void load_ngrams(alberti_model *model) {
    Sections *sections = &model->sections;
    Ngrams *ngrams = &model->ngrams;
    if (!has_section(sections, "ngrams.buckets"))
        return;
    const size_t bucket_count = model->embeddings.word_count + BIGRAM_BUCKETS;
    size_t known = ANY;
    const uint32_t *buckets = section(sections, "ngrams.buckets", U32, &known);
    require(sections, known <= UINT16_MAX, "ngrams.buckets");
    ngrams->levels =
        section(sections, "ngrams.levels", I8, &(size_t){times(known + 1, model->outputs)});
    ngrams->scales = section(sections, "ngrams.scales", F32, &(size_t){known + 1});
    ngrams->squared_idf = section(sections, "ngrams.squared_idf", F32, &(size_t){known + 1});
    ngrams->bias = section(sections, "ngrams.bias", F32, &(size_t){model->outputs});
    uint16_t *rows = own(sections, bucket_count, sizeof *rows);
    for (size_t i = 0; rows && i < known; i++) {
        if (require(sections, buckets[i] < bucket_count, "ngrams.buckets"))
            rows[buckets[i]] = (uint16_t)(i + 1);
    }
    ngrams->row_of_bucket = rows;
}

// Lists the rows of the unigram and the bigram that end at each token, and returns their number.
// The tables are larger than the caches, so it starts to fetch all the rows before any is needed.
static size_t find_rows(const alberti_model *model, const uint32_t *ids, Range tokens,
                        uint16_t *rows) {
    const Ngrams *ngrams = &model->ngrams;
    size_t count = 0;
    for (size_t token = tokens.begin; token < tokens.end; token++) {
        const size_t bigram =
            (ids[token ? token - 1 : 0] * MULTIPLIER + ids[token]) % BIGRAM_BUCKETS;
        rows[count++] = ngrams->row_of_bucket[ids[token]];
        rows[count++] = ngrams->row_of_bucket[model->embeddings.word_count + bigram];
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(ngrams->levels + rows[i] * model->outputs);
        __builtin_prefetch(ngrams->levels + (rows[i] + 1) * model->outputs - 1);
    }
    return count;
}

void try_exit_zero(const alberti_model *model, Sequence *sequence) {
    const Ngrams *ngrams = &model->ngrams;
    if (!ngrams->row_of_bucket)
        return;
    const size_t width = model->outputs;
    float *restrict logits = memset(sequence->outputs, 0, width * sizeof *logits);
    float squared_norm = 0;
    size_t known = 0;
    for (size_t token = 0; token < sequence->length; token += TOKENS_AT_ONCE) {
        uint16_t rows[2 * TOKENS_AT_ONCE];
        const Range tokens = {token, smaller(token + TOKENS_AT_ONCE, sequence->length)};
        for (size_t n = 0, count = find_rows(model, sequence->ids, tokens, rows); n < count; n++) {
            const int8_t *levels = ngrams->levels + rows[n] * width;
            const float scale = ngrams->scales[rows[n]];
            for (size_t i = 0; rows[n] && i < width; i++)
                logits[i] += levels[i] * scale;
            squared_norm += ngrams->squared_idf[rows[n]];
            known += rows[n] > 0;
        }
    }
    if (known < FEWEST_KNOWN || 8 * known < LEAST_KNOWN_EIGHTHS * 2 * sequence->length)
        return;
    const float norm = sqrtf(squared_norm);
    for (size_t i = 0; i < width; i++)
        logits[i] = logits[i] / norm + ngrams->bias[i];
    try_exit(model, sequence, 0, ngrams->threshold);
}

static bool apply(Product product, size_t rows, size_t threads) {
    const size_t work = times(rows, times(product.layer->inputs, product.layer->outputs));
    return run_linear(product, rows, NULL, useful_threads(threads, work));
}

bool run_head(const alberti_model *model, size_t depth, Rows states, size_t count, Rows outputs,
              size_t threads) {
    if (model->pooler) {
        const size_t width = model->pooler->outputs;
        const Rows pooled = {scratch(POOLED, times(count, width * sizeof(float))), width};
        const Product product = {
            .layer = model->pooler, .in = states, .activation = model->activation, .out = pooled};
        if (!pooled.data || !apply(product, count, threads))
            return false;
        for (size_t i = 0; model->pools_by_tanh && i < count * width; i++)
            pooled.data[i] = tanhf(pooled.data[i]);
        if (model->head_norm.weight)
            model->kernel->normalize(&model->head_norm, pooled, (Range){0, count});
        states = pooled;
    }
    const Linear *output = model->passes[depth - 1].output;
    if (output)
        return apply((Product){.layer = output, .in = states, .out = outputs}, count, threads);
    for (size_t row = 0; row < count; row++)
        memcpy(row_at(outputs, row), row_at(states, row), model->outputs * sizeof(float));
    return true;
}

static float confidence_of_read(const alberti_model *model, const float *logits) {
    float best = logits[0], sum = 0;
    if (model->multilabel) {
        double odds = 1;
        for (size_t i = 0; i < model->outputs; i++)
            odds *= 1 + (double)expf(logits[i] < 0 ? logits[i] : -logits[i]);
        return (float)(1 / odds);
    }
    for (size_t i = 1; i < model->outputs; i++)
        best = logits[i] > best ? logits[i] : best;
    for (size_t i = 0; i < model->outputs; i++)
        sum += expf(logits[i] - best);
    return 1 / sum;
}

// The probability of the sequence's likeliest class, set of labels or run of tags.
static float confidence(const alberti_model *model, const Sequence *sequence) {
    float product = 1;
    for (size_t read = 0; read < sequence->read_count; read++)
        product *= confidence_of_read(model, sequence->outputs + read * model->outputs);
    return product;
}

void try_exit(const alberti_model *model, Sequence *sequence, size_t depth, float threshold) {
    if (model->exit_floors) {
        size_t best = 0;
        for (size_t i = 1; i < model->outputs; i++)
            best = sequence->outputs[i] > sequence->outputs[best] ? i : best;
        threshold = model->exit_floors[best] > threshold ? model->exit_floors[best] : threshold;
    }
    if (confidence(model, sequence) >= threshold) {
        sequence->depth = (int)depth;
        for (size_t i = 0; i < sequence->read_count * model->outputs; i++)
            sequence->outputs[i] /= model->exit_temperature;
    }
}
