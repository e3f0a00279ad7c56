// tdslc bind: what the Python package asks for. It ships with its own tdslc, so the format is private.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "compiler/driver/cpp_header.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/toolchain.h"
#include "compiler/emit/c_entry.h"
#include "compiler/emit/host.h"
#include "compiler/tensor/scalar.h"

namespace tdslc::driver {
namespace {

using nlohmann::json;
using ParameterKind = tensor::Parameter::Kind;

constexpr std::string_view kCalls = R"(#include "runtime/python/{header}"
#include "{source}"

int tdsl_python_sizes(tdsl_context* context, const tdsl_argument* arguments, size_t* scratch_bytes) {{
  return {entry}_sizes({of_sizes});
}}

int tdsl_python_call(tdsl_context* context, const tdsl_argument* arguments, int gpu, int waiting) {{
  return {call};
}}
)";

// A number, a size's name, or an operation and its operands in a list.
json tree_of(sym::Expr expr) {
  if (expr.constant()) return *expr.constant();
  if (expr.is_variable()) return expr.name();
  if (const sym::Atom* atom = expr.atom()) {
    using Kind = sym::Atom::Kind;
    const char* operation = atom->kind == Kind::FloorDiv ? "//"
                            : atom->kind == Kind::Mod    ? "%"
                            : atom->kind == Kind::Min    ? "min"
                                                         : "max";
    return json::array({operation, tree_of(atom->left), tree_of(atom->right)});
  }
  json sum = json::array({"+", expr.constant_term()});
  for (const sym::Term& term : expr.terms()) {
    json product = json::array({"*", term.coefficient});
    for (const sym::Expr factor : term.factors) product.push_back(tree_of(factor));
    sum.push_back(product);
  }
  return sum;
}

json described(const std::string& name, std::string_view kind, const tensor::Tensor& tensor) {
  json shape = json::array();
  for (const sym::Expr extent : tensor.shape) shape.push_back(tree_of(extent));
  return {{"name", name}, {"kind", kind}, {"type", name_of(tensor.type)}, {"shape", shape}};
}

// As text, since JSON has no infinity.
std::string text_of(tensor::Value constant) {
  const tensor::Scalar value = tensor::scalar_of(constant);
  if (is_complex(constant.type())) return fmt::format("{}{:+}j", value.real, value.imag);
  if (is_float(constant.type())) return fmt::to_string(value.real);
  return constant.type() == Type::U64 ? fmt::to_string(static_cast<uint64_t>(value.integer))
                                      : fmt::to_string(value.integer);
}

json described(const tensor::Function& function) {
  json parameters = json::array(), results = json::array(), bindings = json::array();
  for (const tensor::Parameter& parameter : function.parameters) {
    if (parameter.kind == ParameterKind::Size) {
      parameters.push_back(described(parameter.name, "size", {.type = Type::I64}));
      continue;
    }
    const char* kind = parameter.kind == ParameterKind::Input   ? "input"
                       : parameter.kind == ParameterKind::Inout ? "inout"
                                                                : "scalar";
    parameters.push_back(described(parameter.name, kind, function.tensors[parameter.tensor]));
    if (parameter.default_value) parameters.back()["default"] = text_of(parameter.default_value);
  }
  for (const tensor::Result& result : function.results) {
    results.push_back(described(result.name, "result", function.tensors[result.tensor]));
  }
  for (const tensor::SizeBinding& binding : function.bindings) {
    bindings.push_back({{"size", binding.size.name()},
                        {"parameter", binding.parameter},
                        {"axis", binding.axis},
                        {"offset", tree_of(binding.offset)},
                        {"scale", tree_of(binding.scale)}});
  }
  return {{"name", function.name},    {"comment", function.comment}, {"signature", function.signature},
          {"parameters", parameters}, {"results", results},          {"bindings", bindings}};
}

// Unpacks Python's arguments for the C entry points.
std::string calls_source(const tensor::Function& function, const loops::Program& program) {
  std::vector<std::string> of_sizes = {"context"}, of_call = {"context"};
  const auto next = [&] { return fmt::format("arguments[{}]", of_call.size() - 1); };
  for (const tensor::Parameter& parameter : function.parameters) {
    if (parameter.kind == ParameterKind::Scalar) {
      const Type type = function.tensors[parameter.tensor].type;
      of_call.push_back(next() + (is_complex(type) ? ".number" : is_float(type) ? ".number.re" : ".integer"));
    } else {
      of_call.push_back(parameter.kind == ParameterKind::Size ? next() + ".integer"
                                                              : "&" + next() + ".tensor");
      of_sizes.push_back(of_call.back());
    }
  }
  for (const tensor::Result& result : function.results) {
    if (!function.tensors[result.tensor].shape.empty()) of_sizes.push_back(next() + ".tensor.shape");
    of_call.push_back("&" + next() + ".tensor");
  }
  of_sizes.emplace_back("scratch_bytes");

  const bool is_cuda = program.target == Target::Cuda;
  const std::string entry = emit::c_entry_name("program", function.name, program.target);
  std::string call = fmt::format("{}({})", entry, fmt::join(of_call, ", "));
  if (is_cuda) {
    call = fmt::format("tdsl::python::call_on_gpu(context, gpu, waiting, {}, [&] {{ return {}; }})",
                       emit::can_fault(program), call);
  }
  return fmt::format(kCalls, fmt::arg("header", is_cuda ? "cuda_faults.h" : "calls.h"),
                     fmt::arg("source", is_cuda ? "program.cu" : "program.cc"), fmt::arg("entry", entry),
                     fmt::arg("of_sizes", fmt::join(of_sizes, ", ")), fmt::arg("call", call));
}

std::string library_for(const tensor::Function& function, const Options& options) {
  const loops::Program program = lowered(function, target_of(options.target), compile_options(options));
  Files sources = emit::library_files({"program", "program"}, {program});
  const std::string main = program.target == Target::Cuda ? "calls.cu" : "calls.cc";
  sources[main] = calls_source(function, program);
  const std::vector<std::string> folders = prepare_imports(program, sources[main]);
  return built_library(device_for(program.target), sources, main, SharedObject::Prelude::Precompiled,
                       folders);
}

}  // namespace

int bind_command(const Options& options) {
  const check::Checked checked = load_text(options, read_file("/dev/stdin"));
  json answer = {{"exports", json::array()}, {"files", checked.files_read}};
  for (const tensor::Function& function : checked.exports) answer["exports"].push_back(described(function));
  if (options.entry) answer["library"] = library_for(checked.exports.front(), options);
  fmt::print("{}\n", answer.dump(-1, ' ', false, json::error_handler_t::replace));
  return 0;
}

}  // namespace tdslc::driver
