#include "compiler/driver/native.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/driver/cpp_header.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/toolchain.h"
#include "compiler/emit/library.h"
#include "compiler/emit/names.h"

namespace tdslc::driver {
namespace {

using Kind = tensor::Parameter::Kind;

// Results and scratch start as NaNs or huge integers, so that a cell that is never written shows.
constexpr std::byte kPoison{0xff};

constexpr std::string_view kTraceHook = R"(
static tdslc::harness::Call* traced_call;
#define TDSL_KERNEL_DONE(kernel) (traced_call->kernel_done(traced_call->listener, kernel))
)";

constexpr std::string_view kHarness = R"(#include "harness.h"
{hook}
#include "{source}"

extern "C" void tdslc_sizes(tdslc::harness::Call& call) {{
  const auto sizes = program::{sizes}({extents});
  call.status = sizes.status;
  call.scratch.bytes = sizes.scratch_bytes;
  {set_extents}
}}

extern "C" void tdslc_call(tdslc::harness::Call& call, int64_t times) {{
  {trace}
  for (; times > 0; --times) {{
    const tdsl::Status status = program::{name}({arguments});
    if (!status.ok()) return void(call.status = status);
  }}
}}
)";

std::string harness_source(const tensor::Function& function, Target target, bool is_traced) {
  const std::string where = fmt::format("tdslc::harness::{}(call)", name_of(target));
  std::vector<std::string> extents = {where}, arguments = {where}, set_extents;
  const auto next = [&](std::string_view accessor) {
    return fmt::format("tdslc::harness::{}(call.arguments[{}])", accessor, arguments.size() - 1);
  };
  const auto view = [&](tensor::TensorId id, std::string_view qualifier) {
    const tensor::Tensor& tensor = function.tensors[id];
    return next(fmt::format("{}view<{}{}, {}>", target == Target::OpenCl ? "buffer_" : "", qualifier,
                            emit::cpp_type(tensor.type), tensor.shape.size()));
  };
  for (const tensor::Parameter& parameter : function.parameters) {
    if (parameter.kind == Kind::Size) {
      extents.push_back(next("scalar<int64_t>"));
      arguments.push_back(extents.back());
    } else if (parameter.kind == Kind::Scalar) {
      arguments.push_back(
          next(fmt::format("scalar<{}>", emit::cpp_type(function.tensors[parameter.tensor].type))));
    } else {
      extents.push_back(next(fmt::format("extents<{}>", function.tensors[parameter.tensor].shape.size())));
      arguments.push_back(view(parameter.tensor, parameter.kind == Kind::Input ? "const " : ""));
    }
  }
  for (const tensor::Result& result : function.results) {
    set_extents.push_back(
        fmt::format("tdslc::harness::set_extents(call.arguments[{}], std::get<{}>(sizes.results));",
                    arguments.size() - 1, set_extents.size()));
    arguments.push_back(view(result.tensor, ""));
  }
  return fmt::format(kHarness, fmt::arg("hook", is_traced ? kTraceHook : ""),
                     fmt::arg("source", fmt::format("program{}", source_suffix(target))),
                     fmt::arg("name", emit::cpp_name(function.name)),
                     fmt::arg("sizes", emit::cpp_name(function.name + "_sizes")),
                     fmt::arg("extents", fmt::join(extents, ", ")),
                     fmt::arg("set_extents", fmt::join(set_extents, "\n  ")),
                     fmt::arg("trace", is_traced ? "traced_call = &call;" : ""),
                     fmt::arg("arguments", fmt::join(arguments, ", ")));
}

std::vector<int64_t> extents_of(const harness::Argument& argument, const tensor::Tensor& tensor) {
  return {argument.extents, argument.extents + tensor.shape.size()};
}

}  // namespace

NativeProgram::NativeProgram(const tensor::Function& function, const loops::Program& program, bool is_traced)
    : function_(function), device_(device_for(program.target)) {
  Files sources = emit::library_files({"program", "program"}, {program});
  const std::string main = fmt::format("harness{}", source_suffix(program.target));
  sources["harness.h"] = harness_file("harness.h");
  sources[main] = harness_source(function, program.target, is_traced);
  const std::vector<std::string> include_folders = prepare_imports(program, sources[main]);
  // The prelude would define the trace's hook away.
  const SharedObject object(device_, sources, main,
                            is_traced ? SharedObject::Prelude::None : SharedObject::Prelude::Precompiled,
                            include_folders);
  sizes_ = object.function<harness::SizesFunction>("tdslc_sizes");
  call_ = object.function<harness::CallFunction>("tdslc_call");
}

NativeCall::NativeCall(const NativeProgram& program, const Arrays& arguments)
    : program_(program), device_(program.device_) {
  const tensor::Function& function = program.function_;
  arguments_.resize(function.parameters.size() + function.results.size());
  call_.arguments = arguments_.data();
  call_.queue = device_.queue();

  auto argument = arguments_.begin();
  for (const tensor::Parameter& parameter : function.parameters) {
    const Array& array = arguments.at(parameter.name);
    const bool is_by_value = parameter.kind == Kind::Scalar || parameter.kind == Kind::Size;
    Device& home = is_by_value ? device_for(Target::Cpu) : device_;
    argument->data = memory_.emplace_back(home.allocate(array.bytes.size())).get();
    home.upload(argument->data, array.bytes.data(), array.bytes.size());
    std::ranges::copy(array.shape, argument->extents);
    ++argument;
  }
  program.sizes_(call_);
  check(call_.status);
  for (const tensor::Result& result : function.results) {
    const tensor::Tensor& tensor = function.tensors[result.tensor];
    argument->data = allocate(bytes_for(tensor.type, extents_of(*argument, tensor)), kPoison);
    ++argument;
  }
  call_.scratch.data = allocate(call_.scratch.bytes, kPoison);
  call_.fault = allocate(sizeof(tdsl::Fault), std::byte{0});
}

void NativeCall::restore(const Arrays& arguments) {
  auto argument = arguments_.begin();
  for (const tensor::Parameter& parameter : program_.function_.parameters) {
    const Array& array = arguments.at(parameter.name);
    if (parameter.kind == Kind::Inout) device_.upload(argument->data, array.bytes.data(), array.bytes.size());
    ++argument;
  }
}

void NativeCall::run(int64_t times) {
  program_.call_(call_, times);
  check(call_.status);
}

void NativeCall::run_traced(std::function<void(const char* kernel)> kernel_done) {
  call_.listener = &kernel_done;
  call_.kernel_done = [](void* listener, const char* kernel) {
    (*static_cast<std::function<void(const char*)>*>(listener))(kernel);
  };
  run();
}

void NativeCall::finish() {
  tdsl::Fault fault;
  device_.download(&fault, call_.fault, sizeof fault);
  check(fault.status());
}

Arrays NativeCall::outputs() {
  finish();
  return outputs_despite_faults();
}

Arrays NativeCall::outputs_despite_faults() {
  const tensor::Function& function = program_.function_;
  Arrays outputs;
  const auto fetch = [&](const std::string& name, tensor::TensorId id, const harness::Argument& argument) {
    Array& array = outputs[name] =
        zeros(function.tensors[id].type, extents_of(argument, function.tensors[id]));
    device_.download(array.bytes.data(), argument.data, array.bytes.size());
  };
  auto argument = arguments_.begin();
  for (const tensor::Parameter& parameter : function.parameters) {
    if (parameter.kind == Kind::Inout) fetch(parameter.name, parameter.tensor, *argument);
    ++argument;
  }
  for (const tensor::Result& result : function.results) fetch(result.name, result.tensor, *argument++);
  return outputs;
}

void* NativeCall::allocate(size_t bytes, std::byte filling) {
  void* memory = memory_.emplace_back(device_.allocate(bytes)).get();
  device_.fill(memory, filling, bytes);
  return memory;
}

void NativeCall::check(const tdsl::Status& status) const {
  if (!status.ok()) fail(status.message());
}

}  // namespace tdslc::driver
