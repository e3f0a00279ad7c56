// tdslc FILE
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "compiler/driver/depfile.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/toolchain.h"
#include "compiler/emit/names.h"

namespace tdslc::driver {
namespace {

// What C's and CUDA's headers declare globally, and a file might well be named. A namespace cannot be.
constexpr std::string_view kGlobalNames =
    " abs acos all any asin atan atan2 cbrt ceil clock cos cosh div erf erfc exit exp exp2 floor fma free "
    "gamma"
    " hypot index j0 j1 lgamma link log log2 main max min norm pow rand random read remainder remove round"
    " rsqrt select signal sin sinh sqrt stat std sync system tan tanh tdsl time trunc write xsimd y0 y1 ";

std::string default_namespace(const std::string& file) {
  std::string stem = stem_of(file);
  std::ranges::replace_if(stem, [](char each) { return each == '-' || each == '.' || each == ' '; }, '_');
  const std::string name = emit::cpp_name(stem);
  return kGlobalNames.find(' ' + name + ' ') == std::string_view::npos ? name : name + '_';
}

std::string checked_namespace(const std::string& name) {
  for (const auto letters : std::views::split(name, std::string_view("::"))) {
    const std::string part(letters.begin(), letters.end());
    if (part.empty() || emit::cpp_name(part) != part) {
      throw UsageError(
          fmt::format("'{}' is no C++ namespace; give one such as kernels or app::kernels", name));
    }
  }
  if (name.empty()) throw UsageError("--namespace needs a name");
  return name;
}

// The sources include the header by this name, and `#include` has no escapes.
std::string library_file(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  if (name.find_first_of("\"\\\n\r") != std::string::npos) {
    fail(fmt::format(
        "C++ cannot include a header named after {}: take the quote, backslash or line break out", name));
  }
  return name;
}

// A build system that compiles every file expects outputs from a mere module too.
Files empty_library(const std::string& file, const std::vector<Target>& targets) {
  fmt::print(stderr, "warning: {} exports nothing; write `export def` for an entry point\n", file);
  const std::string text = emit::comment(file + " exports nothing.");
  Files files = {{file + ".h", text}};
  for (const Target target : targets) files[file + std::string(source_suffix(target))] = text;
  return files;
}

}  // namespace

int compile_command(const Options& options) {
  const emit::LibraryName name{library_file(options.file), options.cpp_namespace
                                                               ? checked_namespace(*options.cpp_namespace)
                                                               : default_namespace(options.file)};
  std::vector<Target> targets;
  for (const Engine engine : options.targets) targets.push_back(target_of(engine));
  const check::Checked checked = load_file(options);
  const std::vector<tensor::Function>& exports = checked.exports;
  Files files = exports.empty() ? empty_library(name.file, targets)
                                : generated(name, exports, targets, compile_options(options));
  const std::string folder = options.output_folder.value_or(".");
  if (options.depfile) {
    const std::string header = (folder.ends_with('/') ? folder : folder + "/") + name.file + ".h";
    std::vector<std::string> inputs = checked.files_read;
    if (options.tuning_file) inputs.push_back(*options.tuning_file);
    files[absolute_path(*options.depfile)] = depfile_text(header, inputs);
  }
  if (options.write_runtime) files.merge(runtime_files());
  write_files(folder, files);
  return 0;
}

}  // namespace tdslc::driver
