#include "compiler/optimize/expand_complex.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/optimize/complex_arithmetic.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {
namespace {

using tensor::Op;
using tensor::Reducer;
using tensor::Value;

Value call(Op op, Value x) { return tensor::apply(op, {x}); }

void append(std::vector<Value>& values, const Parts& parts) {
  values.push_back(parts.real);
  if (parts.imag) values.push_back(parts.imag);
}

// What each node becomes. A real node has no `imag`.
class Expander {
 public:
  Value expand_root(Value root) {
    const Parts parts = expand(root);
    return parts.imag ? tensor::apply(Op::Complex, {parts.real, parts.imag}) : parts.real;
  }

 private:
  Parts expand(Value root) {
    for (const Value node : tensor::postorder(root, [&](Value v) { return !parts_.contains(v); })) {
      if (parts_.contains(node)) continue;
      const Parts parts = expand_node(node);
      if (parts.imag && !node.name().empty()) {
        parts.real.suggest_name(node.name() + "_re");
        parts.imag.suggest_name(node.name() + "_im");
      }
      parts_.emplace(node, parts);
    }
    return parts_.at(root);
  }

  Parts expand_node(Value node) {
    if (node.op() == Op::Reduce) {
      states_.emplace(node, expand_reduction(node.reduction()));
      return {node, {}};
    }
    if (node.op() == Op::State) return states_.at(node[0]).at(node.id());

    const auto is_split = [&](Value operand) { return static_cast<bool>(parts_.at(operand).imag); };
    if (is_complex(node.type())) return expand_complex_result(node);
    if (std::ranges::any_of(node.operands(), is_split)) return {expand_real_result(node), {}};
    return {with_real_operands(node), {}};
  }

  Value with_real_operands(Value node) const {
    if (node.operands().empty()) return node;
    std::vector<Value> operands;
    for (const Value operand : node.operands()) operands.push_back(parts_.at(operand).real);
    return tensor::with_operands(node, std::move(operands));
  }

  Parts expand_complex_result(Value node) const {
    const Type part = part_of(node.type());
    const auto at = [&](size_t operand) -> const Parts& { return parts_.at(node[operand]); };
    switch (node.op()) {
      case Op::Constant:
        return {tensor::number(part, node.number().real()), tensor::number(part, node.number().imag())};
      case Op::Read: {
        const Value read = with_real_operands(node);
        return {call(Op::Real, read), call(Op::Imag, read)};
      }
      case Op::Checked:
        return {tensor::checked(at(0).real, at(1).real, at(2).real, node.id()),
                tensor::checked(at(0).imag, at(1).real, at(2).real, node.id())};
      case Op::Cast:
        return {tensor::cast(part, at(0).real),
                at(0).imag ? tensor::cast(part, at(0).imag) : tensor::number(part, 0)};
      case Op::Bitcast:
        return at(0).imag ? at(0) : from_bits(at(0).real);
      case Op::Select:
        return complex_select(at(0).real, at(1), at(2));
      case Op::Complex:
        return {at(0).real, at(1).real};
      case Op::StopGrad:
        return at(0);
      case Op::Neg:
        return {call(Op::Neg, at(0).real), call(Op::Neg, at(0).imag)};
      case Op::Conj:
        return {at(0).real, call(Op::Neg, at(0).imag)};
      case Op::Add:
        return complex_sum(at(0), at(1));
      case Op::Sub:
        return complex_difference(at(0), at(1));
      case Op::Mul:
        return complex_product(at(0), at(1));
      case Op::Fma:
        return complex_sum(complex_product(at(0), at(1)), at(2));
      case Op::Div:
        return complex_quotient(at(0), at(1));
      case Op::Pow:
        return complex_power(at(0), at(1));
      case Op::Sqrt:
        return complex_sqrt(at(0));
      case Op::Log:
        return complex_log(at(0));
      case Op::Exp:
        return complex_exp(at(0));
      default:
        throw InternalError(fmt::format("`{}` gives no complex value", name_of(node.op())));
    }
  }

  Value expand_real_result(Value node) const {
    const Parts& z = parts_.at(node[0]);
    switch (node.op()) {
      case Op::Real:
        return z.real;
      case Op::Imag:
        return z.imag;
      case Op::Abs:
        return tensor::apply(Op::Hypot, {z.real, z.imag});
      case Op::Equal:
        return complex_equal(z, parts_.at(node[1]));
      case Op::NotEqual:
        return tensor::negated(complex_equal(z, parts_.at(node[1])));
      case Op::Bitcast:
        return tensor::bitcast(node.type(), bits_of(z));
      case Op::Cast:
        if (node.type() != Type::Bool) return tensor::cast(node.type(), z.real);
        return tensor::either(tensor::cast(Type::Bool, z.real), tensor::cast(Type::Bool, z.imag));
      default:
        throw InternalError(fmt::format("`{}` takes no complex value", name_of(node.op())));
    }
  }

  // A c64 has its real part in the low half.
  static Value bits_of(const Parts& z) {
    const auto wide = [](Value part) { return tensor::cast(Type::U64, tensor::bitcast(Type::U32, part)); };
    const Value high = tensor::apply(Op::ShiftLeft, {wide(z.imag), tensor::integer(Type::U64, 32)});
    return tensor::apply(Op::Or, {wide(z.real), high});
  }

  static Parts from_bits(Value value) {
    const auto part = [](Value bits) { return tensor::bitcast(Type::F32, tensor::cast(Type::U32, bits)); };
    const Value bits = tensor::bitcast(Type::U64, value);
    return {part(bits), part(tensor::apply(Op::ShiftRight, {bits, tensor::integer(Type::U64, 32)}))};
  }

  static Reducer expand_reducer(const Reducer& reducer) {
    Expander inner;
    Reducer result = {reducer.kind, reducer.name, {}, {}};
    for (const Value start : reducer.start) append(result.start, inner.expand(start));
    if (result.start.size() != reducer.start.size()) result.kind = Reducer::Kind::Custom;

    int next = 0;
    for (size_t slot = 0; slot < 2 * reducer.start.size(); ++slot) {
      const Type type = reducer.start[slot % reducer.start.size()].type();
      Parts& parts = inner.parts_[tensor::variable(type, static_cast<int>(slot))];
      parts.real = tensor::variable(part_of(type), next++);
      if (is_complex(type)) parts.imag = tensor::variable(part_of(type), next++);
    }
    for (const Value merge : reducer.merge) append(result.merge, inner.expand(merge));
    return result;
  }

  // Gives the parts of each state.
  std::vector<Parts> expand_reduction(const tensor::Reduction& old) const {
    tensor::Reduction reduction = {{}, {}, {}, parts_.at(old.guard).real};
    for (const tensor::Range& range : old.ranges) {
      reduction.ranges.push_back({range.index, parts_.at(range.begin).real, parts_.at(range.end).real});
    }

    const Type first_type = old.terms[0].type();
    if (old.reducer.kind == Reducer::Kind::Sum && is_complex(first_type)) {
      reduction.reducer = tensor::builtin_reducer(Reducer::Kind::Sum, part_of(first_type));
      const auto sum_of = [&](Value term) {
        reduction.terms = {term};
        return tensor::state(tensor::reduce(reduction), 0);
      };
      const Parts& term = parts_.at(old.terms[0]);
      return {{sum_of(term.real), sum_of(term.imag)}};
    }

    reduction.reducer = expand_reducer(old.reducer);
    for (const Value term : old.terms) append(reduction.terms, parts_.at(term));
    const Value node = tensor::reduce(std::move(reduction));
    std::vector<Parts> states;
    int next = 0;
    for (const Value term : old.terms) {
      Parts& parts = states.emplace_back();
      parts.real = tensor::state(node, next++);
      if (is_complex(term.type())) parts.imag = tensor::state(node, next++);
    }
    return states;
  }

  std::unordered_map<Value, Parts> parts_;
  std::unordered_map<Value, std::vector<Parts>> states_;  // by Reduce
};

void expand_statements(std::vector<tensor::Statement>& statements) {
  for (tensor::Statement& statement : statements) {
    if (auto* repeat = std::get_if<tensor::Repeat>(&statement)) expand_statements(repeat->body);
    Expander expander;
    for (Value* value : tensor::values_of(statement)) {
      if (*value) *value = expander.expand_root(*value);
    }
  }
}

}  // namespace

void expand_complex(tensor::Function& function) { expand_statements(function.body); }

}  // namespace tdslc::optimize
