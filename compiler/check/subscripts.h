// The lists in square brackets, on either side of a statement, and the ranges written in them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

struct Subscript {
  Value value;  // i64. A slice's is an axis index
  Location location;
  std::vector<sym::Expr> group;  // its members, if it is a group
  bool is_group = false;         // a group of an empty pack has no members
  bool is_slice = false;
  bool is_u64 = false;  // before its cast to i64
};

// With packs spliced in. Only the left side may give a range outside a group.
std::vector<Subscript> evaluate_subscripts(Context& context, std::span<const Expression> list, bool is_left);

// Fails unless there is one subscript an axis.
void expect_rank(const std::string& name, size_t rank, size_t subscripts, const Location& location);
// The shape of the slice that the subscripts take; none if they take one cell.
Shape slice_shape(const Context& context, std::span<const Subscript> subscripts, const Shape& shape);
// Fails unless the group's ranges, which must have been entered, cover the axis exactly.
void expect_group_covers(Context& context, const Subscript& group, sym::Expr extent, const std::string& axis);

// In a survey: notes the subscripts of one tensor, with as much of its shape as is known.
std::span<Access> note_accesses(Context& context, const std::string& name,
                                std::span<const Subscript> subscripts, const Shape* shape);
// In a survey: gives an index the range written in `i in a..b`.
void note_range(Context& context, sym::Expr index, const Expression& ranged);
// After the survey: brings the index's range into scope.
void enter_range(Context& context, sym::Expr index);
// The end of a range in scope that must run from 0 to a size. `what` is "an index of a definition".
sym::Expr extent_of_index(const Context& context, sym::Expr index, const std::string& what);

}  // namespace tdslc::check
