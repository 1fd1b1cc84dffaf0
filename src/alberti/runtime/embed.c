#include "embed.h"

#include <string.h>

void embed(const Kernel *kernel, const Embeddings *tables, const Sequence *sequence, Rows out) {
    const size_t width = tables->norm.width;
    for (size_t token = 0; token < sequence->length; token++) {
        const size_t id = sequence->ids[token];
        const bool is_second = token >= sequence->second && tables->segment_count > 1;
        const float *segment = tables->segments + is_second * width;
        const float *position = tables->positions + token * width;
        float *restrict x = row_at(out, token);
        if (tables->floats) {
            const float *word = tables->floats + id * width;
            for (size_t i = 0; i < width; i++)
                x[i] = word[i] + segment[i] + position[i];
        } else {
            const int8_t *levels = tables->levels + id * width;
            const float scale = tables->scales[id];
            for (size_t i = 0; i < width; i++)
                x[i] = levels[i] * scale + segment[i] + position[i];
        }
        kernel->normalize(&tables->norm, out, (Range){token, token + 1});
    }
}

void average_rows(Rows x, Range rows, size_t width, float *restrict mean) {
    memset(mean, 0, width * sizeof *mean);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *state = row_at(x, row);
        for (size_t i = 0; i < width; i++)
            mean[i] += state[i];
    }
    const float length = (float)(rows.end - rows.begin);
    for (size_t i = 0; i < width; i++)
        mean[i] /= length;
}
