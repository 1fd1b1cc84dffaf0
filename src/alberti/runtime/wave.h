// A wave is a batch of packed sequences that go through the passes together. These functions choose
// which of its rows go on after each pass.

#pragma once

#include "pool.h"
#include "scheduler.h"

enum { TEXTS_PER_SLICE = 12 }; // Threads share the work between blocks in slices of a wave.

// The B sequences that go through the passes together, with the T tokens that they have left.
typedef struct {
    Schedule *schedule;
    const alberti_model *model;
    size_t depth, count;
    Sequence **sequences; // [B]
    size_t *starts;       // [B + 1]: where each one's rows start in `x`
    size_t *next_starts;  // [B + 1]: the same in `next`, and in `rows`
    size_t *rows;         // [up to T]: the rows of `x` that the next step wants
    size_t *identity;     // [T + 1]: 0, 1, ..., T, for a block that wants every row
    float *ranks;         // [T]: each token's importance, by which tokens are dropped
    Rows x, next;         // [T, H]: the hidden states, and where the next step writes
    Rows context;         // [T, A], while a pass is paused
} Wave;

// All of a text's rows, those that the head reads, or those that token dropping keeps.
typedef enum { ALL_ROWS, READ_ROWS, KEPT_ROWS } Wanted;

static inline size_t token_count(const Wave *wave) {
    return wave->starts[wave->count];
}

static inline const Pass *current_pass(const Wave *wave) {
    return &wave->model->passes[wave->depth - 1];
}

static inline bool is_last_pass(const Wave *wave) {
    return wave->depth == wave->model->pass_count;
}

Range slice_of(const Wave *wave, size_t slice);
bool for_each_slice(const Wave *wave, LoopBody *body, const void *context);

// Exchanges `x` and `next`.
void swap_states(Wave *wave);

// Makes `next` and `next_starts` the current states and starts.
void advance(Wave *wave);

// Fills `ranks` by the learned score of the current pass.
void rank_tokens(const Wave *wave);

// Fills `rows` and `next_starts`. A text that has left wants no rows.
void choose_rows(const Wave *wave, Wanted wanted);

// Copies the chosen rows of `from` to the first rows of `to`.
void gather_rows(const Wave *wave, Rows from, Rows to);

// Forgets the texts that have left, and closes the gaps that their rows leave.
void drop_answered(Wave *wave);
