#include "compiler/driver/sizes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <utility>

#include "compiler/base/diagnostic.h"
#include "compiler/driver/failure.h"

namespace tdslc::driver {
namespace {

using tensor::Parameter;

constexpr double kMostPoints = 2e6;
constexpr int kAttempts = 3000;
constexpr int64_t kLargestStray = 1 << 14;

// Learns the one unknown size in `expr`, if there is just one.
bool solve(sym::Expr expr, int64_t extent, SizeValues& sizes) {
  std::vector<sym::Expr> unknown;
  for (const sym::Expr variable : expr.variables()) {
    if (!sizes.contains(variable)) unknown.push_back(variable);
  }
  const std::optional<sym::Linear> line =
      unknown.size() == 1 ? sym::linear_in(expr, unknown[0]) : std::nullopt;
  if (!line || value_at(line->slope, sizes) == 0) return false;
  sizes[unknown[0]] =
      std::max<int64_t>(0, (extent - value_at(line->rest, sizes)) / value_at(line->slope, sizes));
  return true;
}

const tensor::Tensor* negative_tensor(const tensor::Function& function, const SizeValues& sizes) {
  for (const tensor::Tensor& tensor : function.tensors) {
    if (std::ranges::any_of(shape_of(tensor, sizes), [](int64_t extent) { return extent < 0; }))
      return &tensor;
  }
  return nullptr;
}

bool is_usable(const tensor::Function& function, const SizeValues& sizes, double most_points) {
  if (interpret::failed_requirement(function, sizes) || negative_tensor(function, sizes)) return false;
  const bool divides_by_zero = std::ranges::any_of(
      function.bindings,
      [&](const tensor::SizeBinding& binding) { return value_at(binding.scale, sizes) == 0; });
  if (divides_by_zero) return false;
  const Survey found = survey(function, sizes);
  // No subscript is in range on an empty axis.
  const bool has_subscripts =
      std::ranges::all_of(found.subscripts, [](const auto& each) { return each.second.highest >= 0; });
  return has_subscripts && found.points <= most_points;
}

// One size takes a value of its own, and the others come from the pool.
struct Recipe {
  std::vector<int64_t> pool;
  sym::Expr size;
  int64_t value;
};

// Later attempts stray from the recipe, to meet requirements such as `K % 8 == 0` or `M == N`.
SizeValues draw_sizes(const tensor::Function& function, SizeValues sizes, const Recipe& recipe, int attempt,
                      std::mt19937_64& random) {
  const auto below = [&](size_t end) { return static_cast<int64_t>(random() % end); };
  int64_t previous = recipe.pool.front();
  for (const sym::Expr size : function.sizes()) {
    int64_t value = size == recipe.size ? recipe.value : recipe.pool[below(recipe.pool.size())];
    const bool is_held = size == recipe.size && attempt < kAttempts / 4;
    if (is_held && attempt > 20 && value > 64) value -= value % 64;
    if (!is_held && below(100) < attempt - 10) {
      const int64_t strays[] = {value, previous, 1 + below(9), int64_t{1} << below(11),
                                previous * (2 + below(3))};
      value = std::min(strays[below(std::size(strays))], kLargestStray);
    }
    previous = sizes.emplace(size, value).first->second;
  }
  return sizes;
}

}  // namespace

SizeValues known_sizes(const tensor::Function& function, const Arrays& given, const Options& options) {
  SizeValues sizes;
  for (const sym::Expr size : function.sizes()) {
    for (const Sizes* named : {&options.fixed_sizes, &options.sizes}) {
      if (named->contains(size.name())) sizes[size] = named->at(size.name());
    }
  }
  for (bool learnt = true; std::exchange(learnt, false);) {
    for (const Parameter& parameter : function.parameters) {
      if (!given.contains(parameter.name)) continue;
      const Array& array = given.at(parameter.name);
      if (parameter.kind == Parameter::Kind::Size) {
        sizes[parameter.size] = interpret::get(array, 0).integer;
      }
      for (size_t axis = 0; axis < array.shape.size(); ++axis) {
        learnt |= solve(function.tensors[parameter.tensor].shape[axis], array.shape[axis], sizes);
      }
    }
  }
  return sizes;
}

std::vector<sym::Expr> unknown_sizes(const tensor::Function& function, const SizeValues& known) {
  std::vector<sym::Expr> sizes = function.sizes();
  std::erase_if(sizes, [&](sym::Expr size) { return known.contains(size); });
  return sizes;
}

void require_valid(const tensor::Function& function, const SizeValues& sizes) {
  if (const tensor::Requirement* unmet = interpret::failed_requirement(function, sizes)) {
    throw UserError(
        render_error(unmet->location, fmt::format("{} ({})", unmet->message, format_sizes(sizes))));
  }
  if (const tensor::Tensor* tensor = negative_tensor(function, sizes)) {
    fail(fmt::format("{} would have a negative extent at {}", tensor->name, format_sizes(sizes)));
  }
}

SizeValues all_sizes(const tensor::Function& function, const Arrays& given, const Options& options) {
  SizeValues sizes = known_sizes(function, given, options);
  std::vector<std::string> missing;
  for (const sym::Expr size : unknown_sizes(function, sizes)) missing.push_back(size.name() + "=...");
  if (!missing.empty()) {
    throw UsageError(fmt::format("give every size of {}: --size {}", function.name, fmt::join(missing, ",")));
  }
  require_valid(function, sizes);
  return sizes;
}

std::vector<SizeValues> awkward_sizes(const tensor::Function& function, const SizeValues& known,
                                      uint64_t seed) {
  const std::vector<sym::Expr> unknown = unknown_sizes(function, known);
  if (unknown.empty()) {
    require_valid(function, known);
    return {known};
  }
  std::mt19937_64 random(seed);
  const auto any_size = [&] { return unknown[random() % unknown.size()]; };
  std::vector<Recipe> recipes = {{{3}, any_size(), 0},
                                 {{1}, any_size(), 1},
                                 {{2, 3, 5}, any_size(), 7},
                                 {{8, 16, 32}, any_size(), 64},
                                 {{13, 17, 31, 33}, any_size(), 37},
                                 {{3, 63, 65, 67}, any_size(), 131}};
  for (const sym::Expr size : unknown) recipes.push_back({{2, 3, 5}, size, 4099});

  // Sizes that the user chose may alone need more.
  SizeValues smallest = known;
  for (const sym::Expr size : unknown) smallest[size] = 2;
  const double most_points = std::max(kMostPoints, 2 * survey(function, smallest).points);

  std::vector<SizeValues> sets;
  for (const Recipe& recipe : recipes) {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const SizeValues sizes = draw_sizes(function, known, recipe, attempt, random);
      if (!is_usable(function, sizes, most_points)) continue;
      if (std::ranges::find(sets, sizes) == sets.end()) sets.push_back(sizes);
      break;
    }
  }
  if (sets.empty()) {
    fail(fmt::format("no small sizes meet the requirements of {}; give some with --size", function.name));
  }
  return sets;
}

std::string format_sizes(const SizeValues& sizes) {
  std::vector<std::string> items;
  for (const auto& [size, value] : sizes) items.push_back(fmt::format("{}={}", size.name(), value));
  return fmt::to_string(fmt::join(items, ","));
}

}  // namespace tdslc::driver
