// A contraction on a CPU: the loops round the register tiles.
#include "compiler/loops/contract_cpu.h"

#include <fmt/format.h>

#include "compiler/loops/families.h"

namespace tdslc::loops {
namespace {

using sym::ceildiv;
using sym::Expr;
using sym::floordiv;

// With fewer rows or columns, packing costs more than the tiles save.
constexpr int64_t kFewestRows = 4;

// Threads that split few results would each pack much for little, so k is cut instead. The count depends on
// the sizes alone, so that results do not on the threads.
Expr count_pieces(VariantBuilder& variant, const plan::Contraction& roles) {
  if (variant.options().fewest_kernels || has_few_steps(roles)) return 1;
  constexpr int64_t kEnoughParts = 64, kSideOfPart = 512;
  const Expr rows = count_points(roles.m), columns = count_points(roles.n), steps = count_points(roles.k);
  const Expr parts = count_points(roles.batch) * ceildiv(rows, kSideOfPart) * ceildiv(columns, kSideOfPart);
  // The pieces' states stay small beside the operands.
  const Expr affordable = floordiv(steps, variant.tile(16, 1) * sym::min(rows, columns));
  const Expr wanted = sym::min(floordiv(kEnoughParts, parts), floordiv(steps, variant.tile(1024, 40)));
  return variant.define("pieces", sym::max(1, sym::min(wanted, affordable)));
}

// A thread's share of the results, while their states are held.
struct ResultBlock {
  sym::Substitution batch;
  Expr piece;
  Stretch rows, columns, steps;
};

// A block of steps of one slab, while its groups of rows pass.
struct Round {
  const ResultBlock& block;
  Stretch steps;
  const NanWatch& watch;
  const Slab& slab;
  Expr slab_number;
};

class ContractionBuilder {
 public:
  ContractionBuilder(VariantBuilder& variant, const plan::Kernel& kernel)
      : variant_(variant),
        blocking_(choose_blocking(variant, kernel)),
        roles_(blocking_.roles),
        builder_(variant, "", blocking_.lanes),
        pieces_(count_pieces(variant, roles_)),
        results_(builder_, blocking_, kernel, pieces_) {}

  void build() {
    shares_ = share_out(builder_, blocking_, pieces_);
    builder_.tasks("task", [&](Expr task) {
      const Expr worker = builder_.let(
          "worker",
          tensor::select(less(1, shares_.turns), tensor::index(builder_.thread()), tensor::index(task)));
      own_ = builder_.let("own", worker * shares_.worker_size);
      for_each_block(task, [&](const ResultBlock& block) { multiply_block(block); });
    });
    builder_.launch_cpu_in_runs(
        shares_.takers * shares_.turns, 1,
        fmt::format("register tiles of {} rows by {} vectors, over operands packed {} steps at a time{}",
                    sym::to_string(blocking_.strip_rows), blocking_.panel_vectors, blocking_.most_depth,
                    pieces_ == 1 ? "" : "; with few results, the steps are cut into pieces"));
    results_.launch_merge();
  }

 private:
  // Loops over a stretch in parts of the given length, of which the last may be shorter.
  void for_each_part(const std::string& name, Stretch whole, Expr length,
                     const std::function<void(Stretch)>& visit) {
    if (whole.count == length) return visit(whole);
    builder_.loop("first_" + name, whole.begin, whole.end(), length, [&](Expr first) {
      visit({first, builder_.let(name + "_count", sym::min(whole.end() - first, length))});
    });
  }

  void for_each_block(Expr task, const std::function<void(const ResultBlock&)>& visit) {
    const Stretch units = units_of_task(builder_, shares_, task);
    const Expr begin = units.begin, end = units.end();
    Axes grid = roles_.batch;
    grid.insert(grid.end(),
                {{Expr::new_index("piece"), pieces_}, {Expr::new_index("across"), shares_.bands}});
    builder_.loop("band", floordiv(begin, shares_.strips), ceildiv(end, shares_.strips), 1, [&](Expr band) {
      const std::vector<Expr> coordinates = builder_.split(band, grid);
      ResultBlock block = {point_at(roles_.batch, coordinates).coordinates,
                           pieces_ == 1 ? 0 : coordinates[grid.size() - 2]};
      const Expr first_step = builder_.let("piece_step", floordiv(block.piece * shares_.steps, pieces_));
      block.steps = {
          first_step,
          builder_.let("piece_steps", floordiv((block.piece + 1) * shares_.steps, pieces_) - first_step)};
      const Expr first_column = builder_.let("band_column", coordinates.back() * shares_.band_columns);
      block.columns = {first_column, builder_.let("band_width", sym::min(shares_.columns - first_column,
                                                                         shares_.band_columns))};

      const Expr first = builder_.let("band_strip", sym::max(begin - band * shares_.strips, 0));
      const Expr count =
          builder_.let("band_height", sym::min(end - band * shares_.strips, shares_.strips) - first);
      const Expr height = builder_.let("block_height", even_part(count, shares_.block_strips, 1));
      for_each_part("strip", {first, count}, height, [&](Stretch strips) {
        const Expr row = builder_.let("block_row", strips.begin * blocking_.strip_rows);
        block.rows = {row, builder_.let("block_rows",
                                        sym::min(shares_.rows - row, strips.count * blocking_.strip_rows))};
        visit(block);
      });
    });
  }

  void multiply_block(const ResultBlock& block) {
    for_each_part("step", block.steps, shares_.depth, [&](Stretch steps) {
      const NanWatch watch(builder_, roles_);
      Packer packer(builder_, blocking_, block.batch, steps, watch);
      for_each_part("column", block.columns, shares_.slab_columns, [&](Stretch columns) {
        const Slab slab(builder_, blocking_, columns);
        const Expr number =
            builder_.let("slab", floordiv(columns.begin - block.columns.begin, shares_.slab_columns));
        packer.pack_b(slab, shares_.b + own_, shares_.b_staging + own_);
        results_.note_columns(slab);
        const Patch next_b = packer.b_after(slab);
        for_each_part("group", block.rows, blocking_.group_height, [&](Stretch group) {
          multiply_group({block, steps, watch, slab, number}, packer, group, next_b);
        });
      });
    });
  }

  // Tiles read a where it lies if that needs no work, and few panels would share a packed copy.
  Value reads_a_in_place(const NanWatch& watch) {
    const Value a = roles_.a[0];
    if (roles_.a.size() > 1 || roles_.k.size() > 1 || a.op() != tensor::Op::Read || !a.guard().is(1) ||
        !blocking_.a_runs_along_k || watch.is_kept()) {
      return tensor::boolean(false);
    }
    const std::optional<Expr> offset = plain_offset(variant_, a.id(), a.subscripts());
    const std::optional<Expr> slope =
        offset ? Touch{.offset = *offset}.slope(roles_.k[0].index) : std::nullopt;
    if (!slope || a.subscripts().back() != tensor::index(roles_.k[0].index)) return tensor::boolean(false);
    const Expr few_panels = variant_.tile(8, 1) * blocking_.panel_vectors;
    return tensor::both(equal(*slope, 1),
                        at_most(shares_.band_columns, sym::min(few_panels, shares_.slab_columns)));
  }

  // Rows past the last repeat it.
  Strip with_a_in_place(const Round& round, Stretch rows, Strip strip) {
    const Value a = roles_.a[0];
    strip.a = {{builder_.memory_of(a.id())}, round.steps.begin};
    strip.a_rows = builder_.allocate(Memory::Space::Private, "a_rows", Type::I64, blocking_.strip_rows);
    const Expr start =
        sym::substitute(*plain_offset(variant_, a.id(), a.subscripts()), {{roles_.k[0].index, 0}});
    for_each_point(builder_, roles_.m, rows, round.block.batch, [&](const sym::Substitution& at, Expr place) {
      builder_.store(builder_.access(*strip.a_rows, place), tensor::index(sym::substitute(start, at)));
    });
    builder_.loop("padding", rows.count, blocking_.strip_rows, 1, [&](Expr row) {
      builder_.store(builder_.access(*strip.a_rows, row),
                     builder_.load(builder_.access(*strip.a_rows, row - 1)));
    });
    return strip;
  }

  void multiply_group(const Round& round, Packer& packer, Stretch group, Patch next_b) {
    const ResultBlock& block = round.block;
    const Planes a =
        named("group_at",
              shares_.a + own_ + shares_.keeps_a * (group.begin - block.rows.begin) * blocking_.a_stride);
    const Value is_in_place = builder_.evaluate(reads_a_in_place(round.watch));
    const Value is_first_slab = equal(round.slab_number, 0);
    builder_.branch(tensor::both(is_first_slab, tensor::negated(is_in_place)),
                    [&] { packer.pack_a(group, a, shares_.a_staging + own_); });

    // Tiles share out the fetching of what is packed next: a group's for a, and the last groups' for b.
    const Expr panels = builder_.let("panels", ceildiv(round.slab.vectors(), blocking_.panel_vectors));
    const Expr tiles =
        builder_.let("tiles", sym::max(floordiv(group.count, blocking_.strip_rows), 1) * panels);
    const Patch next_a = packer.a_after(group);
    const Expr a_share = builder_.let(
        "share", tensor::select(is_first_slab, tensor::index(ceildiv(next_a.runs, tiles)), tensor::index(0)));
    const Expr last_tiles = builder_.let(
        "last_tiles",
        sym::max(floordiv(sym::min(block.rows.count, 4 * blocking_.group_height), blocking_.strip_rows), 1) *
            panels);
    const Expr b_share = builder_.let("share", ceildiv(next_b.runs, last_tiles));

    for_each_part("row", group, blocking_.strip_rows, [&](Stretch rows) {
      const Expr place = round.slab_number * shares_.block_strips +
                         floordiv(rows.begin - block.rows.begin, blocking_.strip_rows);
      Strip strip = {.a = named("a_at", a + (rows.begin - group.begin) *
                                                (blocking_.packs_a_by_step() ? 1 : blocking_.a_stride)),
                     .b = named("b_at", shares_.b + own_),
                     .states = named("states_at", shares_.states + own_ +
                                                      shares_.keeps_states * place * shares_.strip_states),
                     .rows = rows.count,
                     .vectors = round.slab.vectors(),
                     .steps = round.steps.count,
                     .is_first = builder_.evaluate(equal(round.steps.begin, block.steps.begin))};
      const Value is_last = builder_.evaluate(equal(round.steps.end(), block.steps.end()));
      const Value is_whole = tensor::both(equal(rows.count, blocking_.strip_rows),
                                          equal(sym::mod(strip.vectors, blocking_.panel_vectors), 0));
      if (!round.watch.is_kept()) {
        strip.is_direct = builder_.evaluate(tensor::both(tensor::both(results_.takes_registers(), is_whole),
                                                         tensor::both(strip.is_first, is_last)));
      }
      strip.write = [&](Expr row, Expr column, const Values& states) {
        results_.write_register(row, column, states);
      };
      const Expr first_b_tile =
          builder_.let("first_b_tile",
                       last_tiles - floordiv(block.rows.end() - rows.begin, blocking_.strip_rows) * panels);
      const Expr first_tile =
          builder_.let("first_tile", floordiv(rows.begin - group.begin, blocking_.strip_rows) * panels);
      const auto prefetch = [&](Expr panel) {
        fetch_runs(builder_, next_a, {(first_tile + panel) * a_share, a_share});
        builder_.branch(at_most(0, first_b_tile),
                        [&] { fetch_runs(builder_, next_b, {(first_b_tile + panel) * b_share, b_share}); });
        fetch_scratch(strip, panel * blocking_.panel_vectors);
        builder_.branch(is_last, [&] { results_.fetch(rows.count, panel); });
      };
      builder_.branch(is_last, [&] { results_.note_rows(block.batch, rows); });
      builder_.branch(
          is_in_place,
          [&] {
            multiply_strip(builder_, blocking_, with_a_in_place(round, rows, strip), round.watch, prefetch);
          },
          [&] { multiply_strip(builder_, blocking_, strip, round.watch, prefetch); });
      builder_.branch(tensor::both(is_last, tensor::negated(strip.is_direct)),
                      [&] { results_.write(block.batch, block.piece, rows, round.slab, strip.states); });
    });
  }

  // While a tile is busy, memory fetches its states and a share of the next strip of a.
  void fetch_scratch(const Strip& strip, Expr column) {
    const int64_t line = kCacheLine / bytes_of(states_of(roles_)[0].type());
    const auto fetch = [&](Expr is_kept, const Planes& planes, Expr pitch) {
      builder_.branch(less(0, is_kept), [&] {
        builder_.unrolled("row", blocking_.strip_rows, [&](Expr row) {
          builder_.unrolled("line", ceildiv(blocking_.panel_width(), line), [&](Expr number) {
            for (const int memory : planes.memories)
              builder_.emit(Prefetch{{memory, planes.offset + row * pitch + number * line}});
          });
        });
      });
    };
    const Expr share = ceildiv(blocking_.most_depth, blocking_.slab_vectors);
    fetch(shares_.keeps_states, strip.states + blocking_.place_of_state(0, column), blocking_.panel_width());
    fetch(shares_.keeps_a, strip.a + (blocking_.strip_rows * blocking_.a_stride + column * share),
          blocking_.a_stride);
  }

  Planes named(const std::string& name, const Planes& planes) {
    return {planes.memories, builder_.let(name, planes.offset)};
  }

  VariantBuilder& variant_;
  CpuBlocking blocking_;
  const plan::Contraction& roles_;
  Builder builder_;
  Expr pieces_;
  ResultWriter results_;

  CpuShares shares_;
  Expr own_;  // where this worker's blocks start
};

}  // namespace

void lower_contract_cpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  const plan::Contraction& roles = *kernel.contraction;
  choice.add(ChoiceBuilder::Strides::Contiguous, [&](VariantBuilder& variant) {
    variant.assume_at_most(kFewestRows, count_points(roles.m));
    variant.assume_at_most(kFewestRows, count_points(roles.n));
    launch_small_product(variant, kernel);
  });
  choice.add(ChoiceBuilder::Strides::Any, [&](VariantBuilder& variant) {
    variant.assume_at_most(kFewestRows, count_points(roles.m));
    variant.assume_at_most(kFewestRows, count_points(roles.n));
    variant.assume_at_most(1, count_points(roles.k) * count_points(roles.batch));
    ContractionBuilder(variant, kernel).build();
  });
}

}  // namespace tdslc::loops
