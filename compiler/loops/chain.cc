#include "compiler/loops/chain.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/optimize/simplify.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::chain {

using namespace tensor;

namespace {

// Lists the folds with the products last, and gives the placeholders of their states.
Replacements add_folds(Problem& problem, const plan::Chain& chain, const plan::Pass& planned) {
  std::vector<size_t> order;
  for (size_t place = 0; place < planned.reductions.size(); ++place) {
    if (std::ranges::count(chain.products, place, &plan::Chain::Product::place) == 0) order.push_back(place);
  }
  for (const plan::Chain::Product& product : chain.products) order.push_back(product.place);

  Replacements placeholders;
  for (const size_t place : order) {
    const Reduction& reduction = planned.reductions[place].reduction();
    Fold& fold = problem.pass.folds.emplace_back(Fold{reduction.reducer, reduction.terms, {}});
    for (int k = 0; k < std::ssize(fold.terms); ++k) {
      fold.placeholders.push_back(
          new_placeholder(fold.terms[k].type(), static_cast<int>(placeholders.size())));
      placeholders[state(planned.reductions[place], k)] = fold.placeholders.back();
    }
    const auto product = std::ranges::find(chain.products, place, &plan::Chain::Product::place);
    if (product == chain.products.end()) continue;
    fold.terms = {product->weight};
    problem.operands.push_back(product->operand);
  }
  for (plan::Link link : planned.links) {
    link.follower = std::ranges::find(order, link.follower) - order.begin();
    link.leader = std::ranges::find(order, link.leader) - order.begin();
    problem.pass.links.push_back(link);
  }
  return placeholders;
}

void add_outputs(Problem& problem, const plan::Chain& chain, const Outputs& outputs) {
  for (const plan::Output& output : outputs) {
    const bool is_wide = chain.width && std::ranges::any_of(output.subscripts, [&](Value subscript) {
                           return subscript.uses(chain.width->index);
                         });
    if (!is_wide || problem.width) {
      (is_wide ? problem.wide_outputs : problem.row_outputs).push_back(output);
      continue;
    }
    for (int64_t place = 0; place < chain.width->extent.constant_term(); ++place)
      problem.row_outputs.push_back(at(Point{{{chain.width->index, place}}}, output));
  }
}

// Takes each largest part that `is_part` accepts out of the terms.
void take_parts(Problem& problem, int& placeholders, const std::function<bool(Value)>& is_part,
                std::vector<Problem::Part>& parts) {
  Replacements taken;
  const auto may_hold_parts = [&](Value node) { return !is_part(node) && node.op() != Op::Read; };
  for (const Value node : postorder(problem.pass.terms(), may_hold_parts)) {
    if (!is_part(node)) continue;
    parts.push_back({new_placeholder(node.type(), placeholders++), node});
    taken[node] = parts.back().placeholder;
  }
  problem.pass = problem.pass.with(taken);
}

void take_parts(VariantBuilder& variant, Problem& problem, int placeholders) {
  sym::Facts facts = variant.facts();
  for (const plan::Axis& axis : problem.batch) facts.assume_range(axis.index, 0, axis.extent);
  facts.assume_range(problem.row.index, 0, problem.row.extent);
  const optimize::Simplifier simplifier(variant.program().plan.function);
  const auto is_of_row = [&](Value node) {
    return node.has_reads() && !node.free_indices().empty() && !node.has_variables() &&
           !node.uses(problem.column.index) && is_float(node.type()) && simplifier.is_safe(node, facts);
  };
  const auto is_tangent = [&](Value node) {
    return node.op() == Op::Tanh && node.type() == Type::F32 && node.has_variables() &&
           std::ranges::count(postorder(node, &Value::has_variables), problem.relative) == 0;
  };
  take_parts(problem, placeholders, is_of_row, problem.row_values);
  take_parts(problem, placeholders, is_tangent, problem.tangents);
  for (Problem::Part& tangent : problem.tangents) tangent.value = tangent.value[0];
}

void merge_batch(VariantBuilder& variant, Problem& problem) {
  std::vector<Value*> values;
  for (plan::Chain::Score& score : problem.scores) values.insert(values.end(), {&score.a, &score.b});
  for (Value& operand : problem.operands) values.push_back(&operand);
  for (Fold& fold : problem.pass.folds) {
    for (Value& term : fold.terms) values.push_back(&term);
  }
  for (auto* parts : {&problem.row_values, &problem.tangents}) {
    for (Problem::Part& part : *parts) values.push_back(&part.value);
  }
  for (auto& [name, value] : problem.window.data) values.push_back(&value);
  // An index that a bound computes with is not merged, so these stay as they are.
  Values bounds;
  for (const auto* exprs : {&problem.window.begins, &problem.window.ends})
    std::ranges::transform(*exprs, std::back_inserter(bounds), [](sym::Expr bound) { return index(bound); });
  for (Value& bound : bounds) values.push_back(&bound);
  Outputs outputs = problem.row_outputs;
  outputs.insert(outputs.end(), problem.wide_outputs.begin(), problem.wide_outputs.end());
  merge_axes(variant, problem.batch, values, outputs);
  const auto first_wide = outputs.begin() + std::ssize(problem.row_outputs);
  problem.row_outputs.assign(outputs.begin(), first_wide);
  problem.wide_outputs.assign(first_wide, outputs.end());
}

}  // namespace

bool is_plain_product(Value term) {
  return term.op() == Op::Mul && term[0].op() == Op::Variable && term[1].op() == Op::Variable;
}

Value plus_term(Value sum, Value term, Value a, Value b) {
  term = tensor::replace(term, {{variable(a.type(), 0), a}, {variable(b.type(), 1), b}});
  // Spelled out, as a user's compiler may not fuse them.
  return term.op() == Op::Mul && is_float(term.type()) ? apply(Op::Fma, {term[0], term[1], sum})
                                                       : apply(Op::Add, {sum, term});
}

Pass Problem::row_pass() const {
  Pass rows = pass;
  rows.folds.resize(count_row_folds());
  std::erase_if(rows.links, [&](const plan::Link& link) { return link.follower >= count_row_folds(); });
  return rows;
}

std::string Problem::describe() const {
  return fmt::format("Chain over {}rows: {}; columns: {}{}{}",
                     batch.empty() ? "" : "batch: " + loops::describe(batch) + "; ", loops::describe({row}),
                     loops::describe({column}), window.is_everything() ? "" : ", within the mask",
                     width ? "; width: " + loops::describe({*width}) : "");
}

Problem make_problem(VariantBuilder& variant, const plan::Kernel& kernel) {
  const plan::Chain& chain = *kernel.chain;
  Problem problem{.batch = chain.batch,
                  .row = chain.row,
                  .column = chain.column,
                  .width = chain.products.empty() ? std::nullopt : chain.width,
                  .scores = chain.scores};
  const Replacements states = add_folds(problem, chain, kernel.passes[0]);
  add_outputs(problem, chain, replace(kernel.outputs, states));

  Replacements inside;
  const auto placeholder_for = [&](Value value) {
    const Value placeholder = new_placeholder(value.type(), static_cast<int>(states.size() + inside.size()));
    return inside[value] = placeholder;
  };
  for (plan::Chain::Score& score : problem.scores)
    score.reduction = placeholder_for(state(score.reduction, 0));
  if (!problem.pass.links.empty()) {
    const plan::Link& link = problem.pass.links[0];
    const Value term = problem.pass.folds[link.leader].terms[0];
    problem.relative = placeholder_for(apply(Op::Exp, {apply(Op::Sub, {term, link.dependence})}));
  }
  problem.pass = problem.pass.with(inside);

  find_window(problem, variant.facts());
  reduce_strength(problem);
  take_parts(variant, problem, static_cast<int>(states.size() + inside.size()));
  merge_batch(variant, problem);
  return problem;
}

}  // namespace tdslc::loops::chain
