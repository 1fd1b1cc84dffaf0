#include "sections.h"

#include <stdio.h>
#include <string.h>

#include "memory.h"

enum { VERSION = 1, HEADER_BYTES = 24, ENTRY_BYTES = 64, NAME_BYTES = 47 };

static const size_t ITEM_BYTES[SECTION_TYPES] = {1, 1, 2, 4, 4, 8, 4, 8};

typedef struct {
    char name[NAME_BYTES];
    uint8_t type;
    uint64_t offset, count;
} Entry;

_Static_assert(sizeof(Entry) == ENTRY_BYTES, "an entry has no padding");

typedef struct Owned {
    struct Owned *next;
    void *data;
} Owned;

bool refuse(Sections *sections, alberti_status status, const char *format, const char *what) {
    if (is_sound(sections)) {
        sections->error.status = status;
        snprintf(sections->error.message, sizeof sections->error.message, format, what);
    }
    return false;
}

bool require(Sections *sections, bool condition, const char *what) {
    const char *format = "The model is damaged (%s). Copy or export it again.";
    return condition ? is_sound(sections) : refuse(sections, ALBERTI_DAMAGED, format, what);
}

static Entry entry_at(const Sections *sections, size_t index) {
    Entry entry;
    memcpy(&entry, sections->bytes + HEADER_BYTES + index * ENTRY_BYTES, sizeof entry);
    return entry;
}

bool open_sections(Sections *sections, const void *bytes, size_t size) {
    *sections = (Sections){.bytes = bytes, .size = size};
    struct {
        char magic[8];
        uint32_t version, count;
        uint64_t size;
    } header;
    if (size < HEADER_BYTES || memcmp(bytes, "ALBERTI", sizeof header.magic))
        return refuse(sections, ALBERTI_DAMAGED, "This is not a %s file.", "model.alberti");
    memcpy(&header, bytes, HEADER_BYTES);
    if (header.version != VERSION)
        return refuse(sections, ALBERTI_UNSUPPORTED, "The model is in another format. %s",
                      "Use the runtime that was exported with it.");
    if (!require(sections, header.size == size, "its size") ||
        !require(sections, header.count <= (size - HEADER_BYTES) / ENTRY_BYTES, "its header"))
        return false;
    for (size_t index = 0; index < header.count; index++) {
        const Entry entry = entry_at(sections, index);
        const bool fits = !entry.name[NAME_BYTES - 1] && entry.type < SECTION_TYPES &&
                          entry.offset <= size &&
                          entry.count <= (size - entry.offset) / ITEM_BYTES[entry.type];
        if (!require(sections, fits, "its list of sections"))
            return false;
    }
    sections->count = header.count;
    return true;
}

static bool find_entry(const Sections *sections, const char *name, Entry *entry) {
    for (size_t low = 0, high = sections->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        *entry = entry_at(sections, middle);
        const int order = strcmp(name, entry->name);
        if (!order)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

bool has_section(const Sections *sections, const char *name) {
    Entry entry;
    return is_sound(sections) && find_entry(sections, name, &entry);
}

void *own(Sections *sections, size_t count, size_t item_size) {
    if (!is_sound(sections))
        return NULL;
    Owned *owned = allocate(sizeof *owned);
    if (!owned || !(owned->data = allocate(times(count, item_size)))) {
        release(owned);
        refuse(sections, ALBERTI_NO_MEMORY, "%s", "There is not enough memory.");
        return NULL;
    }
    owned->next = sections->owned;
    sections->owned = owned;
    return owned->data;
}

const void *section(Sections *sections, const char *name, SectionType type, size_t *count) {
    Entry entry = {0};
    const bool fits = find_entry(sections, name, &entry) && entry.type == type &&
                      (*count == ANY || *count == entry.count);
    void *copy =
        require(sections, fits, name) ? own(sections, (size_t)entry.count, ITEM_BYTES[type]) : NULL;
    *count = copy ? (size_t)entry.count : 0;
    return copy ? memcpy(copy, sections->bytes + entry.offset, *count * ITEM_BYTES[type]) : NULL;
}

double real_number(Sections *sections, const char *name, double least, double most) {
    const double *value = section(sections, name, F64, &(size_t){1});
    return value && require(sections, *value >= least && *value <= most, name) ? *value : least;
}

size_t whole_number(Sections *sections, const char *name, size_t least, size_t most) {
    return (size_t)real_number(sections, name, (double)least, (double)most);
}

bool is_set(Sections *sections, const char *name) {
    return whole_number(sections, name, 0, 1);
}

void release_sections(Sections *sections, const Owned *mark) {
    while (sections->owned != mark) {
        Owned *owned = sections->owned;
        sections->owned = owned->next;
        release(owned->data);
        release(owned);
    }
}
