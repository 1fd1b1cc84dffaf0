// Writes an answer as JSON, with the fields of `Answer.to_dict`, in their order.

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "model.h"
#include "utf8.h"

// As with snprintf, `length` also counts the bytes that did not fit.
typedef struct {
    char *buffer;
    size_t size, length;
} Writer;

static void put_bytes(Writer *writer, const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++, writer->length++) {
        if (writer->length + 1 < writer->size)
            writer->buffer[writer->length] = bytes[i];
    }
}

static void put_text(Writer *writer, const char *text) {
    put_bytes(writer, text, strlen(text));
}

// Returns the character's two-letter escape, or NULL if it has none.
static const char *short_escape(uint32_t character) {
    static const char *const escapes[] = {
        ['\b'] = "\\b", ['\t'] = "\\t", ['\n'] = "\\n",  ['\f'] = "\\f",
        ['\r'] = "\\r", ['"'] = "\\\"", ['\\'] = "\\\\",
    };
    return character < sizeof escapes / sizeof *escapes ? escapes[character] : NULL;
}

static void put_string(Writer *writer, const char *text, size_t size) {
    put_text(writer, "\"");
    for (size_t at = 0; at < size;) {
        const size_t start = at;
        const uint32_t character = next_character(text, size, &at);
        if (short_escape(character)) {
            put_text(writer, short_escape(character));
        } else if (character < ' ') {
            char escape[8];
            snprintf(escape, sizeof escape, "\\u%04x", (unsigned)character);
            put_text(writer, escape);
        } else if (character == REPLACEMENT_CHARACTER) { // The text's own bytes may be invalid.
            put_text(writer, "\xEF\xBF\xBD");
        } else {
            put_bytes(writer, text + start, at - start);
        }
    }
    put_text(writer, "\"");
}

static void put_count(Writer *writer, const char *before, size_t count) {
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", count);
    put_text(writer, before);
    put_text(writer, digits);
}

// Writes enough digits to read back as the same number. As in Python, a whole number gets ".0".
static void put_number(Writer *writer, const char *before, double number) {
    put_text(writer, before);
    if (!isfinite(number)) {
        put_text(writer, isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
        return;
    }
    char digits[40];
    snprintf(digits, sizeof digits, "%.17g", number);
    bool is_whole = true;
    for (const char *at = digits; *at; at++) {
        const bool is_digit = *at >= '0' && *at <= '9';
        // Anything else is the locale's decimal mark, which may be a comma or take several bytes.
        if (is_digit || *at == '-' || *at == '+' || *at == 'e')
            put_bytes(writer, at, 1);
        else if (is_whole)
            put_text(writer, ".");
        is_whole &= is_digit || *at == '-';
    }
    if (is_whole)
        put_text(writer, ".0");
}

// Writes a list of scored labels or, given the `text` in which they lie, of entities.
static void put_labels(Writer *writer, const char *before, const alberti_label *labels,
                       size_t count, const alberti_text *text) {
    put_text(writer, before);
    put_text(writer, "[");
    for (size_t i = 0; i < count; i++) {
        const alberti_label *label = &labels[i];
        put_text(writer, i ? ", {" : "{");
        if (text) {
            put_text(writer, "\"text\": ");
            put_string(writer, text->text + label->start_byte, label->end_byte - label->start_byte);
            put_text(writer, ", ");
        }
        put_text(writer, "\"label\": ");
        put_string(writer, label->label, strlen(label->label));
        if (text) {
            put_count(writer, ", \"start\": ", label->start);
            put_count(writer, ", \"end\": ", label->end);
        }
        put_number(writer, ", \"score\": ", label->score);
        put_text(writer, "}");
    }
    put_text(writer, "]");
}

static void put_vector(Writer *writer, const char *before, const float *vector, size_t width) {
    put_text(writer, before);
    put_text(writer, "[");
    for (size_t i = 0; i < width; i++)
        put_number(writer, i ? ", " : "", vector[i]);
    put_text(writer, "]");
}

size_t alberti_json(const alberti_model *model, const alberti_text *text,
                    const alberti_answer *answer, char *buffer, size_t size) {
    Writer *writer = &(Writer){buffer, size, 0};
    switch (model->info.task) {
    case ALBERTI_CLASSIFY:
        put_text(writer, "{\"label\": ");
        if (answer->label)
            put_string(writer, answer->label, strlen(answer->label));
        else
            put_text(writer, "null");
        put_number(writer, ", \"score\": ", answer->score);
        break;
    case ALBERTI_MULTILABEL:
        put_labels(writer, "{\"labels\": ", answer->labels, answer->count, NULL);
        break;
    case ALBERTI_REGRESS:
        put_number(writer, "{\"value\": ", answer->value);
        if (model->task.gives_sigmoid)
            put_number(writer, ", \"score\": ", answer->score);
        break;
    case ALBERTI_EMBED:
        put_vector(writer, "{\"embedding\": ", answer->embedding,
                   answer->embedding ? model->outputs : 0);
        if (answer->pair_embedding) {
            put_vector(writer, ", \"pair_embedding\": ", answer->pair_embedding, model->outputs);
            put_number(writer, ", \"similarity\": ", answer->score);
        }
        break;
    case ALBERTI_TAG:
        put_labels(writer, "{\"entities\": ", answer->labels, answer->count, text);
    }
    if (answer->top)
        put_labels(writer, ", \"top\": ", answer->top, answer->top_count, NULL);
    if (answer->depth >= 0)
        put_count(writer, ", \"depth\": ", (size_t)answer->depth);
    put_text(writer, "}");
    if (size)
        buffer[min_size(writer->length, size - 1)] = '\0';
    return writer->length;
}
