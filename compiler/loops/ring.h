// Stages of shared memory that a producer thread fills with box copies, and consumer warps hand back.
#pragma once

#include <string>

#include "compiler/loops/builder.h"

namespace tdslc::loops::gpu {

// A thread's place in a ring: a stage, and the parity of the lap.
class RingCursor {
 public:
  RingCursor(Builder& builder, int64_t stages, int first_parity);

  // Waits for the stage's barrier, moves on, and gives the stage.
  sym::Expr acquire(int barriers);

 private:
  Builder& builder_;
  int64_t stages_;
  Value stage_, parity_;
};

// A barrier for each stage. The block must synchronise before it uses them.
int allocate_barriers(Builder& builder, const std::string& name, int64_t stages, int64_t arrivals);

}  // namespace tdslc::loops::gpu
