// Threads and scratch memory for a call on the CPU.
#pragma once

#include <cstdlib>

#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

#include "runtime/entry.h"

namespace tdsl {

inline int64_t count_processors(const Cpu& /*target*/) {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

// Below count_processors(), in work that parallel_for() has shared out.
inline int64_t thread_number() {
#ifdef _OPENMP
  return omp_get_thread_num();
#else
  return 0;
#endif
}

namespace detail {

using TaskRunner = void (*)(const void* work, int64_t first, int64_t last);

inline void run_on_threads(int64_t tasks, int64_t grain, TaskRunner run, const void* work) {
  // A few shares a thread even out tasks of unequal length, and cores of unequal speed.
  const int64_t grains = (tasks - 1) / grain + 1;
  const int64_t threads = min(grains, count_processors(Cpu{}));
  const int64_t shares = min(grains, 8 * threads);
  const auto start_of = [=](int64_t share) {
    return min(tasks, (grains / shares * share + min(share, grains % shares)) * grain);
  };
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic)
#endif
  for (int64_t share = 0; share < shares; ++share) run(work, start_of(share), start_of(share + 1));
}

// So large a block comes fresh from the system on each call, and faulting it in by small pages can take
// longer than the work.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  const size_t skipped = (0 - reinterpret_cast<uintptr_t>(data)) % kHugePage;
  if (bytes >= 16 * kHugePage) madvise(static_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

}  // namespace detail

// Calls `work(first, last)` on ranges that cover the tasks, each starting at a multiple of the grain.
template <class Work>
void parallel_for(int64_t tasks, int64_t grain, const Work& work) {
  if (tasks <= 0) return;
  if (tasks <= grain) return work(0, tasks);
  const auto run = [](const void* erased, int64_t first, int64_t last) {
    (*static_cast<const Work*>(erased))(first, last);
  };
  detail::run_on_threads(tasks, grain, run, &work);
}

// The caller's scratch memory, or the heap's for as long as this lives.
class CpuScratch {
 public:
  CpuScratch() = default;
  ~CpuScratch() { std::free(owned_); }
  CpuScratch(const CpuScratch&) = delete;
  CpuScratch& operator=(const CpuScratch&) = delete;

  Status acquire(const Cpu& target, size_t bytes) {
    data_ = target.scratch.data;
    if (data_ != nullptr || bytes == 0) return check_scratch(target.scratch, bytes);
    data_ = owned_ = std::malloc(bytes);
    if (data_ == nullptr)
      return Status::error(Status::kOutOfMemory, "no memory for %zu bytes of scratch", bytes);
    detail::prefer_huge_pages(data_, bytes);
    return {};
  }

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  void* owned_ = nullptr;
};

}  // namespace tdsl
