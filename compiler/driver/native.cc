#include "compiler/driver/native.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "compiler/driver/cpp_header.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/toolchain.h"
#include "compiler/emit/library.h"
#include "compiler/emit/names.h"

namespace tdslc::driver {
namespace {

using Kind = tensor::Parameter::Kind;

constexpr std::string_view kTraceHook = R"(
static tdslc::harness::Call* traced_call;
#define TDSL_KERNEL_DONE(kernel) (traced_call->kernel_done(traced_call->listener, kernel))
)";

constexpr std::string_view kHarness = R"(
extern "C" void tdslc_sizes_{name}(tdslc::harness::Call& call) {{
  const auto sizes = program::{sizes}({extents});
  call.status = sizes.status;
  call.scratch.bytes = sizes.scratch_bytes;
  {set_extents}
}}

extern "C" void tdslc_call_{name}(tdslc::harness::Call& call, int64_t times) {{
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
  return fmt::format(kHarness, fmt::arg("name", emit::cpp_name(function.name)),
                     fmt::arg("sizes", emit::cpp_name(function.name + "_sizes")),
                     fmt::arg("extents", fmt::join(extents, ", ")),
                     fmt::arg("set_extents", fmt::join(set_extents, "\n  ")),
                     fmt::arg("trace", is_traced ? "traced_call = &call;" : ""),
                     fmt::arg("arguments", fmt::join(arguments, ", ")));
}

SharedObject built(const std::vector<loops::Program>& programs, bool is_traced) {
  const Target target = programs.front().target;
  Files sources = emit::library_files({"program", "program", false}, programs);
  const std::string main = fmt::format("harness{}", source_suffix(target));
  sources["harness.h"] = harness_file("harness.h");
  sources[main] = fmt::format("#include \"harness.h\"\n{}\n#include \"program{}\"\n",
                              is_traced ? kTraceHook : "", source_suffix(target));
  for (const loops::Program& program : programs)
    sources[main] += harness_source(program.plan.function, target, is_traced);
  const std::vector<std::string> include_folders = prepare_imports(programs.front(), sources[main]);
  // The prelude would define the trace's hook away.
  return {device_for(target), sources, main,
          is_traced ? SharedObject::Prelude::None : SharedObject::Prelude::Precompiled, include_folders};
}

template <class Function>
Function* entry_of(const SharedObject& object, std::string_view kind, const tensor::Function& function) {
  return object.function<Function>(fmt::format("tdslc_{}_{}", kind, emit::cpp_name(function.name)).c_str());
}

std::vector<int64_t> extents_of(const harness::Argument& argument, const tensor::Tensor& tensor) {
  return {argument.extents, argument.extents + tensor.shape.size()};
}

}  // namespace

NativeProgram::NativeProgram(const tensor::Function& function, const loops::Program& program, bool is_traced)
    : NativeProgram(function, device_for(program.target), built({program}, is_traced)) {}

NativeProgram::NativeProgram(const tensor::Function& function, Device& device, const SharedObject& object)
    : function_(function),
      device_(device),
      sizes_(entry_of<harness::SizesFunction>(object, "sizes", function)),
      call_(entry_of<harness::CallFunction>(object, "call", function)) {}

std::vector<NativeProgram> NativeProgram::together(const std::vector<loops::Program>& programs) {
  const SharedObject object = built(programs, false);
  std::vector<NativeProgram> natives;
  for (const loops::Program& program : programs)
    natives.push_back({program.plan.function, device_for(program.target), object});
  return natives;
}

NativeCall::NativeCall(const NativeProgram& program, const Arrays& arguments, Layouts layouts)
    : program_(program), device_(program.device_), layouts_(std::move(layouts)) {
  const tensor::Function& function = program.function_;
  arguments_.resize(function.parameters.size() + function.results.size());
  call_.arguments = arguments_.data();
  call_.queue = device_.queue();

  auto argument = arguments_.begin();
  for (const tensor::Parameter& parameter : function.parameters) {
    const Array& array = arguments.at(parameter.name);
    if (parameter.kind == Kind::Scalar || parameter.kind == Kind::Size) {
      Device& host = device_for(Target::Cpu);
      argument->data = memory_.emplace_back(host.allocate(array.bytes.size())).get();
      host.upload(argument->data, array.bytes.data(), array.bytes.size());
    } else {
      std::ranges::copy(array.shape, argument->extents);
      place(parameter.name, function.tensors[parameter.tensor], *argument);
      upload(parameter.name, array, *argument);
    }
    ++argument;
  }
  program.sizes_(call_);
  check(call_.status);
  for (const tensor::Result& result : function.results)
    place(result.name, function.tensors[result.tensor], *argument++);
  call_.scratch.data = allocate(call_.scratch.bytes, kPoison);
  call_.fault = allocate(sizeof(tdsl::Fault), std::byte{0});
}

void NativeCall::restore(const Arrays& arguments) {
  auto argument = arguments_.begin();
  for (const tensor::Parameter& parameter : program_.function_.parameters) {
    const Array& array = arguments.at(parameter.name);
    if (parameter.kind == Kind::Inout) upload(parameter.name, array, *argument);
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
    if (!layouts_.contains(name))
      return device_.download(array.bytes.data(), argument.data, array.bytes.size());
    std::vector<std::byte> memory(layouts_.at(name).cells * bytes_of(array.type));
    device_.download(memory.data(), argument.data, memory.size());
    if (!collect(std::move(memory), layouts_.at(name), array))
      throw InternalError(fmt::format("a kernel wrote beside the elements of {}", name));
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

void NativeCall::place(const std::string& name, const tensor::Tensor& tensor, harness::Argument& argument) {
  const std::vector<int64_t> shape = extents_of(argument, tensor);
  const int64_t bytes = bytes_for(tensor.type, shape);
  const Layout layout = layouts_.contains(name) ? layouts_.at(name) : contiguous_layout(shape);
  std::ranges::copy(layout.strides, argument.strides);
  argument.offset = layout.offset;
  argument.data = allocate(std::max(bytes, layout.cells * bytes_of(tensor.type)), kPoison);
}

void NativeCall::upload(const std::string& name, const Array& array, const harness::Argument& argument) {
  if (!layouts_.contains(name)) return device_.upload(argument.data, array.bytes.data(), array.bytes.size());
  const std::vector<std::byte> memory = spread(array, layouts_.at(name));
  device_.upload(argument.data, memory.data(), memory.size());
}

void NativeCall::check(const tdsl::Status& status) const {
  if (!status.ok()) fail(status.message());
}

}  // namespace tdslc::driver
