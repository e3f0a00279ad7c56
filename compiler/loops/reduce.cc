#include "compiler/loops/reduce.h"

#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

// Every value of the passes that may use the kernel's indices.
std::vector<Value*> values_in(std::vector<Pass>& passes) {
  std::vector<Value*> values;
  for (Pass& pass : passes) {
    for (Fold& fold : pass.folds) {
      for (Value& term : fold.terms) values.push_back(&term);
    }
    for (plan::Link& link : pass.links) values.push_back(&link.dependence);
  }
  return values;
}

// Divides once a row, not once an element.
Value with_reciprocals(Value value, const Axes& inner) {
  const auto is_of_element = [&](Value node) {
    return std::ranges::any_of(inner, [&](const plan::Axis& axis) { return node.uses(axis.index); });
  };
  const auto rule = [&](Value node) {
    if (node.op() != Op::Div || !node[1].has_variables() || is_of_element(node[1])) return node;
    return apply(Op::Mul, {node[0], apply(Op::Div, {number(node.type(), 1), node[1]})});
  };
  return rewrite(value, rule, is_of_element);
}

// Adds the inner axes, and gives what moves their indices to start from 0.
sym::Substitution add_inner_axes(Rows& rows, const std::vector<Range>& ranges, const sym::Facts& facts) {
  const auto as_expr = [&](const std::string& name, Value end) {
    if (const auto expr = end.as_index()) return *expr;
    return rows.bounds.emplace_back(sym::Expr::new_index(name), end).first;
  };
  sym::Substitution from_zero;
  for (const Range& range : ranges) {
    const sym::Expr begin = as_expr("begin", range.begin);
    const sym::Expr end = as_expr("end", range.end);
    rows.inner.push_back(
        {range.index, facts.proves_nonnegative(end - begin) ? end - begin : sym::max(end, begin) - begin});
    from_zero[range.index] = range.index + begin;
  }
  return from_zero;
}

std::vector<sym::Expr> extents_of(const Axes& axes) {
  std::vector<sym::Expr> extents;
  std::ranges::transform(axes, std::back_inserter(extents), &plan::Axis::extent);
  return extents;
}

std::vector<sym::Expr> indices_of(const Axes& axes) {
  std::vector<sym::Expr> indices;
  std::ranges::transform(axes, std::back_inserter(indices), &plan::Axis::index);
  return indices;
}

template <class T>
std::vector<T> prefixed(T first, std::vector<T> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

plan::Output output_at(TensorId tensor, const std::vector<sym::Expr>& subscripts, Value value) {
  plan::Output output{.tensor = tensor, .value = value};
  for (const sym::Expr subscript : subscripts) output.subscripts.push_back(index(subscript));
  return output;
}

}  // namespace

// Far above any kernel's own variables.
Value new_placeholder(Type type, int number) { return variable(type, (1 << 24) + number); }

Rows rows_of(VariantBuilder& variant, const plan::Kernel& kernel) {
  Rows rows{.axes = kernel.axes};
  const Point from_zero{add_inner_axes(rows, kernel.inner, variant.facts())};
  Replacements placeholders;
  for (const plan::Pass& planned : kernel.passes) {
    Pass& pass = rows.passes.emplace_back(Pass{.links = planned.links});
    for (const Value node : planned.reductions) {
      Fold& fold = pass.folds.emplace_back(Fold{node.reduction().reducer, node.reduction().terms, {}});
      for (size_t k = 0; k < fold.terms.size(); ++k) {
        fold.placeholders.push_back(
            new_placeholder(fold.terms[k].type(), static_cast<int>(placeholders.size())));
        placeholders[state(node, static_cast<int>(k))] = fold.placeholders.back();
      }
    }
  }
  std::vector<Value*> values = values_in(rows.passes);
  for (Value* value : values) *value = loops::at(from_zero, tensor::replace(*value, placeholders));
  Outputs outputs = replace(kernel.outputs, placeholders);

  Values extents;
  for (const plan::Axis& axis : rows.inner) extents.push_back(index(axis.extent));
  for (Value& extent : extents) values.push_back(&extent);
  for (auto& [name, bound] : rows.bounds) values.push_back(&bound);
  merge_axes(variant, rows.axes, values, outputs);
  if (rows.has_one_length()) merge_axes(variant, rows.inner, values, outputs);

  for (plan::Output& output : outputs) {
    if (output.spans_inner) output.value = with_reciprocals(output.value, rows.inner);
    (output.spans_inner ? rows.element_outputs : rows.row_outputs).push_back(output);
  }
  return rows;
}

Values Rows::terms() const {
  Values all;
  for (const Pass& pass : passes) std::ranges::copy(pass.terms(), std::back_inserter(all));
  return all;
}

std::vector<Touch> Rows::touches(VariantBuilder& variant) const {
  return touches_of(variant, terms(), element_outputs);
}

bool Rows::has_one_length() const { return !count_points(inner).uses_indices() && bounds.empty(); }

Rows Rows::at(Builder& builder, Point row) const {
  for (const auto& [name, bound] : bounds)
    row.coordinates[name] = builder.let(name.name(), loops::at(row, bound));
  Rows one = *this;
  for (plan::Axis& axis : one.inner)
    axis.extent = builder.let("length", sym::substitute(axis.extent, row.coordinates));
  for (Value* value : values_in(one.passes)) *value = loops::at(row, *value);
  one.row_outputs = loops::at(row, row_outputs);
  one.element_outputs = loops::at(row, element_outputs);
  return one;
}

std::string Rows::describe() const {
  return "Reduce over " + loops::describe(inner) + (axes.empty() ? "" : " for each " + loops::describe(axes));
}

Outputs Partials::outputs(const Rows& rows, sym::Expr piece, const Values& states) const {
  Outputs all;
  for (size_t k = 0; k < tensors.size(); ++k)
    all.push_back(output_at(tensors[k], prefixed(piece, indices_of(rows.axes)), states[k]));
  return all;
}

void launch_in_pieces(VariantBuilder& variant, const Rows& rows, sym::Expr pieces,
                      const std::function<void(const Rows&, const Partials&)>& reduce_pieces,
                      const std::function<void(const Rows&)>& merge) {
  const sym::Expr piece = sym::Expr::new_index("piece");
  const std::vector<sym::Expr> row = indices_of(rows.axes);
  Replacements in_memory;
  for (const Pass& planned : rows.passes) {
    const Pass pass = planned.with(in_memory);
    Fold whole{pass.reducer(), {}, {}};
    Partials partials;
    for (const Value start : whole.reducer.start) {
      partials.tensors.push_back(
          variant.temporary("partial", start.type(), prefixed(pieces, extents_of(rows.axes))));
      whole.terms.push_back(variant.read(partials.tensors.back(), prefixed(piece, row)));
      whole.placeholders.push_back(
          new_placeholder(start.type(), -1 - static_cast<int>(whole.placeholders.size())));
    }
    reduce_pieces({.axes = rows.axes, .inner = rows.inner, .passes = {pass}}, partials);

    Rows merging{.axes = rows.axes, .inner = {{piece, pieces}}, .passes = {Pass{{whole}}}};
    const Replacements finished = pass.finish(whole.placeholders, boolean(true));
    const bool is_last = &planned == &rows.passes.back();
    if (is_last) merging.row_outputs = replace(replace(rows.row_outputs, in_memory), finished);
    for (const Fold& fold : pass.folds) {
      for (const Value placeholder : fold.placeholders) {
        if (is_last && rows.element_outputs.empty()) continue;
        const TensorId tensor =
            variant.temporary(fold.reducer.name, placeholder.type(), extents_of(rows.axes));
        merging.row_outputs.push_back(output_at(tensor, row, finished.at(placeholder)));
        in_memory[placeholder] = variant.read(tensor, row);
      }
    }
    merge(merging);
  }
  if (rows.element_outputs.empty()) return;

  plan::Kernel elements{
      .family = plan::Family::Map, .axes = rows.axes, .outputs = replace(rows.element_outputs, in_memory)};
  elements.axes.insert(elements.axes.end(), rows.inner.begin(), rows.inner.end());
  const sym::Expr written = elements.outputs[0].subscripts.back().as_index().value_or(0);
  std::ranges::stable_partition(elements.axes, [&](const plan::Axis& axis) { return axis.index != written; });
  launch_map(variant, elements, "elements");
}

void lower_reduce(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  (choice.is_gpu() ? lower_reduce_gpu : lower_reduce_cpu)(choice, kernel);
}

}  // namespace tdslc::loops
