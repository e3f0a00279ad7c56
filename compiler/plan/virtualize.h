// Decides which locals are computed again at their uses, and inlines those.
#pragma once

#include <set>
#include <vector>

#include "compiler/plan/plan.h"

namespace tdslc::plan {

// Gives the decision for every definition. One that stays may yet share a kernel with all of its readers.
// The `chained` locals are to be made in the tiles of the reductions that read them.
std::vector<Local> virtualize(tensor::Function& function, const Options& options,
                              const std::set<tensor::TensorId>& chained);

}  // namespace tdslc::plan
