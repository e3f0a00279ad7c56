// One call from Python. What happens once, or only on failure, is left to methods of tdsl._export.Export.
#pragma once

#include <Python.h>

#include "runtime/python/calls.h"

enum { kMostAxes = 16 };

// In the order of tdsl._export.KINDS.
typedef enum { kArray, kWrittenArray, kBool, kSigned, kUnsigned, kReal, kComplex } Kind;

// A parameter or a result. Its objects belong to the function's description.
typedef struct {
  PyObject* name;
  Kind kind;
  DLDataType type;
  int rank;
  PyObject* default_value;  // or None
  PyObject* readers;        // by an array's Python type, as in tdsl._frameworks.Reader
} Slot;

// Fills `tensor`, whose shape and strides live as long as the new reference that it returns.
PyObject* read_array(PyObject* function, const Slot* slot, PyObject* array, DLTensor* tensor);
// False, with no exception set, if the value does not suit the slot.
bool read_scalar(const Slot* slot, PyObject* value, tdsl_argument* argument);
