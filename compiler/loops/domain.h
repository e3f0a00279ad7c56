// What the families share about a kernel's axes: merging them, and running vectors along them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/loops/tile.h"

namespace tdslc::loops {

using Axes = std::vector<plan::Axis>;
using Outputs = std::vector<plan::Output>;

sym::Expr count_points(const Axes& axes);
Axes without_last(Axes axes);
// "i < M, j < N"
std::string describe(const Axes& axes);

// The reads outside nested reductions. Only these can be made or fetched ahead: the others have indices that
// exist in their reduction's loop alone.
Values direct_reads(const Values& values);

// A kernel's read or write.
struct Touch {
  tensor::TensorId tensor = 0;
  Type type = Type::F32;
  sym::Expr offset;
  Value read;              // none for a write
  bool is_nested = false;  // not one of `direct_reads`

  // How far the offset moves for each step of an index, if that is always the same.
  std::optional<sym::Expr> slope(sym::Expr index) const;
};
std::vector<Touch> touches_of(VariantBuilder& variant, const Values& values, const Outputs& outputs);

// Makes one axis of neighbours that every access steps through as one. The outer index becomes 0 and the
// inner runs on past its extent, which gives the right offsets with no division.
void merge_axes(VariantBuilder& variant, Axes& axes, const std::vector<Value*>& values, Outputs& outputs);

// Whether the lanes of a vector along the index would agree on every loop.
bool can_vectorize(const Values& values, sym::Expr index);

// The operations for one point, at least 1.
int64_t cost_of_point(const Values& values);
// Whether copies of the values would slow the user's compiler more than they gain.
bool is_large(const Values& values);

// GPU

constexpr int64_t kWarp = 32;

// How many elements a vector access must be aligned to.
int64_t aligned_elements(Type type, int64_t lanes);
// The sizes that make an offset a multiple of `elements` if they all are; nothing, if none can.
std::optional<std::vector<sym::Expr>> sizes_that_align(sym::Expr offset, int64_t elements);
// Of the accesses that are contiguous along an axis, those that use the most axes.
std::vector<Touch> largest_along(const std::vector<Touch>& touches, const Axes& all, const plan::Axis& along);
// The lanes that make the largest accesses along an axis 16 bytes wide, or as near as alignment allows.
// Assumes that they divide the axis.
int64_t choose_gpu_lanes(VariantBuilder& variant, const std::vector<Touch>& touches, const Axes& all,
                         const plan::Axis& along);

// CPU

// Calls the body with `index + lane` for whole vectors, and then for the rest under a mask. Without `peels`,
// the masked form alone is emitted.
void for_each_vector(Builder& builder, const std::string& name, sym::Expr begin, sym::Expr end, bool peels,
                     const std::function<void(sym::Expr)>& body);

}  // namespace tdslc::loops
