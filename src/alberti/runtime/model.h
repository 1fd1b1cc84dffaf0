// A loaded model. The loader has checked every size and index in it, and nothing changes it.
//
// C counts the head's outputs. Passes count from 1, and exit d follows pass d.

#pragma once

#include "embed.h"
#include "pack.h"
#include "tokenizer.h"

typedef struct {
    const Attention *attention;
    const Ffn *ffn;
} BlockWeights;

typedef struct {
    size_t block_count;
    const BlockWeights *blocks;
    const Linear *output; // the last layer of the head after this pass; or NULL, if it has none
    bool has_open_exit;   // whether a text may leave early after it, which is never so of the last
    float threshold;      // the confidence that a text needs for that
    const float *gate;    // [H + 1]: the weights and the bias of that exit's gate; or NULL
    double kept_share;    // the share of a text's original tokens that go on after it
    const float *ranking; // [H] scores the tokens that enter it; or NULL, to rank by attention
} Pass;

// Exit 0. Row 0 of each table stands for every unknown n-gram.
typedef struct {
    const uint16_t *row_of_bucket; // or NULL, if no text may leave here
    const int8_t *levels;          // [rows, C]
    const float *scales;           // [rows]
    const float *squared_idf;      // [rows]
    const float *bias;             // [C]
    float threshold;
} Ngrams;

// What a tag says of its unit: it is in no entity, it begins or ends one, or its type of entity may
// cross a line break or consist of emoji.
typedef enum { OUTSIDE = 1, BEGINS = 2, ENDS = 4, SPANS_LINES = 8, ALLOWS_EMOJI = 16 } TagFlag;

typedef enum { COSINE, DOT, EUCLIDEAN, MANHATTAN } Similarity;

// How texts become sequences, and outputs become answers. engine/native/task_sections.py has more.
typedef struct {
    const Tokenizer *tokenizer; // or NULL, if the model is given ids and gives only outputs
    uint32_t cls, sep, unknown;
    size_t separators, max_length;
    bool has_segments, truncate;

    float temperature;
    const double *thresholds;  // [C]: the least score that each label is given with
    bool joins_by_maximum;     // whether windows' outputs are joined by maximum, or else by mean
    bool gives_sigmoid;        // for a regression
    bool averages, normalizes; // for an embedding
    Similarity similarity;
    const char *prompt; // It goes before each text that is embedded.
    size_t prompt_size;

    // For tags. Code points from `range_starts[i]` up to the next have `range_classes[i]`.
    const char *const *types; // [C]
    const uint8_t *tag_flags; // [C]
    size_t range_count;
    const uint32_t *range_starts;
    const uint16_t *range_classes;
} TaskSettings;

struct alberti_model {
    Sections sections; // It owns all the memory, but for the packed layers.
    size_t layer_count, layer_capacity;
    Linear **layers; // every packed layer, so that each is freed once

    const Kernel *kernel;
    size_t hidden, outputs;
    Embeddings embeddings;
    const Linear *projection; // or NULL
    size_t pass_count;
    const Pass *passes;
    bool drops_tokens;
    bool has_open_exits;      // whether any pass has one; exit 0 does not count
    bool reports_depth;       // whether an answer has a depth
    const float *exit_floors; // [C]: the least confidence to leave early with each label; or NULL
    float exit_temperature;   // divides the outputs of a sequence that leaves early

    bool pools_mean;      // whether the head reads a text's mean state
    bool multilabel;      // whether an exit is sure of a set of labels, and not of one class
    const Linear *pooler; // the head's first layer, or NULL
    Activation pooler_activation;
    bool pooler_has_tanh; // The kernels lack tanh, so it is applied after them.
    Norm head_norm;       // after the pooler, if it has weights
    Ngrams ngrams;

    TaskSettings task;
    alberti_info info;
};

// Whether the model can give only one row of outputs for a sequence, and none for single tokens.
static inline bool answers_whole_texts(const alberti_model *model) {
    return model->pools_mean || model->drops_tokens || model->ngrams.row_of_bucket;
}

// A model that takes one text refuses a pair, and a model of pairs refuses a single text.
static inline bool accepts_input(const alberti_model *model, bool is_pair) {
    return model->info.texts == 0 || model->info.texts == (is_pair ? 2 : 1);
}

// As `alberti_load`, but for the given kernel, and a task is optional. `error` must not be NULL.
alberti_model *load_model(const void *bytes, size_t size, const Kernel *kernel,
                          alberti_error *error);

// Fills the model's `task` and `info`. It fails as the functions of sections.h do.
void load_task(alberti_model *model);
