// The Resident family: pointwise kernels in a row that a block runs tile by tile, with the tensors between
// them on chip. A short axis lies whole in a tile, as in a batch of small products. Along a long one, a
// kernel reads its predecessors within constant distances, as a stencil does, and so their tiles overlap.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "compiler/plan/plan.h"

namespace tdslc::plan {

struct Resident {
  // The points of a kernel's axis that one tile needs.
  struct Span {
    std::optional<size_t> follows;  // a long axis of the last kernel; without one, all points
    int64_t before = 0, after = 0;  // points beyond the tile, which may be fewer than none
  };
  struct Stage {
    const Kernel* kernel = nullptr;
    std::vector<Span> spans;  // for each of its axes
  };
  std::vector<Stage> stages;
  std::vector<int64_t> tile;           // for each axis of the last kernel
  std::set<tensor::TensorId> on_chip;  // what the stages read from each other
  // A long axis of the last kernel, along which the stages advance together by one slice at a time.
  std::optional<size_t> sliding;

  std::vector<int64_t> sides_of(const Stage& stage) const;
  std::vector<int64_t> held_of(const Stage& stage) const;  // what of those is on chip at once
};

struct ResidentLimits {
  int64_t cells = 0;         // of a tile of the last kernel
  int64_t line = 0;          // cells that a tile should have in a row
  int64_t bytes = 0;         // on chip
  int64_t fewest_tiles = 0;  // if sizes are known
  bool slides = false;
};

// Finds them, and takes out of memory what only they read. They point into the plan's steps.
std::vector<Resident> make_residents(Plan& plan, const ResidentLimits& limits);

}  // namespace tdslc::plan
