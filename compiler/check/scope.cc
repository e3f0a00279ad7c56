#include "compiler/check/scope.h"

#include <algorithm>
#include <utility>

#include "compiler/check/conditions.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {

namespace {

// A survey's value has no guards, so it can be kept only if it needs none.
bool is_final(Value condition) {
  if (condition.has_variables() || condition.has_reductions()) return false;
  return std::ranges::all_of(tensor::reads_in(condition),
                             [](Value read) { return read.subscripts().empty(); });
}

Value without_indices(const Context& context) {
  const std::vector<tensor::Range>& rounds = context.builder.rounds;
  const auto is_round = [&](sym::Expr index) {
    return std::ranges::find(rounds, index, &tensor::Range::index) != rounds.end();
  };
  Value path = tensor::boolean(true);
  for (const Value condition : conjuncts_of(context.path)) {
    if (std::ranges::all_of(condition.free_indices(), is_round)) path = tensor::both(path, condition);
  }
  return path;
}

}  // namespace

void Context::forget_place() {
  ranges.clear();
  path = tensor::boolean(true);
}

Variable* Frame::find(const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? nullptr : &found->second;
}

tensor::Origin Frame::origin_of(const syntax::Statement& statement) const {
  tensor::Origin origin{statement.location, statement.text};
  for (const Frame* each = this; each->caller != nullptr; each = each->caller)
    origin.calls.push_back(each->call);
  return origin;
}

const IndexBinding* Context::find_index(const std::string& name) const {
  const auto found = std::ranges::find(indices, name, &IndexBinding::name);
  return found == indices.end() ? nullptr : &*found;
}

sym::Facts Context::facts() const {
  sym::Facts known = builder.facts;
  for (const tensor::Range& range : ranges) assume_range(known, range);
  assume_condition(known, path);
  return known;
}

Under::~Under() {
  context_.path = path_;
  context_.guarded.resize(guarded_);
}

void Under::add(Value condition) {
  if (!context_.is_survey) {
    context_.path = tensor::both(context_.path, condition);
    return;
  }
  // A scan's survey makes up values for its own tensors.
  if (context_.scan_axes == nullptr) {
    for (const Value conjunct : conjuncts_of(condition)) {
      if (is_final(conjunct)) context_.path = tensor::both(context_.path, conjunct);
    }
  }
  std::vector<sym::Expr>& guarded = context_.guarded;
  for (const Value node : tensor::postorder(condition, [](Value each) { return each.op() != Op::Read; })) {
    if (node.op() != Op::Index) continue;
    for (const sym::Expr index : node.free_indices()) {
      if (std::ranges::find(guarded, index) == guarded.end()) guarded.push_back(index);
    }
  }
}

Object hoist(Context& context, const Expression& key, const std::function<Object(Context&)>& compute) {
  if (context.inference != nullptr) {
    const auto found = context.inference->hoisted.find(&key);
    if (found != context.inference->hoisted.end()) return found->second;
  }
  Context closed(context.builder, context.frame);
  closed.outer = &context;
  closed.path = without_indices(context);
  Object object = compute(closed);
  if (context.inference != nullptr) context.inference->hoisted.emplace(&key, object);
  return object;
}

void add_call_note(Failure& failure, const Frame& frame) {
  constexpr size_t kMostNotes = 8;
  if (!failure.diagnostic || frame.caller == nullptr) return;
  std::vector<Diagnostic::Note>& notes = failure.diagnostic->notes;
  // Of a long chain, the inner calls and the outermost say the most.
  if (notes.size() >= kMostNotes) notes.pop_back();
  const bool is_constant = frame.function.is(syntax::Definition::Kind::Constant);
  notes.push_back({frame.call, say(is_constant ? "in '{}', used here" : "in '{}', called here",
                                   frame.function.definition->name.text)});
}

void report(Builder& builder, const Frame& frame, Failure failure) {
  if (!failure.diagnostic) return;
  for (const Frame* each = &frame; each != nullptr; each = each->caller) add_call_note(failure, *each);
  builder.diagnostics.add(std::move(*failure.diagnostic));
}

}  // namespace tdslc::check
