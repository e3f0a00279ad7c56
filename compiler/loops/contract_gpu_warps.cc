// Sums of products on the tensor cores of sm_80 and later. Each thread's asynchronous copies fill a ring of
// stages in shared memory, from which each warp loads and multiplies fragments.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/loops/contract_gpu.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

constexpr int64_t kCopyBytes = 16;
constexpr int64_t kBlockRows = 16;  // of the fragments that are loaded together
constexpr int64_t kMostSharedBytes = 96 << 10;

struct Shape {
  std::array<int64_t, 2> warps, warp_rows;  // along m and n

  int64_t rows(size_t side) const { return warps[side] * warp_rows[side]; }
  std::array<int64_t, 2> tile() const { return {rows(0), rows(1)}; }
  int64_t threads() const { return warps[0] * warps[1] * kWarp; }
};

Shape choose_shape(const VariantBuilder& variant, const Problem& problem, Type element) {
  if (variant.options().tiny_tiles) return {{1, 2}, {32, 16}};
  const size_t products = problem.products.size();
  std::vector<Shape> shapes;
  if (element == Type::F64) {
    const std::array<int64_t, 2> warp = {products > 2 ? 16 : 32, products > 1 ? 16 : 32};
    shapes = {{{2, 2}, warp}, {{4, 2}, warp}, {{2, 4}, warp}, {{2, 3}, warp},
              {{3, 2}, warp}, {{4, 1}, warp}, {{1, 4}, warp}, {{1, 1}, warp}};
  } else {
    const std::array<int64_t, 2> warp = {products > 2 ? 32 : 64, products > 1 ? 32 : 64};
    shapes = {{{2, 2}, warp}, {{2, 2}, {32, 32}}, {{1, 4}, {16, 32}}, {{4, 1}, {32, 16}}};
  }
  // What tiles cost to multiply and to fetch, with the empty parts of those at the edges.
  return std::ranges::min(shapes, {}, [&](const Shape& shape) {
    const double tiles =
        std::max(optimize::typical(count_tiles(problem, shape.tile())), problem.is_fixed() ? 32.0 : 1.0);
    return tiles * static_cast<double>(shape.rows(0) * shape.rows(1) + 32 * (shape.rows(0) + shape.rows(1)));
  });
}

const plan::Axis& contiguous_axis(const Problem& problem, size_t side, const Operand& operand) {
  return (operand.runs_along_k ? problem.k : problem.sides[side].axes).back();
}

// What lets an operand be copied 16 bytes at a time.
std::optional<Conditions> wide_copy_conditions(VariantBuilder& variant, const Problem& problem, size_t side,
                                               const Operand& operand) {
  const Value read = operand.value;
  // A packed line has room for a whole last piece.
  if (is_packed(variant, read) && (operand.runs_along_k ? problem.k : problem.sides[side].axes).size() == 1)
    return Conditions();
  const plan::Axis& along = contiguous_axis(problem, side, operand);
  if (read.guard().uses(along.index)) return std::nullopt;
  return vector_conditions(variant,
                           {read.id(), read.type(), variant.offset(read.id(), read.subscripts()), read},
                           along, kCopyBytes / bytes_of(read.type()));
}

// One instruction's length along k.
int64_t fragment_depth(Type element) { return element == Type::F64 ? 8 : 32 / bytes_of(element); }

class WarpProducts {
 public:
  WarpProducts(VariantBuilder& variant, const Problem& problem, Type element, const Shape& shape,
               const Shares& shares)
      : problem_(problem),
        element_(element),
        shape_(shape),
        shares_(shares),
        depth_(2 * fragment_depth(element)),
        builder_(variant, fmt::format("mma_{}x{}", shape.rows(0), shape.rows(1)), 2) {}

  void launch() {
    const TileGrid grid(builder_.variant(), problem_, shares_, shape_.tile());
    tile_ = grid.locate(builder_, builder_.block());
    locate_thread();
    add_operands();
    sums_ = allocate_states(builder_, problem_, cells());
    clear_states(builder_, problem_, sums_, cells());

    // A round starts one step's copies, and multiplies the step that was started `stages_ - 1` rounds before.
    const sym::Expr first = builder_.let("first", shares_.first_step(tile_.point));
    const sym::Expr steps = builder_.let("count", shares_.end_step(tile_.point) - first);
    builder_.loop("round", 0, steps + stages_ - 1, 1, [&](sym::Expr round) {
      builder_.emit(Matrix{.op = Matrix::Op::WaitForCopies, .options = {static_cast<int>(stages_ - 2)}});
      builder_.emit(Barrier{});
      builder_.branch(less(round, steps), [&] { copy(first + round, stage_of(round)); });
      builder_.emit(Matrix{.op = Matrix::Op::CommitCopies});
      builder_.branch(at_most(stages_ - 1, round), [&] { multiply(stage_of(round + 1)); });
    });

    const auto store_all = [&](const Outputs& outputs) { store_tile(outputs); };
    shares_.store(builder_, store_all, store_all);
    builder_.launch_gpu(
        grid.count(), shape_.threads(),
        fmt::format(
            "{}; {} tensor cores; {} by {} by {} tiles in {} stages, of which a warp holds {} by {}{}",
            problem_.describe(), name_of(element_), shape_.rows(0), shape_.rows(1), depth_, stages_,
            shape_.warp_rows[0], shape_.warp_rows[1], shares_.describe()));
  }

 private:
  struct Staged {
    size_t side;
    bool runs_along_k;
    int64_t width;
    TileFetch fetch;
    int shared;     // [stage][row][k], or [stage][k][row]
    int fragments;  // four units for each 16 rows of the warp
  };

  int64_t cells() const { return shape_.warp_rows[0] * shape_.warp_rows[1] / kWarp; }
  bool has_wide_elements() const { return bytes_of(element_) >= 4; }

  // The padding puts the lines of a fragment in different banks.
  int64_t pitch(size_t side, bool runs_along_k) const {
    if (runs_along_k) return depth_ + fragment_depth(element_) / 2;
    return shape_.rows(side) + (element_ == Type::F64 ? 4 : 8);
  }
  int64_t stage_size(size_t side, bool runs_along_k) const {
    return pitch(side, runs_along_k) * (runs_along_k ? shape_.rows(side) : depth_);
  }
  sym::Expr offset_in(const Staged& operand, sym::Expr stage, sym::Expr row, sym::Expr k) const {
    const int64_t line = pitch(operand.side, operand.runs_along_k);
    return stage * stage_size(operand.side, operand.runs_along_k) +
           (operand.runs_along_k ? row * line + k : k * line + row);
  }

  sym::Expr stage_of(sym::Expr round) {
    return builder_.let(
        "stage",
        cast(Type::I64, apply(Op::Mod, {cast(Type::U32, index(round)), integer(Type::U32, stages_)})));
  }

  void locate_thread() {
    const auto axis = [](const char* name, int64_t extent) {
      return plan::Axis{sym::Expr::new_index(name), extent};
    };
    const auto place = builder_.split(
        builder_.thread(),
        {axis("warp_m", shape_.warps[0]), axis("warp_n", shape_.warps[1]), axis("in_warp", kWarp)});
    warp_ = {place[0], place[1]};
    in_fragment_ = builder_.split(place[2], {axis("group", 8), axis("in_group", 4)});
    in_matrices_ =
        builder_.split(place[2], {axis("matrix_pair", 2), axis("matrix", 2), axis("matrix_line", 8)});
  }

  void add_operands() {
    int64_t stage_bytes = 0;
    for (const size_t side : {0, 1}) {
      for (const Operand& operand : problem_.sides[side].operands)
        stage_bytes += stage_size(side, operand.runs_along_k) * bytes_of(element_);
    }
    stages_ = std::clamp<int64_t>(kMostSharedBytes / stage_bytes, 2, element_ == Type::F64 ? 3 : 4);
    VariantBuilder& variant = builder_.variant();
    for (const size_t side : {0, 1}) {
      for (const Operand& operand : problem_.sides[side].operands) {
        const auto conditions = wide_copy_conditions(variant, problem_, side, operand);
        for (const Value condition : conditions.value_or(Conditions())) variant.assume(condition);
        if (conditions) variant.assume_aligned(operand.value.id());
        const int64_t width = conditions ? kCopyBytes / bytes_of(element_) : 1;
        const std::string name = name_of_operand(variant, operand.value);
        operands_[side].push_back({side, operand.runs_along_k, width,
                                   TileFetch(builder_, problem_, side, operand, tile_,
                                             {shape_.rows(side), depth_, width, shape_.threads()}, false),
                                   builder_.allocate(Memory::Space::Shared, name + "_stages", element_,
                                                     stages_ * stage_size(side, operand.runs_along_k)),
                                   builder_.allocate(Memory::Space::Private, name + "_fragments",
                                                     has_wide_elements() ? element_ : Type::U32,
                                                     shape_.warp_rows[side] / kBlockRows * 4)});
      }
    }
  }

  void copy(sym::Expr step, sym::Expr stage) {
    for (const std::vector<Staged>& side : operands_) {
      for (const Staged& operand : side) {
        for (const TileFetch::Piece& piece : operand.fetch.pieces(step)) {
          builder_.branch(piece.exists, [&] { copy_piece(operand, piece, step, stage); });
        }
      }
    }
  }

  // Past an edge, and where the read's guard is false, the piece is zeros.
  void copy_piece(const Staged& operand, const TileFetch::Piece& piece, sym::Expr step, sym::Expr stage) {
    const int64_t bytes = operand.width * bytes_of(element_);
    const Access from = builder_.access(piece.value.id(), piece.value.subscripts(), piece.value.guard());
    Value is_wanted = both(from.condition, piece.is_real);
    Value count = integer(Type::I32, bytes);
    if (sym::mod(problem_.depth(), depth_) != 0) {
      const sym::Expr left = problem_.depth() - step * depth_ - piece.k;
      is_wanted = both(is_wanted, less(0, left));
      if (operand.runs_along_k && is_packed(builder_.variant(), piece.value)) {
        count = cast(Type::I32, index(sym::min(left, operand.width) * bytes_of(element_)));
      }
    }
    builder_.emit(Matrix{.op = Matrix::Op::CopyAsync,
                         .arguments = {builder_.evaluate(select(is_wanted, count, integer(Type::I32, 0)))},
                         .reads = {{from.memory, from.offset}},
                         .writes = {{operand.shared, offset_in(operand, stage, piece.row, piece.k)}},
                         .options = {static_cast<int>(bytes)}});
  }

  void multiply(sym::Expr stage) {
    repeat(builder_, "part", depth_ / fragment_depth(element_), [&](sym::Expr part) {
      for (const std::vector<Staged>& side : operands_) {
        for (const Staged& operand : side) {
          repeat(builder_, "rows", shape_.warp_rows[operand.side] / kBlockRows, [&](sym::Expr block) {
            load_fragments(operand, stage, block, part * fragment_depth(element_));
          });
        }
      }
      const int64_t column_count = shape_.warp_rows[1] / 8;
      repeat(builder_, "rows", shape_.warp_rows[0] / kBlockRows, [&](sym::Expr rows) {
        repeat(builder_, "columns", column_count, [&](sym::Expr columns) {
          for (size_t product = 0; product < sums_.size(); ++product) {
            const auto [a, b] = factors_of(problem_, problem_.products[product]);
            builder_.emit(Matrix{
                .op = Matrix::Op::MultiplyAdd,
                .reads = {{operands_[0][a].fragments, rows * 4}, {operands_[1][b].fragments, columns * 2}},
                .writes = {{sums_[product], (rows * column_count + columns) * 4}},
                .options = {static_cast<int>(element_)}});
          }
        });
      });
    });
  }

  // 16 rows by one instruction's depth are four quarters. One fragment of `a` takes them row half first, and
  // two fragments of `b` take them k half first.
  void load_fragments(const Staged& operand, sym::Expr stage, sym::Expr block, sym::Expr k) {
    const sym::Expr first_row = warp_[operand.side] * shape_.warp_rows[operand.side] + block * kBlockRows;
    const auto quarter = [&](sym::Expr pair, sym::Expr member, sym::Expr row, sym::Expr along) {
      const sym::Expr row_half = operand.side == 0 ? member : pair;
      const sym::Expr k_half = operand.side == 0 ? pair : member;
      return offset_in(operand, stage, first_row + row_half * 8 + row,
                       k + k_half * (fragment_depth(element_) / 2) + along);
    };
    if (has_wide_elements()) {
      for (int unit = 0; unit < 4; ++unit) {
        const Value loaded = builder_.load(
            builder_.access(operand.shared, quarter(unit / 2, unit % 2, in_fragment_[0], in_fragment_[1])));
        builder_.store(builder_.access(operand.fragments, block * 4 + unit), loaded);
      }
      return;
    }
    const sym::Expr line = in_matrices_[2];
    const sym::Expr from = quarter(in_matrices_[0], in_matrices_[1], operand.runs_along_k ? line : 0,
                                   operand.runs_along_k ? 0 : line);
    builder_.emit(Matrix{.op = Matrix::Op::LoadFragments,
                         .reads = {{operand.shared, from}},
                         .writes = {{operand.fragments, block * 4}},
                         .options = {operand.runs_along_k ? 0 : 1}});
  }

  void store_tile(const Outputs& outputs) {
    const Axes& n = problem_.sides[1].axes;
    const int64_t width = choose_width(builder_.variant(), {}, outputs, n.back(), 2);
    const int64_t column_count = shape_.warp_rows[1] / 8;
    const auto first = [&](size_t side) { return tile_.place[side] * shape_.warps[side] + warp_[side]; };
    const auto store_row = [&](const Point& row, sym::Expr first_cell) {
      repeat(builder_, "columns", column_count, [&](sym::Expr columns) {
        repeat(builder_, "column", 2 / width, [&](sym::Expr part) {
          const sym::Expr pair = (first(1) * column_count + columns) * 4 + in_fragment_[1];
          const Point column =
              locate_piece(builder_, n, pair * (2 / width) + part, width, shape_.rows(1), Edge::Guard);
          const sym::Expr cell = first_cell + columns * 4 + (width == 1 ? part : builder_.lane());
          store(builder_, outputs_at(builder_, problem_, outputs,
                                     joined(row, with_lanes(builder_, column, n, width)), sums_, cell));
        });
      });
    };
    repeat(builder_, "rows", shape_.warp_rows[0] / kBlockRows, [&](sym::Expr rows) {
      repeat(builder_, "half", 2, [&](sym::Expr half) {
        const sym::Expr row = first(0) * shape_.warp_rows[0] + rows * kBlockRows + half * 8 + in_fragment_[0];
        store_row(joined(tile_.point,
                         locate_piece(builder_, problem_.sides[0].axes, row, 1, shape_.rows(0), Edge::Guard)),
                  rows * column_count * 4 + half * 2);
      });
    });
  }

  const Problem& problem_;
  Type element_;
  Shape shape_;
  const Shares& shares_;
  int64_t depth_, stages_ = 0;
  Builder builder_;
  TileGrid::Tile tile_;
  std::array<sym::Expr, 2> warp_;
  std::vector<sym::Expr> in_fragment_, in_matrices_;  // the thread's place in its warp, in two ways
  std::array<std::vector<Staged>, 2> operands_;
  std::vector<int> sums_;
};

}  // namespace

void launch_warp_products(VariantBuilder& variant, Problem problem, Type element) {
  variant.assume_compute_capability(80);
  if (element == Type::F64) pack_scattered(variant, problem);
  make_copyable(variant, problem, element, [&](const Problem& unpacked, size_t side, const Operand& operand) {
    return bytes_of(element) >= 4 || wide_copy_conditions(variant, unpacked, side, operand).has_value();
  });
  const Shape shape = choose_shape(variant, problem, element);
  const int64_t depth = 2 * fragment_depth(element);
  const Shares shares(variant, problem, sym::ceildiv(problem.depth(), depth), depth,
                      count_tiles(problem, shape.tile()), 2 * nominal_processors(variant));
  WarpProducts(variant, problem, element, shape, shares).launch();
  shares.launch_merge();
}

}  // namespace tdslc::loops::gpu
