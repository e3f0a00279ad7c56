#include "compiler/tensor/verify.h"

#include <algorithm>
#include <set>

#include "compiler/base/error.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::tensor {
namespace {

using Indices = std::set<sym::Expr>;

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function), states_(function.tensors.size(), State::Undefined) {}

  void run() {
    check_sizes();
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.kind == Parameter::Kind::Size) continue;
      define(parameter.tensor);
      if (parameter.kind != Parameter::Kind::Scalar) continue;
      const Tensor& tensor = tensor_at(parameter.tensor);
      const Value fallback = parameter.default_value;
      expect(tensor.shape.empty(), "a scalar parameter has axes");
      expect(!fallback || (fallback.is_constant() && fallback.type() == tensor.type),
             "a default is no constant of its type");
    }
    for (const Requirement& requirement : function_.requirements) {
      check_value(requirement.condition, Type::Bool, {});
      expect(!requirement.condition.has_reads(), "a requirement reads data");
    }
    for (const Statement& statement : function_.body) check(statement, {});

    place_ = "its results";
    for (const Result& result : function_.results) use(result.tensor);
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.kind != Parameter::Kind::Inout) continue;
      use(parameter.updated);
      expect_alike(parameter.tensor, parameter.updated);
    }
  }

 private:
  enum class State : uint8_t { Undefined, Visible, Expired };

  void expect(bool holds, std::string_view fault, std::string_view subject = {}) const {
    if (holds) return;
    throw InternalError("invalid Tensor IR in " + function_.name + ", at " + place_ + ": " +
                        std::string(fault) + (subject.empty() ? "" : ": ") + std::string(subject));
  }

  const Tensor& tensor_at(TensorId id) const {
    expect(id >= 0 && static_cast<size_t>(id) < function_.tensors.size(), "no tensor has the number",
           std::to_string(id));
    return function_.tensors[id];
  }

  void define(TensorId id) {
    const Tensor& tensor = tensor_at(id);
    expect(states_[id] == State::Undefined, "a tensor is defined twice", tensor.name);
    for (const sym::Expr extent : tensor.shape) check_extent(extent);
    states_[id] = State::Visible;
  }

  const Tensor& use(TensorId id) const {
    const Tensor& tensor = tensor_at(id);
    expect(states_[id] == State::Visible, "a tensor is used where it is not defined", tensor.name);
    return tensor;
  }

  void expect_alike(TensorId a, TensorId b) const {
    expect(tensor_at(a).type == tensor_at(b).type && tensor_at(a).shape.size() == tensor_at(b).shape.size(),
           "two versions of a tensor differ in type or rank", tensor_at(a).name);
  }

  void check_sizes() {
    const auto add = [&](sym::Expr size) {
      expect(size.is_variable() && !size.uses_indices() && sizes_.insert(size).second,
             "a size is bound twice, or is no size");
    };
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.kind == Parameter::Kind::Size) add(parameter.size);
    }
    for (const SizeBinding& binding : function_.bindings) {
      expect(static_cast<size_t>(binding.parameter) < function_.parameters.size() &&
                 static_cast<size_t>(binding.axis) <
                     tensor_at(function_.parameters[binding.parameter].tensor).shape.size(),
             "a size is bound by an axis that does not exist");
      check_extent(binding.offset);
      check_extent(binding.scale);
      add(binding.size);
    }
  }

  void check_extent(sym::Expr extent) const {
    for (const sym::Expr variable : extent.variables()) {
      expect(sizes_.contains(variable), "an extent uses what is no known size", variable.name());
    }
  }

  void check_value(Value root, Type type, const Indices& scope) const {
    expect(static_cast<bool>(root), "a value is missing");
    expect(root.op() != Op::Reduce && root.type() == type, "a value does not have the type", name_of(type));
    expect(!root.has_variables(), "a variable is used outside a reducer");
    for (const sym::Expr index : root.free_indices())
      expect(scope.contains(index), "an index is not bound", index.name());
    for (const Value node : postorder(root)) check_node(node);
  }

  void check_node(Value node) const {
    for (const Value operand : node.operands()) {
      expect(operand.op() != Op::Reduce || node.op() == Op::State, "a reduction is used without a state");
    }
    if (node.op() == Op::Index) {
      for (const sym::Expr variable : node.index().variables()) {
        expect(variable.uses_indices() || sizes_.contains(variable), "a size is not bound", variable.name());
      }
    } else if (node.op() == Op::Read) {
      const Tensor& tensor = use(node.id());
      expect(node.type() == tensor.type && node.subscripts().size() == tensor.shape.size(),
             "a read has another type or rank than its tensor", tensor.name);
    } else if (node.op() == Op::Checked) {
      expect(static_cast<size_t>(node.id()) < function_.sites.size(), "a check has no site");
    } else if (node.op() == Op::Reduce) {
      check_reducer(node.reduction().reducer);
    }
  }

  void check_reducer(const Reducer& reducer) const {
    const size_t states = reducer.start.size();
    for (const Value node : postorder(reducer.merge)) {
      expect(node.op() != Op::Read, "a reducer reads a tensor", reducer.name);
      if (node.op() != Op::Variable) continue;
      const auto number = static_cast<size_t>(node.id());
      expect(number < 2 * states && node.type() == reducer.start[number % states].type(),
             "a reducer uses a variable that is none of its states", reducer.name);
    }
  }

  void bind(sym::Expr index, Indices& scope) const {
    expect(index.is_variable() && index.uses_indices() && scope.insert(index).second,
           "an index is bound twice, or is no index");
  }

  void check_range(const Range& range, Indices& scope) const {
    check_value(range.begin, Type::I64, scope);
    check_value(range.end, Type::I64, scope);
    bind(range.index, scope);
  }

  void check(const Statement& statement, const Indices& scope) {
    std::visit(
        [&](const auto& kind) {
          place_ = "`" + kind.origin.text + "`";
          check_kind(kind, scope);
        },
        statement);
    for (const TensorId output : outputs_of(statement)) {
      if (!std::holds_alternative<Scan>(statement)) define(output);
    }
  }

  void check_kind(const Definition& definition, Indices scope) const {
    const Tensor& tensor = tensor_at(definition.tensor);
    expect(definition.indices.size() == tensor.shape.size(), "a definition has not one index an axis",
           tensor.name);
    for (const sym::Expr index : definition.indices) bind(index, scope);
    check_value(definition.value, tensor.type, scope);
  }

  void check_kind(const Update& update, Indices scope) const {
    const Tensor& base = use(update.base);
    expect_alike(update.base, update.tensor);
    for (const Range& range : update.ranges) check_range(range, scope);
    expect(update.subscripts.size() == base.shape.size(), "an update has not one subscript an axis",
           base.name);
    for (const Value subscript : update.subscripts) check_value(subscript, Type::I64, scope);
    const bool combines = update.value && update.combine != Update::Combine::Overwrite;
    check_value(update.value, combines ? widened(update.value.type()) : base.type, scope);
    check_value(update.condition, Type::Bool, scope);
  }

  void check_kind(const Scan& scan, const Indices& scope) {
    for (const Scan::Axis& axis : scan.axes) check_extent(axis.extent);
    for (const Definition& definition : scan.definitions) define(definition.tensor);
    for (const Definition& definition : scan.definitions) {
      check_kind(definition, scope);
      for (const Scan::Axis& axis : scan.axes) {
        expect(std::ranges::count(definition.indices, axis.index) == 1,
               "a definition lacks an index of its scan");
      }
    }
  }

  void check_kind(const Repeat& repeat, Indices scope) {
    check_range(repeat.range, scope);
    for (const Repeat::Carried& carried : repeat.carried) use(carried.initial);
    for (const Repeat::Carried& carried : repeat.carried) define(carried.current);
    check_value(repeat.condition, Type::Bool, scope);
    for (const Statement& statement : repeat.body) check(statement, scope);
    for (const Repeat::Carried& carried : repeat.carried) {
      use(carried.next);
      for (const TensorId other : {carried.current, carried.next, carried.final})
        expect_alike(carried.initial, other);
    }
    for (const Repeat::Carried& carried : repeat.carried) states_[carried.current] = State::Expired;
    for (const Statement& statement : repeat.body) {
      for (const TensorId output : outputs_of(statement)) states_[output] = State::Expired;
    }
  }

  const Function& function_;
  std::vector<State> states_;
  std::set<sym::Expr> sizes_;
  std::string place_ = "its parameters";
};

}  // namespace

void verify(const Function& function) { Verifier(function).run(); }

}  // namespace tdslc::tensor
