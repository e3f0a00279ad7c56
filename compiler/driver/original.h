// A C function that has been lifted, built as its author would build it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/driver/elements.h"
#include "compiler/driver/survey.h"
#include "compiler/lift/lift.h"

namespace tdslc::driver {

class OriginalFunction {
 public:
  // `function` is what `lifted` became. `flags` are those with which the file was read.
  OriginalFunction(const std::string& path, const std::vector<std::string>& flags,
                   const lift::LiftedFunction& lifted, const tensor::Function& function);

  // The compiler and its optimization flags.
  const std::string& build_command() const { return build_command_; }

  // Gives the results and the inouts. It runs in a process of its own, whose crash is a UserError.
  Arrays run(const Arrays& arguments, const SizeValues& sizes, double* best_seconds = nullptr) const;

 private:
  using Entry = void(void* const* data, const size_t* bytes);

  bool is_inout(const std::string& name) const;
  void run_here(const std::vector<Array>& inputs, bool is_timed, std::byte* report) const;

  const lift::LiftedFunction& lifted_;
  const tensor::Function& function_;
  std::string build_command_;
  Entry *set_globals_, *call_, *get_globals_;
};

// The least of several times. `timed_call` starts from fresh arguments, and gives its seconds.
double best_of_several(const std::function<double()>& timed_call);

}  // namespace tdslc::driver
