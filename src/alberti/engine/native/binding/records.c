#include "records.h"

void set_item(PyObject **list, size_t index, PyObject *item) {
    if (!item || PyList_SetItem(*list, (Py_ssize_t)index, item) < 0)
        Py_CLEAR(*list);
}

int records_argument(PyObject *tuple, void *pointer) {
    Records *records = pointer;
    return expect(PyTuple_Check(tuple), "the records are not a tuple") &&
           PyArg_ParseTuple(tuple, "(O!O!)(O!O!)O!", &PyType_Type, &records->answer.class,
                            &PyTuple_Type, &records->answer.fields, &PyType_Type,
                            &records->item.class, &PyTuple_Type, &records->item.fields,
                            &PyTuple_Type, &records->names);
}

// Steals the reference to `values`, which is a tuple or NULL. The fields after those are None.
static PyObject *new_record(const Record *record, PyObject *values) {
    if (!values)
        return NULL;
    PyObject *object = PyType_GenericNew((PyTypeObject *)record->class, NULL, NULL);
    const Py_ssize_t count = PyTuple_Size(record->fields), given = PyTuple_Size(values);
    for (Py_ssize_t i = 0; object && i < count; i++) {
        PyObject *value = i < given ? PyTuple_GetItem(values, i) : Py_None;
        if (PyObject_GenericSetAttr(object, PyTuple_GetItem(record->fields, i), value) < 0)
            Py_CLEAR(object);
    }
    Py_DECREF(values);
    return object;
}

// Makes a list of scored labels or, given their `text`, of entities.
static PyObject *label_list(const Records *records, const alberti_label *labels, size_t count,
                            PyObject *text) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        const Py_ssize_t start = (Py_ssize_t)labels[i].start, end = (Py_ssize_t)labels[i].end;
        PyObject *name = PyTuple_GetItem(records->names, labels[i].index);
        PyObject *values = text ? Py_BuildValue("NOnnd", PyUnicode_Substring(text, start, end),
                                                name, start, end, labels[i].score)
                                : Py_BuildValue("Od", name, labels[i].score);
        set_item(&list, i, new_record(&records->item, values));
    }
    return list;
}

static PyObject *float_list(const float *vector, size_t width) {
    PyObject *list = PyList_New((Py_ssize_t)width);
    for (size_t i = 0; list && i < width; i++)
        set_item(&list, i, PyFloat_FromDouble(vector[i]));
    return list;
}

static PyObject *top_of(const Records *records, const alberti_answer *answer) {
    return answer->top ? label_list(records, answer->top, answer->top_count, NULL)
                       : Py_NewRef(Py_None);
}

static PyObject *depth_of(const alberti_answer *answer) {
    return answer->depth < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(answer->depth);
}

// Returns a tuple of the answer's first fields, in the order of its dataclass.
static PyObject *values_of(const alberti_model *model, const Records *records,
                           const alberti_answer *answer, PyObject *text) {
    const size_t width = model->outputs;
    switch (model->info.task) {
    case ALBERTI_CLASSIFY:
        return Py_BuildValue(
            "OdNN", answer->label ? PyTuple_GetItem(records->names, answer->index) : Py_None,
            answer->score, top_of(records, answer), depth_of(answer));
    case ALBERTI_MULTILABEL:
        return Py_BuildValue("NNN", label_list(records, answer->labels, answer->count, NULL),
                             top_of(records, answer), depth_of(answer));
    case ALBERTI_REGRESS:
        return Py_BuildValue(model->task.gives_sigmoid ? "(dd)" : "(d)", answer->value,
                             answer->score);
    case ALBERTI_EMBED:
        if (!answer->pair_embedding)
            return Py_BuildValue("(N)", float_list(answer->embedding, width));
        return Py_BuildValue("NNd", float_list(answer->embedding, width),
                             float_list(answer->pair_embedding, width), answer->score);
    default: // ALBERTI_TAG
        return Py_BuildValue("NN", label_list(records, answer->labels, answer->count, text),
                             depth_of(answer));
    }
}

PyObject *python_answer(const alberti_model *model, const Records *records,
                        const alberti_answer *answer, PyObject *text) {
    return new_record(&records->answer, values_of(model, records, answer, text));
}
