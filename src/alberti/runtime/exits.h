// The head that follows a pass, and the rule by which a sequence leaves early.

#pragma once

#include "model.h"

// Applies the head after pass `depth` to `states` [count, H], and writes `outputs` [count, C].
// Returns false if memory ran out.
bool run_head(const alberti_model *model, size_t depth, Rows states, size_t count, Rows outputs,
              size_t threads);

// Lets the sequence leave with the outputs that it holds, if they are as sure as `threshold`
// and as their likeliest label's floor.
void try_exit(const alberti_model *model, Sequence *sequence, size_t depth, float threshold);
