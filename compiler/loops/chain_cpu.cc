// Chains on a CPU. The lanes of a vector are rows, so a row's reductions never cross lanes, and the values of
// a column are scalars. A tile's scores, weights and sums stay in cache.
#include <fmt/format.h>

#include "compiler/loops/chain_rows.h"
#include "compiler/loops/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;
using namespace chain;
using sym::Expr;

namespace {

constexpr int64_t kTileRows = 64;           // whole register tiles on every target
constexpr int64_t kPitch = kTileRows + 16;  // of a line of rows, which then spread over the cache's sets
constexpr int64_t kGroup = 6;               // lines of a register tile
constexpr int64_t kWantedItems = 32;

// A worker's part of a temporary.
struct Lines {
  int memory = 0;
  Expr first, pitch;

  Expr at(Expr line, Expr place) const { return first + line * pitch + place; }
};

class CpuChain {
 public:
  CpuChain(VariantBuilder& variant, const plan::Kernel& kernel)
      : problem_(make_problem(variant, kernel)),
        tile_{kTileRows, variant.tile(16 * kGroup, 2 * kGroup), variant.tile(44 * kGroup, 2 * kGroup)},
        most_depth_(variant.tile(256, 16)),
        work_(variant, problem_, tile_, variant.tile(kWantedItems, 4)),
        workers_(variant.define("workers", sym::min(variant.program().processors, work_.count()))),
        builder_(variant, "chain", variant.program().cpu_lanes) {}

  void launch() {
    builder_.tasks("worker", [&](Expr worker) {
      allocate(worker);
      RowStates states(builder_, problem_, work_, layout());
      work_.for_each(builder_, worker, workers_, [&](const Item& item) { run(item, states); });
    });
    const Expr cells = count_points(problem_.batch) * problem_.row.extent * problem_.column.extent;
    builder_.launch_cpu(workers_, sym::floordiv(cells * 32, sym::max(workers_, 1)),
                        fmt::format("{}; tiles of {} by {}, with vectors across rows{}", problem_.describe(),
                                    tile_.rows, tile_.columns, work_.describe()));
    work_.launch_merge();
  }

 private:
  struct ScoreBuffers {
    Lines a, b, sums;  // [depth][row], [column of a group][depth], [column][row]
  };
  struct ProductBuffers {
    Lines weights, operand, sums;  // [column][row], [column][width], [width][row]
  };

  Expr lanes() const { return builder_.lanes(); }
  Expr rows_in(Expr slot) const { return slot * lanes() + builder_.lane(); }
  int64_t at_most_of(Expr extent, int64_t most) const {
    return std::min(extent.constant().value_or(most), most);
  }

  void allocate(Expr worker) {
    const auto buffer = [&](const std::string& name, Value like, int64_t lines, int64_t pitch) {
      const int64_t size = (lines * pitch + 63) / 64 * 64;
      VariantBuilder& variant = builder_.variant();
      const TensorId tensor = variant.temporary(name, like.type(), {variant.program().processors, size});
      return Lines{builder_.memory_of(tensor), worker * size, pitch};
    };
    for (const plan::Chain::Score& score : problem_.scores) {
      const int64_t depth = at_most_of(score.depth.extent, most_depth_);
      scores_.push_back({buffer("row_values", score.a, depth, kPitch),
                         buffer("column_values", score.b, kGroup, depth),
                         buffer("scores", score.term, tile_.columns, kPitch)});
    }
    for (size_t k = 0; k < problem_.operands.size(); ++k) {
      const Value operand = problem_.operands[k];
      const int64_t width = (at_most_of(problem_.width->extent, tile_.width) + kGroup - 1) / kGroup * kGroup;
      products_.push_back({buffer("weights", operand, tile_.columns, kPitch),
                           buffer("operand", operand, tile_.columns, width),
                           buffer("sums", operand, width, kPitch)});
    }
  }

  CellLayout layout() const {
    CellLayout layout{.tile_columns = tile_.columns,
                      .slots = sym::floordiv(kTileRows, lanes()),
                      .row = [this](Expr slot) { return rows_in(slot); },
                      .cells = tile_.columns,
                      .column = [](Expr cell) { return cell; }};
    const auto as_cells = [this](const Lines& buffer) {
      return CellArray{buffer.memory,
                       [this, buffer](Expr slot, Expr cell) { return buffer.at(cell, rows_in(slot)); }};
    };
    for (const ScoreBuffers& score : scores_) layout.scores.push_back(as_cells(score.sums));
    for (const ProductBuffers& product : products_) layout.weights.push_back(as_cells(product.weights));
    return layout;
  }

  Value load(const Lines& from, Expr line, Expr place) {
    return builder_.load(builder_.access(from.memory, from.at(line, place)));
  }
  void put(const Lines& to, Expr line, Expr place, Value value) {
    value = builder_.evaluate(value);
    builder_.store(builder_.access(to.memory, to.at(line, place)), value);
  }
  void clear(const Lines& buffer, Expr lines, Type type) {
    builder_.loop("line", 0, lines, 1, [&](Expr line) {
      builder_.loop("slot", 0, sym::floordiv(kTileRows, lanes()), 1,
                    [&](Expr slot) { put(buffer, line, rows_in(slot), number(type, 0)); });
    });
  }

  void run(const Item& item, RowStates& states) {
    rows_ = builder_.let("rows", sym::min(kTileRows, problem_.row.extent - item.first_row));
    if (problem_.width)
      width_ = builder_.let("width", sym::min(tile_.width, problem_.width->extent - item.first_width));
    states.begin(item);
    for (size_t k = 0; k < products_.size(); ++k) {
      clear(products_[k].sums, products_[k].operand.pitch, problem_.operands[k].type());
      // Whole register tiles read weights that no row has, which must not be slow subnormals.
      builder_.branch(less(rows_, kTileRows),
                      [&] { clear(products_[k].weights, tile_.columns, problem_.operands[k].type()); });
    }
    builder_.loop("step", item.first_step, item.end_step, 1, [&](Expr step) {
      first_column_ = step * tile_.columns;
      columns_ = builder_.let("columns", sym::min(tile_.columns, problem_.column.extent - first_column_));
      for (size_t k = 0; k < scores_.size(); ++k) find_scores(item, k, equal(step, item.first_step));
      states.fold(item, step);
      for (size_t k = 0; k < products_.size(); ++k) add_product(item, k, states);
    });
    states.store(item, tile_.width, [&](Expr slot, const Outputs&, const RowStates::WidthVisitor& visit) {
      builder_.loop(problem_.width->index.name(), 0, width_, 1, [&](Expr place) {
        Values sums;
        for (const ProductBuffers& product : products_)
          sums.push_back(load(product.sums, place, rows_in(slot)));
        visit(place, sums);
      });
    });
  }

  // Evaluates a column's value into a line, for `count` points of an axis from `first`.
  void pack_line(Point point, Value value, const plan::Axis& along, Expr first, Expr count, const Lines& to,
                 Expr line) {
    for_each_vector(builder_, along.index.name(), 0, count, true, [&](Expr place) {
      point.coordinates[along.index] = first + place;
      put(to, line, place, at(point, value));
    });
  }

  // The rows' values stay packed from step to step, unless they are too deep.
  void find_scores(const Item& item, size_t which, Value is_first_step) {
    const plan::Chain::Score& score = problem_.scores[which];
    const ScoreBuffers& buffers = scores_[which];
    const Expr extent = score.depth.extent;
    builder_.loop("first_depth", 0, sym::max(extent, 1), most_depth_, [&](Expr first) {
      const Expr depth = builder_.let("depth", sym::min(most_depth_, extent - first));
      builder_.branch(either(is_first_step, less(most_depth_, extent)),
                      [&] { pack_rows(item, which, first, depth); });
      builder_.loop("group", 0, columns_, kGroup, [&](Expr group) {
        builder_.loop("line", 0, kGroup, 1, [&](Expr line) {
          Point point = item.point;
          point.coordinates[problem_.column.index] = builder_.let(
              problem_.column.index.name(), first_column_ + sym::min(group + line, columns_ - 1));
          pack_line(point, score.b, score.depth, first, depth, buffers.b, line);
        });
        multiply(
            score.term, buffers.a, depth, [&](Expr line, Expr k) { return load(buffers.b, line, k); },
            [&](Expr line, Expr slot, Value sum) {
              const Value is_later =
                  extent.constant().value_or(most_depth_ + 1) > most_depth_ ? less(0, first) : boolean(false);
              const Value earlier = builder_.load(builder_.access(
                  buffers.sums.memory, buffers.sums.at(group + line, rows_in(slot)), is_later));
              put(buffers.sums, group + line, rows_in(slot),
                  is_later.is(0) ? sum : apply(Op::Add, {earlier, sum}));
            });
      });
    });
  }

  void pack_rows(const Item& item, size_t which, Expr first, Expr depth) {
    const plan::Chain::Score& score = problem_.scores[which];
    const Expr strip = strip_vectors(score.term.type()) * lanes();
    builder_.loop("row", 0, sym::ceildiv(rows_, strip) * strip, 1, [&](Expr row) {
      Point point = item.point;
      point.coordinates[problem_.row.index] =
          builder_.let(problem_.row.index.name(), item.first_row + sym::min(row, rows_ - 1));
      builder_.loop(score.depth.index.name(), 0, depth, 1, [&](Expr k) {
        point.coordinates[score.depth.index] = first + k;
        put(scores_[which].a, k, row, at(point, score.a));
      });
    });
  }

  void add_product(const Item& item, size_t which, RowStates& states) {
    const ProductBuffers& buffers = products_[which];
    const Value operand = problem_.operands[which];
    const Type type = operand.type();
    builder_.loop("line", 0, columns_, 1, [&](Expr line) {
      Point point = item.point;
      point.coordinates[problem_.column.index] = first_column_ + line;
      pack_line(point, operand, *problem_.width, item.first_width, width_, buffers.operand, line);
      builder_.loop("spare", width_, sym::ceildiv(width_, kGroup) * kGroup, 1,
                    [&](Expr place) { put(buffers.operand, line, place, number(type, 0)); });
    });
    builder_.loop("group", 0, width_, kGroup, [&](Expr group) {
      multiply(
          apply(Op::Mul, {variable(type, 0), variable(type, 1)}), buffers.weights, columns_,
          [&](Expr line, Expr k) { return load(buffers.operand, k, group + line); },
          [&](Expr line, Expr slot, Value sum) {
            const Value earlier = load(buffers.sums, group + line, rows_in(slot));
            const Value rescaling = states.rescaling(which, slot);
            put(buffers.sums, group + line, rows_in(slot),
                rescaling ? apply(Op::Fma, {earlier, rescaling, sum}) : apply(Op::Add, {earlier, sum}));
          });
    });
  }

  // Three quarters of the registers hold sums.
  Expr strip_vectors(Type type) const {
    return sym::floordiv(builder_.variant().program().cpu_registers, bytes_of(type) == 8 ? 16 : 8);
  }

  // Sums the term of a vector of rows and a scalar over `steps`, for a group of lines and all rows.
  void multiply(Value term, const Lines& rows, Expr steps,
                const std::function<Value(Expr line, Expr k)>& scalar,
                const std::function<void(Expr line, Expr slot, Value sum)>& finish) {
    const Expr vectors = strip_vectors(term.type());
    const int sums =
        builder_.allocate(Memory::Space::Private, "tile", term.type(), kGroup * vectors * lanes());
    const auto each_register =
        [&](const std::function<void(Expr line, Expr vector, const Access& sum)>& visit) {
          builder_.unrolled("line", kGroup, [&](Expr line) {
            builder_.unrolled("vector", vectors, [&](Expr vector) {
              visit(line, vector, builder_.access(sums, rows_in(line * vectors + vector)));
            });
          });
        };
    builder_.loop("slot", 0, sym::ceildiv(rows_, lanes()), vectors, [&](Expr slot) {
      each_register([&](Expr, Expr, const Access& sum) { builder_.store(sum, number(term.type(), 0)); });
      builder_.loop("k", 0, steps, 1, [&](Expr k) {
        each_register([&](Expr line, Expr vector, const Access& sum) {
          const Value a = load(rows, k, rows_in(slot + vector));
          const Value b = scalar(line, k);
          builder_.store(sum, plus_term(builder_.load(sum), term, a, b));
        });
      });
      each_register([&](Expr line, Expr vector, const Access& sum) {
        finish(line, slot + vector, builder_.load(sum));
      });
    });
  }

  Problem problem_;
  TileShape tile_;
  int64_t most_depth_;
  Work work_;
  Expr workers_;
  Builder builder_;
  std::vector<ScoreBuffers> scores_;
  std::vector<ProductBuffers> products_;
  Expr rows_, width_, first_column_, columns_;  // of the item and the step in hand
};

}  // namespace

void lower_chain_cpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  for (const auto strides : {ChoiceBuilder::Strides::Contiguous, ChoiceBuilder::Strides::Any})
    choice.add(strides, [&](VariantBuilder& variant) { CpuChain(variant, kernel).launch(); });
}

}  // namespace tdslc::loops
