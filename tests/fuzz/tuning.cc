#include <algorithm>

#include "compiler/driver/tuning_file.h"
#include "tests/fuzz/target.h"

// The program is that of the example in docs/tuning.md.
void tdslc::fuzz::try_tuning(std::string_view input) {
  static const loops::Program program = [] {
    loops::Program flip;
    flip.plan.function.name = "flip";
    flip.steps.emplace_back(loops::Choice{.name = "flip_y",
                                          .statements = {{.text = "y[j, i] = x[i, j]"}},
                                          .tunables = {{"transpose_side", 64, {32}}}});
    return flip;
  }();
  const driver::Options options{.file = "flip.tdsl", .tuning_file = file_with(input)};
  driver::check_tuning_file(options, {program.plan.function});
  for (const auto& [kernel, settings] : driver::read_tuning(options, program)) {
    for (const auto& [name, value] : settings) {
      require(kernel == "flip_y" && name == "transpose_side" && (value == 32 || value == 64),
              "only what a lowering offers is taken");
    }
  }
}
