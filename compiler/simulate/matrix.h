// What Matrix statements do.
#pragma once

#include "compiler/simulate/block.h"

namespace tdslc::simulate {

// Holds one block's asynchronous state, such as its PendingWrites and its barriers' Clocks.
//
// A warp runs in step, so an instruction sees all 32 threads' registers at once, and `warp.active` says which
// of them reached it. One for a warpgroup is run by each of its warps, on that warp's share.
class MatrixUnit {
 public:
  explicit MatrixUnit(Block& block) : block_(block) {}

  enum class Outcome : uint8_t {
    Done,
    Blocked,  // nothing has changed; it is tried again after the other warps have run
  };
  Outcome execute(const MatrixInstruction& instruction, Warp& warp);

  // Called when no warp can go on, which is the latest that a write may land. Returns whether a blocked warp
  // may now pass; if not, the block is deadlocked.
  bool make_progress();
  // Called when every warp has finished.
  void finish();

 private:
  Block& block_;
};

}  // namespace tdslc::simulate
