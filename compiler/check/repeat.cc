#include "compiler/check/repeat.h"

#include <set>
#include <utility>

#include "compiler/check/expressions.h"
#include "compiler/check/operators.h"
#include "compiler/check/statements.h"

namespace tdslc::check {
namespace {

// While it lives, statements go into the repeat's body, and its index is in scope.
class InsideRepeat {
 public:
  InsideRepeat(Builder& builder, Frame& frame, tensor::Repeat& repeat, const Expression& index,
               bool may_stop_early)
      : builder_(builder),
        frame_(frame),
        index_(index),
        block_(builder.block),
        may_stop_early_(builder.may_stop_early) {
    builder.block = &repeat.body;
    builder.rounds.push_back(repeat.range);
    builder.may_stop_early |= may_stop_early;
    ++frame.open_repeats;
    frame.variables[index.text] = {Variable::Role::Fixed, index.location,
                                   Operand{tensor::index(repeat.range.index)}};
  }
  InsideRepeat(const InsideRepeat&) = delete;
  InsideRepeat& operator=(const InsideRepeat&) = delete;
  ~InsideRepeat() {
    builder_.block = block_;
    builder_.rounds.pop_back();
    builder_.may_stop_early = may_stop_early_;
    --frame_.open_repeats;
    frame_.variables.erase(index_.text);
  }

 private:
  Builder& builder_;
  Frame& frame_;
  const Expression& index_;
  std::vector<tensor::Statement>* block_;
  bool may_stop_early_;
};

Value evaluate_while(Builder& builder, Frame& frame, const Expression& expression) {
  Context context(builder, frame);
  const Operand condition = evaluate_scalar(context, expression, "the condition after 'while'");
  expect_bool(condition, "the condition after 'while'", expression.location);
  if (!builder.block->empty()) {
    fail(expression.location, "the condition after 'while' cannot call a function of tensors",
         "keep its result in a tensor that is defined before the repeat and updated in it");
  }
  return condition.value;
}

}  // namespace

void check_repeat(Builder& builder, Frame& frame, const syntax::Statement& statement) {
  const Expression& index = statement.axes[0].index;
  if (const Variable* other = frame.find(index.text)) {
    fail(index.location, say("'{}' is already in use", index.text), "give the repeat's index another name",
         {{other->location, "it is introduced here"}});
  }
  if (builder.rounds.size() >= syntax::kMostNesting) {
    fail(statement.location,
         say("with calls inlined, repeats are nested more than {} levels deep", syntax::kMostNesting));
  }
  Context context(builder, frame);
  tensor::Repeat repeat{{sym::Expr::new_index(index.text)}, tensor::boolean(true), {}, {}, builder.origin};
  repeat.range.begin = evaluate_integer(context, index.operands[0], "the start of a range");
  repeat.range.end = evaluate_integer(context, index.operands[1], "the end of a range");

  const std::vector<std::string> written = names_written(*frame.function.module, statement);
  std::vector<std::string> locals;
  std::vector<Variable*> carried;
  for (const std::string& name : std::set(written.begin(), written.end())) {
    Variable* variable = frame.find(name);
    if (variable == nullptr) locals.push_back(name);
    if (variable == nullptr || !variable->is_writable() || variable->operand() == nullptr) continue;
    const TensorId initial = variable->operand()->tensor;
    repeat.carried.push_back({initial, builder.add_version(initial)});
    variable->object = builder.whole(repeat.carried.back().current);
    carried.push_back(variable);
  }

  bool is_sound = false;
  {
    const InsideRepeat inside(builder, frame, repeat, index, statement.condition.has_value());
    if (statement.condition) repeat.condition = evaluate_while(builder, frame, *statement.condition);
    is_sound = check_block(builder, frame, statement.body);
    for (size_t k = 0; k < carried.size(); ++k) {
      tensor::Repeat::Carried& state = repeat.carried[k];
      state.next = carried[k]->operand()->tensor;
      // An inout argument that its function leaves alone.
      if (state.next == state.current)
        builder.define(state.next = builder.add_version(state.current), builder.whole(state.current).value);
      state.final = builder.add_version(state.next);
      carried[k]->object = builder.whole(state.final);
    }
  }
  for (const std::string& name : locals) {
    if (const Variable* local = frame.find(name)) frame.expired[name] = local->location;
    frame.variables.erase(name);
  }
  if (!is_sound) throw Failure{};
  builder.emit(std::move(repeat));
}

}  // namespace tdslc::check
