// A model's bytes are a flat, versioned container of named, typed arrays, which are its sections.
// engine/native/sections.py writes it. All numbers are little-endian.
//
//     header    "ALBERTI\0", u32 version, u32 number of sections, u64 size of the whole
//     entries   char name[47] padded with NULs, u8 type, u64 offset, u64 count; sorted by name
//     arrays
//
// The first check that fails is noted in `error`. Every later call then does nothing and returns
// NULL or false, so a loader can read several sections and test `is_valid` once.

#pragma once

#include <stdint.h>

#include "alberti.h"

typedef enum { U8, I8, U16, I32, U32, U64, F32, F64, SECTION_TYPES } SectionType;

typedef struct Allocation Allocation;

// A reader of sections, and the owner of all the memory that its functions return.
typedef struct {
    const uint8_t *bytes; // These are valid only while the model loads.
    size_t size, count;
    alberti_error error;
    Allocation *allocations; // a list, with the newest first
} Sections;

// Checks the header, and that every array lies within the bytes.
bool open_sections(Sections *sections, const void *bytes, size_t size);

// Frees what was allocated since `allocations` was `mark`. With NULL, that is everything.
void release_sections(Sections *sections, const Allocation *mark);

bool has_section(const Sections *sections, const char *name);

// These return an aligned copy of an array of this type, whose values the caller must still check.
// The first requires `count` items. The second accepts any number, and stores it in `count`.
const void *read_array(Sections *sections, const char *name, SectionType type, size_t count);
const void *read_any_array(Sections *sections, const char *name, SectionType type, size_t *count);

// A setting is a section of one F64. If it is not from `min` to `max`, these fail and return `min`.
double read_real(Sections *sections, const char *name, double min, double max);
size_t read_integer(Sections *sections, const char *name, size_t min, size_t max);
bool read_flag(Sections *sections, const char *name);

// Returns zeroed memory for `count` items.
void *allocate_owned(Sections *sections, size_t count, size_t item_size);

// Notes that the model is damaged in `what`, unless `condition` holds. Returns `is_valid`.
bool require(Sections *sections, bool condition, const char *what);

// Notes a failure, if it is the first, and returns false.
bool refuse(Sections *sections, alberti_status status, const char *message);

static inline bool is_valid(const Sections *sections) {
    return sections->error.status == ALBERTI_OK;
}
