// The int8 tile in vector registers, which need no setting up.

#if ADDS_PAIRS
#include "tile_pairs.h"
#elif LEVEL_BYTES == 2
#include "tile_wide.h"
#else
#include "tile_dot.h"
#endif

// Only AMX has a state to save and restore around its products.
typedef char MatrixState;

INLINE void begin_int8(MatrixState *saved) {
    (void)saved;
}

INLINE void end_int8(const MatrixState *saved) {
    (void)saved;
}

static __attribute__((noinline)) void int8_tile(size_t rows, const Int8Operands *in, IntTile out) {
    WITH_ROWS(rows, int8_tile_of, in, out)
}
