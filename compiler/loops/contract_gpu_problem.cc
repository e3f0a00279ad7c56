#include "compiler/loops/contract_gpu_problem.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

// Above the number of any variable in a kernel.
constexpr int kFirstPlaceholder = 1 << 28;

// The axis among these along which the operand's largest read is contiguous.
std::optional<size_t> contiguous_axis(Value operand, const Axes& axes) {
  const Values reads = reads_in(operand);
  const auto largest =
      std::ranges::max_element(reads, {}, [](Value read) { return read.free_indices().size(); });
  if (largest == reads.end() || largest->subscripts().empty()) return std::nullopt;
  const auto last = largest->subscripts().back().as_index();
  std::optional<size_t> best;
  for (size_t axis = 0; last && axis < axes.size(); ++axis) {
    const auto linear = sym::linear_in(*last, axes[axis].index);
    if (linear && (linear->slope == 1 || (linear->slope != 0 && !best))) best = axis;
  }
  return best;
}

void move_last(Axes& axes, std::optional<size_t> axis) {
  if (axis)
    std::rotate(axes.begin() + static_cast<ptrdiff_t>(*axis),
                axes.begin() + static_cast<ptrdiff_t>(*axis) + 1, axes.end());
}

// The last axis of n stays, as the results run along it.
void order_axes(Problem& problem) {
  for (Side& side : problem.sides) {
    for (Operand& operand : side.operands)
      operand.runs_along_k =
          !contiguous_axis(operand.value, side.axes) || contiguous_axis(operand.value, problem.k);
  }
  const Value a = problem.sides[0].operands[0].value;
  move_last(problem.k, contiguous_axis(problem.sides[1].operands[0].value, problem.k));
  move_last(problem.k, contiguous_axis(a, problem.k));
  move_last(problem.sides[0].axes, contiguous_axis(a, problem.sides[0].axes));
  for (Side& side : problem.sides) {
    for (Operand& operand : side.operands) {
      const Axes& axes = operand.runs_along_k ? problem.k : side.axes;
      operand.is_scattered =
          contiguous_axis(operand.value, axes).value_or(axes.size() - 1) != axes.size() - 1;
    }
  }
}

}  // namespace

bool Problem::is_fixed() const {
  return (count_points(batch) * rows(0) * rows(1) * depth()).constant().has_value();
}

Problem Problem::part(size_t side, sym::Expr begin, sym::Expr end) const {
  Problem part = *this;
  plan::Axis& axis = part.sides[side].axes[0];
  axis.extent = end - begin;
  const Point moved = {{{axis.index, axis.index + begin}}};
  for (Operand& operand : part.sides[side].operands) operand.value = at(moved, operand.value);
  part.outputs = at(moved, outputs);
  return part;
}

std::string Problem::describe() const {
  return fmt::format("Contract over {}m: {}; n: {}; k: {}",
                     batch.empty() ? "" : "batch: " + loops::describe(batch) + "; ",
                     loops::describe(sides[0].axes), loops::describe(sides[1].axes), loops::describe(k));
}

Problem make_problem(VariantBuilder& variant, const plan::Kernel& kernel) {
  const plan::Contraction& roles = *kernel.contraction;
  Problem problem{.batch = roles.batch, .k = roles.k, .sides = {Side{roles.m}, Side{roles.n}}};
  for (const Value value : roles.a) problem.sides[0].operands.push_back({value});
  for (const Value value : roles.b) problem.sides[1].operands.push_back({value});

  std::unordered_map<Value, Value> placeholders;
  for (const plan::Contraction::Product& product : roles.products) {
    problem.products.push_back({product.reduction.reduction().reducer, product.terms});
    for (int k = 0; k < std::ssize(product.terms); ++k) {
      problem.states.push_back(
          variable(product.terms[k].type(), kFirstPlaceholder + static_cast<int>(problem.states.size())));
      placeholders[state(product.reduction, k)] = problem.states.back();
    }
  }
  problem.outputs = replace(kernel.outputs, placeholders);

  order_axes(problem);
  std::vector<Value*> operands;
  for (Side& side : problem.sides) {
    for (Operand& operand : side.operands) operands.push_back(&operand.value);
  }
  for (Axes* axes : {&problem.batch, &problem.sides[0].axes, &problem.sides[1].axes, &problem.k}) {
    for (const plan::Axis& axis : *axes) variant.assume_at_most(1, axis.extent);
    merge_axes(variant, *axes, operands, problem.outputs);
  }
  return problem;
}

sym::Expr flatten(const Axes& axes) {
  sym::Expr flat = 0;
  for (const plan::Axis& axis : axes) flat = flat * axis.extent + axis.index;
  return flat;
}

std::string name_of_operand(const VariantBuilder& variant, Value value) {
  const Values reads = reads_in(value);
  return reads.empty() ? "operand" : variant.program().plan.function.tensors[reads.back().id()].name;
}

bool require_aligned(const VariantBuilder& variant, sym::Expr offset, int64_t elements,
                     Conditions& conditions) {
  const auto sizes = sizes_that_align(offset, elements);
  if (!sizes || (!sizes->empty() && !variant.is_contiguous())) return false;
  for (const sym::Expr size : *sizes) conditions.push_back(equal(sym::mod(size, elements), 0));
  return true;
}

std::optional<Conditions> vector_conditions(const VariantBuilder& variant, const Touch& touch,
                                            const plan::Axis& along, int64_t lanes) {
  Conditions conditions;
  const bool fits = variant.is_contiguous() && touch.slope(along.index) == 1 &&
                    require_aligned(variant, along.extent, lanes, conditions) &&
                    require_aligned(variant, touch.offset - along.index, lanes, conditions);
  return fits ? std::optional(conditions) : std::nullopt;
}

int64_t choose_width(VariantBuilder& variant, const Values& values, const Outputs& outputs,
                     const plan::Axis& along, int64_t lanes) {
  if (lanes == 1 || !can_vectorize(values, along.index) || !can_vectorize(values_of(outputs), along.index))
    return 1;
  for (const Touch& touch : touches_of(variant, values, outputs)) {
    if (!outputs.empty() && touch.read) continue;
    if (const auto conditions = vector_conditions(variant, touch, along, lanes)) {
      for (const Value condition : *conditions) variant.assume(condition);
      return lanes;
    }
  }
  return 1;
}

int64_t nominal_processors(const VariantBuilder& variant) { return variant.tile(132, 4); }

std::vector<int> allocate_states(Builder& builder, const Problem& problem, int64_t cells) {
  std::vector<int> states;
  for (const Problem::Product& product : problem.products) {
    for (const Value start : product.reducer.start) {
      states.push_back(
          builder.allocate(Memory::Space::Private, product.reducer.name + "s", start.type(), cells));
    }
  }
  return states;
}

void clear_states(Builder& builder, const Problem& problem, const std::vector<int>& states, int64_t cells) {
  repeat(builder, "cell", cells, [&](sym::Expr cell) {
    size_t next = 0;
    for (const Problem::Product& product : problem.products) {
      for (const Value start : product.reducer.start)
        builder.store(builder.access(states[next++], cell), start);
    }
  });
}

Outputs outputs_at(Builder& builder, const Problem& problem, const Outputs& outputs, const Point& point,
                   const std::vector<int>& states, sym::Expr cell) {
  std::unordered_map<Value, Value> leaves;
  for (size_t k = 0; k < states.size(); ++k)
    leaves[problem.states[k]] = builder.load(builder.access(states[k], cell));
  return replace(at(point, outputs), leaves);
}

void repeat(Builder& builder, const std::string& name, int64_t count,
            const std::function<void(sym::Expr)>& body) {
  count == 1 ? body(0) : builder.unrolled(name, count, body);
}

}  // namespace tdslc::loops::gpu
