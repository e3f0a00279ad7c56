// How the threads share a contraction on a CPU, and how large their blocks are.
//
// All threads' blocks together take no more memory than the operands do. So with more threads the blocks
// shrink, and threads that could not have even the smallest stay idle.
#include <algorithm>
#include <map>
#include <set>

#include "compiler/loops/contract_cpu.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using sym::ceildiv;
using sym::Expr;
using sym::floordiv;

// A thread holds the states of a block of results at once. Each side is packed again for each block, so the
// share of packing falls as these grow.
constexpr int64_t kBlockRows = 1056;
constexpr int64_t kBlockSlabs = 4;
constexpr int64_t kRowsWorthASlab = 288;  // a block that is any lower had better be narrower
constexpr int64_t kFewestBlockStrips = 8;
constexpr int64_t kMostTurns = 8;
constexpr int64_t kMostLanes = 16;

Expr clamped(Expr value, Expr least, Expr most) { return sym::max(least, sym::min(value, most)); }

// The bytes of the tensors that a side reads. One that is gathered, or made from lesser tensors, counts as
// the matrices that it stands for.
Expr bytes_of_side(VariantBuilder& variant, const plan::Contraction& roles, const Values& side,
                   const Axes& own) {
  Expr as_matrices = 0, as_stored = 0;
  for (const Value value : side)
    as_matrices = as_matrices + count_points(roles.batch) * count_points(own) * count_points(roles.k) *
                                    bytes_of(value.type());
  const Value largest = largest_read(side);
  const auto is_read = [&](const plan::Axis& axis) { return axis.extent == 1 || largest.uses(axis.index); };
  if (!largest || !plain_offset(variant, largest.id(), largest.subscripts()) ||
      !std::ranges::all_of(own, is_read) || !std::ranges::all_of(roles.k, is_read)) {
    return as_matrices;
  }
  std::set<tensor::TensorId> counted;
  for (const Value node : tensor::postorder(side, &Value::has_reads)) {
    if (node.op() != tensor::Op::Read || !counted.insert(node.id()).second) continue;
    as_stored = as_stored + sym::product(variant.program().plan.function.tensors[node.id()].shape) *
                                bytes_of(node.type());
  }
  return sym::min(as_matrices, as_stored);
}

// Values of one kind need a memory each, which they share with those of the other kinds.
using ArenaKey = std::pair<Type, int>;

std::vector<ArenaKey> keys_of(const Values& values) {
  std::map<Type, int> counts;
  std::vector<ArenaKey> keys;
  for (const Value value : values) keys.emplace_back(value.type(), counts[value.type()]++);
  return keys;
}

// Sizes are counts of elements in each of a worker's memories.
class Sharer {
 public:
  Sharer(Builder& builder, CpuBlocking& blocking, Expr pieces)
      : builder_(builder),
        variant_(builder.variant()),
        blocking_(blocking),
        roles_(blocking.roles),
        pieces_(pieces) {
    for (const Values& values : {roles_.a, roles_.b, states_of(roles_)}) {
      for (const ArenaKey& key : keys_of(values)) arenas_[key] = 0;
    }
  }

  CpuShares share() {
    measure();
    seat_workers();
    size_columns(size_groups());
    size_rows();
    count_tasks();
    lay_out();
    return shares_;
  }

 private:
  // The variant assumes that no axis is empty.
  Expr define(const std::string& name, Expr value) { return variant_.define(name, value, true); }

  void measure() {
    batches_ = define("batches", count_points(roles_.batch));
    shares_.rows = define("rows", count_points(roles_.m));
    shares_.steps = define("steps", count_points(roles_.k));
    blocking_.run_vectors = define("run_vectors", ceildiv(roles_.n.back().extent, blocking_.lanes));
    shares_.columns = define("columns", count_points(without_last(roles_.n)) * blocking_.run_vectors);
    shares_.strips = define("strips", ceildiv(shares_.rows, blocking_.strip_rows));
    // Blocks of whole vectors are packed without masks.
    const Expr piece_steps = ceildiv(shares_.steps, pieces_);
    shares_.depth =
        define("depth", sym::min(piece_steps, even_part(piece_steps, blocking_.most_depth, kMostLanes)));
    // One more step keeps panels from sharing their sets in the cache.
    blocking_.panel_stride =
        define("panel_stride", (sym::min(shares_.steps, blocking_.most_depth) + 1) * blocking_.panel_width());
    // With one block of steps, a strip's states are not needed again.
    shares_.keeps_states =
        define("keeps_states", sym::min(floordiv(shares_.steps, blocking_.most_depth + 1), 1));
  }

  // A group of a, and its staging.
  Expr group_size(Expr rows) const { return rows * blocking_.a_stride + a_staging_size(blocking_, rows); }
  // A panel of b, and its states in the lowest block.
  Expr panel_size() const {
    return blocking_.panel_stride + kFewestBlockStrips * blocking_.strip_rows * blocking_.panel_width();
  }
  Expr fewest_panels() const { return floordiv(2 * kMostLanes, blocking_.panel_width()); }
  Expr fewest_group_rows() const {
    if (blocking_.packs_a_by_step()) return blocking_.group_rows;
    return (blocking_.a_runs_along_k ? 1 : 2) * blocking_.strip_rows;
  }

  void seat_workers() {
    int64_t element_bytes = 0;
    for (const auto& [key, memory] : arenas_) element_bytes += bytes_of(key.first);
    const Expr bytes = bytes_of_side(variant_, roles_, roles_.a, roles_.m) +
                       bytes_of_side(variant_, roles_, roles_.b, roles_.n);
    // Tiny tiles would leave tests with one thread and one shape of block.
    const Expr budget = define("budget", floordiv(bytes, element_bytes) * variant_.tile(1, 4));
    const Expr least = define("least", b_staging_size(blocking_) + group_size(fewest_group_rows()) +
                                           fewest_panels() * panel_size());
    const Expr work = batches_ * shares_.rows * shares_.columns * blocking_.lanes * shares_.steps;
    const Expr useful =
        sym::min(variant_.program().processors, ceildiv(work, variant_.tile(kStepsWorthAThread, 1)));
    shares_.workers = define("workers", clamped(floordiv(budget, least), 1, useful));
    room_ = define("room", sym::max(least, floordiv(budget, shares_.workers)));
    spare_ = define("spare", room_ - least);
  }

  // Gives the room that is left for b and the block's rows.
  Expr size_groups() {
    const Expr strip = blocking_.strip_rows;
    const Expr more = floordiv(spare_, 8 * (group_size(strip) - group_size(0))) * strip;
    blocking_.group_height =
        blocking_.packs_a_by_step()
            ? blocking_.group_rows
            : define("group_height", sym::min(fewest_group_rows() + more, blocking_.group_rows));
    return room_ - b_staging_size(blocking_) - group_size(blocking_.group_height);
  }

  void size_columns(Expr room) {
    const Expr columns = shares_.columns, width = blocking_.panel_vectors;
    const Expr panels = fewest_panels() + floordiv(3 * spare_, 4 * panel_size());
    const Expr slab =
        define("slab", sym::min(sym::min(panels, ceildiv(columns, width)) * width, blocking_.slab_vectors));
    b_size_ = define("b_size", floordiv(slab, width) * blocking_.panel_stride);
    spare_ = define("spare", room - b_size_);
    const Expr slab_size = variant_.tile(kRowsWorthASlab, 15) *
                           (shares_.keeps_states * slab * blocking_.lanes + blocking_.a_stride);
    const Expr affordable =
        define("affordable", clamped(floordiv(spare_, slab_size), 1, variant_.tile(kBlockSlabs, 2)));
    // Where a is kept and states are not, further slabs take no room.
    const Expr most_slabs = affordable * (1 + 3 * (1 - shares_.keeps_states) * sym::min(affordable - 1, 1));

    // Threads that share a batch element split its columns too, so that each one's part is about square.
    const Expr sharers = define("sharers", ceildiv(shares_.workers, batches_ * pieces_));
    const Expr wanted =
        sym::min(sharers, ceildiv(columns * blocking_.lanes * ceildiv(sharers, 4), shares_.rows));
    const Expr widest = define("widest", sym::min(ceildiv(columns, wanted), most_slabs * slab));
    shares_.band_columns = define("band_columns", even_part(columns, widest, width));
    shares_.bands = define("bands", ceildiv(columns, shares_.band_columns));
    shares_.slab_columns = define("slab_columns", even_part(shares_.band_columns, slab, width));
    slabs_ = define("slabs", ceildiv(shares_.band_columns, shares_.slab_columns));
    // With one slab, a group of a is not needed again.
    shares_.keeps_a = define("keeps_a", sym::min(slabs_ - 1, 1));
  }

  void size_rows() {
    const Expr strip = blocking_.strip_rows;
    shares_.strip_states = define("strip_states", shares_.slab_columns * blocking_.lanes * strip);
    const Expr kept =
        shares_.keeps_a * strip * blocking_.a_stride + shares_.keeps_states * slabs_ * shares_.strip_states;
    const Expr affordable = floordiv(spare_ - shares_.strip_states, sym::max(kept, 1));
    const Expr wanted = sym::min(shares_.strips, floordiv(variant_.tile(kBlockRows, 30), strip));
    shares_.block_strips = define("block_strips", sym::min(affordable, wanted));
  }

  void count_tasks() {
    const Expr processors = variant_.program().processors;
    shares_.units = define("units", batches_ * pieces_ * shares_.bands * shares_.strips);
    // Each turn packs b again. A thread's blocks are found by its number, so all threads must have some.
    const Expr strips =
        define("own_strips", floordiv(shares_.workers, processors) * floordiv(shares_.units, processors));
    const Expr turns =
        1 + sym::min(floordiv(strips, variant_.tile(64, 4)), 1) + floordiv(strips, variant_.tile(170, 12));
    shares_.turns = define("turns", sym::min(turns, kMostTurns));
    shares_.takers = define("takers", sym::min(shares_.workers, shares_.units));
  }

  // The query for scratch spells its size out in full, so that has a simple bound of its own.
  Expr most_size() const {
    const Expr slab = blocking_.slab_vectors;
    const Expr vectors = sym::min(shares_.columns + 2 * kBlockSlabs, kBlockSlabs * slab);
    const Expr rows = sym::min(shares_.rows, kBlockRows) + 2 * blocking_.strip_rows;
    return b_staging_size(blocking_) + group_size(blocking_.group_rows) +
           ceildiv(sym::min(shares_.columns, slab), blocking_.panel_vectors) * blocking_.panel_stride +
           rows * (blocking_.a_stride + vectors * blocking_.lanes);
  }

  void lay_out() {
    shares_.worker_size =
        define("worker_size", ceildiv(sym::min(room_, most_size()), kCacheLine) * kCacheLine);
    for (auto& [key, memory] : arenas_)
      memory =
          builder_.memory_of(variant_.temporary("blocks", key.first, {shares_.workers, shares_.worker_size}));
    Expr end = 0;
    const auto place = [&](const std::string& name, const Values& values, Expr size) {
      Planes planes = {{}, define(name, end)};
      for (const ArenaKey& key : keys_of(values)) planes.memories.push_back(arenas_.at(key));
      end = planes.offset + size;
      return planes;
    };
    const Expr kept_rows = shares_.keeps_a * shares_.block_strips * blocking_.strip_rows;
    shares_.b = place("packed_b", roles_.b, b_size_);
    shares_.b_staging = place("turned_b", roles_.b, b_staging_size(blocking_));
    shares_.a_staging = place("turned_a", roles_.a, a_staging_size(blocking_, blocking_.group_height));
    shares_.a = place("packed_a", roles_.a, (blocking_.group_height + kept_rows) * blocking_.a_stride);
    shares_.states = place("states", states_of(roles_), 0);
  }

  Builder& builder_;
  VariantBuilder& variant_;
  CpuBlocking& blocking_;
  const plan::Contraction& roles_;
  Expr pieces_;
  std::map<ArenaKey, int> arenas_;  // memories
  CpuShares shares_;
  Expr batches_, slabs_, b_size_;
  Expr room_, spare_;  // a worker's, and what of it is not yet given away
};

}  // namespace

Expr even_part(Expr whole, Expr most, Expr unit) {
  return ceildiv(ceildiv(whole, ceildiv(whole, most)), unit) * unit;
}

CpuShares share_out(Builder& builder, CpuBlocking& blocking, Expr pieces) {
  return Sharer(builder, blocking, pieces).share();
}

// Of n turns, the first has 2n - 1 parts in n * n, the next 2n - 3, and the last 1.
Stretch units_of_task(Builder& builder, const CpuShares& shares, Expr task) {
  const Expr left = builder.let("turns_left", shares.turns - floordiv(task, shares.takers));
  const Expr parts = builder.let("parts", shares.turns * shares.turns * shares.takers);
  const Expr part = builder.let(
      "part", parts - left * left * shares.takers + sym::mod(task, shares.takers) * (2 * left - 1));
  const Expr begin = builder.let("first_unit", floordiv(part * shares.units, parts));
  return {begin, builder.let("end_unit", floordiv((part + 2 * left - 1) * shares.units, parts)) - begin};
}

}  // namespace tdslc::loops
