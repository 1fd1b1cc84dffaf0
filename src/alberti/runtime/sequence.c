#include "sequence.h"

#include "memory.h"

// The sequence and its three arrays of 4-byte items lie in one allocation.
Sequence *new_sequence(size_t length, size_t read_count, size_t width) {
    const uint64_t items = length + (uint64_t)read_count * (1 + width);
    if (items >= TOO_LARGE / sizeof(float))
        return NULL;
    Sequence *sequence = allocate(sizeof *sequence + (size_t)items * sizeof(float));
    if (!sequence)
        return NULL;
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
    return sequence;
}

void release_sequences(Sequence *first) {
    while (first) {
        Sequence *next = first->next;
        release(first);
        first = next;
    }
}
