#include "compiler/simulate/region.h"

#include <cstring>

#include "compiler/simulate/warp.h"

namespace tdslc::simulate {

Storage::Storage(size_t bytes) : pages_(bytes / sizeof(Page) + 1) { poison(); }

void Storage::poison() {
  for (Page& page : pages_) {
    for (size_t at = 0; at < sizeof page; at += sizeof kPoison)
      std::memcpy(page.bytes + at, &kPoison, sizeof kPoison);
  }
}

bool is_poisoned(const std::byte* first, const std::byte* last) {
  for (; first != last; ++first) {
    const uintptr_t place = reinterpret_cast<uintptr_t>(first) % sizeof kPoison;
    if (*first != static_cast<std::byte>(kPoison >> (8 * place))) return false;
  }
  return true;
}

}  // namespace tdslc::simulate
