#include "compiler/driver/random_inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/base/error.h"
#include "runtime/numbers.h"

namespace tdslc::driver {
namespace {

using tensor::Parameter;

// SplitMix64, by position, so that threads share no state.
uint64_t random_bits(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

double uniform(uint64_t bits) { return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53; }

// A sum of three uniform numbers, with mean 0 and variance 1.
double bell(uint64_t bits) {
  const auto sum = static_cast<int64_t>((bits & 0x1fffff) + (bits >> 21 & 0x1fffff) + (bits >> 43));
  return (static_cast<double>(sum) + uniform(bits << 21)) * 0x1p-20 - 3;
}

template <class Part, class Draw>
void fill(Array& array, uint64_t seed, Draw draw) {
  std::byte* bytes = array.bytes.data();
  in_parallel(std::ssize(array.bytes) / sizeof(Part), [=](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const Part value = Part(draw(random_bits(seed, at)));
      std::memcpy(bytes + at * sizeof value, &value, sizeof value);
    }
  });
}

template <class Draw>
void fill_floats(Array& array, uint64_t seed, Draw draw) {
  const auto single = [draw](uint64_t bits) { return static_cast<float>(draw(bits)); };
  const Type part = part_of(array.type);
  if (part == Type::F16) fill<tdsl::f16>(array, seed, single);
  if (part == Type::BF16) fill<tdsl::bf16>(array, seed, single);
  if (part == Type::F32) fill<float>(array, seed, single);
  if (part == Type::F64) fill<double>(array, seed, draw);
}

// From `lowest` to `highest`, as far as the type reaches.
void fill_integers(Array& array, uint64_t seed, int64_t lowest, int64_t highest) {
  lowest = static_cast<int64_t>(std::max<long double>(lowest, lowest_of(array.type)));
  highest = static_cast<int64_t>(std::min<long double>(highest, highest_of(array.type)));
  const __uint128_t count = static_cast<uint64_t>(std::max(lowest, highest) - lowest) + 1;
  const auto draw = [=](uint64_t bits) { return lowest + static_cast<int64_t>(bits * count >> 64); };
  const int width = bytes_of(array.type);
  if (width == 1) fill<int8_t>(array, seed, draw);
  if (width == 2) fill<int16_t>(array, seed, draw);
  if (width == 4) fill<int32_t>(array, seed, draw);
  if (width == 8) fill<int64_t>(array, seed, draw);
}

void sort_integers(Array& array) {
  std::vector<int64_t> values(element_count(array));
  for (int64_t at = 0; at < std::ssize(values); ++at) values[at] = interpret::get(array, at).integer;
  std::ranges::sort(values);
  for (int64_t at = 0; at < std::ssize(values); ++at) interpret::set(array, at, {values[at]});
}

void fill_plain(Array& array, uint64_t seed) {
  // A lone number is often a rate, a scale or a count, so it is positive.
  const bool is_lone = array.shape.empty();
  if (is_exact(array.type)) return fill_integers(array, seed, is_lone ? 1 : -128, is_lone ? 4 : 255);
  if (is_lone) return fill_floats(array, seed, [](uint64_t bits) { return 0.25 + uniform(bits) / 2; });
  fill_floats(array, seed, [](uint64_t bits) { return bell(bits); });
}

void fill_subscripts(Array& array, uint64_t seed, Survey::Subscripts limits, double share) {
  if (!is_exact(array.type))
    return fill_floats(array, seed, [share](uint64_t bits) { return share * uniform(bits); });
  fill_integers(array, seed, 0, static_cast<int64_t>(static_cast<long double>(limits.highest) * share));
  if (limits.ends_ranges) sort_integers(array);
}

}  // namespace

void with_random_inputs(const tensor::Function& function, const SizeValues& sizes, Arrays arguments,
                        uint64_t seed, const std::function<void(const Arrays&)>& use) {
  const Survey found = survey(function, sizes);
  std::vector<const Parameter*> subscripts;
  const auto seed_of = [&](const Parameter& parameter) { return random_bits(seed, parameter.tensor); };
  for (const Parameter& parameter : function.parameters) {
    if (arguments.contains(parameter.name)) continue;
    if (parameter.kind == Parameter::Kind::Size) {
      arguments[parameter.name] = interpret::scalar_array(Type::I64, {sizes.at(parameter.size)});
      continue;
    }
    const tensor::Tensor& tensor = function.tensors[parameter.tensor];
    Array& array = arguments[parameter.name] = zeros(tensor.type, shape_of(tensor, sizes));
    if (found.subscripts.contains(parameter.tensor) && tensor.type != Type::Bool) {
      subscripts.push_back(&parameter);
    } else {
      fill_plain(array, seed_of(parameter));
    }
  }
  for (const double share : {1.0, 0.5, 0.125, 1.0 / 64, 0.0}) {
    for (const Parameter* parameter : subscripts) {
      fill_subscripts(arguments[parameter->name], seed_of(*parameter), found.subscripts.at(parameter->tensor),
                      share);
    }
    try {
      return use(arguments);
    } catch (const UserError&) {
      if (subscripts.empty() || share == 0) throw;
    }
  }
}

Arrays perturbed(Arrays arguments, double step, uint64_t seed) {
  for (auto& [name, array] : arguments) {
    if (is_exact(array.type)) continue;
    seed = random_bits(seed, 0);
    in_parallel(element_count(array), [&, &array = array](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        const double factor = random_bits(seed, at) & 1 ? 1 + step : 1 - step;
        const tensor::Scalar value = interpret::get(array, at);
        const tensor::Scalar moved{.real = value.real * factor, .imag = value.imag * factor};
        interpret::set(array, at, tensor::convert(array.type, Type::C128, moved));
      }
    });
  }
  return arguments;
}

}  // namespace tdslc::driver
