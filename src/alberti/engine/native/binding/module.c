// The functions that Python calls; _core.pyi describes them. Each computes without the GIL.

#include "layer_arguments.h"

#include "embed.h"
#include "linear.h"

#define WITHOUT_GIL(statement)                      \
    do {                                            \
        PyThreadState *state = PyEval_SaveThread(); \
        statement;                                  \
        PyEval_RestoreThread(state);                \
    } while (false)

static PyObject *py_kernels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *names = PyList_New(0);
    for (const Kernel *const *kernel = kernel_list(); names && *kernel; kernel++) {
        PyObject *name = PyUnicode_FromString((*kernel)->name);
        if (!name || PyList_Append(names, name) < 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *py_embed(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *kernel_name;
    PyObject *words, *scales, *position_table, *segment_table, *norm, *ids, *positions, *segments,
        *out;
    if (!PyArg_ParseTuple(args, "sOOOOOOOOO", &kernel_name, &words, &scales, &position_table,
                          &segment_table, &norm, &ids, &positions, &segments, &out))
        return NULL;
    Call call = {0};
    const Kernel *kernel = kernel_argument(&call, kernel_name);
    size_t width = ANY, word_count = ANY, position_count = ANY, segment_count = ANY;
    Embeddings tables = {0};
    if (scales == Py_None) {
        tables.floats = matrix_argument(&call, words, "words", FLOAT32, &word_count, &width);
    } else {
        tables.levels = matrix_argument(&call, words, "words", INT8, &word_count, &width);
        tables.scales = vector_argument(&call, scales, "scales", FLOAT32, &word_count);
    }
    tables.positions = matrix_argument(&call, position_table, "the position table", FLOAT32,
                                       &position_count, &width);
    tables.segments =
        matrix_argument(&call, segment_table, "the segment table", FLOAT32, &segment_count, &width);
    tables.norm = norm_argument(&call, norm, width);
    Tokens tokens = {.count = ANY};
    tokens.ids = indices_argument(&call, ids, "ids", &tokens.count, word_count);
    tokens.positions =
        indices_argument(&call, positions, "positions", &tokens.count, position_count);
    tokens.segments = indices_argument(&call, segments, "segments", &tokens.count, segment_count);
    const Rows rows = rows_argument(&call, out, "out", FLOAT32_OUT, &tokens.count, width);
    if (!call.failed)
        WITHOUT_GIL(embed(kernel, &tables, &tokens, rows));
    return end_call(&call, true);
}

static PyObject *py_block(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *attention_tuple, *ffn_tuple, *x, *lengths, *rows, *context, *received, *out;
    Py_ssize_t wanted_threads;
    if (!PyArg_ParseTuple(args, "OOOOOOOOn", &attention_tuple, &ffn_tuple, &x, &lengths, &rows,
                          &context, &received, &out, &wanted_threads))
        return NULL;
    Call call = {0};
    const size_t threads = threads_argument(&call, wanted_threads);
    const Attention attention = attention_argument(&call, attention_tuple);
    const Ffn ffn = ffn_argument(&call, ffn_tuple, attention.norm.width);
    Block block = {.attention = &attention,
                   .ffn = &ffn,
                   .first_half = lengths != Py_None,
                   .second_half = out != Py_None};
    size_t tokens = ANY;
    block.x = rows_argument(&call, x, "x", FLOAT32, &tokens, attention.norm.width);
    block.texts = texts_argument(&call, lengths, rows, tokens);
    if (call.failed)
        return end_call(&call, true);
    size_t row_count = block.texts.row_starts[block.texts.count];
    if (context != Py_None || !block.first_half)
        block.context = rows_argument(&call, context, "context", FLOAT32_OUT, &row_count,
                                      attention.output->inputs);
    if (received != Py_None)
        block.received = vector_argument(&call, received, "received", FLOAT32_OUT, &tokens);
    if (block.second_half)
        block.out = rows_argument(&call, out, "out", FLOAT32_OUT, &row_count, attention.norm.width);
    bool had_memory = true;
    if (!call.failed)
        WITHOUT_GIL(had_memory = run_block(&block, threads));
    return end_call(&call, had_memory);
}

static PyObject *py_linear(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *x, *out;
    int activation;
    Py_ssize_t wanted_threads;
    if (!PyArg_ParseTuple(args, "OiOOn", &capsule, &activation, &x, &out, &wanted_threads))
        return NULL;
    Call call = {0};
    const Linear *layer = linear_argument(&call, capsule, ANY, ANY);
    if (!layer)
        return end_call(&call, true);
    size_t rows = ANY, threads = threads_argument(&call, wanted_threads);
    Product product = {.layer = layer, .activation = activation_argument(&call, activation)};
    product.in = rows_argument(&call, x, "x", FLOAT32, &rows, layer->inputs);
    product.out = rows_argument(&call, out, "out", FLOAT32_OUT, &rows, layer->outputs);
    threads = useful_threads(threads, rows * layer->inputs * layer->outputs);
    bool had_memory = true;
    if (!call.failed)
        WITHOUT_GIL(had_memory = run_linear(product, rows, NULL, threads));
    return end_call(&call, had_memory);
}

static PyObject *py_normalize(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *kernel_name;
    PyObject *norm_tuple, *x;
    if (!PyArg_ParseTuple(args, "sOO", &kernel_name, &norm_tuple, &x))
        return NULL;
    Call call = {0};
    size_t count = ANY;
    const Kernel *kernel = kernel_argument(&call, kernel_name);
    const Norm norm = norm_argument(&call, norm_tuple, ANY);
    const Rows rows = rows_argument(&call, x, "x", FLOAT32_OUT, &count, norm.width);
    if (!call.failed)
        WITHOUT_GIL(run_norm(kernel, &norm, rows, count, 1));
    return end_call(&call, true);
}

static PyObject *py_average(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *x, *lengths, *out;
    if (!PyArg_ParseTuple(args, "OOO", &x, &lengths, &out))
        return NULL;
    Call call = {0};
    size_t tokens = ANY, texts = ANY;
    const Rows states = rows_argument(&call, x, "x", FLOAT32, &tokens, ANY);
    const size_t *starts = starts_argument(&call, lengths, &texts, tokens);
    const Rows means = rows_argument(&call, out, "out", FLOAT32_OUT, &texts, states.stride);
    if (!call.failed)
        WITHOUT_GIL(average_texts(states, states.stride, starts, texts, means));
    return end_call(&call, true);
}

static PyObject *py_run_at_peak(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *kernel_name;
    int rounds, widened;
    if (!PyArg_ParseTuple(args, "sip", &kernel_name, &rounds, &widened))
        return NULL;
    Call call = {0};
    const Kernel *kernel = kernel_argument(&call, kernel_name);
    if (!expect(&call, rounds >= 0, "rounds is negative"))
        return NULL;
    uint64_t products;
    WITHOUT_GIL(products = kernel->run_at_peak((size_t)rounds, widened));
    return PyLong_FromUnsignedLongLong(products);
}

static PyMethodDef functions[] = {
    {"kernels", py_kernels, METH_NOARGS, NULL},
    {"pack_floats", py_pack_floats, METH_VARARGS, NULL},
    {"pack_int8", py_pack_int8, METH_VARARGS, NULL},
    {"embed", py_embed, METH_VARARGS, NULL},
    {"block", py_block, METH_VARARGS, NULL},
    {"linear", py_linear, METH_VARARGS, NULL},
    {"normalize", py_normalize, METH_VARARGS, NULL},
    {"average", py_average, METH_VARARGS, NULL},
    {"run_at_peak", py_run_at_peak, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_core", .m_methods = functions};
    return PyModuleDef_Init(&module);
}
