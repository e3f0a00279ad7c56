#include "compiler/loops/unswitch.h"

#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using tensor::Op;

void unswitch(Builder& builder, Value condition, const std::function<void()>& holds,
              const std::function<void()>& otherwise) {
  const std::function<void(Value)> take_as_true = [&](Value node) {
    builder.remember(node, tensor::boolean(true));
    if (node.op() == Op::And || node.op() == Op::Checked) take_as_true(node[0]);
    if (node.op() == Op::And) take_as_true(node[1]);
  };
  const auto knowing_that = [&] {
    take_as_true(condition);
    holds();
  };
  builder.branch(condition, knowing_that, otherwise);
}

Value gathers_are_in_bounds(const Values& values, sym::Expr index) {
  Value all = tensor::boolean(true);
  for (const Value node : tensor::postorder(values, [](Value v) { return v.op() != Op::Reduce; })) {
    if (node.op() == Op::Read && node.uses(index) && node.guard().has_reads() && !node.guard().uses(index))
      all = both(all, node.guard());
  }
  return all;
}

}  // namespace tdslc::loops
