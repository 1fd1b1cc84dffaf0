// From sections to an encoder and its heads. engine/native/model_sections.py writes them.

#include "model.h"

#include <stdio.h>
#include <string.h>

#include "memory.h"

// As in config.py. They keep every later product of sizes far from overflowing.
enum { MOST_BLOCKS = 1024, MOST_WIDTH = 1 << 18, MOST_OUTPUTS = 5000000 };
enum { TANH = RELU + 1 };

typedef struct {
    char text[64];
} Name;

static Name joined(Name start, const char *leaf) {
    snprintf(start.text + strlen(start.text), sizeof start.text - strlen(start.text), ".%s", leaf);
    return start;
}

static Name numbered(const char *start, size_t number) {
    Name name;
    snprintf(name.text, sizeof name.text, "%s.%u", start, (unsigned)number);
    return name;
}

static const void *part(Sections *sections, Name layer, const char *leaf, SectionType type,
                        size_t *count) {
    const Name name = joined(layer, leaf);
    return section(sections, name.text, type, count);
}

static bool has_part(const Sections *sections, Name layer, const char *leaf) {
    const Name name = joined(layer, leaf);
    return has_section(sections, name.text);
}

static Norm load_norm(Sections *sections, Name name, size_t width) {
    Norm norm = {.width = width, .epsilon = (float)real_number(sections, "epsilon", 0, 1)};
    norm.weight = part(sections, name, "weight", F32, &norm.width);
    norm.bias = part(sections, name, "bias", F32, &norm.width);
    require(sections, norm.width && norm.width <= MOST_WIDTH, name.text);
    return norm;
}

static void read_int8(Sections *sections, Name name, StoredLinear *stored) {
    stored->weights =
        part(sections, name, "weight", I8, &(size_t){times(stored->outputs, stored->inputs)});
    stored->scales = part(sections, name, "scale", F32, &stored->outputs);
    stored->smooth = part(sections, name, "smooth", F32, &stored->inputs);
    const float *given = part(sections, name, "quantizer", F32, &(size_t){4});
    if (given && require(sections, given[0] >= 0 && given[0] < 255, name.text))
        stored->quantizer = (Quantizer){(int)given[0], given[1], given[2], given[3] != 0};
}

// `outputs` may be ANY.
static const Linear *load_linear(alberti_model *model, Name name, size_t inputs, size_t outputs) {
    Sections *sections = &model->sections;
    const struct Owned *mark = sections->owned;
    StoredLinear stored = {.inputs = inputs, .outputs = outputs};
    stored.bias = part(sections, name, "bias", F32, &stored.outputs);
    if (has_part(sections, name, "quantizer"))
        read_int8(sections, name, &stored);
    else
        stored.floats =
            part(sections, name, "weight", F32, &(size_t){times(stored.outputs, inputs)});
    const bool fits = stored.outputs && stored.outputs <= MOST_OUTPUTS;
    Linear *layer = NULL;
    if (require(sections, fits && model->layer_count < model->layer_room, name.text)) {
        if (!can_pack(model->kernel, &stored))
            refuse(sections, ALBERTI_UNSUPPORTED, "the weights of %s, whose sums could overflow",
                   name.text);
        else if ((layer = pack_linear(model->kernel, &stored)))
            model->layers[model->layer_count++] = layer;
        else
            refuse(sections, ALBERTI_NO_MEMORY, "%s", alberti_explain(ALBERTI_NO_MEMORY));
    }
    release_sections(sections, mark);
    return layer;
}

static const Linear *load_optional(alberti_model *model, Name name, size_t inputs, size_t outputs) {
    return has_part(&model->sections, name, "bias") ? load_linear(model, name, inputs, outputs)
                                                    : NULL;
}

static size_t outputs_of(const Linear *layer, size_t otherwise) {
    return layer ? layer->outputs : otherwise;
}

// A table of `width` columns and any number of rows, which it notes in `rows`.
static const void *load_table(Sections *sections, const char *name, SectionType type, size_t width,
                              size_t *rows) {
    size_t count = ANY;
    const void *table = section(sections, name, type, &count);
    *rows = require(sections, table && count && count % width == 0, name) ? count / width : 0;
    return table;
}

static void load_embeddings(alberti_model *model) {
    Sections *sections = &model->sections;
    Embeddings *tables = &model->embeddings;
    tables->norm = load_norm(sections, (Name){"embeddings.norm"}, ANY);
    const size_t width = tables->norm.width;
    const char *words = "embeddings.word.weight", *scales = "embeddings.word.scale";
    if (has_section(sections, scales)) {
        tables->levels = load_table(sections, words, I8, width, &tables->word_count);
        tables->scales = section(sections, scales, F32, &tables->word_count);
    } else {
        tables->floats = load_table(sections, words, F32, width, &tables->word_count);
    }
    tables->positions =
        load_table(sections, "embeddings.position.weight", F32, width, &tables->position_count);
    tables->segments =
        load_table(sections, "embeddings.segment.weight", F32, width, &tables->segment_count);
    model->projection = load_optional(model, (Name){"embeddings.projection"}, width, ANY);
    model->hidden = outputs_of(model->projection, width);
}

static Attention load_attention(alberti_model *model, Name name) {
    Sections *sections = &model->sections;
    Attention attention = {.heads = whole_number(sections, "heads", 1, MOST_WIDTH)};
    attention.qkv = load_linear(model, joined(name, "qkv"), model->hidden, ANY);
    const size_t all = outputs_of(attention.qkv, 0);
    require(sections, all && all % (3 * attention.heads) == 0, "heads");
    attention.output = load_linear(model, joined(name, "output"), all / 3, model->hidden);
    attention.norm = load_norm(sections, joined(name, "norm"), model->hidden);
    return attention;
}

static Ffn load_ffn(alberti_model *model, Name name) {
    const size_t hidden = model->hidden;
    Ffn ffn = {.activation = whole_number(&model->sections, "activation", IDENTITY, RELU)};
    ffn.up = load_linear(model, joined(name, "up"), hidden, ANY);
    ffn.down = load_linear(model, joined(name, "down"), outputs_of(ffn.up, 0), hidden);
    if ((ffn.exact_up = load_optional(model, joined(name, "exact_up"), hidden, ANY)))
        ffn.exact_down =
            load_linear(model, joined(name, "exact_down"), ffn.exact_up->outputs, hidden);
    ffn.norm = load_norm(&model->sections, joined(name, "norm"), hidden);
    return ffn;
}

// Every block that a token goes through, in order. Weights that blocks share are loaded once.
static const BlockWeights *load_blocks(alberti_model *model, size_t *count) {
    Sections *sections = &model->sections;
    const uint32_t *numbers = load_table(sections, "blocks", U32, 2, count);
    require(sections, *count <= MOST_BLOCKS, "blocks");
    Attention *attentions = own(sections, *count, sizeof *attentions);
    Ffn *ffns = own(sections, *count, sizeof *ffns);
    BlockWeights *blocks = own(sections, *count, sizeof *blocks);
    for (size_t block = 0; block < *count && is_sound(sections); block++) {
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

// The part of the head that all exits share. Returns the width of what it gives.
static size_t load_pooler(alberti_model *model) {
    Sections *sections = &model->sections;
    model->pools_mean = is_set(sections, "pools_mean");
    model->multilabel = is_set(sections, "multilabel");
    model->reports_depth = is_set(sections, "reports_depth");
    model->exit_temperature = (float)real_number(sections, "exit_temperature", 1, 1e3);
    model->pooler = load_optional(model, (Name){"head.pooler"}, model->hidden, ANY);
    const size_t activation = whole_number(sections, "head.activation", IDENTITY, TANH);
    model->pools_by_tanh = activation == TANH;
    model->activation = model->pools_by_tanh ? IDENTITY : activation;
    if (model->pooler && has_section(sections, "head.norm.weight"))
        model->head_norm = load_norm(sections, (Name){"head.norm"}, model->pooler->outputs);
    return outputs_of(model->pooler, model->hidden);
}

static void load_passes(alberti_model *model) {
    Sections *sections = &model->sections;
    size_t blocks_left, count = ANY;
    const BlockWeights *blocks = load_blocks(model, &blocks_left);
    const uint32_t *sizes = section(sections, "passes", U32, &count);
    const float *thresholds = section(sections, "thresholds", F32, &count); // from exit 0
    const double *shares = section(sections, "shares", F64, &count);
    require(sections, count, "passes");
    const float *ranking =
        has_section(sections, "ranking")
            ? section(sections, "ranking", F32, &(size_t){times(count - 1, model->hidden)})
            : NULL;
    const size_t gate_size = model->hidden + 1;
    const float *gates =
        has_section(sections, "gates")
            ? section(sections, "gates", F32, &(size_t){times(count - 1, gate_size)})
            : NULL;
    const size_t pooled = load_pooler(model);
    const Linear *output = load_optional(model, (Name){"head.output"}, pooled, ANY);
    model->outputs = outputs_of(output, pooled);
    if (has_section(sections, "exit_floors"))
        model->exit_floors = section(sections, "exit_floors", F32, &(size_t){model->outputs});
    Pass *passes = own(sections, count, sizeof *passes);
    for (size_t index = 0; index < count && is_sound(sections); index++) {
        const bool fits = sizes[index] && sizes[index] <= blocks_left;
        if (!require(sections, fits && shares[index] >= 0 && shares[index] <= 1, "passes"))
            break;
        Pass *pass = &passes[index];
        *pass = (Pass){sizes[index], blocks, output, .threshold = 2, .share = shares[index]};
        blocks += sizes[index];
        blocks_left -= sizes[index];
        if (index + 1 == count)
            break;
        const Linear *own_exit =
            load_optional(model, numbered("head.exit", index), pooled, model->outputs);
        pass->output = own_exit ? own_exit : output;
        pass->threshold = thresholds[index + 1];
        pass->gate = gates ? gates + index * gate_size : NULL;
        pass->ranking = ranking ? ranking + index * model->hidden : NULL;
        model->has_open_exits |= pass->threshold <= 1;
        model->drops_tokens |= pass->share < 1;
    }
    model->passes = passes;
    model->pass_count = count;
    model->ngrams.threshold = is_sound(sections) ? thresholds[0] : 2;
}

alberti_model *load_model(const void *bytes, size_t size, const Kernel *kernel,
                          alberti_error *error) {
    Sections sections;
    open_sections(&sections, bytes, size);
    alberti_model *model = own(&sections, 1, sizeof *model);
    if (model) {
        model->kernel = kernel;
        model->layer_room = sections.count; // A layer has sections of its own.
        model->layers = own(&sections, model->layer_room, sizeof *model->layers);
        model->sections = sections;
        load_embeddings(model);
        load_passes(model);
        load_ngrams(model);
        if (has_section(&model->sections, "task"))
            load_task(model);
        model->info.outputs = model->outputs;
        model->info.kernel = kernel->name;
        sections = model->sections;
    }
    if (error)
        *error = sections.error;
    if (is_sound(&sections))
        return model;
    alberti_free(model);
    return NULL;
}

alberti_model *alberti_load(const void *bytes, size_t size, alberti_error *error) {
    const Kernel *kernels[MAX_KERNELS];
    const size_t count = supported_kernels(kernels);
    alberti_error ignored;
    error = error ? error : &ignored;
    alberti_model *model = NULL;
    // The fastest kernel may be one whose narrow sums these weights would overflow.
    for (size_t i = 0; i < count && (!i || error->status == ALBERTI_UNSUPPORTED); i++)
        model = load_model(bytes, size, kernels[i], error);
    if (!model || require(&model->sections, model->task.tokenizer, "it has no task"))
        return model;
    *error = model->sections.error;
    alberti_free(model);
    return NULL;
}

void alberti_free(alberti_model *model) {
    if (!model)
        return;
    for (size_t layer = 0; layer < model->layer_count; layer++)
        free_linear(model->layers[layer]);
    Sections sections = model->sections; // The model lies in what they own.
    release_sections(&sections, NULL);
}

const alberti_info *alberti_describe(const alberti_model *model) {
    return &model->info;
}

const char *alberti_explain(alberti_status status) {
    static const char *const sentences[] = {
        [ALBERTI_OK] = "Nothing went wrong.",
        [ALBERTI_NO_MEMORY] = "There is not enough memory.",
        [ALBERTI_DAMAGED] = "The model is damaged. Copy or export it again.",
        [ALBERTI_UNSUPPORTED] = "This runtime cannot run the model. Export the two together.",
        [ALBERTI_BAD_INPUT] = "The input is one text and the model takes a pair, or the reverse.",
        [ALBERTI_STOPPED] = "The call was stopped.",
    };
    return (size_t)status <= ALBERTI_STOPPED ? sentences[status] : "The status is unknown.";
}
