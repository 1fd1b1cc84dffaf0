// From sections to a task's settings. engine/native/task_sections.py writes them.

#include <string.h>

#include "model.h"

enum { LEAST_LENGTH = 8, MOST_SEPARATORS = 4 };

// One for each output, each ended by a NUL.
static const char *const *load_names(alberti_model *model, const char *name) {
    Sections *sections = &model->sections;
    size_t size = ANY;
    const char *text = section(sections, name, U8, &size);
    const char **names = own(sections, model->outputs, sizeof *names);
    for (size_t index = 0, at = 0; names && index < model->outputs; index++) {
        if (!require(sections, at < size && !text[size - 1], name))
            return NULL;
        names[index] = text + at;
        at += strlen(names[index]) + 1;
    }
    return names;
}

static void load_template(alberti_model *model) {
    Sections *sections = &model->sections;
    TaskSettings *task = &model->task;
    const size_t words = model->embeddings.word_count;
    task->tokenizer = is_sound(sections) ? load_tokenizer(sections, words) : NULL;
    task->cls = (uint32_t)whole_number(sections, "task.cls", 0, words - 1);
    task->sep = (uint32_t)whole_number(sections, "task.sep", 0, words - 1);
    task->unknown = (uint32_t)whole_number(sections, "task.unknown", 0, words - 1);
    task->separators = whole_number(sections, "task.separators", 0, MOST_SEPARATORS);
    task->has_segments = is_set(sections, "task.has_segments");
    task->max_length =
        whole_number(sections, "task.max_length", LEAST_LENGTH, model->embeddings.position_count);
    task->truncate = is_set(sections, "task.truncate");
}

static void load_tags(alberti_model *model) {
    Sections *sections = &model->sections;
    TaskSettings *task = &model->task;
    task->types = load_names(model, "task.types");
    task->tag_flags = section(sections, "task.tag_flags", U8, &(size_t){model->outputs});
    task->range_count = ANY;
    task->range_starts = section(sections, "task.range_starts", U32, &task->range_count);
    task->range_classes = section(sections, "task.range_classes", U16, &task->range_count);
    require(sections, task->range_count, "task.range_starts");
}

void load_task(alberti_model *model) {
    Sections *sections = &model->sections;
    TaskSettings *task = &model->task;
    alberti_info *info = &model->info;
    load_template(model);
    info->task = whole_number(sections, "task", ALBERTI_CLASSIFY, ALBERTI_TAG);
    info->texts = (int)whole_number(sections, "task.texts", 0, 2);
    task->temperature = (float)real_number(sections, "task.temperature", 1e-3, 1e3);
    if (info->task != ALBERTI_EMBED) {
        info->labels = load_names(model, "task.labels");
        task->thresholds = section(sections, "task.thresholds", F64, &(size_t){model->outputs});
    }
    if (info->task == ALBERTI_EMBED || info->task == ALBERTI_TAG)
        require(sections, !answers_whole_texts(model), "task");
    switch (info->task) {
    case ALBERTI_CLASSIFY:
        break;
    case ALBERTI_MULTILABEL:
        task->joins_by_maximum = is_set(sections, "task.joins_by_maximum");
        break;
    case ALBERTI_REGRESS:
        task->gives_sigmoid = is_set(sections, "task.gives_sigmoid");
        break;
    case ALBERTI_EMBED:
        task->averages = is_set(sections, "task.averages");
        task->normalizes = is_set(sections, "task.normalizes");
        task->similarity = whole_number(sections, "task.similarity", COSINE, MANHATTAN);
        task->prompt_size = ANY;
        task->prompt = section(sections, "task.prompt", U8, &task->prompt_size);
        break;
    case ALBERTI_TAG:
        require(sections, info->texts == 1, "task.texts");
        load_tags(model);
    }
}
