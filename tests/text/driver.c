// Runs the runtime's tokenizer by itself, for test_runtime_tokenizer.py.
//
//     driver BLOCK VOCABULARY_SIZE TEXTS           writes each text's tokens to stdout
//     driver BLOCK VOCABULARY_SIZE TEXTS ROUNDS    damages the block and the texts, and starves it
//
// TEXTS holds a u32 size before each text. For each text it writes, as u32, whether it is certain,
// the number of tokens, their ids and their offsets.

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "tokenizer.h"
#include "utf8.h"

typedef struct {
    char *data;
    size_t size;
} Bytes;

static size_t vocabulary_size, allowed = SIZE_MAX, refusals;

// In place of memory.c. Only one allocation fails, so that carrying on after it shows.
void *allocate(size_t bytes) {
    if (allowed--)
        return calloc(bytes ? bytes : 1, 1);
    refusals++;
    return NULL;
}

void release(void *data) {
    free(data);
}

static size_t below(size_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(state >> 33) % limit;
}

// A copy of the exact size, so that a sanitizer sees a read past its end.
static Bytes copy_of(const char *data, size_t size) {
    return (Bytes){memcpy(malloc(size ? size : 1), data, size), size};
}

static Bytes read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    assert(file && !fseek(file, 0, SEEK_END));
    Bytes bytes = {.size = (size_t)ftell(file)};
    bytes.data = malloc(bytes.size);
    rewind(file);
    assert(fread(bytes.data, 1, bytes.size, file) == bytes.size && !fclose(file));
    return bytes;
}

static Bytes next_text(Bytes texts, size_t *at) {
    uint32_t size;
    memcpy(&size, texts.data + *at, sizeof size);
    *at += sizeof size + size;
    return copy_of(texts.data + *at - size, size);
}

static const Tokenizer *load(Sections *sections, Bytes block) {
    if (!open_sections(sections, block.data, block.size))
        return NULL;
    const Tokenizer *tokenizer = load_tokenizer(sections, vocabulary_size);
    assert(!tokenizer == !is_valid(sections));
    return tokenizer;
}

// Holds it to what the rest of the runtime relies on, whatever the tables say.
static bool checked(const Tokenizer *tokenizer, Bytes text, bool with_offsets, Tokenized *result) {
    const size_t before = refusals;
    const bool has_tokens = tokenize(tokenizer, text.data, text.size, with_offsets, result);
    assert(has_tokens == (refusals == before));
    size_t characters = 0;
    for (size_t at = 0; at < text.size; characters++)
        next_character(text.data, text.size, &at);
    for (size_t i = 0; has_tokens && i < result->count; i++) {
        assert(result->ids[i] < vocabulary_size);
        if (with_offsets)
            assert(result->offsets[i].start <= result->offsets[i].end &&
                   result->offsets[i].end <= characters);
    }
    return has_tokens;
}

static void print_tokens(Bytes block, Bytes texts) {
    Sections sections;
    const Tokenizer *tokenizer = load(&sections, block);
    assert(tokenizer);
    Tokenized full = {0}, plain = {0};
    for (size_t at = 0; at < texts.size;) {
        const Bytes text = next_text(texts, &at);
        assert(checked(tokenizer, text, true, &full) && checked(tokenizer, text, false, &plain));
        assert(plain.count == full.count && !memcmp(plain.ids, full.ids, 4 * full.count));
        fwrite((uint32_t[]){full.is_certain, (uint32_t)full.count}, 4, 2, stdout);
        fwrite(full.ids, 4, full.count, stdout);
        fwrite(full.offsets, 8, full.count, stdout);
        free(text.data);
    }
    release_tokenized(&full);
    release_tokenized(&plain);
    release_sections(&sections, NULL);
}

// Each section is as likely to be hit as any other, and so is the list of them.
static void damage(Bytes block, const Bytes sound) {
    uint32_t count;
    memcpy(&count, sound.data + 12, sizeof count);
    const size_t index = below(count + 1);
    uint64_t start = 0, end = sound.size;
    if (index)
        memcpy(&start, sound.data + 24 + (index - 1) * 64 + 48, sizeof start);
    if (index < count)
        memcpy(&end, sound.data + 24 + index * 64 + 48, sizeof end);
    // A section's start holds ASCII and the special tokens, which most texts use.
    const size_t size = below(2) && end - start > 512 ? 512 : (size_t)(end - start);
    for (size_t hits = 1 + below(3); size && hits; hits--) {
        char *byte = &block.data[start + below(size)];
        *byte = (char)(below(2) ? *byte ^ 1 << below(8) : (int)below(256));
    }
}

static void fuzz(Bytes sound, Bytes texts, size_t rounds) {
    size_t at = 0, loaded = 0;
    for (size_t round = 0; round < rounds; round++) {
        const Bytes block = copy_of(sound.data, sound.size);
        if (round % 4)
            damage(block, sound);
        allowed = round % 4 ? SIZE_MAX : round / 4 % 64;
        Sections sections;
        const Tokenizer *tokenizer = load(&sections, block);
        free(block.data);
        loaded += !!tokenizer;
        Tokenized result = {0};
        for (int turn = 0; tokenizer && turn < 40; turn++, at %= texts.size) {
            const Bytes text = next_text(texts, &at);
            for (size_t hits = below(3); text.size && hits; hits--)
                text.data[below(text.size)] = (char)below(256);
            checked(tokenizer, text, below(2), &result);
            free(text.data);
        }
        release_tokenized(&result);
        release_sections(&sections, NULL);
    }
    printf("%zu %zu\n", loaded, refusals);
}

int main(int count, char **arguments) {
    const Bytes block = read_file(arguments[1]), texts = read_file(arguments[3]);
    vocabulary_size = (size_t)atoi(arguments[2]);
    if (count > 4)
        fuzz(block, texts, (size_t)atoi(arguments[4]));
    else
        print_tokens(block, texts);
    free(block.data);
    free(texts.data);
}
