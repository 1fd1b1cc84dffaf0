#include "ngrams.h"

#include <math.h>
#include <string.h>

#include "exits.h"
#include "memory.h"

// Bigrams are hashed as in text/ngrams.py.
enum { BIGRAM_BUCKETS = 524287 };
static const uint64_t MULTIPLIER = 2654435761;
// A text may leave only if this many of its n-grams are known, and this many eighths of them.
enum { FEWEST_KNOWN = 5, LEAST_KNOWN_EIGHTHS = 3 };

enum { TOKENS_AT_ONCE = 32 };

void load_ngrams(alberti_model *model) {
    Sections *sections = &model->sections;
    Ngrams *ngrams = &model->ngrams;
    const size_t bucket_count = model->embeddings.word_count + BIGRAM_BUCKETS;
    size_t known;
    const uint32_t *buckets = read_any_array(sections, "ngrams.buckets", U32, &known);
    require(sections, known <= UINT16_MAX, "ngrams.buckets");
    const size_t rows = known + 1;
    ngrams->levels = read_array(sections, "ngrams.levels", I8, size_mul(rows, model->outputs));
    ngrams->scales = read_array(sections, "ngrams.scales", F32, rows);
    ngrams->squared_idf = read_array(sections, "ngrams.squared_idf", F32, rows);
    ngrams->bias = read_array(sections, "ngrams.bias", F32, model->outputs);
    uint16_t *row_of_bucket = allocate_owned(sections, bucket_count, sizeof *row_of_bucket);
    for (size_t i = 0; i < known && is_valid(sections); i++) {
        if (require(sections, buckets[i] < bucket_count, "ngrams.buckets"))
            row_of_bucket[buckets[i]] = (uint16_t)(i + 1);
    }
    ngrams->row_of_bucket = row_of_bucket;
}

// Lists the rows of the unigram and the bigram that end at each token, and returns their number.
// The tables are larger than the caches, so it starts to fetch all the rows before any is needed.
static size_t find_rows(const alberti_model *model, const uint32_t *ids, Range tokens,
                        uint16_t *rows) {
    const Ngrams *ngrams = &model->ngrams;
    size_t count = 0;
    for (size_t token = tokens.begin; token < tokens.end; token++) {
        const uint32_t previous = ids[token ? token - 1 : 0]; // The first token pairs with itself.
        const size_t bigram = (previous * MULTIPLIER + ids[token]) % BIGRAM_BUCKETS;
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
        const Range tokens = {token, min_size(token + TOKENS_AT_ONCE, sequence->length)};
        const size_t count = find_rows(model, sequence->ids, tokens, rows);
        for (size_t n = 0; n < count; n++) {
            squared_norm += ngrams->squared_idf[rows[n]];
            if (rows[n] == 0)
                continue;
            const int8_t *levels = ngrams->levels + rows[n] * width;
            const float scale = ngrams->scales[rows[n]];
            for (size_t i = 0; i < width; i++)
                logits[i] += levels[i] * scale;
            known++;
        }
    }
    const size_t ngram_count = 2 * sequence->length;
    if (known < FEWEST_KNOWN || 8 * known < LEAST_KNOWN_EIGHTHS * ngram_count)
        return;
    const float norm = sqrtf(squared_norm);
    for (size_t i = 0; i < width; i++)
        logits[i] = logits[i] / norm + ngrams->bias[i];
    try_exit(model, sequence, 0, ngrams->threshold);
}
