// Chains of any type and shape on any GPU. A thread holds a few cells of a few rows, and the operands of
// products pass through shared memory.
#include <fmt/format.h>

#include "compiler/loops/chain_rows.h"
#include "compiler/loops/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;
using namespace chain;
using sym::Expr;

namespace {

constexpr int64_t kSlice = 16;   // of the depth or the columns, in shared memory at once
constexpr int64_t kPadding = 4;  // of a line of shared memory: it turns the banks, and keeps vectors aligned
constexpr int64_t kRun = 4;      // of neighbouring cells that a thread loads at once

struct ThreadShape {
  int64_t threads, across;  // of a block, and of those that share rows
  int64_t slots, cells, places;

  TileShape tile() const { return {threads / across * slots, across * cells, across * places}; }
};

ThreadShape choose_shape(VariantBuilder& variant, const Problem& problem) {
  int64_t words = 1;
  int64_t states = 0;
  for (const Value term : problem.pass.terms()) {
    words = std::max<int64_t>(words, bytes_of(term.type()) / 4);
    ++states;
  }
  const int64_t threads = variant.tile(128, 32);
  if (problem.scores.empty()) {
    const int64_t slots = variant.tuned("chain_rows", states * words <= 2 ? 8 : 4, {2, 4, 8});
    return {threads, variant.tile(32, 4), variant.tile(slots, 2), variant.tile(8, 2), 1};
  }
  for (const plan::Chain::Score& score : problem.scores)
    words = std::max<int64_t>(words, bytes_of(score.term.type()) / 4);
  const bool is_narrow = words > 1 || !problem.width || problem.width->extent.constant().value_or(0) <= 64;
  const bool is_light = words == 1 && problem.scores.size() == 1 && problem.operands.size() < 2;
  return {threads, variant.tile(16, 4), variant.tile(is_light ? 8 : 4, 2), kRun, is_narrow ? kRun : 2 * kRun};
}

class ThreadChain {
 public:
  ThreadChain(VariantBuilder& variant, const plan::Kernel& kernel)
      : problem_(make_problem(variant, kernel)),
        shape_(choose_shape(variant, problem_)),
        tile_(shape_.tile()),
        work_(variant, problem_, tile_, variant.tile(1056, 8)),
        builder_(variant, "chain", 1) {}

  void launch() {
    const auto place =
        builder_.split(builder_.thread(), {{Expr::new_index("down"), shape_.threads / shape_.across},
                                           {Expr::new_index("across"), shape_.across}});
    down_ = place[0];
    across_ = place[1];
    const CellLayout cells = layout();
    RowStates states(builder_, problem_, work_, cells);
    const Item item = work_.locate(builder_, builder_.block());
    states.begin(item);
    for (const Value operand : problem_.operands) {
      sums_.push_back(allocate_private("sums", operand.type(), shape_.places));
      clear(sums_.back(), shape_.places, operand.type());
    }
    builder_.loop("step", item.first_step, item.end_step, 1, [&](Expr step) {
      for (size_t k = 0; k < problem_.scores.size(); ++k)
        find_scores(item, step, problem_.scores[k], cells.scores[k]);
      states.fold(item, step);
      for (size_t k = 0; k < sums_.size(); ++k) add_product(item, step, k, cells.weights[k], states);
    });
    states.store(item, tile_.width, [&](Expr slot, const Outputs&, const RowStates::WidthVisitor& visit) {
      builder_.unrolled("place", shape_.places, [&](Expr own) {
        Values sums;
        for (const CellArray& array : sums_) sums.push_back(load(array, slot, own));
        visit(in_runs(own), sums);
      });
    });
    builder_.launch_gpu(
        work_.count(), shape_.threads,
        fmt::format("{}; {} by {} tiles, of which a thread holds {} by {}{}", problem_.describe(), tile_.rows,
                    tile_.columns, shape_.slots, shape_.cells, work_.describe()));
    work_.launch_merge();
  }

 private:
  // A slice of a tile in shared memory: [k][place].
  struct Slice {
    int memory = 0;
    int64_t places = 0;

    Expr at(Expr k, Expr place) const { return k * (places + kPadding) + place; }
  };

  Expr row_of(Expr slot) const { return down_ * shape_.slots + slot; }
  Expr in_runs(Expr own) const {
    return (sym::floordiv(own, kRun) * shape_.across + across_) * kRun + sym::mod(own, kRun);
  }

  CellArray allocate_private(const std::string& name, Type type, int64_t each) {
    return {builder_.allocate(Memory::Space::Private, name, type, shape_.slots * each),
            [each](Expr slot, Expr cell) { return slot * each + cell; }};
  }

  // A side's slices of one type and size take turns in one memory.
  Slice slice_for(size_t side, Type type, int64_t places) {
    const auto [found, is_new] = slices_.try_emplace({side, type, places});
    if (is_new) {
      found->second = builder_.allocate(Memory::Space::Shared, side == 0 ? "row_slice" : "column_slice", type,
                                        kSlice * (places + kPadding));
    }
    return {found->second, places};
  }

  CellLayout layout() {
    // Without scores a thread loads its columns' values itself, and so neighbours take neighbouring columns.
    const bool has_runs = !problem_.scores.empty();
    CellLayout layout{
        .tile_columns = tile_.columns,
        .slots = shape_.slots,
        .row = [this](Expr slot) { return row_of(slot); },
        .cells = shape_.cells,
        .first_column = across_ * (has_runs ? kRun : 1),
        .column = [spacing = has_runs ? 1 : shape_.across](Expr cell) { return cell * spacing; },
        .threads = shape_.across};
    for (const plan::Chain::Score& score : problem_.scores)
      layout.scores.push_back(allocate_private("scores", score.term.type(), shape_.cells));
    for (const Value operand : problem_.operands)
      layout.weights.push_back(allocate_private("weights", operand.type(), shape_.cells));
    return layout;
  }

  void for_each_cell(int64_t each, const std::function<void(Expr slot, Expr cell)>& visit) {
    builder_.unrolled("slot", shape_.slots, [&](Expr slot) {
      builder_.unrolled("cell", each, [&](Expr cell) { visit(slot, cell); });
    });
  }
  Value load(const CellArray& from, Expr slot, Expr cell) {
    return builder_.load(builder_.access(from.memory, from.offset(slot, cell)));
  }
  void put(const CellArray& to, Expr slot, Expr cell, Value value) {
    builder_.store(builder_.access(to.memory, to.offset(slot, cell)), value);
  }
  void clear(const CellArray& array, int64_t each, Type type) {
    for_each_cell(each, [&](Expr slot, Expr cell) { put(array, slot, cell, number(type, 0)); });
  }

  // A stretch of an axis.
  struct Span {
    plan::Axis axis;
    Expr first;
  };
  // The block evaluates a slice, with 0 past the ends. Neighbouring threads go the way that memory does.
  void fill(const Slice& slice, const Item& item, Value value, const Span& k, const Span& places) {
    const Values reads = reads_in(value);
    const bool runs_along_k = !reads.empty() && !reads.back().subscripts().empty() &&
                              reads.back().subscripts().back().uses(k.axis.index);
    const Axes order = {{Expr::new_index("line"), runs_along_k ? slice.places : kSlice},
                        {Expr::new_index("along"), runs_along_k ? kSlice : slice.places}};
    builder_.unrolled("turn", kSlice * slice.places / shape_.threads, [&](Expr turn) {
      std::vector<Expr> own = builder_.split(turn * shape_.threads + builder_.thread(), order);
      if (runs_along_k) std::swap(own[0], own[1]);
      Point point = item.point;
      point.coordinates[k.axis.index] = k.first + own[0];
      point.coordinates[places.axis.index] = places.first + own[1];
      point.is_inside =
          both(less(k.first + own[0], k.axis.extent), less(places.first + own[1], places.axis.extent));
      builder_.store(builder_.access(slice.memory, slice.at(own[0], own[1])),
                     select(point.is_inside, at(point, value), number(value.type(), 0)));
    });
  }

  // Between two barriers, so that the slices may be filled before and after.
  void multiply(Value term, const Slice& rows, const Slice& others, Expr steps, const CellArray& sums,
                int64_t each) {
    const auto take = [&](Expr k) {
      for_each_cell(each, [&](Expr slot, Expr cell) {
        const Value a = builder_.load(builder_.access(rows.memory, rows.at(k, row_of(slot))));
        const Value b = builder_.load(builder_.access(others.memory, others.at(k, in_runs(cell))));
        put(sums, slot, cell, plus_term(load(sums, slot, cell), term, a, b));
      });
    };
    builder_.emit(Barrier{});
    builder_.loop("k", 0, steps, 1, take);
    builder_.emit(Barrier{});
  }

  void find_scores(const Item& item, Expr step, const plan::Chain::Score& score, const CellArray& sums) {
    const Slice a = slice_for(0, score.a.type(), tile_.rows);
    const Slice b = slice_for(1, score.b.type(), tile_.columns);
    const Expr depth = score.depth.extent;
    // Terms past the end are 0 only for a product.
    const bool may_pad = sym::mod(depth, kSlice) == 0 || is_plain_product(score.term);
    clear(sums, shape_.cells, score.term.type());
    builder_.loop("first_depth", 0, depth, kSlice, [&](Expr first) {
      fill(a, item, score.a, {score.depth, first}, {problem_.row, item.first_row});
      fill(b, item, score.b, {score.depth, first}, {problem_.column, step * tile_.columns});
      multiply(score.term, a, b, may_pad ? kSlice : sym::min(kSlice, depth - first), sums, shape_.cells);
    });
  }

  void add_product(const Item& item, Expr step, size_t which, const CellArray& weights, RowStates& states) {
    const Value operand = problem_.operands[which];
    const Type type = operand.type();
    const Slice a = slice_for(0, type, tile_.rows);
    const Slice b = slice_for(1, type, tile_.width);
    for_each_cell(shape_.places, [&](Expr slot, Expr place) {
      if (const Value rescaling = states.rescaling(which, slot))
        put(sums_[which], slot, place, apply(Op::Mul, {load(sums_[which], slot, place), rescaling}));
    });
    builder_.loop("first_k", 0, tile_.columns, kSlice, [&](Expr first) {
      const Expr own = builder_.let("own", across_ * kRun - first);
      builder_.branch(both(at_most(0, own), less(own, kSlice)), [&] {
        for_each_cell(shape_.cells, [&](Expr slot, Expr cell) {
          builder_.store(builder_.access(a.memory, a.at(own + cell, row_of(slot))),
                         load(weights, slot, cell));
        });
      });
      fill(b, item, operand, {problem_.column, step * tile_.columns + first},
           {*problem_.width, item.first_width});
      multiply(apply(Op::Mul, {variable(type, 0), variable(type, 1)}), a, b, kSlice, sums_[which],
               shape_.places);
    });
  }

  Problem problem_;
  ThreadShape shape_;
  TileShape tile_;
  Work work_;
  Builder builder_;
  Expr down_, across_;
  std::vector<CellArray> sums_;
  std::map<std::tuple<size_t, Type, int64_t>, int> slices_;
};

}  // namespace

void lower_chain_gpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  if (choice.is_cuda()) add_group_variants(choice, kernel);
  // Only a kernel without scores spends its time on addresses.
  if (kernel.chain->scores.empty())
    choice.add(ChoiceBuilder::Strides::Contiguous,
               [&](VariantBuilder& variant) { ThreadChain(variant, kernel).launch(); });
  choice.add(ChoiceBuilder::Strides::Any,
             [&](VariantBuilder& variant) { ThreadChain(variant, kernel).launch(); });
}

}  // namespace tdslc::loops
