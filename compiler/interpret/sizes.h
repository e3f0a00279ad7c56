// The checks that a call makes on entry.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/interpret/array.h"
#include "compiler/tensor/function.h"

namespace tdslc::interpret {

using Shape = std::vector<int64_t>;
using Sizes = std::map<sym::Expr, int64_t>;

// Gives every size its value, from the shapes of the tensor arguments and the size arguments, both by
// parameter name. Throws a UserError that names the parameter or size, and its value, where an entry check
// fails.
Sizes bind_sizes(const tensor::Function& function, const std::map<std::string, Shape>& shapes,
                 const std::map<std::string, int64_t>& size_arguments);
Sizes bind_sizes(const tensor::Function& function, const Arrays& arguments);

// The first requirement that does not hold, or null.
const tensor::Requirement* failed_requirement(const tensor::Function& function, const Sizes& sizes);

int64_t value_of(sym::Expr extent, const Sizes& sizes);
Shape shape_of(const tensor::Tensor& tensor, const Sizes& sizes);

}  // namespace tdslc::interpret
