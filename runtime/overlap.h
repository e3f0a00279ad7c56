// Whether two views share a byte. Views that only interleave, such as two halves of a matrix, do not.
#pragma once

#include <cstdint>

#include "runtime/view.h"

namespace tdsl {

// The memory that a view touches. It refers to the view.
struct Footprint {
  template <class T, int Rank>
  Footprint(const char* argument, const View<T, Rank>& view)
      : name(argument),
        is_written(!std::is_const_v<T>),
        rank(Rank),
        element(sizeof(T)),
        extents(view.extents().data()),
        strides(view.strides().data()),
        begin(reinterpret_cast<intptr_t>(view.data())),
        end(begin + element) {
    for (int axis = 0; axis < Rank; ++axis) {
      if (extents[axis] == 0) {
        end = begin;
        return;
      }
      (strides[axis] < 0 ? begin : end) += (extents[axis] - 1) * strides[axis] * element;
    }
  }

  bool is_empty() const { return begin == end; }
  int64_t step(int axis) const { return (strides[axis] < 0 ? -strides[axis] : strides[axis]) * element; }

  const char* name;
  bool is_written;
  int rank;
  int64_t element;  // bytes
  const int64_t* extents;
  const int64_t* strides;
  int64_t begin, end;  // addresses
};

namespace detail {

// Decides whether a distance is a sum of steps, each taken up to its count of times.
class StepSearch {
 public:
  void add(int64_t step, int64_t most) {
    if (step == 0 || most == 0) return;
    int place = 0;
    while (place < count_ && terms_[place].step > step) ++place;
    if (place == count_ || terms_[place].step != step) {
      for (int k = count_++; k > place; --k) terms_[k] = terms_[k - 1];
      terms_[place] = {step, 0};
    }
    terms_[place].most += most;
  }

  // Says yes, too, when the search grows too long, which takes strides that no slicing gives.
  bool reaches(int64_t distance, int first = 0) {
    if (first == count_) return distance == 0;
    int64_t later = 0;
    for (int k = first + 1; k < count_; ++k) later += terms_[k].step * terms_[k].most;
    const Term& term = terms_[first];
    const int64_t most = distance / term.step < term.most ? distance / term.step : term.most;
    for (int64_t times = most; times >= 0 && distance - times * term.step <= later; --times) {
      if (--budget_ < 0 || reaches(distance - times * term.step, first + 1)) return true;
    }
    return false;
  }

 private:
  struct Term {
    int64_t step, most;
  };
  Term terms_[2 * 16 + 1] = {};  // two views of the highest rank, and their elements' bytes
  int count_ = 0;
  int budget_ = 1 << 16;
};

// Counts up from the first byte of one view, and down from the last byte of the other.
__attribute__((cold, noinline)) inline bool share_a_byte(const Footprint& a, const Footprint& b) {
  StepSearch search;
  search.add(1, a.element + b.element - 2);
  for (int axis = 0; axis < a.rank; ++axis) search.add(a.step(axis), a.extents[axis] - 1);
  for (int axis = 0; axis < b.rank; ++axis) search.add(b.step(axis), b.extents[axis] - 1);
  return search.reaches(b.end - 1 - a.begin);
}

}  // namespace detail

inline bool overlap(const Footprint& a, const Footprint& b) {
  return !a.is_empty() && !b.is_empty() && a.begin < b.end && b.begin < a.end && detail::share_a_byte(a, b);
}

// True unless each axis steps over all that the axes with smaller steps span.
inline bool overlaps_itself(const Footprint& view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    int64_t span = view.element;
    for (int other = 0; other < view.rank; ++other) {
      if (other != axis && view.step(other) <= view.step(axis))
        span += view.step(other) * (view.extents[other] - 1);
    }
    if (view.extents[axis] > 1 && view.step(axis) < span) return true;
  }
  return false;
}

}  // namespace tdsl
