#include "compiler/driver/differences.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "compiler/base/error.h"
#include "compiler/interpret/interpret.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::driver {

using namespace tensor;

namespace {

constexpr double kTolerance = 1e-5;  // of the sum of the slopes' magnitudes
constexpr double kNoise = 1e-14;     // of the results' magnitudes
constexpr std::array kSteps = {1e-5, 1e-7, 1e-9};

// For statements that are const, or are not.
template <typename Body, typename Visit>
void for_each_value(Body& body, const Visit& visit) {
  for (auto& statement : body) {
    for (auto value : values_of(statement)) visit(value);
    if (auto* repeat = std::get_if<Repeat>(&statement)) for_each_value(repeat->body, visit);
  }
}

Type doubled(Type type) { return is_float(type) ? Type::F64 : is_complex(type) ? Type::C128 : type; }

Value in_f64(Value root);

Value in_f64(Value node, std::vector<Value> operands) {
  const Type type = doubled(node.type());
  switch (node.op()) {
    case Op::Variable:
      return variable(type, node.id());
    case Op::Read:
      return read(node.id(), type, {operands.begin(), operands.end() - 1}, operands.back());
    case Op::Cast:
    case Op::Tf32:
      return cast(type, operands[0]);
    case Op::Bitcast:
      return cast(type, bitcast(node.type(), cast(node[0].type(), operands[0])));
    case Op::Reduce: {
      Reduction reduction = node.reduction();
      for (auto* values : {&reduction.reducer.start, &reduction.reducer.merge}) {
        for (Value& value : *values) value = in_f64(value);
      }
      auto next = operands.begin();
      for (Range& range : reduction.ranges) {
        range.begin = *next++;
        range.end = *next++;
      }
      reduction.terms.assign(next, operands.end() - 1);
      reduction.guard = operands.back();
      return reduce(std::move(reduction));
    }
    case Op::Foreign:
      for (size_t k = 0; k < operands.size(); ++k) operands[k] = cast(node[k].type(), operands[k]);
      [[fallthrough]];
    default:
      return cast(type, with_operands(node, std::move(operands)));
  }
}

Value in_f64(Value root) {
  std::unordered_map<Value, Value> results;
  for (const Value node : postorder(root)) {
    std::vector<Value> operands;
    for (const Value operand : node.operands()) operands.push_back(results.at(operand));
    results[node] = in_f64(node, std::move(operands));
  }
  return results.at(root);
}

Function in_f64(Function function) {
  for (Tensor& tensor : function.tensors) tensor.type = doubled(tensor.type);
  for (Parameter& parameter : function.parameters) {
    if (parameter.default_value) parameter.default_value = in_f64(parameter.default_value);
  }
  for_each_value(function.body, [](Value* value) { *value = in_f64(*value); });
  return function;
}

struct Sum {
  double total = 0, magnitude = 0;

  void add(double term) {
    total += term;
    magnitude += std::abs(term);
  }
};

// The primal along lines through one point.
class Lines {
 public:
  Lines(const Function& primal, const Arrays& arguments) : primal_(in_f64(primal)), cotangents_(arguments) {
    for (const Parameter& parameter : primal.parameters) {
      if (auto argument = cotangents_.extract(parameter.name)) point_.insert(std::move(argument));
    }
  }

  bool has(const std::string& parameter) const { return point_.contains(parameter); }

  // The slope of the results, weighted by their cotangents. Its magnitude bounds what rounding adds to it.
  Sum slope(const std::string& parameter, const std::vector<double>& direction, double step) const {
    const Arrays ahead = run_at(parameter, direction, step);
    const Arrays behind = run_at(parameter, direction, -step);
    Sum slope;
    for (const Result& result : primal_.results) {
      const auto weights = cotangents_.find("d_" + result.name);
      const bool is_loss = cotangents_.empty() && &result == &primal_.results.front();
      if (weights == cotangents_.end() && !is_loss) continue;
      for (int64_t at = 0; at < element_count(ahead.at(result.name)); ++at) {
        const double weight = (is_loss ? 1 : get(weights->second, at).real) / (2 * step);
        const double high = get(ahead.at(result.name), at).real;
        const double low = get(behind.at(result.name), at).real;
        if (weight == 0) continue;
        slope.total += weight * (high - low);
        slope.magnitude += std::abs(weight * high);
      }
    }
    return slope;
  }

 private:
  Arrays run_at(const std::string& parameter, const std::vector<double>& direction, double step) const {
    Arrays moved = point_;
    Array& array = moved.at(parameter);
    for (int64_t at = 0; at < std::ssize(direction); ++at)
      set(array, at, {.real = get(array, at).real + step * direction[at]});
    return interpret::run(primal_, moved);
  }

  Function primal_;
  Arrays point_, cotangents_;
};

// Random 16-bit inputs often tie, and at a kink neither side's slope is the gradient.
Arrays off_the_grid(Arrays arguments, std::mt19937_64& random) {
  constexpr double kShift = 1e-3;
  for (auto& [name, array] : arguments) {
    array = converted(array, doubled(array.type));
    for (int64_t at = 0; array.type == Type::F64 && at < element_count(array); ++at)
      set(array, at,
          {.real = get(array, at).real * (1 - kShift * std::generate_canonical<double, 53>(random))});
  }
  return arguments;
}

// A result's cell that is not finite has no slope, so its cotangent becomes 0. Says whether there is one.
bool mute_singular_cells(const Function& primal, Arrays& arguments) {
  bool is_singular = false;
  for (const auto& [name, array] : interpret::run(in_f64(primal), arguments)) {
    const auto weights = arguments.find("d_" + name);
    for (int64_t at = 0; at < element_count(array); ++at) {
      if (std::isfinite(get(array, at).real)) continue;
      is_singular = true;
      if (weights != arguments.end()) set(weights->second, at, {});
    }
  }
  return is_singular;
}

// A kink or a steep bend within one step spoils that step, but not a shorter one.
std::optional<double> other_slope(const std::function<Sum(double step)>& measure, const Sum& derived) {
  Sum measured;
  for (const double step : kSteps) {
    measured = measure(step);
    const double allowed = kTolerance * derived.magnitude + kNoise * measured.magnitude;
    if (!std::isfinite(measured.total) || std::abs(measured.total - derived.total) <= allowed)
      return std::nullopt;
  }
  // Nor is the shortest a witness, if doubling it moves its slope by more than it misses.
  const double unsteadiness = std::abs(measure(2 * kSteps.back()).total - measured.total);
  if (unsteadiness > std::abs(measured.total - derived.total)) return std::nullopt;
  return measured.total;
}

}  // namespace

std::optional<std::string> obstacle_to_differences(const Function& primal) {
  std::optional<std::string> obstacle;
  for_each_value(primal.body, [&](Value root) {
    if (std::ranges::count(postorder(root), Op::StopGrad, &Value::op) > 0) obstacle = "it has a stop_grad";
  });
  return obstacle;
}

std::optional<std::string> difference_from_slopes(const Function& gradient, const Function& primal,
                                                  const Arrays& arguments, uint64_t seed) try {
  std::mt19937_64 random(seed);
  Arrays point = off_the_grid(arguments, random);
  const bool is_singular = mute_singular_cells(primal, point);
  const Arrays found = interpret::run(in_f64(gradient), point);
  const Lines lines(primal, point);
  const size_t passed_on = gradient.parameters.size() == primal.parameters.size() ? primal.results.size() : 0;
  for (const Result& result : std::span(gradient.results).subspan(passed_on)) {
    const std::string parameter = result.name.substr(std::string_view("d_").size());
    if (!lines.has(parameter)) continue;
    std::vector<double> direction(element_count(found.at(result.name)));
    Sum derived;
    for (int64_t at = 0; at < std::ssize(direction); ++at) {
      direction[at] = 2 * std::generate_canonical<double, 53>(random) - 1;
      derived.add(direction[at] * get(found.at(result.name), at).real);
    }
    if (is_singular && !std::isfinite(derived.total)) continue;
    const auto measure = [&](double step) { return lines.slope(parameter, direction, step); };
    if (const auto measured = other_slope(measure, derived)) {
      return fmt::format(
          "'{}' gives the slope {:.9g} along a random direction, but finite differences give {:.9g}",
          result.name, derived.total, *measured);
    }
  }
  return std::nullopt;
} catch (const UserError&) {
  return std::nullopt;  // the primal has no value here: it checks a subscript that the gradient does not need
}

}  // namespace tdslc::driver
