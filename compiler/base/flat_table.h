// A hash table in one array, for the compiler's hottest look-ups. Those of std::unordered_set follow three
// pointers and divide, and each insertion allocates.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace tdslc {

// The caller gives each entry's hash, whose low bits must be well mixed. Nothing is ever erased.
template <typename Entry>
class FlatTable {
 public:
  // Null if there is none. The pointer holds until the next add().
  template <typename Test>
  const Entry* find(size_t hash, const Test& is_wanted) const {
    if (slots_.empty()) return nullptr;
    hash |= kUsed;
    for (size_t at = wrapped(hash); slots_[at].hash != 0; at = wrapped(at + 1)) {
      if (slots_[at].hash == hash && is_wanted(slots_[at].entry)) return &slots_[at].entry;
    }
    return nullptr;
  }

  void add(size_t hash, Entry entry) {
    if (2 * ++count_ > slots_.size()) {
      std::vector<Slot> old(slots_.empty() ? 32 : 2 * slots_.size());
      old.swap(slots_);
      for (Slot& slot : old) {
        if (slot.hash != 0) place(std::move(slot));
      }
    }
    place({hash | kUsed, std::move(entry)});
  }

 private:
  struct Slot {
    size_t hash = 0;
    Entry entry{};
  };
  static constexpr size_t kUsed = ~(~size_t{0} >> 1);

  size_t wrapped(size_t at) const { return at & (slots_.size() - 1); }

  void place(Slot slot) {
    size_t at = wrapped(slot.hash);
    while (slots_[at].hash != 0) at = wrapped(at + 1);
    slots_[at] = std::move(slot);
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace tdslc
