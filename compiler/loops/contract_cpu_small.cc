// A product of matrices whose sizes are known, and so small that one thread does it within its caches.
// Nothing is fetched ahead, tiles read a where it lies, and results leave from the registers.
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

bool is_small_product(const VariantBuilder& variant, const plan::Contraction& roles) {
  if (!roles.batch.empty() || roles.m.size() != 1 || roles.n.size() != 1 || roles.k.size() != 1 ||
      roles.a.size() != 1 || roles.b.size() != 1 || roles.products.size() != 1) {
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

class SmallProduct {
 public:
  SmallProduct(VariantBuilder& variant, const plan::Kernel& kernel)
      : kernel_(kernel),
        blocking_(choose_blocking(variant, kernel)),
        m_(blocking_.roles.m[0]),
        n_(blocking_.roles.n[0]),
        k_(blocking_.roles.k[0]),
        builder_(variant, "small", blocking_.lanes),
        panel_(scratch("panel", k_.extent * 2 * kMostLanes)) {}

  void build() {
    const Expr strip = blocking_.strip_rows;
    const Expr rest = sym::mod(m_.extent, strip);
    builder_.tasks("task", [&](Expr) {
      const Value a = readable_a();
      builder_.loop("first_column", 0, n_.extent, blocking_.panel_width(), [&](Expr column) {
        pack_panel(column);
        builder_.loop_apart("strip", sym::floordiv(m_.extent, strip),
                            [&](Expr number) { multiply(a, {number * strip, strip}, column); });
        builder_.loop_apart("last_strip", sym::min(rest, 1),
                            [&](Expr) { multiply(a, {m_.extent - rest, sym::max(rest, 1)}, column); });
      });
    });
    builder_.launch_cpu_in_runs(1, 1, "register tiles on one thread, over operands that stay in its caches");
  }

 private:
  int scratch(const std::string& name, Expr count) {
    return builder_.memory_of(builder_.variant().temporary(name, Type::F32, {count}));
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
  std::pair<int, Expr> evaluate_lines(const std::string& name, Value value, const Axis& down, Stretch lines,
                                      Expr most_lines, const Axis& along) {
    // An odd count of cache lines spreads a column over the cache's sets.
    const Expr pitch = (sym::ceildiv(along.extent, 2 * kMostLanes) * 2 + 1) * kMostLanes;
    const int memory = scratch(name, most_lines * pitch);
    builder_.loop("line", 0, lines.count, 1, [&](Expr line) {
      builder_.loop(along.index.name(), 0, along.extent, blocking_.lanes, [&](Expr first) {
        evaluate_vector(value, {{down.index, lines.begin + line}}, along, first,
                        builder_.access(memory, line * pitch + first + builder_.lane()));
      });
    });
    return {memory, pitch};
  }

  Value readable_a() {
    const Value a = blocking_.roles.a[0];
    if (is_plain_read(a)) return a;
    const Axis& along = blocking_.a_runs_along_k ? k_ : m_;
    const Axis& down = blocking_.a_runs_along_k ? m_ : k_;
    const auto [memory, pitch] = evaluate_lines("a", a, down, {0, down.extent}, down.extent, along);
    return builder_.read_of(memory, down.index * pitch + along.index);
  }

  void pack_panel(Expr column) {
    const Value b = blocking_.roles.b[0];
    const Expr width = blocking_.panel_width();
    const Expr count = builder_.let("columns", sym::min(n_.extent - column, width));
    builder_.branch(less(count, width), [&] {
      builder_.loop("padding", 0, k_.extent * width, blocking_.lanes, [&](Expr place) {
        builder_.store(builder_.access(panel_, place + builder_.lane()), tensor::number(Type::F32, 0));
      });
    });
    if (!blocking_.b_runs_along_k) {
      builder_.loop("step", 0, k_.extent, 1, [&](Expr step) {
        builder_.loop("place", 0, count, blocking_.lanes, [&](Expr place) {
          evaluate_vector(b, {{k_.index, step}}, n_, column + place,
                          builder_.access(panel_, step * width + place + builder_.lane()));
        });
      });
      return;
    }
    const auto turn = [&](int memory, Expr offset, Expr pitch) {
      builder_.emit(CopyTransposed{builder_.access(panel_, 0), builder_.access(memory, offset), width, pitch,
                                   count, k_.extent});
    };
    if (is_plain_read(b)) {
      const Touch read = {.offset = builder_.variant().offset(b.id(), b.subscripts())};
      if (const std::optional<Expr> pitch = read.slope(n_.index);
          pitch && pitch->constant() && read.slope(k_.index) == 1)
        return turn(builder_.memory_of(b.id()),
                    sym::substitute(read.offset, {{n_.index, column}, {k_.index, 0}}), *pitch);
    }
    const auto [memory, pitch] = evaluate_lines("turned_b", b, n_, {column, count}, 2 * kMostLanes, k_);
    turn(memory, 0, pitch);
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
        b.push_back(builder_.call(Call::Function::InRegister, {builder_.load(in_row(panel_, step, vector))}));
      for_each_register([&](Expr row, int64_t vector) {
        const Value factor = builder_.evaluate(at({{{m_.index, rows.begin + row}, {k_.index, step}}}, a));
        const Value state = builder_.load(in_row(tile, row, vector));
        builder_.store(in_row(tile, row, vector), tensor::apply(Op::Fma, {factor, b[vector], state}));
      });
    });
    for_each_register([&](Expr row, int64_t vector) {
      const Expr first = column + vector * blocking_.lanes;
      const Point point = {{{m_.index, rows.begin + row}, {n_.index, first + builder_.lane()}}};
      const Outputs outputs =
          replace(kernel_.outputs, {{tensor::state(sum, 0), builder_.load(in_row(tile, row, vector))}});
      on_vector(n_, first, [&] { store(builder_, at(point, outputs)); });
    });
  }

  const plan::Kernel& kernel_;
  CpuBlocking blocking_;
  const Axis &m_, &n_, &k_;
  Builder builder_;
  int panel_;  // a memory, by step and column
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
