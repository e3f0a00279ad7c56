// The builder's variables, control flow and launches.
#include "compiler/loops/builder.h"

#include <algorithm>

#include "compiler/base/error.h"
#include "compiler/loops/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using tensor::index;
using tensor::Op;

Value less(sym::Expr a, sym::Expr b) { return tensor::apply(Op::Less, {index(a), index(b)}); }
Value at_most(sym::Expr a, sym::Expr b) { return tensor::apply(Op::LessEqual, {index(a), index(b)}); }
Value equal(sym::Expr a, sym::Expr b) { return tensor::apply(Op::Equal, {index(a), index(b)}); }

Builder::Builder(VariantBuilder& variant, const std::string& role, sym::Expr lanes)
    : variant_(variant),
      kernel_{.name = role,
              .lanes = lanes,
              .first = sym::Expr::new_index("first"),
              .last = sym::Expr::new_index("last"),
              .block = sym::Expr::new_index("block"),
              .thread = sym::Expr::new_index("thread")},
      lane_(lanes == 1 ? sym::Expr(0) : sym::Expr::new_index("lane")),
      blocks_{&kernel_.body},
      memos_(1) {}

Value Builder::new_variable(const std::string& name, Type type, bool as_vector, bool is_mutable) {
  kernel_.variables.push_back({name, type, as_vector, is_mutable});
  return tensor::variable(type, static_cast<int>(kernel_.variables.size()) - 1);
}

Value Builder::let_value(Value value, const std::string& name, bool as_vector) {
  const Value variable = new_variable(name, value.type(), as_vector);
  emit(Let{variable.id(), value});
  return variable;
}

void Builder::emit(Statement statement) { blocks_.back()->push_back(std::move(statement)); }

Block Builder::nested(const std::function<void()>& body) {
  Block block;
  blocks_.push_back(&block);
  memos_.emplace_back();
  if (body) body();
  memos_.pop_back();
  blocks_.pop_back();
  return block;
}

Value Builder::declare(const std::string& name, Value initial, bool as_vector) {
  initial = as_vector ? broadcast(initial) : evaluate(initial);
  const Value variable = new_variable(name, initial.type(), is_vector(initial), true);
  emit(Let{variable.id(), initial});
  return variable;
}

Value Builder::get(Value variable) { return let_value(variable, "", is_vector(variable)); }

void Builder::assign(Value variable, Value value) {
  value = is_vector(variable) ? broadcast(value) : evaluate(value);
  if (is_vector(value) != is_vector(variable)) throw InternalError("a vector is assigned to a scalar");
  emit(Assign{variable.id(), value});
}

sym::Expr Builder::let(const std::string& name, sym::Expr value) { return let(name, index(value)); }

sym::Expr Builder::let(const std::string& name, Value value) {
  value = evaluate(value);
  if (const auto expr = value.as_index(); expr && (expr->constant() || expr->is_variable())) return *expr;
  const sym::Expr named = sym::Expr::new_index(name);
  emit(LetIndex{named, value});
  return named;
}

std::vector<sym::Expr> Builder::split(sym::Expr flat, const std::vector<plan::Axis>& axes) {
  const auto let_natural = [&](const std::string& name, Value value) {
    if (const auto expr = value.as_index(); expr && (expr->constant() || expr->is_variable())) return *expr;
    const sym::Expr named = sym::Expr::new_index(name);
    emit(LetIndex{named, value, true});
    return named;
  };
  std::vector<sym::Expr> coordinates(axes.size());
  const auto name_of = [&](size_t axis) {
    return axes[axis].index.is_variable() ? axes[axis].index.name() : "i";
  };
  if (!axes.empty()) flat = let(axes.size() == 1 ? name_of(0) : "flat", flat);
  for (size_t axis = axes.size(); axis-- > 1;) {
    const sym::Expr extent = let("count", axes[axis].extent);
    Value remainder = index(sym::mod(flat, extent));
    Value quotient = index(sym::floordiv(flat, extent));
    if (variant_.is_power_of_two(extent)) {
      remainder = apply(Op::And, {index(flat), index(extent - 1)});
      quotient =
          apply(Op::ShiftRight, {index(flat), cast(Type::I64, apply(Op::Popcount, {index(extent - 1)}))});
    }
    coordinates[axis] = let_natural(name_of(axis), remainder);
    flat = let_natural(axis == 1 ? name_of(0) : "rest", quotient);
  }
  if (!axes.empty()) coordinates[0] = flat;
  return coordinates;
}

void Builder::loop(const std::string& name, sym::Expr begin, sym::Expr end, sym::Expr step,
                   const std::function<void(sym::Expr)>& body) {
  if ((end - begin).constant().value_or(1) <= 0) return;
  const sym::Expr counter = sym::Expr::new_index(name);
  emit(For{counter, begin, end, step, false, nested([&] { body(counter); })});
}

void Builder::unrolled(const std::string& name, sym::Expr count, const std::function<void(sym::Expr)>& body) {
  const sym::Expr counter = sym::Expr::new_index(name);
  emit(For{counter, 0, count, 1, true, nested([&] { body(counter); })});
}

void Builder::tight_loop(const std::string& name, sym::Expr begin, sym::Expr end, sym::Expr step,
                         const std::function<void(sym::Expr)>& body) {
  const sym::Expr counter = sym::Expr::new_index(name);
  emit(For{counter, begin, end, step, false, nested([&] { body(counter); }), false, 4});
}

void Builder::loop_apart(const std::string& name, sym::Expr count,
                         const std::function<void(sym::Expr)>& body) {
  const sym::Expr counter = sym::Expr::new_index(name);
  emit(For{counter, 0, count, 1, false, nested([&] { body(counter); }), true});
}

void Builder::tasks(const std::string& name, const std::function<void(sym::Expr)>& body) {
  loop(name, kernel_.first, kernel_.last, 1, body);
}

void Builder::branch(Value condition, const std::function<void()>& yes, const std::function<void()>& no) {
  condition = evaluate(condition);
  if (is_vector(condition)) throw InternalError("a branch on a vector");
  if (condition.is_constant()) {
    if (const auto& taken = condition.is(1) ? yes : no) taken();
    return;
  }
  Block if_yes = nested(yes);
  emit(If{condition, std::move(if_yes), nested(no)});
}

void Builder::with_lanes(sym::Expr count, const std::function<void()>& body) {
  const std::optional<sym::Expr> outer = active_lanes_;
  active_lanes_ = outer ? sym::min(*outer, count) : count;
  memos_.emplace_back();
  body();
  memos_.pop_back();
  active_lanes_ = outer;
}

void Builder::launch_gpu(sym::Expr blocks, sym::Expr threads, const std::string& schedule) {
  kernel_.schedule = schedule;
  if (const auto constant = threads.constant()) kernel_.max_threads = static_cast<int>(*constant);
  tidy(kernel_);
  variant_.launch({.kernel = std::move(kernel_), .tasks = blocks, .threads = threads});
}

void Builder::launch_cpu(sym::Expr tasks, sym::Expr task_cost, const std::string& schedule) {
  // Waking a thread takes about as long as this many operations on vectors' lanes.
  const int64_t worth_a_thread = variant_.tile(131072, 1);
  launch_cpu_in_runs(tasks, sym::floordiv(worth_a_thread, task_cost + 1) + 1, schedule);
}

void Builder::launch_cpu_in_runs(sym::Expr tasks, sym::Expr run, const std::string& schedule) {
  kernel_.schedule = schedule;
  tidy(kernel_);
  variant_.launch({.kernel = std::move(kernel_), .tasks = tasks, .grain = run});
}

}  // namespace tdslc::loops
