// A sequence of tokens on its way through the model: a text, a pair, or a window of either.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UNANSWERED = -1 };

typedef struct Sequence {
    struct Sequence *next;
    size_t length, read_count; // at least 1 of each
    size_t second;             // where the second segment starts; `length` if there is none
    uint32_t *ids;             // [length], with the special tokens
    uint32_t *reads;           // [read_count], rising: the positions that the head reads
    bool is_averaged;          // whether its one read is the mean of all its tokens' states
    float *outputs;            // [read_count, C]
    int depth;                 // the passes that it took, or UNANSWERED
} Sequence;

// Returns a sequence with zeroed ids, reads, and `width` outputs for each read; or NULL.
Sequence *new_sequence(size_t length, size_t read_count, size_t width);

// Releases a sequence and all that follow it.
void release_sequences(Sequence *first);
