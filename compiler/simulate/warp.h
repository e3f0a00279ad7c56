// The 32 threads that the simulator runs in step.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

namespace tdslc::simulate {

constexpr int kWarpSize = 32;
constexpr int kMostWarps = 32;

// Bit n stands for thread n of a warp.
using Mask = uint32_t;
constexpr Mask kWholeWarp = ~Mask{0};

// A value for each thread: its bytes as they lie in memory, with zeros above. A complex value takes two.
using Register = std::array<uint64_t, kWarpSize>;

template <class T>
T from_bits(uint64_t bits) {
  T value;
  std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
uint64_t to_bits(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

// Fills memory that nothing has written yet: a NaN in every float type, and a large number in the others.
constexpr uint64_t kPoison = 0x7ffb7ffb7ffb7ffb;

template <class Visit>
void for_each_lane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

// For each warp of a block, the time before which all that it did is known to have happened.
using Clock = std::array<uint64_t, kMostWarps>;

struct Warp {
  enum class State : uint8_t { Running, AtBarrier, Finished };

  int number = 0;
  State state = State::Running;
  size_t next = 0;    // its place on the tape
  Mask threads = 0;   // those that exist
  Mask active = 0;    // those that took the branches it is in
  uint64_t time = 0;  // stamps its accesses, and moves on whenever it synchronises
  Clock known = {};

  std::vector<Register> registers;
  std::vector<int64_t> scalars;  // indices on which all its threads agree

  int thread(int lane) const { return number * kWarpSize + lane; }
};

}  // namespace tdslc::simulate
