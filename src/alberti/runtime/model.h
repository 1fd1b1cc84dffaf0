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
    float threshold;      // how sure a text must be to leave after it; over 1 if none may
    const float *gate;    // [H + 1]: the weights and the bias of that exit's gate; or NULL
    double share;         // of a text's first tokens, those that are left after it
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
    bool joins_by_maximum;     // whether windows' outputs are joined so, or else by their mean
    bool gives_sigmoid;        // for a regression
    bool averages, normalizes; // for an embedding
    Similarity similarity;
    const char *prompt;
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
    size_t layer_count, layer_room;
    Linear **layers;

    const Kernel *kernel;
    size_t hidden, outputs;
    Embeddings embeddings;
    const Linear *projection; // or NULL
    size_t pass_count;
    const Pass *passes;
    bool drops_tokens, has_open_exits; // The second leaves exit 0 aside.
    bool reports_depth;
    const float *exit_floors; // [C]: the least confidence to leave early with each label; or NULL
    float exit_temperature;   // divides the outputs of a sequence that leaves early

    bool pools_mean;       // whether the head reads a text's mean state
    bool multilabel;       // whether an exit is sure of a set of labels, and not of one class
    const Linear *pooler;  // the head's first layer, or NULL
    Activation activation; // the pooler's, unless it is tanh, which the kernels lack
    bool pools_by_tanh;
    Norm head_norm; // after the pooler, if it has weights
    Ngrams ngrams;

    TaskSettings task;
    alberti_info info;
};

// Whether it takes a shortcut that leaves one row of output for a sequence, whatever that reads.
static inline bool answers_whole_texts(const alberti_model *model) {
    return model->pools_mean || model->drops_tokens || model->ngrams.row_of_bucket;
}

// As `alberti_load`, but for any kernel, and the bytes need have no tokenizer and no task.
alberti_model *load_model(const void *bytes, size_t size, const Kernel *kernel,
                          alberti_error *error);

// The loader's other parts. They fail as the functions of sections.h do.
void load_ngrams(alberti_model *model);
void load_task(alberti_model *model);
