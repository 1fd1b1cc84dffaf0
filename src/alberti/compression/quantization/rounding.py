"""Rounding a weight matrix `[out, in]` to int8 so that it suits the inputs that it gets."""

import numpy as np

from alberti.checkpoint.int8 import row_scales

# Without VNNI, x86 adds each two neighbouring uint8 x int8 products in 16 bits. They cannot
# saturate if the two weights sum within this, which costs less than giving up a whole bit.
PAIR_LIMIT = 128
DAMPING = 0.01
BLOCK = 64


def round_for_inputs(matrix: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round so that the products stay close, given the inputs' second moments `[in, in]`.

    Columns are rounded in turn, and each makes up for the errors of those before it, as far
    as their inputs correlate (GPTQ, Frantar et al. 2022, in the form that needs no inverse).
    A shared block needs this most, because it makes the same error in every pass.
    """
    width = matrix.shape[1]
    pairs = matrix[:, 0 : width - 1 : 2] + matrix[:, 1::2]
    scales = row_scales(np.maximum(np.abs(matrix).max(1), np.abs(pairs).max(1, initial=0)))
    wanted = np.ascontiguousarray((matrix / scales[:, None]).T)  # [in, out]

    damped = moments[::-1, ::-1].astype(np.float64)
    damped[np.diag_indices(width)] += (
        DAMPING * np.median(moments.diagonal()) + 1e-6 * moments.max() + 1e-12
    )
    upper = np.linalg.cholesky(damped)[::-1, ::-1]  # moments = upper @ upper.T
    feedback = np.ascontiguousarray((upper / upper.diagonal()).T, np.float32)  # [to, from]

    levels, errors = np.zeros_like(wanted), np.zeros_like(wanted)
    for start in range(0, width, BLOCK):
        owed = feedback[start : start + BLOCK, :start] @ errors[:start]
        for i in range(start, min(start + BLOCK, width)):
            level = np.rint(wanted[i] + owed[i - start] + feedback[i, start:i] @ errors[start:i])
            if i % 2:
                level = level.clip(-PAIR_LIMIT - levels[i - 1], PAIR_LIMIT - levels[i - 1])
            levels[i] = level.clip(-127, 127)
            errors[i] = wanted[i] - levels[i]
    return levels.T.astype(np.int8), scales
