// What alberti.wasm exports. Its caller sees only numbers, and text that ends with a NUL.

#include <math.h>
#include <string.h>

#include "../../runtime/alberti.h"
#include "../../runtime/buffer.h"

#define EXPORT(name) __attribute__((export_name(name)))

static alberti_error error;

// Returns why the last call gave NULL.
EXPORT("error") const char *module_error(void) {
    return error.message;
}

static void *fail(alberti_status status) {
    const char *message = alberti_explain(status);
    memcpy(error.message, message, strlen(message) + 1);
    return NULL;
}

EXPORT("allocate") void *module_allocate(size_t size) {
    void *data = allocate(size);
    return data ? data : fail(ALBERTI_NO_MEMORY);
}

EXPORT("release") void module_release(void *data) {
    release(data);
}

EXPORT("load") alberti_model *module_load(const void *bytes, size_t size) {
    return alberti_load(bytes, size, &error);
}

EXPORT("texts") int module_texts(const alberti_model *model) {
    return alberti_describe(model)->texts;
}

// Returns the label at `index`, or NULL if there are fewer.
EXPORT("label") const char *module_label(const alberti_model *model, size_t index) {
    const alberti_info *info = alberti_describe(model);
    return info->labels && index < info->outputs ? info->labels[index] : NULL;
}

static char *json_lines(const alberti_model *model, const alberti_text *texts, size_t count,
                        const alberti_answer *answers) {
    enum { USUAL_LINE = 128 };
    Buffer buffer = {0};
    size_t size = 0;
    char *lines = reserve(&buffer, count + 1, USUAL_LINE);
    for (size_t i = 0; lines && i < count;) {
        const size_t length =
            alberti_json(model, &texts[i], &answers[i], lines + size, buffer.bytes - size);
        const size_t needed = size + length + sizeof "\n";
        if (needed <= buffer.bytes) {
            memcpy(lines + size + length, "\n", sizeof "\n");
            size += length + 1;
            i++;
        } else { // The line was cut, so it is written again in a larger buffer.
            lines = reserve(&buffer, needed, 1);
        }
    }
    if (!lines)
        release(buffer.data);
    return lines;
}

// Returns a line of JSON for each text, for `release`. A `min_score` that is NaN is none.
EXPORT("predict")
char *module_predict(const alberti_model *model, const alberti_text *texts, size_t count,
                     size_t top_k, double min_score) {
    const alberti_options options = {
        .top_k = top_k, .has_min_score = !isnan(min_score), .min_score = min_score};
    alberti_answer *answers = allocate(size_mul(count, sizeof *answers));
    const alberti_status status =
        answers ? alberti_predict(model, texts, count, &options, answers) : ALBERTI_NO_MEMORY;
    char *lines = NULL;
    if (status == ALBERTI_OK) {
        lines = json_lines(model, texts, count, answers);
        alberti_free_answers(answers, count);
    }
    release(answers);
    return lines ? lines : fail(status == ALBERTI_OK ? ALBERTI_NO_MEMORY : status);
}
