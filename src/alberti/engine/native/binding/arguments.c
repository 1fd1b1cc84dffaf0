#include "arguments.h"

#include "pool.h"

bool expect(Call *call, bool condition, const char *message) {
    if (!call->failed && !condition) {
        PyErr_SetString(PyExc_ValueError, message);
        call->failed = true;
    }
    return !call->failed;
}

static void *reject(Call *call, const char *name, const char *problem) {
    PyErr_Format(PyExc_ValueError, "%s %s", name, problem);
    call->failed = true;
    return NULL;
}

PyObject *end_call(Call *call, bool had_memory) {
    while (call->view_count)
        PyBuffer_Release(&call->views[--call->view_count]);
    while (call->copy_count)
        free(call->copies[--call->copy_count]);
    if (call->failed)
        return NULL;
    return had_memory ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static bool has_type(const Py_buffer *view, ArrayType type) {
    const char *format = view->format ? view->format : "B";
    if (type == INT8)
        return strcmp(format, "b") == 0;
    if (type == INT64)
        return view->itemsize == 8 && (strcmp(format, "l") == 0 || strcmp(format, "q") == 0);
    return strcmp(format, "f") == 0;
}

static void *array_argument(Call *call, PyObject *object, const char *name, ArrayType type,
                            int dimensions, size_t *const sizes[]) {
    if (!expect(call, call->view_count < MAX_ARRAYS, "there are too many arrays"))
        return NULL;
    Py_buffer *view = &call->views[call->view_count];
    const int flags =
        PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (type == FLOAT32_OUT ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(object, view, flags) < 0) {
        call->failed = true;
        return NULL;
    }
    call->view_count++;
    if (!has_type(view, type) || (uintptr_t)view->buf % (size_t)view->itemsize)
        return reject(call, name, "has the wrong type");
    if (view->ndim != dimensions)
        return reject(call, name, "has the wrong shape");
    for (int axis = 0; axis < dimensions; axis++) {
        if (*sizes[axis] != ANY && *sizes[axis] != (size_t)view->shape[axis])
            return reject(call, name, "has the wrong shape");
        *sizes[axis] = (size_t)view->shape[axis];
    }
    return view->buf;
}

void *vector_argument(Call *call, PyObject *object, const char *name, ArrayType type,
                      size_t *size) {
    return array_argument(call, object, name, type, 1, (size_t *[]){size});
}

void *matrix_argument(Call *call, PyObject *object, const char *name, ArrayType type, size_t *rows,
                      size_t *columns) {
    void *data = array_argument(call, object, name, type, 2, (size_t *[]){rows, columns});
    return call->failed || *columns ? data : reject(call, name, "has no columns");
}

Rows rows_argument(Call *call, PyObject *object, const char *name, ArrayType type, size_t *rows,
                   size_t width) {
    float *data = matrix_argument(call, object, name, type, rows, &width);
    return (Rows){data, width};
}

// Room for `count` indices and one more, which lasts until the call ends.
static size_t *new_indices(Call *call, size_t count) {
    if (!expect(call, call->copy_count < MAX_ARRAYS, "there are too many arrays"))
        return NULL;
    size_t *indices = call->copies[call->copy_count++] = calloc(count + 1, sizeof *indices);
    if (!indices) {
        PyErr_NoMemory();
        call->failed = true;
    }
    return indices;
}

// 0, 1, ..., count.
static size_t *counting(Call *call, size_t count) {
    size_t *indices = new_indices(call, count);
    for (size_t i = 0; indices && i <= count; i++)
        indices[i] = i;
    return indices;
}

size_t *indices_argument(Call *call, PyObject *object, const char *name, size_t *count,
                         size_t limit) {
    const int64_t *given = vector_argument(call, object, name, INT64, count);
    size_t *indices = new_indices(call, *count);
    for (size_t i = 0; indices && i < *count; i++) {
        const uint64_t index = (uint64_t)given[i];
        if (index >= limit)
            return reject(call, name, "holds a number that is out of range");
        indices[i] = (size_t)index;
    }
    return indices;
}

size_t *starts_argument(Call *call, PyObject *lengths, size_t *count, size_t tokens) {
    size_t *starts = indices_argument(call, lengths, "lengths", count, tokens + 1);
    if (!starts)
        return NULL;
    size_t total = 0;
    for (size_t text = 0; text < *count; text++) {
        const size_t length = starts[text];
        if (!expect(call, length && length <= tokens - total, "lengths do not fit the tokens"))
            return NULL;
        starts[text] = total;
        total += length;
    }
    starts[*count] = total;
    return expect(call, total == tokens, "lengths do not fit the tokens") ? starts : NULL;
}

Texts texts_argument(Call *call, PyObject *lengths, PyObject *rows, size_t tokens) {
    Texts texts = {.count = lengths == Py_None ? tokens : ANY};
    texts.token_starts = lengths == Py_None ? counting(call, tokens)
                                            : starts_argument(call, lengths, &texts.count, tokens);
    size_t row_count = rows == Py_None ? tokens : ANY;
    texts.rows = rows == Py_None ? counting(call, tokens)
                                 : indices_argument(call, rows, "rows", &row_count, tokens);
    for (size_t row = 1; !call->failed && row < row_count; row++)
        expect(call, texts.rows[row - 1] < texts.rows[row], "rows do not rise");
    size_t *row_starts = new_indices(call, texts.count);
    if (call->failed)
        return (Texts){0};
    for (size_t text = 1, row = 0; text <= texts.count; text++) {
        while (row < row_count && texts.rows[row] < texts.token_starts[text])
            row++;
        row_starts[text] = row;
    }
    texts.row_starts = row_starts;
    return texts;
}

size_t threads_argument(Call *call, Py_ssize_t threads) {
    return expect(call, threads >= 1, "threads is under 1") ? smaller((size_t)threads, MAX_THREADS)
                                                            : 0;
}
