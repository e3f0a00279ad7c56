// Cuts a contraction's axes into boxes, and describes its reads and writes to the unit that copies those.
#pragma once

#include "compiler/loops/contract_gpu_problem.h"

namespace tdslc::loops::gpu {

// Axes, cut into equal boxes. Boxes, and the points of one, are numbered in row-major order.
struct Boxes {
  Axes axes;
  std::vector<int64_t> sides;

  // Of `points` points, all along the last axis.
  static Boxes along_last(const Axes& axes, int64_t points);
  // Of `points` points, a power of two, in the shape that leaves the least empty.
  static Boxes fitted(const Axes& axes, int64_t points);
  // The boxes that each hold `points` consecutive points of one of these.
  Boxes parts(int64_t points) const;

  sym::Expr count() const;
  // The first point of a box. Past the last box, the first axis is out of range.
  Point corner(Builder& builder, sym::Expr box) const;
  // Point number `point` of the box with that corner, marked as outside past an edge. Boxes come in tiles of
  // `tile` boxes.
  Point inside(Builder& builder, const Point& corner, sym::Expr point, int64_t tile) const;
};

struct BoxAccess {
  tensor::TensorId tensor = 0;
  sym::Expr origin;
  std::vector<TensorMap::Axis> axes;
  std::vector<sym::Expr> coordinates;  // of a box, in terms of its corner's indices
  Conditions conditions;

  Values coordinates_at(const Point& corner) const;
};

// A read or a write whose lines are boxes of `line`, one for each point of a box of `across`. Other axes stay
// at one point. The guard must say no more than that some subscripts are in bounds, and those may not move
// along `line`. Where an axis that no such subscript uses is out of range, cells load 0 and are not stored.
std::optional<BoxAccess> as_box_access(VariantBuilder& variant, tensor::TensorId tensor,
                                       std::span<const Value> subscripts, Value guard, const Boxes& line,
                                       const Boxes& across, const Axes& others);

// Assumes the access's conditions, and gives the number of its map in the kernel.
int add_map(Builder& builder, const BoxAccess& access);

}  // namespace tdslc::loops::gpu
