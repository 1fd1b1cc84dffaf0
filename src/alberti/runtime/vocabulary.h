// A tokenizer's tokens, as three tries whose nodes lie in one hash table.

#pragma once

#include "sections.h"

// Added tokens, such as [MASK], are found in a text before it is split into words: some before it
// is normalised, and some after.
typedef enum { PIECES = 1, ADDED, ADDED_NORMALIZED, TRIES } Trie;

// A token's kind is its trie, and whether it takes in the white space before it or after it.
enum { TRIE_MASK = 3, STRIPS_LEFT = 4, STRIPS_RIGHT = 8 };

typedef struct {
    uint32_t parent; // 0 in an empty slot, a Trie for a first character, or else TRIES + a slot
    uint32_t code : 24;
    uint32_t kind : 8; // 0 unless a token ends here
    uint32_t id;
} Node;

typedef struct {
    Node *nodes; // [mask + 1], some of them empty
    uint32_t mask;
    int shift;              // from a hash to a slot
    bool opens[TRIES][256]; // by a character's low byte, whether a token may start with it
} Vocabulary;

// A place in a trie. A node is hashed by its characters and not by its parent's slot, so the
// processor can fetch the nodes of a whole word at once.
typedef struct {
    uint32_t node, hash;
} Cursor;

static inline Cursor root_of(Trie trie) {
    return (Cursor){trie, (uint32_t)trie << 24};
}

// Moves on by one character. If no token goes on that way, it returns an empty slot, and the
// cursor is of no more use.
static inline Node *descend(const Vocabulary *vocabulary, Cursor *cursor, uint32_t code) {
    cursor->hash = (cursor->hash + code) * 0x9E3779B1u; // Fibonacci hashing
    for (uint32_t slot = cursor->hash >> vocabulary->shift;; slot = (slot + 1) & vocabulary->mask) {
        Node *node = &vocabulary->nodes[slot];
        if ((node->parent == cursor->node && node->code == code) || !node->parent) {
            cursor->node = TRIES + slot;
            return node;
        }
    }
}

// Checks that every id is under `size`, and that of every piece under `pieces` too.
bool load_vocabulary(Vocabulary *vocabulary, Sections *sections, size_t size, size_t pieces);
