// What a tokenizer does to each character, by a table that text/characters.py gets from the real
// one. Only the rules that look at a neighbour are code.

#pragma once

#include "buffer.h"
#include "sections.h"

// An entry of the table is these flags, and above them the place of the character's normal form.
enum {
    UNCERTAIN = 1 << 0,   // The table does not settle a text that has it.
    COMPOSES = 1 << 1,    // It may become one character with the letter before it.
    SEPARATES = 1 << 2,   // It ends a word, and is dropped.
    ALONE = 1 << 3,       // It is a word by itself.
    STRIPPED = 1 << 4,    // It is white space to `tokenizers`.
    SPACE = 1 << 5,       // It is white space to Python.
    INVISIBLE = 1 << 6,   // No token's offsets start with it.
    BLANK_FIRST = 1 << 7, // At the start of a line, it reads as a space.
    BACKTICK = 1 << 8,    // Two of these read as a double quote.
    APOSTROPHE = 1 << 9,  // So do two of these.
    MAPPED = 1 << 10,     // SentencePiece's map changes it.
    CLINGS = 1 << 11,     // It may be in one grapheme cluster with the character before it.
    FLAG_BITS = 12,
    PAGE_CODES = 256,
};

typedef struct {
    const uint16_t *pages;   // [CODE_POINTS / PAGE_CODES], indices into `entries`
    const uint32_t *entries; // [pages in use, PAGE_CODES]
    const uint32_t *forms;   // normal forms, end to end; one at place 0 is the character itself
    const uint64_t *pairs;   // a letter, a mark and the two as one, in 21 bits each; sorted
    size_t pair_count;
    bool strips_end;   // whether white space at the end is dropped
    uint32_t squeezed; // what a run of spaces becomes, or 0 if it stays
} Characters;

typedef struct {
    uint32_t code;
    uint32_t origin; // the index of the composed character that it came from
} Character;

// A stretch of characters. Its `at` is NULL if memory ran out.
typedef struct {
    Character *at;
    size_t count;
} Run;

static inline uint32_t entry_of(const Characters *table, uint32_t code) {
    return table->entries[table->pages[code / PAGE_CODES] * PAGE_CODES + code % PAGE_CODES];
}

bool load_characters(Characters *table, Sections *sections);

// Decodes a text, with each letter and its accents as one character. Unless `places` is NULL, it
// gets the code point at which each character starts, and then the end. Both need room for `size`
// + 1 items.
size_t compose_text(const Characters *table, const char *text, size_t size, Character *letters,
                    uint32_t *places, bool *is_certain);

// Normalises the letters into `buffer`. One spare character lies before the result.
Run normalize_text(const Characters *table, Run letters, Buffer *buffer, bool *is_certain);
