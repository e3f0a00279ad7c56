// The ranges of indices. A statement is evaluated twice: a survey notes its indices and subscripts, the
// ranges are inferred from those, and a second pass builds its value with every bound proved.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/check/builder.h"
#include "compiler/check/object.h"

namespace tdslc::check {

struct IndexInfo {
  Location location;
  Value begin, end;                     // none until it has a range
  const Expression* written = nullptr;  // its `in`
};

// One subscript that the survey met.
struct Access {
  std::string tensor;  // as the source spells it
  int axis = 0;
  Location location;
  Value subscript;
  std::vector<sym::Expr> group;    // its members, if it is a group
  std::vector<sym::Expr> guarded;  // the indices for which it is guarded
  std::optional<sym::Expr> extent;
  // For a scan's own tensor, whose extent is that of these indices together, once they have ranges.
  std::vector<sym::Expr> extent_from;
  bool is_defined = false;  // on the left of a definition
  int statement = 0;        // in a scan
};

struct Inference {
  std::map<sym::Expr, IndexInfo> indices;  // outer ones first
  std::vector<Access> accesses;
  // Differences that an inferred range keeps from being negative.
  std::set<sym::Expr> kept_nonnegative;

  // While a scan's types are first sought, an untyped integer may stand for a tensor of any type.
  bool are_types_open = false;

  // What both passes must agree on, by the expression that it belongs to.
  std::map<const Expression*, std::vector<sym::Expr>> declared;
  std::map<const Expression*, size_t> pack_lengths;
  std::map<const Expression*, Object> hoisted;

  sym::Expr add_index(const std::string& name, const Location& location);
};

// Gives every index a range, by the rules of the manual, or fails.
void infer_ranges(Builder& builder, Inference& inference);

}  // namespace tdslc::check
