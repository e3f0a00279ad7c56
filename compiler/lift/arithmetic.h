// C's operators and <math.h>, as Tensor IR.
//
// An integer that is made of indices and sizes is an Index node, whatever its C type. An unsigned one stands
// for its value modulo the type's range, until an operation needs it exactly. A comparison is a bool.
#pragma once

#include <string>
#include <string_view>

#include "compiler/lift/program.h"

namespace tdslc::lift {

inline constexpr const char* kNoNaN =
    "no NaN reaches a maximum or a minimum: C would pass over it, and TDSL gives NaN";

class Arithmetic {
 public:
  // `facts` are those of the place that is being read, and gain what the program comes to require.
  Arithmetic(Program& program, sym::Facts& facts) : program_(program), facts_(facts) {}

  // An Index node whose value is the C's, or else a value of the type.
  Value exact(Value value, Type type);
  Value truth(Value value, Type type);
  Value converted(Value value, Type from, Type to);
  Value unary(std::string_view sign, Value value, Type type);
  // Both operands have the type, but for a shift's count.
  Value binary(std::string_view sign, Value a, Value b, Type type);
  Value choice(Value condition, Value yes, Value no, Type type);
  // No value if the function is unknown. The arguments have been converted to the parameters' types.
  Value library_call(std::string name, Values arguments, const std::vector<Type>& types, Type result);

 private:
  bool is_nonnegative(Expr expr);
  Expr in_numbers(Expr expr) const;
  bool may_be_meant_to_wrap(Expr expr, Type type) const;
  Value divided(bool wants_remainder, Value a, Value b, Type type);
  Value compared(std::string_view sign, Value a, Value b, Type type);

  Program& program_;
  sym::Facts& facts_;
};

// Min or Max, if `condition ? yes : no` picks one of the two values that it compares.
std::optional<Op> extreme_picked(Value condition, Value yes, Value no);

}  // namespace tdslc::lift
