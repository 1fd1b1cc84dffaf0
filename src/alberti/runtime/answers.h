// Decodes the outputs of an input's sequences into its answer, as tasks/ does.

#pragma once

#include "inputs.h"

// `logits` [C] gets the joined outputs of a text's windows, unless it is NULL. The sequences'
// outputs are overwritten. Returns false if memory ran out.
bool write_answer(const alberti_model *model, const alberti_text *text, const Input *input,
                  const alberti_options *options, float *logits, alberti_answer *answer);
