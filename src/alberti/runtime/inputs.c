#include "inputs.h"

#include <string.h>

#include "memory.h"

// Some neighbouring tokens of a text.
typedef struct {
    const uint32_t *ids;
    size_t count;
} Part;

// How many windows of `room` tokens cover `length`, at most `stride` apart.
static size_t window_count(size_t length, size_t room, size_t stride) {
    return length <= room ? 1 : 1 + ceil_div(length - room, max_size(1, stride));
}

// Windows are evenly spaced and all full, so the last is never a scrap without context.
static size_t window_start(size_t length, size_t room, size_t index, size_t count) {
    return index ? (size_t)((uint64_t)(length - room) * index / (count - 1)) : 0;
}

static Part window(const Tokenized *tokens, size_t room, size_t index, size_t count) {
    const size_t size = min_size(room, tokens->count);
    if (size == 0)
        return (Part){0};
    return (Part){tokens->ids + window_start(tokens->count, size, index, count), size};
}

static uint32_t *copy_part(uint32_t *ids, Part part) {
    if (part.count)
        memcpy(ids, part.ids, part.count * sizeof *ids);
    return ids + part.count;
}

// Appends `[CLS] first [SEP]`, or the same for a pair.
static Sequence *add_sequence(const alberti_model *model, Input *input, Part first,
                              const Part *second, size_t read_count) {
    const TaskSettings *task = &model->task;
    const size_t length = first.count + 2 + (second ? task->separators + second->count : 0);
    Sequence *sequence = new_sequence(length, read_count, model->outputs);
    if (!sequence)
        return NULL;
    sequence->ids[0] = task->cls;
    uint32_t *ids = copy_part(sequence->ids + 1, first);
    if (second) {
        for (size_t i = 0; i < task->separators; i++)
            *ids++ = task->sep;
        if (task->has_segments)
            sequence->second = (size_t)(ids - sequence->ids);
        ids = copy_part(ids, *second);
    }
    *ids = task->sep;
    sequence->is_averaged = task->averages;
    if (input->last)
        input->last->next = sequence;
    else
        input->first = sequence;
    input->last = sequence;
    input->count++;
    return sequence;
}

// Returns which of a text's `count` windows to run, and marks the answer truncated or windowed.
static Range windows_read(const TaskSettings *task, size_t count, alberti_answer *answer) {
    answer->truncated |= count > 1 && task->truncate;
    answer->windowed |= count > 1 && !task->truncate;
    if (!task->truncate)
        return (Range){0, count};
    return truncates_left(task->tokenizer) ? (Range){count - 1, count} : (Range){0, 1};
}

// Both texts advance together, so a short one is repeated beside each part of a long one.
static bool add_windows(const alberti_model *model, const Tokenized *first, const Tokenized *second,
                        Input *input, alberti_answer *answer) {
    const TaskSettings *task = &model->task;
    const size_t room = task->max_length - 2 - (second ? task->separators : 0);
    const size_t a = first->count, b = second ? second->count : 0;
    // If the two do not fit, the longer text is shortened first.
    size_t kept_a = a;
    if (a + b > room) {
        const size_t kept_of_shorter = min_size(min_size(a, b), room / 2);
        kept_a = a > b ? room - kept_of_shorter : kept_of_shorter;
    }
    const size_t kept_b = min_size(b, room - kept_a);
    const size_t count = max_size(window_count(a, kept_a, kept_a), window_count(b, kept_b, kept_b));
    const Range read = windows_read(task, count, answer);
    for (size_t index = read.begin; index < read.end; index++) {
        const Part part_a = window(first, kept_a, index, count);
        const Part part_b = second ? window(second, kept_b, index, count) : (Part){0};
        if (!add_sequence(model, input, part_a, second ? &part_b : NULL, 1))
            return false;
    }
    return true;
}

static void drop_units_before(Input *input, size_t token) {
    size_t dropped = 0;
    while (dropped < input->unit_count && input->units[dropped].first < token)
        dropped++;
    input->unit_count -= dropped;
    if (dropped)
        memmove(input->units, input->units + dropped, input->unit_count * sizeof *input->units);
}

// Windows overlap, and a unit is read in the one that gives it context on both sides.
static bool add_tagged_windows(const alberti_model *model, const Tokenized *tokens, Input *input,
                               alberti_answer *answer) {
    const size_t room = model->task.max_length - 2, length = tokens->count;
    const size_t count = window_count(length, room, room * 3 / 4);
    const Range read = windows_read(&model->task, count, answer);
    drop_units_before(input, window_start(length, room, read.begin, count));
    size_t unit = 0;
    for (size_t index = read.begin; index < read.end; index++) {
        const size_t start = window_start(length, room, index, count), first_unit = unit;
        const size_t end = start + room;
        const size_t next_start =
            index + 1 < read.end ? window_start(length, room, index + 1, count) : end;
        const size_t middle_of_overlap = (next_start + end) / 2;
        while (unit < input->unit_count && input->units[unit].first < middle_of_overlap)
            unit++;
        if (unit == first_unit)
            continue;
        Sequence *sequence =
            add_sequence(model, input, window(tokens, room, index, count), NULL, unit - first_unit);
        if (!sequence)
            return false;
        for (size_t i = first_unit; i < unit; i++) // [CLS] comes before the window.
            sequence->reads[i - first_unit] = (uint32_t)(1 + input->units[i].first - start);
    }
    input->unit_count = unit;
    // A text without units still gets one sequence, since every input has at least one.
    return input->count > 0 || add_sequence(model, input, (Part){0}, NULL, 1);
}

static bool read_tokens(const alberti_model *model, const char *text, size_t size,
                        Tokenized *tokens, alberti_answer *answer) {
    const TaskSettings *task = &model->task;
    char *prompted = NULL;
    if (task->prompt_size) {
        prompted = allocate(task->prompt_size + size);
        if (!prompted)
            return false;
        memcpy(prompted, task->prompt, task->prompt_size);
        if (size)
            memcpy(prompted + task->prompt_size, text, size);
    }
    const bool had_memory =
        tokenize(task->tokenizer, prompted ? prompted : text, task->prompt_size + size,
                 model->info.task == ALBERTI_TAG, tokens);
    release(prompted);
    if (!had_memory)
        return false;
    for (size_t i = 0; i < tokens->count; i++)
        answer->unknown_tokens += tokens->ids[i] == task->unknown;
    answer->uncertain |= !tokens->is_certain;
    return true;
}

bool read_input(const alberti_model *model, const alberti_text *text, Tokenized tokens[2],
                Input *input, alberti_answer *answer) {
    Tokenized *first = &tokens[0], *second = text->pair ? &tokens[1] : NULL;
    if (!read_tokens(model, text->text, text->size, first, answer) ||
        (second && !read_tokens(model, text->pair, text->pair_size, second, answer)))
        return false;
    if (model->info.task == ALBERTI_TAG)
        return find_units(&model->task, text, first, input) &&
               add_tagged_windows(model, first, input, answer);
    if (model->info.task != ALBERTI_EMBED)
        return add_windows(model, first, second, input, answer);
    // The two texts of a pair are embedded apart.
    if (!add_windows(model, first, NULL, input, answer))
        return false;
    input->first_count = input->count;
    return !second || add_windows(model, second, NULL, input, answer);
}

void release_input(Input *input) {
    if (input->last) // A batch links it to the next input's sequences.
        input->last->next = NULL;
    release_sequences(input->first);
    release(input->units);
    *input = (Input){0};
}
