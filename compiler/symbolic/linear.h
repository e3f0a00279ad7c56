// Systems of linear constraints on integers.
#pragma once

#include <cstdint>
#include <vector>

namespace tdslc::sym {

// The constant, then a coefficient for each unknown.
using Row = std::vector<int64_t>;

// Whether no integers make each of `nonnegative` at least 0 and each of `zero` 0. `false` means "not shown".
// All rows have one length. The work done is taken from `budget`.
bool is_infeasible(std::vector<Row> nonnegative, std::vector<Row> zero, int64_t& budget);

}  // namespace tdslc::sym
