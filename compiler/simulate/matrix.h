// What Matrix statements do.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/simulate/block.h"

namespace tdslc::simulate {

// Holds one block's asynchronous state. Operations touch memory as late as they may, or else are ordered only
// by what waits for them, so that a missing wait is a race.
//
// A warp runs in step, so an instruction sees all 32 threads' registers at once, and `warp.active` says which
// of them reached it. One for a warpgroup is run by each of its warps, on that warp's share. Blocks run
// alone, so each plays its cluster's other blocks too: it fetches their shares of boxes, and arrives in their
// stead.
class MatrixUnit {
 public:
  explicit MatrixUnit(Block& block) : block_(block) {}

  enum class Outcome : uint8_t {
    Done,
    Blocked,  // nothing has changed; it is tried again after the other warps have run
  };
  Outcome execute(const MatrixInstruction& instruction, Warp& warp);

  // Called when every warp has finished.
  void finish();

 private:
  // Operations that were started, in committed groups and then an open one.
  template <class T>
  struct Groups {
    std::deque<std::vector<T>> committed;
    std::vector<T> open;

    void commit() { committed.push_back(std::exchange(open, {})); }
    template <class Complete>
    void wait(size_t pending, Complete complete) {
      for (; committed.size() > pending; committed.pop_front()) {
        for (const T& operation : committed.front()) complete(operation);
      }
    }
  };

  struct PhaseBarrier {
    int64_t arrivals = 0, missing = 0, bytes = 0;
    int parity = 0;
    Clock arrived = {}, ended = {};
  };

  struct Product {
    const loops::Matrix* statement;
    int64_t sums, a, b;
  };

  // For each element of a box, in the order of shared memory before swizzling, its offset in the tensor.
  struct Box {
    int shared, global;
    int64_t first;
    std::vector<std::optional<int64_t>> offsets;
  };

  void copy_async(const MatrixInstruction& instruction, Warp& warp, int lane);
  PhaseBarrier& barrier_of(const MatrixInstruction& instruction, const Warp& warp, int lane);
  void signal(PhaseBarrier& barrier, Warp& warp, int64_t arrivals, int64_t bytes);
  Outcome wait_for_phase(const MatrixInstruction& instruction, Warp& warp);
  Box locate_box(const MatrixInstruction& instruction, const Warp& warp, int lane);
  void copy_box(const Box& box, const Warp& warp, int lane, bool to_shared);
  void sync_warp(Warp& warp);
  void share_with_cluster(const MatrixInstruction& instruction, const Warp& warp);

  Block& block_;
  std::map<int, Groups<Block::PendingWrite>> copies_;  // by thread
  std::map<int, Groups<Product>> products_;            // by warp
  std::map<int, Groups<Box>> stores_;                  // by warp
  std::map<std::pair<int, int64_t>, PhaseBarrier> barriers_;
};

}  // namespace tdslc::simulate
