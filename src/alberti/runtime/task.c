// Loads a task's settings from the sections that engine/native/task_sections.py writes.

#include <string.h>

#include "model.h"

// Within these limits, a window always has room for a token of each text beside the special ones.
enum { MIN_LENGTH = 8, MAX_SEPARATORS = 4 };

// Returns a name for each output. In the section, a NUL ends each name.
static const char *const *load_names(alberti_model *model, const char *section) {
    Sections *sections = &model->sections;
    size_t size, at = 0;
    const char *text = read_any_array(sections, section, U8, &size);
    require(sections, size > 0 && text[size - 1] == '\0', section);
    const char **names = allocate_owned(sections, model->outputs, sizeof *names);
    for (size_t index = 0; index < model->outputs; index++) {
        if (!require(sections, at < size, section))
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
    task->tokenizer = load_tokenizer(sections, words);
    task->cls = (uint32_t)read_integer(sections, "task.cls", 0, words - 1);
    task->sep = (uint32_t)read_integer(sections, "task.sep", 0, words - 1);
    task->unknown = (uint32_t)read_integer(sections, "task.unknown", 0, words - 1);
    task->separators = read_integer(sections, "task.separators", 0, MAX_SEPARATORS);
    task->has_segments = read_flag(sections, "task.has_segments");
    task->max_length =
        read_integer(sections, "task.max_length", MIN_LENGTH, model->embeddings.position_count);
    task->truncate = read_flag(sections, "task.truncate");
}

static void load_tags(alberti_model *model) {
    Sections *sections = &model->sections;
    TaskSettings *task = &model->task;
    task->types = load_names(model, "task.types");
    task->tag_flags = read_array(sections, "task.tag_flags", U8, model->outputs);
    task->range_starts = read_any_array(sections, "task.range_starts", U32, &task->range_count);
    task->range_classes = read_array(sections, "task.range_classes", U16, task->range_count);
    require(sections, task->range_count > 0, "task.range_starts");
}

void load_task(alberti_model *model) {
    Sections *sections = &model->sections;
    TaskSettings *task = &model->task;
    alberti_info *info = &model->info;
    load_template(model);
    info->task = read_integer(sections, "task", ALBERTI_CLASSIFY, ALBERTI_TAG);
    info->texts = (int)read_integer(sections, "task.texts", 0, 2);
    task->temperature = (float)read_real(sections, "task.temperature", 1e-3, 1e3);
    if (info->task != ALBERTI_EMBED) {
        info->labels = load_names(model, "task.labels");
        task->thresholds = read_array(sections, "task.thresholds", F64, model->outputs);
    }
    if (info->task == ALBERTI_EMBED || info->task == ALBERTI_TAG)
        require(sections, !answers_whole_texts(model), "task");
    switch (info->task) {
    case ALBERTI_CLASSIFY:
        break;
    case ALBERTI_MULTILABEL:
        task->joins_by_maximum = read_flag(sections, "task.joins_by_maximum");
        break;
    case ALBERTI_REGRESS:
        task->gives_sigmoid = read_flag(sections, "task.gives_sigmoid");
        break;
    case ALBERTI_EMBED:
        task->averages = read_flag(sections, "task.averages");
        task->normalizes = read_flag(sections, "task.normalizes");
        task->similarity = read_integer(sections, "task.similarity", COSINE, MANHATTAN);
        task->prompt = read_any_array(sections, "task.prompt", U8, &task->prompt_size);
        break;
    case ALBERTI_TAG:
        require(sections, info->texts == 1, "task.texts");
        load_tags(model);
    }
}
