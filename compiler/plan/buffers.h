// Gives tensors their memory.
#pragma once

#include "compiler/plan/schedule.h"

namespace tdslc::plan {

// Sets the plan's buffers and steps. An update, a loop's state and a result each start as a copy from one
// tensor to another. The copy goes where the two can share a buffer, and becomes a kernel where they cannot.
void assign_buffers(const std::vector<Scheduled>& scheduled, Plan& plan);

}  // namespace tdslc::plan
