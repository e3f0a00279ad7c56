// Cuts a program down to what one call runs, which is then several times quicker to compile.
#pragma once

#include <cstdint>

#include "compiler/driver/layout.h"
#include "compiler/driver/survey.h"
#include "compiler/loops/program.h"

namespace tdslc::driver {

// What variants ask of the machine.
struct Machine {
  int64_t processors = 1, lanes = 1, registers = 1;
  int compute_capability = 0;
};

// As generated code sees it, with the compiler and flags that builds use.
Machine machine_of(Target target);

// With only the order and the variants that these arguments take. Every tensor argument has a layout.
loops::Program for_one_call(const loops::Program& program, const SizeValues& sizes, const Layouts& layouts,
                            const Machine& machine);

}  // namespace tdslc::driver
