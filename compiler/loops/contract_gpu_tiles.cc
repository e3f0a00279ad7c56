// How a contraction is cut up: among blocks, and a tile among its threads.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/contract_gpu_problem.h"
#include "compiler/loops/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

constexpr int64_t kLongestSum = 1 << 16;
constexpr int64_t kShortestShare = 256;
constexpr int64_t kBandRows = 8;

}  // namespace

Shares::Shares(VariantBuilder& variant, const Problem& problem, sym::Expr steps)
    : variant_(variant), problem_(problem), steps_(variant.define("steps", steps)), steps_each_(steps_) {
  variant.assume_at_most(problem.depth(), kLongestSum);
}

Shares::Shares(VariantBuilder& variant, const Problem& problem, sym::Expr steps, int64_t step_depth,
               sym::Expr tiles, int64_t blocks)
    : variant_(variant), problem_(problem), steps_(variant.define("steps", steps)) {
  const sym::Expr to_fill = sym::ceildiv(steps_, sym::max(1, sym::floordiv(blocks, tiles)));
  const int64_t fewest = variant.tile(kShortestShare / step_depth, 2);
  steps_each_ = variant.define("steps_each", sym::min(sym::max(to_fill, fewest), kLongestSum / step_depth));
  count_ = variant.define("shares", sym::ceildiv(steps_, steps_each_));
  if (count_ == 1) return;

  std::vector<sym::Expr> shape = {count_ * sym::min(count_ - 1, 1)};
  Values subscripts = {index(index_)};
  for (const Axes* axes : {&problem.batch, &problem.sides[0].axes, &problem.sides[1].axes}) {
    shape.push_back(count_points(*axes));
    subscripts.push_back(index(flatten(*axes)));
  }
  for (const Value state : problem.states)
    partials_.push_back({variant.temporary("partial", state.type(), shape), subscripts, state});
}

sym::Expr Shares::first_step(const Point& point) const {
  return count_ == 1 ? 0 : point.coordinates.at(index_) * steps_each_;
}

sym::Expr Shares::end_step(const Point& point) const {
  return count_ == 1 ? steps_ : sym::min(first_step(point) + steps_each_, steps_);
}

void Shares::store(Builder& builder, const std::function<void(const Outputs&)>& partial,
                   const std::function<void(const Outputs&)>& whole) const {
  builder.branch(less(1, count_), [&] { partial(partials_); }, [&] { whole(problem_.outputs); });
}

void Shares::launch_merge() const {
  if (count_ == 1) return;
  std::unordered_map<Value, Value> merged;
  for (const Problem::Product& product : problem_.products) {
    const size_t first = merged.size();
    Values terms;
    for (const plan::Output& partial : std::span(partials_).subspan(first, product.terms.size())) {
      terms.push_back(read(partial.tensor, partial.value.type(), partial.subscripts));
    }
    const Value all = reduce({product.reducer, {{index_, index(0), index(count_)}}, terms, boolean(true)});
    for (int k = 0; k < std::ssize(terms); ++k) merged[problem_.states[first + k]] = state(all, k);
  }
  plan::Kernel kernel{.axes = problem_.batch, .outputs = replace(problem_.outputs, merged)};
  for (const Side& side : problem_.sides)
    kernel.axes.insert(kernel.axes.end(), side.axes.begin(), side.axes.end());
  if (count_.constant()) return launch_map_gpu(variant_, kernel, "merge");
  variant_.host_loop("merge", sym::min(count_ - 1, 1),
                     [&](sym::Expr) { launch_map_gpu(variant_, kernel, "merge"); });
}

std::string Shares::describe() const {
  if (count_ == 1) return "";
  return count_.constant() ? fmt::format("; k is split {} ways", *count_.constant())
                           : "; k is split if tiles are few";
}

TileGrid::TileGrid(VariantBuilder& variant, const Problem& problem, const Shares& shares, sym::Expr m_tiles,
                   sym::Expr n_tiles)
    : m_tiles_(variant.define("m_tiles", m_tiles)),
      n_tiles_(variant.define("n_tiles", n_tiles)),
      axes_(problem.batch) {
  if (shares.axis().extent != 1) axes_.push_back(shares.axis());
  axes_.push_back({sym::Expr::new_index("tile"), m_tiles_ * n_tiles_});
}

TileGrid::TileGrid(VariantBuilder& variant, const Problem& problem, const Shares& shares,
                   std::array<int64_t, 2> tile)
    : TileGrid(variant, problem, shares, sym::ceildiv(problem.rows(0), tile[0]),
               sym::ceildiv(problem.rows(1), tile[1])) {}

TileGrid::Tile TileGrid::locate(Builder& builder, sym::Expr number) const {
  const auto axis = [](const char* name, sym::Expr extent) {
    return plan::Axis{sym::Expr::new_index(name), extent};
  };
  const std::vector<sym::Expr> coordinates = builder.split(number, axes_);
  const Point point = point_at(without_last(axes_), coordinates);
  if (n_tiles_.constant().value_or(kBandRows) < kBandRows) {
    const auto place =
        builder.split(coordinates.back(), {axis("m_tile", m_tiles_), axis("n_tile", n_tiles_)});
    return {point, {place[0], place[1]}};
  }
  const auto band =
      builder.split(coordinates.back(), {axis("band", 0), axis("in_band", n_tiles_ * kBandRows)});
  const sym::Expr rows =
      sym::mod(m_tiles_, kBandRows) == 0 ? kBandRows : sym::min(kBandRows, m_tiles_ - band[0] * kBandRows);
  const auto place = builder.split(band[1], {axis("n_tile", n_tiles_), axis("band_row", rows)});
  return {point, {builder.let("m_tile", band[0] * kBandRows + place[1]), place[0]}};
}

sym::Expr count_tiles(const Problem& problem, std::array<int64_t, 2> tile) {
  return count_points(problem.batch) * sym::ceildiv(problem.rows(0), tile[0]) *
         sym::ceildiv(problem.rows(1), tile[1]);
}

Point joined(Point a, const Point& b) {
  a.coordinates.insert(b.coordinates.begin(), b.coordinates.end());
  a.is_inside = both(a.is_inside, b.is_inside);
  return a;
}

Point locate_piece(Builder& builder, const Axes& axes, sym::Expr piece, int64_t width, int64_t tile,
                   Edge edge) {
  Axes pieces = axes;
  pieces.back().extent = sym::ceildiv(axes.back().extent, width);
  const bool has_edge = sym::mod(count_points(axes), tile) != 0;
  if (has_edge && edge == Edge::Clamp) piece = sym::min(piece, count_points(pieces) - 1);
  std::vector<sym::Expr> coordinates = builder.split(piece, pieces);
  const Value is_inside =
      has_edge && edge == Edge::Guard ? less(coordinates[0], pieces[0].extent) : boolean(true);
  coordinates.back() = coordinates.back() * width;
  return {point_at(axes, coordinates).coordinates, is_inside};
}

Point with_lanes(const Builder& builder, Point point, const Axes& axes, int64_t width) {
  if (width > 1) point.coordinates[axes.back().index] = point.coordinates[axes.back().index] + builder.lane();
  return point;
}

TileFetch::TileFetch(Builder& builder, const Problem& problem, size_t side, const Operand& operand,
                     const TileGrid::Tile& tile, Shape shape, bool as_vectors)
    : builder_(builder),
      problem_(problem),
      runs_along_k_(operand.runs_along_k),
      as_vectors_(as_vectors),
      shape_(shape) {
  // Neighbouring threads take neighbouring pieces of a line.
  const int64_t lines = runs_along_k_ ? shape.rows : shape.depth;
  const int64_t across = (runs_along_k_ ? shape.depth : shape.rows) / shape.width;
  const int64_t threads_across = std::min(across, shape.most_across);
  const int64_t lines_at_once = shape.threads / threads_across;
  const auto own = builder.split(builder.thread(), {{sym::Expr::new_index("line"), lines_at_once},
                                                    {sym::Expr::new_index("piece"), threads_across}});
  const Value works = shape.threads % threads_across == 0 ? boolean(true) : less(own[0], lines_at_once);

  const Axes& axes = problem.sides[side].axes;
  const int64_t row_width = runs_along_k_ ? 1 : shape.width;
  std::map<sym::Expr, Value> at_row;
  for (int64_t line = 0; line < lines; line += lines_at_once) {
    for (int64_t piece = 0; piece < across; piece += threads_across) {
      sym::Expr row = own[0] + line;
      sym::Expr k = own[1] + piece;
      if (!runs_along_k_) std::swap(row, k);
      Value exists = line + lines_at_once > lines ? both(works, less(own[0] + line, lines)) : works;
      if (piece + threads_across > across) exists = both(exists, less(own[1] + piece, across));
      Value& value = at_row[row];
      if (!value) {
        const Point first = locate_piece(builder, axes, tile.place[side] * (shape.rows / row_width) + row,
                                         row_width, shape.rows, Edge::Clamp);
        value = at(joined(tile.point, with_lanes(builder, first, axes, as_vectors ? row_width : 1)),
                   operand.value);
      }
      const Value is_real = sym::mod(problem.rows(side), shape.rows) == 0
                                ? boolean(true)
                                : less(tile.place[side] * shape.rows + row * row_width, problem.rows(side));
      pieces_.push_back({value, row * row_width, k, is_real, exists});
    }
  }
}

std::vector<TileFetch::Piece> TileFetch::pieces(sym::Expr step) const {
  const int64_t k_width = runs_along_k_ ? shape_.width : 1;
  std::map<sym::Expr, Point> at_k;
  std::vector<Piece> placed = pieces_;
  for (Piece& piece : placed) {
    if (!at_k.contains(piece.k)) {
      const Point first = locate_piece(builder_, problem_.k, step * (shape_.depth / k_width) + piece.k,
                                       k_width, shape_.depth, Edge::Clamp);
      at_k[piece.k] = with_lanes(builder_, first, problem_.k, as_vectors_ ? k_width : 1);
    }
    piece.value = at(Point{at_k[piece.k].coordinates, piece.exists}, piece.value);
    piece.k = piece.k * k_width;
  }
  return placed;
}

}  // namespace tdslc::loops::gpu
