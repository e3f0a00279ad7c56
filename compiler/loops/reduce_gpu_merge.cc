// Merges of states that shuffles cannot do: of vectors across a block, and among a cluster's blocks.
#include <algorithm>

#include "compiler/loops/accumulator.h"
#include "compiler/loops/reduce_gpu.h"

namespace tdslc::loops::gpu {

using tensor::index;

Values merge_across(Builder& builder, const tensor::Reducer& reducer, const Values& states, sym::Expr width,
                    sym::Expr threads, int64_t most_threads) {
  if (width == threads) return states;
  const sym::Expr thread = builder.thread();
  const int64_t most = threads.constant().value_or(most_threads);
  const bool is_vector = std::ranges::any_of(states, [&](Value state) { return builder.is_vector(state); });
  std::vector<int> slots;
  for (const Value state : states) {
    slots.push_back(builder.allocate(Memory::Space::Shared, reducer.name + "_of_thread", state.type(),
                                     most * (is_vector ? builder.lanes() : 1)));
  }
  const auto slot_of = [&](size_t state, sym::Expr owner) {
    return builder.access(slots[state], is_vector ? owner * builder.lanes() + builder.lane() : owner);
  };
  const auto load = [&](sym::Expr owner) {
    Values loaded;
    for (size_t state = 0; state < slots.size(); ++state)
      loaded.push_back(builder.load(slot_of(state, owner)));
    return loaded;
  };
  const auto store = [&](const Values& own) {
    for (size_t state = 0; state < slots.size(); ++state) builder.store(slot_of(state, thread), own[state]);
  };
  // The first `count` threads each merge the states of every so many threads below `end`.
  const auto gather = [&](sym::Expr count, sym::Expr end) {
    builder.branch(less(thread, count), [&] {
      Accumulator share(builder, reducer, is_vector);
      builder.loop("other", 0, end, count, [&](sym::Expr other) { share.add(load(thread + other)); });
      store(share.get());
    });
    builder.emit(Barrier{});
  };
  store(states);
  builder.emit(Barrier{});
  constexpr int64_t kFanIn = 8;
  const sym::Expr middle = builder.let("middle", sym::min(width * kFanIn, threads));
  builder.branch(less(middle, threads), [&] { gather(middle, threads); });
  gather(width, middle);
  return load(builder.let("column", tensor::apply(tensor::Op::And, {index(thread), index(width - 1)})));
}

Values merge_cluster(Builder& builder, const tensor::Reducer& reducer, const Values& states, int64_t blocks) {
  std::vector<int> slots;
  for (const Value state : states) {
    slots.push_back(
        builder.allocate(Memory::Space::Shared, reducer.name + "_of_block", state.type(), blocks));
    builder.emit(Matrix{.op = Matrix::Op::ShareWithCluster,
                        .arguments = {builder.evaluate(state)},
                        .writes = {{slots.back(), 0}},
                        .options = {static_cast<int>(blocks)}});
  }
  builder.emit(Matrix{.op = Matrix::Op::SyncCluster});
  Accumulator all(builder, reducer, false);
  builder.unrolled("rank", blocks, [&](sym::Expr rank) {
    Values loaded;
    for (const int slot : slots) loaded.push_back(builder.load(builder.access(slot, rank)));
    all.add(loaded);
  });
  return all.get();
}

}  // namespace tdslc::loops::gpu
