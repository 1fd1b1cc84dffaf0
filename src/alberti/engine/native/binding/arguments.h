// The boundary with Python. Every type, shape and index is checked here, and trusted after.
// A function that fails sets a Python exception, and returns false or NULL.

#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "scheduler.h"

// Raises a ValueError unless `condition` holds.
bool expect(bool condition, const char *message);

// Raises the exception for `status`, unless it is ALBERTI_OK. A NULL `message` gives the usual one.
bool succeeded(alberti_status status, const char *message);

// Wraps a model in a capsule, which frees it.
PyObject *model_capsule(alberti_model *model);

// These are converters for the format "O&".
int model_argument(PyObject *capsule, void *model);    // to a const alberti_model *
int threads_argument(PyObject *number, void *threads); // to a size_t
int kernel_argument(PyObject *name, void *kernel);     // to a const Kernel *

// The kernels that this processor can run, fastest first, and then NULL.
const Kernel *const *kernel_list(void);

// Borrows a contiguous float32 array of `rows` times `width` numbers, for PyBuffer_Release.
bool borrow_floats(PyObject *array, size_t rows, size_t width, bool writable, Py_buffer *view);

// Converts a list of `Tokens` to sequences that have no room for outputs. The ids are copied, since
// another thread could change them after the check.
bool read_sequences(const alberti_model *model, PyObject *list, Sequence **first);

// The state of a thread that works without the GIL. `is_interrupted` takes the GIL back for a
// moment, to run Python's signal handlers.
typedef struct {
    PyThreadState *state;
} ReleasedGil;

// Fails if a signal handler has interrupted another call on this thread.
bool release_gil(ReleasedGil *gil);
bool is_interrupted(void *gil); // for `should_stop`
void acquire_gil(ReleasedGil *gil);
