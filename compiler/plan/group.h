// Statements that share a kernel, under one set of indices.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/plan/plan.h"

namespace tdslc::plan {

struct Group {
  struct Member {
    Output output;              // reads an earlier member only at the cell that the same point writes
    bool is_reduction = false;  // its value is a State of a reduction over `inner`
    tensor::Origin origin;
  };
  std::vector<Axis> axes;
  std::vector<tensor::Range> inner;
  std::vector<Member> members;
  bool is_uneven = false;  // some members lack an axis, which only a Chain allows
};

// Nothing, for a statement that needs a kernel to itself.
std::optional<Group> group_of(const tensor::Function& function, const tensor::Statement& statement);

// Both as one group, if a matching of their indices makes that legal. `first` does not read `second`.
std::optional<Group> joined(const Group& first, const Group& second, const sym::Facts& facts);

// Inlines the members into each other. Those that `is_stored` accepts are the outputs.
Kernel kernel_of(const tensor::Function& function, const Group& group,
                 const std::function<bool(tensor::TensorId)>& is_stored);

// The kernel of a Scan, or of an Update that has no group. `is_read_later` says which of a scan's tensors
// other statements need.
Kernel kernel_of(const tensor::Function& function, const tensor::Scan& scan,
                 const std::function<bool(tensor::TensorId)>& is_read_later);
Kernel kernel_of(const tensor::Update& update, const sym::Facts& facts);

}  // namespace tdslc::plan
