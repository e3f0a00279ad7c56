// A reduction along rows and the next kernel's down the same columns, in one pass over memory: the gradient
// of a normalization, or A'(Ax). Blocks are persistent, and a small kernel merges their columns' states in
// order.
#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/loops/reduce_gpu.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

constexpr int64_t kMostCarriedBytes = 16;  // for each column
constexpr int64_t kLongestSum = 1024;      // of rows, in one running state

// The columns' terms at a cell of the rows, with the values that the rows have just worked out in place of
// reads. Nothing, if they need those of another cell, or have no memory in common.
std::optional<Folds> folds_at_cell(const Rows& rows, const Rows& columns) {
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

bool is_plane(const Rows& rows) {
  return rows.axes.size() == 1 && rows.inner.size() == 1 && rows.has_one_length();
}

void launch_carried(VariantBuilder& variant, const Rows& rows, const Rows& columns) {
  if (!is_plane(rows) || !is_plane(columns) || rows.axes[0].extent != columns.inner[0].extent ||
      rows.inner[0].extent != columns.axes[0].extent) {
    return variant.decline();
  }
  const std::optional<Folds> folds = folds_at_cell(rows, columns);
  if (!folds) return variant.decline();
  int64_t bytes = 0;
  for (const Value start : tuple_of(*folds).start) bytes += std::max(bytes_of(start.type()), 4);
  if (bytes > kMostCarriedBytes) return variant.decline();

  const sym::Expr height = rows.axes[0].extent;
  variant.assume_at_most(variant.tile(1024, 4), height);
  const int64_t values = variant.tuned("carried_values", bytes > 8 ? 8 : 16, {8, 16, 32});
  const gpu::RowSchedule schedule = gpu::keep_rows(variant, rows, values);
  // An SM has registers for one block of 512 threads, two of 256 or four of 128.
  const sym::Expr length = rows.inner[0].extent;
  sym::Expr resident = 1;
  for (const int64_t threads : {256, 128})
    resident =
        resident * (1 + sym::min(sym::floordiv(variant.tile(threads, 0) * values, sym::max(length, 1)), 1));
  gpu::Carried carried{*folds, variant.define("blocks", sym::max(variant.program().processors * resident,
                                                                 sym::ceildiv(height, kLongestSum)))};

  const plan::Axis block = {sym::Expr::new_index("block"), carried.blocks};
  Rows merging = columns;
  merging.inner = {block};
  for (Fold& fold : merging.passes[0].folds) {
    for (Value& term : fold.terms) {
      carried.partials.push_back(variant.temporary("partial", term.type(), {block.extent, length}));
      term = variant.read(carried.partials.back(), {block.index, columns.axes[0].index});
    }
  }
  gpu::launch_rows(variant, rows, schedule, "carrying", nullptr, &carried);
  gpu::launch_shared_columns(variant, merging, "merge");
}

bool can_carry(const plan::Kernel& rows, const plan::Kernel& columns) {
  return rows.family == plan::Family::Reduce && rows.runs_along_inner &&
         columns.family == plan::Family::Reduce && !columns.runs_along_inner && columns.passes.size() == 1 &&
         columns.passes[0].links.empty() && std::ranges::none_of(columns.outputs, &plan::Output::spans_inner);
}

}  // namespace

void lower_carried(ChoiceBuilder& choice, const plan::Kernel& rows, const plan::Kernel& columns) {
  if (!choice.is_cuda() || !can_carry(rows, columns)) return;
  choice.add(ChoiceBuilder::Strides::Contiguous, [&](VariantBuilder& variant) {
    const Rows along = rows_of(variant, rows);
    variant.cover(columns);
    launch_carried(variant, along, rows_of(variant, columns));
  });
}

}  // namespace tdslc::loops
