// Turns a text or a pair into sequences, with the templates, windows and truncation of tasks/.

#pragma once

#include "model.h"

// What a tagger tags: a run of letters, one Chinese character or one symbol.
typedef struct {
    uint32_t start, end; // in code points
    uint32_t first;      // its first token
    bool is_emoji;
    bool after_break; // whether it follows a line break, which the model cannot see
} Unit;

// One input, as a list of sequences: one for each of its windows.
typedef struct {
    Sequence *first, *last;
    size_t count;       // of its sequences
    size_t first_count; // for an embedding, how many of them belong to the first text
    size_t unit_count;
    Unit *units; // for tags: one for each read
} Input;

// Fills a zeroed `input`, and the answer's fields that say how the text was read. `tokens` is room
// for the two texts. Returns false if memory ran out.
bool read_input(const alberti_model *model, const alberti_text *text, Tokenized tokens[2],
                Input *input, alberti_answer *answer);

// Frees what the input holds, and leaves it zeroed.
void release_input(Input *input);

// Fills the input's units. Returns false if memory ran out.
bool find_units(const TaskSettings *task, const alberti_text *text, const Tokenized *tokens,
                Input *input);
