// Compiles only if Sequence works in device code.
#include "runtime/sequence.h"

struct Twice {
  __host__ __device__ constexpr int64_t operator()(int64_t value) const { return 2 * value; }
};

__global__ void use_sequences(int64_t* values) {
  constexpr tdsl::Sequence<10, 20, 30> tens;
  constexpr auto changed =
      tdsl::modify<0, 1>(transform(reorder_old_to_new(reversed(tens), tdsl::Sequence<2, 0, 1>{}), Twice{}));
  static_assert(tdsl::push_back<5>(pop_back(changed)) == tdsl::Sequence<1, 20, 5>{});
  values[threadIdx.x] = changed[threadIdx.x];
  print(changed);
}
