// snprintf, for the conversions that the runtime uses: %s, %u, %zu, %04x and %g.

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    char *buffer;
    size_t size, length;
} Output;

static void put(Output *out, char character) {
    if (out->length + 1 < out->size)
        out->buffer[out->length] = character;
    out->length++;
}

static void put_digits(Output *out, uint64_t number, unsigned base, int at_least) {
    if (number >= base || at_least > 1)
        put_digits(out, number / base, base, at_least - 1);
    put(out, "0123456789abcdef"[number % base]);
}

// Writes a finite number to 15 decimal places, whatever precision was asked for. Arithmetic on
// doubles cannot give more digits than that.
static void put_double(Output *out, double number) {
    if (number < 0)
        put(out, '-');
    number = __builtin_fabs(number);
    int exponent = 0, places = 15;
    for (; number >= 10; exponent++)
        number /= 10;
    // A number from 0.01 up to 10 needs no exponent. Any other is scaled to lie from 1 up to 10.
    for (; number && number < (exponent ? 1 : 0.01); exponent--)
        number *= 10;
    uint64_t digits = (uint64_t)(number * 1e15 + 0.5), unit = 1000000000000000;
    for (; places && digits % 10 == 0; places--) {
        digits /= 10;
        unit /= 10;
    }
    put_digits(out, digits / unit, 10, 1);
    if (places) {
        put(out, '.');
        put_digits(out, digits % unit, 10, places);
    }
    if (exponent) {
        put(out, 'e');
        put(out, exponent < 0 ? '-' : '+');
        put_digits(out, (uint64_t)__builtin_abs(exponent), 10, 2);
    }
}

int snprintf(char *buffer, size_t size, const char *format, ...) {
    Output out = {buffer, size, 0};
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            put(&out, *at);
            continue;
        }
        at++;
        while (*at == '.' || *at == 'z' || (*at >= '0' && *at <= '9')) // These are ignored.
            at++;
        if (*at == 's') {
            for (const char *text = va_arg(arguments, const char *); *text; text++)
                put(&out, *text);
        } else if (*at == 'u') {
            put_digits(&out, va_arg(arguments, unsigned), 10, 1);
        } else if (*at == 'x') {
            put_digits(&out, va_arg(arguments, unsigned), 16, 4);
        } else if (*at == 'g') {
            put_double(&out, va_arg(arguments, double));
        } else {
            __builtin_trap();
        }
    }
    va_end(arguments);
    if (size)
        buffer[out.length < size ? out.length : size - 1] = '\0';
    return (int)out.length;
}
