// Where an answer comes from: exit 0, or the head after a pass.

#pragma once

#include "model.h"

// Answers the sequence from its n-grams alone, if the model has that exit and it is sure.
void try_exit_zero(const alberti_model *model, Sequence *sequence);

// From `count` states [H] to outputs [C], by the head after pass `depth`. Returns false if memory
// ran out.
bool run_head(const alberti_model *model, size_t depth, Rows states, size_t count, Rows outputs,
              size_t threads);

// Lets the sequence leave with the outputs that it holds, if they are as sure as `threshold`
// and as their likeliest label's floor.
void try_exit(const alberti_model *model, Sequence *sequence, size_t depth, float threshold);
