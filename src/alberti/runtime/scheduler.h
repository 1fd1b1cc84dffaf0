// The scheduler takes sequences through the passes. After each one, texts that are sure of their
// answer leave, and idle tokens are dropped. engine/onnx/scheduler.py does the same in Python.

#pragma once

#include "model.h"

typedef struct {
    const alberti_model *model;
    size_t threads;
    // When tracing, no text leaves early, and a sequence's outputs are the states that the head
    // would read after every pass, [read_count, passes, H].
    bool traces;
    bool (*should_stop)(void *context); // or NULL
    void *context;
    uint64_t work; // multiplications since `should_stop` was last asked
} Schedule;

// Gives outputs and a depth to each UNANSWERED sequence from `first` on. Their ids and lengths
// must fit the model, and if it `answers_whole_texts`, each must read only its first token.
alberti_status run_sequences(Schedule *schedule, Sequence *first);
