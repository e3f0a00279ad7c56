// Sums of products on Hopper. Blocks are persistent: one thread copies boxes into a ring of stages, tile
// after tile, while warpgroups multiply them. The blocks of a cluster take neighbouring rows and share
// columns.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/contract_gpu_group_results.h"
#include "compiler/loops/ring.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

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
    builder_.branch(equal(thread, shape_.warps() * kWarp), [&] { prefetch_maps(0); });
    full_ = allocate_barriers(builder_, "full", stages_, 1);
    empty_ = allocate_barriers(builder_, "empty", stages_, shape_.warps() * shape_.cluster);
    builder_.emit(Barrier{});
    sync_cluster();
    builder_.branch(
        less(thread, shape_.warps() * kWarp), [&] { consume(); },
        [&] {
          builder_.branch(equal(thread, shape_.warps() * kWarp), [&] {
            prefetch_maps(operand_maps);
            produce();
          });
        });
    // No block may end while another can still arrive at its barriers.
    sync_cluster();

    builder_.kernel().matrix_needs.cluster = static_cast<int>(shape_.cluster);
    builder_.kernel().resident_blocks = 1;
    builder_.launch_gpu(
        clusters_ * shape_.cluster, (shape_.warps() + 1) * kWarp,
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

  int64_t slab_size() const { return kSlabBytes / bytes_of(element_); }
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
                  Values arguments = operand.access.coordinates_at(joined(corners[side][slab], k));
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
    own_ = place_in_groups(builder_, shape_);
    sums_ = allocate_states(builder_, problem_, shape_.cells());
    if (!rounds_.empty())
      round_sums_ = builder_.allocate(Memory::Space::Private, "round_sums", Type::F32, shape_.cells());
    GroupResults results(builder_, problem_, cuts_, shape_, own_, sums_);
    RingCursor cursor(builder_, stages_, 0);
    for_each_tile([&](const TileGrid::Tile& tile) {
      results.prefetch(tile);
      clear_states(builder_, problem_, sums_, shape_.cells());
      rounds_.empty() ? add_products(tile, cursor) : add_rounds(tile, cursor);
      shares_.store(
          builder_, [&](const Outputs& outputs) { results.store_directly(tile, outputs); },
          [&](const Outputs& outputs) { results.store_best(tile, outputs); });
    });
    results.finish();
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
        repeat(builder_, "cell", shape_.cells(), [&](sym::Expr cell) {
          const Value scaled = apply(
              Op::Mul, {builder_.load(builder_.access(round_sums_, cell)), number(Type::F32, round.scale)});
          builder_.store(builder_.access(sums_[0], cell),
                         apply(Op::Add, {builder_.load(builder_.access(sums_[0], cell)), scaled}));
        });
      }
    });
  }

  void begin_products(int sums) {
    builder_.emit(Matrix{.op = Matrix::Op::BeginProducts,
                         .writes = {{sums, 0}},
                         .options = {static_cast<int>(shape_.cells())}});
  }

  void multiply(sym::Expr stage, Factors factors, int sums, bool adds) {
    const Staged& a = operands_[0][factors[0]];
    const Staged& b = operands_[1][factors[1]];
    for (int64_t slab = 0; slab < shape_.slabs_per_group(); ++slab) {
      builder_.emit(Matrix{
          .op = Matrix::Op::GroupMultiplyAdd,
          .reads = {{a.shared,
                     (stage * shape_.slabs[0] + own_.group * shape_.slabs_per_group() + slab) * slab_size()},
                    {b.shared, stage * shape_.slabs[1] * slab_size()}},
          .writes = {{sums, slab * shape_.slabs[1] * kSlabCells}},
          .options = {static_cast<int>(shape_.slabs[1] * kSlabRows), a.runs_along_k ? 0 : 1,
                      b.runs_along_k ? 0 : 1, adds ? 1 : 0}});
    }
  }

  void wait_for_products(int sums, int pending) {
    builder_.emit(Matrix{.op = Matrix::Op::WaitForProducts,
                         .writes = {{sums, 0}},
                         .options = {pending, static_cast<int>(shape_.cells())}});
  }

  // Hands a stage back to every producer that fills it.
  void release(sym::Expr stage) {
    builder_.branch(less(own_.in_warp, shape_.cluster), [&] {
      builder_.emit(Matrix{.op = Matrix::Op::Arrive,
                           .arguments = {index(own_.in_warp)},
                           .writes = {{empty_, stage}},
                           .options = {static_cast<int>(shape_.cluster)}});
    });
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
  GroupPlace own_;
  std::vector<int> sums_;
  int round_sums_ = 0;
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
