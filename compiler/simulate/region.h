// Memory that a kernel can reach, with a record of who last used each element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/base/type.h"

namespace tdslc::simulate {

// When an access was made, and by which thread of its block. Time 0 is never.
struct Stamp {
  uint64_t time : 52 = 0;
  uint64_t is_atomic : 1 = 0;
  uint64_t is_in_flight : 1 = 0;  // an asynchronous write that has not landed
  uint64_t thread : 10 = 0;
};

// Two readers are enough: whoever writes next differs from one of them.
struct History {
  Stamp write, read, other_read;
};

struct Region {
  std::string name;
  Type type = Type::F32;
  int64_t element_bytes = 4;
  std::byte* origin = nullptr;  // of offset 0
  int64_t begin = 0, end = 0;   // the offsets that exist
  bool is_shared = false;
  bool may_collide = false;      // is overwritten through data, so that stores may meet and any one wins
  History* histories = nullptr;  // from offset `begin`; none if the kernel only reads

  std::byte* at(int64_t offset) const { return origin + offset * element_bytes; }
};

// Poisoned bytes at an address that is a multiple of 1024.
class Storage {
 public:
  explicit Storage(size_t bytes = 0);
  std::byte* data() { return pages_.data()->bytes; }
  void poison();

 private:
  struct alignas(1024) Page {
    std::byte bytes[1024];
  };
  std::vector<Page> pages_;
};

// Whether the bytes of a Storage are as poison() left them.
bool is_poisoned(const std::byte* first, const std::byte* last);

}  // namespace tdslc::simulate
