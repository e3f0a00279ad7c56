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

constexpr int64_t kGroup = 6;  // lines of a register tile
constexpr int64_t kWantedItems = 32;

// A worker's part of a temporary.
struct Lines {
  int memory = 0;
  Expr first, pitch;

  Expr at(Expr line, Expr place) const { return first + line * pitch + place; }
};

// Whole register tiles on every target. More rows share the packing of a column, but waste more at a mask's
// edge.
int64_t choose_rows(const VariantBuilder& variant, const Problem& problem) {
  return problem.window.is_everything() && !problem.scores.empty() ? variant.tile(128, 64) : 64;
}

class CpuChain {
 public:
  CpuChain(VariantBuilder& variant, const plan::Kernel& kernel)
      : problem_(make_problem(variant, kernel)),
        tile_{choose_rows(variant, problem_), variant.tile(16 * kGroup, 2 * kGroup),
              variant.tile(44 * kGroup, 2 * kGroup)},
        most_depth_(variant.tile(256, 16)),
        work_(variant, problem_, tile_, variant.tile(kWantedItems, 4)),
        builder_(variant, "chain", variant.program().cpu_lanes) {}

  void launch() {
    builder_.kernel().interleaves = builder_.variant().is_contiguous();
    // Alone, a call may be on any thread of the caller's own team.
    const Value is_alone = equal(builder_.kernel().last - builder_.kernel().first, work_.count());
    allocate(builder_.let("worker", select(is_alone, index(0), index(builder_.thread()))));
    RowStates states(builder_, problem_, work_, layout());
    builder_.tasks("item", [&](Expr number) { run(work_.locate(builder_, number), states); });
    const Expr cells = count_points(problem_.batch) * problem_.row.extent * problem_.column.extent;
    builder_.launch_cpu(work_.count(), sym::floordiv(cells * 32, sym::max(work_.count(), 1)),
                        fmt::format("{}; tiles of {} by {}, with vectors across rows{}", problem_.describe(),
                                    tile_.rows, tile_.columns, work_.describe()));
    work_.launch_merge();
  }

 private:
  struct ScoreBuffers {
    Lines a, b, sums;  // [slot][depth][lane], [column][depth], [slot][column][lane]
  };
  struct ProductBuffers {
    Lines weights, operand, sums;  // [slot][column][lane], [column][width], [slot][width][lane]
  };

  Expr lanes() const { return builder_.lanes(); }
  Expr rows_in(Expr slot) const { return slot * lanes() + builder_.lane(); }
  Expr slots() const { return sym::floordiv(tile_.rows, lanes()); }
  int64_t at_most_of(Expr extent, int64_t most) const {
    return std::min(extent.constant().value_or(most), most);
  }

  void allocate(Expr worker) {
    const auto buffer = [&](const std::string& name, Value like, int64_t cells, Expr pitch) {
      const int64_t size = (cells + 63) / 64 * 64;
      VariantBuilder& variant = builder_.variant();
      const TensorId tensor = variant.temporary(name, like.type(), {variant.program().processors, size});
      return Lines{builder_.memory_of(tensor), worker * size, pitch};
    };
    // Spare vectors keep the slots from sharing their sets in the cache.
    const auto of_rows = [&](const std::string& name, Value like, int64_t vectors) {
      return buffer(name, like, (vectors + 4) * tile_.rows, (vectors + 4) * lanes());
    };
    for (const plan::Chain::Score& score : problem_.scores) {
      const int64_t depth = at_most_of(score.depth.extent, most_depth_);
      scores_.push_back({of_rows("row_values", score.a, depth),
                         buffer("column_values", score.b, tile_.columns * depth, depth),
                         of_rows("scores", score.term, tile_.columns)});
    }
    for (const Value operand : problem_.operands) {
      const int64_t width = (at_most_of(problem_.width->extent, tile_.width) + kGroup - 1) / kGroup * kGroup;
      products_.push_back({of_rows("weights", operand, tile_.columns),
                           buffer("operand", operand, tile_.columns * width, width),
                           of_rows("sums", operand, width)});
    }
  }

  CellLayout layout() const {
    CellLayout layout{.tile_columns = tile_.columns,
                      .slots = slots(),
                      .row = [this](Expr slot) { return rows_in(slot); },
                      .cells = tile_.columns,
                      .column = [](Expr cell) { return cell; }};
    const auto as_cells = [this](const Lines& buffer) {
      return CellArray{buffer.memory,
                       [this, buffer](Expr slot, Expr cell) { return buffer.at(slot, rows_in(cell)); }};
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
      builder_.loop("slot", 0, slots(), 1,
                    [&](Expr slot) { put(buffer, slot, rows_in(line), number(type, 0)); });
    });
  }

  void run(const Item& item, RowStates& states) {
    rows_ = builder_.let("rows", sym::min(tile_.rows, problem_.row.extent - item.first_row));
    if (problem_.width)
      width_ = builder_.let("width", sym::min(tile_.width, problem_.width->extent - item.first_width));
    states.begin(item);
    for (size_t k = 0; k < products_.size(); ++k) {
      clear(products_[k].sums, products_[k].operand.pitch, problem_.operands[k].type());
      // Whole register tiles read weights that no row has, which must not be slow subnormals.
      builder_.branch(less(rows_, tile_.rows),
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
          sums.push_back(load(product.sums, slot, rows_in(place)));
        visit(place, sums);
      });
    });
  }

  // Evaluates a column's value into a line, for `count` points of an axis from `first`.
  void pack_line(Point point, Value value, const plan::Axis& along, Expr first, Expr count, const Lines& to,
                 Expr line) {
    const auto pack = [&](Expr place) {
      point.coordinates[along.index] = first + place;
      put(to, line, place, at(point, value));
    };
    const std::string& name = along.index.name();
    const Expr rest =
        builder_.let("rest", builder_.variant().is_contiguous() ? count - sym::mod(count, lanes()) : 0);
    builder_.branch(less(0, rest), [&] {
      builder_.tight_loop(name, 0, rest, lanes(), [&](Expr place) { pack(place + builder_.lane()); });
    });
    for_each_vector(builder_, name, rest, count, false, pack);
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
      builder_.loop("line", 0, sym::ceildiv(columns_, kGroup) * kGroup, 1, [&](Expr line) {
        Point point = item.point;
        point.coordinates[problem_.column.index] =
            builder_.let(problem_.column.index.name(), first_column_ + sym::min(line, columns_ - 1));
        pack_line(point, score.b, score.depth, first, depth, buffers.b, line);
      });
      const Value is_later =
          extent.constant().value_or(most_depth_ + 1) > most_depth_ ? less(0, first) : boolean(false);
      multiply(
          score.term, buffers.a, depth, columns_, [&](Expr line, Expr k) { return load(buffers.b, line, k); },
          [&](Expr line, Expr slot, Value sum) {
            const Value earlier = builder_.load(
                builder_.access(buffers.sums.memory, buffers.sums.at(slot, rows_in(line)), is_later));
            put(buffers.sums, slot, rows_in(line), is_later.is(0) ? sum : apply(Op::Add, {earlier, sum}));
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
      const std::vector<Expr> place =
          builder_.split(row, {{Expr::new_index("slot"), slots()}, {Expr::new_index("lane"), lanes()}});
      builder_.loop(score.depth.index.name(), 0, depth, 1, [&](Expr k) {
        point.coordinates[score.depth.index] = first + k;
        put(scores_[which].a, place[0], k * lanes() + place[1], at(point, score.a));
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
    multiply(
        apply(Op::Mul, {variable(type, 0), variable(type, 1)}), buffers.weights, columns_, width_,
        [&](Expr line, Expr k) { return load(buffers.operand, k, line); },
        [&](Expr line, Expr slot, Value sum) {
          const Value earlier = load(buffers.sums, slot, rows_in(line));
          const Value rescaling = states.rescaling(which, slot);
          put(buffers.sums, slot, rows_in(line),
              rescaling ? apply(Op::Fma, {earlier, rescaling, sum}) : apply(Op::Add, {earlier, sum}));
        });
  }

  // Three quarters of the registers hold sums.
  Expr strip_vectors(Type type) const {
    return sym::floordiv(builder_.variant().program().cpu_registers, bytes_of(type) == 8 ? 16 : 8);
  }

  // Sums the term of a vector of rows and a scalar over `steps`, for all lines and rows. A strip of rows
  // stays in the first-level cache while the groups of lines pass.
  void multiply(Value term, const Lines& rows, Expr steps, Expr lines,
                const std::function<Value(Expr line, Expr k)>& scalar,
                const std::function<void(Expr line, Expr slot, Value sum)>& finish) {
    const Expr vectors = strip_vectors(term.type());
    const int sums =
        builder_.allocate(Memory::Space::Private, "tile", term.type(), kGroup * vectors * lanes());
    const int operands = builder_.allocate(Memory::Space::Private, "strip",
                                           builder_.kernel().memories[rows.memory].type, vectors * lanes());
    const auto each_register =
        [&](const std::function<void(Expr line, Expr vector, const Access& sum)>& visit) {
          builder_.unrolled("line", kGroup, [&](Expr line) {
            builder_.unrolled("vector", vectors, [&](Expr vector) {
              visit(line, vector, builder_.access(sums, rows_in(line * vectors + vector)));
            });
          });
        };
    const auto multiply_tile = [&](Expr slot, Expr group) {
      each_register([&](Expr, Expr, const Access& sum) { builder_.store(sum, number(term.type(), 0)); });
      const auto step = [&](Expr k) {
        builder_.unrolled("vector", vectors, [&](Expr vector) {
          const Value a = builder_.call(Call::Function::InRegister, {load(rows, slot + vector, rows_in(k))});
          builder_.store(builder_.access(operands, rows_in(vector)), a);
        });
        each_register([&](Expr line, Expr vector, const Access& sum) {
          const Value a = builder_.load(builder_.access(operands, rows_in(vector)));
          builder_.store(sum, plus_term(builder_.load(sum), term, a, scalar(group + line, k)));
        });
      };
      builder_.variant().is_contiguous() ? builder_.tight_loop("k", 0, steps, 1, step)
                                         : builder_.loop("k", 0, steps, 1, step);
      each_register([&](Expr line, Expr vector, const Access& sum) {
        finish(group + line, slot + vector, builder_.load(sum));
      });
    };
    builder_.loop_apart("strip", sym::ceildiv(rows_, vectors * lanes()), [&](Expr strip) {
      builder_.loop("group", 0, lines, kGroup, [&](Expr group) { multiply_tile(strip * vectors, group); });
    });
  }

  Problem problem_;
  TileShape tile_;
  int64_t most_depth_;
  Work work_;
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
