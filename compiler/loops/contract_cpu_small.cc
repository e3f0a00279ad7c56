// Products of matrices whose sizes are known, and so small that one thread does each within its caches.
// Tiles read a where it lies, results leave from the registers, and only a batch's next matrices are fetched.
#include <algorithm>

#include "compiler/loops/contract_cpu.h"
#include "compiler/loops/reduce.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::Expr;
using tensor::Op;

constexpr int64_t kMostDepth = 256;  // of one running sum
constexpr int64_t kMostLanes = 16;
constexpr int64_t kMoreTurns = 7;  // even out cores of unequal speed

bool is_small_product(const VariantBuilder& variant, const plan::Contraction& roles) {
  if (roles.m.size() != 1 || roles.n.size() != 1 || roles.k.size() != 1 || roles.a.size() != 1 ||
      roles.b.size() != 1 || roles.products.size() != 1) {
    return false;
  }
  const tensor::Reduction& sum = roles.products[0].reduction.reduction();
  const Value term = roles.products[0].terms[0];
  if (sum.reducer.kind != tensor::Reducer::Kind::Sum || !sum.guard.is(1) || term.type() != Type::F32 ||
      term.op() != Op::Mul || term[0].op() != Op::Variable || term[1].op() != Op::Variable ||
      term[0] == term[1]) {
    return false;
  }
  const auto steps = roles.k[0].extent.constant();
  const auto work = (roles.m[0].extent * roles.n[0].extent * roles.k[0].extent).constant();
  return steps && work && *steps <= kMostDepth && *work > 0 && *work <= variant.tile(kStepsWorthAThread, 0);
}

bool is_plain_read(Value value) {
  return value.op() == Op::Read && value.guard().is(1) &&
         std::ranges::all_of(value.subscripts(),
                             [](Value subscript) { return subscript.as_index().has_value(); });
}

Expr count_workers(VariantBuilder& variant, const plan::Contraction& roles) {
  if (roles.batch.empty()) return 1;
  // A worker that evaluates a has several batch elements, so that its scratch is less than their operands.
  const int64_t fewest = is_plain_read(roles.a[0]) ? 1 : 4;
  const Expr work = roles.m[0].extent * roles.n[0].extent * roles.k[0].extent;
  const Expr elements = sym::max(sym::floordiv(kStepsWorthAThread, work), fewest);
  return variant.define(
      "workers", sym::min(variant.program().processors, sym::ceildiv(count_points(roles.batch), elements)));
}

class SmallProduct {
 public:
  SmallProduct(VariantBuilder& variant, const plan::Kernel& kernel)
      : kernel_(kernel),
        blocking_(choose_blocking(variant, kernel)),
        m_(blocking_.roles.m[0]),
        n_(blocking_.roles.n[0]),
        k_(blocking_.roles.k[0]),
        builder_(variant, "small", blocking_.lanes),
        workers_(count_workers(variant, blocking_.roles)),
        panel_(scratch("panel", k_.extent * 2 * kMostLanes)) {}

  void build() {
    const Axes& batch = blocking_.roles.batch;
    const Expr count = count_points(batch);
    // A thread's scratch is found by its number only if all threads have some.
    const Expr turns =
        batch.empty() ? 1 : 1 + kMoreTurns * sym::floordiv(workers_, builder_.variant().program().processors);
    const Expr tasks = builder_.variant().define("tasks", workers_ * turns);
    builder_.tasks("task", [&](Expr task) {
      if (batch.empty()) return multiply_matrices();
      worker_ = builder_.let("worker", tensor::select(less(workers_, tasks), tensor::index(builder_.thread()),
                                                      tensor::index(task)));
      const Expr end = builder_.let("end", sym::floordiv((task + 1) * count, tasks));
      builder_.loop("element", sym::floordiv(task * count, tasks), end, 1, [&](Expr element) {
        batch_ = point_at(batch, builder_.split(element, batch));
        multiply_matrices();
      });
    });
    builder_.launch_cpu_in_runs(tasks, 1,
                                "register tiles on one thread, over operands that stay in its caches");
  }

 private:
  // A worker's part of a memory.
  struct Scratch {
    int memory = 0;
    Expr size;
  };

  Scratch scratch(const std::string& name, Expr count) {
    return {builder_.memory_of(builder_.variant().temporary(name, Type::F32, {workers_, count})), count};
  }
  Access in(const Scratch& scratch, Expr offset) {
    return builder_.access(scratch.memory, worker_ * scratch.size + offset);
  }

  // Strips differ by at most a row, as a low one would wait for its own sums.
  void multiply_matrices() {
    const Expr strips = sym::ceildiv(m_.extent, blocking_.strip_rows);
    const Expr low = sym::floordiv(m_.extent, strips), high_strips = sym::mod(m_.extent, strips);
    const Value a = readable_a();
    builder_.loop("first_column", 0, n_.extent, blocking_.panel_width(), [&](Expr column) {
      pack_panel(column);
      const auto multiply_strips = [&](Expr first, Expr count, Expr height) {
        builder_.loop_apart("strip", count, [&](Expr number) {
          fetch_next(sym::floordiv(column, blocking_.panel_width()) * strips + first + number,
                     sym::ceildiv(n_.extent, blocking_.panel_width()) * strips);
          multiply(a, {sym::min(first, high_strips) + first * low + number * height, height}, column);
        });
      };
      multiply_strips(0, high_strips, low + 1);
      multiply_strips(high_strips, strips - high_strips, low);
    });
  }

  // Each tile fetches a share of the next batch element's matrices, if those are dense.
  void fetch_next(Expr tile, Expr tiles) {
    if (blocking_.roles.batch.empty()) return;
    const Expr last = blocking_.roles.batch.back().index;
    sym::Substitution next = batch_.coordinates;
    next[last] = next[last] + 1;
    for (const Axis* axis : {&m_, &n_, &k_}) next[axis->index] = 0;
    const Values sides = {blocking_.roles.a[0], blocking_.roles.b[0]};
    for (const Touch& touch : touches_of(builder_.variant(), sides, kernel_.outputs)) {
      const auto is_known = [&](Expr variable) { return next.contains(variable); };
      const std::optional<int64_t> pitch = touch.slope(last).value_or(0).constant();
      Expr cells = 1;
      for (const Axis* axis : {&m_, &n_, &k_})
        cells = cells * (touch.offset.uses(axis->index) ? axis->extent : 1);
      if (!pitch || cells != *pitch || !std::ranges::all_of(touch.offset.variables(), is_known)) continue;
      const int64_t line = kCacheLine / bytes_of(touch.type);
      const Expr share = sym::ceildiv(cells, tiles * line);
      const Expr start = builder_.let("next", sym::substitute(touch.offset, next) + tile * share * line);
      builder_.loop("ahead", 0, share, 1, [&](Expr ahead) {
        builder_.emit(Prefetch{{builder_.memory_of(touch.tensor), start + ahead * line}});
      });
    }
  }

  // Runs `body` on the vector of an axis that starts at `first`, unless that is past the end.
  void on_vector(const Axis& axis, Expr first, const std::function<void()>& body) {
    if (sym::mod(axis.extent, 2 * kMostLanes) == 0) return body();
    builder_.branch(less(first, axis.extent), [&] {
      builder_.branch(at_most(first + blocking_.lanes, axis.extent), body,
                      [&] { builder_.with_lanes(axis.extent - first, body); });
    });
  }

  // Stores whole vectors, so `to` needs room past the end of the axis.
  void evaluate_vector(Value value, sym::Substitution at, const Axis& along, Expr first, Access to) {
    at[along.index] = first + builder_.lane();
    const auto whole = [&] { builder_.store(to, builder_.evaluate(tensor::substitute(value, at))); };
    if (sym::mod(along.extent, kMostLanes) == 0) return whole();
    Value held;
    builder_.with_lanes(along.extent - first,
                        [&] { held = builder_.evaluate(tensor::substitute(value, at)); });
    builder_.store(to, held);
  }

  // Evaluates some lines of a value into scratch, and gives that memory and the distance between them.
  std::pair<Scratch, Expr> evaluate_lines(const std::string& name, Value value, const Axis& down,
                                          Stretch lines, Expr most_lines, const Axis& along) {
    // An odd count of cache lines spreads a column over the cache's sets.
    const Expr pitch = (sym::ceildiv(along.extent, 2 * kMostLanes) * 2 + 1) * kMostLanes;
    const Scratch memory = scratch(name, most_lines * pitch);
    builder_.loop("line", 0, lines.count, 1, [&](Expr line) {
      builder_.loop(along.index.name(), 0, along.extent, blocking_.lanes, [&](Expr first) {
        evaluate_vector(value, {{down.index, lines.begin + line}}, along, first,
                        in(memory, line * pitch + first + builder_.lane()));
      });
    });
    return {memory, pitch};
  }

  Value readable_a() {
    const Value a = at(batch_, blocking_.roles.a[0]);
    if (is_plain_read(a)) return a;
    const Axis& along = blocking_.a_runs_along_k ? k_ : m_;
    const Axis& down = blocking_.a_runs_along_k ? m_ : k_;
    const auto [memory, pitch] = evaluate_lines("a", a, down, {0, down.extent}, down.extent, along);
    return builder_.read_of(memory.memory, worker_ * memory.size + down.index * pitch + along.index);
  }

  void pack_panel(Expr column) {
    const Value b = at(batch_, blocking_.roles.b[0]);
    const Expr width = blocking_.panel_width();
    const Expr count = builder_.let("columns", sym::min(n_.extent - column, width));
    builder_.branch(less(count, width), [&] {
      builder_.loop("padding", count - sym::mod(count, blocking_.lanes), width, blocking_.lanes,
                    [&](Expr place) {
                      builder_.loop("step", 0, k_.extent, 1, [&](Expr step) {
                        builder_.store(in(panel_, step * width + place + builder_.lane()),
                                       tensor::number(Type::F32, 0));
                      });
                    });
    });
    if (!blocking_.b_runs_along_k) {
      builder_.loop("step", 0, k_.extent, 1, [&](Expr step) {
        builder_.loop("place", 0, count, blocking_.lanes, [&](Expr place) {
          evaluate_vector(b, {{k_.index, step}}, n_, column + place,
                          in(panel_, step * width + place + builder_.lane()));
        });
      });
      return;
    }
    const auto turn = [&](const Access& from, Expr pitch) {
      builder_.emit(CopyTransposed{in(panel_, 0), from, width, pitch, count, k_.extent});
    };
    if (is_plain_read(b)) {
      const Touch read = {.offset = builder_.variant().offset(b.id(), b.subscripts())};
      if (const std::optional<Expr> pitch = read.slope(n_.index);
          pitch && pitch->constant() && read.slope(k_.index) == 1)
        return turn(builder_.access(builder_.memory_of(b.id()),
                                    sym::substitute(read.offset, {{n_.index, column}, {k_.index, 0}})),
                    *pitch);
    }
    const auto [memory, pitch] = evaluate_lines("turned_b", b, n_, {column, count}, 2 * kMostLanes, k_);
    turn(in(memory, 0), pitch);
  }

  void multiply(Value a, Stretch rows, Expr column) {
    const Expr width = blocking_.panel_width();
    const int tile = builder_.allocate(Memory::Space::Private, "tile", Type::F32, rows.count * width);
    const auto in_row = [&](int memory, Expr row, int64_t vector) {
      return builder_.access(memory, row * width + vector * blocking_.lanes + builder_.lane());
    };
    const auto for_each_register = [&](const std::function<void(Expr row, int64_t vector)>& visit) {
      builder_.unrolled("row", rows.count, [&](Expr row) {
        for (int64_t vector = 0; vector < blocking_.panel_vectors; ++vector) visit(row, vector);
      });
    };
    const Value sum = blocking_.roles.products[0].reduction;
    for_each_register([&](Expr row, int64_t vector) {
      builder_.store(in_row(tile, row, vector), sum.reduction().reducer.start[0]);
    });
    builder_.loop("step", 0, k_.extent, 1, [&](Expr step) {
      Values b;
      for (int64_t vector = 0; vector < blocking_.panel_vectors; ++vector)
        b.push_back(builder_.call(
            Call::Function::InRegister,
            {builder_.load(in(panel_, step * width + vector * blocking_.lanes + builder_.lane()))}));
      for_each_register([&](Expr row, int64_t vector) {
        const Value factor = builder_.evaluate(at({{{m_.index, rows.begin + row}, {k_.index, step}}}, a));
        const Value state = builder_.load(in_row(tile, row, vector));
        builder_.store(in_row(tile, row, vector), tensor::apply(Op::Fma, {factor, b[vector], state}));
      });
    });
    for_each_register([&](Expr row, int64_t vector) {
      const Expr first = column + vector * blocking_.lanes;
      Point point = batch_;
      point.coordinates.insert({{m_.index, rows.begin + row}, {n_.index, first + builder_.lane()}});
      const Outputs outputs =
          replace(kernel_.outputs, {{tensor::state(sum, 0), builder_.load(in_row(tile, row, vector))}});
      on_vector(n_, first, [&] { store(builder_, at(point, outputs)); });
    });
  }

  const plan::Kernel& kernel_;
  CpuBlocking blocking_;
  const Axis &m_, &n_, &k_;
  Builder builder_;
  Expr workers_, worker_;
  Scratch panel_;  // by step and column
  Point batch_;
};

}  // namespace

void launch_small_product(VariantBuilder& variant, const plan::Kernel& kernel) {
  if (!is_small_product(variant, *kernel.contraction)) return variant.decline();
  // The epilogue is written out for each register.
  const Replacements finished = {{states_of(*kernel.contraction)[0], new_placeholder(Type::F32, 0)}};
  if (is_large(values_of(replace(kernel.outputs, finished)))) return variant.decline();
  SmallProduct(variant, kernel).build();
}

}  // namespace tdslc::loops
