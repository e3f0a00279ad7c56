// Functions that a program imports from C++ headers.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/base/location.h"
#include "compiler/tensor/scalar.h"
#include "compiler/tensor/value.h"

namespace tdslc::tensor {

struct ForeignHeader {
  std::string spelling;              // between the quotes of its `#include`
  std::vector<std::string> folders;  // absolute; searched for it, and for what it includes
  std::string definitions;           // the `#define` lines with which it is read
  std::string digest;                // of its text and that of what it includes
};

// One overload, or one instance of a template.
struct ForeignFunction {
  struct Parameter {
    Type type = Type::F32;
    std::string cpp_type;  // tells `long` from `long long`, as overloads do
  };

  std::string name;  // with its namespaces: "special::erfcx"
  std::vector<Parameter> parameters;
  Type result = Type::F32;
  ForeignHeader header;
  bool runs_on_host = true, runs_on_device = false;
  Location declaration, first_call;
  // For the interpreters.
  std::function<Scalar(std::span<const Scalar> arguments)> evaluate;
};

// A Foreign node. The arguments have the parameters' types. Calls of one function share the first's record.
Value call_foreign(ForeignFunction function, std::vector<Value> arguments, Value guard);

// By a Foreign node's id().
const ForeignFunction& foreign_function(int id);

// The value of a Foreign node, from those of its operands.
Scalar evaluate_foreign(int id, std::span<const Scalar> operands);

}  // namespace tdslc::tensor
