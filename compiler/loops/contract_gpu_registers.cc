// Contractions of any kind in register tiles. A block's threads evaluate each step's operands into shared
// memory, one step ahead, and each thread merges the terms of its own rows and columns.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/loops/contract_gpu.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

constexpr int64_t kMostFetchedWords = 80;  // by a thread, before it needs its registers for states

struct Shape {
  std::array<int64_t, 2> threads, cells;  // along m and n: a block's threads, and a thread's cells
  int64_t depth = 8;

  int64_t rows(size_t side) const { return threads[side] * cells[side]; }
  std::array<int64_t, 2> tile() const { return {rows(0), rows(1)}; }
  int64_t thread_count() const { return threads[0] * threads[1]; }
};

int64_t state_words(const Problem& problem) {
  int64_t words = 0;
  for (const Value state : problem.states) words += std::max(1, bytes_of(state.type()) / 4);
  return words;
}

// For each point along k.
int64_t fetched_words(const Problem& problem, const Shape& shape) {
  int64_t words = 0;
  for (const size_t side : {0, 1}) {
    for (const Operand& operand : problem.sides[side].operands)
      words += shape.rows(side) * std::max(1, bytes_of(operand.value.type()) / 4);
  }
  return words;
}

// Largest first. States take at most 64 registers, unless there are very many.
std::vector<Shape> shapes_for(const VariantBuilder& variant, const Problem& problem) {
  if (variant.options().tiny_tiles) return {{{4, 8}, {8, 4}, 4}, {{8, 4}, {4, 4}, 4}};
  const int64_t words = state_words(problem);
  const size_t operands = problem.sides[0].operands.size() + problem.sides[1].operands.size();
  const int64_t depth = words == 1 && operands == 2 ? 16 : 8;
  std::vector<Shape> shapes;
  if (words == 1) shapes = {{{16, 16}, {8, 8}, 8}, {{16, 8}, {8, 8}, 8}, {{8, 16}, {8, 8}, depth}};
  if (words == 2) shapes = {{{16, 16}, {8, 4}, 8}};
  if (words <= 4) shapes.push_back({{16, 16}, {4, 4}, depth});
  if (words <= 2) shapes.insert(shapes.end(), {{{16, 8}, {8, 4}, 8}, {{8, 16}, {4, 8}, 8}});
  const int64_t cells = words <= 8 ? 4 : 2;
  shapes.push_back({{8, 8}, {cells, cells}, depth});
  return shapes;
}

// In a thread's instructions, of the SM that has the most tiles. Spare SMs take shares of k.
double estimate(const VariantBuilder& variant, const Problem& problem, const Shape& shape) {
  const double tiles = optimize::typical(count_tiles(problem, shape.tile()));
  const auto processors = static_cast<double>(nominal_processors(variant));
  const double most_shares = std::max(1.0, optimize::typical(problem.depth()) / 256);
  const double rounds = tiles < processors ? std::max(1.3 * tiles / processors, 1 / most_shares)
                                           : std::ceil(tiles / processors);
  const int64_t per_thread = shape.cells[0] * shape.cells[1] + shape.cells[0] + shape.cells[1];
  return rounds *
         static_cast<double>(shape.thread_count() * per_thread + 8 * (shape.rows(0) + shape.rows(1)));
}

Shape choose_shape(VariantBuilder& variant, const Problem& problem, Sizes sizes) {
  const std::vector<Shape> shapes = shapes_for(variant, problem);
  if (problem.is_fixed() && variant.is_contiguous()) {
    Shape best =
        std::ranges::min(shapes, {}, [&](const Shape& shape) { return estimate(variant, problem, shape); });
    // A short k is one step, so that a block waits for memory once.
    const int64_t depth = (*problem.depth().constant() + 7) / 8 * 8;
    if (fetched_words(problem, best) * depth > kMostFetchedWords * best.thread_count() ||
        variant.options().tiny_tiles)
      return best;
    best.depth = depth;
    // Two warps could not hide the wait for shared memory.
    if (best.thread_count() == 64 && best.cells[1] == 4) best = {{8, 16}, {4, 2}, depth};
    return best;
  }
  if (sizes == Sizes::Any) return shapes.back();
  for (const size_t side : {0, 1}) variant.assume_at_most(shapes[0].rows(side) / 2, problem.rows(side));
  variant.assume_at_most(nominal_processors(variant) / 2, count_tiles(problem, shapes[0].tile()));
  return shapes[0];
}

int64_t choose_lanes(const Problem& problem, const Shape& shape) {
  int64_t lanes = std::min<int64_t>(4, shape.cells[1]);
  for (const Side& side : problem.sides) {
    for (const Operand& operand : side.operands)
      lanes = std::min<int64_t>(lanes, 16 / bytes_of(operand.value.type()));
  }
  return lanes;
}

class RegisterTiles {
 public:
  RegisterTiles(VariantBuilder& variant, const Problem& problem, const Shape& shape, const Shares& shares)
      : problem_(problem),
        shape_(shape),
        shares_(shares),
        lanes_(choose_lanes(problem, shape)),
        builder_(variant, fmt::format("{}x{}", shape.rows(0), shape.rows(1)), lanes_) {}

  void launch() {
    const TileGrid grid(builder_.variant(), problem_, shares_, shape_.tile());
    tile_ = grid.locate(builder_, builder_.block());
    const auto own =
        builder_.split(builder_.thread(), {{sym::Expr::new_index("thread_m"), shape_.threads[0]},
                                           {sym::Expr::new_index("thread_n"), shape_.threads[1]}});
    own_ = {own[0], own[1]};
    for (const size_t side : {0, 1}) {
      for (const Operand& operand : problem_.sides[side].operands) add_operand(side, operand);
    }

    const sym::Expr first = builder_.let("first", shares_.first_step(tile_.point));
    const sym::Expr last = builder_.let("last", shares_.end_step(tile_.point) - 1);
    stage(first, [] {});
    states_ = allocate_states(builder_, problem_, cells());
    clear_states(builder_, problem_, states_, cells());
    builder_.loop("step", first, last, 1, [&](sym::Expr step) {
      stage(step + 1, [&] {
        const sym::Expr buffer = builder_.let("buffer", sym::mod(step, 2));
        builder_.unrolled("k", shape_.depth, [&](sym::Expr k) { merge_terms(buffer, k); });
      });
    });
    // The last step may be short, and a reducer need not have a term that changes nothing.
    const sym::Expr rest =
        builder_.let("rest", sym::min(shape_.depth, problem_.depth() - last * shape_.depth));
    const sym::Expr buffer = builder_.let("buffer", sym::mod(last, 2));
    const auto merge_last = [&](sym::Expr k) { merge_terms(buffer, k); };
    is_one_step() ? builder_.unrolled("k", rest, merge_last) : builder_.loop("k", 0, rest, 1, merge_last);

    const auto store_all = [&](const Outputs& outputs) { store_tile(outputs); };
    shares_.store(builder_, store_all, store_all);
    if (cells() * state_words(problem_) <= 64 && operands_.size() == 2) {
      builder_.kernel().resident_blocks = static_cast<int>(512 / shape_.thread_count());
    }
    builder_.launch_gpu(grid.count(), shape_.thread_count(),
                        fmt::format("{}; {} by {} by {} tiles, of which a thread holds {} by {}{}",
                                    problem_.describe(), shape_.rows(0), shape_.rows(1), shape_.depth,
                                    shape_.cells[0], shape_.cells[1], shares_.describe()));
  }

 private:
  struct Staged {
    size_t side;
    bool runs_along_k;
    int64_t width;
    TileFetch fetch;
    int shared;    // [buffer][k][row]
    int fragment;  // the thread's rows at one k
  };

  bool is_one_step() const { return problem_.is_fixed() && problem_.depth().constant() <= shape_.depth; }
  int64_t cells() const { return shape_.cells[0] * shape_.cells[1]; }
  // The padding puts the pieces of a row in different banks.
  int64_t pitch(size_t side) const { return shape_.rows(side) + lanes_; }
  // A thread's rows come in vectors, between which lie the other threads'.
  sym::Expr own_vector(size_t side, sym::Expr vector) const {
    return vector * shape_.threads[side] + own_[side];
  }

  void add_operand(size_t side, const Operand& operand) {
    const plan::Axis& along = (operand.runs_along_k ? problem_.k : problem_.sides[side].axes).back();
    const int64_t width = choose_width(builder_.variant(), {operand.value}, {}, along, lanes_);
    // Eight points along k are a sector of memory, and more would meet in the banks of shared memory.
    const int64_t most_across = operand.runs_along_k ? 8 / width : shape_.thread_count();
    const std::string name = name_of_operand(builder_.variant(), operand.value);
    operands_.push_back(
        {side, operand.runs_along_k, width,
         TileFetch(builder_, problem_, side, operand, tile_,
                   {shape_.rows(side), shape_.depth, width, shape_.thread_count(), most_across}, true),
         builder_.allocate(Memory::Space::Shared, name + "_tiles", operand.value.type(),
                           (is_one_step() ? 1 : 2) * shape_.depth * pitch(side)),
         builder_.allocate(Memory::Space::Private, name + "_own", operand.value.type(), shape_.cells[side])});
  }

  // Brings a step's operands to shared memory. Their loads are in flight during `meanwhile`.
  void stage(sym::Expr step, const std::function<void()>& meanwhile) {
    std::vector<std::vector<TileFetch::Piece>> pieces;
    Values values;
    for (const Staged& operand : operands_) {
      pieces.push_back(operand.fetch.pieces(step));
      for (const TileFetch::Piece& piece : pieces.back()) values.push_back(piece.value);
    }
    builder_.prefetch(values);
    meanwhile();
    const sym::Expr buffer = builder_.let("next", sym::mod(step, 2));
    for (size_t which = 0; which < operands_.size(); ++which) {
      for (const TileFetch::Piece& piece : pieces[which]) put(operands_[which], piece, buffer);
    }
    builder_.emit(Barrier{});
  }

  void put(const Staged& operand, const TileFetch::Piece& piece, sym::Expr buffer) {
    const sym::Expr first = (buffer * shape_.depth + piece.k) * pitch(operand.side) + piece.row;
    const sym::Expr lanes =
        operand.width == 1 ? 0 : builder_.lane() * (operand.runs_along_k ? pitch(operand.side) : 1);
    builder_.store(builder_.access(operand.shared, first + lanes, piece.exists), piece.value);
  }

  void merge_terms(sym::Expr buffer, sym::Expr k) {
    for (const Staged& operand : operands_) {
      repeat(builder_, "vector", shape_.cells[operand.side] / lanes_, [&](sym::Expr vector) {
        const sym::Expr first =
            (buffer * shape_.depth + k) * pitch(operand.side) + own_vector(operand.side, vector) * lanes_;
        const Value loaded = builder_.load(builder_.access(operand.shared, first + builder_.lane()));
        builder_.store(builder_.access(operand.fragment, vector * lanes_ + builder_.lane()), loaded);
      });
    }
    repeat(builder_, "row", shape_.cells[0], [&](sym::Expr row) {
      repeat(builder_, "column", shape_.cells[1], [&](sym::Expr column) { merge_cell(row, column); });
    });
  }

  void merge_cell(sym::Expr row, sym::Expr column) {
    std::unordered_map<Value, Value> leaves;
    for (int which = 0; which < std::ssize(operands_); ++which) {
      const Value leaf = builder_.load(
          builder_.access(operands_[which].fragment, operands_[which].side == 0 ? row : column));
      leaves[variable(leaf.type(), which)] = leaf;
    }
    size_t first = 0;
    for (const Problem::Product& product : problem_.products) {
      const auto cell = [&](size_t state) {
        return builder_.access(states_[first + state], row * shape_.cells[1] + column);
      };
      Values before;
      Values terms;
      for (size_t state = 0; state < product.terms.size(); ++state) {
        before.push_back(builder_.load(cell(state)));
        terms.push_back(tensor::replace(product.terms[state], leaves));
      }
      const Values after = merge_states(product.reducer, before, terms);
      for (size_t state = 0; state < after.size(); ++state) builder_.store(cell(state), after[state]);
      first += after.size();
    }
  }

  // Hopper takes the least of a state and a sum in one instruction, if min() does not hide it from ptxas.
  Values merge_states(const Reducer& reducer, const Values& states, const Values& terms) {
    const Value term = terms[0];
    const bool is_least = reducer.kind == Reducer::Kind::Min;
    const bool is_tropical = (is_least || reducer.kind == Reducer::Kind::Max) && term.type() == Type::I32 &&
                             term.op() == Op::Add && term[0].op() == Op::Variable &&
                             term[1].op() == Op::Variable;
    if (!is_tropical || !builder_.variant().is_cuda()) return merged(reducer, states, terms);
    return {builder_.call(is_least ? Call::Function::Lesser : Call::Function::Greater, {states[0], term})};
  }

  void store_tile(const Outputs& outputs) {
    const Axes& columns = problem_.sides[1].axes;
    const int64_t width = choose_width(builder_.variant(), {}, outputs, columns.back(), lanes_);
    // Calls the body for each piece of a side, with its first cell.
    const auto each_piece = [&](size_t side, int64_t piece_width,
                                const std::function<void(const Point&, sym::Expr)>& body) {
      const int64_t per_vector = lanes_ / piece_width;
      repeat(builder_, side == 0 ? "rows" : "columns", shape_.cells[side] / lanes_, [&](sym::Expr vector) {
        repeat(builder_, side == 0 ? "row" : "column", per_vector, [&](sym::Expr part) {
          const sym::Expr piece = tile_.place[side] * (shape_.rows(side) / piece_width) +
                                  own_vector(side, vector) * per_vector + part;
          body(locate_piece(builder_, problem_.sides[side].axes, piece, piece_width, shape_.rows(side),
                            Edge::Guard),
               vector * lanes_ + part);
        });
      });
    };
    each_piece(0, 1, [&](const Point& row, sym::Expr row_cell) {
      each_piece(1, width, [&](const Point& column, sym::Expr column_cell) {
        const Point point = joined(joined(tile_.point, row), with_lanes(builder_, column, columns, width));
        const sym::Expr cell = row_cell * shape_.cells[1] + column_cell + (width == 1 ? 0 : builder_.lane());
        store(builder_, outputs_at(builder_, problem_, outputs, point, states_, cell));
      });
    });
  }

  const Problem& problem_;
  Shape shape_;
  const Shares& shares_;
  int64_t lanes_;
  Builder builder_;
  TileGrid::Tile tile_;
  std::array<sym::Expr, 2> own_;  // the thread's place in its block
  std::vector<Staged> operands_;
  std::vector<int> states_;
};

}  // namespace

void launch_register_tiles(VariantBuilder& variant, Problem problem, Sizes sizes) {
  pack_scattered(variant, problem);
  const Shape shape = choose_shape(variant, problem, sizes);
  const sym::Expr steps = sym::ceildiv(problem.depth(), shape.depth);
  const int64_t blocks = nominal_processors(variant) * variant.tile(512 / shape.thread_count(), 2);
  const Shares shares = sizes == Sizes::Large ? Shares(variant, problem, steps)
                                              : Shares(variant, problem, steps, shape.depth,
                                                       count_tiles(problem, shape.tile()), blocks);
  RegisterTiles(variant, problem, shape, shares).launch();
  shares.launch_merge();
}

}  // namespace tdslc::loops::gpu
