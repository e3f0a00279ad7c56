#include "compiler/driver/original.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "compiler/driver/cache.h"
#include "compiler/driver/clang_helper.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/process.h"
#include "compiler/driver/sizes.h"
#include "compiler/driver/toolchain.h"

namespace tdslc::driver {
namespace {

using Words = std::vector<std::string>;

constexpr int kFewestCalls = 3, kMostCalls = 50;
constexpr double kEnoughSeconds = 0.2;

constexpr std::string_view kCaller = R"(
#define TDSLC_ENTRY(name) \
  {linkage}__attribute__((visibility("default"))) void name(void* const* tdslc_data, const __SIZE_TYPE__* tdslc_bytes)
TDSLC_ENTRY(tdslc_set_globals) {{ {set} }}
TDSLC_ENTRY(tdslc_call) {{ {result}{name}({arguments}); }}
TDSLC_ENTRY(tdslc_get_globals) {{ {get} }}
)";

std::string c_type(Type type, bool is_c) {
  if (type == Type::Bool) return is_c ? "_Bool" : "bool";
  if (is_float(type)) return type == Type::F32 ? "float" : "double";
  return fmt::format("__{}INT{}_TYPE__", is_signed(type) ? "" : "U", 8 * bytes_of(type));
}

// The file's text comes before it.
std::string caller_source(const lift::LiftedFunction& lifted, bool is_c) {
  std::string set, get, result;
  Words arguments;
  for (size_t k = 0; k < lifted.arguments.size(); ++k) {
    const auto& [name, variable, is_size] = lifted.arguments[k];
    const std::string data = fmt::format("tdslc_data[{}]", k);
    const Type type =
        is_size ? Type::I64 : *(variable != nullptr ? variable->type : lifted.source->result).element;
    const std::string number = fmt::format("*({}*){}", c_type(type, is_c), data);
    if (variable == nullptr) {
      result = number + " = ";
    } else if (variable->is_global && is_size) {
      set += fmt::format("{} = {};", variable->full_name, number);
    } else if (variable->is_global) {
      set += fmt::format("__builtin_memcpy(&{}, {}, tdslc_bytes[{}]);", variable->full_name, data, k);
      get += fmt::format("__builtin_memcpy({}, &{}, tdslc_bytes[{}]);", data, variable->full_name, k);
    } else if (is_c) {
      arguments.push_back(variable->type.extents.empty() ? number : data);
    } else {
      const bool is_pointer = !variable->type.extents.empty() && !variable->type.is_reference;
      arguments.push_back(fmt::format("({}){}", variable->spelling, is_pointer ? data : number));
    }
  }
  return fmt::format(kCaller, fmt::arg("linkage", is_c ? "" : "extern \"C\" "), fmt::arg("set", set),
                     fmt::arg("get", get), fmt::arg("result", result),
                     fmt::arg("name", lifted.source->full_name),
                     fmt::arg("arguments", fmt::join(arguments, ", ")));
}

}  // namespace

double best_of_several(const std::function<double()>& timed_call) {
  double best = timed_call();
  double total = best;
  for (int calls = 1; calls < kFewestCalls || (calls < kMostCalls && total < kEnoughSeconds); ++calls) {
    const double seconds = timed_call();
    best = std::min(best, seconds);
    total += seconds;
  }
  return best;
}

OriginalFunction::OriginalFunction(const std::string& path, const Words& flags,
                                   const lift::LiftedFunction& lifted, const tensor::Function& function)
    : lifted_(lifted), function_(function) {
  const bool is_c = is_c_file(path);
  Words command = is_c ? words_of("CC", "cc") : words_of("CXX", "c++");
  command.insert(command.end(), {"-O3", "-march=native"});
  build_command_ = fmt::to_string(fmt::join(command, " "));
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(),
                 {"-w", "-Dmain=tdslc_users_main", "-include", absolute_path(path), is_c ? "-xc" : "-xc++"});
  const auto compile = [&](Words more) {
    more.insert(more.begin(), command.begin(), command.end());
    const Finished built = run_process(
        more, ".",
        "lift compares with the original, so it needs its compiler: cc or CC for C, c++ or CXX for C++");
    if (!built.succeeded) fail(fmt::format("{} failed on {}:\n{}", command[0], path, built.output));
    return built.output;
  };
  const std::string caller = caller_source(lifted, is_c);
  const std::string key = build_command_ + caller + compile({"-E", "-dD", "/dev/null"});
  const std::string folder = cached_folder("original", key, [&](const std::string& each) {
    write_files(each, {{"caller", caller}});
    // The file's other functions are dropped, with whatever they would need linked.
    compile({"-shared", "-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-Wl,--gc-sections",
             each + "/caller", "-lm", "-o", each + "/built.so"});
  });
  void* library = dlopen((folder + "/built.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(fmt::format("cannot load the compiled {}: {}", path, dlerror()));
  set_globals_ = reinterpret_cast<Entry*>(dlsym(library, "tdslc_set_globals"));
  call_ = reinterpret_cast<Entry*>(dlsym(library, "tdslc_call"));
  get_globals_ = reinterpret_cast<Entry*>(dlsym(library, "tdslc_get_globals"));
}

bool OriginalFunction::is_inout(const std::string& name) const {
  const auto parameter = std::ranges::find(function_.parameters, name, &tensor::Parameter::name);
  return parameter != function_.parameters.end() && parameter->kind == tensor::Parameter::Kind::Inout;
}

// The report is the time, and then every argument as the call leaves it.
void OriginalFunction::run_here(const std::vector<Array>& inputs, bool is_timed, std::byte* report) const {
  Device& host = device_for(Target::Cpu);
  std::vector<Memory> memory;
  std::vector<void*> data;
  std::vector<size_t> bytes;
  for (const Array& input : inputs) {
    bytes.push_back(input.bytes.size());
    data.push_back(memory.emplace_back(host.allocate(bytes.back())).get());
  }
  for (size_t k = 0; k < inputs.size(); ++k) host.upload(data[k], inputs[k].bytes.data(), bytes[k]);
  const auto timed_call = [&] {
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (is_inout(lifted_.arguments[k].name)) host.upload(data[k], inputs[k].bytes.data(), bytes[k]);
    }
    set_globals_(data.data(), bytes.data());
    host.lap();
    call_(data.data(), bytes.data());
    return host.lap();
  };
  const double seconds = is_timed ? best_of_several(timed_call) : timed_call();
  get_globals_(data.data(), bytes.data());
  std::memcpy(report, &seconds, sizeof seconds);
  report += sizeof seconds;
  for (size_t k = 0; k < inputs.size(); report += bytes[k++]) host.download(report, data[k], bytes[k]);
}

Arrays OriginalFunction::run(const Arrays& arguments, const SizeValues& sizes, double* best_seconds) const {
  std::vector<Array> inputs;
  size_t report_bytes = sizeof(double);
  for (const lift::LiftedFunction::Argument& argument : lifted_.arguments) {
    const auto result = std::ranges::find(function_.results, argument.name, &tensor::Result::name);
    if (argument.is_size) {
      const auto is_it = [&](const auto& size) { return size.first.name() == argument.name; };
      inputs.push_back(interpret::scalar_array(Type::I64, {std::ranges::find_if(sizes, is_it)->second}));
    } else if (result != function_.results.end()) {
      const tensor::Tensor& tensor = function_.tensors[result->tensor];
      // So that a cell shows if only the lifted function writes it.
      std::ranges::fill(inputs.emplace_back(zeros(tensor.type, shape_of(tensor, sizes))).bytes,
                        std::byte{0xff});
    } else {
      inputs.push_back(arguments.at(argument.name));
    }
    report_bytes += inputs.back().bytes.size();
  }

  void* shared = mmap(nullptr, report_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  const Memory owner(shared, [report_bytes](void* memory) { munmap(memory, report_bytes); });
  auto* report = static_cast<std::byte*>(shared);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) fail(fmt::format("cannot start a process: {}", std::strerror(errno)));
  if (child == 0) {
    for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) signal(crash, SIG_DFL);
    run_here(inputs, best_seconds != nullptr, report);
    _exit(0);
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    fail(
        fmt::format("the original '{}' stopped on random data with {}: {}\ngive data that suits it as "
                    "NAME=VALUE, or pass --no-compare",
                    lifted_.source->name, format_sizes(sizes),
                    WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited"));
  }

  if (best_seconds != nullptr) std::memcpy(best_seconds, report, sizeof(double));
  report += sizeof(double);
  Arrays outputs;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const std::string& name = lifted_.arguments[k].name;
    const bool is_output =
        is_inout(name) || std::ranges::count(function_.results, name, &tensor::Result::name) > 0;
    std::copy_n(report, inputs[k].bytes.size(), inputs[k].bytes.begin());
    report += inputs[k].bytes.size();
    if (is_output) outputs[name] = std::move(inputs[k]);
  }
  return outputs;
}

}  // namespace tdslc::driver
