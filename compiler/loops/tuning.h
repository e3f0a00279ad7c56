// The numbers of a schedule that `tdslc tune` may change.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tdslc::loops {

// A number that a lowering asked for.
struct Tunable {
  std::string name;
  int64_t usual = 0;
  std::vector<int64_t> others;
  std::optional<size_t> variant;  // the one that asked, unless it decides between variants
};

using Settings = std::map<std::string, int64_t>;  // by Tunable::name
using Tuning = std::map<std::string, Settings>;   // by Choice::name

}  // namespace tdslc::loops
