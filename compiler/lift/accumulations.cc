// find_accumulations()
#include <algorithm>

#include "compiler/lift/arithmetic.h"
#include "compiler/lift/passes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using Combine = Assignment::Combine;
using tensor::apply;

struct Accumulation {
  Combine combine = Combine::None;
  Value term;
};

// `value` as `cell op term`, where the cell is reached through operations that commute with that one.
std::optional<Accumulation> split(Value value, Value cell) {
  if (value.op() == Op::Select) {
    const std::optional<Op> op = extreme_picked(value[0], value[1], value[2]);
    return op ? split(apply(*op, {value[1], value[2]}), cell) : std::nullopt;
  }
  if (value.op() == Op::Fma)
    return split(apply(Op::Add, {value[2], apply(Op::Mul, {value[0], value[1]})}), cell);
  const Op op = value.op();
  const Combine combine = op == Op::Add   ? Combine::Add
                          : op == Op::Sub ? Combine::Subtract
                          : op == Op::Mul ? Combine::Multiply
                          : op == Op::Max ? Combine::Max
                          : op == Op::Min ? Combine::Min
                                          : Combine::None;
  if (combine == Combine::None) return std::nullopt;
  for (const size_t own : {0, 1}) {
    if (op == Op::Sub && own == 1) break;
    const Value other = value[1 - own];
    if (value[own] == cell) return Accumulation{combine, other};
    const std::optional<Accumulation> inner = split(value[own], cell);
    const auto is_sum = [](Combine each) { return each == Combine::Add || each == Combine::Subtract; };
    if (inner && is_sum(combine) && is_sum(inner->combine))
      return Accumulation{inner->combine,
                          apply(inner->combine == combine ? Op::Add : Op::Sub, {inner->term, other})};
    if (inner && inner->combine == combine) return Accumulation{combine, apply(op, {inner->term, other})};
  }
  return std::nullopt;
}

void find_accumulation(Program& program, Assignment& assignment) {
  const Value target = assignment.target;
  const auto may_meet = [&](const Loop& loop) {
    return std::ranges::count(target.subscripts(), tensor::index(loop.index)) == 0;
  };
  if (std::ranges::none_of(assignment.loops, may_meet) || target.type() == Type::Bool) return;

  // A narrow cell is combined in a wider type of its kind.
  Value value = assignment.value;
  const bool is_narrowed = value.op() == Op::Cast && is_float(value[0].type()) == is_float(target.type()) &&
                           bytes_of(value[0].type()) >= bytes_of(target.type());
  if (is_narrowed) value = value[0];
  const std::optional<Accumulation> found = split(value, cast(value.type(), target));
  if (!found || std::ranges::count(reads_in(found->term), target) > 0) return;
  const bool is_extreme = found->combine == Combine::Max || found->combine == Combine::Min;
  const bool fits = found->term.op() == Op::Cast && found->term[0].type() == target.type();
  if (is_extreme && is_narrowed && !is_float(value.type()) && !fits) return;
  assignment.combine = found->combine;
  assignment.value = found->term;
  if (is_extreme && is_float(value.type())) program.assumptions.insert(kNoNaN);
}

}  // namespace

void find_accumulations(Program& program) {
  for (Assignment& assignment : program.assignments) find_accumulation(program, assignment);
}

}  // namespace tdslc::lift
