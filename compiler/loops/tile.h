// Tiles and their layouts. A layout says which points of a kernel's domain a thread holds, and in which
// register and lane. A tile is a value at each of those points.
#pragma once

#include <span>
#include <vector>

#include "compiler/loops/builder.h"
#include "compiler/optimize/walk.h"

namespace tdslc::loops {

// One register of a layout.
struct Point {
  sym::Substitution coordinates;            // for the kernel's indices; they may use the thread and lane
  Value is_inside = tensor::boolean(true);  // false past the edge of the domain, where nothing is touched
};
using Layout = std::vector<Point>;
using Tile = Values;

// Further coordinates are passed over.
Point point_at(const std::vector<plan::Axis>& axes, const std::vector<sym::Expr>& coordinates);

// A value or an output of the kernel at a point, not yet evaluated.
Value at(const Point& point, Value value);
plan::Output at(const Point& point, const plan::Output& output);
Values at(const Point& point, Values values);
std::vector<plan::Output> at(const Point& point, std::vector<plan::Output> outputs);

// Evaluates a value at every point, with all loads issued first.
Tile map(Builder& builder, const Layout& layout, Value value);

// Evaluates outputs that are already at their points, and then stores them all.
void store(Builder& builder, const std::vector<plan::Output>& outputs,
           Value streams = tensor::boolean(false));
void store(Builder& builder, const Layout& layout, const std::vector<plan::Output>& outputs,
           Value streams = tensor::boolean(false));

// The output with nodes replaced: the States of a reduction, say, by the leaves that hold them.
plan::Output replace(const plan::Output& output, const std::unordered_map<Value, Value>& with);
std::vector<plan::Output> replace(std::vector<plan::Output> outputs,
                                  const std::unordered_map<Value, Value>& with);

// Whether a GPU can combine the output into memory from many threads at once.
bool is_atomic(const plan::Output& output);

// Every value in the outputs.
using plan::values_of;
// Two tuples of states as one, not yet evaluated.
using optimize::merged;

}  // namespace tdslc::loops
