// Keeps every access inside its tensor: by a proof, a guard, a check on entry, or a check where it runs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/check/scope.h"
#include "compiler/check/subscripts.h"

namespace tdslc::check {

struct Safety {
  struct Check {
    Value ok, subscript;
    int site = 0;
  };
  // The access is in bounds where this holds. Without a default, it holds wherever the access is reached
  // and passes its checks.
  Value guard = tensor::boolean(true);
  std::vector<Check> checks;

  Value checked(Value value) const;
};

// With a default, nothing is checked or refused, and the guard says whether the access is in bounds.
Safety make_safe(Context& context, const std::string& name, std::span<const Subscript> subscripts,
                 const Shape& shape, bool has_default);

}  // namespace tdslc::check
