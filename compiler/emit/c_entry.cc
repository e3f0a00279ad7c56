#include "compiler/emit/c_entry.h"

#include <fmt/ranges.h>

namespace tdslc::emit {

using Kind = tensor::Parameter::Kind;

std::string c_entry_name(const std::string& cpp_namespace, const std::string& function, Target target) {
  std::string prefix;
  for (const char letter : cpp_namespace + "_") {
    const char spelled = letter == ':' ? '_' : letter;
    if (spelled != '_' || !prefix.ends_with('_')) prefix += spelled;
  }
  return fmt::format("{}{}_{}", prefix, cpp_name(function), name_of(target));
}

CEntry::CEntry(const std::string& cpp_namespace, const loops::Program& program)
    : function_(program.plan.function),
      target_(program.target),
      cpp_namespace_(cpp_namespace),
      name_(c_entry_name(cpp_namespace, function_.name, target_)) {
  // The last three are macros in C.
  for (const char* own : {"context", "entry", "sizes", "scratch_bytes", "DLTensor", "tdsl_context",
                          "tdsl_complex", "complex", "imaginary", "noreturn"}) {
    names_.fresh(own);
  }
  for (const tensor::Parameter& parameter : function_.parameters) {
    if (parameter.kind == Kind::Scalar) {
      of_call_.push_back(scalar_argument(parameter.name, function_.tensors[parameter.tensor].type));
    } else if (parameter.kind == Kind::Size) {
      of_sizes_.push_back(of_call_.emplace_back(scalar_argument(parameter.name, Type::I64)));
    } else {
      of_call_.push_back(tensor_argument(parameter.name, function_.tensors[parameter.tensor],
                                         parameter.kind == Kind::Inout));
      of_sizes_.emplace_back(of_call_.back()).value += ".extents()";
    }
  }
  for (const tensor::Result& result : function_.results) {
    const tensor::Tensor& tensor = function_.tensors[result.tensor];
    of_call_.push_back(tensor_argument(result.name, tensor, true));
    shapes_.push_back(tensor.shape.empty() ? "nullptr" : names_.fresh(result.name + "_shape"));
    if (!tensor.shape.empty()) shape_declarations_.push_back("int64_t* " + shapes_.back());
  }
}

CEntry::Argument CEntry::tensor_argument(const std::string& name, const tensor::Tensor& tensor,
                                         bool is_written) {
  const std::string pointer = names_.fresh(name);
  const std::string view = names_.fresh(name + "_view");
  return {"const DLTensor* " + pointer,
          fmt::format("const auto {} = entry.view<{}{}, {}>({}, {});", view, is_written ? "" : "const ",
                      cpp_type(tensor.type), tensor.shape.size(), string_literal(name), pointer),
          view};
}

// The types that C lacks arrive in double precision, and are rounded once.
CEntry::Argument CEntry::scalar_argument(const std::string& name, Type type) {
  const std::string scalar = names_.fresh(name);
  if (is_complex(type)) {
    return {"tdsl_complex " + scalar, "",
            fmt::format("{0}{{static_cast<{1}>({2}.re), static_cast<{1}>({2}.im)}}", cpp_type(type),
                        cpp_type(part_of(type)), scalar)};
  }
  if (type == Type::F16 || type == Type::BF16) {
    return {"double " + scalar, "", fmt::format("{}({})", cpp_type(type), scalar)};
  }
  return {fmt::format("{} {}", cpp_type(type), scalar), "", scalar};
}

std::vector<std::string> CEntry::call_parameters() const {
  std::vector<std::string> declared = {"tdsl_context* context"};
  for (const Argument& argument : of_call_) declared.push_back(argument.declaration);
  return declared;
}

std::vector<std::string> CEntry::sizes_parameters() const {
  std::vector<std::string> declared = {"tdsl_context* context"};
  for (const Argument& argument : of_sizes_) declared.push_back(argument.declaration);
  declared.insert(declared.end(), shape_declarations_.begin(), shape_declarations_.end());
  declared.emplace_back("size_t* scratch_bytes");
  return declared;
}

void CEntry::declare(Writer& out) const {
  out.list("TDSL_C_ENTRY int " + name_ + "(", call_parameters(), ");");
  out.list("TDSL_C_ENTRY int " + name_ + "_sizes(", sizes_parameters(), ");");
}

void CEntry::open(Writer& out, const std::string& name, const std::vector<std::string>& parameters,
                  const std::vector<Argument>& arguments) const {
  out.line("");
  out.open_list("int " + name + "(", parameters, ") {");
  out.line("tdsl::{}Entry entry({}, context);", target_ == Target::Cpu ? "Cpu" : "Cuda",
           string_literal(function_.name));
  for (const Argument& argument : arguments) {
    if (!argument.conversion.empty()) out.lines(argument.conversion);
  }
  out.line("if (!entry.is_ready()) return entry.code();");
}

void CEntry::define(Writer& out) const {
  const auto values_of = [](const std::vector<Argument>& arguments) {
    std::vector<std::string> values = {"entry.target()"};
    for (const Argument& argument : arguments) values.push_back(argument.value);
    return values;
  };
  open(out, name_, call_parameters(), of_call_);
  out.list(fmt::format("return entry.finish({}::{}(", cpp_namespace_, cpp_name(function_.name)),
           values_of(of_call_), "));");
  out.close();

  open(out, name_ + "_sizes", sizes_parameters(), of_sizes_);
  out.list(fmt::format("const auto sizes = {}::{}(", cpp_namespace_, cpp_name(function_.name + "_sizes")),
           values_of(of_sizes_), ");");
  out.line("return entry.finish(sizes, {{{}}}, scratch_bytes);", fmt::join(shapes_, ", "));
  out.close();
}

}  // namespace tdslc::emit
