// Texts and answers as columns, so that a large table needs no Python object for each row.

#pragma once

#include "arguments.h"

// One of Arrow's columns of large strings: int64 offsets [count + 1] into UTF-8.
typedef struct {
    Py_buffer offsets, bytes;
} TextColumn;

// Points `texts` [count] into the column. With `is_pair`, it fills their second texts.
bool read_column(const TextColumn *column, bool is_pair, alberti_text *texts, size_t count);

// A tuple of five `bytes`, which columns.py describes.
PyObject *answer_columns(const alberti_model *model, const alberti_answer *answers, size_t count,
                         bool has_pairs);
