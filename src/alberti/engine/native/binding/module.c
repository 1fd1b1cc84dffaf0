// The functions that Python calls; _core.pyi describes them. Each computes without the GIL.

#include "columns.h"
#include "records.h"

#include "exits.h"
#include "memory.h"
#include "ngrams.h"

static PyObject *py_kernels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    const Kernel *const *kernels = kernel_list();
    size_t count = 0;
    while (kernels[count])
        count++;
    PyObject *names = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; names && i < count; i++)
        set_item(&names, i, PyUnicode_FromString(kernels[i]->name));
    return names;
}

static PyObject *py_load(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *bytes;
    Py_ssize_t size;
    const Kernel *kernel;
    ReleasedGil gil;
    if (!PyArg_ParseTuple(args, "y#O&", &bytes, &size, kernel_argument, &kernel) ||
        !release_gil(&gil))
        return NULL;
    alberti_error error;
    alberti_model *model = load_model(bytes, (size_t)size, kernel, &error);
    acquire_gil(&gil);
    return succeeded(error.status, error.message) ? model_capsule(model) : NULL;
}

// Runs the sequences, whose outputs lie side by side in `out`.
static bool run_into(Schedule *schedule, Sequence *first, PyObject *out) {
    const alberti_model *model = schedule->model;
    const size_t width = schedule->traces ? model->pass_count * model->hidden : model->outputs;
    size_t reads = 0;
    for (const Sequence *sequence = first; sequence; sequence = sequence->next)
        reads += sequence->read_count;
    Py_buffer view;
    if (!borrow_floats(out, reads, width, true, &view))
        return false;
    bool has_run = release_gil(schedule->context);
    if (has_run) {
        float *outputs = view.buf;
        for (Sequence *sequence = first; sequence; sequence = sequence->next) {
            sequence->outputs = outputs;
            outputs += sequence->read_count * width;
            if (!schedule->traces)
                try_exit_zero(model, sequence);
        }
        const alberti_status status = run_sequences(schedule, first);
        acquire_gil(schedule->context);
        has_run = succeeded(status, NULL);
    }
    PyBuffer_Release(&view);
    return has_run;
}

static PyObject *depth_list(const Sequence *first) {
    size_t count = 0;
    for (const Sequence *sequence = first; sequence; sequence = sequence->next)
        count++;
    PyObject *depths = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; depths && i < count; i++, first = first->next)
        set_item(&depths, i, PyLong_FromLong(first->depth));
    return depths;
}

static PyObject *py_run(PyObject *Py_UNUSED(module), PyObject *args) {
    ReleasedGil gil;
    Schedule schedule = {.should_stop = is_interrupted, .context = &gil};
    PyObject *list, *out;
    int traces;
    Sequence *first;
    if (!PyArg_ParseTuple(args, "O&OOO&p", model_argument, &schedule.model, &list, &out,
                          threads_argument, &schedule.threads, &traces) ||
        !read_sequences(schedule.model, list, &first))
        return NULL;
    schedule.traces = traces;
    PyObject *depths = run_into(&schedule, first, out) ? depth_list(first) : NULL;
    release_sequences(first);
    return depths;
}

static PyObject *py_head(PyObject *Py_UNUSED(module), PyObject *args) {
    const alberti_model *model;
    PyObject *x, *out;
    Py_ssize_t depth;
    size_t threads;
    if (!PyArg_ParseTuple(args, "O&nOOO&", model_argument, &model, &depth, &x, &out,
                          threads_argument, &threads) ||
        !expect(depth >= 1 && (size_t)depth <= model->pass_count, "depth is out of range"))
        return NULL;
    const Py_ssize_t rows = PyObject_Size(x);
    if (rows < 0)
        return NULL;
    Py_buffer states = {0}, outputs = {0};
    ReleasedGil gil;
    bool has_run = false;
    if (borrow_floats(x, (size_t)rows, model->hidden, false, &states) &&
        borrow_floats(out, (size_t)rows, model->outputs, true, &outputs) && release_gil(&gil)) {
        const Rows from = {states.buf, model->hidden}, to = {outputs.buf, model->outputs};
        const bool had_memory =
            rows == 0 || run_head(model, (size_t)depth, from, (size_t)rows, to, threads);
        acquire_gil(&gil);
        has_run = succeeded(had_memory ? ALBERTI_OK : ALBERTI_NO_MEMORY, NULL);
    }
    PyBuffer_Release(&states);
    PyBuffer_Release(&outputs);
    return has_run ? Py_NewRef(Py_None) : NULL;
}

// Returns NULL, with no exception set, unless it is a string that UTF-8 can encode.
static const char *utf8_of(PyObject *string, size_t *size) {
    Py_ssize_t found = 0;
    const char *bytes = PyUnicode_AsUTF8AndSize(string, &found);
    *size = bytes ? (size_t)found : 0;
    if (!bytes)
        PyErr_Clear();
    return bytes;
}

// Converts a string, or a tuple of two. Any other input, or one with a lone surrogate, becomes an
// empty text whose `text` is NULL, and is left for Python to answer.
static alberti_text text_of(const alberti_model *model, PyObject *input) {
    const bool is_pair = PyTuple_Check(input) && PyTuple_Size(input) == 2;
    alberti_text text = {0};
    text.text = utf8_of(is_pair ? PyTuple_GetItem(input, 0) : input, &text.size);
    text.pair = is_pair ? utf8_of(PyTuple_GetItem(input, 1), &text.pair_size) : NULL;
    const bool is_encoded = text.text && (text.pair || !is_pair);
    if (is_encoded && accepts_input(model, is_pair))
        return text;
    return (alberti_text){.pair = model->info.texts == 2 ? "" : NULL};
}

// Returns the fields of `Answered`, and how many of its answers are None.
static PyObject *python_results(const alberti_model *model, const Records *records,
                                PyObject *inputs, const alberti_text *texts,
                                const alberti_answer *answers) {
    const Py_ssize_t count = PyTuple_Size(inputs);
    PyObject *list = PyList_New(count), *sizes = PyList_New(count);
    Py_ssize_t truncated = 0, windowed = 0, unknown = 0, skipped = 0;
    for (Py_ssize_t i = 0; list && sizes && i < count; i++) {
        const alberti_answer *answer = &answers[i];
        set_item(&sizes, (size_t)i, PyLong_FromSize_t(answer->tokens));
        if (!texts[i].text || answer->uncertain) {
            set_item(&list, (size_t)i, Py_NewRef(Py_None));
            skipped++;
            continue;
        }
        set_item(&list, (size_t)i,
                 python_answer(model, records, answer, PyTuple_GetItem(inputs, i)));
        truncated += answer->truncated;
        windowed += answer->windowed;
        unknown += (Py_ssize_t)answer->unknown_tokens;
    }
    return Py_BuildValue("(NNnnn)n", list, sizes, truncated, windowed, unknown, skipped);
}

// Converts `(top_k, min_score, threads)`, for the format "O&". A negative score means none.
static int options_argument(PyObject *tuple, void *pointer) {
    Py_ssize_t top_k;
    double min_score;
    size_t threads;
    if (!expect(PyTuple_Check(tuple), "the options are not a tuple") ||
        !PyArg_ParseTuple(tuple, "ndO&", &top_k, &min_score, threads_argument, &threads))
        return false;
    *(alberti_options *)pointer = (alberti_options){
        .threads = (int)threads,
        .top_k = (size_t)top_k,
        .has_min_score = min_score >= 0,
        .min_score = min_score,
        .skips_uncertain = true,
        .should_stop = is_interrupted,
    };
    return true;
}

// Returns `count` empty texts, or NULL with an exception set.
static alberti_text *new_texts(size_t count) {
    alberti_text *texts = allocate(size_mul(count, sizeof *texts));
    return succeeded(texts ? ALBERTI_OK : ALBERTI_NO_MEMORY, NULL) ? texts : NULL;
}

// Runs the model. Returns the answers, for `release_answers`, or NULL with an exception set.
static alberti_answer *predict_answers(const alberti_model *model, const alberti_text *texts,
                                       size_t count, alberti_options options) {
    ReleasedGil gil;
    options.context = &gil;
    if (!expect(model->task.tokenizer, "the model has no task") || !release_gil(&gil))
        return NULL;
    alberti_answer *answers = allocate(size_mul(count, sizeof *answers));
    const alberti_status status =
        answers ? alberti_predict(model, texts, count, &options, answers) : ALBERTI_NO_MEMORY;
    acquire_gil(&gil);
    if (succeeded(status, NULL))
        return answers;
    release(answers);
    return NULL;
}

static void release_answers(alberti_answer *answers, size_t count) {
    if (answers)
        alberti_free_answers(answers, count);
    release(answers);
}

static PyObject *py_predict(PyObject *Py_UNUSED(module), PyObject *args) {
    const alberti_model *model;
    Records records;
    PyObject *inputs, *logits;
    alberti_options options;
    if (!PyArg_ParseTuple(args, "O&O&O!O&O", model_argument, &model, records_argument, &records,
                          &PyTuple_Type, &inputs, options_argument, &options, &logits))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(inputs);
    Py_buffer view = {0};
    if (logits != Py_None && !borrow_floats(logits, count, model->outputs, true, &view))
        return NULL;
    options.logits = view.buf;
    alberti_text *texts = new_texts(count);
    for (size_t i = 0; texts && i < count; i++)
        texts[i] = text_of(model, PyTuple_GetItem(inputs, (Py_ssize_t)i));
    alberti_answer *answers = texts ? predict_answers(model, texts, count, options) : NULL;
    PyObject *results = answers ? python_results(model, &records, inputs, texts, answers) : NULL;
    release_answers(answers, count);
    release(texts);
    PyBuffer_Release(&view);
    return results;
}

static PyObject *py_predict_columns(PyObject *Py_UNUSED(module), PyObject *args) {
    const alberti_model *model;
    alberti_options options;
    TextColumn first = {0}, second = {0};
    if (!PyArg_ParseTuple(args, "O&O&y*y*|y*y*", model_argument, &model, options_argument, &options,
                          &first.offsets, &first.bytes, &second.offsets, &second.bytes))
        return NULL;
    const size_t offset_count = (size_t)first.offsets.len / sizeof(int64_t);
    const size_t count = offset_count ? offset_count - 1 : 0;
    const bool has_pairs = second.offsets.obj;
    alberti_text *texts = new_texts(count);
    const bool is_read = texts && read_column(&first, false, texts, count) &&
                         (!has_pairs || read_column(&second, true, texts, count));
    alberti_answer *answers = is_read ? predict_answers(model, texts, count, options) : NULL;
    PyObject *results = answers ? answer_columns(model, answers, count, has_pairs) : NULL;
    release_answers(answers, count);
    release(texts);
    PyBuffer_Release(&first.offsets);
    PyBuffer_Release(&first.bytes);
    PyBuffer_Release(&second.offsets);
    PyBuffer_Release(&second.bytes);
    return results;
}

static PyObject *py_run_at_peak(PyObject *Py_UNUSED(module), PyObject *args) {
    const Kernel *kernel;
    int rounds, widened;
    ReleasedGil gil;
    if (!PyArg_ParseTuple(args, "O&ip", kernel_argument, &kernel, &rounds, &widened) ||
        !expect(rounds >= 0, "rounds is negative") || !release_gil(&gil))
        return NULL;
    const uint64_t products = kernel->run_at_peak((size_t)rounds, widened);
    acquire_gil(&gil);
    return PyLong_FromUnsignedLongLong(products);
}

static PyMethodDef functions[] = {
    {"kernels", py_kernels, METH_NOARGS, NULL},
    {"load", py_load, METH_VARARGS, NULL},
    {"run", py_run, METH_VARARGS, NULL},
    {"head", py_head, METH_VARARGS, NULL},
    {"predict", py_predict, METH_VARARGS, NULL},
    {"predict_columns", py_predict_columns, METH_VARARGS, NULL},
    {"run_at_peak", py_run_at_peak, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_core", .m_methods = functions};
    return PyModuleDef_Init(&module);
}
