#include "compiler/driver/toolchain.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <vector>

#include "compiler/driver/cache.h"
#include "compiler/driver/embedded.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/process.h"

namespace tdslc::driver {
namespace {

using Command = std::vector<std::string>;

constexpr std::string_view kHarnessFolder = "harness/";

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// nvcc hands its arguments to a shell. Builds run inside the cache and name its other folders by this
// relative path, so that nothing of the user's paths gets there.
std::string sibling(const std::string& folder) { return ".." + folder.substr(folder.rfind('/')); }

std::string key_of(const Files& files) {
  std::string key;
  for (const auto& [name, text] : files) key += fmt::format("{} {}\n", name, digest(text));
  return key;
}

// As in "a.cc:3:1: error" or nvcc's "a.cu(3): error", and not "collect2: error".
bool blames_a_line(std::string_view output) {
  for (size_t at = 0; (at = output.find(": error", at + 1)) != std::string_view::npos;) {
    const size_t before = output.find_last_not_of("0123456789)", at - 1);
    if (before < at - 1 && (output[before] == ':' || output[before] == '(')) return true;
  }
  return false;
}

class Compiler {
 public:
  explicit Compiler(const Device& device) : target_(device.target()), is_cuda_(target_ == Target::Cuda) {
    Command program = is_cuda_ ? words_of("NVCC", "nvcc") : words_of("CXX", "c++");
    if (program[0].find('/') != std::string::npos) program[0] = absolute_path(program[0]);
    if (is_cuda_) {
      const int capability = device.compute_capability();
      const std::string architecture = fmt::format("{}{}", capability, capability == 90 ? "a" : "");
      command_ = program +
                 Command{"-std=c++17", "-O2", "-Xcompiler=-fPIC",
                         fmt::format("-gencode=arch=compute_{0},code=sm_{0}", architecture)} +
                 words_of("TDSL_NVCCFLAGS");
    } else if (target_ == Target::OpenCl) {
      // The host's share is a few calls a kernel, which optimizing would only take longer to compile.
      command_ = program + Command{"-std=c++17", "-fPIC", "-pipe", "-pthread"} + words_of("TDSL_CXXFLAGS");
      libraries_ = {"-lOpenCL"};
    } else {
      command_ = program + Command{"-std=c++17", "-O2", "-march=native", "-fopenmp", "-fPIC", "-pipe"} +
                 words_of("TDSL_CXXFLAGS");
    }
    // The predefined macros name the compiler's version, and what `native` means on this machine.
    const Finished probe =
        run(is_cuda_ ? program + Command{"--version"} : command_ + Command{"-dM", "-E", "-xc++", "/dev/null"},
            ".");
    if (!probe.succeeded) fail(fmt::format("{} does not work:\n{}{}", program[0], probe.output, advice()));

    const Files runtime = runtime_files();
    const std::string folder = cached_folder("runtime", key_of(runtime),
                                             [&](const std::string& each) { write_files(each, runtime); });
    command_.push_back("-I" + sibling(folder));
    identity_ = fmt::format("{}\n{}", fmt::join(command_, "\n"), probe.output);
  }

  // The folder that holds `built.so`.
  std::string build(const Files& sources, const std::string& main, bool with_prelude,
                    const Command& include_folders) const {
    std::string key = fmt::format("{}{}{}", identity_, key_of(sources), fmt::join(include_folders, "\n"));
    Command libraries = include_folders.empty() || is_cuda_ ? libraries_ : libraries_ + words_of("TDSL_LIBS");
    for (const std::string& each : libraries)
      key += fmt::format(
          "\n{} {}", each,
          std::filesystem::is_regular_file(each) ? absolute_path(each) + digest(read_file(each)) : "");
    return cached_folder("build", key, [&](const std::string& folder) {
      write_files(folder, sources);
      for (std::string& each : libraries) {
        if (file_exists(each)) each = absolute_path(each);
      }
      const Command prelude =
          with_prelude && !is_cuda_ ? Command{"-include", precompiled_prelude()} : Command{};
      Command includes;
      for (const std::string& each : include_folders) {
        const std::string link = fmt::format("imports{}", includes.size());
        std::filesystem::create_directory_symlink(each, folder + "/" + link);
        includes.push_back("-I" + link);
      }
      const Command rest = includes + Command{"-shared", main, "-o", "built.so"} + libraries;
      Finished built = run(command_ + prelude + rest, folder);
      if (!built.succeeded && !prelude.empty()) {
        // The precompiled header may be damaged within, which the cache does not see.
        built = run(command_ + rest, folder);
        if (built.succeeded) remove_tree((std::filesystem::path(folder) / prelude.back()).parent_path());
      }
      if (built.succeeded) return;
      const std::string problem =
          fmt::format("{} failed on {}/{}:\n{}", command_[0], folder, main, built.output);
      if (built.output.find("CL/cl.h") != std::string::npos ||
          built.output.find("-lOpenCL") != std::string::npos)
        fail(problem + advice());
      // A message with a line number is about the code. Any other is about the machine: a full disk, say.
      // With imported headers, it may be about the user's code.
      if (!includes.empty() || !blames_a_line(built.output)) fail(problem);
      throw InternalError(problem);
    });
  }

 private:
  std::string precompiled_prelude() const {
    const std::string folder = cached_folder("prelude", identity_, [&](const std::string& each) {
      write_files(each, {{"prelude.h", fmt::format("#include \"runtime/{}/kernel.h\"\n", name_of(target_))}});
      const Finished built =
          run(command_ + Command{"-xc++-header", "prelude.h", "-o", "prelude.h.gch"}, each);
      if (!built.succeeded)
        fail(fmt::format("{} cannot compile the runtime:\n{}{}", command_[0], built.output, advice()));
    });
    return sibling(folder) + "/prelude.h";
  }

  std::string advice() const {
    if (target_ == Target::OpenCl) {
      return "--target opencl needs a C++17 compiler, as c++ or named by CXX, that finds OpenCL's headers "
             "and libOpenCL";
    }
    return is_cuda_ ? "--target cuda needs the CUDA toolkit's nvcc, in PATH or named by NVCC"
                    : "--target cpu needs a C++17 compiler with OpenMP, as c++ or named by CXX; --target ref "
                      "needs none";
  }

  Finished run(const Command& command, const std::string& folder) const {
    return run_process(command, folder, advice());
  }

  Target target_;
  bool is_cuda_;
  Command command_, libraries_;
  std::string identity_;
};

}  // namespace

Command words_of(const char* variable, std::string_view otherwise) {
  const char* value = std::getenv(variable);
  Command words;
  for (const auto word : std::views::split(value ? std::string_view(value) : "", ' ')) {
    if (!word.empty()) words.emplace_back(word.begin(), word.end());
  }
  if (words.empty() && !otherwise.empty()) words.emplace_back(otherwise);
  return words;
}

Files runtime_files() {
  Files files;
  for (const auto& [path, text] : embedded()) {
    if (!path.starts_with(kHarnessFolder)) files.emplace(path, text);
  }
  return files;
}

std::string harness_file(std::string_view name) {
  for (const auto& [path, text] : embedded()) {
    if (path.starts_with(kHarnessFolder) && path.substr(kHarnessFolder.size()) == name)
      return std::string(text);
  }
  throw InternalError(fmt::format("{} is not embedded", name));
}

std::string built_library(const Device& device, const Files& sources, const std::string& main,
                          SharedObject::Prelude prelude, const Command& include_folders) {
  return Compiler(device).build(sources, main, prelude == SharedObject::Prelude::Precompiled,
                                include_folders) +
         "/built.so";
}

SharedObject::SharedObject(const Device& device, const Files& sources, const std::string& main,
                           Prelude prelude, const Command& include_folders) {
  handle_ =
      dlopen(built_library(device, sources, main, prelude, include_folders).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_) return;
  fail(fmt::format("cannot load the compiled program: {}{}", dlerror(),
                   include_folders.empty() ? ""
                                           : "\nIf a header only declares a function, name the source or "
                                             "library that defines it in TDSL_LIBS"));
}

void* SharedObject::symbol(const char* name) const {
  void* found = dlsym(handle_, name);
  if (!found) throw InternalError(fmt::format("the compiled program lacks {}", name));
  return found;
}

}  // namespace tdslc::driver
