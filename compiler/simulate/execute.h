// Runs a block's warps through their tape.
#pragma once

#include <optional>
#include <random>

#include "compiler/simulate/block.h"

namespace tdslc::simulate {

struct FailedCheck {
  int site = 0;
  int64_t subscript = 0;
  bool is_unsigned = false;
};

// Each warp in turn, in a shuffled order, runs until it must wait. As on a GPU, the first failed check is
// kept and its thread goes on.
void execute(Block& block, std::mt19937_64& random, std::optional<FailedCheck>& failed);

// The same on every standard library, as std::shuffle is not.
template <class T>
void shuffle(std::vector<T>& items, std::mt19937_64& random) {
  for (size_t count = items.size(); count > 1; --count) std::swap(items[count - 1], items[random() % count]);
}

}  // namespace tdslc::simulate
