#include "answers.h"

#include <math.h>
#include <string.h>

#include "memory.h"
#include "utf8.h"

// Joins the outputs of `count` windows into the first one's, and returns those.
static float *join_windows(const alberti_model *model, const Sequence *sequence, size_t count) {
    float *joined = sequence->outputs;
    const bool by_maximum = model->task.joins_by_maximum;
    for (size_t window = 1; window < count; window++) {
        sequence = sequence->next;
        const float *more = sequence->outputs;
        for (size_t i = 0; i < model->outputs; i++) {
            if (!by_maximum)
                joined[i] += more[i];
            else if (more[i] > joined[i])
                joined[i] = more[i];
        }
    }
    if (count > 1 && !by_maximum) {
        for (size_t i = 0; i < model->outputs; i++)
            joined[i] /= (float)count;
    }
    return joined;
}

static double sigmoid(float logit) {
    return 1 / (1 + exp(-(double)logit));
}

// Returns the likeliest label, and leaves each label's log-odds against that one in `logits`.
static alberti_label likeliest(const alberti_model *model, float *logits) {
    for (size_t i = 0; i < model->outputs; i++)
        logits[i] /= model->task.temperature;
    size_t best = 0;
    float largest = logits[0];
    for (size_t i = 1; i < model->outputs; i++) {
        if (logits[i] > largest) {
            best = i;
            largest = logits[i];
        }
    }
    double sum = 0;
    for (size_t i = 0; i < model->outputs; i++) {
        logits[i] -= largest;
        sum += exp(logits[i]);
    }
    return (alberti_label){.label = model->info.labels[best], .index = (int)best, .score = 1 / sum};
}

// The least score with which a label is given: the caller's threshold, or else the model's own.
static double min_score(const alberti_model *model, const alberti_options *options, size_t label) {
    return options->has_min_score ? options->min_score : model->task.thresholds[label];
}

static bool is_given(const alberti_model *model, const alberti_options *options,
                     const alberti_label *label) {
    return label->score >= min_score(model, options, (size_t)label->index);
}

// Puts the best score first, and a tie goes to the earlier label. It is a Shell sort, since qsort
// cannot be given the scores and the WebAssembly build has none.
static void sort_labels(uint32_t *order, size_t count, const double *scores) {
    for (size_t gap = count; gap > 1;) {
        gap = (gap + 1) / 3;
        for (size_t i = gap; i < count; i++) {
            const uint32_t label = order[i];
            size_t at = i;
            for (; at >= gap; at -= gap) {
                const uint32_t other = order[at - gap];
                if (scores[other] > scores[label] ||
                    (scores[other] == scores[label] && other < label))
                    break;
                order[at] = other;
            }
            order[at] = label;
        }
    }
}

// Lists at most `limit` labels, best first. If `options` is not NULL, only labels whose scores
// reach their thresholds count. An empty list stays NULL.
static bool list_labels(const alberti_model *model, const double *scores,
                        const alberti_options *options, size_t limit, alberti_label **list,
                        size_t *count) {
    uint32_t *order = scratch(SORTED_LABELS, model->outputs * sizeof *order);
    if (!order)
        return false;
    size_t passed = 0;
    for (uint32_t i = 0; i < model->outputs; i++) {
        if (scores[i] >= (options ? min_score(model, options, i) : 0))
            order[passed++] = i;
    }
    if (passed == 0)
        return true;
    sort_labels(order, passed, scores);
    const size_t length = min_size(passed, limit);
    alberti_label *labels = allocate(length * sizeof *labels);
    if (!labels)
        return false;
    for (size_t i = 0; i < length; i++) {
        const uint32_t index = order[i];
        labels[i] = (alberti_label){
            .label = model->info.labels[index], .index = (int)index, .score = scores[index]};
    }
    *list = labels;
    *count = length;
    return true;
}

static bool write_class(const alberti_model *model, float *logits, const alberti_options *options,
                        alberti_answer *answer) {
    const alberti_label best = likeliest(model, logits);
    answer->label = is_given(model, options, &best) ? best.label : NULL;
    answer->index = best.index;
    answer->score = best.score;
    if (!options->top_k)
        return true;
    double *scores = scratch(LABEL_SCORES, model->outputs * sizeof *scores);
    if (!scores)
        return false;
    for (size_t i = 0; i < model->outputs; i++)
        scores[i] = exp(logits[i]) * best.score;
    return list_labels(model, scores, NULL, options->top_k, &answer->top, &answer->top_count);
}

static bool write_label_set(const alberti_model *model, const float *logits,
                            const alberti_options *options, alberti_answer *answer) {
    double *scores = scratch(LABEL_SCORES, model->outputs * sizeof *scores);
    if (!scores)
        return false;
    for (size_t i = 0; i < model->outputs; i++)
        scores[i] = sigmoid(logits[i] / model->task.temperature);
    if (!list_labels(model, scores, options, SIZE_MAX, &answer->labels, &answer->count))
        return false;
    return !options->top_k ||
           list_labels(model, scores, NULL, options->top_k, &answer->top, &answer->top_count);
}

static double dot(const float *a, const float *b, size_t width) {
    double sum = 0;
    for (size_t i = 0; i < width; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static double norm_of(const float *vector, size_t width) {
    const double norm = sqrt(dot(vector, vector, width));
    return norm < 1e-12 ? 1e-12 : norm;
}

// A distance is negated, so that a higher value always means more alike.
static double similarity(Similarity kind, const float *a, const float *b, size_t width) {
    if (kind == COSINE)
        return dot(a, b, width) / norm_of(a, width) / norm_of(b, width);
    if (kind == DOT)
        return dot(a, b, width);
    double sum = 0;
    for (size_t i = 0; i < width; i++) {
        const double gap = fabs((double)a[i] - b[i]);
        sum += kind == EUCLIDEAN ? gap * gap : gap;
    }
    return -(kind == EUCLIDEAN ? sqrt(sum) : sum);
}

static float *new_embedding(const alberti_model *model, const Sequence *first, size_t count) {
    const float *mean = join_windows(model, first, count);
    const float norm = model->task.normalizes ? (float)norm_of(mean, model->outputs) : 1;
    float *vector = allocate(model->outputs * sizeof *vector);
    if (!vector)
        return NULL;
    for (size_t i = 0; i < model->outputs; i++)
        vector[i] = mean[i] / norm;
    return vector;
}

static bool write_embeddings(const alberti_model *model, const Input *input,
                             alberti_answer *answer) {
    answer->embedding = new_embedding(model, input->first, input->first_count);
    if (!answer->embedding)
        return false;
    const size_t second_count = input->count - input->first_count;
    if (second_count == 0)
        return true;
    const Sequence *second = input->first;
    for (size_t i = 0; i < input->first_count; i++)
        second = second->next;
    answer->pair_embedding = new_embedding(model, second, second_count);
    if (!answer->pair_embedding)
        return false;
    answer->score = similarity(model->task.similarity, answer->embedding, answer->pair_embedding,
                               model->outputs);
    return true;
}

// Whether a unit with the tag `next` belongs to the entity of the unit before it.
static bool continues(const TaskSettings *task, int before, int next, const Unit *unit) {
    const uint8_t flags = task->tag_flags[next];
    return !(task->tag_flags[before] & ENDS) && !(flags & (OUTSIDE | BEGINS)) &&
           !strcmp(task->types[before], task->types[next]) &&
           (!unit->after_break || flags & SPANS_LINES);
}

// Makes an entity of some units, less the emoji at either end. Returns false if the units are
// all emoji, and this type of entity does not allow that.
static bool make_entity(const TaskSettings *task, const Unit *units, const alberti_label *tags,
                        Range run, alberti_label *entity) {
    const int index = tags[run.begin].index;
    Range kept = run;
    while (kept.begin < kept.end && units[kept.begin].is_emoji)
        kept.begin++;
    while (kept.begin < kept.end && units[kept.end - 1].is_emoji)
        kept.end--;
    if (kept.begin == kept.end) {
        if (!(task->tag_flags[index] & ALLOWS_EMOJI))
            return false;
        kept = run;
    }
    double sum = 0;
    for (size_t i = kept.begin; i < kept.end; i++)
        sum += tags[i].score;
    *entity = (alberti_label){
        .label = task->types[index],
        .index = index,
        .score = sum / (double)(kept.end - kept.begin),
        .start = units[kept.begin].start,
        .end = units[kept.end - 1].end,
    };
    return true;
}

// Converts the offsets of entities, which are in order, from code points to bytes.
static void find_byte_offsets(const alberti_text *text, alberti_label *entities, size_t count) {
    size_t at = 0, character = 0;
    for (alberti_label *entity = entities; entity < entities + count; entity++) {
        for (; character < entity->start; character++)
            next_character(text->text, text->size, &at);
        entity->start_byte = at;
        for (; character < entity->end; character++)
            next_character(text->text, text->size, &at);
        entity->end_byte = at;
    }
}

// `tags` first holds each unit's tag. Entities then overwrite it from the start, which is safe as
// each one covers at least one unit.
static bool write_entities(const alberti_model *model, const alberti_text *text, const Input *input,
                           const alberti_options *options, alberti_answer *answer) {
    const TaskSettings *task = &model->task;
    alberti_label *tags = allocate(size_mul(input->unit_count, sizeof *tags));
    if (!tags)
        return false;
    size_t unit = 0, count = 0;
    for (const Sequence *window = input->first; unit < input->unit_count; window = window->next) {
        for (size_t read = 0; read < window->read_count; read++)
            tags[unit++] = likeliest(model, window->outputs + read * model->outputs);
    }
    for (size_t begin = 0, end; begin < input->unit_count; begin = end) {
        end = begin + 1;
        if (task->tag_flags[tags[begin].index] & OUTSIDE)
            continue;
        while (end < input->unit_count &&
               continues(task, tags[end - 1].index, tags[end].index, &input->units[end]))
            end++;
        alberti_label entity;
        if (make_entity(task, input->units, tags, (Range){begin, end}, &entity) &&
            is_given(model, options, &entity))
            tags[count++] = entity;
    }
    find_byte_offsets(text, tags, count);
    // The answer gets a copy, since `tags` may be far longer than the list of entities.
    answer->labels = count ? allocate(count * sizeof *tags) : NULL;
    if (answer->labels) {
        memcpy(answer->labels, tags, count * sizeof *tags);
        answer->count = count;
    }
    release(tags);
    return count == 0 || answer->labels;
}

bool write_answer(const alberti_model *model, const alberti_text *text, const Input *input,
                  const alberti_options *options, float *logits, alberti_answer *answer) {
    answer->depth = -1;
    const Sequence *sequence = input->first;
    for (size_t i = 0; i < input->count; i++, sequence = sequence->next) {
        answer->tokens += sequence->length;
        if (model->reports_depth && sequence->depth > answer->depth)
            answer->depth = sequence->depth;
    }
    if (model->info.task == ALBERTI_TAG)
        return write_entities(model, text, input, options, answer);
    if (model->info.task == ALBERTI_EMBED)
        return write_embeddings(model, input, answer);
    float *joined = join_windows(model, input->first, input->count);
    if (logits)
        memcpy(logits, joined, model->outputs * sizeof *logits);
    if (model->info.task == ALBERTI_CLASSIFY)
        return write_class(model, joined, options, answer);
    if (model->info.task == ALBERTI_MULTILABEL)
        return write_label_set(model, joined, options, answer);
    answer->value = joined[0];
    answer->score = model->task.gives_sigmoid ? sigmoid(joined[0]) : 0;
    return true;
}
