// The builder's translation of Tensor IR values, to scalars or to vectors.
#include <algorithm>

#include "compiler/base/error.h"
#include "compiler/loops/accumulator.h"
#include "compiler/loops/builder.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

bool is_random(Op op) { return op == Op::RandomBits || op == Op::Uniform || op == Op::Normal; }

// A quotient by `1 + exp(x)` and the like is already a few ulp from exact.
bool has_exponential(Value divisor) {
  return divisor.op() == Op::Exp ||
         (divisor.op() == Op::Add && std::ranges::any_of(divisor.operands(), has_exponential));
}

// A check without the value that it protects, which may vary where the test does not.
Value test_of(Value check) { return checked(boolean(true), check[1], check[2], check.id()); }

}  // namespace

Value Builder::known(Value value) const {
  if (is_leaf(value)) return value;
  for (auto memo = memos_.rbegin(); memo != memos_.rend(); ++memo) {
    if (const auto found = memo->find(value); found != memo->end()) return found->second;
  }
  return {};
}

void Builder::remember(Value value, Value leaf) { memos_.back()[value] = leaf; }

bool Builder::is_leaf(Value value) const {
  return value.op() == Op::Constant || value.op() == Op::Variable ||
         (value.op() == Op::Index && !is_vector(value));
}

bool Builder::is_vector(Value value) const {
  if (kernel_.lanes == 1) return false;
  if (value.uses(lane_)) return true;
  if (value.op() == Op::Variable) return kernel_.variables.at(value.id()).is_vector;
  return value.has_variables() &&
         std::ranges::any_of(postorder(value, &Value::has_variables),
                             [&](Value node) { return node.op() == Op::Variable && is_vector(node); });
}

bool Builder::is_uniform(Value value) const {
  if (!value.free_indices().empty() || value.has_variables() ||
      !(value.has_reads() || is_float(value.type())))
    return false;
  return optimize::is_known_to_host(variant_.program().plan.function, value);
}

// Whether a node's operands are evaluated, if at all, by the code for that node.
bool Builder::is_evaluated_whole(Value node) const {
  return node.op() == Op::Read || node.op() == Op::Reduce || is_uniform(node) || as_lane_test(node) ||
         is_random_run(node);
}

Value Builder::evaluate(Value value) {
  if (value.op() == Op::Variable && kernel_.variables.at(value.id()).is_mutable) {
    throw InternalError("a mutable variable is read without get()");
  }
  if (const Value leaf = known(value)) return leaf;
  for (const Value node : postorder(value, [&](Value v) { return !known(v) && !is_evaluated_whole(v); })) {
    if (!known(node)) remember(node, evaluate_node(node));
  }
  return known(value);
}

void Builder::prefetch(const Values& values) {
  Values reads = postorder(
      values, [&](Value node) { return node.has_reads() && node.op() != Op::Reduce && !known(node); });
  std::erase_if(reads, [](Value node) { return node.op() != Op::Read || node.has_reductions(); });
  std::ranges::stable_partition(
      reads, [](Value read) { return std::ranges::none_of(read.operands(), &Value::has_reads); });
  for (const Value read : reads) evaluate(read);
}

void Builder::hoist(const Values& values, const std::vector<sym::Expr>& indices) {
  const auto varies = [&](Value node) {
    return std::ranges::any_of(indices, [&](sym::Expr index) { return node.uses(index); });
  };
  for (const Value node :
       postorder(values, [&](Value v) { return varies(v) && v.op() != Op::Reduce && !known(v); })) {
    if (!varies(node) && node.op() != Op::Index) evaluate(node);
    if (node.op() == Op::Checked && !varies(test_of(node))) evaluate(test_of(node));
  }
}

Value Builder::evaluate_node(Value node) {
  if (node.op() == Op::Index) return evaluate_index(node.index());
  if (node.op() == Op::Reduce) {
    evaluate_reduction(node);
    return boolean(true);  // its States are remembered, and nothing else uses it
  }
  if (is_uniform(node)) return evaluate_uniform(node);
  if (node.op() == Op::Read) return evaluate_read(node);
  if (node.op() == Op::Checked) return evaluate_check(node);
  if (is_random_run(node)) return evaluate_random_run(node);
  if (const auto test = as_lane_test(node)) {
    if (test->slope == -1) return call(Call::Function::FirstLanes, {index(test->rest + 1)});
    return evaluate(negated(call(Call::Function::FirstLanes, {index(-test->rest)})));
  }
  return evaluate_operation(node);
}

Value Builder::evaluate_operation(Value node) {
  Values operands;
  for (const Value operand : node.operands()) operands.push_back(known(operand));
  const bool as_vector = std::ranges::any_of(operands, [&](Value operand) { return is_vector(operand); });
  // A guarded load already gives 0.
  if (node.op() == Op::Select && node[1].op() == Op::Read && node[1].guard() == node[0] &&
      !node[1].subscripts().empty() && node[2] == number(node.type(), 0) &&
      is_vector(operands[1]) == as_vector) {
    return operands[1];
  }
  if (node.op() == Op::Foreign && as_vector && active_lanes_)
    operands.back() = evaluate(both(operands.back(), active_mask()));
  for (size_t k = node.op() == Op::Select ? 1 : 0; as_vector && k < operands.size(); ++k)
    operands[k] = broadcast(operands[k]);
  if (node.op() == Op::Div && node.type() == Type::F32 && variant_.is_gpu() && has_exponential(node[1])) {
    return call(Call::Function::Divide, operands);
  }
  const Value value = with_operands(node, std::move(operands));
  if (value.operands().empty()) return value;
  return let_value(value, node.name(), as_vector);
}

Value Builder::evaluate_uniform(Value value) {
  const auto found = std::ranges::find(kernel_.uniforms, value, &Uniform::value);
  if (found != kernel_.uniforms.end()) return variable(value.type(), found->variable);
  std::string name =
      value.op() == Op::Read ? variant_.program().plan.function.tensors[value.id()].name : value.name();
  const Value leaf = new_variable(name.empty() ? "scalar" : name, value.type(), false);
  kernel_.uniforms.push_back({leaf.id(), value});
  return leaf;
}

Value Builder::evaluate_index(sym::Expr expr) {
  const auto linear = sym::linear_in(expr, lane_);
  if (linear && linear->slope == 1) return call(Call::Function::Iota, {index(linear->rest)});
  const Value lanes = evaluate(index(lane_));
  return evaluate(
      expand(expr, [&](sym::Expr variable) { return variable == lane_ ? lanes : index(variable); }));
}

// A comparison as `slope * lane + rest >= 0`, if that holds for the first lanes or for the last.
std::optional<sym::Linear> Builder::as_lane_test(Value node) const {
  if ((node.op() != Op::Less && node.op() != Op::LessEqual) || kernel_.lanes == 1 || !node.uses(lane_) ||
      !node[0].as_index() || !node[1].as_index()) {
    return std::nullopt;
  }
  const auto linear =
      sym::linear_in(node[1].index() - node[0].index() - (node.op() == Op::Less ? 1 : 0), lane_);
  return linear && (linear->slope == 1 || linear->slope == -1) ? linear : std::nullopt;
}

bool Builder::is_random_run(Value node) const {
  if (!is_random(node.op()) || node.operands().size() < 2 || kernel_.lanes == 1) return false;
  const auto last = node.operands().back().as_index();
  const auto linear = last ? sym::linear_in(*last, lane_) : std::nullopt;
  return linear && linear->slope == 1 &&
         std::ranges::none_of(node.operands().first(node.operands().size() - 1),
                              [&](Value v) { return is_vector(v); });
}

Value Builder::evaluate_random_run(Value node) {
  Values arguments(node.operands().begin(), node.operands().end());
  arguments.back() = index(arguments.back().index() - lane_);
  return call(node.op() == Op::RandomBits ? Call::Function::RandomBits
              : node.op() == Op::Uniform  ? Call::Function::Uniform
                                          : Call::Function::Normal,
              arguments);
}

Value Builder::evaluate_check(Value check) {
  if (known(test_of(check))) return known(check[0]);
  Value ok = known(check[1]);
  Value subscript = known(check[2]);
  if (is_vector(ok) || is_vector(subscript)) {
    ok = broadcast(active_lanes_ ? either(ok, negated(active_mask())) : ok);
    subscript = broadcast(subscript);
  }
  emit(Check{ok, subscript, check.id()});
  return known(check[0]);
}

void Builder::evaluate_reduction(Value node) {
  const Reduction& reduction = node.reduction();
  const bool lanes_differ = is_vector(reduction.guard);
  Values terms = reduction.terms;
  for (Value& term : terms) term = lanes_differ ? guarded(term, reduction.guard) : term;
  const bool as_vector = std::ranges::any_of(terms, [&](Value term) { return is_vector(term); });

  // Each level has its own running states, which keeps long sums accurate.
  const std::function<Values(size_t, const sym::Substitution&, Value)> fold =
      [&](size_t level, sym::Substitution at, Value runs) {
        const Range& range = reduction.ranges[level];
        Accumulator states(*this, reduction.reducer, as_vector);
        branch(runs, [&] {
          const sym::Expr begin = let("begin", substitute(range.begin, at));
          const sym::Expr end = let("end", substitute(range.end, at));
          Values here;
          for (const Value term : terms) here.push_back(substitute(term, at));
          const bool is_innermost = level + 1 == reduction.ranges.size();
          branch(less(begin, end), [&] {
            if (is_innermost) hoist(here, {range.index});
            states.add_loop(range.index.name(), begin, end, 1, [&](sym::Expr counter) {
              at[range.index] = counter;
              if (!is_innermost) return fold(level + 1, at, boolean(true));
              for (Value& term : here) term = substitute(term, sym::Substitution{{range.index, counter}});
              return here;
            });
          });
        });
        return states.get();
      };
  const Values states =
      fold(0, {}, lanes_differ ? call(Call::Function::Any, {reduction.guard}) : reduction.guard);
  for (size_t k = 0; k < states.size(); ++k) {
    remember(
        state(node, static_cast<int>(k)),
        lanes_differ ? evaluate(select(reduction.guard, states[k], reduction.reducer.start[k])) : states[k]);
  }
}

Value Builder::broadcast(Value value) {
  value = evaluate(value);
  return kernel_.lanes == 1 || is_vector(value) ? value : call(Call::Function::Broadcast, {value});
}

Value Builder::active_mask() { return evaluate(less(lane_, *active_lanes_)); }

Value Builder::call(Call::Function function, const Values& arguments) {
  using enum Call::Function;
  Values leaves;
  for (const Value argument : arguments) leaves.push_back(evaluate(argument));
  if (!is_vector(leaves[0]) && (function == Any || function == Lane)) return leaves[0];
  const Type type = function == FirstLanes                      ? Type::Bool
                    : function == RandomBits                    ? Type::U32
                    : function == Uniform || function == Normal ? Type::F32
                                                                : leaves[0].type();
  const bool makes_vector = function == Broadcast || function == Iota || function == FirstLanes ||
                            function == RandomBits || function == Uniform || function == Normal ||
                            function == InRegister || function == AddAside;
  const bool is_lanewise = function == Divide || function == Lesser || function == Greater;
  const Value result = new_variable(function == FirstLanes ? "mask" : "", type,
                                    makes_vector || (is_lanewise && is_vector(leaves[0])));
  emit(Call{result.id(), function, std::move(leaves)});
  return result;
}

}  // namespace tdslc::loops
