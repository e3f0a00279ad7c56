// A thread block's view of the machine: its warps, its memory, and the order of their accesses.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/simulate/region.h"
#include "compiler/simulate/tape.h"

namespace tdslc::simulate {

// Every fault throws an InternalError. Two accesses to one element race unless both only read, both are
// atomic, one thread made both, or synchronisation lies between them. Nothing orders the blocks of a launch.
class Block {
 public:
  // `regions` go by the kernel's memories; those of Shared ones are made here. `now` is the device's clock.
  Block(const Tape& tape, std::vector<Region> regions, int threads,
        const std::map<sym::Expr, int64_t>& host_values, uint64_t& now);
  // Becomes another block of the launch, with its warps at the start and its own memory poisoned.
  void restart(int64_t number);

  const Tape& tape() const { return tape_; }
  int64_t number() const { return number_; }
  std::span<Warp> warps() { return warps_; }
  const Region& region(int memory) const { return regions_[memory]; }
  // The value of an expression of sizes, strides and the host's indices.
  int64_t host_value(sym::Expr expr) const;

  [[noreturn]] void fail(const std::string& problem) const;
  [[noreturn]] void fail(const Warp& warp, int lane, const std::string& problem) const;
  void expect_whole_warp(const Warp& warp, const std::string& what) const;

  // Memory

  enum class Use : uint8_t { Read, Write, Atomic };
  // Checks and records one thread's use of `count` elements of Global or Shared memory, and gives their
  // bytes.
  std::byte* touch(const Warp& warp, int lane, int memory, int64_t offset, int64_t count, Use use,
                   int alignment = 1);
  // The register that holds an element of Private memory, or a complex one's real part.
  int private_register(const Warp& warp, int lane, int memory, int64_t offset) const;
  void execute(const ElementAccess& access, Warp& warp);

  // A write that has been issued. Any use of its elements before it lands is a race.
  struct PendingWrite {
    int memory = 0;
    int64_t offset = 0;
    std::vector<std::byte> bytes;
    Stamp issued;
  };
  PendingWrite start_write(const Warp& warp, int lane, int memory, int64_t offset,
                           std::span<const std::byte> bytes, int alignment = 1);
  // The write counts as made at `stamp`: `write.issued`, or that of the thread that waited for it.
  void land(const PendingWrite& write, Stamp stamp);
  static Stamp stamp_of(const Warp& warp, int lane);

  // What blocks have shared with their clusters, by block and turn. It outlasts restart().
  using Posts = std::map<std::pair<int64_t, int64_t>, uint64_t>;
  Posts& posts() { return posts_; }
  int64_t take_turn_to_post() { return turns_++; }

  // Order

  // Adds all that the warp has done or knows of to a clock, as arriving at a barrier does.
  void release(Warp& warp, Clock& clock);
  // Puts the warp after all that was released to the clock, as passing a barrier does.
  static void acquire(Warp& warp, const Clock& clock);

 private:
  void check_place(const Warp& warp, int lane, const Region& region, int64_t offset, int64_t count,
                   int alignment) const;
  bool precedes(Stamp stamp, const Warp& warp, int lane, const Region& region) const;
  void record(const Warp& warp, int lane, const Region& region, int64_t offset, Use use);
  [[noreturn]] void fail_race(const Warp& warp, int lane, const Region& region, int64_t offset, Use use,
                              Stamp earlier, bool was_write) const;

  void access_private(const ElementAccess& access, Warp& warp, Mask lanes);
  template <class Bits>
  void access_region(const ElementAccess& access, Warp& warp, Mask lanes);

  const Tape& tape_;
  std::vector<Region> regions_;
  std::vector<Storage> shared_;
  std::vector<std::vector<History>> histories_;
  std::vector<Warp> warps_;
  int64_t number_ = 0;
  Posts posts_;
  int64_t turns_ = 0;
  const std::map<sym::Expr, int64_t>& host_values_;
  uint64_t& now_;
  uint64_t start_time_ = 0;
};

// The threads in which a bool is true.
Mask ballot(const Register& condition);

}  // namespace tdslc::simulate
