// Builds a whole kernel from the few helpers that the including file has defined.

#ifndef ADDS_PAIRS
#define ADDS_PAIRS 0
#endif
#ifndef SIGNED_LEVELS
#define SIGNED_LEVELS 0
#endif

#include "functions.h"
#include "tile.h"

#if ADDS_PAIRS
#include "tile_pairs.h"
#else
#include "tile_dot.h"
#endif

#include "attention.h"
#include "norm.h"
#include "peak.h"
#include "product.h"
#include "quantize.h"

const Kernel KERNEL = {
    .name = NAME,
    .tile_rows = TILE_ROWS,
    .columns = COLUMNS,
    .adds_pairs = ADDS_PAIRS,
    .signed_levels = SIGNED_LEVELS,
    .normalize = normalize,
    .quantize = quantize,
    .multiply = multiply,
    .attend = attend,
    .run_at_peak = run_at_peak,
};
