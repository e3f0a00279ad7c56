#include "compiler/driver/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "compiler/driver/differences.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/random_inputs.h"
#include "compiler/driver/sizes.h"
#include "compiler/interpret/interpret.h"
#include "compiler/syntax/format.h"
#include "compiler/tensor/print.h"

namespace tdslc::driver {
namespace {

constexpr char kPath[] = "random.tdsl";

// A value at the edge of its type.
tensor::Scalar extreme(Type type, std::mt19937_64& random) {
  const double floats[] = {0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN};
  if (!is_exact(type)) return {.real = floats[random() % std::size(floats)]};
  const uint64_t top = uint64_t{1} << (8 * bytes_of(type) - 1);
  const uint64_t integers[] = {0, ~uint64_t{0}, top, top - 1, random(), random()};
  return {tensor::wrap(type, static_cast<int64_t>(integers[random() % std::size(integers)]))};
}

// Gives the data ties, a wide range or extreme values, as the flags ask.
void season(const Trial& trial, Arrays& arguments) {
  std::mt19937_64 random(trial.seed);
  const bool has_ties = trial.has("ties"), is_wide = trial.has("wide"), has_extremes = trial.has("extremes");
  for (auto& [name, array] : arguments) {
    if (array.shape.empty() || array.type == Type::Bool) continue;
    const uint64_t rarity = 2 + element_count(array) / (is_exact(array.type) ? 1 + random() % 200 : 2);
    for (int64_t at = 0; at < element_count(array); ++at) {
      tensor::Scalar value = get(array, at);
      if (has_ties) value = {value.integer % 4, std::round(2 * value.real), std::round(value.imag)};
      if (is_wide) value.real *= 64;
      set(array, at, has_extremes && random() % rarity == 0 ? extreme(array.type, random) : value);
    }
  }
}

bool is_singular(const tensor::Function& function, const Arrays& arguments) {
  for (const auto& [name, array] :
       interpret::run_with_doubts(function, arguments, interpret::Overwrites::Any)) {
    for (int64_t at = 0; at < element_count(array); ++at) {
      if (!std::isfinite(get(array, at).real) || doubt_at(array, at).is_unknown()) return true;
    }
  }
  return false;
}

// A gradient may be NaN where its function has no finite value. A masked `exp(-inf - NaN)` is then a term
// that may be skipped, and there are no slopes to compare.
void excuse_singular_gradient(Trial& trial) {
  std::vector<std::pair<Array*, int64_t>> nans;
  for (auto& [name, array] : trial.wanted) {
    for (int64_t at = 0; at < element_count(array); ++at) {
      if (std::isnan(get(array, at).real)) nans.emplace_back(&array, at);
    }
  }
  if (nans.empty() || !is_singular(*trial.primal, trial.arguments)) return;
  for (const auto& [array, at] : nans) {
    array->doubts.resize(element_count(*array));
    array->doubts[at] = interpret::kUnknown;
  }
  trial.primal.reset();
}

loops::Tuning random_tuning(const loops::Program& program, uint64_t seed) {
  std::mt19937_64 random(seed);
  loops::Tuning tuning;
  const auto draw = [&](const auto& self, const loops::Steps& steps) -> void {
    for (const loops::Step& step : steps) {
      if (const auto* loop = std::get_if<loops::Loop>(&step)) self(self, loop->body);
      const auto* choice = std::get_if<loops::Choice>(&step);
      if (choice == nullptr) continue;
      for (const loops::Tunable& tunable : choice->tunables) {
        if (!tunable.others.empty() && random() % 3 > 0)
          tuning[choice->name][tunable.name] = tunable.others[random() % tunable.others.size()];
      }
    }
  };
  for (const loops::Program* order : loops::orders_of(program)) draw(draw, order->steps);
  return tuning;
}

}  // namespace

Trial::Trial(const nlohmann::json& description)
    : source(description.at("source")), flags(description.at("flags")), seed(description.at("seed")) {
  check::Checked checked = check_alone(kPath, source);
  if (checked.exports.size() != 1) fail("a case has one export");
  function = std::move(checked.exports.front());
  if (checked.primals.contains(function.name)) primal = checked.primals.at(function.name);

  std::string problem = "error: it has too much work at all of its sizes";
  for (const nlohmann::json& candidate : description.at("sizes")) {
    for (const sym::Expr size : function.sizes()) sizes[size] = candidate.value(size.name(), int64_t{1});
    try {
      require_valid(function, sizes);
      if (survey(function, sizes).points > description.at("most_points").get<double>()) continue;
      with_random_inputs(function, sizes, {}, seed, [&](const Arrays& drawn) {
        season(*this, arguments = drawn);
        wanted = interpret::run_with_doubts(
            function, arguments,
            has("deterministic") ? interpret::Overwrites::Last : interpret::Overwrites::Any);
      });
      if (primal) excuse_singular_gradient(*this);
      return;
    } catch (const UserError& error) {
      problem = error.what();
    }
  }
  throw UserError(problem);
}

bool Trial::has(const std::string& flag) const { return std::ranges::count(flags, flag) > 0; }

CompileOptions Trial::options() const {
  CompileOptions options = {.deterministic = has("deterministic"), .tiny_tiles = has("tiny")};
  for (const auto& [size, value] : sizes) {
    if (has("fix") || has("fix-" + size.name())) options.fixed_sizes[size.name()] = value;
  }
  if (has("tuned"))
    options.tuning_for = [this](const loops::Program& program) { return random_tuning(program, seed); };
  return options;
}

std::optional<std::string> Trial::difference(const Arrays& got) const {
  for (const auto& [name, array] : wanted) {
    const Array& ours = got.at(name);
    if (ours.type != array.type || ours.shape != array.shape)
      return fmt::format("{} is {}, not {}", name, format_type(ours), format_type(array));
    std::vector<int64_t> wrong;
    for (int64_t at = 0; at < element_count(array); ++at) {
      if (!interpret::admits({get(array, at), doubt_at(array, at)}, get(ours, at))) wrong.push_back(at);
    }
    if (wrong.empty()) continue;
    return fmt::format("{} differs in {} of {} cells: at {} it is {}, not {} within {:.3g}", name,
                       wrong.size(), element_count(array), format_position(array, wrong[0]),
                       format_number(array.type, element(ours, wrong[0])),
                       format_number(array.type, element(array, wrong[0])), doubt_at(array, wrong[0]).radius);
  }
  return std::nullopt;
}

std::optional<std::string> Trial::difference_on_reference() const {
  const auto run_text = [&](const std::string& text) {
    return interpret::run(check_alone(kPath, text).exports.at(0), arguments);
  };
  const std::string formatted = syntax::formatted(kPath, source);
  if (syntax::formatted(kPath, formatted) != formatted) return "fmt changes its own output";
  for (const auto& [name, array] : run_text(formatted)) {
    if (array.bytes != wanted.at(name).bytes) return "after fmt, " + name + " differs";
  }
  if (const auto problem = difference(run_text(tensor::to_tdsl(optimized(function, options())))))
    return "in the printed Tensor IR, " + *problem;
  // Those flags put the data on kinks.
  if (!primal || obstacle_to_differences(*primal) || has("ties") || has("wide") || has("extremes"))
    return std::nullopt;
  return difference_from_slopes(function, *primal, arguments, seed);
}

}  // namespace tdslc::driver
