// Alberti's runtime: a model's bytes and some texts in, answers out.
//
// It needs only libc and threads. A loaded model never changes, so any number of threads may use
// it at once. A text's answer is the same alone or in any batch, on any number of threads.

#ifndef ALBERTI_H
#define ALBERTI_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct alberti_model alberti_model;

typedef enum {
    ALBERTI_OK,
    ALBERTI_NO_MEMORY,
    ALBERTI_DAMAGED,     // The bytes are not a whole model.
    ALBERTI_UNSUPPORTED, // The model is sound, but this version or this processor cannot run it.
    ALBERTI_BAD_INPUT,   // A pair is missing, or is given to a model that takes one text.
    ALBERTI_STOPPED,     // `should_stop` returned true.
} alberti_status;

typedef struct {
    alberti_status status;
    char message[200];
} alberti_error;

typedef enum {
    ALBERTI_CLASSIFY,
    ALBERTI_MULTILABEL,
    ALBERTI_REGRESS,
    ALBERTI_EMBED,
    ALBERTI_TAG,
} alberti_task;

typedef struct {
    alberti_task task;
    int texts;                 // in each input: 1, 2, or 0 if either will do
    size_t outputs;            // the number of labels, or the size of an embedding
    const char *const *labels; // [outputs] in UTF-8, or NULL for embeddings
    const char *kernel;        // the processor's instructions in use, such as "avx2"
} alberti_info;

// UTF-8, with sizes in bytes. A NUL is a character, and a byte that is not UTF-8 reads as U+FFFD.
typedef struct {
    const char *text;
    size_t size;
    const char *pair; // or NULL
    size_t pair_size;
} alberti_text;

// All zeros gives the defaults.
typedef struct {
    int threads;  // 1 by default
    size_t top_k; // how many of the best labels to list in `top`
    // Under `min_score` a class is withheld, and an entity or a label of a set is left out. It
    // replaces the model's saved thresholds, so 0 turns those off.
    bool has_min_score;
    double min_score;
    // Room for [count, outputs], or NULL. It gets the raw outputs for classes, sets and values.
    float *logits;
    bool skips_uncertain; // whether to leave `uncertain` texts without an answer
    // If it is set, the calling thread asks it now and then during a long call. It must not call
    // this library.
    bool (*should_stop)(void *context);
    void *context;
} alberti_options;

typedef struct {
    const char *label; // It lasts as long as the model.
    int index;         // among the model's labels; for an entity, that of its first tag
    double score;
    size_t start, end;           // of an entity, in code points
    size_t start_byte, end_byte; // the same, in bytes
} alberti_label;

// A field that the task does not use is zero.
typedef struct {
    const char *label; // the class, or NULL if its score is under `min_score` or the saved one
    int index;         // of the best class, even if `label` is NULL
    double score;      // the class's probability, a value's sigmoid, or a pair's similarity
    double value;      // of a regression

    size_t count, top_count;
    alberti_label *labels; // [count]: a set of labels, best first, or entities, in order
    alberti_label *top;    // [top_count]

    float *embedding, *pair_embedding; // [outputs]

    int depth;                // the layers that it ran, or -1 if the model has no early exits
    bool windowed, truncated; // how a text that was too long for the model was read
    size_t tokens, unknown_tokens;
    // Whether the text has a rare sequence, such as loose accents, whose tokens may differ from
    // those that the model was trained on.
    bool uncertain;
} alberti_answer;

// Checks the bytes of a `model.alberti`, and copies what it needs, so they may be freed at once.
// On failure it returns NULL, and fills `error` unless that is NULL.
alberti_model *alberti_load(const void *bytes, size_t size, alberti_error *error);
void alberti_free(alberti_model *model);

const alberti_info *alberti_describe(const alberti_model *model);

// Fills `answers` [count]. `options` may be NULL. After a failure there is nothing to free.
alberti_status alberti_predict(const alberti_model *model, const alberti_text *texts, size_t count,
                               const alberti_options *options, alberti_answer *answers);

// Frees the lists and vectors that the answers point to, but not the array itself.
void alberti_free_answers(alberti_answer *answers, size_t count);

// Writes the answer to `text` as `alberti predict --json` does, without a line break. As with
// snprintf, it writes at most `size` bytes, NUL included, and returns the length of the whole.
size_t alberti_json(const alberti_model *model, const alberti_text *text,
                    const alberti_answer *answer, char *buffer, size_t size);

// Returns a sentence that says what went wrong.
const char *alberti_explain(alberti_status status);

#ifdef __cplusplus
}
#endif

#endif
