#include "exits.h"

#include <math.h>
#include <string.h>

#include "linear.h"
#include "memory.h"

static bool apply(Product product, size_t rows, size_t threads) {
    return run_linear(product, rows, NULL, useful_threads(threads, product.layer, rows));
}

bool run_head(const alberti_model *model, size_t depth, Rows states, size_t count, Rows outputs,
              size_t threads) {
    if (model->pooler) {
        const size_t width = model->pooler->outputs;
        const Rows pooled = {scratch(POOLED, size_mul(count, width * sizeof(float))), width};
        const Product product = {.layer = model->pooler,
                                 .in = states,
                                 .activation = model->pooler_activation,
                                 .out = pooled};
        if (!pooled.data || !apply(product, count, threads))
            return false;
        if (model->pooler_has_tanh) {
            for (size_t i = 0; i < count * width; i++)
                pooled.data[i] = tanhf(pooled.data[i]);
        }
        if (model->head_norm.weight)
            model->kernel->normalize(&model->head_norm, pooled, (Range){0, count});
        states = pooled;
    }
    const Linear *output = model->passes[depth - 1].output;
    if (output)
        return apply((Product){.layer = output, .in = states, .out = outputs}, count, threads);
    for (size_t row = 0; row < count; row++)
        memcpy(row_at(outputs, row), row_at(states, row), model->outputs * sizeof(float));
    return true;
}

// The probability of the likeliest class: the largest value of the softmax.
static float class_confidence(const float *logits, size_t count) {
    float largest = logits[0], sum = 0;
    for (size_t i = 1; i < count; i++)
        largest = logits[i] > largest ? logits[i] : largest;
    for (size_t i = 0; i < count; i++)
        sum += expf(logits[i] - largest);
    return 1 / sum;
}

// The probability of the likeliest set of labels: the product of sigmoid(|logit|) over all labels.
static float set_confidence(const float *logits, size_t count) {
    double denominator = 1;
    for (size_t i = 0; i < count; i++)
        denominator *= 1 + (double)expf(-fabsf(logits[i]));
    return (float)(1 / denominator);
}

// The probability of the sequence's likeliest class, set of labels or run of tags.
static float confidence(const alberti_model *model, const Sequence *sequence) {
    float product = 1;
    for (size_t read = 0; read < sequence->read_count; read++) {
        const float *logits = sequence->outputs + read * model->outputs;
        product *= model->multilabel ? set_confidence(logits, model->outputs)
                                     : class_confidence(logits, model->outputs);
    }
    return product;
}

void try_exit(const alberti_model *model, Sequence *sequence, size_t depth, float threshold) {
    if (model->exit_floors) {
        size_t best = 0;
        for (size_t i = 1; i < model->outputs; i++)
            best = sequence->outputs[i] > sequence->outputs[best] ? i : best;
        if (model->exit_floors[best] > threshold)
            threshold = model->exit_floors[best];
    }
    if (confidence(model, sequence) >= threshold) {
        sequence->depth = (int)depth;
        for (size_t i = 0; i < sequence->read_count * model->outputs; i++)
            sequence->outputs[i] /= model->exit_temperature;
    }
}
