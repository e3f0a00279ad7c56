#include "compiler/tensor/foreign.h"

#include <algorithm>
#include <deque>

#include "compiler/base/error.h"
#include "compiler/tensor/node.h"

namespace tdslc::tensor {
namespace {

// Lives as long as the nodes that refer to it.
std::deque<ForeignFunction>& foreign_functions() {
  static auto* const instance = new std::deque<ForeignFunction>;
  return *instance;
}

bool is_same_function(const ForeignFunction& a, const ForeignFunction& b) {
  constexpr auto kSpelling = &ForeignFunction::Parameter::cpp_type;
  return a.name == b.name && a.header.spelling == b.header.spelling && a.header.digest == b.header.digest &&
         std::ranges::equal(a.parameters, b.parameters, {}, kSpelling, kSpelling);
}

}  // namespace

Value call_foreign(ForeignFunction function, std::vector<Value> arguments, Value guard) {
  if (!std::ranges::equal(arguments, function.parameters, {}, &Value::type,
                          &ForeignFunction::Parameter::type) ||
      guard.type() != Type::Bool) {
    throw InternalError(function.name + " is called with operands of other types");
  }
  const Type type = function.result;
  if (guard.is(0)) return integer(type, 0);

  std::deque<ForeignFunction>& known = foreign_functions();
  const auto is_it = [&](const ForeignFunction& other) { return is_same_function(function, other); };
  const auto id = static_cast<int>(std::ranges::find_if(known, is_it) - known.begin());
  if (id == std::ssize(known)) known.push_back(std::move(function));
  arguments.push_back(guard);
  return Node::intern({.op = Op::Foreign, .type = type, .operands = std::move(arguments), .id = id});
}

const ForeignFunction& foreign_function(int id) { return foreign_functions().at(id); }

Scalar evaluate_foreign(int id, std::span<const Scalar> operands) {
  if (operands.back().integer == 0) return {};
  return foreign_function(id).evaluate(operands.first(operands.size() - 1));
}

}  // namespace tdslc::tensor
