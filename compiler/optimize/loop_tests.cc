#include <limits>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

// Appends to `body` what must come before the loop.
void move_test_to_memory(Function& function, Repeat& repeat, Body& body) {
  const auto define = [&](Body& where, const std::string& name, Value value) {
    const TensorId tensor = function.add({.name = name, .type = value.type(), .is_named = false});
    where.emplace_back(Definition{tensor, {}, value, repeat.origin});
    return tensor;
  };
  const auto carry = [&](TensorId initial) {
    return Repeat::Carried{initial, add_version(function, initial), 0, add_version(function, initial)};
  };
  const auto at_round = [&](Value value, TensorId counter) {
    return substitute(value, std::map<sym::Expr, Value>{{repeat.range.index, function.read(counter, {})}});
  };
  const std::string name = repeat.range.index.name();
  const Value end = function.read(define(body, name + "_end", repeat.range.end), {});
  const auto test = [&](TensorId counter, TensorId Repeat::Carried::* version) {
    std::map<TensorId, TensorId> states;
    for (const Repeat::Carried& carried : repeat.carried) states[carried.current] = carried.*version;
    const Value has_rounds = apply(Op::Less, {function.read(counter, {}), end});
    return both(has_rounds, guarded(at_round(redirect(repeat.condition, states), counter), has_rounds));
  };

  Repeat::Carried counter = carry(define(body, name, repeat.range.begin));
  Repeat::Carried goes_on = carry(define(body, "goes_on", test(counter.initial, &Repeat::Carried::initial)));
  rewrite_values(repeat.body, [&](Value value) { return at_round(value, counter.current); });
  counter.next = define(repeat.body, name, apply(Op::Add, {function.read(counter.current, {}), index(1)}));
  goes_on.next = define(repeat.body, "goes_on", test(counter.next, &Repeat::Carried::next));

  repeat.carried.push_back(counter);
  repeat.carried.push_back(goes_on);
  repeat.condition = function.read(goes_on.current, {});
  repeat.range = {repeat.range.index, index(0), index(std::numeric_limits<int64_t>::max())};
}

}  // namespace

void keep_loop_tests_in_memory(Function& function) {
  for_each_body(function, [&](Body& body, const sym::Facts&) {
    Body rewritten;
    for (Statement& statement : body) {
      auto* repeat = std::get_if<Repeat>(&statement);
      if (repeat != nullptr && !(repeat->condition.is(1) && is_known_to_host(function, repeat->range.begin) &&
                                 is_known_to_host(function, repeat->range.end))) {
        move_test_to_memory(function, *repeat, rewritten);
      }
      rewritten.push_back(std::move(statement));
    }
    body = std::move(rewritten);
  });
}

}  // namespace tdslc::optimize
