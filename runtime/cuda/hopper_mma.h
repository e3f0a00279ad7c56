// Hopper's warpgroup products, which run asynchronously on operands in shared memory. They need sm_90a.
#pragma once

#include "runtime/cuda/hopper.h"

namespace tdsl {

// An operand is made of slabs of 64 rows by 128 bytes along k, laid out by a box copy: either row after row,
// or, if it is transposed, k after k. Bits 16 and 32 start the distances between slabs and between groups
// of eight lines, in units of 16 bytes; bit 62 says that lines are swizzled.
__device__ TDSL_INLINE uint64_t describe_operand(const void* start) {
  return (shared_address(start) & 0x3ffff) >> 4 | uint64_t{8192 >> 4} << 16 | uint64_t{1024 >> 4} << 32 |
         uint64_t{1} << 62;
}

// What a description gains with each instruction of a slab.
constexpr int kAlongLine = 32 >> 4, kAcrossLines = 16 * 128 >> 4;

// The accumulators of an instruction with so many columns, as its text names them and as operands.
#define TDSL_NAMES_64                                                        \
  "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, " \
  "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define TDSL_NAMES_128                                                                 \
  TDSL_NAMES_64                                                                        \
  ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, " \
  "%50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define TDSL_NAMES_192                                                                 \
  TDSL_NAMES_128                                                                       \
  ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, " \
  "%82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define TDSL_NAMES_256                                                                               \
  TDSL_NAMES_192                                                                                     \
  ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, " \
  "%114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"
#define TDSL_CELLS_8(c, i) c(sums[i]), c(sums[i + 1]), c(sums[i + 2]), c(sums[i + 3])
#define TDSL_CELLS_32(c, i) \
  TDSL_CELLS_8(c, i), TDSL_CELLS_8(c, i + 4), TDSL_CELLS_8(c, i + 8), TDSL_CELLS_8(c, i + 12)
#define TDSL_CELLS_64(c) TDSL_CELLS_32(c, 0), TDSL_CELLS_32(c, 16)
#define TDSL_CELLS_128(c) TDSL_CELLS_64(c), TDSL_CELLS_32(c, 32), TDSL_CELLS_32(c, 48)
#define TDSL_CELLS_192(c) TDSL_CELLS_128(c), TDSL_CELLS_32(c, 64), TDSL_CELLS_32(c, 80)
#define TDSL_CELLS_256(c) TDSL_CELLS_192(c), TDSL_CELLS_32(c, 96), TDSL_CELLS_32(c, 112)

// The descriptors are written as results only so that their numbers come before the accumulators'. After
// those comes operand number `adds`.
#define TDSL_WGMMA(columns, adds, constraint, types, flags)                                                \
  if constexpr (Columns == columns) {                                                                      \
    TDSL_HOPPER_ASM("wgmma.mma_async.sync.aligned.m64n" #columns types " {" TDSL_NAMES_##columns           \
                    "}, %0, %1, %" #adds flags ";" : "+l"(a_description),                                  \
                    "+l"(b_description), TDSL_CELLS_##columns(constraint) : "n"(Adds ? 1 : 0) : "memory"); \
  }
#define TDSL_WGMMA_WIDTHS(...)    \
  TDSL_WGMMA(64, 34, __VA_ARGS__) \
  TDSL_WGMMA(128, 66, __VA_ARGS__) TDSL_WGMMA(192, 98, __VA_ARGS__) TDSL_WGMMA(256, 130, __VA_ARGS__)
// Sums that are replaced are not read, which frees their registers until then.
#define TDSL_WGMMA_ANY_WIDTH(kind, ...)      \
  if constexpr (Adds) {                      \
    TDSL_WGMMA_WIDTHS("+" kind, __VA_ARGS__) \
  } else {                                   \
    TDSL_WGMMA_WIDTHS("=" kind, __VA_ARGS__) \
  }
#define TDSL_WGMMA_HALVES(types)                     \
  if constexpr (!TransposedA && !TransposedB) {      \
    TDSL_WGMMA_ANY_WIDTH("f", types, ", 1, 1, 0, 0") \
  } else if constexpr (!TransposedA) {               \
    TDSL_WGMMA_ANY_WIDTH("f", types, ", 1, 1, 0, 1") \
  } else if constexpr (!TransposedB) {               \
    TDSL_WGMMA_ANY_WIDTH("f", types, ", 1, 1, 1, 0") \
  } else {                                           \
    TDSL_WGMMA_ANY_WIDTH("f", types, ", 1, 1, 1, 1") \
  }

// One instruction, over 32 bytes of k.
template <class T, int Columns, bool TransposedA, bool TransposedB, bool Adds, class Sum>
__device__ TDSL_INLINE void multiply_described([[maybe_unused]] Sum* sums,
                                               [[maybe_unused]] uint64_t a_description,
                                               [[maybe_unused]] uint64_t b_description) {
  if constexpr (std::is_same_v<T, bf16>) {
    TDSL_WGMMA_HALVES("k16.f32.bf16.bf16")
  } else if constexpr (std::is_same_v<T, f16>) {
    TDSL_WGMMA_HALVES("k16.f32.f16.f16")
  } else if constexpr (std::is_same_v<T, float>) {
    TDSL_WGMMA_ANY_WIDTH("f", "k8.f32.tf32.tf32", ", 1, 1")
  } else if constexpr (std::is_same_v<T, int8_t>) {
    TDSL_WGMMA_ANY_WIDTH("r", "k32.s32.s8.s8", "")
  } else {
    static_assert(std::is_same_v<T, uint8_t>, "tensor cores do not take this type");
    TDSL_WGMMA_ANY_WIDTH("r", "k32.s32.u8.u8", "")
  }
}

// With `a` in four registers, whose numbers follow the accumulators'. Operand 0 is unused.
#define TDSL_WGMMA_OF_WORDS(columns, words, types, flags)                                              \
  if constexpr (Columns == columns) {                                                                  \
    TDSL_HOPPER_ASM("wgmma.mma_async.sync.aligned.m64n" #columns types " {" TDSL_NAMES_##columns       \
                    "}, " words ", %1, 1, 1, 1, " flags ";" : "=l"(unused),                            \
                    "+l"(b_description), TDSL_CELLS_##columns("+f") : "r"(a[0]), "r"(a[1]), "r"(a[2]), \
                    "r"(a[3]) : "memory");                                                             \
  }
#define TDSL_WGMMA_OF_WORDS_ANY_WIDTH(...)                        \
  TDSL_WGMMA_OF_WORDS(64, "{%34, %35, %36, %37}", __VA_ARGS__)    \
  TDSL_WGMMA_OF_WORDS(128, "{%66, %67, %68, %69}", __VA_ARGS__)   \
  TDSL_WGMMA_OF_WORDS(192, "{%98, %99, %100, %101}", __VA_ARGS__) \
  TDSL_WGMMA_OF_WORDS(256, "{%130, %131, %132, %133}", __VA_ARGS__)

template <class T, int Columns, bool TransposedB>
__device__ TDSL_INLINE void multiply_words([[maybe_unused]] float* sums, [[maybe_unused]] const uint32_t* a,
                                           [[maybe_unused]] uint64_t b_description) {
  [[maybe_unused]] uint64_t unused;
  if constexpr (std::is_same_v<T, bf16> && TransposedB) {
    TDSL_WGMMA_OF_WORDS_ANY_WIDTH("k16.f32.bf16.bf16", "1")
  } else if constexpr (std::is_same_v<T, bf16>) {
    TDSL_WGMMA_OF_WORDS_ANY_WIDTH("k16.f32.bf16.bf16", "0")
  } else if constexpr (TransposedB) {
    TDSL_WGMMA_OF_WORDS_ANY_WIDTH("k16.f32.f16.f16", "1")
  } else {
    TDSL_WGMMA_OF_WORDS_ANY_WIDTH("k16.f32.f16.f16", "0")
  }
}

#undef TDSL_WGMMA_OF_WORDS_ANY_WIDTH
#undef TDSL_WGMMA_OF_WORDS
#undef TDSL_WGMMA_WIDTHS
#undef TDSL_WGMMA_HALVES
#undef TDSL_WGMMA_ANY_WIDTH
#undef TDSL_WGMMA

// Starts to add the product of one slab of `a` and Columns rows of `b` to the sums of four warps. Each warp
// has 16 rows, as Columns / 8 fragments of mma.h. Only 16-bit operands may be transposed. Without Adds, the
// product replaces the sums.
template <int Columns, bool TransposedA, bool TransposedB, bool Adds, class Sum, class T>
__device__ TDSL_INLINE void group_multiply_add(Sum* sums, const T* a, const T* b) {
  const uint64_t a_description = describe_operand(a), b_description = describe_operand(b);
  multiply_described<T, Columns, TransposedA, TransposedB, Adds>(sums, a_description, b_description);
#pragma unroll
  for (int part = 1; part < 4; ++part) {
    multiply_described<T, Columns, TransposedA, TransposedB, true>(
        sums, a_description + part * (TransposedA ? kAcrossLines : kAlongLine),
        b_description + part * (TransposedB ? kAcrossLines : kAlongLine));
  }
}

// The same for 16-bit operands, with the slab of `a` in each thread's 16 words from round_fragments().
template <int Columns, bool TransposedA, bool TransposedB, bool Adds, class T>
__device__ TDSL_INLINE void group_multiply_add(float* sums, const uint32_t* a, const T* b) {
  static_assert(!TransposedA && Adds && sizeof(T) == 2);
  const uint64_t b_description = describe_operand(b);
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    multiply_words<T, Columns, TransposedB>(sums, a + 4 * part,
                                            b_description + part * (TransposedB ? kAcrossLines : kAlongLine));
  }
}

// Rounds cells that are laid out as sums into the words of an operand `a`. It stays in program order, as a
// running product may still be reading the old words.
template <class T, int Cells>
__device__ TDSL_INLINE void round_fragments([[maybe_unused]] uint32_t* words,
                                            [[maybe_unused]] const float* cells) {
#pragma unroll
  for (int i = 0; i < Cells; i += 2) {
    if constexpr (std::is_same_v<T, bf16>) {
      TDSL_AMPERE_ASM("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(words[i / 2]) : "f"(cells[i + 1]),
                      "f"(cells[i]));
    } else {
      TDSL_AMPERE_ASM("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(words[i / 2]) : "f"(cells[i + 1]), "f"(cells[i]));
    }
  }
}

// A whole warpgroup gives registers back to its block, or waits for more.
template <int Count, bool Grows>
__device__ TDSL_INLINE void set_registers() {
  if constexpr (Grows) {
    TDSL_HOPPER_ASM("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(Count));
  } else {
    TDSL_HOPPER_ASM("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(Count));
  }
}

// Keeps the compiler from moving a use of the sums across this point.
template <int Count, class Sum>
__device__ TDSL_INLINE void pin_sums(Sum* sums) {
#pragma unroll
  for (int i = 0; i != Count; ++i) {
    if constexpr (std::is_same_v<Sum, float>) {
      asm volatile("" : "+f"(sums[i]) : : "memory");
    } else {
      asm volatile("" : "+r"(sums[i]) : : "memory");
    }
  }
}

template <int Count, class Sum>
__device__ TDSL_INLINE void begin_products(Sum* sums) {
  pin_sums<Count>(sums);
  TDSL_HOPPER_ASM("wgmma.fence.sync.aligned;" : : : "memory");
}

__device__ TDSL_INLINE void commit_products() {
  TDSL_HOPPER_ASM("wgmma.commit_group.sync.aligned;" : : : "memory");
}

// Until at most Pending committed groups are unfinished.
template <int Pending, int Count, class Sum>
__device__ TDSL_INLINE void wait_for_products(Sum* sums) {
  TDSL_HOPPER_ASM("wgmma.wait_group.sync.aligned %0;" : : "n"(Pending) : "memory");
  pin_sums<Count>(sums);
}

}  // namespace tdsl
