// Tensor IR: an export as pure single-assignment statements, with every call inlined.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/base/location.h"
#include "compiler/symbolic/facts.h"
#include "compiler/tensor/value.h"

namespace tdslc::tensor {

enum class Storage : uint8_t { Free, Virtual, Stored };

// One version of a tensor. An update makes a new one under the same name.
struct Tensor {
  std::string name;
  Type type = Type::F32;
  std::vector<sym::Expr> shape;     // of sizes alone; never negative once the entry checks have passed
  Storage storage = Storage::Free;  // what the source promised
  bool is_named = true;             // false for a temporary that the source has no name for
};

// Where a statement came from.
struct Origin {
  Location location;
  std::string text;                  // the source statement, on one line and without comments
  std::vector<Location> calls = {};  // that it was inlined through, innermost first
};

// `tensor[indices] = value`, for every cell. The value has the tensor's type.
struct Definition {
  TensorId tensor = 0;
  std::vector<sym::Expr> indices;  // one distinct index an axis
  Value value;
  Origin origin;
};

// `tensor` is `base`, with `value` combined into the cell at `subscripts` at each point of the ranges where
// the condition holds. An update of every cell by plain indices is a Definition instead.
struct Update {
  enum class Combine : uint8_t { Overwrite, Add, Mul, Max, Min };

  TensorId tensor = 0;
  TensorId base = 0;
  std::vector<Range> ranges;      // in row-major order, which decides the last of several overwrites
  std::vector<Value> subscripts;  // i64; in bounds where the condition holds
  // An overwrite's has the tensor's type. Otherwise cells are cast to its type, combined, and cast back
  // once at the end.
  Value value;
  Value condition;  // carries the checks of the subscripts
  Combine combine = Combine::Overwrite;
  bool is_injective = false;  // proved: no two points meet in a cell
  Origin origin;
};

// Definitions that read their own and each other's earlier steps. Each has every axis's index among its own.
struct Scan {
  struct Axis {
    sym::Expr index, extent;
    bool reverse = false;
  };
  std::vector<Axis> axes;  // outermost first
  std::vector<Definition> definitions;
  Origin origin;
};

struct Repeat;
using Statement = std::variant<Definition, Update, Scan, Repeat>;

struct Repeat {
  // Four tensors of one type and shape. The body and the condition read `current`, which is `initial` in
  // the first round and the last round's `next` after that. Later statements read `final`.
  struct Carried {
    TensorId initial = 0, current = 0, next = 0, final = 0;
  };
  Range range;      // read once, before the first round
  Value condition;  // tested before each round; may use the range's index
  std::vector<Carried> carried;
  std::vector<Statement> body;
  Origin origin;
};

struct Parameter {
  enum class Kind : uint8_t { Input, Inout, Scalar, Size };
  Kind kind = Kind::Input;
  std::string name;
  TensorId tensor = -1;   // as passed in; a Scalar's has rank 0; a Size has none
  TensorId updated = -1;  // an Inout's last version
  sym::Expr size;         // a Size's variable
  Value default_value;    // a Scalar's, if it has one: a constant
  Location location;
};

struct Result {
  std::string name;
  TensorId tensor = 0;
};

// `size = (extent - offset) / scale`, from one axis of an argument. Offset and scale use earlier sizes.
struct SizeBinding {
  sym::Expr size;
  int parameter = 0, axis = 0;
  sym::Expr offset = 0, scale = 1;
};

// A condition on sizes alone. Its message is a whole sentence in the user's names; whoever reports it adds
// the values of the sizes in the condition.
struct Requirement {
  Value condition;
  std::string message;
  Location location;
};

// What a Checked node stands for.
struct CheckSite {
  Origin origin;
  std::string tensor;  // the name of what is subscripted
  int axis = 0;
  sym::Expr extent;
};

// On entry: the sizes are bound in order, none may be negative, every argument's extents must equal its
// tensor's shape, and the requirements must hold.
struct Function {
  std::string name;
  std::string comment;    // the comment lines right above the export, without their `#`
  std::string signature;  // as TDSL, with inferred types and shapes filled in
  Location location;
  std::optional<int> max_kernels;

  std::vector<Parameter> parameters;
  std::vector<Result> results;
  std::vector<SizeBinding> bindings;
  std::vector<Requirement> requirements;

  std::vector<Tensor> tensors;
  std::vector<CheckSite> sites;
  std::vector<Statement> body;

  TensorId add(Tensor tensor);
  Value read(TensorId tensor, const std::vector<sym::Expr>& subscripts) const;
  std::vector<sym::Expr> sizes() const;  // the Size parameters, then the bound sizes
  sym::Facts entry_facts() const;        // what holds once the entry checks have passed
};

// Every Value directly in a statement, those of a Scan's definitions included, but not of a Repeat's body.
std::vector<Value*> values_of(Statement& statement);
std::vector<Value> values_of(const Statement& statement);
// The tensors from outside a statement that it needs, sorted; and those that it defines for later ones.
std::vector<TensorId> inputs_of(const Statement& statement);
std::vector<TensorId> outputs_of(const Statement& statement);

}  // namespace tdslc::tensor
