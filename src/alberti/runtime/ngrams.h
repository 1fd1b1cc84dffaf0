// Exit 0 is a linear model on the TF-IDF of a text's n-grams. engine/ngrams.py explains it.

#pragma once

#include "model.h"

// Fills the model's `ngrams`. It fails as the functions of sections.h do.
void load_ngrams(alberti_model *model);

// Answers the sequence from its n-grams alone, if the model has that exit and it is sure.
void try_exit_zero(const alberti_model *model, Sequence *sequence);
