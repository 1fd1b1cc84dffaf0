// Layers as Python holds them: a packed Linear is a capsule, and the rest are tuples.
// layers.py names the items of each tuple. These functions fail as those of arguments.h do.

#pragma once

#include "arguments.h"

// The kernels that this processor can run, fastest first, and then NULL.
const Kernel *const *kernel_list(void);

const Kernel *kernel_argument(Call *call, const char *name);
Activation activation_argument(Call *call, int number);

// `inputs` and `outputs` may be ANY.
const Linear *linear_argument(Call *call, PyObject *capsule, size_t inputs, size_t outputs);
Norm norm_argument(Call *call, PyObject *tuple, size_t width);
Attention attention_argument(Call *call, PyObject *tuple);
Ffn ffn_argument(Call *call, PyObject *tuple, size_t width);

PyObject *py_pack_floats(PyObject *module, PyObject *args);
PyObject *py_pack_int8(PyObject *module, PyObject *args);
