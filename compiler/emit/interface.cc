#include "compiler/emit/interface.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/emit/kernel.h"
#include "compiler/loops/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::emit {

using tensor::Parameter;
using tensor::Tensor;

namespace {

bool is_view(const Parameter& parameter) {
  return parameter.kind == Parameter::Kind::Input || parameter.kind == Parameter::Kind::Inout;
}

std::string type_of(Target target) {
  return target == Target::Cpu ? "tdsl::Cpu" : target == Target::Cuda ? "tdsl::Cuda" : "tdsl::OpenCl";
}

std::vector<std::string> printed(const Scope& scope, const std::vector<sym::Expr>& shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const sym::Expr extent : shape) extents.push_back(scope(extent));
  return extents;
}

std::string type_in_source(const Tensor& tensor) {
  std::vector<std::string> extents;
  for (const sym::Expr extent : tensor.shape) extents.push_back(sym::to_string(extent));
  return fmt::format("{}[{}]", name_of(tensor.type), fmt::join(extents, ", "));
}

void add_variables(const std::vector<sym::Expr>& exprs, std::set<sym::Expr>& variables) {
  for (const sym::Expr expr : exprs) variables.insert(expr.variables().begin(), expr.variables().end());
}

}  // namespace

Entry::Entry(const loops::Program& program, Names taken)
    : program_(program),
      function_(program.plan.function),
      name_(cpp_name(function_.name)),
      quoted_name_(string_literal(function_.name)),
      target_type_(type_of(program.target)) {
  scope_.names() = std::move(taken);
  bind_machine(scope_, program);
  for (const char* own :
       {"target", "sizes", "status", "scratch", "queue", "fault", "first", "last", "workspace"})
    scope_.names().fresh(own);
  for (const Parameter& parameter : function_.parameters) {
    parameters_.push_back(parameter.kind == Parameter::Kind::Size ? scope_.bind(parameter.size)
                                                                  : scope_.names().fresh(parameter.name));
    if (parameter.kind == Parameter::Kind::Scalar)
      scope_.bind(function_.read(parameter.tensor, {}), parameters_.back(), false);
  }
  for (const tensor::Result& result : function_.results)
    results_.push_back(scope_.names().fresh(result.name));
  for (const tensor::SizeBinding& binding : function_.bindings) scope_.bind(binding.size);
  const std::string processors = scope_.bind(program.processors);
  for (const loops::Program& other : program.other_orders) {
    scope_.bind(other.processors, processors);
    scope_.bind(other.cpu_lanes, scope_(program.cpu_lanes));
    scope_.bind(other.cpu_registers, scope_(program.cpu_registers));
  }
  if (!program.other_orders.empty()) order_ = scope_.names().fresh("order");
}

const std::string& Entry::argument_of(const plan::Buffer& buffer) const {
  return (buffer.kind == plan::Buffer::Kind::Result ? results_ : parameters_)[buffer.position];
}

std::string Entry::view_type(const Tensor& tensor, bool is_written) const {
  return fmt::format("tdsl::{}View<{}{}, {}>", program_.target == Target::OpenCl ? "Buffer" : "",
                     is_written ? "" : "const ", cpp_type(tensor.type), tensor.shape.size());
}

std::string Entry::init_signature(std::string_view log_default) const {
  return fmt::format("tdsl::Status {}(const tdsl::OpenCl& target, std::string* log{})",
                     cpp_name(function_.name + "_init"), log_default);
}

std::vector<std::string> Entry::call_parameters(bool with_defaults) const {
  std::vector<std::string> declared = {"const " + target_type_ + "& target"};
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Parameter& parameter = function_.parameters[k];
    if (parameter.default_value && !with_defaults) continue;
    const std::string type =
        parameter.kind == Parameter::Kind::Size ? "int64_t"
        : is_view(parameter)
            ? view_type(function_.tensors[parameter.tensor], parameter.kind == Parameter::Kind::Inout)
            : std::string(cpp_type(function_.tensors[parameter.tensor].type));
    declared.push_back(type + " " + parameters_[k]);
  }
  for (size_t k = 0; k < results_.size(); ++k)
    declared.push_back(view_type(function_.tensors[function_.results[k].tensor], true) + " " + results_[k]);
  return declared;
}

std::vector<std::string> Entry::sizes_parameters() const {
  std::vector<std::string> declared = {"const " + target_type_ + "& target"};
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Parameter& parameter = function_.parameters[k];
    if (parameter.kind == Parameter::Kind::Size) declared.push_back("int64_t " + parameters_[k]);
    if (is_view(parameter))
      declared.push_back(fmt::format("tdsl::Extents<{}> {}", function_.tensors[parameter.tensor].shape.size(),
                                     parameters_[k]));
  }
  return declared;
}

std::string Entry::sizes_type() const {
  std::vector<size_t> ranks;
  for (const tensor::Result& result : function_.results)
    ranks.push_back(function_.tensors[result.tensor].shape.size());
  return fmt::format("tdsl::Sizes<{}>", fmt::join(ranks, ", "));
}

void Entry::declare(Writer& out) const {
  out.list("tdsl::Status " + name_ + "(", call_parameters(true), ");");
  if (std::ranges::any_of(function_.parameters, [](const Parameter& parameter) {
        return static_cast<bool>(parameter.default_value);
      })) {
    declare_with_defaults(out);
  }
  out.list(fmt::format("{} {}(", sizes_type(), cpp_name(function_.name + "_sizes")), sizes_parameters(),
           ");");
  if (program_.target == Target::OpenCl) out.line("{};", init_signature(" = nullptr"));
}

void Entry::declare_with_defaults(Writer& out) const {
  std::vector<std::string> arguments = {"target"};
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const tensor::Value value = function_.parameters[k].default_value;
    arguments.push_back(value ? scope_(value) : parameters_[k]);
  }
  arguments.insert(arguments.end(), results_.begin(), results_.end());
  out.open_list("inline tdsl::Status " + name_ + "(", call_parameters(false), ") {");
  out.list("return " + name_ + "(", arguments, ");");
  out.close();
}

// In the sizes function every size is bound and checked. A call binds again just those that it uses.
void Entry::bind_sizes(Writer& out, bool from_views, std::set<sym::Expr> used) const {
  for (auto binding = function_.bindings.rbegin(); binding != function_.bindings.rend(); ++binding) {
    if (used.contains(binding->size)) add_variables({binding->offset, binding->scale}, used);
  }
  for (const tensor::SizeBinding& binding : function_.bindings) {
    if (from_views && !used.contains(binding.size)) continue;
    const std::string& argument = parameters_[binding.parameter];
    const std::string extent = from_views ? fmt::format("{}.extent({})", argument, binding.axis)
                                          : fmt::format("{}[{}]", argument, binding.axis);
    Scope with_extent = scope_;
    const sym::Expr given = sym::Expr::new_index("extent");
    with_extent.bind(given, extent);
    out.line("const int64_t {} = {};", scope_(binding.size),
             with_extent(sym::floordiv(given - binding.offset, binding.scale)));
    if (from_views) continue;
    const std::string cause =
        fmt::format("axis {} of '{}'", binding.axis, function_.parameters[binding.parameter].name);
    out.list(fmt::format("if ({} < 0) return {{tdsl::negative_size(", scope_(binding.size)),
             {quoted_name_, string_literal(binding.size.name()), scope_(binding.size), string_literal(cause),
              extent},
             ")};");
  }
  if (std::ranges::any_of(loops::orders_of(program_),
                          [&](const loops::Program* order) { return used.contains(order->processors); }))
    out.line("const int64_t {} = tdsl::count_processors(target);", scope_(program_.processors));
}

void Entry::check_extents(Writer& out, const std::string& name, const Tensor& tensor,
                          const std::string& extents, bool in_sizes) const {
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    const std::string extent = fmt::format("{}[{}]", extents, axis);
    const auto binds_it = [&](const tensor::SizeBinding& binding) {
      return in_sizes && binding.size == tensor.shape[axis] && parameters_[binding.parameter] == extents &&
             binding.axis == static_cast<int>(axis);
    };
    if (std::ranges::any_of(function_.bindings, binds_it)) continue;
    out.open("if ({} != {}) {{", extent, scope_(tensor.shape[axis]));
    out.list(in_sizes ? "return {tdsl::wrong_extent(" : "return tdsl::wrong_extent(",
             {quoted_name_, string_literal(name), fmt::to_string(axis), extent,
              string_literal(type_in_source(tensor)), scope_(tensor.shape[axis])},
             in_sizes ? ")};" : ");");
    out.close();
  }
}

void Entry::check_inputs(Writer& out) const {
  for (const tensor::Requirement& requirement : function_.requirements) {
    std::set<sym::Expr> sizes;
    loops::add_variables(requirement.condition, sizes);
    std::string format = "%s: %s";
    std::vector<std::string> arguments = {quoted_name_, string_literal(requirement.message)};
    for (const sym::Expr size : sizes) {
      format += size == *sizes.begin() ? " (%s = %lld" : ", %s = %lld";
      arguments.insert(arguments.end(), {string_literal(size.name()),
                                         fmt::format("static_cast<long long>({})", scope_(size))});
    }
    arguments.insert(arguments.begin(), {"tdsl::Status::kInvalidArgument",
                                         string_literal(sizes.empty() ? format : format + ")")});
    out.open("if ({}) {{", scope_(tensor::negated(requirement.condition)));
    out.list("return {tdsl::Status::error(", arguments, ")};");
    out.close();
  }
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Parameter& parameter = function_.parameters[k];
    if (is_view(parameter))
      check_extents(out, parameter.name, function_.tensors[parameter.tensor], parameters_[k], true);
  }
}

void Entry::measure_scratch(Writer& out, const loops::Program& order) const {
  std::set<std::vector<sym::Expr>> shapes;
  for (const plan::Buffer& buffer : order.plan.buffers) {
    if (buffer.kind != plan::Buffer::Kind::Scratch || buffer.shape.empty() ||
        !shapes.insert(buffer.shape).second)
      continue;
    out.open("if (tdsl::is_beyond_any_memory({{{}}})) {{", fmt::join(printed(scope_, buffer.shape), ", "));
    out.list("return {tdsl::Status::error(",
             {"tdsl::Status::kOutOfMemory", "\"%s: '%s' is too large for any memory\"", quoted_name_,
              string_literal(buffer.name)},
             ")};");
    out.close();
  }
  if (order.scratch_bytes == 0) return;
  out.line("{}int64_t workspace = 0;", order.workspaces.empty() ? "const " : "");
  std::set<std::string> written;
  for (const loops::Workspace& workspace : order.workspaces) {
    tensor::Value applies = tensor::boolean(true);
    for (const tensor::Value condition : workspace.conditions) applies = both(applies, condition);
    const std::string update =
        fmt::format("workspace = tdsl::max(workspace, {});", scope_(tensor::index(workspace.bytes)));
    const std::string text =
        applies.is(1) ? update : fmt::format("if ({}) {{\n  {}\n}}", scope_(applies), update);
    if (written.insert(text).second) out.lines(text);
  }
}

// A fixed shape, and one that permutes an input's, are spelled as sequences.
std::string Entry::extents_of(const std::vector<sym::Expr>& shape) const {
  const std::string listed = fmt::format("{}", fmt::join(printed(scope_, shape), ", "));
  if (!shape.empty() &&
      std::ranges::all_of(shape, [](sym::Expr extent) { return extent.constant().has_value(); })) {
    return "tdsl::as_extents(tdsl::Sequence<" + listed + ">{})";
  }
  for (size_t k = 0; k < parameters_.size(); ++k) {
    if (!is_view(function_.parameters[k])) continue;
    std::vector<sym::Expr> unused = function_.tensors[function_.parameters[k].tensor].shape;
    if (unused == shape) return parameters_[k];
    if (!std::ranges::is_permutation(unused, shape)) continue;
    std::vector<ptrdiff_t> map;
    for (const sym::Expr extent : shape) {
      map.push_back(std::ranges::find(unused, extent) - unused.begin());
      unused[map.back()] = -1;
    }
    return fmt::format("tdsl::reorder_new_to_old({}, tdsl::Sequence<{}>{{}})", parameters_[k],
                       fmt::join(map, ", "));
  }
  return "{" + listed + "}";
}

void Entry::define_sizes_function(Writer& out) const {
  std::vector<std::string> parameters = sizes_parameters();
  for (std::string& parameter : parameters) {
    if (parameter.ends_with("& target") || parameter.starts_with("tdsl::Extents<0>"))
      parameter.insert(0, "[[maybe_unused]] ");
  }
  out.open_list(fmt::format("{} {}(", sizes_type(), cpp_name(function_.name + "_sizes")), parameters, ") {");
  for (const Parameter& parameter : function_.parameters) {
    if (parameter.kind != Parameter::Kind::Size) continue;
    const std::string size = scope_(parameter.size);
    out.list(fmt::format("if ({} < 0) return {{tdsl::negative_size(", size),
             {quoted_name_, string_literal(parameter.name), size, "\"its argument\"", size}, ")};");
  }
  std::set<sym::Expr> used;
  for (const loops::Program* order : loops::orders_of(program_)) {
    for (const loops::Workspace& workspace : order->workspaces) {
      add_variables({workspace.bytes}, used);
      for (const tensor::Value condition : workspace.conditions) loops::add_variables(condition, used);
    }
  }
  bind_sizes(out, false, used);
  check_inputs(out);
  write_orders(out, [&](const loops::Program& order) { finish_sizes(out, order); });
  out.close();
}

void Entry::write_orders(Writer& out, const std::function<void(const loops::Program&)>& write) const {
  if (!program_.other_orders.empty()) {
    out.open("const int {} = tdsl::cheapest({{", order_);
    for (const loops::Program* each : loops::orders_of(program_)) {
      std::vector<std::string> products;
      for (const std::vector<sym::Expr>& factors : each->order.work())
        products.push_back(fmt::format("{{{}}}", fmt::join(printed(scope_, factors), ", ")));
      out.list("tdsl::work({", products, "}),");
    }
    out.close("});");
  }
  for (int number = 2; const loops::Program& other : program_.other_orders) {
    out.open("if ({} == {}) {{", order_, number++);
    write(other);
    out.close();
  }
  write(program_);
}

void Entry::finish_sizes(Writer& out, const loops::Program& order) const {
  measure_scratch(out, order);
  out.line("{} sizes;", sizes_type());
  for (size_t k = 0; k < results_.size(); ++k) {
    out.line("std::get<{}>(sizes.results) = {};", k,
             extents_of(function_.tensors[function_.results[k].tensor].shape));
  }
  if (order.scratch_bytes != 0)
    out.line("sizes.scratch_bytes = tdsl::with_room_to_align({} + workspace);",
             scope_(order.workspace_offset));
  out.line("return sizes;");
}

void Entry::open_call(Writer& out, const std::set<sym::Expr>& used_sizes) const {
  std::vector<std::string> parameters = call_parameters(true);
  std::vector<std::string> extents = {"target"};
  std::vector<std::string> footprints;
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Parameter& parameter = function_.parameters[k];
    if (parameter.kind == Parameter::Kind::Scalar) parameters[k + 1].insert(0, "[[maybe_unused]] ");
    if (parameter.kind == Parameter::Kind::Size) extents.push_back(parameters_[k]);
    if (!is_view(parameter)) continue;
    extents.push_back(parameters_[k] + ".extents()");
    footprints.push_back(fmt::format("{{{}, {}}}", string_literal(parameter.name), parameters_[k]));
  }
  out.open_list("tdsl::Status " + name_ + "(", parameters, ") {");
  out.list(fmt::format("const auto sizes = {}(", cpp_name(function_.name + "_sizes")), extents, ");");
  out.line("if (!sizes.status.ok()) return sizes.status;");

  std::set<sym::Expr> used = used_sizes;
  for (const tensor::Result& result : function_.results)
    add_variables(function_.tensors[result.tensor].shape, used);
  for (const loops::Program* each : loops::orders_of(program_)) {
    if (program_.other_orders.empty()) break;
    for (const std::vector<sym::Expr>& factors : each->order.work()) add_variables(factors, used);
  }
  bind_sizes(out, true, used);
  for (size_t k = 0; k < results_.size(); ++k) {
    const tensor::Result& result = function_.results[k];
    check_extents(out, result.name, function_.tensors[result.tensor], results_[k] + ".extents()", false);
    footprints.push_back(fmt::format("{{{}, {}}}", string_literal(result.name), results_[k]));
  }
  const std::string_view check = program_.target == Target::OpenCl ? "opencl::check_buffers" : "check_memory";
  out.list(fmt::format("if (auto status = tdsl::{}({}, {{", check, quoted_name_), footprints,
           "}); !status.ok()) return status;");
}

}  // namespace tdslc::emit
