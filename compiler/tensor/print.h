// Tensor IR as text.
#pragma once

#include <functional>
#include <string>

#include "compiler/tensor/function.h"

namespace tdslc::tensor {

// TDSL that compiles again to the same results, and is about as long as the DAG. The language has no words
// for a reducer with several states, other than argmax and argmin: that prints as `name[k in 0..N](a, b).0`.
std::string to_tdsl(const Function& function);

// One line, for people. Variables print as v0, v1, ...; long shared parts follow a `where`.
std::string to_string(Value value, const std::function<std::string(TensorId)>& name_of);
std::string to_string(Value value, const Function& function);

}  // namespace tdslc::tensor
