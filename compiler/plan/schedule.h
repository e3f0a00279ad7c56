// Groups a function's statements into kernels, and orders those.
#pragma once

#include <variant>
#include <vector>

#include "compiler/plan/plan.h"

namespace tdslc::plan {

struct ScheduledLoop;
// A step whose tensors have no buffers yet.
using Scheduled = std::variant<Kernel, ScheduledLoop>;

struct ScheduledLoop {
  tensor::Repeat repeat;  // without its body
  std::vector<Scheduled> body;
};

std::vector<Scheduled> schedule(const tensor::Function& function, const Options& options);

}  // namespace tdslc::plan
