// The scalar DAG of Tensor IR. Nodes are interned, so equal expressions are the same pointer.
//
// Every node may be evaluated wherever its indices are in range, whichever way the selects above it go:
// a read or a check that holds only under a condition carries that condition itself. So a vector can
// evaluate both sides of a select, and no pass tracks the path to a node.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/type.h"
#include "compiler/symbolic/expr.h"

namespace tdslc::tensor {

// Unless its comment says otherwise, an operation's operands and result share one widened type.
enum class Op : uint8_t {
  Constant,  // of any type but i64, whose constants are Index nodes
  Index,     // an i64 made of indices and sizes
  Variable,  // a numbered slot: an argument of a reducer's merge, or a register of Loop IR
  Read,      // operands: subscripts (i64), then a guard. In bounds where the guard holds, and 0 elsewhere
  Checked,   // operands: value, ok, subscript (i64 or u64). Is the value; fails the call where `ok` is false
  Reduce,    // a tuple of states, only ever an operand of State. See Reduction
  State,     // state number id() of its operand
  Select,    // bool, then two operands of any one type
  Cast,      // between any two types, as the language casts
  Bitcast,   // between types of one width
  // clang-format off
  Add, Sub, Mul, Div, FloorDiv, Mod, Neg, Abs, Sign, Min, Max,  // Abs of a complex value is real
  Pow,                                  // floats and complex values; an integer power is made of Mul
  And, Or, Xor, Not,                    // on integers, bit by bit, and on bool
  ShiftLeft, ShiftRight,                // the count has the shifted value's type
  Popcount, Clz,                        // from any integer type, to i32
  Equal, NotEqual, Less, LessEqual,     // to bool; Equal and NotEqual take bool too
  IsNan, IsInf, IsFinite,               // to bool
  Floor, Ceil, Round, Trunc, Tf32, Sqrt, Rsqrt, Cbrt, Exp, Exp2, Expm1, Log, Log2, Log10, Log1p,
  Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Erf, Erfc, Lgamma, Hypot, Copysign, Fma,
  Complex, Real, Imag, Conj,            // between a complex type and its part
  RandomBits, Uniform, Normal,          // from an i64 seed and up to four i64 counters, to u32 or f32
  StopGrad,                             // its operand, of any type
  // clang-format on
  Foreign,  // operands: arguments, then a guard. An imported C++ function where the guard holds, else 0
};

// In lower case, and for a built-in function its name in source: "floordiv", "exp", "random_bits".
std::string_view name_of(Op op);

using TensorId = int;  // a place in Function::tensors
struct Node;
struct Reduction;

class Value {
 public:
  Value() = default;  // no value
  explicit operator bool() const { return node_ != nullptr; }

  Op op() const;
  Type type() const;
  // For a Reduce: each range's begin and end, the terms, then the guard.
  std::span<const Value> operands() const;
  Value operator[](size_t operand) const { return operands()[operand]; }

  int id() const;                       // a Read's tensor, a Checked's site, a Variable's or State's number
  sym::Expr index() const;              // of an Index
  int64_t integer() const;              // of an integer or bool Constant; a u64 keeps its bits
  std::complex<double> number() const;  // of a float or complex Constant, which its type holds exactly
  const Reduction& reduction() const;   // of a Reduce
  std::span<const Value> subscripts() const;  // of a Read
  Value guard() const;                        // of a Read, a Reduce or a Foreign

  std::optional<sym::Expr> as_index() const;
  bool is_constant() const;      // a Constant, or a constant Index
  bool is(double number) const;  // a constant of that value; a bool is 0 or 1

  // Stored with the node, so cheap.
  std::span<const sym::Expr> free_indices() const;  // sorted; without sizes and indices bound inside
  bool uses(sym::Expr index) const;
  bool has_reads() const;
  bool has_checks() const;  // or Foreign nodes, which may fail too
  bool has_reductions() const;
  bool has_variables() const;  // a reducer's own do not count

  // The source's name for this value, if it has one: only a hint, for readable output. The first name
  // given stays, and with_operands() and substitute() pass it on. Leaves take none.
  const std::string& name() const;
  void suggest_name(const std::string& name) const;

  bool operator==(const Value& other) const = default;
  std::strong_ordering operator<=>(const Value& other) const;  // by age, so operands come first
  size_t hash() const;

 private:
  friend struct Node;
  explicit Value(const Node& node) : node_(&node) {}
  const Node* node_ = nullptr;
};

// An associative, commutative way to merge two tuples of n states. In `merge`, Variables 0 to n - 1 are
// the one tuple, and n to 2n - 1 the other. A term is itself a tuple of states, and whatever finishes a
// reduction (the division of a mean) is an ordinary operation on its State.
struct Reducer {
  enum class Kind : uint8_t { Sum, Prod, Max, Min, Any, All, ArgMax, ArgMin, Custom };
  Kind kind = Kind::Sum;
  std::string name;
  std::vector<Value> start;  // constants
  std::vector<Value> merge;
  bool operator==(const Reducer& other) const = default;
};

struct Range {
  sym::Expr index;
  Value begin, end;  // i64; may use earlier indices of the same list
  bool operator==(const Range& other) const = default;
};

struct Reduction {
  Reducer reducer;
  std::vector<Range> ranges;
  std::vector<Value> terms;
  Value guard;  // where it is false, the reduction is of nothing, and neither ranges nor terms matter
};

// Builders. They check types, keep arithmetic on Index nodes symbolic, and fold what is exact: operations
// on constants that round once, casts that change nothing, and logic and selects on a constant condition.
// Arithmetic on Index nodes that may wrap, or grows very long, becomes ordinary operations.
Value integer(Type type, int64_t value);              // wraps into an integer type or bool
Value number(Type type, std::complex<double> value);  // rounds once; into any type that can hold it
Value boolean(bool value);
Value index(sym::Expr expr);
Value variable(Type type, int number);
Value read(TensorId tensor, Type type, std::vector<Value> subscripts, Value guard = boolean(true));
Value checked(Value value, Value ok, Value subscript, int site);
Value reduce(Reduction reduction);
Value state(Value reduce, int number);
Value select(Value condition, Value yes, Value no);
Value cast(Type to, Value value);
Value bitcast(Type to, Value value);
Value apply(Op op, std::vector<Value> operands);  // any operation from Add on
Value both(Value a, Value b);
Value either(Value a, Value b);
Value negated(Value condition);
Value in_range(Value subscript, sym::Expr extent);  // 0 <= subscript < extent, for an i64

// A built-in reducer over terms of the given type. ArgMax and ArgMin have the states (value, i64 position),
// and start from position -1, which loses to every other.
Reducer builtin_reducer(Reducer::Kind kind, Type type);

// The same operation on other operands, folded as its builder would.
Value with_operands(Value value, std::vector<Value> operands);

}  // namespace tdslc::tensor

template <>
struct std::hash<tdslc::tensor::Value> {
  size_t operator()(const tdslc::tensor::Value& value) const { return value.hash(); }
};
