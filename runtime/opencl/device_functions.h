// The OpenCL C that comes before every generated program: what scalar.h, numbers.h and random.h are to C++.
// OpenCL C has no overloading, so a function's name ends with its operands' type.
#pragma once

namespace tdsl::opencl {

inline constexpr char kDeviceFunctions[] = R"opencl(
#define TDSL_FUNCTION static inline __attribute__((always_inline))

// A vector is an array. These repeat a statement for each `lane` of it.
#define TDSL_LANE(number, statement) { const int lane = number; statement; }
#define TDSL_LANES_FROM(first, statement) TDSL_LANE(first, statement) TDSL_LANE(first + 1, statement)
#define TDSL_EACH_OF_1(statement) { TDSL_LANE(0, statement) }
#define TDSL_EACH_OF_2(statement) { TDSL_LANES_FROM(0, statement) }
#define TDSL_EACH_OF_4(statement) { TDSL_EACH_OF_2(statement) TDSL_LANES_FROM(2, statement) }
#define TDSL_EACH_OF_8(statement) \
  { TDSL_EACH_OF_4(statement) TDSL_LANES_FROM(4, statement) TDSL_LANES_FROM(6, statement) }
#define TDSL_EACH_OF_16(statement)                                                           \
  { TDSL_EACH_OF_8(statement) TDSL_LANES_FROM(8, statement) TDSL_LANES_FROM(10, statement)   \
    TDSL_LANES_FROM(12, statement) TDSL_LANES_FROM(14, statement) }

// A vector that moves to or from memory in words of several lanes.
#define TDSL_WORDS(T, lanes, Word) union { T at[lanes]; Word word[lanes * sizeof(T) / sizeof(Word)]; }

// NVIDIA's assembler must not see a signed minimum or maximum of 32 bits or fewer: scalar.h says why.
TDSL_FUNCTION int tdsl_select(bool condition, int yes, int no) {
#ifdef __NV_CL_C_VERSION
  int chosen;
  asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; selp.b32 %0, %2, %3, p; }"
      : "=r"(chosen) : "r"((int)condition), "r"(yes), "r"(no));
  return chosen;
#else
  return condition ? yes : no;
#endif
}
#define TDSL_CHOOSE(condition, yes, no) \
  (sizeof(yes) == 4 ? tdsl_select(condition, yes, no) : (condition) ? (yes) : (no))

// Integers wrap. Division rounds down, and a divisor of 0 gives 0.

#define TDSL_INTEGER(T, Bits)                                                                  \
  TDSL_FUNCTION T tdsl_add_##T(T a, T b) { return (T)((Bits)a + (Bits)b); }                    \
  TDSL_FUNCTION T tdsl_sub_##T(T a, T b) { return (T)((Bits)a - (Bits)b); }                    \
  TDSL_FUNCTION T tdsl_mul_##T(T a, T b) { return (T)((Bits)a * (Bits)b); }                    \
  TDSL_FUNCTION T tdsl_neg_##T(T a) { return (T)(0 - (Bits)a); }                               \
  TDSL_FUNCTION T tdsl_min_##T(T a, T b) { return TDSL_CHOOSE(b < a, b, a); }                  \
  TDSL_FUNCTION T tdsl_max_##T(T a, T b) { return TDSL_CHOOSE(b > a, b, a); }                  \
  TDSL_FUNCTION T tdsl_abs_##T(T a) { return a < 0 ? tdsl_neg_##T(a) : a; }                    \
  TDSL_FUNCTION T tdsl_sign_##T(T a) { return (T)(a > 0) - (T)(a < 0); }                       \
  TDSL_FUNCTION T tdsl_shift_left_##T(T a, T count) {                                          \
    return (Bits)count < 8 * sizeof(T) ? (T)((Bits)a << count) : 0;                            \
  }                                                                                            \
  TDSL_FUNCTION T tdsl_shift_right_##T(T a, T count) {                                         \
    return (Bits)count < 8 * sizeof(T) ? a >> count : a < 0 ? (T)-1 : 0;                       \
  }                                                                                            \
  TDSL_FUNCTION T tdsl_mod_##T(T a, T b) {                                                     \
    if (b == 0 || (b < 0 && b == (T)-1)) return 0;                                             \
    const T rest = a % b;                                                                      \
    return (b > 0 ? rest < 0 : rest > 0) ? rest + b : rest;                                    \
  }                                                                                            \
  TDSL_FUNCTION T tdsl_floordiv_##T(T a, T b) {                                                \
    if (b == 0) return 0;                                                                      \
    if (b < 0 && b == (T)-1) return tdsl_neg_##T(a);                                           \
    const T rest = a % b;                                                                      \
    return a / b - (b > 0 ? rest < 0 : rest > 0);                                              \
  }

TDSL_INTEGER(int, uint)
TDSL_INTEGER(uint, uint)
TDSL_INTEGER(long, ulong)
TDSL_INTEGER(ulong, ulong)

#define TDSL_FLOAT(T)                                                                          \
  TDSL_FUNCTION T tdsl_add_##T(T a, T b) { return a + b; }                                     \
  TDSL_FUNCTION T tdsl_mul_##T(T a, T b) { return a * b; }                                     \
  TDSL_FUNCTION T tdsl_min_##T(T a, T b) { return b < a || b != b ? b : a; }                   \
  TDSL_FUNCTION T tdsl_max_##T(T a, T b) { return b > a || b != b ? b : a; }                   \
  TDSL_FUNCTION T tdsl_abs_##T(T a) { return fabs(a); }                                        \
  TDSL_FUNCTION T tdsl_round_##T(T a) { return rint(a); }                                      \
  TDSL_FUNCTION T tdsl_sign_##T(T a) { return a < 0 ? -1 : a > 0 ? 1 : a; }                    \
  TDSL_FUNCTION T tdsl_mod_##T(T a, T b) {                                                     \
    const T rest = fmod(a, b);                                                                 \
    if (rest == 0) return copysign(rest, b);                                                   \
    return (rest < 0) != (b < 0) ? rest + b : rest;                                            \
  }                                                                                            \
  /* floor(a / b) would be one too high where the division rounds up to a whole number. */     \
  TDSL_FUNCTION T tdsl_floordiv_##T(T a, T b) {                                                \
    if (b == 0) return a / b;                                                                  \
    const T rest = fmod(a, b);                                                                 \
    const T nearly = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));                    \
    if (nearly == 0) return copysign(nearly, a / b);                                           \
    const T below = floor(nearly);                                                             \
    return nearly - below > 0.5f ? below + 1 : below;                                          \
  }

TDSL_FLOAT(float)

TDSL_FUNCTION float tdsl_tf32_float(float x) {
  return x != x ? NAN : as_float((as_uint(x) + 0xfff + (as_uint(x) >> 13 & 1)) & ~0x1fffu);
}

// f16 and bf16 are held as their bits.

TDSL_FUNCTION float tdsl_from_bf16(ushort bits) { return as_float((uint)bits << 16); }

TDSL_FUNCTION ushort tdsl_to_bf16(float x) {
  return x != x ? 0x7fff : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}

TDSL_FUNCTION float tdsl_from_f16(ushort bits) {
  const uint magnitude = bits & 0x7fff;
  const uint normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
  return as_float((bits & 0x8000u) << 16 | (magnitude < 0x400 ? as_uint(magnitude * 0x1p-24f) : normal));
}

TDSL_FUNCTION ushort tdsl_to_f16(float x) {
  const uint magnitude = as_uint(x) & 0x7fffffff;
  const uint beyond = x != x ? 0x7e00 : 0x7c00;
  const uint subnormal = as_uint(as_float(magnitude) + 0.5f) - 0x3f000000;
  const uint normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  return (as_uint(x) >> 16 & 0x8000) |
         (magnitude >= 0x47800000 ? beyond : magnitude < 0x38800000 ? subnormal : normal);
}

// These round to the float whose last bit is set, so that rounding on to 16 bits is as if done at once.

TDSL_FUNCTION float tdsl_to_odd_ulong(ulong x) {
  const ulong dropped = (1UL << max(40 - (int)clz(x), 0)) - 1;
  return (float)((x | ((x & dropped) + dropped)) & ~dropped);
}

TDSL_FUNCTION float tdsl_to_odd_long(long x) {
  return x < 0 ? -tdsl_to_odd_ulong(0 - (ulong)x) : tdsl_to_odd_ulong(x);
}

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

TDSL_FLOAT(double)

TDSL_FUNCTION float tdsl_to_odd_double(double x) {
  const float nearest = (float)x;
  const double error = x < 0 ? nearest - x : x - nearest;
  return as_float(error < 0 ? (as_uint(nearest) - 1) | 1 : as_uint(nearest) | (error > 0));
}

// PoCL's overflow early, or give NaN, so the largest results are a product of two halves.
#define TDSL_IN_HALVES(name, is_large, power, scale)                                           \
  TDSL_FUNCTION double tdsl_##name##_double(double x) {                                        \
    if (!(is_large)) return name(x);                                                           \
    const double root = exp(power / 2);                                                        \
    return scale * root * root;                                                                \
  }
TDSL_IN_HALVES(exp, x > 709, x, 1)
TDSL_IN_HALVES(sinh, fabs(x) > 709, fabs(x), copysign(0.5, x))
TDSL_IN_HALVES(cosh, fabs(x) > 709, fabs(x), 0.5)

// As in scalar.h: NVIDIA's reflection cancels for small negative arguments.
TDSL_FUNCTION double tdsl_lgamma_double(double x) {
  if (!(x > -24 && x < -1) || x == floor(x)) return lgamma(x);
  double product = 1, error = 0;
  for (; x < 1; x += 1) {
    const double rounded = fma(product, x, 0.0);
    error = fma(error, x, fma(product, x, -rounded));
    product = rounded;
  }
  return lgamma(x) - error / product - log(fabs(product));
}

TDSL_FUNCTION float tdsl_lgamma_float(float x) { return (float)tdsl_lgamma_double(x); }
#else
TDSL_FUNCTION float tdsl_lgamma_float(float x) { return lgamma(x); }
#endif

// Random numbers, as runtime/random.h defines them, from four counters.

TDSL_FUNCTION uint4 tdsl_philox(ulong key, uint4 x) {
  uint key0 = (uint)key, key1 = key >> 32;
  for (int round = 0; round < 10; ++round) {
    const ulong first = 0xd2511f53UL * x.s0, second = 0xcd9e8d57UL * x.s2;
    x = (uint4)((uint)(second >> 32) ^ x.s1 ^ key0, (uint)second, (uint)(first >> 32) ^ x.s3 ^ key1, (uint)first);
    key0 += 0x9e3779b9;
    key1 += 0xbb67ae85;
  }
  return x;
}

TDSL_FUNCTION uint4 tdsl_draw(ulong seed, ulong a, ulong b, ulong c, ulong d) {
  const ulong4 counters = (ulong4)(d >> 2, c, b, a);
  uint4 block = convert_uint4(counters);
  if ((d >> 2 | c | b | a) >> 32 != 0) block ^= tdsl_philox(~seed, convert_uint4(counters >> 32));
  return tdsl_philox(seed, block);
}

TDSL_FUNCTION uint tdsl_pick(uint4 r, ulong w) { return w & 1 ? (w & 2 ? r.s3 : r.s1) : (w & 2 ? r.s2 : r.s0); }

TDSL_FUNCTION uint tdsl_random_bits_long(long seed, long a, long b, long c, long d) {
  return tdsl_pick(tdsl_draw(seed, a, b, c, d), d);
}

TDSL_FUNCTION float tdsl_uniform_long(long seed, long a, long b, long c, long d) {
  return (tdsl_random_bits_long(seed, a, b, c, d) >> 8) * 0x1p-24f;
}

TDSL_FUNCTION float tdsl_normal_long(long seed, long a, long b, long c, long d) {
  const uint4 r = tdsl_draw(seed, a, b, c, d);
  const float radius = sqrt(-2 * log(((tdsl_pick(r, d & 2) >> 8) + 1) * 0x1p-24f));
  const uint as_cosine = (tdsl_pick(r, d | 1) >> 8) - (d & 1 ? 1u << 22 : 0);
  const int folded = tdsl_abs_int((int)(as_cosine & 0xffffff) - (1 << 23)) - (1 << 22);
  return radius * sinpi(folded * 0x1p-23f);
}

// Updates that may meet in a cell: tdsl_add_to_global_float, and so on.

#define TDSL_BY_EXCHANGE(how, space, T, Bits, exchange)                                        \
  TDSL_FUNCTION void tdsl_##how##_to_##space##_##T(space T* to, T value) {                     \
    volatile space Bits* const cell = (volatile space Bits*)to;                                \
    for (Bits seen = *cell;;) {                                                                \
      const Bits next = as_##Bits(tdsl_##how##_##T(as_##T(seen), value));                      \
      const Bits found = next == seen ? seen : exchange(cell, seen, next);                     \
      if (found == seen) return;                                                               \
      seen = found;                                                                            \
    }                                                                                          \
  }
#define TDSL_BY_ADDITION(how, space, T, Bits, add)                                             \
  TDSL_FUNCTION void tdsl_##how##_to_##space##_##T(space T* to, T value) { add(to, value); }
#define TDSL_ATOMICS_OF(space, T, Bits, exchange, TDSL_SUM, sum)                               \
  TDSL_SUM(add, space, T, Bits, sum)                                                           \
  TDSL_BY_EXCHANGE(mul, space, T, Bits, exchange)                                              \
  TDSL_BY_EXCHANGE(min, space, T, Bits, exchange)                                              \
  TDSL_BY_EXCHANGE(max, space, T, Bits, exchange)
#define TDSL_ATOMICS(T, Bits, exchange, TDSL_SUM, sum)                                         \
  TDSL_ATOMICS_OF(global, T, Bits, exchange, TDSL_SUM, sum)                                    \
  TDSL_ATOMICS_OF(local, T, Bits, exchange, TDSL_SUM, sum)

TDSL_ATOMICS(int, uint, atomic_cmpxchg, TDSL_BY_ADDITION, atomic_add)
TDSL_ATOMICS(uint, uint, atomic_cmpxchg, TDSL_BY_ADDITION, atomic_add)
TDSL_ATOMICS(float, uint, atomic_cmpxchg, TDSL_BY_EXCHANGE, atomic_cmpxchg)
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
TDSL_ATOMICS(long, ulong, atom_cmpxchg, TDSL_BY_ADDITION, atom_add)
TDSL_ATOMICS(ulong, ulong, atom_cmpxchg, TDSL_BY_ADDITION, atom_add)
#ifdef cl_khr_fp64
TDSL_ATOMICS(double, ulong, atom_cmpxchg, TDSL_BY_EXCHANGE, atom_cmpxchg)
#endif
#endif

// Laid out as tdsl::Fault.
typedef struct {
  int happened, is_unsigned;
  long subscript, extent;
  ulong site;
} tdsl_fault;

TDSL_FUNCTION void tdsl_check(global tdsl_fault* fault, ulong site, bool ok, long subscript, bool is_unsigned,
                              long extent) {
  if (ok || atomic_xchg(&fault->happened, 1) != 0) return;
  fault->is_unsigned = is_unsigned;
  fault->subscript = subscript;
  fault->extent = extent;
  fault->site = site;
}
)opencl";

}  // namespace tdsl::opencl
