// clang-format off
//go:build ignore
// clang-format on

// Reads a text a line, and prints an answer a line in JSON:
//
//     cc -O2 *.c -lm -pthread && ./a.out model.alberti
//
// If the model takes pairs, a tab parts them. A model from elsewhere, such as a reranker, does not
// say what it takes, so add --pairs for it. The mark above keeps this file out of a Go build.

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alberti.h"

#if defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#else
#include <sys/mman.h>
#endif

typedef struct {
    char *data;
    size_t size, room;
} Bytes;

static void fail(const char *place, const char *message) {
    fprintf(stderr, "%s: %s\n", place, message);
    exit(2);
}

static void reserve(Bytes *bytes, size_t room) {
    if (room <= bytes->room)
        return;
    bytes->room = 2 * room;
    bytes->data = realloc(bytes->data, bytes->room);
    if (!bytes->data)
        fail("Error", alberti_explain(ALBERTI_NO_MEMORY));
}

static alberti_model *load_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file || getc(file) == EOF) // A folder may open, but it cannot be read.
        fail(path, file && feof(file) ? "It is empty." : strerror(errno));
    const long size = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
    if (size < 0)
        fail(path, strerror(errno));
    alberti_error error;
#if defined(_WIN32)
    void *bytes = malloc(size);
    rewind(file);
    if (!bytes || !fread(bytes, size, 1, file))
        fail(path, strerror(errno));
    alberti_model *model = alberti_load(bytes, size, &error);
    free(bytes);
#else
    // The file is mapped, since reading it would take a third of the time to the first answer.
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    if (bytes == MAP_FAILED)
        fail(path, strerror(errno));
    alberti_model *model = alberti_load(bytes, size, &error);
    munmap(bytes, size);
#endif
    fclose(file);
    if (!model)
        fail(path, error.message);
    return model;
}

// Returns false at the end of the input. The line has no line break.
static bool read_line(Bytes *line) {
    int byte;
    for (line->size = 0; (byte = getchar()) != EOF && byte != '\n';) {
        reserve(line, line->size + 1);
        line->data[line->size++] = (char)byte;
    }
    if (byte == EOF && !line->size)
        return false;
    if (line->size && line->data[line->size - 1] == '\r')
        line->size--;
    return true;
}

int main(int argc, char **argv) {
    const bool asks_for_pairs = argc == 3 && strcmp(argv[2], "--pairs") == 0;
    if (argc != 2 && !asks_for_pairs)
        fail("Usage", "./a.out model.alberti [--pairs] < texts.txt");
#if defined(_WIN32)
    _setmode(_fileno(stdin), _O_BINARY); // Otherwise a Ctrl-Z in a text would end the input.
#endif
    alberti_model *model = load_file(argv[1]);
    Bytes line = {0}, json = {0};
    reserve(&line, 1);
    while (read_line(&line)) {
        alberti_text text = {.text = line.data, .size = line.size};
        if (asks_for_pairs || alberti_describe(model)->texts == 2) {
            const char *tab = memchr(line.data, '\t', line.size);
            if (!tab)
                fail("stdin", "This model takes two texts on each line. Put a tab between them.");
            text.size = (size_t)(tab - line.data);
            text.pair = tab + 1;
            text.pair_size = line.size - text.size - 1;
        }
        alberti_answer answer;
        const alberti_status status = alberti_predict(model, &text, 1, NULL, &answer);
        if (status != ALBERTI_OK)
            fail("stdin", alberti_explain(status));
        reserve(&json, alberti_json(model, &text, &answer, NULL, 0) + 1);
        alberti_json(model, &text, &answer, json.data, json.room);
        alberti_free_answers(&answer, 1);
        puts(json.data);
        fflush(stdout);
    }
    free(line.data);
    free(json.data);
    alberti_free(model);
    return 0;
}
