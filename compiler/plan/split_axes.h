// Undoes the merging of axes that a group on the left of a definition did.
#pragma once

#include "compiler/plan/group.h"

namespace tdslc::plan {

// Where the members divide an index by a factor of its extent, makes two axes of it. Vectors can then run
// along the remainder, and the quotient can play a role of its own in a contraction.
Group with_split_axes(const tensor::Function& function, Group group);

}  // namespace tdslc::plan
