#include "sections.h"

#include <stdio.h>
#include <string.h>

#include "memory.h"

enum { VERSION = 1, NAME_BYTES = 47 };

static const size_t ITEM_BYTES[SECTION_TYPES] = {1, 1, 2, 4, 4, 8, 4, 8};

typedef struct {
    char magic[8];
    uint32_t version, count;
    uint64_t size;
} Header;

typedef struct {
    char name[NAME_BYTES];
    uint8_t type;
    uint64_t offset, count;
} Entry;

_Static_assert(sizeof(Header) == 24 && sizeof(Entry) == 64, "they must have no padding");

struct Allocation {
    Allocation *next;
    void *data;
};

bool refuse(Sections *sections, alberti_status status, const char *message) {
    if (is_valid(sections)) {
        sections->error.status = status;
        snprintf(sections->error.message, sizeof sections->error.message, "%s", message);
    }
    return false;
}

bool require(Sections *sections, bool condition, const char *what) {
    if (condition)
        return is_valid(sections);
    char message[sizeof sections->error.message];
    snprintf(message, sizeof message, "The model is damaged (%s). Copy or export it again.", what);
    return refuse(sections, ALBERTI_DAMAGED, message);
}

// The bytes may lie at any address, so an entry is copied out of them.
static Entry entry_at(const Sections *sections, size_t index) {
    Entry entry;
    memcpy(&entry, sections->bytes + sizeof(Header) + index * sizeof entry, sizeof entry);
    return entry;
}

static bool is_within(const Entry *entry, size_t size) {
    return entry->type < SECTION_TYPES && entry->offset <= size &&
           entry->count <= (size - entry->offset) / ITEM_BYTES[entry->type];
}

bool open_sections(Sections *sections, const void *bytes, size_t size) {
    *sections = (Sections){.bytes = bytes, .size = size};
    Header header;
    if (size < sizeof header || memcmp(bytes, "ALBERTI", sizeof header.magic) != 0)
        return refuse(sections, ALBERTI_DAMAGED, "This is not a model.alberti file.");
    memcpy(&header, bytes, sizeof header);
    if (header.version != VERSION)
        return refuse(sections, ALBERTI_UNSUPPORTED,
                      "The model is in another format. Use the runtime that was exported with it.");
    if (!require(sections, header.size == size, "its size") ||
        !require(sections, header.count <= (size - sizeof header) / sizeof(Entry), "its header"))
        return false;
    for (size_t index = 0; index < header.count; index++) {
        const Entry entry = entry_at(sections, index);
        const bool name_ends = entry.name[NAME_BYTES - 1] == '\0';
        if (!require(sections, name_ends && is_within(&entry, size), "its list of sections"))
            return false;
    }
    sections->count = header.count;
    return true;
}

static bool find_entry(const Sections *sections, const char *name, Entry *entry) {
    size_t low = 0, high = sections->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        *entry = entry_at(sections, middle);
        const int order = strcmp(name, entry->name);
        if (order == 0)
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
    return is_valid(sections) && find_entry(sections, name, &entry);
}

void *allocate_owned(Sections *sections, size_t count, size_t item_size) {
    if (!is_valid(sections))
        return NULL;
    Allocation *allocation = allocate(sizeof *allocation);
    void *data = allocation ? allocate(size_mul(count, item_size)) : NULL;
    if (!data) {
        release(allocation);
        refuse(sections, ALBERTI_NO_MEMORY, alberti_explain(ALBERTI_NO_MEMORY));
        return NULL;
    }
    *allocation = (Allocation){.next = sections->allocations, .data = data};
    sections->allocations = allocation;
    return data;
}

const void *read_any_array(Sections *sections, const char *name, SectionType type, size_t *count) {
    *count = 0;
    Entry entry = {0};
    if (!require(sections, find_entry(sections, name, &entry) && entry.type == type, name))
        return NULL;
    void *copy = allocate_owned(sections, (size_t)entry.count, ITEM_BYTES[type]);
    if (!copy)
        return NULL;
    *count = (size_t)entry.count;
    return memcpy(copy, sections->bytes + entry.offset, *count * ITEM_BYTES[type]);
}

const void *read_array(Sections *sections, const char *name, SectionType type, size_t count) {
    size_t stored_count;
    const void *array = read_any_array(sections, name, type, &stored_count);
    return require(sections, stored_count == count, name) ? array : NULL;
}

double read_real(Sections *sections, const char *name, double min, double max) {
    const double *value = read_array(sections, name, F64, 1);
    return require(sections, value && *value >= min && *value <= max, name) ? *value : min;
}

size_t read_integer(Sections *sections, const char *name, size_t min, size_t max) {
    const double value = read_real(sections, name, (double)min, (double)max);
    const size_t integer = (size_t)value;
    return require(sections, (double)integer == value, name) ? integer : min;
}

bool read_flag(Sections *sections, const char *name) {
    return read_integer(sections, name, 0, 1);
}

void release_sections(Sections *sections, const Allocation *mark) {
    while (sections->allocations != mark) {
        Allocation *newest = sections->allocations;
        sections->allocations = newest->next;
        release(newest->data);
        release(newest);
    }
}
