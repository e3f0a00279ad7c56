// How types, constants and operations are spelled in OpenCL C.
#pragma once

#include <string>
#include <string_view>

#include "compiler/emit/expression.h"

namespace tdslc::emit {

// A bool is a byte, f16 and bf16 are their bits, and a complex value is a vector of two parts.
std::string_view opencl_type(Type type);

// A scope that prints OpenCL C, and hands out none of its names.
Scope opencl_scope();

}  // namespace tdslc::emit
