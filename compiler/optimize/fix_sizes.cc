#include <fmt/format.h>

#include "compiler/base/diagnostic.h"
#include "compiler/base/error.h"
#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

void fix_sizes(Function& function, const std::map<std::string, int64_t>& values) {
  sym::Substitution fixed;
  for (const sym::Expr size : function.sizes()) {
    if (values.contains(size.name())) fixed[size] = values.at(size.name());
  }
  if (fixed.empty()) return;

  const auto refuse = [&](const Location& location, const std::string& reason) {
    throw UserError(
        render_error(location, fmt::format("'{}' cannot run at the fixed sizes: {}", function.name, reason)));
  };
  for (Requirement& requirement : function.requirements) {
    if (substitute(requirement.condition, fixed).is(0)) refuse(requirement.location, requirement.message);
    requirement.condition = substitute(requirement.condition, fixed);
  }
  std::erase_if(function.requirements, [](const Requirement& kept) { return kept.condition.is(1); });
  for (Tensor& tensor : function.tensors) {
    for (sym::Expr& extent : tensor.shape) {
      extent = sym::substitute(extent, fixed);
      if (extent.constant().value_or(0) < 0) {
        refuse(function.location,
               fmt::format("an extent of '{}' would be {}", tensor.name, sym::to_string(extent)));
      }
    }
  }
  for (CheckSite& site : function.sites) site.extent = sym::substitute(site.extent, fixed);
  rewrite_values(function.body, [&](Value value) { return substitute(value, fixed); });
  for_each_body(function, [&](Body& body, const sym::Facts&) {
    for (Statement& statement : body) {
      if (auto* scan = std::get_if<Scan>(&statement)) {
        for (Scan::Axis& axis : scan->axes) axis.extent = sym::substitute(axis.extent, fixed);
      }
    }
  });

  // The sizes are still bound on entry, to be checked.
  for (const auto& [size, value] : fixed) {
    function.requirements.push_back(
        {apply(Op::Equal, {index(size), index(value)}),
         fmt::format("this build is for {} = {} alone", size.name(), sym::to_string(value)),
         function.location});
  }
}

}  // namespace tdslc::optimize
