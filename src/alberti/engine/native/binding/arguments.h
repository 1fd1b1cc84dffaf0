// The boundary with Python. Every type, shape and index is checked here, and trusted after.
//
// Once a check fails, it sets a Python exception and `call->failed`. Later checks then do nothing
// and return zeros, so a function can read all its arguments and test for failure once.

#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"

enum { MAX_ARRAYS = 12 };

// What one call has borrowed or allocated.
typedef struct {
    bool failed;
    size_t view_count, copy_count;
    Py_buffer views[MAX_ARRAYS];
    size_t *copies[MAX_ARRAYS];
} Call;

typedef enum { FLOAT32, INT8, INT64, FLOAT32_OUT } ArrayType;

// A size that is ANY takes the value that the array has.
#define ANY SIZE_MAX

// Fails the call with a ValueError unless `condition` holds. Returns whether the call is sound.
bool expect(Call *call, bool condition, const char *message);

// Releases the call's arrays. Returns None, or NULL if it failed or `had_memory` is false.
PyObject *end_call(Call *call, bool had_memory);

void *vector_argument(Call *call, PyObject *object, const char *name, ArrayType type, size_t *size);
void *matrix_argument(Call *call, PyObject *object, const char *name, ArrayType type, size_t *rows,
                      size_t *columns);
Rows rows_argument(Call *call, PyObject *object, const char *name, ArrayType type, size_t *rows,
                   size_t width);

// Indices under `limit`. They are copied, as another thread could change them after the check.
size_t *indices_argument(Call *call, PyObject *object, const char *name, size_t *count,
                         size_t limit);

// From `lengths` [B] that add up to `tokens`, to where each text starts, [B + 1].
size_t *starts_argument(Call *call, PyObject *lengths, size_t *count, size_t tokens);

// `rows` are the wanted tokens, or None for all. With None for `lengths`, each token is a text.
Texts texts_argument(Call *call, PyObject *lengths, PyObject *rows, size_t tokens);

size_t threads_argument(Call *call, Py_ssize_t threads);
