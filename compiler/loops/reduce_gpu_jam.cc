// Several rows as one, so that a thread has more loads in flight and makes those that they share once.
#include <algorithm>

#include "compiler/loops/reduce_gpu.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

Rows jammed(const Rows& rows, int64_t count, int64_t multiple) {
  const plan::Axis& last = rows.axes.back();
  // The rows lie far apart, which leaves neighbouring rows to neighbouring groups.
  const sym::Expr apart = sym::ceildiv(last.extent, count * multiple) * multiple;
  Rows all{.axes = rows.axes, .inner = rows.inner, .passes = std::vector<Pass>(rows.passes.size())};
  all.axes.back().extent = apart;
  // The first passes may be the same for all of the rows, and are then made once.
  const auto is_of_row = [&](Value term) { return term.uses(last.index); };
  size_t shared = 0;
  int placeholders = 0;
  for (; shared < rows.passes.size() && std::ranges::none_of(rows.passes[shared].terms(), is_of_row);
       ++shared) {
    all.passes[shared] = rows.passes[shared];
    for (const Fold& fold : rows.passes[shared].folds)
      placeholders += static_cast<int>(fold.placeholders.size());
  }
  for (int64_t copy = 0; copy < count; ++copy) {
    const sym::Expr row = last.index + apart * copy;
    const bool is_inside = copy == 0 || at_most(apart * (copy + 1), last.extent).is(1);
    const Point point = {{{last.index, row}}, is_inside ? tensor::boolean(true) : less(row, last.extent)};
    Replacements own;
    // The first row always exists, so what all rows read needs no guard, and is loaded once.
    Replacements unguarded;
    for (const Value node : tensor::postorder(rows.terms(), &Value::has_reads)) {
      if (node.op() == tensor::Op::Read && !node.uses(last.index) && !node.has_variables())
        unguarded[at(point, node)] = node;
    }
    const auto moved = [&](Value value) {
      return tensor::replace(at(point, tensor::replace(value, own)), unguarded);
    };
    for (size_t number = 0; number < rows.passes.size(); ++number) {
      Pass& pass = all.passes[number];
      if (number < shared) continue;
      const size_t first = pass.folds.size();
      for (Fold fold : rows.passes[number].folds) {
        for (Value& term : fold.terms) term = moved(term);
        for (Value& placeholder : fold.placeholders) {
          const Value renamed = new_placeholder(placeholder.type(), placeholders++);
          own[placeholder] = renamed;
          placeholder = renamed;
        }
        pass.folds.push_back(std::move(fold));
      }
      for (const plan::Link& link : rows.passes[number].links)
        pass.links.push_back({link.kind, first + link.follower, first + link.leader, moved(link.dependence)});
    }
    for (const plan::Output& output : rows.row_outputs)
      all.row_outputs.push_back(at(point, replace(output, own)));
    for (const plan::Output& output : rows.element_outputs)
      all.element_outputs.push_back(at(point, replace(output, own)));
  }
  return all;
}

}  // namespace tdslc::loops::gpu
