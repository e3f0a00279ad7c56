// Sums of products on Hopper. Blocks are persistent: one thread copies boxes into a ring of stages, tile
// after tile, while warpgroups multiply them. The blocks of a cluster take neighbouring rows and share
// columns.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/contract_gpu_slabs.h"
#include "compiler/loops/ring.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

constexpr int64_t kWarpRows = 16;

constexpr int64_t kResultBoxes = 2;  // that a warp may have on their way out

class GroupProducts {
 public:
  GroupProducts(VariantBuilder& variant, const Problem& problem, Type element, const Cuts& cuts,
                const SlabShape& shape, const Shares& shares, std::vector<Round> rounds = {})
      : problem_(problem),
        element_(element),
        cuts_(cuts),
        shape_(shape),
        shares_(shares),
        rounds_(std::move(rounds)),
        stages_(variant.tile(kRingSlabs / slabs_per_stage(problem, shape), 2)),
        grid_(variant, problem, shares, cuts.tiles_along(0, shape), cuts.tiles_along(1, shape)),
        clusters_(variant.define(
            "clusters", sym::min(grid_.count(),
                                 sym::max(1, sym::floordiv(variant.program().processors, shape.cluster))))),
        builder_(variant, fmt::format("wgmma_{}x{}", shape.slabs[0] * kSlabRows, shape.slabs[1] * kSlabRows),
                 2) {}

  void launch() {
    for (const size_t side : {0, 1}) {
      for (const Operand& operand : problem_.sides[side].operands) {
        const auto access = operand_access(builder_.variant(), problem_, element_, side, operand);
        if (!access) return builder_.variant().decline();
        const std::string name = name_of_operand(builder_.variant(), operand.value) + "_stages";
        operands_[side].push_back({*access, add_map(builder_, *access), operand.runs_along_k,
                                   builder_.allocate(Memory::Space::Shared, name, element_,
                                                     stages_ * shape_.slabs[side] * slab_size())});
      }
    }
    place_ = builder_.split(builder_.block(), {{sym::Expr::new_index("cluster"), clusters_},
                                               {sym::Expr::new_index("rank"), shape_.cluster}});

    const sym::Expr thread = builder_.thread();
    const int operand_maps = map_count();
    builder_.branch(equal(thread, consumer_warps() * kWarp), [&] { prefetch_maps(0); });
    full_ = allocate_barriers(builder_, "full", stages_, 1);
    empty_ = allocate_barriers(builder_, "empty", stages_, consumer_warps() * shape_.cluster);
    builder_.emit(Barrier{});
    sync_cluster();
    builder_.branch(
        less(thread, consumer_warps() * kWarp), [&] { consume(); },
        [&] {
          builder_.branch(equal(thread, consumer_warps() * kWarp), [&] {
            prefetch_maps(operand_maps);
            produce();
          });
        });
    // No block may end while another can still arrive at its barriers.
    sync_cluster();

    builder_.kernel().matrix_needs.cluster = static_cast<int>(shape_.cluster);
    builder_.kernel().resident_blocks = 1;
    builder_.launch_gpu(
        clusters_ * shape_.cluster, (consumer_warps() + 1) * kWarp,
        fmt::format(
            "{}; {} tensor cores; persistent blocks{} take {} by {} tiles through {} stages of box copies{}",
            problem_.describe(), name_of(element_), shape_.cluster == 1 ? "" : " in pairs",
            shape_.slabs[0] * kSlabRows, shape_.slabs[1] * kSlabRows, stages_, shares_.describe()));
  }

 private:
  struct Staged {
    BoxAccess access;
    int map;
    bool runs_along_k;
    int shared;  // [stage][slab]
  };

  int64_t consumer_warps() const { return 4 * shape_.groups(); }
  int64_t slab_size() const { return kSlabBytes / bytes_of(element_); }
  int64_t slabs_per_group() const { return shape_.slabs[0] / shape_.groups(); }
  int64_t cells() const { return slabs_per_group() * shape_.slabs[1] * kSlabCells; }
  sym::Expr rank() const { return place_[1]; }

  int map_count() { return static_cast<int>(builder_.kernel().matrix_needs.maps.size()); }

  void prefetch_maps(int first) {
    for (int map = first; map < map_count(); ++map)
      builder_.emit(Matrix{.op = Matrix::Op::PrefetchMap, .options = {map}});
  }

  void sync_cluster() {
    if (shape_.cluster > 1) builder_.emit(Matrix{.op = Matrix::Op::SyncCluster});
  }

  // The tile's places are in slabs.
  void for_each_tile(const std::function<void(const TileGrid::Tile&)>& body) {
    builder_.loop("work", place_[0], grid_.count(), clusters_, [&](sym::Expr number) {
      TileGrid::Tile tile = grid_.locate(builder_, number);
      tile.place = {(tile.place[0] * shape_.cluster + rank()) * shape_.slabs[0],
                    tile.place[1] * shape_.slabs[1]};
      body(tile);
    });
  }

  static Values coordinates_at(const BoxAccess& access, const Point& corner) {
    Values coordinates;
    for (const sym::Expr coordinate : access.coordinates)
      coordinates.push_back(index(sym::substitute(coordinate, corner.coordinates)));
    return coordinates;
  }

  void produce() {
    RingCursor cursor(builder_, stages_, 1);
    for_each_tile([&](const TileGrid::Tile& tile) {
      std::array<std::vector<Point>, 2> corners;
      for (const size_t side : {0, 1}) {
        for (int64_t slab = 0; slab < shape_.slabs[side]; ++slab)
          corners[side].push_back(
              joined(tile.point, cuts_.sides[side].corner(builder_, tile.place[side] + slab)));
      }
      builder_.loop(
          "step", shares_.first_step(tile.point), shares_.end_step(tile.point), 1, [&](sym::Expr step) {
            const Point k = cuts_.k.corner(builder_, step);
            const sym::Expr stage = cursor.acquire(empty_);
            builder_.emit(
                Matrix{.op = Matrix::Op::ArriveExpecting,
                       .arguments = {integer(Type::I32, slabs_per_stage(problem_, shape_) * kSlabBytes)},
                       .writes = {{full_, stage}}});
            int64_t turn = 0;
            for (const size_t side : {0, 1}) {
              const int64_t sharers = side == 0 ? 1 : shape_.cluster;
              for (const Staged& operand : operands_[side]) {
                for (int64_t slab = 0; slab < shape_.slabs[side]; ++slab) {
                  Values arguments = coordinates_at(operand.access, joined(corners[side][slab], k));
                  arguments.insert(arguments.begin(), integer(Type::I32, turn++ % sharers));
                  builder_.emit(
                      Matrix{.op = Matrix::Op::LoadBox,
                             .arguments = arguments,
                             .reads = {{builder_.memory_of(operand.access.tensor), 0}},
                             .writes = {{operand.shared, (stage * shape_.slabs[side] + slab) * slab_size()},
                                        {full_, stage}},
                             .options = {operand.map, static_cast<int>(sharers)}});
                }
              }
            }
          });
    });
  }

  void consume() {
    const auto axis = [](const char* name, int64_t extent) {
      return plan::Axis{sym::Expr::new_index(name), extent};
    };
    const auto place = builder_.split(
        builder_.thread(), {axis("warpgroup", shape_.groups()), axis("warp", 4), axis("in_warp", kWarp)});
    group_ = place[0];
    warp_ = place[1];
    in_warp_ = place[2];
    in_fragment_ = builder_.split(in_warp_, {axis("group", 8), axis("in_group", 4)});
    sums_ = allocate_states(builder_, problem_, cells());
    if (!rounds_.empty())
      round_sums_ = builder_.allocate(Memory::Space::Private, "round_sums", Type::F32, cells());
    RingCursor cursor(builder_, stages_, 0);
    for_each_tile([&](const TileGrid::Tile& tile) {
      prefetch_for_results(tile);
      clear_states(builder_, problem_, sums_, cells());
      rounds_.empty() ? add_products(tile, cursor) : add_rounds(tile, cursor);
      shares_.store(
          builder_, [&](const Outputs& outputs) { store_directly(tile, outputs); },
          [&](const Outputs& outputs) {
            if (store_in_boxes(tile, outputs)) return;
            const bool has_pairs =
                choose_width(builder_.variant(), {}, outputs, problem_.sides[1].axes.back(), 2) == 2;
            has_pairs || sums_.size() > 2 ? store_directly(tile, outputs) : store_by_rows(tile, outputs);
          });
    });
    if (has_result_boxes_) builder_.emit(Matrix{.op = Matrix::Op::WaitForStores, .options = {0}});
  }

  // A step's products are started before the previous step's have finished.
  void add_products(const TileGrid::Tile& tile, RingCursor& cursor) {
    const Value previous = builder_.declare("previous", integer(Type::I32, -1), false);
    const auto finish_previous = [&](int pending) {
      for (const int sums : sums_) wait_for_products(sums, pending);
      const Value stage = builder_.get(previous);
      builder_.branch(apply(Op::LessEqual, {integer(Type::I32, 0), stage}),
                      [&] { release(builder_.let("done", cast(Type::I64, stage))); });
    };
    builder_.loop("step", shares_.first_step(tile.point), shares_.end_step(tile.point), 1, [&](sym::Expr) {
      const sym::Expr stage = cursor.acquire(full_);
      for (const int sums : sums_) begin_products(sums);
      for (size_t product = 0; product < sums_.size(); ++product)
        multiply(stage, factors_of(problem_, problem_.products[product]), sums_[product], true);
      builder_.emit(Matrix{.op = Matrix::Op::CommitProducts});
      finish_previous(1);
      builder_.assign(previous, cast(Type::I32, index(stage)));
    });
    finish_previous(0);
  }

  // While one warpgroup adds up a round, the other has the tensor cores.
  void add_rounds(const TileGrid::Tile& tile, RingCursor& cursor) {
    builder_.loop("step", shares_.first_step(tile.point), shares_.end_step(tile.point), 1, [&](sym::Expr) {
      const sym::Expr stage = cursor.acquire(full_);
      for (const Round& round : rounds_) {
        begin_products(round_sums_);
        for (const Factors& factors : round.products)
          multiply(stage, factors, round_sums_, &factors != &round.products.front());
        builder_.emit(Matrix{.op = Matrix::Op::CommitProducts});
        wait_for_products(round_sums_, 0);
        if (&round == &rounds_.back()) release(stage);
        repeat(builder_, "cell", cells(), [&](sym::Expr cell) {
          const Value scaled = apply(
              Op::Mul, {builder_.load(builder_.access(round_sums_, cell)), number(Type::F32, round.scale)});
          builder_.store(builder_.access(sums_[0], cell),
                         apply(Op::Add, {builder_.load(builder_.access(sums_[0], cell)), scaled}));
        });
      }
    });
  }

  void begin_products(int sums) {
    builder_.emit(Matrix{
        .op = Matrix::Op::BeginProducts, .writes = {{sums, 0}}, .options = {static_cast<int>(cells())}});
  }

  void multiply(sym::Expr stage, Factors factors, int sums, bool adds) {
    const Staged& a = operands_[0][factors[0]];
    const Staged& b = operands_[1][factors[1]];
    for (int64_t slab = 0; slab < slabs_per_group(); ++slab) {
      builder_.emit(Matrix{
          .op = Matrix::Op::GroupMultiplyAdd,
          .reads = {{a.shared, (stage * shape_.slabs[0] + group_ * slabs_per_group() + slab) * slab_size()},
                    {b.shared, stage * shape_.slabs[1] * slab_size()}},
          .writes = {{sums, slab * shape_.slabs[1] * kSlabCells}},
          .options = {static_cast<int>(shape_.slabs[1] * kSlabRows), a.runs_along_k ? 0 : 1,
                      b.runs_along_k ? 0 : 1, adds ? 1 : 0}});
    }
  }

  void wait_for_products(int sums, int pending) {
    builder_.emit(Matrix{.op = Matrix::Op::WaitForProducts,
                         .writes = {{sums, 0}},
                         .options = {pending, static_cast<int>(cells())}});
  }

  // Hands a stage back to every producer that fills it.
  void release(sym::Expr stage) {
    builder_.branch(less(in_warp_, shape_.cluster), [&] {
      builder_.emit(Matrix{.op = Matrix::Op::Arrive,
                           .arguments = {index(in_warp_)},
                           .writes = {{empty_, stage}},
                           .options = {static_cast<int>(shape_.cluster)}});
    });
  }

  // The 16 by 64 sums of a warp.
  struct Patch {
    Point m_corner, n_corner;  // of their slabs; the first has the batch too
    std::array<Point, 2> rows;
    sym::Expr first_cell, number;
  };

  void for_each_patch(const TileGrid::Tile& tile, const std::function<void(const Patch&)>& body) {
    repeat(builder_, "m_slab", slabs_per_group(), [&](sym::Expr m_slab) {
      Patch patch;
      patch.m_corner = joined(
          tile.point, cuts_.sides[0].corner(builder_, tile.place[0] + group_ * slabs_per_group() + m_slab));
      for (const int half : {0, 1}) {
        patch.rows[half] =
            cuts_.sides[0].inside(builder_, patch.m_corner, warp_ * kWarpRows + half * 8 + in_fragment_[0],
                                  shape_.slabs[0] * shape_.cluster);
      }
      repeat(builder_, "n_slab", shape_.slabs[1], [&](sym::Expr n_slab) {
        patch.n_corner = cuts_.sides[1].corner(builder_, tile.place[1] + n_slab);
        patch.number = m_slab * shape_.slabs[1] + n_slab;
        patch.first_cell = patch.number * kSlabCells;
        body(patch);
      });
    });
  }

  // The outputs at a thread's cells in one of a patch's fragments: both, or with a `part`, that one.
  Outputs outputs_in(const Patch& patch, const Outputs& outputs, sym::Expr fragment, int half,
                     std::optional<sym::Expr> part) {
    const Point column = cuts_.sides[1].inside(
        builder_, patch.n_corner, fragment * 8 + in_fragment_[1] * 2 + part.value_or(0), shape_.slabs[1]);
    const Point point =
        joined(patch.rows[half], with_lanes(builder_, column, problem_.sides[1].axes, part ? 1 : 2));
    return outputs_at(builder_, problem_, outputs, point, sums_,
                      patch.first_cell + fragment * 4 + half * 2 + part.value_or(builder_.lane()));
  }

  void store_directly(const TileGrid::Tile& tile, const Outputs& outputs) {
    const int64_t width = choose_width(builder_.variant(), {}, outputs, problem_.sides[1].axes.back(), 2);
    for_each_patch(tile, [&](const Patch& patch) {
      repeat(builder_, "fragment", kSlabRows / 8, [&](sym::Expr fragment) {
        repeat(builder_, "column", 2 / width, [&](sym::Expr part) {
          for (const int half : {0, 1})
            store(builder_, outputs_in(patch, outputs, fragment, half,
                                       width == 1 ? std::optional(part) : std::nullopt));
        });
      });
    });
  }

  // Where cells must be stored one by one, a warp first trades its fragments for runs of 32 along a row.
  void store_by_rows(const TileGrid::Tile& tile, const Outputs& outputs) {
    constexpr int64_t kSize = kWarpRows * kWarp;
    std::vector<int> runs;
    for (const Value state : problem_.states)
      runs.push_back(
          builder_.allocate(Memory::Space::Shared, "runs", state.type(), consumer_warps() * kSize));
    // The xor spreads a fragment's rows over the banks.
    const auto place = [&](sym::Expr row, sym::Expr column, int64_t width) {
      const Value swizzled = apply(Op::Xor, {index(column), index(sym::mod(row, 4) * (8 / width))});
      return (group_ * 4 + warp_) * kSize + row * kWarp + builder_.let("column", swizzled) * width;
    };
    for_each_patch(tile, [&](const Patch& patch) {
      repeat(builder_, "run", kSlabRows / kWarp, [&](sym::Expr run) {
        builder_.emit(Matrix{.op = Matrix::Op::SyncWarp});
        repeat(builder_, "fragment", kWarp / 8, [&](sym::Expr fragment) {
          const sym::Expr to = place(in_fragment_[0], fragment * 4 + in_fragment_[1], 2) + builder_.lane();
          const sym::Expr from = patch.first_cell + (run * (kWarp / 8) + fragment) * 4 + builder_.lane();
          for (size_t state = 0; state < runs.size(); ++state) {
            for (const int half : {0, 1}) {
              builder_.store(builder_.access(runs[state], to + half * 8 * kWarp),
                             builder_.load(builder_.access(sums_[state], from + half * 2)));
            }
          }
        });
        builder_.emit(Matrix{.op = Matrix::Op::SyncWarp});
        const Point column =
            cuts_.sides[1].inside(builder_, patch.n_corner, run * kWarp + in_warp_, shape_.slabs[1]);
        repeat(builder_, "row", kWarpRows, [&](sym::Expr row) {
          const Point point = cuts_.sides[0].inside(builder_, patch.m_corner, warp_ * kWarpRows + row,
                                                    shape_.slabs[0] * shape_.cluster);
          store(builder_, outputs_at(builder_, problem_, outputs, joined(point, column), runs,
                                     place(row, in_warp_, 1)));
        });
      });
    });
  }

  // A warp writes its results to shared memory a box at a time, and goes on while they are copied out.
  bool store_in_boxes(const TileGrid::Tile& tile, const Outputs& outputs) {
    const Type type = outputs[0].value.type();
    const int64_t bytes = bytes_of(type);
    const Axes& n = problem_.sides[1].axes;
    const auto is_plain = [&](const plan::Output& output) {
      return output.condition.is(1) && output.value.type() == type;
    };
    if (!std::ranges::all_of(outputs, is_plain) || (bytes != 2 && bytes != 4)) return false;
    const int64_t line = kBoxLineBytes / bytes;
    std::vector<BoxAccess> accesses;
    for (const plan::Output& output : outputs) {
      const auto access =
          as_box_access(builder_.variant(), output.tensor, output.subscripts, boolean(true),
                        Boxes::along_last(n, line), cuts_.sides[0].parts(kWarpRows), problem_.batch);
      if (!access) return false;
      accesses.push_back(*access);
    }
    if (choose_width(builder_.variant(), {}, outputs, n.back(), 2) == 1) return false;

    has_result_boxes_ = true;
    const int first_map = map_count();
    std::vector<int> results;  // the thread's part of each output's box
    for (const BoxAccess& access : accesses) {
      add_map(builder_, access);
      results.push_back(builder_.allocate(Memory::Space::Private, "results", type, line / 2));
    }
    const int64_t per_patch = kSlabRows / line;
    const int64_t count = std::ssize(outputs);
    // A tile must start with the buffer that has been on its way out the longest.
    const int64_t buffers = cells() / kSlabCells * per_patch * count % kResultBoxes == 0 ? kResultBoxes : 1;
    const int boxes = builder_.allocate(Memory::Space::Shared, "result_boxes", type,
                                        consumer_warps() * buffers * kWarpRows * line);
    for_each_patch(tile, [&](const Patch& patch) {
      repeat(builder_, "box", per_patch, [&](sym::Expr box) {
        repeat(builder_, "fragment", line / 8, [&](sym::Expr fragment) {
          for (const int half : {0, 1}) {
            const Outputs here = outputs_in(patch, outputs, box * (line / 8) + fragment, half, std::nullopt);
            for (int which = 0; which < count; ++which)
              builder_.store(pair_of(results[which], fragment, half), here[which].value);
          }
        });
        const Point corner = joined(cuts_.sides[0].inside(builder_, patch.m_corner, warp_ * kWarpRows, 1),
                                    cuts_.sides[1].inside(builder_, patch.n_corner, box * line, 1));
        for (int which = 0; which < count; ++which) {
          const sym::Expr buffer = (group_ * 4 + warp_) * buffers +
                                   sym::mod((patch.number * per_patch + box) * count + which, buffers);
          const sym::Expr first = builder_.let("buffer", buffer) * (kWarpRows * line);
          builder_.emit(Matrix{.op = Matrix::Op::WaitForStores, .options = {static_cast<int>(buffers - 1)}});
          fill_box(boxes, first, results[which], bytes);
          builder_.emit(Matrix{.op = Matrix::Op::StoreBox,
                               .arguments = coordinates_at(accesses[which], corner),
                               .reads = {{boxes, first}},
                               .writes = {{builder_.memory_of(outputs[which].tensor), 0}},
                               .options = {first_map + which}});
        }
      });
    });
    return true;
  }

  Access pair_of(int results, sym::Expr fragment, int half) {
    return builder_.access(results, fragment * 4 + half * 2 + builder_.lane());
  }

  void fill_box(int boxes, sym::Expr first, int results, int64_t bytes) {
    const int64_t line = kBoxLineBytes / bytes;
    repeat(builder_, "fragment", line / 8, [&](sym::Expr fragment) {
      // In pairs of cells: the 16-byte pieces of a line change places by its number.
      const Value swizzled =
          apply(Op::Xor, {index(fragment * 4 + in_fragment_[1]), index(in_fragment_[0] * (8 / bytes))});
      const sym::Expr column = builder_.let("pair", swizzled) * 2 + builder_.lane();
      for (const int half : {0, 1}) {
        builder_.store(builder_.access(boxes, first + (half * 8 + in_fragment_[0]) * line + column),
                       builder_.load(pair_of(results, fragment, half)));
      }
    });
  }

  // What the results read for each cell, such as a residual, comes to the cache while the products run.
  void prefetch_for_results(const TileGrid::Tile& tile) {
    const auto has_axis_of = [&](const Touch& touch, size_t side) {
      return std::ranges::any_of(problem_.sides[side].axes,
                                 [&](const plan::Axis& axis) { return touch.offset.uses(axis.index); });
    };
    for (const Touch& touch : touches_of(builder_.variant(), {}, problem_.outputs)) {
      if (!touch.read || !touch.read.guard().is(1) || !has_axis_of(touch, 0) ||
          touch.slope(problem_.sides[1].axes.back().index) != 1 ||
          !std::ranges::all_of(touch.read.subscripts(), [](Value v) { return v.as_index().has_value(); }))
        continue;
      for_each_patch(tile, [&](const Patch& patch) {
        const Point column = cuts_.sides[1].inside(builder_, patch.n_corner,
                                                   in_fragment_[1] * (kSlabRows / 4), shape_.slabs[1]);
        for (const Point& row : patch.rows) {
          const Point point = joined(row, column);
          const Access line = {builder_.memory_of(touch.tensor),
                               sym::substitute(touch.offset, point.coordinates)};
          builder_.branch(point.is_inside, [&] { builder_.emit(Prefetch{line}); });
        }
      });
    }
  }

  const Problem& problem_;
  Type element_;
  const Cuts& cuts_;
  SlabShape shape_;
  const Shares& shares_;
  std::vector<Round> rounds_;
  int64_t stages_;
  TileGrid grid_;
  sym::Expr clusters_;
  Builder builder_;
  std::array<std::vector<Staged>, 2> operands_;
  int full_ = 0, empty_ = 0;      // the ring's barriers
  std::vector<sym::Expr> place_;  // the block's cluster, and its rank there
  sym::Expr group_, warp_, in_warp_;
  std::vector<sym::Expr> in_fragment_;
  std::vector<int> sums_;
  int round_sums_ = 0;
  bool has_result_boxes_ = false;
};

void prepare(VariantBuilder& variant, Problem& problem, Type element) {
  variant.assume_compute_capability(90);
  make_copyable(variant, problem, element, [&](const Problem& unpacked, size_t side, const Operand& operand) {
    return operand_access(variant, unpacked, element, side, operand).has_value();
  });
}

}  // namespace

void launch_group_rounds(VariantBuilder& variant, Problem problem, Type element,
                         const std::vector<Round>& rounds) {
  prepare(variant, problem, element);
  const Cuts cuts(problem, element);
  const Shares shares(variant, problem, cuts.k.count());
  GroupProducts(variant, problem, element, cuts, {{2, 2}, 2}, shares, rounds).launch();
}

void launch_group_products(VariantBuilder& variant, Problem problem, Type element, Sizes sizes) {
  prepare(variant, problem, element);
  for (const Problem& part : cut_after_whole_waves(variant, problem, element)) {
    const Cuts cuts(part, element);
    const SlabShape shape = choose_slabs(variant, part, cuts, sizes);
    const Shares shares = sizes == Sizes::Any || sizes == Sizes::Least
                              ? Shares(variant, part, cuts.k.count(), cuts.k.sides.back(),
                                       count_tiles(part, cuts, shape), nominal_processors(variant))
                              : Shares(variant, part, cuts.k.count());
    GroupProducts(variant, part, element, cuts, shape, shares).launch();
    shares.launch_merge();
  }
}

}  // namespace tdslc::loops::gpu
