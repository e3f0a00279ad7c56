#include "compiler/loops/accumulator.h"

#include <algorithm>

#include "compiler/loops/tile.h"

namespace tdslc::loops {

using tensor::index;
using tensor::Reducer;

namespace {

constexpr int64_t kWarp = 32;

bool loses_small_terms(const Reducer& reducer) {
  return (reducer.kind == Reducer::Kind::Sum || reducer.kind == Reducer::Kind::Custom) &&
         std::ranges::any_of(reducer.start, [](Value start) { return is_float(start.type()); });
}

Values evaluated(Builder& builder, Values values) {
  for (Value& value : values) value = builder.evaluate(value);
  return values;
}

// Every thread of a group ends with the same bits, as both of a pair merge the same two states.
Values merge_in_warp(Builder& builder, const Reducer& reducer, Values states, sym::Expr group) {
  const bool is_symmetric = reducer.kind != Reducer::Kind::Custom;
  const auto step = [&](const Values& own, int64_t distance) {
    Values low = own;
    Values high;
    for (const Value state : own)
      high.push_back(builder.call(Call::Function::ShuffleXor, {state, index(distance)}));
    const Value is_low = less(sym::mod(builder.thread(), 2 * distance), distance);
    for (size_t k = 0; !is_symmetric && k < own.size(); ++k) {
      low[k] = tensor::select(is_low, own[k], high[k]);
      high[k] = tensor::select(is_low, high[k], own[k]);
    }
    return evaluated(builder, merged(reducer, low, high));
  };
  for (int64_t distance = 1; distance < std::min(kWarp, group.constant().value_or(kWarp)); distance *= 2) {
    const Values both = step(states, distance);
    for (size_t k = 0; k < states.size(); ++k) {
      states[k] = builder.evaluate(tensor::select(less(distance, group), both[k], states[k]));
    }
  }
  return states;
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
  const Values of_warp = merge_in_warp(builder, reducer, evaluated(builder, states), group);
  if (group.constant().value_or(2 * kWarp) <= kWarp) return of_warp;

  Values variables;
  for (const Value state : of_warp) variables.push_back(builder.declare(reducer.name, state, false));
  builder.branch(less(kWarp, group), [&] {
    const sym::Expr thread = builder.thread();
    const sym::Expr warps = builder.let("warps", sym::floordiv(group, kWarp));
    const std::vector<sym::Expr> place =
        builder.split(sym::floordiv(thread, kWarp),
                      {{sym::Expr::new_index("group"), 0}, {sym::Expr::new_index("warp"), warps}});
    std::vector<int> slots;
    for (const Value state : of_warp) {
      slots.push_back(
          builder.allocate(Memory::Space::Shared, reducer.name + "_of_warp", state.type(), kWarp));
      builder.store(
          builder.access(slots.back(), sym::floordiv(thread, kWarp), equal(sym::mod(thread, kWarp), 0)),
          state);
    }
    builder.emit(Barrier{});
    const sym::Expr source = builder.split(
        thread, {{sym::Expr::new_index("copy"), 0}, {sym::Expr::new_index("source"), warps}})[1];
    Values partial;
    for (const int slot : slots)
      partial.push_back(builder.load(builder.access(slot, place[0] * warps + source)));
    const Values total = merge_in_warp(builder, reducer, partial, warps);
    for (size_t k = 0; k < total.size(); ++k) builder.assign(variables[k], total[k]);
  });
  for (Value& variable : variables) variable = builder.get(variable);
  return variables;
}

}  // namespace tdslc::loops
