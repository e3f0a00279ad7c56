// tdslc tune
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "compiler/driver/arguments.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/files.h"
#include "compiler/driver/native.h"
#include "compiler/driver/random_inputs.h"
#include "compiler/driver/sizes.h"
#include "compiler/driver/tuning_file.h"
#include "compiler/emit/explain.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::driver {
namespace {

// A candidate wins only if it takes at most this share of the best time, in each of several rounds.
constexpr double kWinningShare = 0.98;
constexpr int kRounds = 3;

struct Candidate {
  std::string kernel, name;
  int64_t value = 0;

  bool operator==(const Candidate&) const = default;
};

// The variants that may run at these sizes, on contiguous and aligned arguments.
std::set<size_t> reachable_variants(const loops::Choice& choice, const SizeValues& sizes, int capability) {
  const sym::Substitution known(sizes.begin(), sizes.end());
  std::set<size_t> reachable;
  for (size_t number = 0; number < choice.variants.size(); ++number) {
    const loops::Variant& variant = choice.variants[number];
    bool may_apply = variant.compute_capability != 90 || capability == 90;
    bool must_apply = may_apply;
    for (const tensor::Value condition : variant.conditions) {
      const std::optional<bool> truth = tensor::decide({}, tensor::substitute(condition, known));
      may_apply &= truth != false;
      must_apply &= truth == true;
    }
    if (may_apply) reachable.insert(number);
    if (must_apply) break;
  }
  return reachable;
}

// The usual values come last, for a run that starts from saved winners.
std::vector<Candidate> candidates_of(const loops::Program& program, const SizeValues& sizes,
                                     const loops::Tuning& saved) {
  std::vector<Candidate> candidates;
  for (const loops::Choice* choice : choices_of(loops::order_at(program, sizes).steps)) {
    const std::set<size_t> reachable =
        reachable_variants(*choice, sizes, device_for(program.target).compute_capability());
    for (const loops::Tunable& tunable : choice->tunables) {
      if (tunable.variant && !reachable.contains(*tunable.variant)) continue;
      std::vector<int64_t> values = tunable.others;
      std::erase(values, tunable.usual);
      if (saved.contains(choice->name) && saved.at(choice->name).contains(tunable.name))
        values.push_back(tunable.usual);
      for (const int64_t value : values) {
        const Candidate candidate{choice->name, tunable.name, value};
        if (std::ranges::count(candidates, candidate) == 0) candidates.push_back(candidate);
      }
    }
  }
  return candidates;
}

// One line of a terminal, written again and again. A log gets none of it.
class ProgressBar {
 public:
  ~ProgressBar() { clear(); }

  void show(double share, const std::string& text) const {
    constexpr size_t kWidth = 20;
    const auto filled = static_cast<size_t>(std::min(share, 1.0) * kWidth);
    if (is_shown_) fmt::print(stderr, "\r\033[K[{:<{}}] {:.56}", std::string(filled, '#'), kWidth, text);
  }

  void clear() const {
    if (is_shown_) fmt::print(stderr, "\r\033[K");
  }

 private:
  bool is_shown_ = isatty(STDERR_FILENO) != 0;
};

// A build with its arguments in the target's memory, after one call.
struct Contender {
  Contender(const tensor::Function& function, const loops::Program& program, const Arrays& arguments)
      : native(function, program), call(native, arguments) {
    call.run();
    outputs = call.outputs();
  }

  double time() {
    return time_calls(native.device(), [&](int64_t times) { call.run(times); }).seconds;
  }

  NativeProgram native;
  NativeCall call;
  Arrays outputs;
};

// Changes one number at a time, and keeps each change that makes the whole call quicker.
class Tuner {
 public:
  Tuner(const Options& options, const tensor::Function& function, const SizeValues& sizes)
      : options_(options),
        function_(function),
        sizes_(sizes),
        untuned_(lowered_with({})),
        saved_(file_exists(*options.tuning_file) ? read_tuning(options, untuned_) : loops::Tuning{}),
        reference_(function, untuned_) {}

  void tune(Arrays given) {
    with_random_inputs(function_, sizes_, std::move(given), options_.seed, [&](const Arrays& arguments) {
      best_ = std::make_unique<Contender>(function_, untuned_, arguments);
      arguments_ = arguments;
    });
    wanted_ = std::move(best_->outputs);
    for (const auto& [size, value] : sizes_) measurement_.sizes[size.name()] = value;
    measurement_.seconds = measurement_.untuned_seconds = best_->time();
    tried_.insert(emit::explain_loops(untuned_));
    report(fmt::format("{} {} on {}: {:.4g} us untuned", function_.name, format_sizes(sizes_),
                       name_of(options_.target), measurement_.seconds * 1e6));
    if (!saved_.empty()) attempt(saved_, "the saved choices");
    save();

    const std::vector<Candidate> candidates = candidates_of(untuned_, sizes_, saved_);
    size_t done = 0;
    for (; done < candidates.size() && spent() < options_.budget_seconds; ++done) {
      const auto& [kernel, name, value] = candidates[done];
      const std::string label = fmt::format("{} {} = {}", kernel, name, value);
      bar_.show(std::max(static_cast<double>(done) / static_cast<double>(candidates.size()),
                         spent() / options_.budget_seconds),
                fmt::format("{}/{} {}", done + 1, candidates.size(), label));
      loops::Tuning tuning = tuning_;
      tuning[kernel][name] = value;
      attempt(tuning, label);
    }
    report(fmt::format("{:.4g} us, {:.2f} times as fast, after {} of {} candidates{}; saved in {}",
                       measurement_.seconds * 1e6, measurement_.untuned_seconds / measurement_.seconds, done,
                       candidates.size(), done < candidates.size() ? " (--budget ran out)" : "",
                       *options_.tuning_file));
  }

 private:
  loops::Program lowered_with(const loops::Tuning& tuning) const {
    CompileOptions compile = compile_options(options_);
    compile.tuning_for = [&](const loops::Program&) { return tuning; };
    return lowered(function_, target_of(options_.target), compile);
  }

  void attempt(const loops::Tuning& tuning, const std::string& label) {
    const loops::Program program = lowered_with(tuning);
    if (!tried_.insert(emit::explain_loops(program)).second) return;
    auto contender = std::make_unique<Contender>(function_, program, arguments_);
    const Runner reference = [&](const Arrays& arguments) {
      NativeCall call(reference_, arguments);
      call.run();
      return call.outputs();
    };
    const auto problem = difference(std::exchange(contender->outputs, {}), wanted_, arguments_,
                                    survey(function_, sizes_), reference);
    if (problem) return report(fmt::format("  {}: refused, as its results differ: {}", label, *problem));

    // The two take turns, since a machine's speed drifts.
    double share = 0;
    for (int round = 0; round < kRounds && share <= kWinningShare; ++round) {
      const double best = best_->time();
      share = std::max(share, contender->time() / best);
    }
    const double seconds = measurement_.seconds * share;
    const bool wins = share <= kWinningShare;
    if (wins) {
      best_ = std::move(contender);
      tuning_ = tuning;
      measurement_.seconds = seconds;
      save();
    }
    report(fmt::format("  {}: {:.4g} us{}", label, seconds * 1e6, wins ? ", kept" : ""));
  }

  void save() const { write_tuning(options_, untuned_, tuning_, measurement_); }

  void report(const std::string& line) const {
    bar_.clear();
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  double spent() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const Options& options_;
  const tensor::Function& function_;
  const SizeValues& sizes_;
  loops::Program untuned_;
  loops::Tuning saved_;
  NativeProgram reference_;
  Arrays arguments_, wanted_;
  std::set<std::string> tried_;  // as code, since many numbers change nothing at given sizes
  std::unique_ptr<Contender> best_;
  loops::Tuning tuning_;
  Measurement measurement_;
  ProgressBar bar_;
};

}  // namespace

int tune_command(const Options& options) {
  // The file need not exist, or have entries for this program.
  Options tuning = options;
  tuning.tuning_file.reset();
  const tensor::Function function = load_one_export(tuning);
  tuning.tuning_file = options.tuning_file.value_or(stem_of(options.file) + ".tuning.json");

  Arrays given = given_arguments(function, options);
  const SizeValues sizes = all_sizes(function, given, options);
  Tuner(tuning, function, sizes).tune(std::move(given));
  return 0;
}

}  // namespace tdslc::driver
