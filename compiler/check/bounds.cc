#include "compiler/check/bounds.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/check/conditions.h"
#include "compiler/check/worst_case.h"

namespace tdslc::check {
namespace {

// One half of `0 <= subscript < extent`.
struct Bound {
  bool is_upper = false;
  sym::Expr extent;

  sym::Expr slack(sym::Expr subscript) const { return is_upper ? extent - 1 - subscript : subscript; }
  Value condition(Value subscript) const {
    return is_upper ? tensor::apply(Op::Less, {subscript, tensor::index(extent)})
                    : tensor::apply(Op::LessEqual, {tensor::index(0), subscript});
  }
};

// Whether an integer keeps the bound whatever data it is made from: a byte, a remainder, a clamped value.
bool keeps(const sym::Facts& facts, Value value, const Bound& bound, int depth = 0) {
  constexpr int kDeepest = 8;
  const auto holds_between = [&](sym::Expr low, sym::Expr high) {
    return facts.proves_nonnegative(bound.slack(bound.is_upper ? high : low));
  };
  const auto operand = [&](size_t k) { return depth < kDeepest && keeps(facts, value[k], bound, depth + 1); };
  const auto constant = [&](size_t k) { return Operand{value[k]}.as_size(); };
  const auto branch = [&](size_t k, Value condition) {
    sym::Facts under = facts;
    assume_condition(under, condition);
    return depth < kDeepest && keeps(under, value[k], bound, depth + 1);
  };
  if (const std::optional<sym::Expr> expr =
          value.op() == Op::Index ? value.as_index() : Operand{value}.as_size()) {
    return holds_between(*expr, *expr);
  }
  if (value.type() == Type::Bool) return holds_between(0, 1);
  if (is_unsigned(value.type()) &&
      holds_between(0, (int64_t{1} << std::min(8 * bytes_of(value.type()), 32)) - 1))
    return true;
  switch (value.op()) {
    case Op::Cast: {
      const Type from = value[0].type();
      const bool is_exact = is_integer(from) && bytes_of(from) < bytes_of(value.type()) &&
                            (is_signed(value.type()) || is_unsigned(from));
      return (is_exact || from == Type::Bool) && operand(0);
    }
    case Op::Checked:
      return operand(0);
    case Op::Select:
      return branch(1, value[0]) && branch(2, tensor::negated(value[0]));
    case Op::Min:
    case Op::Max:
      return (value.op() == Op::Min) == bound.is_upper ? operand(0) || operand(1) : operand(0) && operand(1);
    case Op::Mod:
      return constant(1) && facts.proves_less(0, *constant(1)) && holds_between(0, *constant(1) - 1);
    case Op::And:
      return constant(1) && facts.proves_nonnegative(*constant(1)) && holds_between(0, *constant(1));
    default:
      return false;
  }
}

class Guardian {
 public:
  Guardian(Context& context, const std::string& name, std::span<const Subscript> subscripts, bool has_default)
      : context_(context), name_(name), has_default_(has_default) {
    std::vector<sym::Expr> used;
    for (const Subscript& subscript : subscripts) {
      used.insert(used.end(), subscript.value.free_indices().begin(), subscript.value.free_indices().end());
    }
    own_ranges_ = ranges_for(std::move(used), context.ranges);
  }

  void protect(const Subscript& subscript, int axis, sym::Expr extent) {
    if (subscript.is_group)
      expect_group_covers(context_, subscript, extent, say("axis {} of '{}'", axis, name_));
    if (subscript.is_group || runs_over(subscript.value, extent)) return;

    Value unproved = tensor::boolean(true);
    for (const Bound bound : {Bound{false, extent}, Bound{true, extent}}) {
      if (holds_anywhere(subscript.value, bound)) continue;
      const Value condition = bound.condition(subscript.value);
      const Protection protection = has_default_ ? Protection::Guard : protection_for(subscript, axis, bound);
      if (protection == Protection::Guard) safety_.guard = tensor::both(safety_.guard, condition);
      if (protection == Protection::Check) unproved = tensor::both(unproved, condition);
    }
    if (unproved.is(1)) return;

    if (safety_.checks.empty()) safety_.guard = tensor::both(context_.path, safety_.guard);
    safety_.guard = tensor::both(safety_.guard, unproved);
    safety_.checks.push_back({tensor::either(tensor::negated(context_.path), unproved),
                              subscript.is_u64 ? tensor::cast(Type::U64, subscript.value) : subscript.value,
                              context_.builder.site_of(name_, axis, extent)});
  }

  Safety take() { return std::move(safety_); }

 private:
  enum class Protection : uint8_t { None, Guard, Check };

  bool runs_over(Value subscript, sym::Expr extent) const {
    return std::ranges::any_of(own_ranges_, [&](const tensor::Range& range) {
      return subscript.as_index() == range.index && range.begin.is(0) && range.end.as_index() == extent;
    });
  }

  // From the ranges of the access's own indices alone, as it may be moved out of any other's loop.
  bool holds_anywhere(Value subscript, const Bound& bound) {
    if (subscript.op() == Op::Index && context_.inference != nullptr &&
        context_.inference->kept_nonnegative.contains(bound.slack(subscript.index()))) {
      return true;
    }
    if (!own_facts_) {
      own_facts_ = context_.builder.facts;
      for (const tensor::Range& range : own_ranges_) assume_range(*own_facts_, range);
    }
    return keeps(*own_facts_, subscript, bound);
  }

  Protection protection_for(const Subscript& subscript, int axis, const Bound& bound) {
    const sym::Facts facts = context_.facts();
    if (keeps(facts, subscript.value, bound) || facts.is_contradictory()) return Protection::Guard;
    if (subscript.value.op() != Op::Index) {
      const std::vector<Value> tested = conjuncts_of(context_.path);
      const bool is_tested = std::ranges::find(tested, bound.condition(subscript.value)) != tested.end();
      return is_tested ? Protection::Guard : Protection::Check;
    }
    const sym::Expr index = subscript.value.index();
    const Verdict verdict = judge(context_, facts, bound.slack(index));
    if (verdict.kind == Verdict::Kind::Fails) fail_outside(subscript, axis, bound, facts);
    if (verdict.kind == Verdict::Kind::Undecided) return Protection::Check;

    context_.builder.require(verdict.condition,
                             say("the subscript {} must lie inside axis {} of '{}', whose extent is {}",
                                 index, axis, name_, bound.extent),
                             subscript.location);
    own_facts_.reset();
    const bool is_always_reached = context_.path.is(1) && own_ranges_.size() == context_.ranges.size();
    return is_always_reached || holds_anywhere(subscript.value, bound) ? Protection::None : Protection::Guard;
  }

  [[noreturn]] void fail_outside(const Subscript& subscript, int axis, const Bound& bound,
                                 const sym::Facts& facts) const {
    const sym::Expr index = subscript.value.index();
    std::string message = say("the subscript {} is outside axis {} of '{}', whose extent is {}", index, axis,
                              name_, bound.extent);
    const auto example = index.constant() ? std::nullopt : facts.counterexample(bound.slack(index));
    if (example) {
      std::string values;
      for (const auto& [variable, value] : *example) {
        if (index.uses(variable) || bound.extent.uses(variable))
          values += say("{}{} = {}", values.empty() ? "" : ", ", variable, value);
      }
      const auto value_of = [&](sym::Expr variable) {
        return example->contains(variable) ? example->at(variable) : 0;
      };
      message += say(": with {}, it is {}", values, sym::evaluate(index, value_of));
    }
    fail(subscript.location, message,
         index.uses_indices()
             ? "narrow the range, put the access under a condition, or give a read a default with '?\?'"
         : bound.is_upper ? say("subscripts run from 0 to {}", bound.extent - 1)
                          : say("negative subscripts do not wrap: write {}", bound.extent + index));
  }

  Context& context_;
  const std::string& name_;
  bool has_default_;
  std::vector<tensor::Range> own_ranges_;
  std::optional<sym::Facts> own_facts_;
  Safety safety_;
};

}  // namespace

Value Safety::checked(Value value) const {
  for (const Check& check : checks) value = tensor::checked(value, check.ok, check.subscript, check.site);
  return value;
}

Safety make_safe(Context& context, const std::string& name, std::span<const Subscript> subscripts,
                 const Shape& shape, bool has_default) {
  const size_t outer_ranges = context.ranges.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!subscripts[axis].is_slice) continue;
    context.ranges.push_back({subscripts[axis].value.index(), tensor::index(0), tensor::index(shape[axis])});
  }
  Guardian guardian(context, name, subscripts, has_default);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    guardian.protect(subscripts[axis], static_cast<int>(axis), shape[axis]);
  context.ranges.resize(outer_ranges);
  return guardian.take();
}

}  // namespace tdslc::check
