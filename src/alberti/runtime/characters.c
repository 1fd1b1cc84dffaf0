#include "characters.h"

#include "utf8.h"

// In a normal form, these stand for the character itself and for the end.
enum { ITSELF = CODE_POINTS, END_OF_FORM, LONGEST_FORM = 32, CODE_BITS = 21 };

bool load_characters(Characters *table, Sections *sections) {
    enum { STRIPS_END, SQUEEZED, SPACE_SETTINGS };
    const size_t pages = CODE_POINTS / PAGE_CODES;
    size_t entries, forms;
    table->pages = read_array(sections, "tokenizer.pages", U16, pages);
    table->entries = read_any_array(sections, "tokenizer.entries", U32, &entries);
    table->forms = read_any_array(sections, "tokenizer.forms", U32, &forms);
    table->pairs = read_any_array(sections, "tokenizer.pairs", U64, &table->pair_count);
    const uint32_t *spaces = read_array(sections, "tokenizer.spaces", U32, SPACE_SETTINGS);
    if (!is_valid(sections))
        return false;
    table->strips_end = spaces[STRIPS_END];
    table->squeezed = spaces[SQUEEZED];

    bool fits = table->squeezed < CODE_POINTS && forms && table->forms[forms - 1] == END_OF_FORM;
    for (size_t i = 0; i < pages; i++)
        fits &= table->pages[i] < entries / PAGE_CODES;
    for (size_t i = 0; i < entries; i++)
        fits &= (table->entries[i] >> FLAG_BITS) < forms;
    for (size_t i = 0, length = 0; i < forms; i++) {
        length = table->forms[i] == END_OF_FORM ? 0 : length + 1;
        fits &= table->forms[i] <= END_OF_FORM && length <= LONGEST_FORM;
    }
    for (size_t i = 0; i < table->pair_count; i++)
        fits &= table->pairs[i] % (1 << CODE_BITS) < CODE_POINTS;
    return require(sections, fits, "the tokenizer's characters");
}

// Returns the one character that a letter and a mark compose into, or 0.
static uint32_t composition(const Characters *table, uint32_t letter, uint32_t mark) {
    // Hangul composes by arithmetic, with the names of section 3.12 of the Unicode Standard. The
    // indices are unsigned, so a character under its base is out of range too.
    enum { S_BASE = 0xAC00, L_BASE = 0x1100, V_BASE = 0x1161, T_BASE = 0x11A7 };
    enum { L_COUNT = 19, V_COUNT = 21, T_COUNT = 28, S_COUNT = L_COUNT * V_COUNT * T_COUNT };
    const uint32_t leading = letter - L_BASE, syllable = letter - S_BASE;
    const uint32_t vowel = mark - V_BASE, trailing = mark - T_BASE;
    if (leading < L_COUNT && vowel < V_COUNT)
        return S_BASE + (leading * V_COUNT + vowel) * T_COUNT;
    if (syllable < S_COUNT && syllable % T_COUNT == 0 && trailing > 0 && trailing < T_COUNT)
        return letter + trailing;

    const uint64_t wanted = (uint64_t)letter << CODE_BITS | mark;
    for (size_t low = 0, high = table->pair_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const uint64_t found = table->pairs[middle] >> CODE_BITS;
        if (found == wanted)
            return table->pairs[middle] % (1 << CODE_BITS);
        if (found > wanted)
            high = middle;
        else
            low = middle + 1;
    }
    return 0;
}

size_t compose_text(const Characters *table, const char *text, size_t size, Character *letters,
                    uint32_t *places, bool *is_certain) {
    uint32_t count = 0, place = 0;
    for (size_t at = 0; at < size; place++) {
        const uint32_t code = next_character(text, size, &at);
        const uint32_t entry = entry_of(table, code);
        if (entry & UNCERTAIN)
            *is_certain = false;
        if (entry & COMPOSES && count) {
            const uint32_t both = composition(table, letters[count - 1].code, code);
            if (both) {
                letters[count - 1].code = both;
                continue;
            }
        }
        if (places)
            places[count] = place;
        letters[count] = (Character){code, count};
        count++;
    }
    if (places)
        places[count] = place;
    return count;
}

static size_t utf8_bytes(uint32_t code) {
    return code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
}

// A run of spaces takes the origin of its last.
static size_t squeeze_spaces(Run run, uint32_t squeezed) {
    size_t count = 0;
    uint32_t last = 0;
    for (size_t i = 0; i < run.count; i++) {
        const Character next = run.at[i];
        if (next.code == ' ' && last == ' ')
            run.at[count - 1] = (Character){squeezed, next.origin};
        else
            run.at[count++] = next;
        last = next.code;
    }
    return count;
}

Run normalize_text(const Characters *table, Run letters, Buffer *buffer, bool *is_certain) {
    Character *out = reserve(buffer, 1 + letters.count, sizeof *out);
    size_t count = 1;    // The first character is the spare one.
    uint32_t mapped = 0; // the last character, if SentencePiece's map changed it
    for (size_t i = 0; out && i < letters.count; i++) {
        uint32_t code = letters.at[i].code, entry = entry_of(table, code);
        const uint32_t quote = entry & (BACKTICK | APOSTROPHE);
        if (entry & BLANK_FIRST && (!i || letters.at[i - 1].code == '\n')) {
            code = ' ';
            entry = entry_of(table, code);
        } else if (quote && i + 1 < letters.count &&
                   entry_of(table, letters.at[i + 1].code) & quote) {
            code = '"';
            entry = entry_of(table, code);
            i++;
        }
        const uint32_t origin = letters.at[i].origin, *form = table->forms + (entry >> FLAG_BITS);
        const bool is_kept = form == table->forms, is_dropped = !is_kept && *form == END_OF_FORM;

        // The map replaces a whole cluster of under six bytes by the form of its first character.
        if (mapped == '\r' && code == '\n') {
            mapped = 0;
            continue;
        }
        if (mapped && entry & CLINGS && utf8_bytes(mapped) + utf8_bytes(code) < 6)
            *is_certain = false;
        // The library's offsets slip where the map drops a character first, or after a longer form.
        if (entry & MAPPED && is_dropped &&
            (count == 1 || (count > 2 && out[count - 1].origin == out[count - 2].origin)))
            *is_certain = false;
        if (entry & MAPPED || !is_dropped)
            mapped = entry & MAPPED ? code : 0;

        if (is_kept) {
            out[count++] = (Character){code, origin};
            continue;
        }
        out = reserve(buffer, count + LONGEST_FORM + letters.count - i, sizeof *out);
        for (; out && *form != END_OF_FORM; form++)
            out[count++] = (Character){*form == ITSELF ? code : *form, origin};
    }
    if (!out)
        return (Run){0};
    Run run = {out + 1, count - 1};
    while (table->strips_end && run.count && entry_of(table, run.at[run.count - 1].code) & STRIPPED)
        run.count--;
    if (table->squeezed)
        run.count = squeeze_spaces(run, table->squeezed);
    return run;
}
