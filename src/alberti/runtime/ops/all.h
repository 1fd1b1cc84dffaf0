// Builds a whole kernel from what the including file has defined: KERNEL, NAME, LANES, TILE_ROWS
// and the helpers of kernels/plain.c. The four options below choose its int8 tile, and kernel.h
// says what the first three mean.

#ifndef ADDS_PAIRS
#define ADDS_PAIRS 0
#endif
#ifndef SIGNED_LEVELS
#define SIGNED_LEVELS 0
#endif
#ifndef LEVEL_BYTES
#define LEVEL_BYTES 1
#endif
#ifndef USES_AMX
#define USES_AMX 0
#endif

#include "functions.h"
#include "tile.h"

#if USES_AMX
#include "tile_amx.h"
#else
#include "tile_registers.h"

#include "peak.h"
#endif

#include "attention.h"
#include "norm.h"
#include "product.h"
#include "quantize.h"

const Kernel KERNEL = {
    .name = NAME,
    .tile_rows = INT8_ROWS,
    .chunks_at_once = CHUNKS_AT_ONCE,
    .columns = COLUMNS,
    .level_bytes = LEVEL_BYTES,
    .adds_pairs = ADDS_PAIRS,
    .signed_levels = SIGNED_LEVELS,
    .normalize = normalize,
    .quantize = quantize,
    .multiply = multiply,
    .attend = attend,
    .run_at_peak = run_at_peak,
};
