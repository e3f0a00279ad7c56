// A C function on its way to TDSL: first a list of assignments to cells, each with the loops round it, and
// then a list of statements on whole arrays. Values are Tensor IR nodes whose reads have no guard.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/symbolic/facts.h"
#include "compiler/tensor/value.h"

namespace tdslc::lift {

using sym::Expr;
using tensor::Op;
using tensor::Value;
using Values = std::vector<Value>;

// Thrown where C cannot be shown to equal any TDSL.
struct Refusal {
  Diagnostic diagnostic;
};
[[noreturn]] void refuse(const Location& location, std::string reason, std::string help = "");

struct Loop : tensor::Range {
  bool reverse = false;

  // Takes the range of `sign * index + offset`, where the sign is 1 or -1.
  void shift(int64_t sign, Expr offset);
};

struct Array {
  enum class Role : uint8_t { Memory, ByValue, Constant, Local };  // the first two are the caller's
  std::string name;
  Type type = Type::F32;
  Role role = Role::Local;
  std::vector<Expr> shape;
  Location location;
  bool is_open = false;       // a pointer: the first extent is still to be found
  bool is_scalar = false;     // a scalar variable in C, whatever axes it has gained
  bool is_anonymous = false;  // the C has no name for it
  bool is_needed = false;     // reads of it tell TDSL a range
  std::vector<Loop> loops;    // round a local array's declaration
  std::string literal;        // of a Constant
};

struct Assignment {
  enum class Combine : uint8_t { None, Add, Subtract, Multiply, Max, Min };

  Value target;  // a Read
  Value value;
  Value condition = tensor::boolean(true);
  Combine combine = Combine::None;  // how the value joins what the cell holds, in the value's type
  std::vector<Loop> loops;          // outermost first
  std::vector<int> scope;           // numbers the loops and branches round it, outermost first
  std::set<int> lines;              // of the C that it came from

  int array() const { return target.id(); }
  Values reads() const;  // without the target itself
  bool reads(int array) const;
  // Replaces the target, the value, the condition and the loops' ends.
  void transform(const std::function<Value(Value)>& change);
  void substitute(Expr index, Expr with);
};

// An Assign runs its assignment's loops all at once, and reads before it writes. The others run their axes in
// order.
struct Step {
  enum class Kind : uint8_t { Assign, Repeat, Scan };
  Kind kind = Kind::Assign;
  Assignment assignment;
  std::vector<Loop> axes;
  std::vector<Step> body;

  void transform(const std::function<Value(Value)>& change);
  bool any_assignment(const std::function<bool(const Assignment&)>& test) const;
  bool reads(int array) const;
  bool writes(int array) const;
  bool touches(int array) const { return reads(array) || writes(array); }
};
using Steps = std::vector<Step>;

// An array or a size, and the variable of the C file that it stands for.
struct Parameter {
  int variable = -1;  // none for the value that the function returns, and for an array's unknown length
  int array = -1;
  Expr size;
};

struct Program {
  std::vector<Array> arrays;
  std::vector<Parameter> parameters;
  std::vector<std::pair<Expr, int64_t>> named_sizes;  // macros and constants
  std::vector<Expr> requirements;                     // none is negative
  sym::Facts facts;                                   // what those two say
  std::set<std::string> assumptions;
  std::vector<Assignment> assignments;  // in the order of the source

  int add(Array array);
  void require_nonnegative(Expr of_sizes);
  // The count of 0..end: the same, unless it may be negative.
  Expr extent_for(Expr end) const;
};

size_t shared_loops(const Assignment& a, const Assignment& b);
void assume_in(sym::Facts& facts, const tensor::Range& range);
sym::Facts facts_in(sym::Facts outer, const Assignment& assignment);
// The lowest and highest values of an expression in the loops, without their indices.
std::optional<sym::Bounds> bounds_in(Expr expr, const std::vector<Loop>& loops, const sym::Facts& facts);

Value less(Expr a, Expr b);
Value at_most(Expr a, Expr b);
// A comparison of index expressions, as an expression that is not negative just where it holds.
std::optional<Expr> slack_of(Value comparison);
Value read_of(const Program& program, int array, Values subscripts = {});
Value replace_reads(Value root, int array, const std::function<Value(Value read)>& replacement);

// Whether each index is itself a subscript of the target, and the others are made of indices and sizes.
bool is_cellwise(const Assignment& assignment);
// Whether it overwrites every cell.
bool covers_array(const Program& program, const Assignment& assignment);
// Whether TDSL would infer this range for the index, from the reads in the values and from a target with a
// known shape. Reads of the arrays in `unshaped` tell it nothing.
bool is_range_implied(const Program& program, const tensor::Range& range, const Values& values,
                      Value target = {}, const std::set<int>& unshaped = {});

// What holds at a place in a value.
struct Place {
  sym::Facts facts;
  Values conditions;

  Place under(Value condition) const;
  std::optional<bool> decide(Value condition) const;
};
// Rebuilds from the leaves up. `rule` sees each node with its new operands.
Value rewrite_in_place(Value root, const Place& place, const std::function<Value(Value, const Place&)>& rule);
void rewrite_in_place(Assignment& assignment, const sym::Facts& outer,
                      const std::function<Value(Value, const Place&)>& rule);

}  // namespace tdslc::lift
