// The running states of a reduction, in a thread's registers.
#pragma once

#include <functional>
#include <string>

#include "compiler/loops/builder.h"

namespace tdslc::loops {

class Accumulator {
 public:
  Accumulator(Builder& builder, tensor::Reducer reducer, bool as_vector);

  void add(const Values& states);
  // Adds what the body gives for each index. A long float sum is added up in blocks, so that its running
  // total never dwarfs a term.
  void add_loop(const std::string& name, sym::Expr begin, sym::Expr end, sym::Expr step,
                const std::function<Values(sym::Expr)>& body);
  Values get();

 private:
  Builder& builder_;
  tensor::Reducer reducer_;
  bool is_vector_;
  Values variables_;
};

// The states of all lanes of a vector, merged into scalars.
Values merge_lanes(Builder& builder, const tensor::Reducer& reducer, const Values& states);

// GPU: the states of `group` neighbouring threads, merged, and the same in each. The group is a power of
// two that divides the block, and every thread of the block must get here.
Values merge_threads(Builder& builder, const tensor::Reducer& reducer, const Values& states, sym::Expr group);

}  // namespace tdslc::loops
