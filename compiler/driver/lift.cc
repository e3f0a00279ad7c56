// tdslc lift
#include "compiler/lift/lift.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "compiler/driver/arguments.h"
#include "compiler/driver/clang_helper.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/files.h"
#include "compiler/driver/native.h"
#include "compiler/driver/original.h"
#include "compiler/driver/random_inputs.h"
#include "compiler/driver/sizes.h"
#include "compiler/tensor/print_value.h"

namespace tdslc::driver {
namespace {

// Of the sizes that are timed where none are given.
constexpr double kMostPoints = 3e8, kMostCells = 1 << 24;
constexpr int64_t kWindow = 3;
// Beyond so many terms, C's running sum in a float has few good digits.
constexpr double kLongSum = 1 << 14;

bool is_modest(const tensor::Function& function, const SizeValues& sizes) {
  double cells = 0;
  for (const tensor::Tensor& tensor : function.tensors) {
    double own = 1;
    for (const sym::Expr extent : tensor.shape) own *= static_cast<double>(value_at(extent, sizes));
    cells = std::max(cells, own);
  }
  return cells <= kMostCells && survey(function, sizes).points <= kMostPoints;
}

// The unknown sizes are alike and as large as is quick to run. One that shortens an extent, as R does in
// `N - R + 1`, is that of a window.
std::optional<SizeValues> sizes_to_time(const tensor::Function& function, const SizeValues& known) {
  const auto is_window = [&](sym::Expr size) {
    return std::ranges::any_of(function.tensors, [&](const tensor::Tensor& tensor) {
      return std::ranges::any_of(tensor.shape, [&](sym::Expr extent) {
        const auto linear = sym::linear_in(extent, size);
        return linear && linear->slope.constant().value_or(0) < 0;
      });
    });
  };
  const std::vector<sym::Expr> unknown = unknown_sizes(function, known);
  if (unknown.empty()) return known;
  // Not powers of two, at which the original's columns would collide in the cache.
  for (double side = 0.96 * kMostCells; side >= 2; side /= std::sqrt(2.0)) {
    SizeValues sizes = known;
    for (const sym::Expr size : unknown) sizes[size] = is_window(size) ? kWindow : std::llround(side);
    if (is_modest(function, sizes) && interpret::failed_requirement(function, sizes) == nullptr) return sizes;
  }
  return std::nullopt;
}

bool is_mostly_finite(const Arrays& arrays) {
  return std::ranges::all_of(arrays, [](const auto& each) {
    int64_t surplus = 0;
    const int64_t count = element_count(each.second);
    for (int64_t at = 0; at < count; at += count / 1000 | 1)
      surplus += std::isfinite(element(each.second, at).real()) ? 1 : -9;
    return surplus >= 0;
  });
}

// Positive numbers, and square matrices with a heavy diagonal: roots, logarithms and solvers stay finite on
// them.
Arrays tamed(Arrays arguments, const Arrays& given) {
  for (auto& [name, array] : arguments) {
    if (!is_float(array.type) || given.contains(name)) continue;
    const int64_t side = array.shape.size() == 2 && array.shape[0] == array.shape[1] ? array.shape[0] : 0;
    for (int64_t at = 0; at < element_count(array); ++at) {
      const double weight = side > 0 && at % (side + 1) == 0 ? 2.0 * static_cast<double>(side) : 0;
      set(array, at, {.real = tensor::round_to(array.type, std::abs(get(array, at).real) + weight)});
    }
  }
  return arguments;
}

class Trial {
 public:
  Trial(const lift::LiftedFunction& lifted, const tensor::Function& function,
        const std::vector<std::string>& flags, const Options& options)
      : function_(function),
        options_(options),
        original_(options.file, flags, lifted, function),
        given_(given_arguments(function, options)),
        ours_(runner_for(function, options.target, options)) {}

  // Gives the lines of the report.
  std::string run() {
    const SizeValues known = known_sizes(function_, given_, options_);
    // Sizes that are given are for timing; small ones show the edges.
    const bool is_timed = options_.target != Engine::Ref;
    const std::vector<SizeValues> small =
        awkward_sizes(function_, given_.empty() && is_timed ? SizeValues{} : known, options_.seed);
    for (const SizeValues& sizes : small) compare(sizes, false);
    std::string report = fmt::format("  agrees with the original on random data, at {} set{} of sizes\n",
                                     small.size(), small.size() == 1 ? "" : "s");
    if (is_timed) {
      const SizeValues sizes = sizes_to_time(function_, known).value_or(small.back());
      require_valid(function_, sizes);
      compare(sizes, true);
      report += fmt::format("  {}{}{:.3f} ms by {}, {:.3f} ms lifted on {}: {:.2f} times as fast\n",
                            format_sizes(sizes), sizes.empty() ? "" : ": ", 1e3 * original_seconds_,
                            original_.build_command(), 1e3 * lifted_seconds_, name_of(options_.target),
                            original_seconds_ / lifted_seconds_);
    }
    if (is_inconclusive_)
      report += "  warning: many results were not finite, which compares little; give data as NAME=VALUE\n";
    return report;
  }

 private:
  void compare(const SizeValues& sizes, bool is_timed) {
    std::optional<std::string> problem;
    with_random_inputs(function_, sizes, given_, options_.seed, [&](Arrays arguments) {
      // The lifted function goes first, as it checks subscripts.
      Arrays got = ours_(arguments);
      if (!is_mostly_finite(got) || has_recurrence())
        got = ours_(arguments = tamed(std::move(arguments), given_));
      is_inconclusive_ = is_inconclusive_ || (is_timed && !is_mostly_finite(got));
      Survey found = survey(function_, sizes);
      if (found.uses_f32 && found.longest_sum > kLongSum) found.narrowest = Type::BF16;
      const Arrays wanted = original_.run(arguments, sizes, is_timed ? &original_seconds_ : nullptr);
      problem = difference(got, wanted, arguments, found, [&](const Arrays& moved) {
        ours_(moved);
        return original_.run(moved, sizes);
      });
      if (is_timed) time_lifted(arguments);
    });
    if (problem) {
      fail(
          fmt::format("the lifted '{}' does not agree with the original at {}: {}\nAn assumption may not "
                      "hold, or rounding may be amplified; "
                      "--no-compare writes it all the same",
                      function_.name, format_sizes(sizes), *problem));
    }
  }

  // On most data, a recurrence amplifies rounding without bound.
  bool has_recurrence() const {
    return std::ranges::any_of(function_.body, [](const tensor::Statement& each) {
      return std::holds_alternative<tensor::Scan>(each) || std::holds_alternative<tensor::Repeat>(each);
    });
  }

  void time_lifted(const Arrays& arguments) {
    const NativeProgram native(function_,
                               lowered(function_, target_of(options_.target), compile_options(options_)));
    NativeCall call(native, arguments);
    lifted_seconds_ = best_of_several([&] {
      call.restore(arguments);
      native.device().lap();
      call.run();
      return native.device().lap();
    });
  }

  const tensor::Function& function_;
  const Options& options_;
  OriginalFunction original_;
  Arrays given_;
  Runner ours_;
  double original_seconds_ = 0, lifted_seconds_ = 0;
  bool is_inconclusive_ = false;
};

// The checker may find what the C only gets away with, such as a subscript outside its declared row.
check::Checked checked_text(const lift::Lifted& lifted, const Options& options) {
  Options as_tdsl{.file = options.output_file.value_or(stem_of(options.file) + ".tdsl"),
                  .sizes = options.sizes};
  try {
    return load_text(as_tdsl, lifted.text);
  } catch (const UserError&) {
    as_tdsl.sizes.clear();
    for (const lift::LiftedFunction& function : lifted.functions) {
      try {
        as_tdsl.entry = function.name;
        load_text(as_tdsl, lifted.text);
      } catch (const UserError& error) {
        const std::string reason =
            fmt::format("cannot lift '{}': TDSL refuses what it becomes", function.source->name);
        throw UserError(render(Diagnostic{Severity::Error, function.source->location, reason}) +
                        error.what());
      }
    }
    throw;
  }
}

std::vector<std::string> assumptions_of(const lift::LiftedFunction& lifted,
                                        const tensor::Function& function) {
  std::vector<std::string> assumptions = lifted.assumptions;
  tensor::Names names;
  tensor::ValuePrinter printer(names, {}, nullptr);
  for (const tensor::Requirement& requirement : function.requirements)
    assumptions.push_back(printer.print(requirement.condition) + ", which is checked");
  return assumptions;
}

}  // namespace

int lift_command(const Options& options) {
  std::error_code ignored;
  if (options.output_file && std::filesystem::equivalent(*options.output_file, options.file, ignored))
    throw UsageError("-o names the file that is to be lifted");
  read_file(options.file);
  std::vector<std::string> flags;
  for (const std::string& folder : options.import_folders) flags.push_back("-I" + folder);
  for (const std::string& macro : options.macros) flags.push_back("-D" + macro);
  const lift::CFile file = read_c_file(options.file, flags);
  const lift::Lifted lifted = lift::lift(file, options.file, options.entry);

  const check::Checked checked = checked_text(lifted, options);
  if (!options.values.empty() && checked.exports.size() > 1)
    throw UsageError("values belong to one function; choose it with --entry");
  std::FILE* report = options.output_file ? stdout : stderr;
  for (size_t k = 0; k < lifted.functions.size(); ++k) {
    fmt::print(report, "{}\n", lifted.functions[k].name);
    for (const std::string& assumption : assumptions_of(lifted.functions[k], checked.exports[k]))
      fmt::print(report, "  assumes that {}\n", assumption);
    if (!options.skips_comparison)
      fmt::print(report, "{}", Trial(lifted.functions[k], checked.exports[k], flags, options).run());
  }
  if (options.output_file) {
    const std::filesystem::path path = *options.output_file;
    write_files(path.has_parent_path() ? path.parent_path() : ".", {{path.filename(), lifted.text}});
  } else {
    fmt::print("{}", lifted.text);
  }
  return 0;
}

}  // namespace tdslc::driver
