#include "embed.h"

#include <string.h>

void embed(const Kernel *kernel, const Embeddings *tables, const Tokens *tokens, Rows out) {
    const size_t width = tables->norm.width;
    for (size_t token = 0; token < tokens->count; token++) {
        const size_t id = tokens->ids[token];
        float *x = row_at(out, token);
        if (tables->floats) {
            memcpy(x, tables->floats + id * width, width * sizeof *x);
        } else {
            const int8_t *levels = tables->levels + id * width;
            const float scale = tables->scales[id];
            for (size_t i = 0; i < width; i++)
                x[i] = levels[i] * scale;
        }
        const float *segment = tables->segments + tokens->segments[token] * width;
        const float *position = tables->positions + tokens->positions[token] * width;
        for (size_t i = 0; i < width; i++)
            x[i] = x[i] + segment[i] + position[i];
        kernel->normalize(&tables->norm, out, (Range){token, token + 1});
    }
}

void average_texts(Rows x, size_t width, const size_t *starts, size_t texts, Rows out) {
    for (size_t text = 0; text < texts; text++) {
        float *mean = memset(row_at(out, text), 0, width * sizeof *mean);
        for (size_t row = starts[text]; row < starts[text + 1]; row++) {
            const float *state = row_at(x, row);
            for (size_t i = 0; i < width; i++)
                mean[i] += state[i];
        }
        const float length = (float)(starts[text + 1] - starts[text]);
        for (size_t i = 0; i < width; i++)
            mean[i] /= length;
    }
}
