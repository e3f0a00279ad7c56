#include "compiler/driver/exports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "compiler/driver/cpp_header.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/tuning_file.h"
#include "stdlib/modules.h"

namespace tdslc::driver {
namespace {

std::optional<std::string_view> standard_module(std::string_view module) {
  std::string wanted(module);
  std::ranges::replace(wanted, '.', '/');
  for (const auto& [path, text] : stdlib::modules()) {
    if (path == wanted + ".tdsl") return text;
  }
  return std::nullopt;
}

void check_size_names(const std::vector<tensor::Function>& exports, const Options& options) {
  std::set<std::string> names;
  for (const tensor::Function& function : exports) {
    for (const sym::Expr size : function.sizes()) names.insert(size.name());
  }
  for (const Sizes* sizes : {&options.sizes, &options.fixed_sizes}) {
    for (const auto& [name, value] : *sizes) {
      if (!names.contains(name)) {
        throw UsageError(fmt::format("there is no size '{}'; {}", name,
                                     names.empty()
                                         ? "all shapes are fixed"
                                         : fmt::format("the sizes are {}", fmt::join(names, ", "))));
      }
      if (options.fixed_sizes.contains(name) && options.fixed_sizes.at(name) != value) {
        throw UsageError(fmt::format("--size and --fix give {} different values", name));
      }
    }
  }
}

check::CheckOptions check_options(const Options& options) {
  return {options.import_folders, standard_module, options.entry, false,
          std::bind_front(read_header, options.macros)};
}

check::Checked accepted(check::Checked checked, const Options& options) {
  fmt::print(stderr, "{}", checked.warnings);
  check_size_names(checked.exports, options);
  if (options.tuning_file) check_tuning_file(options, checked.exports);
  return checked;
}

}  // namespace

check::Checked load_file(const Options& options) {
  return accepted(check::check_file(options.file, check_options(options)), options);
}

check::Checked load_text(const Options& options, std::string text) {
  return accepted(check::check_text(options.file, std::move(text), check_options(options)), options);
}

check::Checked check_alone(const std::string& path, std::string text) {
  return check::check_text(path, std::move(text), {.standard_module = standard_module, .with_primals = true});
}

std::optional<tensor::Function> load_primal(const Options& options, const std::string& name) {
  check::CheckOptions only = check_options(options);
  only.entry = name;
  only.with_primals = true;
  check::Checked checked = check::check_file(options.file, only);
  return checked.primals.contains(name) ? std::optional(std::move(checked.primals.at(name))) : std::nullopt;
}

std::vector<tensor::Function> load_exports(const Options& options) { return load_file(options).exports; }

std::vector<tensor::Function> load_some_exports(const Options& options) {
  std::vector<tensor::Function> exports = load_exports(options);
  if (exports.empty()) fail(options.file + " exports nothing; write `export def` for an entry point");
  return exports;
}

tensor::Function load_one_export(const Options& options) {
  std::vector<tensor::Function> exports = load_some_exports(options);
  if (exports.size() == 1) return std::move(exports.front());
  std::vector<std::string> names;
  for (const tensor::Function& function : exports) names.push_back(function.name);
  throw UsageError(fmt::format("{} has several exports; choose one with --entry: {}", options.file,
                               fmt::join(names, ", ")));
}

}  // namespace tdslc::driver
