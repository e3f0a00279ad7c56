// The simulated device's global memory.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "compiler/interpret/array.h"
#include "compiler/loops/program.h"
#include "compiler/simulate/region.h"

namespace tdslc::simulate {

class Buffers {
 public:
  using Arguments = std::function<const interpret::Array&(int parameter)>;

  // Copies the arguments in; results and scratch start poisoned. With `awkward`, each argument and result is
  // at random misaligned, padded or reversed. The sizes must be bound, and the strides become so.
  Buffers(const loops::Program& program, const Arguments& arguments, std::map<sym::Expr, int64_t>& values,
          std::mt19937_64* awkward);

  const Region& region(int buffer) const { return placed_[buffer].region; }
  bool is_contiguous(int buffer) const;
  bool is_aligned(int buffer) const;
  bool overlap(int first, int second) const;
  void swap(int first, int second);

  // The results and the inouts. Throws InternalError if anything was written between their elements.
  interpret::Arrays take_outputs();

 private:
  struct Placed {
    std::vector<int64_t> shape, strides;
    Region region;
    Storage storage;
  };
  static void lay_out(Placed& placed, std::mt19937_64* awkward);
  // Visits the runs of adjacent elements, in row-major order.
  static void for_each_run(const Placed& placed, const std::function<void(std::byte*, size_t bytes)>& visit);

  const loops::Program& program_;
  Storage scratch_;
  std::vector<Placed> placed_;
};

}  // namespace tdslc::simulate
