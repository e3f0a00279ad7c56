#include "compiler/gradient/cotangents.h"

#include <algorithm>
#include <utility>

#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

constexpr size_t kMostConditions = 6;  // that one tensor's cotangent hands on to the next

bool is_cheap(Value value) {
  while (value.op() == Op::Cast || value.op() == Op::Neg) value = value[0];
  const auto is_index = [](Value subscript) { return subscript.as_index().has_value(); };
  return value.is_constant() || (value.op() == Op::Read && std::ranges::all_of(value.subscripts(), is_index));
}

}  // namespace

Adjoint Cotangent::at(const std::vector<Value>& subscripts, Value guard) const {
  std::map<sym::Expr, Value> with;
  for (size_t axis = 0; axis < cell.size(); ++axis) with[cell[axis].index] = subscripts[axis];
  Adjoint there = adjoint.rewritten([&](Value value) { return guarded(substitute(value, with), guard); });
  if (guard.is(1)) return there;
  const Value taken = std::exchange(there.taken, boolean(true));
  return there.only_where(guard).only_where(taken);
}

const Loops& Cotangents::cell_of(TensorId tensor, const std::vector<Value>& subscripts) {
  const auto [found, is_new] = cells_.try_emplace(tensor);
  const std::vector<sym::Expr>& shape = writer_.function.tensors[tensor].shape;
  for (size_t axis = 0; is_new && axis < shape.size(); ++axis) {
    const bool is_named = !subscripts.empty() && !subscripts[axis].free_indices().empty();
    const std::string name = is_named ? subscripts[axis].free_indices().front().name() : "i";
    found->second.push_back({sym::Expr::new_index(name), index(0), index(shape[axis])});
  }
  return found->second;
}

void Cotangents::add(TensorId tensor, const Contribution& contribution) {
  const Loops& cell = cell_of(tensor, contribution.subscripts);
  if (scanned.contains(tensor)) return add(tensor, gathered_in_scan(contribution, cell, writer_.facts));
  if (const std::optional<Adjoint> adjoint = gathered(contribution, cell, writer_.facts))
    return add(tensor, *adjoint);
  received_[tensor].scattered.push_back(scattered(contribution));
}

void Cotangents::add(TensorId tensor, const Adjoint& adjoint) {
  if (adjoint.taken.is(0)) return;
  std::optional<Adjoint>& sum = received_[tensor].gathered;
  sum = sum ? *sum + adjoint : adjoint;
}

Value Cotangents::write(TensorId tensor, const Received& received, Type type) {
  const Loops& cell = cell_of(tensor);
  const std::string name = name_for(tensor);
  const auto define = [&](Value value) {
    const Value cells = writer_.define(name, cell, value);
    writer_.function.tensors[cells.id()].is_named = writer_.function.tensors[tensor].is_named;
    return cells;
  };
  const Value start = received.gathered ? received.gathered->masked()
                                        : number(widened(writer_.function.tensors[tensor].type), 0);
  if (received.scattered.empty()) return define(cast(type, start));
  Value sum = define(start);
  for (const Update& update : received.scattered) sum = writer_.update(sum, update);
  return sum.type() == type ? sum : define(cast(type, sum));
}

std::optional<Cotangent> Cotangents::settle(TensorId tensor, Type type) {
  if (!has(tensor)) return std::nullopt;
  const Received received = std::move(received_.extract(tensor).mapped());
  const std::optional<Adjoint>& gathered = received.gathered;
  const bool is_all_gathered = received.scattered.empty();
  if (is_all_gathered && gathered->is_masked && is_cheap(cast(type, gathered->value)))
    return Cotangent{cell_of(tensor), *gathered};

  Adjoint adjoint{.value = cast(widened(type), write(tensor, received, type))};
  adjoint.has_gaps = !gathered || gathered->has_gaps || !gathered->taken.is(1);
  if (is_all_gathered && conjuncts_of(gathered->taken).size() <= kMostConditions &&
      !gathered->taken.has_reductions()) {
    adjoint.taken = gathered->taken;
    adjoint.has_gaps = gathered->has_gaps;
  }
  return Cotangent{cell_of(tensor), adjoint};
}

TensorId Cotangents::settle_as_tensor(TensorId tensor) {
  const TensorId gradient = write(tensor, received_[tensor], writer_.function.tensors[tensor].type).id();
  writer_.function.tensors[gradient].is_named = false;  // whoever asked for it names it
  return gradient;
}

Value Cotangents::take(TensorId tensor) { return received_.extract(tensor).mapped().gathered->masked(); }

}  // namespace tdslc::gradient
