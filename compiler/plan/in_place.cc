#include "compiler/plan/in_place.h"

#include <algorithm>

#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

class Hazards {
 public:
  Hazards(const Kernel& kernel, TensorId old, const Output& output)
      : kernel_(kernel), old_(old), output_(output) {}

  bool are_in(const std::vector<Value>& roots, const sym::Facts& facts, bool is_in_terms = false) const {
    for (const Value node : postorder(roots, [](Value v) { return v.has_reads() && v.op() != Op::Reduce; })) {
      if (node.op() == Op::Read && node.id() == old_ && !is_own_cell(node, is_in_terms) &&
          !is_never_written(node, facts))
        return true;
      if (node.op() != Op::Reduce) continue;
      const Reduction& reduction = node.reduction();
      std::vector<Value> outside = {reduction.guard};
      sym::Facts inside = facts;
      for (const Range& range : reduction.ranges) {
        outside.insert(outside.end(), {range.begin, range.end});
        optimize::assume_in_range(inside, range);
      }
      assume(inside, reduction.guard);
      if (are_in(outside, facts, true) || are_in(reduction.terms, inside, true)) return true;
    }
    return false;
  }

 private:
  bool is_own_cell(Value read, bool is_in_terms) const {
    if (kernel_.family == Family::Scan || kernel_.family == Family::Scatter ||
        kernel_.family == Family::Chain)
      return false;
    // Every thread of a row may read the row's cell after one of them has written it.
    if (!output_.spans_inner && (is_in_terms || std::ranges::any_of(kernel_.outputs, &Output::spans_inner)))
      return false;
    return std::ranges::equal(read.subscripts(), output_.subscripts);
  }

  bool is_never_written(Value read, sym::Facts facts) const {
    if (output_.base != old_) return false;
    assume(facts, read.guard());
    for (size_t axis = 0; axis < output_.subscripts.size(); ++axis) {
      const auto written = output_.subscripts[axis].as_index();
      const auto subscript = read.subscripts()[axis].as_index();
      if (!written || !subscript) continue;
      const auto varies = [&](const auto& range) { return written->uses(range.index); };
      if (std::ranges::any_of(kernel_.axes, varies) || std::ranges::any_of(kernel_.inner, varies)) continue;
      if (facts.proves_less(*subscript, *written) || facts.proves_less(*written, *subscript)) return true;
    }
    return false;
  }

  const Kernel& kernel_;
  TensorId old_;
  const Output& output_;
};

}  // namespace

bool can_overwrite(const Kernel& kernel, TensorId old, const Output& output, const sym::Facts& facts) {
  std::vector<Value> roots = values_of(kernel.outputs);
  for (const Range& range : kernel.inner) roots.insert(roots.end(), {range.begin, range.end});
  sym::Facts inside = facts;
  for (const Axis& axis : kernel.axes) inside.assume_range(axis.index, 0, axis.extent);
  return !Hazards(kernel, old, output).are_in(roots, inside);
}

}  // namespace tdslc::plan
