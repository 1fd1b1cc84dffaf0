// Loads an encoder and its heads from the sections that engine/native/model_sections.py writes.

#include "model.h"

#include <stdio.h>
#include <string.h>

#include "memory.h"
#include "ngrams.h"

// These are the limits of config.py. They keep later products of sizes far from overflowing.
enum { MAX_BLOCKS = 1024, MAX_WIDTH = 1 << 18, MAX_OUTPUTS = 5000000 };
// A pooler may have this activation, which the kernels lack.
enum { TANH = RELU + 1 };
// Given as a layer's expected width, it accepts the width that is stored.
static const size_t ANY_WIDTH = SIZE_MAX;

// The name of a layer or a section, such as "ffn.3.up.bias".
typedef struct {
    char text[64];
} Name;

static Name join(Name name, const char *suffix) {
    const size_t length = strlen(name.text);
    snprintf(name.text + length, sizeof name.text - length, ".%s", suffix);
    return name;
}

static Name numbered(const char *prefix, size_t number) {
    Name name;
    snprintf(name.text, sizeof name.text, "%s.%u", prefix, (unsigned)number);
    return name;
}

// Every layer has a bias, whose length is the layer's width. It is stored in `width`.
static const float *read_bias(Sections *sections, Name layer, size_t expected, size_t max,
                              size_t *width) {
    const Name name = join(layer, "bias");
    const float *bias = read_any_array(sections, name.text, F32, width);
    const bool is_expected = expected == ANY_WIDTH || *width == expected;
    require(sections, is_expected && *width >= 1 && *width <= max, name.text);
    return bias;
}

static Norm load_norm(Sections *sections, Name name, size_t width) {
    Norm norm = {.epsilon = (float)read_real(sections, "epsilon", 0, 1)};
    norm.bias = read_bias(sections, name, width, MAX_WIDTH, &norm.width);
    norm.weight = read_array(sections, join(name, "weight").text, F32, norm.width);
    return norm;
}

static Quantizer read_quantizer(Sections *sections, Name name) {
    enum { ZERO, STEP, LEAST_PEAK, ONE_SIDED, FIELDS };
    const float *fields = read_array(sections, name.text, F32, FIELDS);
    if (!require(sections, fields && fields[ZERO] >= 0 && fields[ZERO] < 255, name.text))
        return (Quantizer){0};
    return (Quantizer){(int)fields[ZERO], fields[STEP], fields[LEAST_PEAK], fields[ONE_SIDED] != 0};
}

// A layer is int8 if it has a quantizer.
static StoredLinear read_linear(Sections *sections, Name name, size_t inputs, size_t outputs) {
    StoredLinear stored = {.inputs = inputs};
    stored.bias = read_bias(sections, name, outputs, MAX_OUTPUTS, &stored.outputs);
    const size_t weight_count = size_mul(stored.outputs, inputs);
    if (!has_section(sections, join(name, "quantizer").text)) {
        stored.floats = read_array(sections, join(name, "weight").text, F32, weight_count);
        return stored;
    }
    stored.weights = read_array(sections, join(name, "weight").text, I8, weight_count);
    stored.scales = read_array(sections, join(name, "scale").text, F32, stored.outputs);
    stored.smooth = read_array(sections, join(name, "smooth").text, F32, inputs);
    stored.quantizer = read_quantizer(sections, join(name, "quantizer"));
    return stored;
}

// Packs a layer for the model's kernel, and lists it for `alberti_free`.
static const Linear *add_layer(alberti_model *model, Name name, const StoredLinear *stored) {
    Sections *sections = &model->sections;
    if (!require(sections, model->layer_count < model->layer_capacity, name.text))
        return NULL;
    if (!can_pack(model->kernel, stored)) {
        char what[128]; // Python puts "The native engine cannot run" before it.
        snprintf(what, sizeof what, "the weights of %s, whose sums could overflow", name.text);
        refuse(sections, ALBERTI_UNSUPPORTED, what);
        return NULL;
    }
    Linear *layer = pack_linear(model->kernel, stored);
    if (layer)
        model->layers[model->layer_count++] = layer;
    else
        refuse(sections, ALBERTI_NO_MEMORY, alberti_explain(ALBERTI_NO_MEMORY));
    return layer;
}

static const Linear *load_linear(alberti_model *model, Name name, size_t inputs, size_t outputs) {
    const Allocation *mark = model->sections.allocations;
    const StoredLinear stored = read_linear(&model->sections, name, inputs, outputs);
    const Linear *layer = add_layer(model, name, &stored);
    release_sections(&model->sections, mark); // The packed layer has its own copy.
    return layer;
}

static const Linear *load_optional(alberti_model *model, Name name, size_t inputs, size_t outputs) {
    const bool is_stored = has_section(&model->sections, join(name, "bias").text);
    return is_stored ? load_linear(model, name, inputs, outputs) : NULL;
}

static size_t outputs_of(const Linear *layer, size_t otherwise) {
    return layer ? layer->outputs : otherwise;
}

// Reads a table of `width` columns and at least one row, and stores its height in `rows`.
static const void *read_table(Sections *sections, const char *name, SectionType type, size_t width,
                              size_t *rows) {
    size_t count;
    const void *table = read_any_array(sections, name, type, &count);
    *rows = require(sections, count > 0 && count % width == 0, name) ? count / width : 0;
    return table;
}

static void load_embeddings(alberti_model *model) {
    Sections *sections = &model->sections;
    Embeddings *tables = &model->embeddings;
    tables->norm = load_norm(sections, (Name){"embeddings.norm"}, ANY_WIDTH);
    const size_t width = tables->norm.width;
    const char *words = "embeddings.word.weight", *scales = "embeddings.word.scale";
    if (has_section(sections, scales)) {
        tables->levels = read_table(sections, words, I8, width, &tables->word_count);
        tables->scales = read_array(sections, scales, F32, tables->word_count);
    } else {
        tables->floats = read_table(sections, words, F32, width, &tables->word_count);
    }
    tables->positions =
        read_table(sections, "embeddings.position.weight", F32, width, &tables->position_count);
    tables->segments =
        read_table(sections, "embeddings.segment.weight", F32, width, &tables->segment_count);
    model->projection = load_optional(model, (Name){"embeddings.projection"}, width, ANY_WIDTH);
    model->hidden = outputs_of(model->projection, width);
}

static Attention load_attention(alberti_model *model, Name name) {
    Sections *sections = &model->sections;
    Attention attention = {.heads = read_integer(sections, "heads", 1, MAX_WIDTH)};
    attention.qkv = load_linear(model, join(name, "qkv"), model->hidden, ANY_WIDTH);
    const size_t qkv_width = outputs_of(attention.qkv, 0);
    require(sections, qkv_width % (3 * attention.heads) == 0, "heads");
    attention.output = load_linear(model, join(name, "output"), qkv_width / 3, model->hidden);
    attention.norm = load_norm(sections, join(name, "norm"), model->hidden);
    return attention;
}

static Ffn load_ffn(alberti_model *model, Name name) {
    const size_t hidden = model->hidden;
    Ffn ffn = {.activation = read_integer(&model->sections, "activation", IDENTITY, RELU)};
    ffn.up = load_linear(model, join(name, "up"), hidden, ANY_WIDTH);
    ffn.down = load_linear(model, join(name, "down"), outputs_of(ffn.up, 0), hidden);
    ffn.exact_up = load_optional(model, join(name, "exact_up"), hidden, ANY_WIDTH);
    if (ffn.exact_up)
        ffn.exact_down =
            load_linear(model, join(name, "exact_down"), ffn.exact_up->outputs, hidden);
    ffn.norm = load_norm(&model->sections, join(name, "norm"), hidden);
    return ffn;
}

// Returns every block that a token goes through, in order. A row of the section "blocks" has the
// number of a block's attention and of its FFN. Weights that blocks share are loaded once.
static const BlockWeights *load_blocks(alberti_model *model, size_t *count) {
    Sections *sections = &model->sections;
    const uint32_t *numbers = read_table(sections, "blocks", U32, 2, count);
    require(sections, *count <= MAX_BLOCKS, "blocks");
    Attention *attentions = allocate_owned(sections, *count, sizeof *attentions);
    Ffn *ffns = allocate_owned(sections, *count, sizeof *ffns);
    BlockWeights *blocks = allocate_owned(sections, *count, sizeof *blocks);
    for (size_t block = 0; block < *count && is_valid(sections); block++) {
        const size_t attention = numbers[2 * block], ffn = numbers[2 * block + 1];
        if (!require(sections, attention < *count && ffn < *count, "blocks"))
            break;
        if (!attentions[attention].qkv)
            attentions[attention] = load_attention(model, numbered("attention", attention));
        if (!ffns[ffn].up)
            ffns[ffn] = load_ffn(model, numbered("ffn", ffn));
        blocks[block] = (BlockWeights){&attentions[attention], &ffns[ffn]};
    }
    return blocks;
}

// Deals the blocks out to the passes. The section "passes" says how many each has.
static Pass *load_passes(alberti_model *model) {
    Sections *sections = &model->sections;
    size_t block_count, next_block = 0;
    const BlockWeights *blocks = load_blocks(model, &block_count);
    const uint32_t *sizes = read_any_array(sections, "passes", U32, &model->pass_count);
    Pass *passes = allocate_owned(sections, model->pass_count, sizeof *passes);
    for (size_t index = 0; index < model->pass_count && is_valid(sections); index++) {
        const size_t size = sizes[index];
        require(sections, size >= 1 && size <= block_count - next_block, "passes");
        passes[index] = (Pass){.block_count = size, .blocks = blocks + next_block};
        next_block += size;
    }
    return require(sections, next_block == block_count, "passes") ? passes : NULL;
}

static void load_token_dropping(alberti_model *model, Pass *passes) {
    Sections *sections = &model->sections;
    const size_t last = model->pass_count - 1, hidden = model->hidden;
    const double *shares = read_array(sections, "shares", F64, model->pass_count);
    const float *ranking = NULL;
    if (has_section(sections, "ranking"))
        ranking = read_array(sections, "ranking", F32, size_mul(last, hidden));
    for (size_t index = 0; index < last && is_valid(sections); index++) {
        require(sections, shares[index] >= 0 && shares[index] <= 1, "shares");
        passes[index].kept_share = shares[index];
        passes[index].ranking = ranking ? ranking + index * hidden : NULL;
        model->drops_tokens |= shares[index] < 1;
    }
}

// The pooler is the part of the head that all exits share.
static void load_pooler(alberti_model *model) {
    Sections *sections = &model->sections;
    model->pools_mean = read_flag(sections, "pools_mean");
    model->pooler = load_optional(model, (Name){"head.pooler"}, model->hidden, ANY_WIDTH);
    const size_t activation = read_integer(sections, "head.activation", IDENTITY, TANH);
    model->pooler_has_tanh = activation == TANH;
    model->pooler_activation = activation == TANH ? IDENTITY : activation;
    if (model->pooler && has_section(sections, "head.norm.weight"))
        model->head_norm = load_norm(sections, (Name){"head.norm"}, model->pooler->outputs);
}

// Gives each pass its output layer, threshold and gate. An exit with no layer uses the last one's.
static void load_exits(alberti_model *model, Pass *passes) {
    Sections *sections = &model->sections;
    const size_t pooled = outputs_of(model->pooler, model->hidden), last = model->pass_count - 1;
    const Linear *output = load_optional(model, (Name){"head.output"}, pooled, ANY_WIDTH);
    passes[last].output = output;
    model->outputs = outputs_of(output, pooled);
    model->multilabel = read_flag(sections, "multilabel");
    model->reports_depth = read_flag(sections, "reports_depth");
    model->exit_temperature = (float)read_real(sections, "exit_temperature", 1, 1e3);
    if (has_section(sections, "exit_floors"))
        model->exit_floors = read_array(sections, "exit_floors", F32, model->outputs);

    const size_t gate_size = model->hidden + 1;
    const float *gates = NULL;
    if (has_section(sections, "gates"))
        gates = read_array(sections, "gates", F32, size_mul(last, gate_size));
    // The first threshold is that of exit 0. One over 1 closes its exit.
    const float *thresholds = read_array(sections, "thresholds", F32, model->pass_count);
    if (!thresholds)
        return;
    model->ngrams.threshold = thresholds[0];
    for (size_t index = 0; index < last; index++) {
        Pass *pass = &passes[index];
        const Linear *own_output =
            load_optional(model, numbered("head.exit", index), pooled, model->outputs);
        pass->output = own_output ? own_output : output;
        pass->threshold = thresholds[index + 1];
        pass->gate = gates ? gates + index * gate_size : NULL;
        pass->has_open_exit = pass->threshold <= 1;
        model->has_open_exits |= pass->has_open_exit;
    }
}

static void load_parts(alberti_model *model) {
    Sections *sections = &model->sections;
    model->layer_capacity = sections->count; // Each layer has sections of its own.
    model->layers = allocate_owned(sections, model->layer_capacity, sizeof *model->layers);
    load_embeddings(model);
    Pass *passes = load_passes(model);
    if (!passes)
        return;
    model->passes = passes;
    load_token_dropping(model, passes);
    load_pooler(model);
    load_exits(model, passes);
    if (has_section(sections, "ngrams.buckets"))
        load_ngrams(model);
    if (has_section(sections, "task"))
        load_task(model);
    model->info.outputs = model->outputs;
    model->info.kernel = model->kernel->name;
}

// Returns the model if all its checks have passed. Otherwise it frees it, and returns NULL.
static alberti_model *keep_if_valid(alberti_model *model, alberti_error *error) {
    *error = model->sections.error;
    if (is_valid(&model->sections))
        return model;
    alberti_free(model);
    return NULL;
}

alberti_model *load_model(const void *bytes, size_t size, const Kernel *kernel,
                          alberti_error *error) {
    Sections sections;
    open_sections(&sections, bytes, size);
    alberti_model *model = allocate_owned(&sections, 1, sizeof *model);
    if (!model) {
        *error = sections.error;
        return NULL;
    }
    model->sections = sections;
    model->kernel = kernel;
    load_parts(model);
    return keep_if_valid(model, error);
}

alberti_model *alberti_load(const void *bytes, size_t size, alberti_error *error) {
    alberti_error ignored;
    error = error ? error : &ignored;
    const Kernel *kernels[MAX_KERNELS];
    const size_t count = supported_kernels(kernels);
    // These weights may overflow the narrow sums of a fast kernel, so slower ones are tried too.
    alberti_model *model = load_model(bytes, size, kernels[0], error);
    for (size_t i = 1; i < count && error->status == ALBERTI_UNSUPPORTED; i++)
        model = load_model(bytes, size, kernels[i], error);
    if (!model)
        return NULL;
    require(&model->sections, model->task.tokenizer != NULL, "it has no task");
    return keep_if_valid(model, error);
}

void alberti_free(alberti_model *model) {
    if (!model)
        return;
    for (size_t layer = 0; layer < model->layer_count; layer++)
        free_linear(model->layers[layer]);
    Sections sections = model->sections; // It is copied, since it frees the model itself too.
    release_sections(&sections, NULL);
}

const alberti_info *alberti_describe(const alberti_model *model) {
    return &model->info;
}
