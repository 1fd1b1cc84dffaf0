// Reading UTF-8.

#pragma once

#include <stddef.h>
#include <stdint.h>

enum { REPLACEMENT_CHARACTER = 0xFFFD, CODE_POINTS = 0x110000 };

// Returns the character at `*at`, which must be under `size`, and moves `*at` past it. A byte that
// does not start a valid sequence is one U+FFFD.
static inline uint32_t next_character(const char *text, size_t size, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text + *at;
    const size_t more = bytes[0] >= 0xF0 ? 3 : bytes[0] >= 0xE0 ? 2 : 1;
    ++*at;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || size - *at < more)
        return REPLACEMENT_CHARACTER;
    uint32_t code = bytes[0] & (0x3F >> more);
    for (size_t i = 1; i <= more; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return REPLACEMENT_CHARACTER;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    const uint32_t least = more == 3 ? 0x10000 : more == 2 ? 0x800 : 0x80;
    if (code < least || code >= CODE_POINTS || (code >= 0xD800 && code <= 0xDFFF))
        return REPLACEMENT_CHARACTER;
    *at += more;
    return code;
}
