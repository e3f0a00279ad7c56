// A contraction on a CPU: the threads' shares, and the loops round the register tiles.
#include "compiler/loops/contract_cpu.h"

#include <fmt/format.h>

#include "compiler/loops/families.h"

namespace tdslc::loops {
namespace {

using sym::ceildiv;
using sym::Expr;
using sym::floordiv;

// A thread holds the states of a block of results at once. Each side is packed again for each block, so the
// share of packing falls as these grow.
constexpr int64_t kBlockRows = 1056;
constexpr int64_t kFewestBlockRows = 96;
constexpr int64_t kBlockSlabs = 4;
constexpr int64_t kRowsWorthATask = 768;
constexpr int64_t kMostTurns = 8;
constexpr int64_t kMostLanes = 16;
// With fewer rows or columns, packing costs more than the tiles save.
constexpr int64_t kFewestRows = 4;

// The length of each of the fewest equal parts that are no longer than `most`, as a multiple of `unit`.
Expr even_part(Expr whole, Expr most, Expr unit) {
  return ceildiv(ceildiv(whole, ceildiv(whole, most)), unit) * unit;
}

// Threads that split few results would each pack much for little, so k is cut instead. The count depends on
// the sizes alone, so that results do not on the threads.
Expr count_pieces(VariantBuilder& variant, const plan::Contraction& roles) {
  if (variant.options().fewest_kernels) return 1;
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
    define_sizes();
    builder_.tasks("task", [&](Expr task) {
      allocate(builder_.let(
          "worker", tensor::select(less(1, turns_), tensor::index(builder_.thread()), tensor::index(task))));
      for_each_block(task, [&](const ResultBlock& block) { multiply_block(block); });
    });
    builder_.launch_cpu_in_runs(
        tasks_, 1,
        fmt::format("register tiles of {} rows by {} vectors, over operands packed {} steps at a time{}",
                    sym::to_string(blocking_.strip_rows), blocking_.panel_vectors, blocking_.most_depth,
                    pieces_ == 1 ? "" : "; with few results, the steps are cut into pieces"));
    results_.launch_merge();
  }

 private:
  Expr define(const std::string& name, Expr value) { return variant_.define(name, value); }

  void define_sizes() {
    const Expr processors = variant_.program().processors;
    const Expr batches = define("batches", count_points(roles_.batch));
    rows_ = define("rows", count_points(roles_.m));
    steps_ = define("steps", count_points(roles_.k));
    blocking_.run_vectors = define("run_vectors", ceildiv(roles_.n.back().extent, blocking_.lanes));
    columns_ = define("columns", count_points(without_last(roles_.n)) * blocking_.run_vectors);
    // Blocks of whole vectors are packed without masks.
    const Expr piece_steps = ceildiv(steps_, pieces_);
    depth_ = define("depth", sym::min(piece_steps, even_part(piece_steps, blocking_.most_depth, kMostLanes)));
    // One more step keeps panels from sharing their sets in the cache.
    blocking_.panel_stride = define("panel_stride", (depth_ + 1) * blocking_.panel_width());

    // Threads that share a batch element split its columns too, so that each one's part is about square.
    const Expr sharers = define("sharers", ceildiv(processors, batches * pieces_));
    const Expr wanted = sym::min(sharers, ceildiv(columns_ * blocking_.lanes * ceildiv(sharers, 4), rows_));
    most_slabs_ = define("most_slabs",
                         sym::min(ceildiv(columns_, blocking_.slab_vectors), variant_.tile(kBlockSlabs, 2)));
    const Expr widest =
        define("widest", sym::min(ceildiv(columns_, wanted), most_slabs_ * blocking_.slab_vectors));
    band_columns_ = define("band_columns", even_part(columns_, widest, blocking_.panel_vectors));
    bands_ = define("bands", ceildiv(columns_, band_columns_));
    slabs_ = define("slabs", ceildiv(band_columns_, blocking_.slab_vectors));
    slab_columns_ =
        define("slab_columns", even_part(band_columns_, blocking_.slab_vectors, blocking_.panel_vectors));
    // With one slab, a group of a is not needed again. With one block of steps, neither are a strip's states.
    keeps_a_ = define("keeps_a", sym::min(slabs_ - 1, 1));
    keeps_states_ = define("keeps_states", sym::min(floordiv(steps_, blocking_.most_depth + 1), 1));

    // What all threads keep for their blocks' rows is no more than the operands.
    const Expr operands = batches * steps_ * (rows_ + count_points(roles_.n));
    const Expr kept_for_row = blocking_.a_stride + keeps_states_ * most_slabs_ * blocking_.slab_width();
    const Expr block_rows =
        sym::min(variant_.tile(kBlockRows, 30),
                 sym::max(kFewestBlockRows, floordiv(operands, processors * kept_for_row)));
    strips_ = define("strips", ceildiv(rows_, blocking_.strip_rows));
    block_strips_ = define("block_strips", ceildiv(sym::min(rows_, block_rows), blocking_.strip_rows));

    units_ = define("units", batches * pieces_ * bands_ * strips_);
    const Expr work = batches * rows_ * columns_ * blocking_.lanes * steps_;
    workers_ = define("workers", sym::min(processors, ceildiv(work, variant_.tile(kStepsWorthAThread, 1))));
    // If tasks would still be long, each thread takes a few, which evens out cores of unequal speed.
    const Expr is_busy = floordiv(workers_, processors);
    const Expr turns =
        floordiv(is_busy * units_ * blocking_.strip_rows, processors * variant_.tile(kRowsWorthATask, 12));
    turns_ = define("turns", sym::max(1, sym::min(turns, kMostTurns)));
    tasks_ = define("tasks", sym::min(workers_ * turns_, units_));
  }

  Planes per_worker(const std::string& name, const Values& values, Expr count, Expr worker) {
    if (count == 0) return {};
    const Expr padded = define(name + "_size", ceildiv(count, kCacheLine) * kCacheLine);
    Planes planes = {{}, worker * padded};
    for (const Value value : values)
      planes.memories.push_back(
          builder_.memory_of(variant_.temporary(name, value.type(), {workers_, padded})));
    return planes;
  }

  // The sizes are simple upper bounds, as the query for scratch spells them out in full.
  void allocate(Expr worker) {
    const Expr block_rows = block_strips_ * blocking_.strip_rows;
    const Expr state_rows = sym::max(blocking_.strip_rows, keeps_states_ * most_slabs_ * block_rows);
    const Expr vectors = sym::min(blocking_.slab_vectors, columns_ + 1);
    a_staging_ = per_worker("turned_a", roles_.a, a_staging_size(blocking_), worker);
    b_staging_ = per_worker("turned_b", roles_.b, b_staging_size(blocking_), worker);
    b_ = per_worker("packed_b", roles_.b,
                    (sym::min(steps_, blocking_.most_depth) + 1) * vectors * blocking_.lanes, worker);
    a_ = per_worker(
        "packed_a", roles_.a,
        (block_rows + (blocking_.packs_a_by_step() ? blocking_.group_rows : 0)) * blocking_.a_stride, worker);
    states_ = per_worker("states", states_of(roles_), state_rows * blocking_.slab_width(), worker);
  }

  // Loops over a stretch in parts of the given length, of which the last may be shorter.
  void for_each_part(const std::string& name, Stretch whole, Expr length,
                     const std::function<void(Stretch)>& visit) {
    builder_.loop("first_" + name, whole.begin, whole.end(), length, [&](Expr first) {
      visit({first, builder_.let(name + "_count", sym::min(whole.end() - first, length))});
    });
  }

  // The strips of every band of every piece of every batch element stand in one line, which the tasks share
  // evenly.
  void for_each_block(Expr task, const std::function<void(const ResultBlock&)>& visit) {
    const Expr begin = builder_.let("first_unit", floordiv(task * units_, tasks_));
    const Expr end = builder_.let("end_unit", floordiv((task + 1) * units_, tasks_));
    Axes grid = roles_.batch;
    grid.insert(grid.end(), {{Expr::new_index("piece"), pieces_}, {Expr::new_index("across"), bands_}});
    builder_.loop("band", floordiv(begin, strips_), ceildiv(end, strips_), 1, [&](Expr band) {
      const std::vector<Expr> coordinates = builder_.split(band, grid);
      ResultBlock block = {point_at(roles_.batch, coordinates).coordinates,
                           pieces_ == 1 ? 0 : coordinates[grid.size() - 2]};
      const Expr first_step = builder_.let("piece_step", floordiv(block.piece * steps_, pieces_));
      block.steps = {first_step,
                     builder_.let("piece_steps", floordiv((block.piece + 1) * steps_, pieces_) - first_step)};
      const Expr first_column = builder_.let("band_column", coordinates.back() * band_columns_);
      block.columns = {first_column,
                       builder_.let("band_width", sym::min(columns_ - first_column, band_columns_))};

      const Expr first = builder_.let("band_strip", sym::max(begin - band * strips_, 0));
      const Expr count = builder_.let("band_height", sym::min(end - band * strips_, strips_) - first);
      const Expr height = builder_.let("block_height", even_part(count, block_strips_, 1));
      for_each_part("strip", {first, count}, height, [&](Stretch strips) {
        const Expr row = builder_.let("block_row", strips.begin * blocking_.strip_rows);
        block.rows = {row,
                      builder_.let("block_rows", sym::min(rows_ - row, strips.count * blocking_.strip_rows))};
        visit(block);
      });
    });
  }

  void multiply_block(const ResultBlock& block) {
    for_each_part("step", block.steps, depth_, [&](Stretch steps) {
      const NanWatch watch(builder_, roles_);
      Packer packer(builder_, blocking_, block.batch, steps, watch);
      for_each_part("column", block.columns, slab_columns_, [&](Stretch columns) {
        const Slab slab(builder_, blocking_, columns);
        const Expr number =
            builder_.let("slab", floordiv(columns.begin - block.columns.begin, slab_columns_));
        packer.pack_b(slab, b_, b_staging_);
        results_.note_columns(slab);
        const Patch next_b = packer.b_after(slab);
        for_each_part("group", block.rows, blocking_.group_rows, [&](Stretch group) {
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
                        at_most(band_columns_, sym::min(few_panels, blocking_.slab_vectors)));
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
    const Planes a = named("group_at", a_ + keeps_a_ * (group.begin - block.rows.begin) * blocking_.a_stride);
    const Value is_in_place = builder_.evaluate(reads_a_in_place(round.watch));
    const Value is_first_slab = equal(round.slab_number, 0);
    builder_.branch(tensor::both(is_first_slab, tensor::negated(is_in_place)),
                    [&] { packer.pack_a(group, a, a_staging_); });

    // Tiles share out the fetching of what is packed next: a group's for a, and the last groups' for b.
    const Expr panels = builder_.let("panels", ceildiv(round.slab.vectors(), blocking_.panel_vectors));
    const Expr tiles =
        builder_.let("tiles", sym::max(floordiv(group.count, blocking_.strip_rows), 1) * panels);
    const Patch next_a = packer.a_after(group);
    const Expr a_share = builder_.let(
        "share", tensor::select(is_first_slab, tensor::index(ceildiv(next_a.runs, tiles)), tensor::index(0)));
    const Expr last_tiles = builder_.let(
        "last_tiles",
        sym::max(floordiv(sym::min(block.rows.count, 4 * blocking_.group_rows), blocking_.strip_rows), 1) *
            panels);
    const Expr b_share = builder_.let("share", ceildiv(next_b.runs, last_tiles));

    for_each_part("row", group, blocking_.strip_rows, [&](Stretch rows) {
      const Expr place =
          round.slab_number * block_strips_ * blocking_.strip_rows + rows.begin - block.rows.begin;
      Strip strip = {.a = named("a_at", a + (rows.begin - group.begin) *
                                                (blocking_.packs_a_by_step() ? 1 : blocking_.a_stride)),
                     .b = named("b_at", b_),
                     .states = named("states_at", states_ + keeps_states_ * place * blocking_.slab_width()),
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
    fetch(keeps_states_, strip.states + column * blocking_.lanes, blocking_.slab_width());
    fetch(keeps_a_, strip.a + (blocking_.strip_rows * blocking_.a_stride + column * share),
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

  Expr rows_, columns_, steps_;
  Expr depth_;                              // steps packed at once
  Expr bands_, band_columns_;               // a band is as wide as a block, and has all the rows
  Expr slabs_, most_slabs_, slab_columns_;  // of a band
  Expr strips_, block_strips_;
  Expr units_, tasks_, workers_, turns_;
  Expr keeps_a_, keeps_states_;  // 0 or 1
  Planes a_, b_, a_staging_, b_staging_, states_;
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
