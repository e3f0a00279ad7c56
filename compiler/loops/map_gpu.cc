// Pointwise kernels on a GPU: a thread holds a few vectors, or a block transposes a tile.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/loops/families.h"
#include "compiler/loops/map.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

namespace {

// Enough vectors a thread to keep the memory system busy.
int64_t choose_vectors(const VariantBuilder& variant, const std::vector<Touch>& touches,
                       const plan::Kernel& kernel, int64_t lanes) {
  constexpr int64_t kMostVectors = 8;
  if (kernel.axes.empty() || !kernel.inner.empty() || is_large(values_of(kernel.outputs))) return 1;
  std::set<tensor::TensorId> seen;
  int64_t bytes = 0;
  for (const Touch& touch : touches) {
    const bool streams = std::ranges::all_of(
        kernel.axes, [&](const plan::Axis& axis) { return touch.offset.uses(axis.index); });
    if (streams && seen.insert(touch.tensor).second) bytes += lanes * bytes_of(touch.type);
  }
  const int64_t bytes_in_flight = variant.tuned("map_bytes", 64, {32, 128});
  return std::clamp<int64_t>(bytes_in_flight / std::max<int64_t>(bytes, 1), 1, kMostVectors);
}

// Every combination of offsets below the sides.
std::vector<std::vector<int64_t>> offsets_in(const std::vector<int64_t>& sides) {
  std::vector<std::vector<int64_t>> offsets = {{}};
  for (const int64_t side : sides) {
    std::vector<std::vector<int64_t>> longer;
    for (const std::vector<int64_t>& prefix : offsets) {
      for (int64_t offset = 0; offset < side; ++offset) {
        longer.push_back(prefix);
        longer.back().push_back(offset);
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

// Grows a thread's patch of the outer axes, each time along the axis where its points share the most loads.
std::vector<int64_t> choose_patch(const std::vector<Touch>& touches, const Axes& outer, int64_t vectors) {
  const auto count_loads = [&](const std::vector<int64_t>& sides) {
    std::set<std::pair<tensor::TensorId, sym::Expr>> loads;
    for (const std::vector<int64_t>& offsets : offsets_in(sides)) {
      sym::Substitution shifted;
      for (size_t axis = 0; axis < outer.size(); ++axis)
        shifted[outer[axis].index] = outer[axis].index + offsets[axis];
      for (const Touch& touch : touches) loads.emplace(touch.tensor, sym::substitute(touch.offset, shifted));
    }
    return loads.size();
  };
  std::vector<int64_t> best(outer.size(), 1);
  for (int64_t size = 2; size <= vectors; size *= 2) {
    const std::vector<int64_t> before = best;
    for (size_t axis = outer.size(); axis-- > 0;) {
      std::vector<int64_t> sides = before;
      sides[axis] *= 2;
      if (static_cast<double>(sides[axis]) > optimize::typical(outer[axis].extent)) continue;
      if (best == before || count_loads(sides) < count_loads(best)) best = sides;
    }
  }
  return best;
}

class MapLowering {
 public:
  MapLowering(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role)
      : kernel_(kernel),
        touches_(touches_of(variant, {}, kernel.outputs)),
        lanes_(choose_lanes(variant)),
        vectors_(choose_vectors(variant, touches_, kernel, lanes_)),
        threads_(kernel.axes.empty() ? kWarp
                                     : variant.tile(variant.tuned("map_threads", 256, {128, 512}), kWarp)),
        builder_(variant, role, lanes_) {
    // The cache is for the cells that points meet in.
    if (kernel.family == plan::Family::Scatter) builder_.spare_the_cache();
  }

  void launch() {
    const sym::Expr blocks = kernel_.axes.size() == 1 ? build_line() : build_patches();
    builder_.launch_gpu(
        blocks, threads_,
        fmt::format("{} over {}; a thread takes {} of {}", name_of(kernel_.family), describe(kernel_.axes),
                    vectors_ == 1 ? "1 vector" : fmt::format("{} vectors", vectors_), lanes_));
  }

 private:
  int64_t choose_lanes(VariantBuilder& variant) const {
    if (kernel_.axes.empty() || !kernel_.inner.empty() ||
        !can_vectorize(values_of(kernel_.outputs), kernel_.axes.back().index) ||
        (kernel_.family == plan::Family::Scatter && !is_atomic(kernel_.outputs.front()))) {
      return 1;
    }
    return choose_gpu_lanes(variant, touches_, kernel_.axes, kernel_.axes.back());
  }

  sym::Expr element(sym::Expr vector) const { return vector * lanes_ + builder_.lane(); }
  sym::Expr count_vectors() const { return sym::floordiv(kernel_.axes.back().extent, lanes_); }

  // A block takes consecutive vectors of the one axis.
  sym::Expr build_line() {
    const sym::Expr index = kernel_.axes[0].index;
    const sym::Expr count = builder_.variant().define("vectors", count_vectors());
    const sym::Expr first =
        builder_.let(index.name(), builder_.block() * (threads_ * vectors_) + builder_.thread());
    const auto one = [&](sym::Expr vector) {
      store_serially(builder_, kernel_, Point{{{index, element(vector)}}});
    };
    Layout layout;
    for (int64_t k = 0; k < vectors_; ++k) layout.push_back({{{index, element(first + k * threads_)}}});
    const auto all = [&] { vectors_ == 1 ? one(first) : store(builder_, layout, kernel_.outputs); };
    const bool divides = sym::mod(count, threads_ * vectors_) == 0;
    builder_.branch(divides ? tensor::boolean(true) : less(first + (vectors_ - 1) * threads_, count), all,
                    [&] {
                      if (vectors_ > 1) builder_.loop(index.name(), first, count, threads_, one);
                    });
    return sym::ceildiv(count, threads_ * vectors_);
  }

  // A thread takes one vector of the last axis at each point of a patch of the others.
  sym::Expr build_patches() {
    const Axes outer = without_last(kernel_.axes);
    const std::vector<int64_t> sides = choose_patch(touches_, outer, vectors_);
    vectors_ = std::ssize(offsets_in(sides));
    Axes grid = kernel_.axes;
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      grid[axis].extent = builder_.variant().define(
          grid[axis].index.name() + "_count",
          axis < outer.size() ? sym::ceildiv(grid[axis].extent, sides[axis]) : count_vectors());
    }
    const sym::Expr patch = builder_.let("patch", builder_.block() * threads_ + builder_.thread());
    builder_.branch(less(patch, count_points(grid)), [&] {
      std::vector<sym::Expr> corner = builder_.split(patch, grid);
      Value is_whole = tensor::boolean(true);
      for (size_t axis = 0; axis < outer.size(); ++axis) {
        corner[axis] = corner[axis] * sides[axis];
        if (sym::mod(outer[axis].extent, sides[axis]) == 0) continue;
        is_whole = both(is_whole, at_most(corner[axis] + sides[axis], outer[axis].extent));
      }
      if (!corner.empty()) corner.back() = element(corner.back());
      if (vectors_ == 1) return store_serially(builder_, kernel_, point_at(grid, corner));
      builder_.branch(is_whole, [&] { store_patch(corner, sides); }, [&] { store_edge(corner, sides, 0); });
    });
    return sym::ceildiv(count_points(grid), threads_);
  }

  void store_patch(const std::vector<sym::Expr>& corner, const std::vector<int64_t>& sides) {
    Layout layout;
    for (const std::vector<int64_t>& offsets : offsets_in(sides)) {
      std::vector<sym::Expr> coordinates = corner;
      for (size_t axis = 0; axis < offsets.size(); ++axis) coordinates[axis] = corner[axis] + offsets[axis];
      layout.push_back(point_at(kernel_.axes, coordinates));
    }
    store(builder_, layout, kernel_.outputs);
  }

  void store_edge(std::vector<sym::Expr> coordinates, const std::vector<int64_t>& sides, size_t axis) {
    if (axis == sides.size())
      return store(builder_, at(point_at(kernel_.axes, coordinates), kernel_.outputs));
    if (sides[axis] == 1) return store_edge(coordinates, sides, axis + 1);
    const sym::Expr end = sym::min(coordinates[axis] + sides[axis], kernel_.axes[axis].extent);
    builder_.loop(kernel_.axes[axis].index.name(), coordinates[axis], end, 1, [&](sym::Expr coordinate) {
      coordinates[axis] = coordinate;
      store_edge(coordinates, sides, axis + 1);
    });
  }

  const plan::Kernel& kernel_;
  std::vector<Touch> touches_;
  int64_t lanes_, vectors_, threads_;
  Builder builder_;
};

// Loads a tile with a warp along one axis, and changes its layout through shared memory to a warp along the
// other.
void launch_tiles(VariantBuilder& variant, const plan::Kernel& kernel, const Transposition& transposition,
                  const std::string& role) {
  constexpr int64_t kWarps = 4;
  constexpr int64_t kPitch = kWarp + 1;  // so that a column lies in different banks
  const plan::Axis written = kernel.axes.back();
  const plan::Axis read = kernel.axes[transposition.axis];
  Axes grid = kernel.axes;
  for (plan::Axis* tiled : {&grid[transposition.axis], &grid.back()}) {
    tiled->extent = variant.define(tiled->index.name() + "_tiles", sym::ceildiv(tiled->extent, kWarp));
  }

  // Tiles that run together then read whole lines, as they write them.
  std::rotate(&grid[transposition.axis], &grid[transposition.axis] + 1, &grid.back());

  Builder builder(variant, role, 1);
  const Point tile = point_at(grid, builder.split(builder.block(), grid));
  const sym::Expr lane = builder.let("lane", sym::mod(builder.thread(), kWarp));
  const sym::Expr warp = builder.let("warp", sym::floordiv(builder.thread(), kWarp));
  const auto layout_along = [&](const plan::Axis& along, const plan::Axis& across) {
    Layout layout;
    for (int64_t row = 0; row < kWarp; row += kWarps) {
      Point point = tile;
      for (const auto& [axis, offset] : {std::pair(along, lane), std::pair(across, warp + row)}) {
        const sym::Expr coordinate = point.coordinates[axis.index] =
            tile.coordinates.at(axis.index) * kWarp + offset;
        if (sym::mod(axis.extent, kWarp) != 0)
          point.is_inside = both(point.is_inside, less(coordinate, axis.extent));
      }
      layout.push_back(point);
    }
    return layout;
  };

  std::vector<int> tiles;
  for (const Touch& touch : transposition.reads) {
    const Tile loaded = map(builder, layout_along(read, written), touch.read);
    const std::string name = builder.kernel().memories[builder.memory_of(touch.tensor)].name + "_tile";
    tiles.push_back(builder.allocate(Memory::Space::Shared, name, touch.type, kWarp * kPitch));
    for (int64_t k = 0; k < std::ssize(loaded); ++k)
      builder.store(builder.access(tiles.back(), (warp + k * kWarps) * kPitch + lane), loaded[k]);
  }
  builder.emit(Barrier{});
  const Layout layout = layout_along(written, read);
  for (int64_t k = 0; k < std::ssize(layout); ++k) {
    for (size_t which = 0; which < tiles.size(); ++which) {
      builder.remember(at(layout[k], transposition.reads[which].read),
                       builder.load(builder.access(tiles[which], lane * kPitch + warp + k * kWarps)));
    }
  }
  store(builder, layout, kernel.outputs);
  builder.launch_gpu(count_points(grid), kWarps * kWarp,
                     fmt::format("Map over {}; 32 by 32 tiles of {} and {} are transposed in shared memory",
                                 describe(kernel.axes), read.index.name(), written.index.name()));
}

}  // namespace

void launch_map_gpu(VariantBuilder& variant, const plan::Kernel& planned, const std::string& role) {
  const plan::Kernel kernel = with_merged_axes(variant, planned);
  if (const auto transposition = find_transposition(variant, kernel))
    return launch_tiles(variant, kernel, *transposition, role);
  MapLowering(variant, kernel, role).launch();
}

}  // namespace tdslc::loops
