#include "compiler/driver/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "compiler/base/error.h"
#include "compiler/driver/random_inputs.h"

namespace tdslc::driver {
namespace {

// Functions are within 4 ulp, and two more for their argument.
constexpr double kRoundings = 8;
constexpr int kPerturbations = 12;
// More wrong cells than this are no matter of conditioning.
constexpr size_t kMostSuspects = 1 << 20;

long double size_of(Number value) { return std::max(std::abs(value.real()), std::abs(value.imag())); }

bool is_finite(Number value) { return std::isfinite(value.real()) && std::isfinite(value.imag()); }

bool is_same(Number a, Number b) {
  const auto has_nan = [](Number value) { return std::isnan(value.real()) || std::isnan(value.imag()); };
  return a == b || (has_nan(a) && has_nan(b));
}

// The median of a sample, which a few huge cells do not sway. Zeros are often structural, so they do not
// count.
long double typical_magnitude(const Array& array) {
  std::vector<long double> sample;
  const int64_t step = element_count(array) / 10007 | 1;
  for (int64_t at = 0; at < element_count(array); at += step) {
    const Number value = element(array, at);
    if (is_finite(value) && size_of(value) > 0) sample.push_back(size_of(value));
  }
  if (sample.empty()) return 0;
  std::nth_element(sample.begin(), sample.begin() + std::ssize(sample) / 2, sample.end());
  return sample[sample.size() / 2];
}

// The cells of one result that are not yet explained.
class Suspects {
 public:
  Suspects(const Array& got, const Array& wanted, const Survey& survey) : got_(got), wanted_(wanted) {
    if (!is_exact(got.type)) set_tolerance(survey);
    if (got.bytes == wanted.bytes) return;
    std::mutex mutex;
    in_parallel(element_count(got), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        if (is_within(at, 0)) continue;
        const std::lock_guard lock(mutex);
        if (++count_ <= kMostSuspects) cells_.push_back(at);
      }
    });
    std::ranges::sort(cells_);
  }

  bool empty() const { return count_ == 0; }
  bool is_hopeless() const {
    return count_ > kMostSuspects || 2 * count_ > std::max<size_t>(64, element_count(got_));
  }

  // A float that lies on the step between two integers may fall either way, but few lie there.
  void allow_rare_steps() {
    if (count_ > static_cast<size_t>(1 + element_count(got_) / 1000)) return;
    count_ -= std::erase_if(cells_, [&](int64_t at) { return is_within(at, 1); });
  }

  // `moved` is the reference's result for inputs that moved by 1 / `scale` roundings.
  void explain_by(const Array& moved, double scale) {
    count_ -= std::erase_if(cells_, [&](int64_t at) {
      const Number other = element(moved, at);
      if (is_same(element(got_, at), other) && (is_exact(got_.type) || !is_finite(other))) return true;
      const Number shift = other - element(wanted_, at);
      return !is_exact(got_.type) && is_finite(shift) && is_within(at, kRoundings * scale * size_of(shift));
    });
  }

  std::string describe() const {
    const int64_t at = cells_.front();
    return fmt::format("differs in {} of {} cells: {}it is {}, not {}", count_, element_count(got_),
                       got_.shape.empty() ? "" : "at " + format_position(got_, at) + " ",
                       format_number(got_.type, element(got_, at)),
                       format_number(got_.type, element(wanted_, at)));
  }

 private:
  void set_tolerance(const Survey& survey) {
    double noise =
        kRoundings * epsilon_of(survey.uses_f32 ? Type::F32 : Type::F64) * std::sqrt(survey.longest_sum);
    // Long sums are blocked, so their error stops growing.
    noise = std::min(noise, 1024 * epsilon_of(survey.uses_f32 ? Type::F32 : Type::F64));
    if (survey.narrowest) noise += 2 * epsilon_of(*survey.narrowest);
    relative_ = epsilon_of(got_.type) + noise;
    // Below the smallest normal number, the last place is fixed, and an exponential may flush.
    const Type part = part_of(got_.type);
    const double smallest = part == Type::F16 ? 0x1p-24 : survey.uses_f32 ? 0x1p-126 : 0x1p-1022;
    absolute_ = noise * typical_magnitude(wanted_) + smallest;
  }

  bool is_within(int64_t at, long double slack) const {
    const Number got = element(got_, at), wanted = element(wanted_, at);
    if (is_same(got, wanted)) return true;
    return is_finite(got) && is_finite(wanted) &&
           size_of(got - wanted) <= relative_ * size_of(wanted) + absolute_ + slack;
  }

  const Array& got_;
  const Array& wanted_;
  long double relative_ = 0, absolute_ = 0;
  std::vector<int64_t> cells_;
  size_t count_ = 0;
};

}  // namespace

std::optional<std::string> difference(const Arrays& got, const Arrays& wanted, const Arrays& arguments,
                                      const Survey& survey, const Runner& reference) {
  std::map<std::string, Suspects> suspects;
  for (const auto& [name, array] : wanted) {
    const Array& ours = got.at(name);
    if (ours.type != array.type || ours.shape != array.shape) {
      return fmt::format("{} is {}, not {}", name, format_type(ours), format_type(array));
    }
    Suspects& cells = suspects.try_emplace(name, ours, array, survey).first->second;
    if (survey.truncated.contains(name)) cells.allow_rare_steps();
  }
  const auto any = [&](auto predicate) {
    return std::ranges::find_if(suspects, [&](const auto& each) { return predicate(each.second); });
  };
  const auto remains = [](const Suspects& each) { return !each.empty(); };

  // The smallest step that moves every float input.
  double step = 0;
  for (const auto& [name, array] : arguments) {
    if (!is_exact(array.type)) step = std::max(step, epsilon_of(array.type));
  }
  const double rounding = epsilon_of(survey.uses_f32 ? Type::F32 : Type::F64);
  const bool has_hope =
      step > 0 && any([](const Suspects& each) { return each.is_hopeless(); }) == suspects.end();
  step = std::max(step, rounding);
  for (int round = 0; has_hope && round < kPerturbations && any(remains) != suspects.end(); ++round) {
    try {
      const Arrays moved = reference(perturbed(arguments, step, round));
      for (auto& [name, each] : suspects) each.explain_by(moved.at(name), rounding / step);
    } catch (const UserError&) {
      // The move took a subscript out of range, so this round explains nothing.
    }
  }
  const auto wrong = any(remains);
  if (wrong == suspects.end()) return std::nullopt;
  return wrong->first + " " + wrong->second.describe();
}

}  // namespace tdslc::driver
