// Python's arrays and numbers as a C entry point takes them.
#include "python/native/call.h"

static PyObject* reader_for(PyObject* function, const Slot* slot, PyObject* array) {
  PyObject* reader = PyDict_GetItem(slot->readers, (PyObject*)Py_TYPE(array));
  if (reader != NULL) return Py_NewRef(reader);
  return PyObject_CallMethod(function, "_find_reader", "OO", slot->name, array);
}

// The capsule is not consumed, so it frees the tensor when it goes.
static bool read_capsule(const Slot* slot, PyObject* capsule, DLTensor* tensor) {
  if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    const DLManagedTensor* managed = PyCapsule_GetPointer(capsule, "dltensor");
    if (managed != NULL) *tensor = managed->dl_tensor;
    return managed != NULL;
  }
  const DLManagedTensorVersioned* managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  if (slot->kind == kWrittenArray && (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) {
    PyErr_Format(PyExc_ValueError, "'%U' is updated in place, but the array is read-only", slot->name);
    return false;
  }
  *tensor = managed->dl_tensor;
  return true;
}

static bool read_through_exchange(PyObject* exchange, PyObject* array, DLTensor* tensor) {
  const DLPackExchangeAPI* api = PyCapsule_GetPointer(exchange, "dlpack_exchange_api");
  return api != NULL && api->dltensor_from_py_object_no_sync(array, tensor) == 0;
}

PyObject* read_array(PyObject* function, const Slot* slot, PyObject* array, DLTensor* tensor) {
  PyObject* reader = reader_for(function, slot, array);
  if (reader == NULL) return NULL;
  PyObject* prepare = PyTuple_GetItem(reader, 0);
  PyObject* exchange = PyTuple_GetItem(reader, 1);
  PyObject* owner =
      prepare == Py_None ? Py_NewRef(array) : PyObject_CallFunctionObjArgs(prepare, array, NULL);
  const bool is_read =
      owner != NULL && (exchange == Py_None ? read_capsule(slot, owner, tensor)
                                            : read_through_exchange(exchange, owner, tensor));
  if (!is_read) Py_CLEAR(owner);
  if (PyTuple_GetItem(reader, 2) == Py_True) tensor->dtype = slot->type;
  Py_DECREF(reader);
  return owner;
}

static bool read_integer(const Slot* slot, PyObject* value, int64_t* integer) {
  PyObject* whole = PyNumber_Index(value);
  if (whole == NULL) return false;
  const int spare_bits = 64 - slot->type.bits;
  const bool is_signed = slot->kind == kSigned;
  *integer = is_signed ? PyLong_AsLongLong(whole) : (int64_t)PyLong_AsUnsignedLongLong(whole);
  Py_DECREF(whole);
  if (!is_signed) return (uint64_t)*integer <= UINT64_MAX >> spare_bits;
  return *integer <= INT64_MAX >> spare_bits && *integer >= INT64_MIN >> spare_bits;
}

// Python's own complex() takes every kind of number, and text too.
static bool read_number(const Slot* slot, PyObject* value, tdsl_complex* number) {
  if (PyFloat_Check(value) || PyLong_Check(value)) {
    *number = (tdsl_complex){PyFloat_AsDouble(value), 0};
    return true;
  }
  if (PyUnicode_Check(value)) return false;
  PyObject* complex = PyObject_CallFunctionObjArgs((PyObject*)&PyComplex_Type, value, NULL);
  if (complex == NULL) return false;
  *number = (tdsl_complex){PyComplex_RealAsDouble(complex), PyComplex_ImagAsDouble(complex)};
  Py_DECREF(complex);
  return slot->kind == kComplex || number->im == 0;
}

bool read_scalar(const Slot* slot, PyObject* value, tdsl_argument* argument) {
  bool suits = false;
  if (slot->kind == kBool) {
    argument->integer = PyObject_RichCompareBool(value, Py_True, Py_EQ);
    suits = argument->integer == 1 ||
            (argument->integer == 0 && PyObject_RichCompareBool(value, Py_False, Py_EQ) == 1);
  } else if (slot->kind == kSigned || slot->kind == kUnsigned) {
    suits = read_integer(slot, value, &argument->integer);
  } else {
    suits = read_number(slot, value, &argument->number);
  }
  if (PyErr_Occurred() == NULL) return suits;
  PyErr_Clear();
  return false;
}
