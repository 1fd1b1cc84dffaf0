#include "sequence.h"

#include "memory.h"

Sequence *new_sequence(size_t length, size_t read_count, size_t width) {
    const uint64_t words = length + (uint64_t)read_count * (1 + width);
    Sequence *sequence =
        words < SIZE_MAX / 8 ? allocate(sizeof *sequence + (size_t)words * sizeof(float)) : NULL;
    if (sequence) {
        uint32_t *ids = (uint32_t *)(sequence + 1);
        *sequence = (Sequence){
            .length = length,
            .read_count = read_count,
            .second = length,
            .ids = ids,
            .reads = ids + length,
            .outputs = (float *)(ids + length + read_count),
            .depth = UNANSWERED,
        };
    }
    return sequence;
}

void release_sequences(Sequence *first) {
    while (first) {
        Sequence *next = first->next;
        release(first);
        first = next;
    }
}
