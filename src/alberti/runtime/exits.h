// Where an answer comes from: exit 0, or the head after a pass.

#pragma once

#include "model.h"

// Answers the sequence from its n-grams alone, if the model has that exit and it is sure.
void try_exit_zero(const alberti_model *model, Sequence *sequence);

// From `count` states [H] to outputs [C], by the head after pass `depth`. Returns false if memory
// ran out.
bool run_head(const alberti_model *model, size_t depth, Rows states, size_t count, Rows outputs,
              size_t threads);

// The probability of the sequence's likeliest class, set of labels or run of tags.
float confidence(const alberti_model *model, const Sequence *sequence);
