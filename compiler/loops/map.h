// What the two lowerings of pointwise kernels share.
#pragma once

#include <optional>

#include "compiler/loops/domain.h"

namespace tdslc::loops {

// The kernel with its axes merged.
plan::Kernel with_merged_axes(VariantBuilder& variant, plan::Kernel kernel);

// Reads that are contiguous along another axis than the last, which the writes run along.
struct Transposition {
  size_t axis = 0;
  std::vector<Touch> reads;
};
std::optional<Transposition> find_transposition(VariantBuilder& variant, const plan::Kernel& kernel);

// Stores the outputs at a point, and at each point of the kernel's serial ranges there.
void store_serially(Builder& builder, const plan::Kernel& kernel, Point point, size_t level = 0);

}  // namespace tdslc::loops
