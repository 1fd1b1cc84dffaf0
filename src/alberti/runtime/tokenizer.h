// WordPiece and Unigram: from UTF-8 to the ids and offsets of Python's `Tokenizer.pieces`, without
// special tokens. text/tables.py writes the sections, whose names start with "tokenizer.".

#pragma once

#include "buffer.h"
#include "sections.h"

typedef struct Tokenizer Tokenizer;

// The characters that a token came from, in code points of the text.
typedef struct {
    uint32_t start, end;
} Span;

// Start with all zeros, and use it for text after text, on one thread at a time. Each text
// replaces the results of the last.
typedef struct {
    size_t count;
    uint32_t *ids; // [count]
    Span *offsets; // [count], if they were asked for
    // False if the text has a character that the tables do not cover, or a rare sequence of marks
    // or control characters. The tokens are then valid, but may not be those of `tokenizers`.
    bool is_certain;
    Buffer buffers[6]; // the memory behind the results and the work
} Tokenized;

// Every id that it gives is under `vocabulary_size`. It lasts as long as what `sections` owns, and
// any number of threads may use it. On failure it returns NULL, and `sections` has the error.
const Tokenizer *load_tokenizer(Sections *sections, size_t vocabulary_size);

// Whether a text that is cut keeps its end, and not its start.
bool truncates_left(const Tokenizer *tokenizer);

// Takes time in proportion to `size`. Returns false only for want of memory.
bool tokenize(const Tokenizer *tokenizer, const char *text, size_t size, bool with_offsets,
              Tokenized *result);

// Frees its buffers, and leaves it all zeros.
void release_tokenized(Tokenized *result);
