// The names in scope, and all else that an expression's meaning depends on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/check/builder.h"
#include "compiler/check/failure.h"
#include "compiler/check/inference.h"
#include "compiler/check/object.h"

namespace tdslc::check {

// What the source says about a tensor before it is defined.
struct Declared {
  std::optional<Type> type;
  std::optional<Shape> shape;
};

// A tensor of the scan that is being checked.
struct Scanned {
  int order = 0;                                            // of its definition in the block
  std::optional<std::vector<std::vector<sym::Expr>>> axes;  // the indices on its left, for each axis
  std::optional<Shape> shape;
  Operand cell;  // stands for any cell during a survey
  TensorId tensor = -1;
};

struct Variable {
  enum class Role : uint8_t {
    Input,
    Inout,
    Result,
    Local,
    Fixed
  };  // Fixed: a size, a type, a repeat's index
  Role role = Role::Local;
  Location location;
  std::optional<Object> object;  // none for a result that is not defined yet
  Declared declared;
  const Scanned* scanned = nullptr;
  bool is_faulty = false;  // its definition had an error, so its uses report none

  bool is_writable() const { return role != Role::Input && role != Role::Fixed; }
  const Operand* operand() const { return object ? std::get_if<Operand>(&*object) : nullptr; }
};

// One inlined call.
struct Frame {
  Symbol function;
  const Frame* caller = nullptr;
  Location call;
  std::map<std::string, Variable> variables;
  std::map<std::string, Location> expired;  // locals of repeats that have ended
  int open_repeats = 0;

  Variable* find(const std::string& name);
  tensor::Origin origin_of(const syntax::Statement& statement) const;
  bool has_statements() const { return function.is(syntax::Definition::Kind::TensorFunction); }
};

// An index, or a pack of them.
struct IndexBinding {
  std::string name;
  Operand operand;
};

struct Context {
  Context(Builder& owner, Frame& names)
      : builder(owner), frame(names), ranges(owner.rounds), path(owner.path) {}

  Builder& builder;
  Frame& frame;
  std::vector<IndexBinding> indices;
  const Context* outer = nullptr;  // of the statement from which this expression was hoisted

  Inference* inference = nullptr;  // none until a statement or a reduction needs one
  bool is_survey = false;
  std::vector<sym::Expr> guarded;  // in a survey: the indices that enclosing conditions use

  std::vector<tensor::Range> ranges;  // of the indices in scope, outer ones first
  Value path;  // the enclosing conditions; in a survey, only those on scalars and sizes

  const std::vector<tensor::Scan::Axis>* scan_axes = nullptr;
  int scan_order = 0;

  const IndexBinding* find_index(const std::string& name) const;
  // Leaves the enclosing ranges and conditions, for what means the same everywhere.
  void forget_place();
  // With the ranges and the path.
  sym::Facts facts() const;
};

// Puts what is evaluated during its life under further conditions.
class Under {
 public:
  explicit Under(Context& context)
      : context_(context), path_(context.path), guarded_(context.guarded.size()) {}
  Under(Context& context, Value condition) : Under(context) { add(condition); }
  Under(const Under&) = delete;
  Under& operator=(const Under&) = delete;
  ~Under();

  void add(Value condition);

 private:
  Context& context_;
  Value path_;
  size_t guarded_;
};

// Computes something that uses none of the statement's indices, once for both passes, under those of the
// enclosing conditions that use none either. It may emit statements.
Object hoist(Context& context, const Expression& key, const std::function<Object(Context&)>& compute);

// Adds the failure to the diagnostics, with the calls that led to the frame.
void report(Builder& builder, const Frame& frame, Failure failure);
void add_call_note(Failure& failure, const Frame& frame);

}  // namespace tdslc::check
