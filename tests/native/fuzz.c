// Tries the library through its public header, for test_fuzz.py. It prints what it counted.
//
//     fuzz answer MODEL              answers each input on stdin
//     fuzz starve MODEL              refuses each allocation in turn
//     fuzz damage MODEL SEED ROUNDS  damages the bytes, and answers random bytes if they still load
//
// On stdin, a \x1e ends each input, and a \x1f parts the two texts of a pair.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alberti.h"
#include "kernel.h"

enum { TEXTS = 14, MOST_BYTES = 120, HEADER = 24, ENTRY = 64 };

static long long allowed = -1; // how many allocations succeed before one fails

bool may_allocate(size_t bytes) {
    return bytes < 1 << 29 && allowed-- != 0;
}

// The other kernels take long to compile. `make test-sanitized` runs them.
size_t supported_kernels(const Kernel *found[MAX_KERNELS]) {
    extern const Kernel plain_kernel;
    found[0] = &plain_kernel;
    return 1;
}

static uint64_t state;

static size_t below(size_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(state >> 33) % limit;
}

static void check(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

// It has no spare byte, so that a read past its end is seen.
static char *copy_of(const char *bytes, size_t size) {
    return memcpy(malloc(size), bytes, size);
}

static char *read_all(FILE *file, size_t *size) {
    static char bytes[1 << 24];
    *size = fread(bytes, 1, sizeof bytes, file);
    return copy_of(bytes, *size);
}

static char *json_of(const alberti_model *model, const alberti_text *text,
                     const alberti_answer *answer) {
    const size_t length = alberti_json(model, text, answer, NULL, 0);
    char *json = malloc(length + 1);
    alberti_json(model, text, answer, json, length / 2 + 1);
    check(strlen(json) == length / 2, "JSON is not cut to its buffer");
    alberti_json(model, text, answer, json, length + 1);
    return json;
}

static char *random_text(size_t *size) {
    static const char *const parts[] = {" good",   " the", " john", "\n", "\xf0\x9f\x98\x8d",
                                        "\xcc\x81"};
    char bytes[MOST_BYTES + 8];
    *size = 0;
    for (const size_t wanted = below(3) ? below(MOST_BYTES / 3) : below(MOST_BYTES);
         *size < wanted;) {
        const char *part = parts[below(sizeof parts / sizeof *parts)];
        const size_t length = below(4) ? strlen(part) : 0;
        memcpy(bytes + *size, part, length);
        *size += length;
        if (!length)
            bytes[(*size)++] = (char)(below(8) ? below(256) : 0);
    }
    return copy_of(bytes, *size);
}

// Loads the bytes, and answers random texts with them.
static alberti_status try_model(const char *bytes, size_t size, size_t count) {
    alberti_error error;
    alberti_model *model = alberti_load(bytes, size, &error);
    check(model ? !error.status : error.status && *error.message, "a failure has no message");
    if (!model)
        return error.status;
    alberti_text texts[TEXTS] = {0};
    alberti_answer answers[TEXTS];
    const int parts = alberti_describe(model)->texts;
    for (size_t i = 0; i < count; i++) {
        texts[i].text = random_text(&texts[i].size);
        if (parts == 2 || (!parts && i % 2))
            texts[i].pair = random_text(&texts[i].pair_size);
    }
    const alberti_options options = {.top_k = 2};
    const alberti_status status = alberti_predict(model, texts, count, &options, answers);
    for (size_t i = 0; i < count; i++) {
        if (!status)
            free(json_of(model, &texts[i], &answers[i]));
        free((void *)texts[i].text);
        free((void *)texts[i].pair);
    }
    if (!status)
        alberti_free_answers(answers, count);
    alberti_free(model);
    return status;
}

static void answer(const char *bytes, size_t size) {
    alberti_model *model = alberti_load(bytes, size, NULL);
    char *input = read_all(stdin, &size);
    for (char *start = input, *end; (end = memchr(start, 0x1e, input + size - start));
         start = end + 1) {
        const char *middle = memchr(start, 0x1f, end - start);
        const alberti_text text = {start, (middle ? middle : end) - start,
                                   middle ? middle + 1 : NULL, middle ? end - middle - 1 : 0};
        alberti_answer found;
        const alberti_status status =
            alberti_predict(model, &text, 1, &(alberti_options){.top_k = 2}, &found);
        if (status) {
            printf("\"%s\"\n", alberti_explain(status));
            continue;
        }
        char *json = json_of(model, &text, &found);
        puts(found.uncertain ? "null" : json);
        free(json);
        alberti_free_answers(&found, 1);
    }
    free(input);
    alberti_free(model);
}

static void starve(const char *bytes, size_t size) {
    long long refused = 0;
    for (;; refused++) {
        state = 0;
        allowed = refused;
        const alberti_status status = try_model(bytes, size, 9);
        check(status == (allowed < 0 ? ALBERTI_NO_MEMORY : ALBERTI_OK), "a refusal went unseen");
        if (allowed >= 0)
            break;
    }
    printf("%lld\n", refused);
}

// Each section is as likely as any other, so the small ones that hold sizes and indices get most.
static void damage_once(char *bytes, const char *sound, size_t size) {
    static const double numbers[] = {0,  1,  2,   3,  4,   5,     8,
                                     64, 65, 0.5, -1, 1e9, 1e300, __builtin_nan("")};
    static const uint32_t words[] = {0, 1, 2, 3, 255, 65535, 0x7f800000, 0x7fc00000, 0xffffffff};
    static const size_t item_bytes[] = {1, 1, 2, 4, 4, 8, 4, 8};
    uint32_t sections;
    uint64_t place[2]; // the offset and the count
    memcpy(&sections, sound + 12, sizeof sections);
    const size_t entry = HEADER + below(sections) * ENTRY,
                 item = item_bytes[(int)sound[entry + 47]];
    memcpy(place, sound + entry + 48, sizeof place);
    const size_t kind = place[1] ? below(10) : 0;
    char *target = bytes + place[0] + below(place[1] ? place[1] : 1) * item;
    if (kind == 0) {
        bytes[below(8) ? entry + below(ENTRY) : below(HEADER)] ^= (char)(1 << below(8));
    } else if (kind == 1) {
        place[1] = below(2) ? below(place[1] + 2) : place[1] / 2;
        memcpy(bytes + entry + 48, place, sizeof place);
    } else if (kind == 2) {
        place[0] = below(size);
        memcpy(bytes + entry + 48, place, sizeof place);
    } else if (kind == 3) {
        memset(bytes + place[0], below(2) ? 0 : 0xff, place[1] * item);
    } else if (kind == 4) {
        target[below(item)] ^= (char)(1 << below(8));
    } else if (item == sizeof *numbers) {
        memcpy(target, &numbers[below(sizeof numbers / sizeof *numbers)], item);
    } else {
        memcpy(target, &words[below(sizeof words / sizeof *words)], item);
    }
}

static void damage(const char *sound, size_t size, int rounds) {
    int answered = 0;
    for (int round = 0; round < rounds; round++) {
        char *bytes = copy_of(sound, size);
        for (size_t times = 1 + below(3); times--;)
            damage_once(bytes, sound, size);
        answered += !try_model(bytes, size, round % 8 ? 2 : TEXTS);
        free(bytes);
        const size_t cut = below(below(2) ? size : 200);
        bytes = copy_of(sound, cut);
        check(try_model(bytes, cut, 1) == ALBERTI_DAMAGED, "a part of a model was loaded");
        free(bytes);
    }
    printf("%d\n", answered);
}

int main(int count, char **arguments) {
    FILE *file = count > 2 ? fopen(arguments[2], "rb") : NULL;
    check(file, "The model cannot be read.");
    size_t size;
    char *bytes = read_all(file, &size);
    fclose(file);
    if (!strcmp(arguments[1], "answer")) {
        answer(bytes, size);
    } else if (!strcmp(arguments[1], "starve")) {
        starve(bytes, size);
    } else {
        state = strtoull(arguments[3], NULL, 10);
        damage(bytes, size, atoi(arguments[4]));
    }
    free(bytes);
    return 0;
}
