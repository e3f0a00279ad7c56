// tdslc test
#include <fmt/format.h>

#include "compiler/driver/arguments.h"
#include "compiler/driver/differences.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/random_inputs.h"
#include "compiler/driver/sizes.h"

namespace tdslc::driver {
namespace {

struct Tally {
  int passed = 0, failed = 0;
  int differenced = 0;  // of those that passed
};

// The function to take finite differences of, if the export is a gradient that they can check.
std::optional<tensor::Function> primal_to_difference(const tensor::Function& function,
                                                     const Options& options) {
  // Another reference is asked for at sizes that the interpreter is too slow for.
  if (options.against != Engine::Ref) return std::nullopt;
  std::optional<tensor::Function> primal = load_primal(options, function.name);
  const std::optional<std::string> obstacle = primal ? obstacle_to_differences(*primal) : std::nullopt;
  if (!obstacle) return primal;
  fmt::print("note {} is not compared with finite differences: {}\n", function.name, *obstacle);
  return std::nullopt;
}

void test_export(const tensor::Function& function, const Options& options, Tally& tally) {
  const Arrays given = given_arguments(function, options);
  const std::vector<SizeValues> size_sets =
      awkward_sizes(function, known_sizes(function, given, options), options.seed);
  const Runner target = runner_for(function, options.target, options);
  // A compiled reference takes none of the choices that are under test.
  const Runner reference = runner_for(function, options.against, {.deterministic = options.deterministic});

  const std::optional<tensor::Function> primal = primal_to_difference(function, options);

  for (const SizeValues& sizes : size_sets) {
    std::optional<std::string> problem;
    with_random_inputs(function, sizes, given, options.seed, [&](const Arrays& arguments) {
      const Arrays wanted = reference(arguments);
      try {
        problem = difference(target(arguments), wanted, arguments, survey(function, sizes), reference);
        if (primal && !problem) problem = difference_from_slopes(function, *primal, arguments, options.seed);
      } catch (const UserError& error) {
        problem = error.what();
        if (problem->ends_with('\n')) problem->pop_back();
      }
    });
    fmt::print("{} {}{}{}{}\n", problem ? "FAIL" : "ok  ", function.name, sizes.empty() ? "" : " ",
               format_sizes(sizes), problem ? ": " + *problem : "");
    std::fflush(stdout);
    ++(problem ? tally.failed : tally.passed);
    if (primal && !problem) ++tally.differenced;
  }
}

}  // namespace

int test_command(const Options& options) {
  if (options.target == options.against) throw UsageError("--target and --against must differ");
  // Arguments belong to one export.
  const std::vector<tensor::Function> exports =
      options.values.empty() ? load_some_exports(options) : std::vector{load_one_export(options)};
  Tally tally;
  for (const tensor::Function& function : exports) test_export(function, options, tally);
  fmt::print("{} of {} agree between {} and {}\n", tally.passed, tally.passed + tally.failed,
             name_of(options.target), name_of(options.against));
  if (tally.differenced > 0)
    fmt::print("{} of those agree with finite differences in f64 too\n", tally.differenced);
  return tally.failed == 0 ? 0 : 1;
}

}  // namespace tdslc::driver
