// tdsl._native.Function: reads the arguments, allocates the results, and calls a library without the GIL.
#include <string.h>

#include "python/native/call.h"

typedef struct {
  PyObject ob_base;
  PyObject* description;  // a tuple for each slot
  PyObject* places;       // by an array's Python type, then by its device, as in tdsl._export.Place
  Slot* slots;
  Py_ssize_t parameters, results;
} Function;

// The fields of a Place.
enum { kSizes, kCall, kWaiting, kExchange, kMakers, kScratchMaker };

typedef struct {
  tdsl_argument* arguments;
  PyObject** objects;  // new references: each slot's array or number, and then what read_array gave for it
  Py_ssize_t slots;
  int64_t (*shapes)[kMostAxes];
  PyObject* place;
  PyObject* scratch;
  DLDevice device;
  tdsl_context context;
} Call;

static bool is_array(const Slot* slot) { return slot->kind == kArray || slot->kind == kWrittenArray; }

// For a method that always raises.
static bool raised(PyObject* result) {
  Py_XDECREF(result);
  return false;
}

static bool succeeded(Function* self, const Call* call, int code) {
  return code == TDSL_OK ||
         raised(PyObject_CallMethod((PyObject*)self, "_fail", "iy", code, call->context.message));
}

// `like` is the keyword of that name, unless a parameter has it.
static bool bind(Function* self, PyObject* positional, PyObject* named, Call* call, PyObject** like) {
  const Py_ssize_t given = PyTuple_Size(positional);
  Py_ssize_t unused = named == NULL ? 0 : PyDict_Size(named);
  bool fits = given <= self->parameters;
  bool takes_arrays = false;
  for (Py_ssize_t k = 0; k < self->parameters && fits; ++k) {
    const Slot* slot = &self->slots[k];
    PyObject* value = k < given    ? PyTuple_GetItem(positional, k)
                      : unused > 0 ? PyDict_GetItem(named, slot->name)
                                   : NULL;
    if (k >= given && value != NULL) --unused;
    fits = value != NULL || slot->default_value != Py_None;
    takes_arrays = takes_arrays || is_array(slot);
    call->objects[k] = Py_NewRef(value != NULL ? value : slot->default_value);
  }
  if (unused == 1 && !takes_arrays && (*like = PyDict_GetItemString(named, "like")) != NULL) unused = 0;
  if (fits && unused == 0) return true;
  return raised(PyObject_CallMethod((PyObject*)self, "_refuse_call", "OO", positional,
                                    named != NULL ? named : Py_None));
}

static bool read_slot(Function* self, Call* call, Py_ssize_t k) {
  const Slot* slot = &self->slots[k];
  PyObject* value = call->objects[k];
  if (is_array(slot)) {
    call->objects[call->slots + k] = read_array((PyObject*)self, slot, value, &call->arguments[k].tensor);
    return call->objects[call->slots + k] != NULL;
  }
  return read_scalar(slot, value, &call->arguments[k]) ||
         raised(PyObject_CallMethod((PyObject*)self, "_refuse_scalar", "OO", slot->name, value));
}

// The first array decides the framework and the device.
static bool find_place(Function* self, Call* call, PyObject* like) {
  Py_ssize_t first = 0;
  while (first < self->parameters && !is_array(&self->slots[first])) ++first;
  if (first < self->parameters) {
    like = call->objects[first];
    call->device = call->arguments[first].tensor.device;
  } else if (like != Py_None) {
    PyObject* device = PyObject_CallMethod((PyObject*)self, "_device_of", "(O)", like);
    int kind = 0;
    const bool is_known = device != NULL && PyArg_ParseTuple(device, "ii", &kind, &call->device.device_id);
    Py_XDECREF(device);
    if (!is_known) return false;
    call->device.device_type = (DLDeviceType)kind;
  }
  PyObject* key = PyLong_FromLongLong((long long)call->device.device_id << 8 | call->device.device_type);
  if (key == NULL) return false;
  PyObject* by_device = PyDict_GetItem(self->places, (PyObject*)Py_TYPE(like));
  call->place = Py_XNewRef(by_device == NULL ? NULL : PyDict_GetItem(by_device, key));
  if (call->place == NULL) {
    call->place = PyObject_CallMethod((PyObject*)self, "_find_place", "OiiO", like,
                                      (int)call->device.device_type, (int)call->device.device_id, key);
  }
  Py_DECREF(key);
  return call->place != NULL;
}

static PyObject* make_array(PyObject* maker, const int64_t* shape, int rank) {
  PyObject* extents = PyTuple_New(rank);
  for (int axis = 0; axis < rank && extents != NULL; ++axis) {
    PyObject* extent = PyLong_FromLongLong(shape[axis]);
    if (extent == NULL || PyTuple_SetItem(extents, axis, extent) != 0) Py_CLEAR(extents);
  }
  if (extents == NULL) return NULL;
  PyObject* array = PyObject_CallFunctionObjArgs(maker, extents, NULL);
  Py_DECREF(extents);
  return array;
}

static const DLPackExchangeAPI* exchange_of(const Call* call) {
  PyObject* exchange = PyTuple_GetItem(call->place, kExchange);
  return exchange == Py_None ? NULL : PyCapsule_GetPointer(exchange, "dlpack_exchange_api");
}

// On a GPU the framework's own allocator serves, which knows its streams and graphs.
static bool make_scratch(Call* call, size_t bytes) {
  PyObject* maker = PyTuple_GetItem(call->place, kScratchMaker);
  if (bytes == 0 || maker == Py_None) return true;
  const int64_t extent = (int64_t)bytes;
  DLTensor tensor;
  call->scratch = make_array(maker, &extent, 1);
  if (call->scratch == NULL ||
      exchange_of(call)->dltensor_from_py_object_no_sync(call->scratch, &tensor) != 0) {
    return false;
  }
  call->context.scratch = (char*)tensor.data + tensor.byte_offset;
  call->context.scratch_bytes = bytes;
  return true;
}

static bool make_results(Function* self, Call* call) {
  for (Py_ssize_t k = 0; k < self->results; ++k)
    call->arguments[self->parameters + k].tensor.shape = call->shapes[k];
  __typeof__(tdsl_python_sizes)* sizes = PyLong_AsVoidPtr(PyTuple_GetItem(call->place, kSizes));
  size_t scratch_bytes = 0;
  if (!succeeded(self, call, sizes(&call->context, call->arguments, &scratch_bytes))) return false;
  PyObject* makers = PyTuple_GetItem(call->place, kMakers);
  for (Py_ssize_t k = 0; k < self->results; ++k) {
    const Py_ssize_t slot = self->parameters + k;
    call->objects[slot] = make_array(PyTuple_GetItem(makers, k), call->shapes[k], self->slots[slot].rank);
    if (call->objects[slot] == NULL || !read_slot(self, call, slot)) return false;
  }
  return make_scratch(call, scratch_bytes);
}

static bool launch(Function* self, Call* call) {
  const DLPackExchangeAPI* exchange = exchange_of(call);
  if (exchange != NULL && exchange->current_work_stream(call->device.device_type, call->device.device_id,
                                                        &call->context.stream) != 0) {
    return false;
  }
  __typeof__(tdsl_python_call)* entry = PyLong_AsVoidPtr(PyTuple_GetItem(call->place, kCall));
  const int waiting = (int)PyLong_AsLong(PyTuple_GetItem(call->place, kWaiting));
  PyThreadState* thread = PyEval_SaveThread();
  const int code = entry(&call->context, call->arguments, call->device.device_id, waiting);
  PyEval_RestoreThread(thread);
  return succeeded(self, call, code);
}

static PyObject* run(Function* self, PyObject* positional, PyObject* named, Call* call) {
  PyObject* like = Py_None;
  if (!bind(self, positional, named, call, &like)) return NULL;
  for (Py_ssize_t k = 0; k < self->parameters; ++k) {
    if (!read_slot(self, call, k)) return NULL;
  }
  if (!find_place(self, call, like) || !make_results(self, call) || !launch(self, call)) return NULL;

  PyObject** results = call->objects + self->parameters;
  if (self->results <= 1) return Py_NewRef(self->results == 1 ? results[0] : Py_None);
  PyObject* all = PyTuple_New(self->results);
  for (Py_ssize_t k = 0; k < self->results && all != NULL; ++k)
    PyTuple_SetItem(all, k, Py_NewRef(results[k]));
  return all;
}

static PyObject* function_call(PyObject* object, PyObject* positional, PyObject* named) {
  Function* self = (Function*)object;
  const Py_ssize_t slots = self->parameters + self->results;
  tdsl_argument arguments[slots + 1];
  PyObject* objects[2 * slots + 1];
  int64_t shapes[self->results + 1][kMostAxes];
  memset(objects, 0, sizeof objects);
  Call call = {
      .arguments = arguments, .objects = objects, .slots = slots, .shapes = shapes, .device = {kDLCPU, 0}};
  PyObject* results = run(self, positional, named, &call);
  for (Py_ssize_t k = 0; k < 2 * slots; ++k) Py_XDECREF(objects[k]);
  Py_XDECREF(call.place);
  Py_XDECREF(call.scratch);
  return results;
}

static int function_init(PyObject* object, PyObject* positional, PyObject* named) {
  (void)named;
  Function* self = (Function*)object;
  PyObject* description = NULL;
  PyObject* places = NULL;
  Py_ssize_t results = 0;
  if (!PyArg_ParseTuple(positional, "O!nO!", &PyTuple_Type, &description, &results, &PyDict_Type, &places))
    return -1;
  const Py_ssize_t count = PyTuple_Size(description);
  self->description = Py_NewRef(description);
  self->places = Py_NewRef(places);
  self->slots = PyMem_Calloc((size_t)count + 1, sizeof(Slot));
  if (self->slots == NULL) {
    PyErr_NoMemory();
    return -1;
  }
  for (Py_ssize_t k = 0; k < count; ++k) {
    Slot* slot = &self->slots[k];
    int kind = 0;
    if (!PyArg_ParseTuple(PyTuple_GetItem(description, k), "UibbiOO!", &slot->name, &kind, &slot->type.code,
                          &slot->type.bits, &slot->rank, &slot->default_value, &PyDict_Type,
                          &slot->readers)) {
      return -1;
    }
    slot->kind = (Kind)kind;
    slot->type.lanes = 1;
  }
  self->parameters = count - results;
  self->results = results;
  return 0;
}

// Nothing that it holds refers back to it, so the collector need not look inside.
static void function_dealloc(PyObject* object) {
  Function* self = (Function*)object;
  PyTypeObject* type = Py_TYPE(object);
  Py_XDECREF(self->description);
  Py_XDECREF(self->places);
  PyMem_Free(self->slots);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

static PyType_Slot function_slots[] = {
    {Py_tp_init, function_init}, {Py_tp_call, function_call}, {Py_tp_dealloc, function_dealloc}, {0, NULL}};
static PyType_Spec function_spec = {"tdsl._native.Function", sizeof(Function), 0, Py_TPFLAGS_BASETYPE,
                                    function_slots};

// Gives a code and a message.
static PyObject* take_faults(PyObject* module, PyObject* positional) {
  (void)module;
  unsigned long long address = 0;
  int gpu = 0;
  if (!PyArg_ParseTuple(positional, "Ki", &address, &gpu)) return NULL;
  tdsl_context context = {0};
  PyThreadState* thread = PyEval_SaveThread();
  const int code = ((__typeof__(tdsl_python_faults)*)address)(&context, gpu);
  PyEval_RestoreThread(thread);
  return Py_BuildValue("iy", code, context.message);
}

static PyMethodDef methods[] = {{"take_faults", take_faults, METH_VARARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tdsl._native", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
  PyObject* module = PyModule_Create(&definition);
  PyObject* type = module == NULL ? NULL : PyType_FromSpec(&function_spec);
  if (type == NULL || PyModule_AddObjectRef(module, "Function", type) != 0) Py_CLEAR(module);
  Py_XDECREF(type);
  return module;
}
