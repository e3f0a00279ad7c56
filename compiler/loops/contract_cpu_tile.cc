// The register tiles of a contraction on a CPU.
#include <algorithm>
#include <cmath>

#include "compiler/loops/contract_cpu.h"
#include "compiler/loops/tile.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using sym::Expr;
using tensor::Op;
using tensor::Reducer;

bool is_product(Value value) { return value.op() == Op::Mul && is_float(value.type()); }

// A term such as a complex product's part, p * q - r * s.
bool is_pair_of_products(Value term) {
  return (term.op() == Op::Add || term.op() == Op::Sub) && is_product(term[0]) && is_product(term[1]);
}

Value plus_product(Value sum, Value product, bool subtracts) {
  return tensor::apply(Op::Fma,
                       {subtracts ? tensor::apply(Op::Neg, {product[0]}) : product[0], product[1], sum});
}

// The states after one more step. Multiply-adds are spelled out, as a user's compiler may not fuse them.
Values stepped(const Reducer& reducer, const Values& states, const Values& terms) {
  if (reducer.kind == Reducer::Kind::Sum) {
    const Value term = terms[0];
    if (is_product(term)) return {plus_product(states[0], term, false)};
    if (is_pair_of_products(term)) {
      return {plus_product(plus_product(states[0], term[0], false), term[1], term.op() == Op::Sub)};
    }
  }
  return merged(reducer, states, terms);
}

class TileBuilder {
 public:
  TileBuilder(Builder& builder, const CpuBlocking& blocking, const Strip& strip, Expr rows, int64_t vectors,
              bool ignores_nan)
      : builder_(builder),
        blocking_(blocking),
        strip_(strip),
        rows_(rows),
        vectors_(vectors),
        ignores_nan_(ignores_nan) {}

  // `b` is the first vector's place in its panel, and `column` its number in the slab.
  void build(const Planes& b, Expr column) {
    Values start;
    for (const plan::Contraction::Product& product : blocking_.roles.products) {
      const Values& own = product.reduction.reduction().reducer.start;
      start.insert(start.end(), own.begin(), own.end());
    }
    for (const Value state : start) {
      registers_.memories.push_back(builder_.allocate(Memory::Space::Private, "tile", state.type(),
                                                      rows_ * vectors_ * blocking_.lanes));
    }

    for_each_register([&](Expr row, int64_t vector) { store(in_tile(row, vector), start); });
    const auto step = [&](Expr number) { take_step(b, number); };
    const bool is_whole = rows_ == blocking_.strip_rows && vectors_ == blocking_.panel_vectors;
    is_whole ? builder_.tight_loop("step", 0, strip_.steps, 1, step)
             : builder_.loop("step", 0, strip_.steps, 1, step);
    builder_.branch(
        is_whole ? strip_.is_direct : tensor::boolean(false),
        [&] {
          for_each_register([&](Expr row, int64_t vector) {
            strip_.write(row, column + vector, load(in_tile(row, vector)));
          });
        },
        [&] { add_to_strip(column); });
  }

 private:
  void add_to_strip(Expr column) {
    const auto in_strip = [&](Expr row, int64_t vector) {
      return strip_.states + blocking_.place_of_state(row, column + vector);
    };
    // Each block of steps starts afresh, so that a long sum is a sum of short ones.
    builder_.branch(
        strip_.is_first,
        [&] {
          for_each_register(
              [&](Expr row, int64_t vector) { store(in_strip(row, vector), load(in_tile(row, vector))); });
        },
        [&] {
          for_each_register([&](Expr row, int64_t vector) {
            const Values earlier = load(in_strip(row, vector));
            store(in_strip(row, vector), combine(merged, earlier, load(in_tile(row, vector))));
          });
        });
  }

  void for_each_register(const std::function<void(Expr row, int64_t vector)>& visit) {
    builder_.unrolled("row", rows_, [&](Expr row) {
      for (int64_t vector = 0; vector < vectors_; ++vector) visit(row, vector);
    });
  }

  Planes in_tile(Expr row, int64_t vector) const {
    return registers_ + (row * vectors_ + vector) * blocking_.lanes;
  }

  Values load(const Planes& from, bool as_vectors = true) {
    Values values;
    for (const int memory : from.memories) {
      values.push_back(
          builder_.load(builder_.access(memory, from.offset + (as_vectors ? builder_.lane() : 0))));
    }
    return values;
  }

  void store(const Planes& to, const Values& values) {
    for (size_t plane = 0; plane < values.size(); ++plane) {
      builder_.store(builder_.access(to.memories[plane], to.offset + builder_.lane()), values[plane]);
    }
  }

  // Applies a rule to each product's share of two lists of states.
  Values combine(Values (*rule)(const Reducer&, const Values&, const Values&), const Values& left,
                 const Values& right) const {
    Values result;
    for (const plan::Contraction::Product& product : blocking_.roles.products) {
      const auto share = [&](const Values& all) {
        const auto first = all.begin() + std::ssize(result);
        return Values(first, first + std::ssize(product.terms));
      };
      const Values own = rule(product.reduction.reduction().reducer, share(left), share(right));
      result.insert(result.end(), own.begin(), own.end());
    }
    return result;
  }

  Values terms_of(Values operands, const Values& b) const {
    operands.insert(operands.end(), b.begin(), b.end());
    std::unordered_map<Value, Value> slots;
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      slots[tensor::variable(operands[slot].type(), static_cast<int>(slot))] = operands[slot];
    }
    Values terms;
    for (const plan::Contraction::Product& product : blocking_.roles.products) {
      for (const Value term : product.terms) terms.push_back(tensor::replace(term, slots));
    }
    return terms;
  }

  Values next_states(const Values& states, const Values& terms) {
    if (!ignores_nan_) return combine(stepped, states, terms);
    const bool is_min = blocking_.roles.products[0].reduction.reduction().reducer.kind == Reducer::Kind::Min;
    const auto as_vector = [&](Value operand) {
      return builder_.is_vector(operand) ? operand : builder_.call(Call::Function::Broadcast, {operand});
    };
    Value term = terms[0];
    if (term.op() == Op::Add)
      term = builder_.call(Call::Function::AddAside, {as_vector(term[0]), as_vector(term[1])});
    return {builder_.call(is_min ? Call::Function::Lesser : Call::Function::Greater, {states[0], term})};
  }

  void take_step(const Planes& panel, Expr step) {
    std::vector<Values> b;
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      b.push_back(load(panel + (step * blocking_.panel_width() + vector * blocking_.lanes)));
      for (Value& value : b.back()) value = builder_.call(Call::Function::InRegister, {value});
    }
    builder_.unrolled("row", rows_, [&](Expr row) {
      const Expr start = strip_.a_rows
                             ? builder_.let("start", builder_.load(builder_.access(*strip_.a_rows, row)))
                             : row * blocking_.a_stride;
      const Values a = load(
          strip_.a + (blocking_.packs_a_by_step() ? step * blocking_.group_rows + row : start + step), false);
      for (int64_t vector = 0; vector < vectors_; ++vector) {
        const Values states = load(in_tile(row, vector));
        store(in_tile(row, vector), next_states(states, terms_of(a, b[vector])));
      }
    });
  }

  Builder& builder_;
  const CpuBlocking& blocking_;
  const Strip& strip_;
  Expr rows_;
  int64_t vectors_;
  bool ignores_nan_;
  Planes registers_;
};

}  // namespace

NanWatch::NanWatch(Builder& builder, const plan::Contraction& roles) : builder_(builder) {
  const Reducer::Kind kind = roles.products[0].reduction.reduction().reducer.kind;
  const Value term = roles.products[0].terms[0];
  if (roles.products.size() > 1 || (kind != Reducer::Kind::Min && kind != Reducer::Kind::Max)) return;
  constexpr Op kFiniteOperations[] = {Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max};
  if (!is_float(term.type()) || std::ranges::count(kFiniteOperations, term.op()) == 0) return;
  if (term[0].op() != Op::Variable || term[1].op() != Op::Variable) return;

  // A sum may have infinities of one sign, and a tropical product's zero is such an infinity.
  if (term.op() != Op::Add || kind == Reducer::Kind::Min) lowest_ = tensor::number(term.type(), -INFINITY);
  if (term.op() != Op::Add || kind == Reducer::Kind::Max) highest_ = tensor::number(term.type(), INFINITY);
  flag_ = builder.declare("may_be_nan", tensor::boolean(false), true);
}

void NanWatch::see(Value operand) const {
  if (!flag_) return;
  Value is_safe = tensor::boolean(true);
  if (lowest_) is_safe = tensor::apply(Op::Less, {lowest_, operand});
  if (highest_) is_safe = tensor::both(is_safe, tensor::apply(Op::Less, {operand, highest_}));
  builder_.assign(flag_, tensor::either(builder_.get(flag_), tensor::negated(is_safe)));
}

Value NanWatch::may_be_nan() const {
  return flag_ ? builder_.call(Call::Function::Any, {builder_.get(flag_)}) : tensor::boolean(false);
}

void multiply_strip(Builder& builder, const CpuBlocking& blocking, const Strip& strip, const NanWatch& watch,
                    const std::function<void(Expr panel)>& prefetch) {
  const int64_t width = blocking.panel_vectors;
  const Expr half = sym::floordiv(blocking.strip_rows + 1, 2);
  const Expr panels =
      builder.let("panels", tensor::select(watch.may_be_nan(), tensor::index(0),
                                           tensor::index(sym::floordiv(strip.vectors, width))));
  const auto whole_panels = [&](Expr rows) {
    builder.loop_apart("panel", panels, [&](Expr panel) {
      if (rows != half) prefetch(panel);
      TileBuilder(builder, blocking, strip, rows, width, watch.is_kept())
          .build(strip.b + panel * blocking.panel_stride, panel * width);
    });
  };
  builder.branch(
      less(half, strip.rows), [&] { whole_panels(blocking.strip_rows); }, [&] { whole_panels(half); });
  if (width == 1 && !watch.is_kept()) return;

  const Expr rest = builder.let("rest", strip.vectors - panels * width);
  builder.branch(less(0, rest), [&] {
    builder.loop_apart("vector", rest, [&](Expr vector) {
      const Expr panel = builder.let("panel", panels + sym::floordiv(vector, width));
      TileBuilder(builder, blocking, strip, blocking.strip_rows, 1, false)
          .build(strip.b + (panel * blocking.panel_stride + sym::mod(vector, width) * blocking.lanes),
                 panels * width + vector);
    });
  });
}

}  // namespace tdslc::loops
