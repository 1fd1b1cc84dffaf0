// One Transformer block over packed texts. Its caller has checked every shape and index.

#pragma once

#include "kernel.h"

// B texts, and the R of their T tokens whose results are wanted.
typedef struct {
    size_t count;
    const size_t *token_starts; // [B + 1]
    const size_t *row_starts;   // [B + 1]: where each text's wanted rows start in `rows`
    const size_t *rows;         // [R], rising
} Texts;

// A block runs in two halves, and a caller may ask for either or both. Attention needs all the
// tokens of a text. The rest, which is attention's output layer and the FFN, takes each row alone.
typedef struct {
    const Attention *attention;
    const Ffn *ffn;
    Texts texts;
    Rows x;          // [T, H]
    Rows context;    // [R, A], between the halves; it needs no data if both of them run
    float *received; // [T]: the attention that each token gets; or NULL
    Rows out;        // [R, H]
    bool runs_attention, runs_ffn;
} Block;

// Returns false if memory ran out.
bool run_block(const Block *block, size_t threads);
