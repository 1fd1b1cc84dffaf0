#include "arguments.h"

#include <string.h>

#include "pool.h"

static const char MODEL[] = "alberti.Model";

bool expect(bool condition, const char *message) {
    if (!condition)
        PyErr_SetString(PyExc_ValueError, message);
    return condition;
}

bool succeeded(alberti_status status, const char *message) {
    if (status == ALBERTI_OK)
        return true;
    message = message ? message : alberti_explain(status);
    if (status == ALBERTI_NO_MEMORY)
        PyErr_NoMemory();
    else if (status == ALBERTI_UNSUPPORTED)
        PyErr_SetString(PyExc_NotImplementedError, message);
    else if (status !=
             ALBERTI_STOPPED) // When a call is stopped, a signal's handler has raised already.
        PyErr_SetString(PyExc_ValueError, message);
    return false;
}

static void free_capsule(PyObject *capsule) {
    alberti_free(PyCapsule_GetPointer(capsule, MODEL));
}

PyObject *model_capsule(alberti_model *model) {
    PyObject *capsule = PyCapsule_New(model, MODEL, free_capsule);
    if (!capsule)
        alberti_free(model);
    return capsule;
}

int model_argument(PyObject *capsule, void *model) {
    const alberti_model *loaded = PyCapsule_GetPointer(capsule, MODEL);
    *(const alberti_model **)model = loaded;
    return loaded != NULL;
}

int threads_argument(PyObject *number, void *threads) {
    const long given = PyLong_AsLong(number);
    if (PyErr_Occurred() || !expect(given >= 1, "threads is under 1"))
        return false;
    *(size_t *)threads = min_size((size_t)given, MAX_THREADS);
    return true;
}

// Asking the processor takes microseconds in a virtual machine, so it is done once, under the GIL.
const Kernel *const *kernel_list(void) {
    static const Kernel *kernels[MAX_KERNELS + 1];
    if (!kernels[0])
        supported_kernels(kernels);
    return kernels;
}

int kernel_argument(PyObject *name, void *kernel) {
    const char *wanted = PyUnicode_AsUTF8AndSize(name, NULL);
    if (!wanted)
        return false;
    const Kernel *const *found = kernel_list();
    while (*found && strcmp((*found)->name, wanted) != 0)
        found++;
    *(const Kernel **)kernel = *found;
    return expect(*found, "this processor cannot run that kernel");
}

bool borrow_floats(PyObject *array, size_t rows, size_t width, bool writable, Py_buffer *view) {
    const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(array, view, flags) < 0)
        return false;
    const bool holds_floats =
        view->format && !strcmp(view->format, "f") && (uintptr_t)view->buf % sizeof(float) == 0;
    const size_t count = (size_t)view->len / sizeof(float);
    if (expect(holds_floats, "an array has the wrong type") &&
        expect(count % width == 0 && count / width == rows, "an array has the wrong shape"))
        return true;
    PyBuffer_Release(view);
    return false;
}

// Reads `count` integers from any Python sequence, and checks that each is under `limit`.
static bool read_numbers(PyObject *numbers, size_t count, size_t limit, uint32_t *found) {
    for (size_t i = 0; i < count; i++) {
        PyObject *item = PySequence_GetItem(numbers, (Py_ssize_t)i);
        const long long number = item ? PyLong_AsLongLong(item) : -1;
        Py_XDECREF(item);
        if ((number == -1 && PyErr_Occurred()) ||
            !expect((unsigned long long)number < limit, "an id or a read is out of range"))
            return false;
        found[i] = (uint32_t)number;
    }
    return true;
}

// Even if it fails, it leaves what it has allocated in `link`.
static bool read_sequence(const alberti_model *model, PyObject *tokens, Sequence **link) {
    PyObject *ids, *reads;
    Py_ssize_t second;
    if (!expect(PyTuple_Check(tokens), "a sequence is not a tuple") ||
        !PyArg_ParseTuple(tokens, "OnO", &ids, &second, &reads))
        return false;
    const Py_ssize_t length = PySequence_Size(ids);
    const Py_ssize_t count = length < 0 ? -1 : PySequence_Size(reads);
    if (count < 0 ||
        !expect(length && (size_t)length <= model->embeddings.position_count,
                "a sequence's length is out of range") ||
        !expect(count && count <= length, "a sequence reads too few or too many tokens"))
        return false;
    Sequence *sequence = new_sequence((size_t)length, (size_t)count, 0);
    if (!sequence)
        return succeeded(ALBERTI_NO_MEMORY, NULL);
    *link = sequence;
    if (!read_numbers(ids, sequence->length, model->embeddings.word_count, sequence->ids) ||
        !read_numbers(reads, sequence->read_count, sequence->length, sequence->reads))
        return false;
    sequence->second = (size_t)second;
    bool rises = true;
    for (Py_ssize_t i = 1; i < count; i++)
        rises &= sequence->reads[i - 1] < sequence->reads[i];
    return expect(rises, "reads do not rise") &&
           expect(!answers_whole_texts(model) || !sequence->reads[count - 1],
                  "this model reads only the first token");
}

bool read_sequences(const alberti_model *model, PyObject *list, Sequence **first) {
    *first = NULL;
    PyObject *all = PySequence_Tuple(list);
    if (!all)
        return false;
    bool is_read = true;
    Sequence **link = first;
    for (Py_ssize_t i = 0; is_read && i < PyTuple_Size(all); i++) {
        is_read = read_sequence(model, PyTuple_GetItem(all, i), link);
        if (is_read)
            link = &(*link)->next;
    }
    Py_DECREF(all);
    if (!is_read)
        release_sequences(*first);
    return is_read;
}

// A signal's handler that called a model would overwrite this thread's buffers.
static _Thread_local bool has_released_gil;

bool release_gil(ReleasedGil *gil) {
    if (has_released_gil) {
        PyErr_SetString(PyExc_RuntimeError,
                        "A signal handler cannot use a model while it interrupts another call.");
        return false;
    }
    has_released_gil = true;
    gil->state = PyEval_SaveThread();
    return true;
}

bool is_interrupted(void *pointer) {
    ReleasedGil *gil = pointer;
    PyEval_RestoreThread(gil->state);
    const bool has_raised = PyErr_CheckSignals() < 0;
    gil->state = PyEval_SaveThread();
    return has_raised;
}

void acquire_gil(ReleasedGil *gil) {
    PyEval_RestoreThread(gil->state);
    has_released_gil = false;
}
