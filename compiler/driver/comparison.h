// Decides whether two runs of an export differ by more than rounding explains.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "compiler/driver/elements.h"
#include "compiler/driver/survey.h"

namespace tdslc::driver {

// From arguments to results and inouts.
using Runner = std::function<Arrays(const Arrays& arguments)>;

// Describes the first result that differs. Integers must be equal, but for rare steps of 1 in a cast from a
// float. A float may be off by one unit in the last place of its type, plus the noise of the arithmetic: a
// few roundings of the working type, times the root of the longest sum's length, relative to the cell or to
// the result's typical magnitude. A cell that is off by more passes only if it is ill-conditioned: if the
// reference itself moves as far when its inputs move by a few roundings.
std::optional<std::string> difference(const Arrays& got, const Arrays& wanted, const Arrays& arguments,
                                      const Survey& survey, const Runner& reference);

}  // namespace tdslc::driver
