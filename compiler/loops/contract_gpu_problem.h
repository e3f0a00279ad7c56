// A contraction as the GPU's tiled kernels take it, and what those kernels share.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/loops/domain.h"

namespace tdslc::loops::gpu {

struct Operand {
  Value value;
  bool runs_along_k = true;   // in memory; otherwise along its side's axes
  bool is_scattered = false;  // it runs along one of those other than the last
};

struct Side {
  Axes axes;
  std::vector<Operand> operands;
};

// Axes are ordered and merged so that memory runs along the last of each list.
struct Problem {
  struct Product {
    tensor::Reducer reducer;
    Values terms;  // Variable s is operand number s, counted through both sides
  };

  Axes batch, k;
  std::array<Side, 2> sides;  // m, n
  std::vector<Product> products;
  Values states;  // of all products in turn: placeholders, which the outputs use
  Outputs outputs;

  sym::Expr rows(size_t side) const { return count_points(sides[side].axes); }
  sym::Expr depth() const { return count_points(k); }
  // Whether the compiler knows every extent, and so can choose the best tile.
  bool is_fixed() const;
  // The part of it in a range of a side's one axis.
  Problem part(size_t side, sym::Expr begin, sym::Expr end) const;
  std::string describe() const;
};

// Assumes that no axis is empty.
Problem make_problem(VariantBuilder& variant, const plan::Kernel& kernel);

// The row-major number of a point.
sym::Expr flatten(const Axes& axes);
// The name of the first tensor in a value.
std::string name_of_operand(const VariantBuilder& variant, Value value);

// Conditions on sizes, not yet assumed.
using Conditions = Values;
// Adds what makes an offset a multiple of `elements`, or says that nothing can.
bool require_aligned(const VariantBuilder& variant, sym::Expr offset, int64_t elements,
                     Conditions& conditions);
// What lets an access run along an axis in aligned vectors.
std::optional<Conditions> vector_conditions(const VariantBuilder& variant, const Touch& touch,
                                            const plan::Axis& along, int64_t lanes);
// Gives `lanes`, and assumes what they need, if vectors along the axis pay for these values; otherwise 1.
int64_t choose_width(VariantBuilder& variant, const Values& values, const Outputs& outputs,
                     const plan::Axis& along, int64_t lanes);

// The SMs that schedules are planned for. It is not the machine's count, so results do not depend on that.
int64_t nominal_processors(const VariantBuilder& variant);

// How the steps along k are shared among blocks. With more than one share, blocks store their states, and a
// second kernel merges those in order.
class Shares {
 public:
  // One share.
  Shares(VariantBuilder& variant, const Problem& problem, sym::Expr steps);
  // As many as bring the tiles up to `blocks`, and enough to keep each running sum short.
  Shares(VariantBuilder& variant, const Problem& problem, sym::Expr steps, int64_t step_depth,
         sym::Expr tiles, int64_t blocks);

  plan::Axis axis() const { return {index_, count_}; }
  // Of the share at a point. None is empty.
  sym::Expr first_step(const Point& point) const;
  sym::Expr end_step(const Point& point) const;

  // Emits the store of a tile: of its partial states, or of the problem's outputs.
  void store(Builder& builder, const std::function<void(const Outputs&)>& partial,
             const std::function<void(const Outputs&)>& whole) const;
  void launch_merge() const;
  std::string describe() const;

 private:
  VariantBuilder& variant_;
  const Problem& problem_;
  sym::Expr index_ = sym::Expr::new_index("share");
  sym::Expr steps_, count_ = 1, steps_each_;
  Outputs partials_;
};

// The axes that number a kernel's tiles: the batch, the share, and a tile of the m by n plane.
class TileGrid {
 public:
  TileGrid(VariantBuilder& variant, const Problem& problem, const Shares& shares, sym::Expr m_tiles,
           sym::Expr n_tiles);
  // For tiles of so many rows and columns.
  TileGrid(VariantBuilder& variant, const Problem& problem, const Shares& shares,
           std::array<int64_t, 2> tile);

  struct Tile {
    Point point;                     // the batch and the share
    std::array<sym::Expr, 2> place;  // along m and n, in tiles
  };
  sym::Expr count() const { return count_points(axes_); }
  // Tiles that run together lie in a band of a few rows, so that their operands meet in the cache.
  Tile locate(Builder& builder, sym::Expr number) const;

 private:
  sym::Expr m_tiles_, n_tiles_;
  Axes axes_;
};

sym::Expr count_tiles(const Problem& problem, std::array<int64_t, 2> tile);

Point joined(Point a, const Point& b);

// Where piece number `piece` of some axes starts, each piece being `width` points of the last. Pieces come in
// tiles of `tile` points, and one past the end is either moved back to the last or marked as outside.
enum class Edge : uint8_t { Clamp, Guard };
Point locate_piece(Builder& builder, const Axes& axes, sym::Expr piece, int64_t width, int64_t tile,
                   Edge edge);
// The point with the vector's lanes along the last of the axes.
Point with_lanes(const Builder& builder, Point point, const Axes& axes, int64_t width);

// One thread's part in bringing an operand's tile of `rows` by `depth` on chip, in pieces of `width` points
// along the way that it runs. Points past an edge repeat earlier ones.
class TileFetch {
 public:
  struct Shape {
    int64_t rows, depth, width, threads;
    int64_t most_across = threads;  // that take neighbouring pieces of one line
  };
  TileFetch(Builder& builder, const Problem& problem, size_t side, const Operand& operand,
            const TileGrid::Tile& tile, Shape shape, bool as_vectors);

  struct Piece {
    Value value;
    sym::Expr row, k;  // in the tile
    Value is_real;     // false for a repeat of an earlier piece
    Value exists;      // false in a thread that has nothing left to fetch
  };
  std::vector<Piece> pieces(sym::Expr step) const;

 private:
  Builder& builder_;
  const Problem& problem_;
  bool runs_along_k_, as_vectors_;
  Shape shape_;
  std::vector<Piece> pieces_;  // their values still use the indices of k
};

// A thread's running states: for each of the problem's, an array of `cells` that starts at its reducer's
// start.
std::vector<int> allocate_states(Builder& builder, const Problem& problem, int64_t cells);
void clear_states(Builder& builder, const Problem& problem, const std::vector<int>& states, int64_t cells);
// The outputs at a point whose states are at `cell`, which may use the lane.
Outputs outputs_at(Builder& builder, const Problem& problem, const Outputs& outputs, const Point& point,
                   const std::vector<int>& states, sym::Expr cell);

// Runs the body for each index below the count, in a loop that the compiler unrolls if there is more than
// one.
void repeat(Builder& builder, const std::string& name, int64_t count,
            const std::function<void(sym::Expr)>& body);

}  // namespace tdslc::loops::gpu
