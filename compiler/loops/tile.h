// Tiles and their layouts. A layout says which points of a kernel's domain a thread holds, and in which
// register and lane. A tile is a value at each of those points.
#pragma once

#include <span>
#include <vector>

#include "compiler/loops/builder.h"

namespace tdslc::loops {

// One register of a layout.
struct Point {
  sym::Substitution coordinates;            // for the kernel's indices; they may use the thread and lane
  Value is_inside = tensor::boolean(true);  // false past the edge of the domain, where nothing is touched
};
using Layout = std::vector<Point>;
using Tile = Values;

// A value or an output of the kernel at a point, not yet evaluated.
Value at(const Point& point, Value value);
plan::Output at(const Point& point, const plan::Output& output);

// Evaluates a value at every point, with all loads issued first.
Tile map(Builder& builder, const Layout& layout, Value value);

// Evaluates outputs that are already at their points, and then stores them all.
void store(Builder& builder, const std::vector<plan::Output>& outputs, Value streams = tensor::boolean(false));
void store(Builder& builder, const Layout& layout, const std::vector<plan::Output>& outputs,
           Value streams = tensor::boolean(false));

// The output with nodes replaced: the States of a reduction, say, by the leaves that hold them.
plan::Output replace(const plan::Output& output, const std::unordered_map<Value, Value>& with);
// Every value in the outputs.
Values values_of(const std::vector<plan::Output>& outputs);

// Two tuples of states as one, not yet evaluated.
Values merged(const tensor::Reducer& reducer, const Values& left, const Values& right);

}  // namespace tdslc::loops
