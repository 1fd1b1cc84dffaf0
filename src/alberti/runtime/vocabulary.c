#include "vocabulary.h"

#include "utf8.h"

enum { MAX_BYTES = 1 << 28 }; // so that a slot's number always fits in a node

typedef struct {
    const char *text; // the tokens in UTF-8, with a NUL after each
    size_t size, count;
    const uint32_t *ids;
    const uint8_t *kinds;
} Tokens;

// Returns false if they would fill more than three quarters of the slots. Of two tokens that are
// spelt alike, the later one counts.
static bool insert_tokens(Vocabulary *vocabulary, const Tokens *tokens) {
    size_t at = 0, spare = vocabulary->mask / 4 * 3;
    for (size_t index = 0; index < tokens->count; index++, at++) {
        const Trie trie = tokens->kinds[index] & TRIE_MASK;
        Cursor cursor = root_of(trie);
        Node *node = NULL;
        while (tokens->text[at]) {
            const uint32_t code = next_character(tokens->text, tokens->size, &at);
            const uint32_t parent = cursor.node;
            vocabulary->opens[trie][code % 256] |= parent == trie;
            node = descend(vocabulary, &cursor, code);
            if (node->parent)
                continue;
            if (spare == 0)
                return false;
            spare--;
            *node = (Node){.parent = parent, .code = code};
        }
        if (node) {
            node->kind = tokens->kinds[index];
            node->id = tokens->ids[index];
        }
    }
    return true;
}

bool load_vocabulary(Vocabulary *vocabulary, Sections *sections, size_t size, size_t pieces) {
    Tokens tokens;
    tokens.text = read_any_array(sections, "tokenizer.tokens", U8, &tokens.size);
    tokens.ids = read_any_array(sections, "tokenizer.ids", U32, &tokens.count);
    tokens.kinds = read_array(sections, "tokenizer.kinds", U8, tokens.count);
    if (!is_valid(sections))
        return false;
    size_t ends = 0;
    for (size_t at = 0; at < tokens.size; at++)
        ends += !tokens.text[at];
    bool fits = ends == tokens.count && tokens.size < MAX_BYTES;
    for (size_t index = 0; index < tokens.count; index++) {
        const Trie trie = tokens.kinds[index] & TRIE_MASK;
        const uint32_t id = tokens.ids[index];
        fits &= trie && id < size && (trie != PIECES || id < pieces);
    }
    if (!require(sections, fits, "the tokenizer's vocabulary"))
        return false;

    // Tokens share their starts, so there are usually only two or three nodes for each. If the
    // table is too small after all, it is doubled.
    int bits = 4;
    while (((size_t)1 << bits) < 4 * tokens.count)
        bits++;
    const Allocation *mark = sections->allocations;
    for (;; bits++) {
        vocabulary->mask = ((uint32_t)1 << bits) - 1;
        vocabulary->shift = 32 - bits;
        vocabulary->nodes = allocate_owned(sections, (size_t)1 << bits, sizeof(Node));
        if (!vocabulary->nodes || insert_tokens(vocabulary, &tokens))
            return is_valid(sections);
        release_sections(sections, mark);
    }
}
