#include "compiler/emit/overlap.h"

#include <algorithm>

namespace tdslc::emit {
namespace {

bool is_loop(const loops::Step& step) { return std::holds_alternative<loops::Loop>(step); }

// Such a loop is a node of a graph, and no kernel can overlap with it.
bool has_loop_ended_by_device(const loops::Steps& steps) {
  return std::ranges::any_of(steps, [](const loops::Step& step) {
    const auto* loop = std::get_if<loops::Loop>(&step);
    return loop != nullptr && (loop->flag || has_loop_ended_by_device(loop->body));
  });
}

}  // namespace

bool is_input(const loops::Program& program, const loops::Memory& memory) {
  return program.buffers[memory.buffer].kind == plan::Buffer::Kind::Input;
}

bool overlaps_launches(const loops::Program& program) {
  return program.target == Target::Cuda && std::ranges::any_of(program.steps, is_loop) &&
         !has_loop_ended_by_device(program.steps);
}

}  // namespace tdslc::emit
