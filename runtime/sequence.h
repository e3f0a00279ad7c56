// Sequences of integers that are known at compile time, such as fixed shapes and permutations. A sequence's
// values are in its type, and the operations are those of the language's `seq`.
#pragma once

#include <cstdint>
#include <cstdio>
#include <iosfwd>
#include <type_traits>
#include <utility>

#include "runtime/numbers.h"

namespace tdsl {

template <int64_t... Values>
struct Sequence {
  TDSL_HOST_DEVICE static constexpr int size() { return sizeof...(Values); }

  // `position` may be known only at run time. It is not checked.
  TDSL_HOST_DEVICE static constexpr int64_t at(int64_t position) {
    const int64_t values[] = {Values..., 0};
    return values[position];
  }
  TDSL_HOST_DEVICE constexpr int64_t operator[](int64_t position) const { return at(position); }

  // The first position that holds `value`, or -1.
  TDSL_HOST_DEVICE static constexpr int find(int64_t value) {
    for (int position = 0; position < size(); ++position) {
      if (at(position) == value) return position;
    }
    return -1;
  }

  TDSL_HOST_DEVICE static constexpr bool is_permutation() {
    for (int value = 0; value < size(); ++value) {
      if (find(value) < 0) return false;
    }
    return true;
  }
};

namespace detail {

template <int64_t... Positions>
TDSL_HOST_DEVICE constexpr Sequence<Positions...> positions(std::integer_sequence<int64_t, Positions...>) {
  return {};
}

}  // namespace detail

// 0 to Count - 1.
template <int Count>
using Positions = decltype(detail::positions(std::make_integer_sequence<int64_t, Count>{}));

template <int64_t... A, int64_t... B>
TDSL_HOST_DEVICE constexpr bool operator==(Sequence<A...>, Sequence<B...>) {
  return std::is_same_v<Sequence<A...>, Sequence<B...>>;
}

template <int64_t... A, int64_t... B>
TDSL_HOST_DEVICE constexpr bool operator!=(Sequence<A...> a, Sequence<B...> b) {
  return !(a == b);
}

template <int64_t... Values>
TDSL_HOST_DEVICE constexpr int len(Sequence<Values...>) {
  return sizeof...(Values);
}

template <int64_t First, int64_t... Rest>
TDSL_HOST_DEVICE constexpr int64_t front(Sequence<First, Rest...>) {
  return First;
}

template <int64_t First, int64_t... Rest>
TDSL_HOST_DEVICE constexpr int64_t back(Sequence<First, Rest...> sequence) {
  return sequence[sizeof...(Rest)];
}

template <int64_t Value, int64_t... Values>
TDSL_HOST_DEVICE constexpr Sequence<Value, Values...> push_front(Sequence<Values...>) {
  return {};
}

template <int64_t Value, int64_t... Values>
TDSL_HOST_DEVICE constexpr Sequence<Values..., Value> push_back(Sequence<Values...>) {
  return {};
}

// The values at the given positions, which may repeat.
template <int64_t... Values, int64_t... At>
TDSL_HOST_DEVICE constexpr auto extract(Sequence<Values...>, Sequence<At...>) {
  static_assert(((At >= 0 && At < Sequence<Values...>::size()) && ...), "a position is out of range");
  return Sequence<Sequence<Values...>::at(At)...>{};
}

template <int64_t First, int64_t... Rest>
TDSL_HOST_DEVICE constexpr Sequence<Rest...> pop_front(Sequence<First, Rest...>) {
  return {};
}

template <int64_t First, int64_t... Rest>
TDSL_HOST_DEVICE constexpr auto pop_back(Sequence<First, Rest...> sequence) {
  return extract(sequence, Positions<sizeof...(Rest)>{});
}

// `function` is a constexpr function object without state, such as a lambda that captures nothing.
template <int64_t... Values, class Function>
TDSL_HOST_DEVICE constexpr auto transform(Sequence<Values...>, [[maybe_unused]] Function function) {
  return Sequence<function(Values)...>{};
}

namespace detail {

template <int64_t... At>
TDSL_HOST_DEVICE constexpr auto mirrored(Sequence<At...>) {
  return Sequence<(Sequence<At...>::size() - 1 - At)...>{};
}

template <class Map, int64_t... At>
TDSL_HOST_DEVICE constexpr auto inverse(Sequence<At...>) {
  return Sequence<Map::find(At)...>{};
}

template <int64_t Position, int64_t Value, int64_t... Values, int64_t... At>
TDSL_HOST_DEVICE constexpr auto modified(Sequence<Values...>, Sequence<At...>) {
  return Sequence<(At == Position ? Value : Values)...>{};
}

}  // namespace detail

template <int64_t... Values>
TDSL_HOST_DEVICE constexpr auto reversed(Sequence<Values...> sequence) {
  return extract(sequence, detail::mirrored(Positions<sizeof...(Values)>{}));
}

template <int64_t Position, int64_t Value, int64_t... Values>
TDSL_HOST_DEVICE constexpr auto modify(Sequence<Values...> sequence) {
  static_assert(Position >= 0 && Position < Sequence<Values...>::size(), "the position is out of range");
  return detail::modified<Position, Value>(sequence, Positions<sizeof...(Values)>{});
}

// The result's value k is the sequence's value map[k].
template <int64_t... Values, int64_t... Map>
TDSL_HOST_DEVICE constexpr auto reorder_new_to_old(Sequence<Values...> sequence, Sequence<Map...> map) {
  static_assert(sizeof...(Map) == sizeof...(Values) && Sequence<Map...>::is_permutation(),
                "the map is no permutation of the sequence's positions");
  return extract(sequence, map);
}

// The sequence's value k is the result's value map[k].
template <int64_t... Values, int64_t... Map>
TDSL_HOST_DEVICE constexpr auto reorder_old_to_new(Sequence<Values...> sequence, Sequence<Map...>) {
  return reorder_new_to_old(sequence, detail::inverse<Sequence<Map...>>(Positions<sizeof...(Map)>{}));
}

// "[2, 0, 1]", to standard output.
template <int64_t... Values>
TDSL_HOST_DEVICE void print(Sequence<Values...> sequence) {
  printf("[");
  for (int at = 0; at < len(sequence); ++at) {
    printf("%s%lld", at > 0 ? ", " : "", static_cast<long long>(sequence[at]));
  }
  printf("]");
}

// The same, to a standard stream.
template <class Char, int64_t... Values>
std::basic_ostream<Char>& operator<<(std::basic_ostream<Char>& stream, Sequence<Values...> sequence) {
  stream << '[';
  for (int at = 0; at < len(sequence); ++at) stream << (at > 0 ? ", " : "") << sequence[at];
  stream << ']';
  return stream;
}

}  // namespace tdsl
