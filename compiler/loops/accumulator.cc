#include "compiler/loops/accumulator.h"

#include <algorithm>
#include <bit>

#include "compiler/loops/domain.h"
#include "compiler/loops/portable.h"

namespace tdslc::loops {

using tensor::index;
using tensor::Op;
using tensor::Reducer;

namespace {

bool loses_small_terms(const Reducer& reducer) {
  return (reducer.kind == Reducer::Kind::Sum || reducer.kind == Reducer::Kind::Custom) &&
         std::ranges::any_of(reducer.start, [](Value start) { return is_float(start.type()); });
}

Values evaluated(Builder& builder, Values values) {
  for (Value& value : values) value = builder.evaluate(value);
  return values;
}

// Whether merging gives the same bits either way round.
bool is_symmetric(const Reducer& reducer) {
  return reducer.kind != Reducer::Kind::Custom || std::ranges::all_of(reducer.merge, [&](Value merge) {
           return (merge.op() == Op::Add || merge.op() == Op::Min || merge.op() == Op::Max) &&
                  merge[0].op() == Op::Variable && merge[1].op() == Op::Variable &&
                  std::abs(merge[0].id() - merge[1].id()) == std::ssize(reducer.merge);
         });
}

// Every thread of a group ends with the same bits, as both of a pair merge the same two states.
void merge_in_warp(Builder& builder, const Reducer& reducer, const Values& variables, sym::Expr group) {
  const auto steps =
      std::countr_zero(static_cast<uint64_t>(std::min(kWarp, group.constant().value_or(kWarp))));
  if (steps == 0) return;
  builder.unrolled("step", steps, [&](sym::Expr step) {
    const sym::Expr distance = builder.let("distance", tensor::apply(Op::ShiftLeft, {index(1), index(step)}));
    builder.branch(group.constant() ? tensor::boolean(true) : less(distance, group), [&] {
      const Value is_low = tensor::apply(
          Op::Equal, {tensor::apply(Op::And, {index(builder.thread()), index(distance)}), index(0)});
      const Value keeps_order = is_symmetric(reducer) ? tensor::boolean(true) : is_low;
      Values low;
      Values high;
      for (const Value variable : variables) {
        const Value own = builder.get(variable);
        const Value other = builder.call(Call::Function::ShuffleXor, {own, index(distance)});
        low.push_back(select(keeps_order, own, other));
        high.push_back(select(keeps_order, other, own));
      }
      const Values next = evaluated(builder, merged(reducer, low, high));
      for (size_t k = 0; k < next.size(); ++k) builder.assign(variables[k], next[k]);
    });
  });
}

// Each warp's states go through shared memory to every warp of its group.
void merge_warps(Builder& builder, const Reducer& reducer, const Values& variables, sym::Expr group) {
  const sym::Expr thread = builder.thread();
  const sym::Expr warp = builder.let("warp", sym::floordiv(thread, kWarp));
  const sym::Expr warps = builder.let("warps", sym::floordiv(group, kWarp));
  std::vector<int> slots;
  for (const Value variable : variables) {
    slots.push_back(
        builder.allocate(Memory::Space::Shared, reducer.name + "_of_warp", variable.type(), kWarp));
    builder.store(builder.access(slots.back(), warp, equal(sym::mod(thread, kWarp), 0)),
                  builder.get(variable));
  }
  builder.emit(Barrier{});
  const Value low_bits = index(warps - 1);
  const sym::Expr source =
      builder.let("source", tensor::apply(Op::Or, {tensor::apply(Op::And, {index(warp), index(-warps)}),
                                                   tensor::apply(Op::And, {index(thread), low_bits})}));
  for (size_t k = 0; k < slots.size(); ++k)
    builder.assign(variables[k], builder.load(builder.access(slots[k], source)));
  merge_in_warp(builder, reducer, variables, warps);
}

// Without shuffles: a group's first threads each merge a share of it, and then the first merges theirs.
Values merge_in_shared(Builder& builder, const Reducer& reducer, const Values& states, sym::Expr group) {
  constexpr int64_t kShares = 16;
  const sym::Expr thread = builder.thread();
  const sym::Expr member = builder.let("member", tensor::apply(Op::And, {index(thread), index(group - 1)}));
  std::vector<int> slots;
  for (const Value state : states) {
    slots.push_back(
        builder.allocate(Memory::Space::Shared, reducer.name + "_of_thread", state.type(), kPortableThreads));
  }
  const auto load = [&](sym::Expr owner) {
    Values loaded;
    for (const int slot : slots) loaded.push_back(builder.load(builder.access(slot, owner)));
    return loaded;
  };
  const auto store = [&](const Values& own) {
    for (size_t k = 0; k < slots.size(); ++k) builder.store(builder.access(slots[k], thread), own[k]);
  };
  const auto merge_shares = [&](sym::Expr count, int64_t shares) {
    builder.branch(less(member, shares), [&] {
      Accumulator share(builder, reducer, false);
      builder.loop("other", 0, count, shares, [&](sym::Expr other) { share.add(load(thread + other)); });
      store(share.get());
    });
    builder.emit(Barrier{});
  };
  store(states);
  builder.emit(Barrier{});
  if (!at_most(group, kShares).is(1)) merge_shares(group, kShares);
  merge_shares(sym::min(group, kShares), 1);
  Values all = load(thread - member);
  builder.emit(Barrier{});  // a loop may come here again
  return all;
}

}  // namespace

Accumulator::Accumulator(Builder& builder, Reducer reducer, bool as_vector)
    : builder_(builder), reducer_(std::move(reducer)), is_vector_(as_vector) {
  for (const Value start : reducer_.start)
    variables_.push_back(builder_.declare(reducer_.name, start, as_vector));
}

void Accumulator::add(const Values& states) {
  const Values terms = evaluated(builder_, states);
  const Values next = evaluated(builder_, merged(reducer_, get(), terms));
  for (size_t k = 0; k < next.size(); ++k) builder_.assign(variables_[k], next[k]);
}

void Accumulator::add_loop(const std::string& name, sym::Expr begin, sym::Expr end, sym::Expr step,
                           const std::function<Values(sym::Expr)>& body) {
  const int64_t terms_in_block = builder_.variant().tile(1024, 3);
  const auto length = (end - begin).constant();
  if (!loses_small_terms(reducer_) || (length && *length <= terms_in_block * step.constant().value_or(1))) {
    builder_.loop(name, begin, end, step, [&](sym::Expr at) { add(body(at)); });
    return;
  }
  builder_.loop(name + "_block", begin, end, step * terms_in_block, [&](sym::Expr first) {
    Accumulator block(builder_, reducer_, is_vector_);
    const sym::Expr last = builder_.let("end", sym::min(first + step * terms_in_block, end));
    builder_.loop(name, first, last, step, [&](sym::Expr at) { block.add(body(at)); });
    add(block.get());
  });
}

Values Accumulator::get() {
  Values states;
  for (const Value variable : variables_) states.push_back(builder_.get(variable));
  return states;
}

Values merge_lanes(Builder& builder, const Reducer& reducer, const Values& states) {
  if (builder.lanes() == 1) return states;
  Values vectors;
  for (const Value state : states) vectors.push_back(builder.broadcast(state));
  if (reducer.kind == Reducer::Kind::Sum) return {builder.call(Call::Function::SumOfLanes, vectors)};
  if (reducer.kind == Reducer::Kind::Max) return {builder.call(Call::Function::MaxOfLanes, vectors)};
  if (reducer.kind == Reducer::Kind::Min) return {builder.call(Call::Function::MinOfLanes, vectors)};
  Accumulator all(builder, reducer, false);
  builder.unrolled("lane", builder.lanes(), [&](sym::Expr lane) {
    Values scalars;
    for (const Value vector : vectors)
      scalars.push_back(builder.call(Call::Function::Lane, {vector, index(lane)}));
    all.add(scalars);
  });
  return all.get();
}

Values merge_threads(Builder& builder, const Reducer& reducer, const Values& states, sym::Expr group) {
  if (group == 1) return states;
  if (!builder.variant().is_cuda()) return merge_in_shared(builder, reducer, states, group);
  Values variables;
  for (const Value state : states) variables.push_back(builder.declare(reducer.name, state, false));
  merge_in_warp(builder, reducer, variables, group);
  builder.branch(less(kWarp, group), [&] { merge_warps(builder, reducer, variables, group); });
  for (Value& variable : variables) variable = builder.get(variable);
  return variables;
}

}  // namespace tdslc::loops
