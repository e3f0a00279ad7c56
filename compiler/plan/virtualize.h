// Decides which locals are computed again at their uses, and inlines those.
#pragma once

#include <vector>

#include "compiler/plan/plan.h"

namespace tdslc::plan {

// Gives the decision for every definition. One that stays may yet share a kernel with all of its readers.
std::vector<Local> virtualize(tensor::Function& function, const Options& options);

}  // namespace tdslc::plan
