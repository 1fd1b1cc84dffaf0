// A model's bytes: a flat, versioned container of named, typed arrays. engine/native/sections.py
// writes it. All numbers are little-endian.
//
//     header    "ALBERTI\0", u32 version, u32 number of sections, u64 size of the whole
//     entries   char name[47] padded with NULs, u8 type, u64 offset, u64 count; sorted by name
//     arrays
//
// The first check that fails is noted in `error`. Every later call then does nothing and returns
// NULL or false, so a loader can read several sections and test once.

#pragma once

#include <stdint.h>

#include "alberti.h"

typedef enum { U8, I8, U16, I32, U32, U64, F32, F64, SECTION_TYPES } SectionType;

// A count that is ANY takes the value that the section has.
#define ANY SIZE_MAX

typedef struct {
    const uint8_t *bytes; // They are valid only while the model loads.
    size_t size, count;
    alberti_error error;
    struct Owned *owned; // what `section` and `own` have given out, the latest first
} Sections;

// Checks the header, and that every array lies within the bytes.
bool open_sections(Sections *sections, const void *bytes, size_t size);

// Frees all that was given out since `owned` was `mark`. With NULL, that is everything.
void release_sections(Sections *sections, const struct Owned *mark);

bool has_section(const Sections *sections, const char *name);

// An aligned copy of an array, which lasts as long as the model. It fails unless the array has
// this type and `*count` items. Its contents are still to be checked.
const void *section(Sections *sections, const char *name, SectionType type, size_t *count);

// A setting is a section of one F64. These give `least` unless it is from `least` to `most`.
double real_number(Sections *sections, const char *name, double least, double most);
size_t whole_number(Sections *sections, const char *name, size_t least, size_t most);
bool is_set(Sections *sections, const char *name);

// Zeroed room for `count` items, which lasts as long as the model.
void *own(Sections *sections, size_t count, size_t item_size);

// Unless `condition` holds, the model is damaged in `what`. Returns whether all is sound so far.
bool require(Sections *sections, bool condition, const char *what);

// Notes a failure, if it is the first. `format` has one %s, for `what`. Returns false.
bool refuse(Sections *sections, alberti_status status, const char *format, const char *what);

static inline bool is_sound(const Sections *sections) {
    return sections->error.status == ALBERTI_OK;
}
