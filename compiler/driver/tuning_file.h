// The file in which `tdslc tune` keeps its winners. docs/tuning.md gives its format.
#pragma once

#include <string>
#include <vector>

#include "compiler/driver/options.h"
#include "compiler/loops/program.h"

namespace tdslc::driver {

// The program's choices, in the order in which they first run.
std::vector<const loops::Choice*> choices_of(const loops::Steps& steps);

// What options.tuning_file holds for an untuned program. Warns of each entry that is stale.
loops::Tuning read_tuning(const Options& options, const loops::Program& untuned);

// Refuses a broken file, and warns of entries for exports that are gone.
void check_tuning_file(const Options& options, const std::vector<tensor::Function>& exports);

struct Measurement {
  Sizes sizes;
  double untuned_seconds = 0, seconds = 0;
};

// Replaces the program's entries and keeps all others. The file need not exist.
void write_tuning(const Options& options, const loops::Program& untuned, const loops::Tuning& tuning,
                  const Measurement& measurement);

}  // namespace tdslc::driver
