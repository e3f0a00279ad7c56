// Chains on Hopper's tensor cores. Blocks are persistent. One thread copies boxes into rings of stages, while
// warpgroups take 64 rows each: they multiply scores, fold them in registers, and multiply the weights on.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/chain_gpu_slabs.h"
#include "compiler/loops/chain_rows.h"
#include "compiler/loops/ring.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::chain {

using namespace tensor;
using gpu::RingCursor;
using sym::Expr;

namespace {

constexpr int64_t kGroupThreads = 128;
constexpr int64_t kSlabSize = kSlabRows * kSlabRows;

// An operand's slabs in shared memory: [stage][along k][along its side].
struct Staged {
  SlabSource source;
  plan::Axis side, k;
  int64_t k_slabs = 1, side_slabs = 1;
  int map = 0, shared = 0;

  Expr slab(Expr stage, Expr along_k, Expr along_side) const {
    return ((stage * k_slabs + along_k) * side_slabs + along_side) * kSlabSize;
  }
};

struct Ring {
  std::string name;
  int64_t stages = 0;
  std::vector<Staged*> operands;
  int full = 0, empty = 0;
};

class GroupChain {
 public:
  GroupChain(VariantBuilder& variant, const Problem& problem, Type element, const GroupShape& shape)
      : problem_(problem),
        element_(element),
        shape_(shape),
        tile_{shape.groups * kSlabRows, shape.column_slabs * kSlabRows,
              std::max<int64_t>(shape.width_slabs, 1) * kSlabRows},
        work_(variant, problem, tile_, 4 * gpu::nominal_processors(variant)),
        blocks_(variant.define("blocks", sym::min(work_.count(), variant.program().processors))),
        builder_(variant, fmt::format("wgmma_{}x{}", tile_.rows, tile_.columns), 2) {}

  void launch() {
    if (!find_sources()) return builder_.variant().decline();
    allocate_rings();
    builder_.emit(Barrier{});
    const int64_t consumers = shape_.groups * kGroupThreads;
    builder_.branch(
        less(builder_.thread(), consumers),
        [&] {
          set_registers(shape_.groups == 2 ? 232 : 160, true);
          consume();
        },
        [&] {
          set_registers(shape_.groups == 2 ? 40 : 32, false);
          builder_.branch(equal(builder_.thread(), consumers), [&] { produce(); });
        });
    builder_.kernel().resident_blocks = 1;
    builder_.launch_gpu(
        blocks_, consumers + kGroupThreads,
        fmt::format(
            "{}; {} tensor cores; persistent blocks take {} by {} tiles through {} stages of box copies{}",
            problem_.describe(), name_of(element_), tile_.rows, tile_.columns, shape_.stages,
            work_.describe()));
    work_.launch_merge();
  }

 private:
  bool find_sources() {
    bool are_found = true;
    const auto staged = [&](Value value, const plan::Axis& side, const plan::Axis& k, int64_t k_slabs,
                            int64_t side_slabs) {
      const auto source = slab_source(builder_.variant(), problem_, element_, value, side, k);
      are_found = are_found && source;
      return Staged{source.value_or(SlabSource{}), side, k, k_slabs, side_slabs};
    };
    for (size_t k = 0; k < problem_.scores.size(); ++k) {
      const plan::Chain::Score& score = problem_.scores[k];
      a_.push_back(staged(score.a, problem_.row, score.depth, shape_.depth_slabs[k], shape_.groups));
      b_.push_back(staged(score.b, problem_.column, score.depth, shape_.depth_slabs[k], shape_.column_slabs));
    }
    for (const Value operand : problem_.operands)
      operands_.push_back(
          staged(operand, *problem_.width, problem_.column, shape_.column_slabs, shape_.width_slabs));
    return are_found;
  }

  void allocate_rings() {
    row_ring_ = {"rows", shape_.row_stages};
    column_ring_ = {"columns", shape_.stages};
    operand_ring_ = {"operands", shape_.stages};
    for (Staged& a : a_) (shape_.is_deep ? column_ring_ : row_ring_).operands.push_back(&a);
    for (Staged& b : b_) column_ring_.operands.push_back(&b);
    for (Staged& operand : operands_) operand_ring_.operands.push_back(&operand);
    for (Ring* ring : {&row_ring_, &column_ring_, &operand_ring_}) {
      if (ring->operands.empty()) continue;
      for (Staged* staged : ring->operands) {
        const TensorId tensor = staged->source.access.tensor;
        staged->map = gpu::add_map(builder_, staged->source.access);
        staged->shared =
            builder_.allocate(Memory::Space::Shared,
                              builder_.variant().program().plan.function.tensors[tensor].name + "_stages",
                              element_, staged->slab(ring->stages, 0, 0));
      }
      ring->full = gpu::allocate_barriers(builder_, ring->name + "_full", ring->stages, 1);
      ring->empty = gpu::allocate_barriers(builder_, ring->name + "_empty", ring->stages, 4 * shape_.groups);
    }
    if (takes_turns()) turns_ = gpu::allocate_barriers(builder_, "turns", shape_.groups, 4);
  }

  // With one warpgroup there are registers enough for all.
  void set_registers(int count, bool grows) {
    if (shape_.groups > 1)
      builder_.emit(Matrix{.op = Matrix::Op::SetRegisters, .options = {count, grows ? 1 : 0}});
  }

  bool takes_turns() {
    return shape_.overlaps && shape_.groups > 1 && builder_.variant().tuned("chain_turns", 0, {1}) == 1;
  }
  Expr depth_steps() const {
    return shape_.is_deep ? sym::ceildiv(problem_.scores[0].depth.extent, kSlabRows) : 1;
  }

  // The overlapped loop starts with a step even where there is none. That step's cells count for nothing.
  Expr end_step(const Item& item) const {
    return shape_.overlaps ? sym::max(item.end_step, item.first_step + 1) : item.end_step;
  }

  void produce() {
    RingCursor rows(builder_, shape_.row_stages, 1);
    RingCursor columns(builder_, shape_.stages, 1);
    RingCursor operands(builder_, shape_.stages, 1);
    work_.for_each(builder_, builder_.block(), blocks_, [&](const Item& item) {
      Point corner = item.point;
      corner.coordinates[problem_.row.index] = item.first_row;
      if (problem_.width) corner.coordinates[problem_.width->index] = 0;
      for (const plan::Chain::Score& score : problem_.scores) corner.coordinates[score.depth.index] = 0;
      fill(row_ring_, rows, corner);
      builder_.loop("step", item.first_step, end_step(item), 1, [&](Expr step) {
        corner.coordinates[problem_.column.index] = step * tile_.columns;
        if (shape_.is_deep) {
          builder_.loop("depth_step", 0, depth_steps(), 1, [&](Expr depth) {
            corner.coordinates[problem_.scores[0].depth.index] = depth * kSlabRows;
            fill(column_ring_, columns, corner);
          });
        } else {
          fill(column_ring_, columns, corner);
        }
        fill(operand_ring_, operands, corner);
      });
    });
  }

  void fill(const Ring& ring, RingCursor& cursor, const Point& corner) {
    if (ring.operands.empty()) return;
    int64_t slabs = 0;
    for (const Staged* staged : ring.operands) slabs += staged->k_slabs * staged->side_slabs;
    const Expr stage = cursor.acquire(ring.empty);
    builder_.emit(Matrix{.op = Matrix::Op::ArriveExpecting,
                         .arguments = {integer(Type::I32, slabs * kSlabBytes)},
                         .writes = {{ring.full, stage}}});
    for (const Staged* staged : ring.operands) {
      gpu::repeat(builder_, "k_slab", staged->k_slabs, [&](Expr along_k) {
        gpu::repeat(builder_, "slab", staged->side_slabs, [&](Expr along_side) {
          Point at_slab = corner;
          at_slab.coordinates[staged->k.index] = corner.coordinates.at(staged->k.index) + along_k * kSlabRows;
          at_slab.coordinates[staged->side.index] =
              corner.coordinates.at(staged->side.index) + along_side * kSlabRows;
          load_slab(*staged, at_slab, staged->slab(stage, along_k, along_side), {ring.full, stage});
        });
      });
    }
  }

  void load_slab(const Staged& staged, Point corner, Expr place, const Matrix::Address& barrier) {
    const SlabSource& source = staged.source;
    const Expr across = source.runs_along_k ? staged.side.index : staged.k.index;
    const Expr first = corner.coordinates.at(across);
    gpu::repeat(builder_, "box", kSlabRows / source.lines, [&](Expr box) {
      const Expr line = corner.coordinates[across] = first + box * source.lines;
      Values arguments = {integer(Type::I32, 0)};
      for (const Expr coordinate : source.access.coordinates)
        arguments.push_back(builder_.evaluate(at(corner, substitute(index(coordinate), source.subscripts))));
      builder_.emit(Matrix{.op = Matrix::Op::LoadBox,
                           .arguments = arguments,
                           .reads = {{builder_.memory_of(source.access.tensor), 0}},
                           .writes = {{staged.shared, place + box * source.lines * kSlabRows}, barrier},
                           .options = {staged.map, 1}});
      if (!source.checks || !source.checks.has_checks()) return;
      builder_.branch(at(corner, source.is_outside), [&] {
        builder_.loop("column", line, line + source.lines, 1, [&](Expr column) {
          corner.coordinates[across] = column;
          builder_.evaluate(at(corner, source.checks));
        });
      });
    });
  }

  // A consumer's places in the rings.
  struct Cursors {
    RingCursor rows, columns, operands;
  };

  int64_t cells() const { return shape_.column_slabs * kSlabCells; }
  int64_t sum_cells() const { return shape_.width_slabs * kSlabCells; }
  // Of a thread's two rows, a fragment has two cells each.
  static Expr in_fragments(Expr slot, Expr cell) {
    return sym::floordiv(cell, 2) * 4 + slot * 2 + sym::mod(cell, 2);
  }

  CellLayout allocate_registers() {
    const auto axis = [](const char* name, int64_t extent) {
      return plan::Axis{Expr::new_index(name), extent};
    };
    const auto place = builder_.split(builder_.thread(), {axis("warpgroup", shape_.groups), axis("warp", 4),
                                                          axis("quad", 8), axis("in_quad", 4)});
    group_ = place[0];
    in_quad_ = place[3];
    CellLayout layout{.tile_columns = tile_.columns,
                      .slots = 2,
                      .row = [first = place[0] * kSlabRows + place[1] * 16 +
                                      place[2]](Expr slot) { return first + slot * 8; },
                      .cells = cells() / 2,
                      .first_column = in_quad_ * 2,
                      .column = [](Expr cell) { return sym::floordiv(cell, 2) * 8 + sym::mod(cell, 2); },
                      .threads = 4};
    const auto registers = [&](const char* name, Type type, int64_t count) {
      return builder_.allocate(Memory::Space::Private, name, type, count);
    };
    for (size_t k = 0; k < std::max(a_.size(), operands_.size()); ++k) {
      cells_.push_back(registers("scores", Type::F32, cells()));
      if (k < a_.size()) layout.scores.push_back({cells_.back(), in_fragments});
      if (k >= operands_.size()) continue;
      layout.weights.push_back({cells_.back(), in_fragments});
      words_.push_back(registers("weights", Type::U32, cells() / 2));
      sums_.push_back(registers("sums", Type::F32, sum_cells()));
    }
    return layout;
  }

  void consume() {
    RowStates states(builder_, problem_, work_, allocate_registers());
    Cursors cursors{
        {builder_, shape_.row_stages, 0}, {builder_, shape_.stages, 0}, {builder_, shape_.stages, 0}};
    if (takes_turns())
      turn_parity_ = builder_.declare("turn_parity", cast(Type::I32, equal(group_, 0)), false);
    work_.for_each(builder_, builder_.block(), blocks_, [&](const Item& item) {
      states.begin(item);
      for (const int sums : sums_) {
        builder_.unrolled("cell", sum_cells(), [&](Expr cell) {
          builder_.store(builder_.access(sums, cell), number(Type::F32, 0));
        });
      }
      shape_.is_deep    ? run_deep(item, states, cursors)
      : shape_.overlaps ? run_overlapped(item, states, cursors)
                        : run_in_order(item, states, cursors);
      states.store(item, tile_.width,
                   [&](Expr slot, const Outputs& outputs, const RowStates::WidthVisitor& visit) {
                     visit_sums(slot, outputs, visit);
                   });
    });
  }

  void run_in_order(const Item& item, RowStates& states, Cursors& cursors) {
    const Expr rows = cursors.rows.acquire(row_ring_.full);
    builder_.loop("step", item.first_step, item.end_step, 1, [&](Expr step) {
      const Expr columns = cursors.columns.acquire(column_ring_.full);
      start_scores(rows, columns, false);
      finish_scores(0, columns);
      states.fold(item, step);
      if (sums_.empty()) return;
      round_weights();
      finish_products(start_products(states, cursors));
    });
    release(row_ring_, rows);
  }

  // The warpgroups also take turns to start their products, so that one folds while the others multiply.
  void run_overlapped(const Item& item, RowStates& states, Cursors& cursors) {
    const Expr rows = cursors.rows.acquire(row_ring_.full);
    const Expr first = cursors.columns.acquire(column_ring_.full);
    start_scores(rows, first, false);
    finish_scores(0, first);
    states.fold_edge(item, item.first_step);
    round_weights();
    builder_.loop("step", item.first_step + 1, item.end_step, 1, [&](Expr step) {
      const Expr columns = cursors.columns.acquire(column_ring_.full);
      wait_for_turn();
      start_scores(rows, columns, false);
      const Expr operands = start_products(states, cursors);
      pass_turn();
      finish_scores(1, columns);
      states.fold(item, step);
      finish_products(operands);
      round_weights();
    });
    release(row_ring_, rows);
    finish_products(start_products(states, cursors));
  }

  // A stage's products are started before the previous stage's have finished.
  void run_deep(const Item& item, RowStates& states, Cursors& cursors) {
    builder_.loop("step", item.first_step, item.end_step, 1, [&](Expr step) {
      const Expr first = cursors.columns.acquire(column_ring_.full);
      start_scores(first, first, false);
      const Value previous = builder_.declare("previous", cast(Type::I32, index(first)), false);
      const auto finish_previous = [&](int pending) {
        finish_scores(pending, builder_.let("done", cast(Type::I64, builder_.get(previous))));
      };
      builder_.loop("depth_step", 1, depth_steps(), 1, [&](Expr) {
        const Expr stage = cursors.columns.acquire(column_ring_.full);
        start_scores(stage, stage, true);
        finish_previous(1);
        builder_.assign(previous, cast(Type::I32, index(stage)));
      });
      finish_previous(0);
      states.fold(item, step);
    });
  }

  void emit_on_sums(Matrix::Op op, int sums, std::vector<int> options) {
    builder_.emit(Matrix{.op = op, .writes = {{sums, 0}}, .options = std::move(options)});
  }

  void start_scores(Expr row_stage, Expr column_stage, bool adds) {
    emit_on_sums(Matrix::Op::BeginProducts, cells_[0], {adds ? static_cast<int>(cells()) : 0});
    for (size_t k = 0; k < a_.size(); ++k) {
      for (int64_t slab = 0; slab < a_[k].k_slabs; ++slab) {
        builder_.emit(Matrix{.op = Matrix::Op::GroupMultiplyAdd,
                             .reads = {{a_[k].shared, a_[k].slab(row_stage, slab, group_)},
                                       {b_[k].shared, b_[k].slab(column_stage, slab, 0)}},
                             .writes = {{cells_[k], 0}},
                             .options = {static_cast<int>(tile_.columns), a_[k].source.runs_along_k ? 0 : 1,
                                         b_[k].source.runs_along_k ? 0 : 1, adds || slab > 0 ? 1 : 0}});
      }
    }
    builder_.emit(Matrix{.op = Matrix::Op::CommitProducts});
  }

  void finish_scores(int pending, Expr column_stage) {
    for (size_t k = 0; k < a_.size(); ++k)
      emit_on_sums(Matrix::Op::WaitForProducts, cells_[k], {pending, static_cast<int>(cells())});
    release(column_ring_, column_stage);
  }

  void round_weights() {
    for (size_t k = 0; k < sums_.size(); ++k) {
      builder_.emit(Matrix{.op = Matrix::Op::RoundFragments,
                           .reads = {{cells_[k], 0}},
                           .writes = {{words_[k], 0}},
                           .options = {static_cast<int>(element_), static_cast<int>(cells())}});
    }
  }

  void rescale_sums(RowStates& states) {
    for (size_t k = 0; k < sums_.size(); ++k) {
      builder_.unrolled("slot", 2, [&](Expr slot) {
        const Value rescaling = states.rescaling(k, slot);
        if (!rescaling) return;
        builder_.unrolled("cell", sum_cells() / 2, [&](Expr cell) {
          const Access sum = builder_.access(sums_[k], in_fragments(slot, cell));
          builder_.store(sum, apply(Op::Mul, {builder_.load(sum), rescaling}));
        });
      });
    }
  }

  Expr start_products(RowStates& states, Cursors& cursors) {
    rescale_sums(states);
    const Expr stage = cursors.operands.acquire(operand_ring_.full);
    for (const int sums : sums_)
      emit_on_sums(Matrix::Op::BeginProducts, sums, {static_cast<int>(sum_cells())});
    for (size_t k = 0; k < sums_.size(); ++k) {
      for (int64_t slab = 0; slab < shape_.column_slabs; ++slab) {
        builder_.emit(Matrix{
            .op = Matrix::Op::GroupMultiplyAdd,
            .reads = {{words_[k], slab * kSlabCells / 2},
                      {operands_[k].shared, operands_[k].slab(stage, slab, 0)}},
            .writes = {{sums_[k], 0}},
            .options = {static_cast<int>(tile_.width), 0, operands_[k].source.runs_along_k ? 0 : 1, 1}});
      }
    }
    builder_.emit(Matrix{.op = Matrix::Op::CommitProducts});
    return stage;
  }

  void finish_products(Expr stage) {
    for (const int sums : sums_)
      emit_on_sums(Matrix::Op::WaitForProducts, sums, {0, static_cast<int>(sum_cells())});
    release(operand_ring_, stage);
  }

  void arrive(int barriers, Expr which) {
    builder_.branch(equal(sym::mod(builder_.thread(), kGroupThreads / 4), 0), [&] {
      builder_.emit(Matrix{
          .op = Matrix::Op::Arrive, .arguments = {index(0)}, .writes = {{barriers, which}}, .options = {1}});
    });
  }
  void release(const Ring& ring, Expr stage) { arrive(ring.empty, stage); }

  void wait_for_turn() {
    if (!takes_turns()) return;
    const Value parity = builder_.get(turn_parity_);
    builder_.emit(
        Matrix{.op = Matrix::Op::WaitForPhase, .arguments = {parity}, .writes = {{turns_, group_}}});
    builder_.assign(turn_parity_, apply(Op::Xor, {parity, integer(Type::I32, 1)}));
  }
  void pass_turn() {
    if (takes_turns())
      arrive(turns_,
             builder_.let("next", select(less(group_ + 1, shape_.groups), index(group_ + 1), index(0))));
  }

  void visit_sums(Expr slot, const Outputs& outputs, const RowStates::WidthVisitor& visit) {
    const bool has_pairs = gpu::choose_width(builder_.variant(), {}, outputs, *problem_.width, 2) == 2;
    builder_.unrolled("fragment", sum_cells() / 4, [&](Expr fragment) {
      gpu::repeat(builder_, "part", has_pairs ? 1 : 2, [&](Expr part) {
        const Expr in_pair = has_pairs ? builder_.lane() : part;
        Values sums;
        for (const int memory : sums_)
          sums.push_back(builder_.load(builder_.access(memory, fragment * 4 + slot * 2 + in_pair)));
        visit(fragment * 8 + in_quad_ * 2 + in_pair, sums);
      });
    });
  }

  const Problem& problem_;
  Type element_;
  GroupShape shape_;
  TileShape tile_;
  Work work_;
  Expr blocks_;
  Builder builder_;
  std::vector<Staged> a_, b_, operands_;
  Ring row_ring_, column_ring_, operand_ring_;
  int turns_ = 0;
  Value turn_parity_;
  Expr group_, in_quad_;
  std::vector<int> cells_, words_, sums_;  // registers: scores and then weights; rounded weights; products
};

// Weights are rounded two at a time as they are packed, so a cast of their own would only cost time.
void leave_rounding_to_fragments(Problem& problem, Type element) {
  for (Fold& product : std::span(problem.pass.folds).last(problem.operands.size())) {
    const Value narrow = cast(element, product.terms[0]);
    if (narrow.op() == Op::Cast && narrow[0].type() == Type::F32) product.terms[0] = narrow[0];
  }
}

}  // namespace

void add_group_variants(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  const plan::Chain& chain = *kernel.chain;
  const std::optional<Type> element = tensor_core_type(chain);
  if (!element) return;
  const auto add = [&](ChoiceBuilder::Strides strides, int64_t longest) {
    choice.add(strides, [&](VariantBuilder& variant) {
      variant.assume_compute_capability(90);
      Problem problem = make_problem(variant, kernel);
      leave_rounding_to_fragments(problem, *element);
      narrow_indices(variant, problem);
      const auto shape = choose_groups(variant, problem, longest);
      shape ? GroupChain(variant, problem, *element, *shape).launch() : variant.decline();
    });
  };
  sym::Expr short_axes = chain.products.empty() ? 1 : chain.width->extent;
  bool is_deep = false;
  for (const plan::Chain::Score& score : chain.scores) {
    short_axes = short_axes * score.depth.extent;
    is_deep = is_deep || (chain.products.empty() &&
                          score.depth.extent.constant().value_or(kLongestResident + 1) > kLongestResident);
  }
  if (!short_axes.constant() && !is_deep) add(ChoiceBuilder::Strides::Contiguous, kSlabRows);
  add(ChoiceBuilder::Strides::Contiguous, 2 * kSlabRows);
  if (is_deep) add(ChoiceBuilder::Strides::Contiguous, 0);
  if (!(count_points(kernel.axes) * chain.column.extent).constant())
    add(ChoiceBuilder::Strides::Any, is_deep ? 0 : 2 * kSlabRows);
}

}  // namespace tdslc::loops::chain
