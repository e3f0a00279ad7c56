#include "compiler/interpret/sizes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/interpret/nest.h"
#include "compiler/symbolic/integers.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::interpret {
namespace {

using tensor::Parameter;

[[noreturn]] void refuse(const Location& location, const std::string& message) {
  throw UserError(render_error(location, message));
}

// " (M = 3, N = 4)", or nothing.
std::string values_text(const std::set<sym::Expr>& variables, const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const sym::Expr size : variables)
    parts.push_back(fmt::format("{} = {}", size.name(), value_of(size, sizes)));
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", "));
}

template <typename T>
const T& argument_for(const Parameter& parameter, const std::map<std::string, T>& arguments) {
  const auto found = arguments.find(parameter.name);
  if (found == arguments.end())
    refuse(parameter.location, fmt::format("no value was given for `{}`", parameter.name));
  return found->second;
}

// Null for a size, or a scalar that was left out.
const Shape* shape_for(const tensor::Function& function, const Parameter& parameter,
                       const std::map<std::string, Shape>& shapes) {
  if (parameter.kind == Parameter::Kind::Size) return nullptr;
  if (parameter.kind == Parameter::Kind::Scalar && !shapes.contains(parameter.name)) return nullptr;
  const Shape& shape = argument_for(parameter, shapes);
  const size_t rank = function.tensors[parameter.tensor].shape.size();
  if (shape.size() != rank) {
    refuse(parameter.location, fmt::format("`{}` has shape [{}], but must have rank {}", parameter.name,
                                           fmt::join(shape, ", "), rank));
  }
  return &shape;
}

void bind(const tensor::Function& function, const tensor::SizeBinding& binding,
          const std::map<std::string, Shape>& shapes, Sizes& sizes) {
  const Parameter& parameter = function.parameters[binding.parameter];
  const int64_t extent = shape_for(function, parameter, shapes)->at(binding.axis);
  const int64_t multiple = sym::wrapping_add(extent, sym::wrapping_mul(value_of(binding.offset, sizes), -1));
  const int64_t scale = value_of(binding.scale, sizes);
  const int64_t size = sym::floor_quotient(multiple, scale);
  if (size < 0 || sym::wrapping_mul(size, scale) != multiple) {
    const sym::Expr declared = function.tensors[parameter.tensor].shape[binding.axis];
    std::set<sym::Expr> known(declared.variables().begin(), declared.variables().end());
    known.erase(binding.size);
    refuse(parameter.location, fmt::format("axis {} of `{}` has extent {}, which is not {} for any size {}{}",
                                           binding.axis, parameter.name, extent, to_string(declared),
                                           binding.size.name(), values_text(known, sizes)));
  }
  sizes[binding.size] = size;
}

void check_extents(const tensor::Function& function, const Parameter& parameter, const Shape& shape,
                   const Sizes& sizes) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const sym::Expr declared = function.tensors[parameter.tensor].shape[axis];
    const int64_t wanted = value_of(declared, sizes);
    if (shape[axis] == wanted) continue;
    refuse(parameter.location,
           fmt::format("axis {} of `{}` has extent {}, but must have {}{}", axis, parameter.name, shape[axis],
                       declared.constant() ? "" : to_string(declared) + " = ", wanted));
  }
}

}  // namespace

Sizes bind_sizes(const tensor::Function& function, const std::map<std::string, Shape>& shapes,
                 const std::map<std::string, int64_t>& size_arguments) {
  Sizes sizes;
  for (const Parameter& parameter : function.parameters) {
    if (parameter.kind != Parameter::Kind::Size) continue;
    const int64_t size = argument_for(parameter, size_arguments);
    if (size < 0)
      refuse(parameter.location,
             fmt::format("size `{}` is {}, but may not be negative", parameter.name, size));
    sizes[parameter.size] = size;
  }
  for (const tensor::SizeBinding& binding : function.bindings) bind(function, binding, shapes, sizes);
  for (const Parameter& parameter : function.parameters) {
    if (const Shape* shape = shape_for(function, parameter, shapes))
      check_extents(function, parameter, *shape, sizes);
  }
  if (const tensor::Requirement* failed = failed_requirement(function, sizes)) {
    std::set<sym::Expr> used;
    for (const tensor::Value node : postorder(failed->condition)) {
      if (const auto expr = node.as_index()) used.insert(expr->variables().begin(), expr->variables().end());
    }
    std::erase_if(used, [](sym::Expr variable) { return variable.uses_indices(); });
    refuse(failed->location, failed->message + values_text(used, sizes));
  }
  return sizes;
}

Sizes bind_sizes(const tensor::Function& function, const Arrays& arguments) {
  std::map<std::string, Shape> shapes;
  std::map<std::string, int64_t> size_arguments;
  for (const auto& [name, array] : arguments) {
    shapes[name] = array.shape;
    if (array.shape.empty() && array.type == Type::I64) size_arguments[name] = get(array, 0).integer;
  }
  return bind_sizes(function, shapes, size_arguments);
}

const tensor::Requirement* failed_requirement(const tensor::Function& function, const Sizes& sizes) {
  const std::vector<std::shared_ptr<const Array>> no_arrays;
  Context context{function, sizes, no_arrays};
  for (const tensor::Requirement& requirement : function.requirements) {
    if (evaluate_once(context, requirement.condition).value.integer == 0) return &requirement;
  }
  return nullptr;
}

int64_t value_of(sym::Expr extent, const Sizes& sizes) {
  return sym::evaluate(extent, [&](sym::Expr variable) {
    const auto found = sizes.find(variable);
    if (found == sizes.end()) throw InternalError(variable.name() + " has no value");
    return found->second;
  });
}

Shape shape_of(const tensor::Tensor& tensor, const Sizes& sizes) {
  Shape shape;
  for (const sym::Expr extent : tensor.shape) shape.push_back(value_of(extent, sizes));
  return shape;
}

}  // namespace tdslc::interpret
