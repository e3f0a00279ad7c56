#include "compiler/loops/portable.h"

#include "compiler/loops/walk.h"

namespace tdslc::loops {

namespace {

bool needs_warps(const Statement& statement) {
  if (const auto* call = std::get_if<Call>(&statement))
    return call->function == Call::Function::ShuffleXor || call->function == Call::Function::ShuffleUp;
  return std::holds_alternative<Matrix>(statement);
}

int64_t count_shared_bytes(const Kernel& kernel) {
  int64_t bytes = 0;
  for (const int number : interface_of(kernel).memories) {
    const Memory& memory = kernel.memories[number];
    if (memory.space == Memory::Space::Shared) bytes += *memory.count.constant() * bytes_of(memory.type);
  }
  return bytes;
}

}  // namespace

bool is_portable(const Kernel& kernel) {
  bool has_warps = false;
  for_each_statement(kernel.body,
                     [&](const Statement& statement, const Parts&) { has_warps |= needs_warps(statement); });
  return !has_warps && kernel.max_threads <= kPortableThreads &&
         count_shared_bytes(kernel) <= kPortableSharedBytes;
}

}  // namespace tdslc::loops
