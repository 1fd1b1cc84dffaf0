// Vectors of LANES numbers, in the notation that GCC and Clang share.

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t Shorts __attribute__((vector_size(4 * LANES))); // unsigned, so that sums may wrap

enum { PANEL_VECTORS = 2, COLUMNS = PANEL_VECTORS * LANES };

// Keeps the compiler from regrouping a chain of sums, which would spill them to memory.
#ifdef VECTOR_REGISTER
#define PIN(vector) __asm__ volatile("" : "+" VECTOR_REGISTER(vector))
#else
#define PIN(vector) (void)(vector)
#endif

// The same number in every lane. Subtracting zero keeps every value, even -0, so it compiles away.
INLINE Floats splat(float x) {
    return x - (Floats){0};
}

INLINE Floats load(const float *from) {
    Floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE Ints load_ints(const void *from) {
    Ints x;
    memcpy(&x, from, sizeof x);
    return x;
}

// The same four bytes in every lane.
INLINE Ints load_quad(const uint8_t *from) {
    int32_t quad;
    memcpy(&quad, from, sizeof quad);
    return quad + (Ints){0};
}

INLINE void store(float *to, Floats x) {
    memcpy(to, &x, sizeof x);
}

// The vector at `column` of a row of `width` floats. Lanes past the row's end are zero.
INLINE Floats load_within(const float *row, size_t column, size_t width) {
    if (__builtin_expect(column + LANES <= width, true))
        return load(row + column);
    float rest[LANES] = {0};
    if (column < width)
        memcpy(rest, row + column, (width - column) * sizeof *row);
    return load(rest);
}

INLINE void store_within(float *row, size_t column, size_t width, Floats x) {
    if (__builtin_expect(column + LANES <= width, true)) {
        store(row + column, x);
    } else if (column < width) {
        float rest[LANES];
        store(rest, x);
        memcpy(row + column, rest, (width - column) * sizeof *row);
    }
}

// Takes each lane from `yes` where the comparison `mask` holds, and otherwise from `no`.
INLINE Floats choose(Ints mask, Floats yes, Floats no) {
    return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

INLINE Floats absolute(Floats x) {
    return (Floats)((Ints)x & INT32_MAX);
}

INLINE float sum_of_lanes(Floats x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += x[lane];
    return sum;
}

INLINE float largest_lane(Floats x) {
    float largest = x[0];
    for (int lane = 1; lane < LANES; lane++)
        largest = x[lane] > largest ? x[lane] : largest;
    return largest;
}
