// A tagger's units, as the patterns of tasks/units.py find them. The model has a table of the
// classes of characters in those patterns.

#include "inputs.h"
#include "memory.h"
#include "utf8.h"

// In the order of CHARACTER_CLASSES in engine/native/task_sections.py.
enum {
    IS_LETTER = 1 << 0,
    IS_MARK = 1 << 1,
    IS_SPACE = 1 << 2,
    IS_SYMBOL = 1 << 3,
    IS_JOINER = 1 << 4,
    IS_EMOJI = 1 << 5,
    IS_EMOJI_MARK = 1 << 6,
    IS_BREAK = 1 << 7,
    IS_NEWLINE = 1 << 8,
};

static uint16_t classes_of(const TaskSettings *task, uint32_t character) {
    size_t low = 0, high = task->range_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (task->range_starts[middle] <= character)
            low = middle;
        else
            high = middle;
    }
    return task->range_classes[low];
}

// Returns the end of the unit that starts at `at`: a run of letters, or else one character with its
// marks and any symbols that are joined to it. `classes` has a zero after the last character's.
static size_t unit_end(const uint16_t *classes, size_t at) {
    if (classes[at++] & IS_LETTER) {
        while (classes[at] & (IS_LETTER | IS_MARK))
            at++;
        return at;
    }
    while (classes[at] & IS_MARK || (classes[at] & IS_JOINER && classes[at + 1] & IS_SYMBOL))
        at += classes[at] & IS_MARK ? 1 : 2;
    return at;
}

// Any character but a newline counts as an emoji if an emoji's mark follows it, as in a keycap.
static bool is_all_emoji(const uint16_t *classes, size_t at, size_t end) {
    while (at < end) {
        const uint16_t base = classes[at++];
        const bool is_marked = at < end && classes[at] & IS_EMOJI_MARK && !(base & IS_NEWLINE);
        if (!is_marked && !(base & IS_EMOJI))
            return false;
        while (is_marked && at < end && classes[at] & IS_EMOJI_MARK)
            at++;
    }
    return true;
}

// How many of the spans start before `place`.
static size_t count_before(const Span *spans, size_t count, size_t place) {
    size_t low = 0;
    while (low < count) {
        const size_t middle = (low + count) / 2;
        if (spans[middle].start < place)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

// Gathers the tokens by the spans that they lie in. Spans that share a token become one unit.
static void group_tokens(const Tokenized *tokens, const Span *spans, size_t count, Input *input) {
    Unit *unit = NULL;
    for (size_t token = 0; token < tokens->count; token++) {
        const Span offsets = tokens->offsets[token];
        // The token overlaps the spans from `first` up to `stop`.
        size_t first = count_before(spans, count, (size_t)offsets.start + 1);
        const size_t stop = count_before(spans, count, offsets.end);
        if (first > 0 && spans[first - 1].end > offsets.start)
            first--;
        if (offsets.start == offsets.end || first >= stop)
            continue;
        if (!unit || spans[first].start >= unit->end) {
            unit = &input->units[input->unit_count++];
            *unit = (Unit){.start = spans[first].start, .first = (uint32_t)token};
        }
        unit->end = (uint32_t)max_size(unit->end, spans[stop - 1].end);
    }
}

// Splits `length` characters into spans, without the spaces between them, and returns their number.
static size_t find_spans(const uint16_t *classes, size_t length, Span *spans) {
    size_t count = 0;
    for (size_t at = 0; at < length;) {
        if (classes[at] & IS_SPACE) {
            at++;
        } else {
            const size_t end = unit_end(classes, at);
            spans[count++] = (Span){(uint32_t)at, (uint32_t)end};
            at = end;
        }
    }
    return count;
}

static void flag_units(const uint16_t *classes, Unit *units, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Unit *unit = &units[i];
        unit->is_emoji = is_all_emoji(classes, unit->start, unit->end);
        const size_t gap_start = i ? units[i - 1].end : unit->start;
        for (size_t at = gap_start; at < unit->start; at++)
            unit->after_break |= (classes[at] & IS_BREAK) != 0;
    }
}

bool find_units(const TaskSettings *task, const alberti_text *text, const Tokenized *tokens,
                Input *input) {
    uint16_t *classes = allocate(size_mul(text->size + 1, sizeof *classes));
    Span *spans = allocate(size_mul(text->size, sizeof *spans));
    input->units = allocate(size_mul(tokens->count, sizeof *input->units));
    const bool had_memory = classes && spans && input->units;
    if (had_memory) {
        size_t length = 0;
        for (size_t at = 0; at < text->size;)
            classes[length++] = classes_of(task, next_character(text->text, text->size, &at));
        group_tokens(tokens, spans, find_spans(classes, length, spans), input);
        flag_units(classes, input->units, input->unit_count);
    }
    release(classes);
    release(spans);
    return had_memory;
}
