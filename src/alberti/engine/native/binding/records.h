// The runtime's answers as the dataclasses of tasks/. Their constructors would take longer than
// exit 0 does, so the fields are set directly, in the order in which they are declared.

#pragma once

#include "arguments.h"

typedef struct {
    PyObject *class, *fields; // The fields are a tuple of names.
} Record;

typedef struct {
    Record answer, item; // An item is a label with its score, or an entity.
    PyObject *names;     // a tuple with a label, or a type of entity, for each output
} Records;

// Puts `item` in a new list, and steals its reference. A NULL item frees and clears the list.
void set_item(PyObject **list, size_t index, PyObject *item);

// Converts `((class, fields), (class, fields), names)`, for the format "O&".
int records_argument(PyObject *tuple, void *records);

// Returns the answer as its dataclass. `text` is the string in which any entities lie.
PyObject *python_answer(const alberti_model *model, const Records *records,
                        const alberti_answer *answer, PyObject *text);
