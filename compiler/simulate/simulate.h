// Runs a GPU's Loop IR without a GPU.
#pragma once

#include <cstdint>
#include <functional>

#include "compiler/interpret/array.h"
#include "compiler/loops/program.h"

namespace tdslc::simulate {

using Launched = std::function<void(const loops::Kernel&)>;  // is shown each kernel that runs

// Gives the results and the updated inouts, as interpret::run does. The seed orders blocks and threads, and
// an odd one also pads the arguments' strides and misaligns their addresses, so that general variants run.
// The GPU has compute capability 90 if the seed is 0 or 1 modulo 4, and is older otherwise.
//
// Throws UserError for a failed entry check or a subscript out of range. Throws InternalError, naming the
// kernel, for an access that is out of bounds or misaligned, a race, a broken promise or a deadlock.
interpret::Arrays run(const loops::Program& program, const interpret::Arrays& arguments, uint64_t seed,
                      const Launched& launched = {});

}  // namespace tdslc::simulate
