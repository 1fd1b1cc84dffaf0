#include "layer_arguments.h"

#include "pack.h"

static const char LINEAR[] = "alberti.Linear";

// Asking the processor takes microseconds in a virtual machine, so it is done once, under the GIL.
const Kernel *const *kernel_list(void) {
    static const Kernel *kernels[MAX_KERNELS + 1];
    if (!kernels[0])
        supported_kernels(kernels);
    return kernels;
}

const Kernel *kernel_argument(Call *call, const char *name) {
    for (const Kernel *const *kernel = kernel_list(); *kernel; kernel++) {
        if (strcmp((*kernel)->name, name) == 0)
            return *kernel;
    }
    expect(call, false, "this processor cannot run that kernel");
    return NULL;
}

Activation activation_argument(Call *call, int number) {
    bool known = expect(call, number >= IDENTITY && number <= RELU, "the activation is unknown");
    return known ? (Activation)number : IDENTITY;
}

const Linear *linear_argument(Call *call, PyObject *capsule, size_t inputs, size_t outputs) {
    if (!expect(call, PyCapsule_IsValid(capsule, LINEAR), "a layer is not a packed layer"))
        return NULL;
    const Linear *layer = PyCapsule_GetPointer(capsule, LINEAR);
    bool fits =
        (inputs == ANY || inputs == layer->inputs) && (outputs == ANY || outputs == layer->outputs);
    return expect(call, fits, "a layer does not fit its neighbours") ? layer : NULL;
}

// Only a tuple will do, since it keeps its items alive while the GIL is released.
static bool unpack(Call *call, PyObject *tuple, const char *format, ...) {
    if (!expect(call, PyTuple_Check(tuple), "a layer is not a tuple"))
        return false;
    va_list items;
    va_start(items, format);
    call->failed = !PyArg_VaParse(tuple, format, items);
    va_end(items);
    return !call->failed;
}

Norm norm_argument(Call *call, PyObject *tuple, size_t width) {
    Norm norm = {.width = width};
    PyObject *weight, *bias;
    if (unpack(call, tuple, "OOf", &weight, &bias, &norm.epsilon)) {
        norm.weight = vector_argument(call, weight, "a norm's weight", FLOAT32, &norm.width);
        norm.bias = vector_argument(call, bias, "a norm's bias", FLOAT32, &norm.width);
    }
    return norm;
}

Attention attention_argument(Call *call, PyObject *tuple) {
    Attention attention = {0};
    PyObject *qkv, *output, *norm;
    Py_ssize_t heads;
    if (!unpack(call, tuple, "OOOn", &qkv, &output, &norm, &heads) ||
        !(attention.output = linear_argument(call, output, ANY, ANY)))
        return attention;
    const size_t width = attention.output->inputs, hidden = attention.output->outputs;
    attention.qkv = linear_argument(call, qkv, hidden, 3 * width);
    attention.norm = norm_argument(call, norm, hidden);
    attention.heads = (size_t)heads;
    expect(call, heads > 0 && width % attention.heads == 0, "the heads do not divide the width");
    return attention;
}

Ffn ffn_argument(Call *call, PyObject *tuple, size_t width) {
    Ffn ffn = {0};
    PyObject *up, *down, *exact_up, *exact_down, *norm;
    int activation;
    if (!unpack(call, tuple, "OOOOOi", &up, &down, &exact_up, &exact_down, &norm, &activation))
        return ffn;
    if ((ffn.up = linear_argument(call, up, width, ANY)))
        ffn.down = linear_argument(call, down, ffn.up->outputs, width);
    if (exact_up != Py_None && (ffn.exact_up = linear_argument(call, exact_up, width, ANY)))
        ffn.exact_down = linear_argument(call, exact_down, ffn.exact_up->outputs, width);
    ffn.norm = norm_argument(call, norm, width);
    ffn.activation = activation_argument(call, activation);
    return ffn;
}

static void free_capsule(PyObject *capsule) {
    free_linear(PyCapsule_GetPointer(capsule, LINEAR));
}

// Ends the call, and returns the packed layer; or None, if the kernel cannot run it exactly.
static PyObject *pack(Call *call, const char *kernel_name, const StoredLinear *stored) {
    const Kernel *kernel = kernel_argument(call, kernel_name);
    if (!expect(call, stored->outputs, "weight has no rows") || !can_pack(kernel, stored))
        return end_call(call, true);
    Linear *layer = pack_linear(kernel, stored);
    Py_XDECREF(end_call(call, layer));
    PyObject *capsule = layer ? PyCapsule_New(layer, LINEAR, free_capsule) : NULL;
    if (layer && !capsule)
        free_linear(layer);
    return capsule;
}

PyObject *py_pack_floats(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *kernel;
    PyObject *weight, *bias;
    if (!PyArg_ParseTuple(args, "sOO", &kernel, &weight, &bias))
        return NULL;
    Call call = {0};
    StoredLinear stored = {.inputs = ANY, .outputs = ANY};
    stored.floats =
        matrix_argument(&call, weight, "weight", FLOAT32, &stored.outputs, &stored.inputs);
    stored.bias = vector_argument(&call, bias, "bias", FLOAT32, &stored.outputs);
    return pack(&call, kernel, &stored);
}

PyObject *py_pack_int8(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *kernel;
    PyObject *weight, *bias, *scale, *smooth;
    int zero, one_sided;
    float step, least_peak;
    if (!PyArg_ParseTuple(args, "sOOOO(iffp)", &kernel, &weight, &bias, &scale, &smooth, &zero,
                          &step, &least_peak, &one_sided))
        return NULL;
    Call call = {0};
    StoredLinear stored = {
        .inputs = ANY, .outputs = ANY, .quantizer = {zero, step, least_peak, one_sided}};
    stored.weights =
        matrix_argument(&call, weight, "weight", INT8, &stored.outputs, &stored.inputs);
    stored.bias = vector_argument(&call, bias, "bias", FLOAT32, &stored.outputs);
    stored.scales = vector_argument(&call, scale, "scale", FLOAT32, &stored.outputs);
    stored.smooth = vector_argument(&call, smooth, "smooth", FLOAT32, &stored.inputs);
    expect(&call, zero >= 0 && zero < 255, "the zero level is out of range");
    return pack(&call, kernel, &stored);
}
