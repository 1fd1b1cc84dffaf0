#include "columns.h"

#include <string.h>

// In the order of the fields of ANSWER and LABEL in columns.py.
typedef struct {
    double score, value;
    int64_t index, depth, count, top_count, tokens, unknown, truncated, windowed, uncertain;
} AnswerRow;

typedef struct {
    double score;
    int64_t index, start, end, start_byte, end_byte;
} LabelRow;

bool read_column(const TextColumn *column, bool is_pair, alberti_text *texts, size_t count) {
    int64_t bounds[2];
    if (!expect((size_t)column->offsets.len == (count + 1) * sizeof *bounds,
                "a column has the wrong length"))
        return false;
    const char *bytes = column->bytes.len ? column->bytes.buf : "";
    for (size_t i = 0; i < count; i++) {
        memcpy(bounds, (const char *)column->offsets.buf + i * sizeof *bounds, sizeof bounds);
        if (!expect(0 <= bounds[0] && bounds[0] <= bounds[1] && bounds[1] <= column->bytes.len,
                    "an offset is out of range"))
            return false;
        const char *text = bytes + bounds[0];
        const size_t size = (size_t)(bounds[1] - bounds[0]);
        if (is_pair) {
            texts[i].pair = text;
            texts[i].pair_size = size;
        } else {
            texts[i].text = text;
            texts[i].size = size;
        }
    }
    return true;
}

static PyObject *answer_rows(const alberti_answer *answers, size_t count) {
    PyObject *rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(AnswerRow)));
    if (!rows)
        return NULL;
    char *next = PyBytes_AsString(rows);
    for (size_t i = 0; i < count; i++, next += sizeof(AnswerRow)) {
        const alberti_answer *answer = &answers[i];
        const AnswerRow row = {
            .score = answer->score,
            .value = answer->value,
            .index = answer->label ? answer->index : -1,
            .depth = answer->depth,
            .count = (int64_t)answer->count,
            .top_count = (int64_t)answer->top_count,
            .tokens = (int64_t)answer->tokens,
            .unknown = (int64_t)answer->unknown_tokens,
            .truncated = answer->truncated,
            .windowed = answer->windowed,
            .uncertain = answer->uncertain,
        };
        memcpy(next, &row, sizeof row);
    }
    return rows;
}

// Every answer's `labels`, or else its `top`, end to end.
static PyObject *label_rows(const alberti_answer *answers, size_t count, bool is_top) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += is_top ? answers[i].top_count : answers[i].count;
    PyObject *rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(total * sizeof(LabelRow)));
    if (!rows)
        return NULL;
    char *next = PyBytes_AsString(rows);
    for (size_t i = 0; i < count; i++) {
        const alberti_label *labels = is_top ? answers[i].top : answers[i].labels;
        const size_t length = is_top ? answers[i].top_count : answers[i].count;
        for (size_t j = 0; j < length; j++, next += sizeof(LabelRow)) {
            const LabelRow row = {
                .score = labels[j].score,
                .index = labels[j].index,
                .start = (int64_t)labels[j].start,
                .end = (int64_t)labels[j].end,
                .start_byte = (int64_t)labels[j].start_byte,
                .end_byte = (int64_t)labels[j].end_byte,
            };
            memcpy(next, &row, sizeof row);
        }
    }
    return rows;
}

// [count, width] floats, with zeros for a text that has no answer.
static PyObject *vectors(const alberti_answer *answers, size_t count, size_t width, bool is_pair) {
    const size_t size = width * sizeof(float);
    PyObject *rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * size));
    if (!rows || size == 0)
        return rows;
    char *next = PyBytes_AsString(rows);
    for (size_t i = 0; i < count; i++, next += size) {
        const float *vector = is_pair ? answers[i].pair_embedding : answers[i].embedding;
        if (vector)
            memcpy(next, vector, size);
        else
            memset(next, 0, size);
    }
    return rows;
}

PyObject *answer_columns(const alberti_model *model, const alberti_answer *answers, size_t count,
                         bool has_pairs) {
    const size_t width = model->info.task == ALBERTI_EMBED ? model->outputs : 0;
    return Py_BuildValue("NNNNN", answer_rows(answers, count), label_rows(answers, count, false),
                         label_rows(answers, count, true), vectors(answers, count, width, false),
                         vectors(answers, count, has_pairs ? width : 0, true));
}
