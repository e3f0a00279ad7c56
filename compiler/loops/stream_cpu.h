// Keeps a CPU's memory busy: fetching ahead of loads, and stores that bypass the cache.
#pragma once

#include <vector>

#include "compiler/loops/domain.h"

namespace tdslc::loops {

constexpr int64_t kCacheLine = 64;

// Whether results of so many cells should bypass the cache, which saves reading their memory first.
Value outgrows_caches(VariantBuilder& variant, const Values& values, const Outputs& outputs, sym::Expr cells);
// The same, for a kernel that can stream only if its variant is contiguous.
Value should_stream(VariantBuilder& variant, const Values& values, const Outputs& outputs, sym::Expr cells);

// A large tensor that is read in order. Hardware stops fetching ahead at every page, and while a loop touches
// no new memory.
struct Stream {
  tensor::TensorId tensor = 0;
  Type type = Type::F32;
  sym::Expr offset;
  // Each thread reads so much of it, with no gaps, that whole blocks can be fetched ahead.
  Value is_long;
  int64_t distance = 0;  // elements to fetch ahead, if it is not long
};

// What the values read in order along the last of the axes, which are walked in row-major order.
std::vector<Stream> streams_in(VariantBuilder& variant, const Values& values, const Axes& walked);
void fetch(Builder& builder, const std::vector<Stream>& streams, const sym::Substitution& at);

// The operations for one point, with those that a CPU takes to round to a 16-bit float.
int64_t cpu_cost_of_point(const Values& values);

// Whether the values read rows along an index that are picked by data.
bool reads_picked_rows(const Values& values, sym::Expr along);
// Fetches `width` elements of the rows that data will pick a few steps of `down` after a point.
void fetch_picked_rows(Builder& builder, const Values& values, sym::Expr down, sym::Expr along,
                       sym::Expr width, const Point& point);

// Stores outputs along one index, with vectors that start on the last output's cache lines if it streams.
void store_run(Builder& builder, const Outputs& outputs, sym::Expr index, sym::Expr begin, sym::Expr end,
               Value streams, const std::vector<Stream>& ahead);

}  // namespace tdslc::loops
