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

std::vector<std::string> unknown_sizes(const tensor::Function& function, const SizeValues& known) {
  std::vector<std::string> names;
  for (const sym::Expr size : function.sizes()) {
    if (!known.contains(size)) names.push_back(size.name());
  }
  return names;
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

std::vector<SizeValues> awkward_sizes(const tensor::Function& function, const SizeValues& known,
                                      uint64_t seed) {
  if (unknown_sizes(function, known).empty()) {
    require_valid(function, known);
    return {known};
  }
  const std::vector<std::vector<int64_t>> pools = {{0, 3},
                                                   {1},
                                                   {2, 3, 5, 7},
                                                   {8, 16, 32, 64},
                                                   {13, 17, 31, 33, 37},
                                                   {1, 3, 63, 65, 67, 131},
                                                   {2, 5, 257, 1031},
                                                   {1, 3, 4099}};
  std::mt19937_64 random(seed);
  std::vector<SizeValues> sets;
  double most_points = kMostPoints;
  // Sizes that the user chose may alone need more.
  SizeValues smallest = known;
  for (const sym::Expr size : function.sizes()) smallest.emplace(size, 2);
  most_points = std::max(most_points, 2 * survey(function, smallest).points);

  for (const std::vector<int64_t>& pool : pools) {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      // Later attempts stray from the pool, to meet requirements such as `K % 8 == 0` or `M == N`.
      SizeValues sizes = known;
      int64_t previous = pool.front();
      for (const sym::Expr size : function.sizes()) {
        const auto stray = static_cast<int64_t>(random() % 100) < attempt - 20 ? random() % 5 : 0;
        const int64_t choices[] = {pool[random() % pool.size()], previous,
                                   static_cast<int64_t>(1 + random() % 9), int64_t{1} << random() % 11,
                                   previous * static_cast<int64_t>(2 + random() % 3)};
        previous = sizes.emplace(size, std::min<int64_t>(choices[stray], 1 << 14)).first->second;
      }
      if (!is_usable(function, sizes, most_points)) continue;
      if (std::ranges::find(sets, sizes) == sets.end()) sets.push_back(sizes);
      break;
    }
  }
  if (sets.empty())
    fail(fmt::format("no small sizes meet the requirements of {}; give some with --size", function.name));
  return sets;
}

std::string format_sizes(const SizeValues& sizes) {
  std::vector<std::string> items;
  for (const auto& [size, value] : sizes) items.push_back(fmt::format("{}={}", size.name(), value));
  return fmt::to_string(fmt::join(items, ","));
}

}  // namespace tdslc::driver
