// tdslc judge: a line of JSON in for each case of tests/random_programs, and one out with its verdict. All
// the cases of a run share one build.
#include <fmt/format.h>

#include <cstdio>
#include <iostream>
#include <list>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/native.h"
#include "compiler/driver/one_call.h"
#include "compiler/driver/trial.h"
#include "compiler/emit/host.h"
#include "compiler/simulate/simulate.h"

namespace tdslc::driver {
namespace {

// A cell is tested closely if its doubt is at most this share of its size.
constexpr double kClose = 1.0 / 32;

class Hearing {
 public:
  Hearing(const nlohmann::json& description, int number) : number_(number) {
    attempt("refused", [&] { trial_.emplace(description); });
  }

  bool is_open() const { return is_open_; }

  void on_reference() {
    attempt("failed", [&] { close(trial_->difference_on_reference()); });
  }

  void on_simulator() {
    attempt("failed", [&] {
      const loops::Program program = lowered(trial_->function, Target::Cuda, trial_->options());
      const uint64_t seed =
          4 * trial_->seed + (trial_->has("older") ? 2 : 0) + (trial_->has("strided") ? 1 : 0);
      close(trial_->difference(simulate::run(program, trial_->arguments, seed,
                                             [&](const loops::Kernel& kernel) { note(kernel); })));
    });
  }

  void lower(Target target, Machine machine, std::vector<loops::Program>& programs) {
    attempt("failed", [&] {
      trial_->function.name = fmt::format("f{}", number_);
      loops::Program whole = lowered(trial_->function, target, trial_->options());
      std::mt19937_64 random(trial_->seed);
      for (const Arrays* arrays : {&trial_->arguments, &trial_->wanted}) {
        for (const auto& [name, array] : *arrays)
          layouts_[name] = random_layout(array.shape, trial_->has("strided"), random);
      }
      if (trial_->has("older")) machine.compute_capability = std::min(machine.compute_capability, 80);
      loops::Program taken = for_one_call(whole, trial_->sizes, layouts_, machine);
      emit::for_each_launch(taken, [&](const loops::Launch& launch) { note(launch.kernel); });
      programs.push_back(std::move(trial_->has("whole") ? whole : taken));
    });
  }

  void on_device(const NativeProgram& program) {
    attempt("failed", [&] {
      NativeCall call(program, trial_->arguments, layouts_);
      call.run();
      close(trial_->difference(call.outputs()));
    });
  }

 private:
  // A fault that is reported to the user gets the verdict.
  void attempt(const char* verdict, const std::function<void()>& work) {
    try {
      if (is_open_) work();
    } catch (const UserError& error) {
      close(verdict, error.what());
    } catch (const std::exception& error) {
      close("failed", fmt::format("internal error: {}", error.what()));
    }
  }

  void note(const loops::Kernel& kernel) {
    schedules_.insert(kernel.schedule + (kernel.name.ends_with("_strided") ? " (strided)" : ""));
  }

  void close(const std::optional<std::string>& difference) {
    close(difference ? "different" : "same", difference.value_or(""));
  }

  void close(const char* verdict, const std::string& message) {
    nlohmann::json line = {
        {"case", number_}, {"verdict", verdict}, {"message", message}, {"schedules", schedules_}};
    if (trial_) describe_trial(line);
    fmt::print("{}\n", line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    std::fflush(stdout);
    is_open_ = false;
  }

  void describe_trial(nlohmann::json& line) const {
    int64_t cells = 0, close_cells = 0;
    for (const auto& [name, array] : trial_->wanted) {
      cells += element_count(array);
      for (int64_t at = 0; at < element_count(array); ++at) {
        const interpret::Doubt doubt = doubt_at(array, at);
        close_cells += doubt.is_certain() ||
                       (!doubt.is_unknown() && doubt.radius <= kClose * std::abs(element(array, at)));
      }
    }
    line["cells"] = cells;
    line["close_cells"] = close_cells;
    for (const auto& [size, value] : trial_->sizes) line["sizes"][size.name()] = value;
  }

  int number_;
  bool is_open_ = true;
  std::optional<Trial> trial_;
  Layouts layouts_;
  std::set<std::string> schedules_;
};

void hear_on_device(std::list<Hearing>& hearings, Target target) {
  const Machine machine = machine_of(target);
  std::vector<loops::Program> programs;
  for (Hearing& hearing : hearings) hearing.lower(target, machine, programs);
  if (programs.empty()) return;
  const std::vector<NativeProgram> natives = NativeProgram::together(programs);
  auto native = natives.begin();
  for (Hearing& hearing : hearings) {
    if (hearing.is_open()) hearing.on_device(*native++);
  }
}

}  // namespace

int judge_command(const Options& options) {
  std::list<Hearing> hearings;
  int number = 0;
  for (std::string line; std::getline(std::cin, line);) {
    const nlohmann::json description = nlohmann::json::parse(line, nullptr, false);
    if (!description.is_object()) throw UserError("error: a case is a JSON object on one line");
    Hearing& hearing = hearings.emplace_back(description, number++);
    if (options.target == Engine::Ref) hearing.on_reference();
    if (options.target == Engine::CudaSim) hearing.on_simulator();
    if (!hearing.is_open()) hearings.pop_back();
  }
  if (!hearings.empty()) hear_on_device(hearings, target_of(options.target));
  return 0;
}

}  // namespace tdslc::driver
