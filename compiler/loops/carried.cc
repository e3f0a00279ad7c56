#include "compiler/loops/carried.h"

#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/loops/reduce_gpu.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

bool can_carry(const plan::Kernel& rows, const plan::Kernel& columns) {
  return rows.family == plan::Family::Reduce && rows.runs_along_inner &&
         columns.family == plan::Family::Reduce && !columns.runs_along_inner && columns.passes.size() == 1 &&
         columns.passes[0].links.empty() && std::ranges::none_of(columns.outputs, &plan::Output::spans_inner);
}

}  // namespace

std::optional<Folds> folds_at_cell(const Rows& rows, const Rows& columns) {
  if (!rows.is_plane() || !columns.is_plane() || rows.axes[0].extent != columns.inner[0].extent ||
      rows.inner[0].extent != columns.axes[0].extent ||
      bytes_of_states(columns.passes[0].folds) > kMostCarriedBytes) {
    return std::nullopt;
  }
  const Point transposed = {
      {{columns.axes[0].index, rows.inner[0].index}, {columns.inner[0].index, rows.axes[0].index}}};
  Outputs outputs = rows.row_outputs;
  outputs.insert(outputs.end(), rows.element_outputs.begin(), rows.element_outputs.end());
  Values values = values_of(outputs);
  std::ranges::copy(rows.terms(), std::back_inserter(values));
  const Values nodes = postorder(values, &Value::has_reads);

  bool is_legal = true;
  bool pays = false;
  const auto forward = [&](Value node) {
    if (node.op() != Op::Read) return node;
    const auto output = std::ranges::find(outputs, node.id(), &plan::Output::tensor);
    const bool is_on_chip = output != outputs.end() || std::ranges::count(nodes, node) > 0;
    pays = pays || (is_on_chip && node.uses(rows.axes[0].index) && node.uses(rows.inner[0].index));
    if (output == outputs.end()) return node;
    is_legal = is_legal && !output->base && std::ranges::equal(node.subscripts(), output->subscripts);
    return select(node.guard(), output->value, number(node.type(), 0));
  };
  Folds folds = columns.passes[0].folds;
  for (Fold& fold : folds) {
    for (Value& term : fold.terms) term = rewrite(at(transposed, term), forward, &Value::has_reads);
  }
  const Values terms = Pass{folds}.terms();
  return is_legal && pays && !std::ranges::any_of(terms, &Value::has_reductions) ? std::optional(folds)
                                                                                 : std::nullopt;
}

int64_t bytes_of_states(const Folds& folds) {
  int64_t bytes = 0;
  for (const Value start : tuple_of(folds).start) bytes += std::max(bytes_of(start.type()), 4);
  return bytes;
}

Rows merging_blocks(VariantBuilder& variant, const Rows& columns, sym::Expr blocks,
                    std::vector<TensorId>& partials) {
  const plan::Axis block = {sym::Expr::new_index("block"), blocks};
  Rows merging = columns;
  merging.inner = {block};
  for (Fold& fold : merging.passes[0].folds) {
    for (Value& term : fold.terms) {
      partials.push_back(variant.temporary("partial", term.type(), {blocks, columns.axes[0].extent}));
      term = variant.read(partials.back(), {block.index, columns.axes[0].index});
    }
  }
  return merging;
}

void lower_carried(ChoiceBuilder& choice, const plan::Kernel& rows, const plan::Kernel& columns) {
  if ((choice.is_gpu() && !choice.is_cuda()) || !can_carry(rows, columns)) return;
  const auto add = [&](auto launch, auto... arguments) {
    choice.add(ChoiceBuilder::Strides::Contiguous, [&](VariantBuilder& variant) {
      const Rows along = rows_of(variant, rows);
      variant.cover(columns);
      launch(variant, along, rows_of(variant, columns), arguments...);
    });
  };
  if (!choice.is_gpu()) return add(launch_carried_cpu);
  // A cluster could carry longer rows, but its barrier in each turn waits for the last turn's stores.
  using enum gpu::Keeping;
  for (const gpu::Keeping keeping : {Staged, Aligned, Peeled}) add(gpu::launch_carried, keeping);
}

}  // namespace tdslc::loops
