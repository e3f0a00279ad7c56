// A contraction on a CPU: its blocking, the threads' shares, and the loops round the register tiles.
#include "compiler/loops/contract_cpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "compiler/loops/domain.h"
#include "compiler/loops/families.h"
#include "compiler/loops/tile.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::ceildiv;
using sym::Expr;
using sym::floordiv;
using tensor::Op;

constexpr int64_t kTileRegisters = 15;  // of every 16; compilers spill a tile that needs them all
constexpr int64_t kDepth = 256;
constexpr int64_t kSlabBytes = 256 << 10;  // half of a small level-2 cache
constexpr int64_t kGroupStrips = 8;
// A thread holds the states of a block of results at once. Each side is packed again for each block, so the
// share of packing falls as these grow.
constexpr int64_t kBlockRows = 1056;
constexpr int64_t kBlockSlabs = 4;
constexpr int64_t kMostLanes = 16;
constexpr int64_t kCacheLine = 64;
constexpr int64_t kStepsWorthAThread = 1 << 18;
// With fewer rows or columns, packing costs more than the tiles save.
constexpr int64_t kFewestRows = 4;

double typical_points(const std::vector<Axis>& axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= optimize::typical(axis.extent);
  return count;
}

// The axis along which the largest read of a side moves through adjacent elements.
std::optional<Expr> adjacent_axis(const Values& side) {
  Value largest;
  for (const Value node : tensor::postorder(side, &Value::has_reads)) {
    if (node.op() != Op::Read || node.subscripts().empty()) continue;
    if (!largest || node.free_indices().size() >= largest.free_indices().size()) largest = node;
  }
  const std::optional<Expr> subscript = largest ? largest.subscripts().back().as_index() : std::nullopt;
  if (!subscript) return std::nullopt;
  // In x[p + r], the older index is the result's, and usually the longer.
  for (const Expr index : largest.subscripts().back().free_indices()) {
    const std::optional<sym::Linear> linear = sym::linear_in(*subscript, index);
    if (linear && linear->slope == 1) return index;
  }
  return std::nullopt;
}

void move_last(std::vector<Axis>& axes, std::optional<Expr> index) {
  std::ranges::stable_partition(axes, [&](const Axis& axis) { return axis.index != index; });
}

// Orders the axes so that the results, and then the larger side, are walked through adjacent elements.
void choose_directions(CpuBlocking& blocking, const plan::Output& output) {
  plan::Contraction& roles = blocking.roles;
  const std::optional<Expr> along_a = adjacent_axis(roles.a);
  const std::optional<Expr> along_b = adjacent_axis(roles.b);
  const bool a_is_larger = typical_points(roles.m) >= typical_points(roles.n);
  move_last(roles.k, a_is_larger ? along_b : along_a);
  move_last(roles.k, a_is_larger ? along_a : along_b);
  if (typical_points(roles.k) >= typical_points(roles.n)) move_last(roles.m, along_a);
  if (!output.subscripts.empty()) move_last(roles.n, output.subscripts.back().as_index());
  blocking.a_runs_along_k = roles.m.back().index != along_a;
  blocking.b_runs_along_k = roles.k.back().index == along_b;
}

Values states_of(const plan::Contraction& roles) {
  Values states;
  for (const plan::Contraction::Product& product : roles.products) {
    for (size_t state = 0; state < product.terms.size(); ++state) {
      states.push_back(tensor::state(product.reduction, static_cast<int>(state)));
    }
  }
  return states;
}

// A vector of 64-bit values takes two registers, and any other takes one.
int64_t registers_of(const Values& values) {
  int64_t count = 0;
  for (const Value value : values) count += bytes_of(value.type()) == 8 ? 2 : 1;
  return count;
}

// Whether a step is only multiply-adds of operands, which need no register for a term.
bool is_fused(const plan::Contraction::Product& product) {
  const auto is_product = [](Value value) {
    return value.op() == Op::Mul && value[0].op() == Op::Variable && value[1].op() == Op::Variable;
  };
  const Value term = product.terms[0];
  const bool is_pair =
      (term.op() == Op::Add || term.op() == Op::Sub) && is_product(term[0]) && is_product(term[1]);
  return product.reduction.reduction().reducer.kind == tensor::Reducer::Kind::Sum && is_float(term.type()) &&
         (is_product(term) || is_pair);
}

CpuBlocking choose_blocking(VariantBuilder& variant, const plan::Kernel& kernel) {
  CpuBlocking blocking = {*kernel.contraction};
  choose_directions(blocking, kernel.outputs.front());
  const int64_t registers = registers_of(states_of(blocking.roles));
  blocking.lanes = variant.program().cpu_lanes;
  blocking.panel_vectors = registers == 1 ? 2 : 1;
  const int64_t others = registers_of(blocking.roles.b) * blocking.panel_vectors +
                         std::ssize(blocking.roles.a) +
                         (std::ranges::all_of(blocking.roles.products, is_fused) ? 0 : 1);
  const int64_t rows = std::max<int64_t>(1, (kTileRegisters - others) / (registers * blocking.panel_vectors));
  blocking.strip_rows = rows * floordiv(variant.program().cpu_registers, 16);
  blocking.group_rows = rows * variant.tile(variant.tuned("product_strips", kGroupStrips, {4, 16}), 2);

  blocking.most_depth = variant.tile(variant.tuned("product_depth", kDepth, {128, 512}), kMostLanes);
  blocking.a_stride = blocking.most_depth + kMostLanes;
  const auto columns = std::bit_floor<uint64_t>(kSlabBytes / (kDepth * 4 * registers_of(blocking.roles.b)));
  blocking.slab_vectors =
      floordiv(variant.tile(static_cast<int64_t>(columns), 2 * kMostLanes), blocking.lanes);
  return blocking;
}

// A thread's share of the results, while their states are held.
struct ResultBlock {
  sym::Substitution batch;
  Stretch rows, columns;
};

class ContractionBuilder {
 public:
  ContractionBuilder(VariantBuilder& variant, const plan::Kernel& kernel)
      : variant_(variant),
        kernel_(kernel),
        blocking_(choose_blocking(variant, kernel)),
        roles_(blocking_.roles),
        builder_(variant, "", blocking_.lanes) {}

  void build() {
    variant_.assume_at_most(kFewestRows, count_points(roles_.m));
    variant_.assume_at_most(kFewestRows, count_points(roles_.n));
    variant_.assume_at_most(1, count_points(roles_.k) * count_points(roles_.batch));
    define_sizes();
    plan_result_offsets();
    builder_.tasks("task", [&](Expr task) {
      allocate(task);
      for_each_block(task, [&](const ResultBlock& block) { multiply_block(block); });
    });
    builder_.launch_cpu_in_runs(
        tasks_, 1,
        fmt::format("register tiles of {} rows by {} vectors, over operands packed {} steps at a time",
                    sym::to_string(blocking_.strip_rows), blocking_.panel_vectors, blocking_.most_depth));
  }

 private:
  Expr define(const std::string& name, Expr value) { return variant_.define(name, value); }

  // The length of each of the fewest equal parts that are no longer than `most`, as a multiple of `unit`.
  static Expr even_part(Expr whole, Expr most, Expr unit) {
    return ceildiv(ceildiv(whole, ceildiv(whole, most)), unit) * unit;
  }

  Expr most_slabs() const { return variant_.tile(kBlockSlabs, 2); }
  Expr most_block_strips() const { return ceildiv(variant_.tile(kBlockRows, 30), blocking_.strip_rows); }

  void define_sizes() {
    const Expr processors = variant_.program().processors;
    const Expr batches = define("batches", count_points(roles_.batch));
    rows_ = define("rows", count_points(roles_.m));
    steps_ = define("steps", count_points(roles_.k));
    blocking_.run_vectors = define("run_vectors", ceildiv(roles_.n.back().extent, blocking_.lanes));
    columns_ = define("columns", count_points(without_last(roles_.n)) * blocking_.run_vectors);
    depth_ = define("depth", even_part(steps_, blocking_.most_depth, 1));
    // One more step keeps panels from sharing their sets in the cache.
    blocking_.panel_stride = define("panel_stride", (depth_ + 1) * blocking_.panel_width());

    // Threads that share a batch element split its columns too, so that each one's part is about square.
    const Expr sharers = define("sharers", ceildiv(processors, batches));
    const Expr wanted = sym::min(sharers, ceildiv(columns_ * blocking_.lanes * ceildiv(sharers, 4), rows_));
    const Expr widest =
        define("widest", sym::min(ceildiv(columns_, wanted), most_slabs() * blocking_.slab_vectors));
    band_columns_ = define("band_columns", even_part(columns_, widest, blocking_.panel_vectors));
    bands_ = define("bands", ceildiv(columns_, band_columns_));
    slabs_ = define("slabs", ceildiv(band_columns_, blocking_.slab_vectors));
    slab_columns_ =
        define("slab_columns", even_part(band_columns_, blocking_.slab_vectors, blocking_.panel_vectors));
    strips_ = define("strips", ceildiv(rows_, blocking_.strip_rows));
    block_strips_ = define("block_strips", sym::min(strips_, most_block_strips()));

    units_ = define("units", batches * bands_ * strips_);
    const Expr work = batches * rows_ * columns_ * blocking_.lanes * steps_;
    tasks_ = define("tasks", sym::max(1, sym::min(sym::min(processors, units_),
                                                  ceildiv(work, variant_.tile(kStepsWorthAThread, 1)))));
    // With one slab, a group of a is not needed again. With one block of steps, neither are a strip's states.
    keeps_a_ = define("keeps_a", sym::min(slabs_ - 1, 1));
    keeps_states_ = define("keeps_states", sym::min(floordiv(steps_, blocking_.most_depth + 1), 1));
  }

  Planes per_task(const std::string& name, const Values& values, Expr count, Expr task) {
    if (count == 0) return {};
    const Expr padded = define(name + "_size", ceildiv(count, kCacheLine) * kCacheLine);
    Planes planes = {{}, task * padded};
    for (const Value value : values) {
      const tensor::TensorId plane =
          variant_.temporary(name, value.type(), {variant_.program().processors, padded});
      planes.memories.push_back(builder_.memory_of(plane));
    }
    return planes;
  }

  // The sizes are simple upper bounds, as the query for scratch spells them out in full.
  void allocate(Expr task) {
    const Expr block_rows = sym::min(strips_, most_block_strips()) * blocking_.strip_rows;
    const Expr slabs = sym::min(ceildiv(columns_, blocking_.slab_vectors), most_slabs());
    const Expr state_rows = sym::max(blocking_.strip_rows, keeps_states_ * slabs * block_rows);
    a_ = per_task("packed_a", roles_.a, block_rows * blocking_.a_stride, task);
    b_ = per_task("packed_b", roles_.b, (blocking_.most_depth + 1) * blocking_.slab_width(), task);
    a_staging_ = per_task("turned_a", roles_.a, a_staging_size(blocking_), task);
    b_staging_ = per_task("turned_b", roles_.b, b_staging_size(blocking_), task);
    states_ = per_task("states", states_of(roles_), state_rows * blocking_.slab_width(), task);
  }

  // Loops over a stretch in parts of the given length, of which the last may be shorter.
  void for_each_part(const std::string& name, Stretch whole, Expr length,
                     const std::function<void(Stretch)>& visit) {
    const Expr end = whole.begin + whole.count;
    builder_.loop("first_" + name, whole.begin, end, length, [&](Expr first) {
      visit({first, builder_.let(name + "_count", sym::min(end - first, length))});
    });
  }

  // The strips of every band of every batch element stand in one line, which the tasks share evenly.
  void for_each_block(Expr task, const std::function<void(const ResultBlock&)>& visit) {
    const Expr begin = builder_.let("first_unit", floordiv(task * units_, tasks_));
    const Expr end = builder_.let("end_unit", floordiv((task + 1) * units_, tasks_));
    builder_.loop("band", floordiv(begin, strips_), ceildiv(end, strips_), 1, [&](Expr band) {
      const Expr element = builder_.let("element", floordiv(band, bands_));
      ResultBlock block;
      const std::vector<Expr> coordinates = builder_.split(element, roles_.batch);
      for (size_t axis = 0; axis < coordinates.size(); ++axis)
        block.batch[roles_.batch[axis].index] = coordinates[axis];
      const Expr first_column = builder_.let("band_column", (band - element * bands_) * band_columns_);
      block.columns = {first_column,
                       builder_.let("band_width", sym::min(columns_ - first_column, band_columns_))};

      const Expr first = builder_.let("band_strip", sym::max(begin - band * strips_, 0));
      const Expr count = builder_.let("band_height", sym::min(end - band * strips_, strips_) - first);
      const Expr height = builder_.let("block_height", even_part(count, block_strips_, 1));
      for_each_part("strip", {first, count}, height, [&](Stretch strips) {
        const Expr row = builder_.let("block_row", strips.begin * blocking_.strip_rows);
        block.rows = {row,
                      builder_.let("block_rows", sym::min(rows_ - row, strips.count * blocking_.strip_rows))};
        visit(block);
      });
    });
  }

  void multiply_block(const ResultBlock& block) {
    for_each_part("step", {0, steps_}, depth_, [&](Stretch steps) {
      const NanWatch watch(builder_, roles_);
      Packer packer(builder_, blocking_, block.batch, steps, watch);
      for_each_part("column", block.columns, slab_columns_, [&](Stretch columns) {
        const Expr slab = builder_.let("slab", floordiv(columns.begin - block.columns.begin, slab_columns_));
        packer.pack_b(columns, b_, b_staging_);
        note_column_offsets(columns);
        for_each_part("group", block.rows, blocking_.group_rows, [&](Stretch group) {
          const Planes a =
              named("group_at", a_ + keeps_a_ * (group.begin - block.rows.begin) * blocking_.a_stride);
          builder_.branch(equal(slab, 0), [&] { packer.pack_a(group, a, a_staging_); });
          for_each_part("row", group, blocking_.strip_rows, [&](Stretch rows) {
            const Expr place = slab * block_strips_ * blocking_.strip_rows + rows.begin - block.rows.begin;
            const Strip strip = {named("a_at", a + (rows.begin - group.begin) * blocking_.a_stride),
                                 b_,
                                 named("states_at", states_ + keeps_states_ * place * blocking_.slab_width()),
                                 rows.count,
                                 columns.count,
                                 steps};
            const Value is_last = equal(steps.begin + steps.count, steps_);
            builder_.branch(is_last, [&] { note_row_offsets(block.batch, rows); });
            multiply_strip(builder_, blocking_, strip, watch, [&](Expr column) {
              builder_.branch(less(0, keeps_a_ + keeps_states_), [&] { prefetch_scratch(strip, column); });
              builder_.branch(is_last, [&] { prefetch_results(rows.count, column); });
            });
            builder_.branch(is_last, [&] { finish_strip(block.batch, rows, columns, strip.states); });
          });
        });
      });
    });
  }

  // While a tile is busy, memory fetches its states and a share of the next strip of a.
  void prefetch_scratch(const Strip& strip, Expr column) {
    const Expr share = ceildiv(blocking_.most_depth, blocking_.slab_vectors);
    const auto fetch = [&](const Planes& planes) {
      for (const int memory : planes.memories) builder_.emit(Prefetch{{memory, planes.offset}});
    };
    builder_.unrolled("row", blocking_.strip_rows, [&](Expr row) {
      builder_.unrolled("line", panel_lines(), [&](Expr line) {
        fetch(strip.states +
              (row * blocking_.slab_width() + column * blocking_.lanes + line * line_elements()));
        fetch(strip.a +
              ((blocking_.strip_rows + row) * blocking_.a_stride + column * share + line * line_elements()));
      });
    });
  }

  // Of states: the elements in a cache line, and the lines in a row of a tile.
  int64_t line_elements() const { return kCacheLine / bytes_of(states_of(roles_)[0].type()); }
  Expr panel_lines() const { return ceildiv(blocking_.panel_width(), line_elements()); }

  // It also fetches the cells that the tile will write. Their offsets are a row's part plus a column's part.
  void note_column_offsets(Stretch columns) {
    if (!result_offset_) return;
    for_each_column(builder_, blocking_, columns, {}, [&](const sym::Substitution& at, Expr place, Expr) {
      const Expr offset = sym::substitute(*result_offset_ - row_part(), at);
      builder_.store(builder_.access(column_offsets_, place),
                     tensor::index(sym::substitute(offset, {{builder_.lane(), 0}})));
    });
  }

  void note_row_offsets(const sym::Substitution& batch, Stretch rows) {
    if (!result_offset_) return;
    for_each_point(builder_, roles_.m, rows, batch, [&](const sym::Substitution& at, Expr place) {
      builder_.store(builder_.access(row_offsets_, place), tensor::index(sym::substitute(row_part(), at)));
    });
  }

  Expr row_part() const {
    sym::Substitution first_column;
    for (const Axis& axis : roles_.n) first_column[axis.index] = 0;
    return sym::substitute(*result_offset_, first_column);
  }

  void prefetch_results(Expr rows, Expr column) {
    if (!result_offset_) return;
    const int memory = builder_.memory_of(kernel_.outputs.front().tensor);
    const Expr across = builder_.let("across", builder_.load(builder_.access(column_offsets_, column)));
    builder_.loop("row", 0, rows, 1, [&](Expr row) {
      const Expr down = builder_.let("down", builder_.load(builder_.access(row_offsets_, row)));
      builder_.unrolled("line", panel_lines(), [&](Expr line) {
        builder_.emit(Prefetch{{memory, down + across + line * line_elements()}});
      });
    });
  }

  // Sets the first result's offset, if it is such a sum.
  void plan_result_offsets() {
    const plan::Output& output = kernel_.outputs.front();
    result_offset_ = plain_offset(variant_, output.tensor, output.subscripts);
    if (!result_offset_) return;
    const Expr across = *result_offset_ - row_part();
    const auto is_across = [&](const Axis& axis) { return across.uses(axis.index); };
    if (std::ranges::any_of(roles_.m, is_across) || std::ranges::any_of(roles_.batch, is_across)) {
      return result_offset_.reset();
    }
    row_offsets_ = builder_.allocate(Memory::Space::Private, "row_offsets", Type::I64, blocking_.strip_rows);
    column_offsets_ =
        builder_.allocate(Memory::Space::Private, "column_offsets", Type::I64, blocking_.slab_vectors);
  }

  Planes named(const std::string& name, const Planes& planes) {
    return {planes.memories, builder_.let(name, planes.offset)};
  }

  void finish_strip(const sym::Substitution& batch, Stretch rows, Stretch columns, const Planes& states) {
    for_each_point(builder_, roles_.m, rows, batch, [&](const sym::Substitution& outer, Expr row) {
      for_each_column(
          builder_, blocking_, columns, outer, [&](const sym::Substitution& at, Expr place, Expr room) {
            finish_vector(at, room, states + (row * blocking_.slab_width() + place * blocking_.lanes));
          });
    });
  }

  void finish_vector(const sym::Substitution& coordinates, Expr room, const Planes& from) {
    std::unordered_map<Value, Value> reduced;
    const Values states = states_of(roles_);
    for (size_t plane = 0; plane < states.size(); ++plane) {
      const tensor::Reduction& reduction = states[plane][0].reduction();
      const Value held = builder_.load(builder_.access(from.memories[plane], from.offset + builder_.lane()));
      reduced[states[plane]] =
          tensor::select(reduction.guard, held, reduction.reducer.start[states[plane].id()]);
    }
    std::vector<plan::Output> outputs;
    for (const plan::Output& output : kernel_.outputs)
      outputs.push_back(at({coordinates}, replace(output, reduced)));
    builder_.with_lanes(room, [&] { store(builder_, outputs); });
  }

  VariantBuilder& variant_;
  const plan::Kernel& kernel_;
  CpuBlocking blocking_;
  const plan::Contraction& roles_;
  Builder builder_;

  Expr rows_, columns_, steps_;
  Expr depth_;                 // steps packed at once
  Expr bands_, band_columns_;  // a band is as wide as a block, and has all the rows
  Expr slabs_, slab_columns_;  // of a band
  Expr strips_, block_strips_;
  Expr units_, tasks_;
  Expr keeps_a_, keeps_states_;  // 0 or 1
  Planes a_, b_, a_staging_, b_staging_, states_;
  std::optional<Expr> result_offset_;
  int row_offsets_ = 0, column_offsets_ = 0;  // memories
};

}  // namespace

void lower_contract_cpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  choice.add(ChoiceBuilder::Strides::Any,
             [&](VariantBuilder& variant) { ContractionBuilder(variant, kernel).build(); });
}

}  // namespace tdslc::loops
