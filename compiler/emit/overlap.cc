#include "compiler/emit/overlap.h"

#include <algorithm>
#include <set>

#include "compiler/loops/builder.h"
#include "compiler/loops/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::emit {
namespace {

// Later blocks start only when the wait is over.
constexpr int64_t kMostEarlyBlocks = 2048;

bool is_loop(const loops::Step& step) { return std::holds_alternative<loops::Loop>(step); }

// Such a loop is a node of a graph, and no kernel can overlap with it.
bool has_loop_ended_by_device(const loops::Steps& steps) {
  return std::ranges::any_of(steps, [](const loops::Step& step) {
    const auto* loop = std::get_if<loops::Loop>(&step);
    return loop != nullptr && (loop->flag || has_loop_ended_by_device(loop->body));
  });
}

// Cuts a kernel down to the addresses that need no loaded value, in the first round of each loop.
class Slicer {
 public:
  Slicer(const loops::Program& program, const loops::Kernel& kernel) : program_(program), kernel_(kernel) {
    for (const loops::Uniform& uniform : kernel.uniforms) known_variables_.insert(uniform.variable);
  }

  loops::Block slice(loops::Block block) {
    loops::Block kept;
    for (loops::Statement& statement : block) {
      const loops::Parts parts = parts_of(statement);
      if (!is_known(parts)) {
        if (parts.defined_index) unknown_indices_.insert(*parts.defined_index);
      } else if (const auto* let = std::get_if<loops::Let>(&statement)) {
        if (kernel_.variables[let->variable].is_mutable) continue;
        known_variables_.insert(let->variable);
        kept.push_back(statement);
      } else if (std::holds_alternative<loops::LetIndex>(statement)) {
        kept.push_back(statement);
      } else if (const auto* load = std::get_if<loops::Load>(&statement)) {
        if (reads_argument(load->from)) kept.push_back(prefetch_of(load->from));
      } else if (auto* branch = std::get_if<loops::If>(&statement)) {
        kept.emplace_back(
            loops::If{branch->condition, slice(std::move(branch->yes)), slice(std::move(branch->no))});
      } else if (auto* loop = std::get_if<loops::For>(&statement)) {
        loop->end = sym::min(loop->end, loop->begin + 1);
        loop->body = slice(std::move(loop->body));
        kept.push_back(statement);
      }
    }
    return kept;
  }

 private:
  bool is_known(const loops::Parts& parts) const {
    std::set<sym::Expr> indices;
    add_variables(parts, indices);
    std::vector<tensor::Value> values;
    for (const tensor::Value* value : parts.values) values.push_back(*value);
    const auto is_unknown = [&](tensor::Value node) {
      return node.op() == tensor::Op::Variable && !known_variables_.contains(node.id());
    };
    return std::ranges::none_of(indices, [&](sym::Expr index) { return unknown_indices_.contains(index); }) &&
           std::ranges::none_of(tensor::postorder(values), is_unknown);
  }

  // The level 2 cache is coherent, so an `inout` may be fetched while it is written. Scratch is there
  // already.
  bool reads_argument(const loops::Access& access) const {
    const loops::Memory& memory = kernel_.memories[access.memory];
    return memory.space == loops::Memory::Space::Global &&
           program_.buffers[memory.buffer].kind != plan::Buffer::Kind::Scratch &&
           (access.is_whole || !access.is_vector);
  }

  static loops::Statement prefetch_of(const loops::Access& access) {
    const loops::Prefetch prefetch{{.memory = access.memory, .offset = access.offset}};
    if (access.condition.is(1)) return prefetch;
    return loops::If{access.condition, {prefetch}, {}};
  }

  const loops::Program& program_;
  const loops::Kernel& kernel_;
  std::set<int> known_variables_;
  std::set<sym::Expr> unknown_indices_;
};

}  // namespace

bool is_input(const loops::Program& program, const loops::Memory& memory) {
  return program.buffers[memory.buffer].kind == plan::Buffer::Kind::Input;
}

loops::Block prefetches_of(const loops::Program& program, const loops::Kernel& kernel) {
  loops::Kernel early = kernel;
  early.body = {
      loops::If{loops::less(kernel.block, kMostEarlyBlocks), Slicer(program, kernel).slice(kernel.body), {}}};
  tidy(early);
  return early.body;
}

bool overlaps_launches(const loops::Program& program) {
  return program.target == Target::Cuda && std::ranges::any_of(program.steps, is_loop) &&
         !has_loop_ended_by_device(program.steps);
}

}  // namespace tdslc::emit
