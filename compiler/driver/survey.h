// What an export does at given sizes, as far as drawing its inputs and judging its results need to know.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "compiler/interpret/sizes.h"
#include "compiler/tensor/function.h"

namespace tdslc::driver {

using SizeValues = interpret::Sizes;
using interpret::shape_of;

// Sizes and indices that have no value count as 0.
int64_t value_at(sym::Expr expr, const SizeValues& sizes);

struct Survey {
  // A tensor whose values end up in subscripts.
  struct Subscripts {
    int64_t highest = INT64_MAX;  // the largest value that is in range if it is used as it is
    bool ends_ranges = false;     // its values are the ends of ranges, as a sparse matrix's row pointers are
  };

  std::map<tensor::TensorId, Subscripts> subscripts;
  double points = 0;              // of all loops, as they are written
  double longest_sum = 1;         // terms that meet in one cell
  std::optional<Type> narrowest;  // the coarsest 16-bit float that a value is rounded to and then used again
  bool uses_f32 = false;
  std::set<std::string> truncated;  // the names of integer tensors that are casts of floats
};

Survey survey(const tensor::Function& function, const SizeValues& sizes);

}  // namespace tdslc::driver
