// Which operands tensor cores can take, and copies of those that they cannot take in place.
#include <algorithm>

#include "compiler/loops/contract_gpu.h"
#include "compiler/loops/families.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

// Whether `element` holds every value of `type`. F32 stands for tf32.
bool holds_type(Type element, Type type) {
  if (type == Type::Bool || (type == element && element != Type::F32)) return true;
  if (!is_float(element)) return false;
  return bytes_of(type) == 1 || (element == Type::F32 && (type == Type::F16 || type == Type::BF16));
}

bool is_plain_product(const plan::Contraction& contraction, const plan::Contraction::Product& product,
                      Type sum) {
  const Value term = product.terms[0];
  return product.reduction.reduction().reducer.kind == Reducer::Kind::Sum && term.type() == sum &&
         term.op() == Op::Mul && term[0].op() == Op::Variable && term[1].op() == Op::Variable &&
         (term[0].id() < std::ssize(contraction.a)) != (term[1].id() < std::ssize(contraction.a));
}

// Writes a side's operands to scratch as [batch][row][k], or [batch][k][row], with each line starting on 128
// bytes.
std::vector<TensorId> pack(VariantBuilder& variant, const Problem& problem, size_t side) {
  const std::vector<Operand>& operands = problem.sides[side].operands;
  std::array<const Axes*, 3> groups = {&problem.batch, &problem.sides[side].axes, &problem.k};
  if (!operands[0].runs_along_k) std::swap(groups[1], groups[2]);
  std::vector<sym::Expr> shape;
  Values subscripts;
  plan::Kernel kernel{.family = plan::Family::Map};
  for (const Axes* group : groups) {
    shape.push_back(count_points(*group));
    subscripts.push_back(index(flatten(*group)));
    kernel.axes.insert(kernel.axes.end(), group->begin(), group->end());
  }
  const sym::Expr cells = sym::product(shape);
  const int64_t line = kBoxLineBytes / bytes_of(operands[0].value.type());
  shape.back() = sym::ceildiv(shape.back(), line) * line;

  std::vector<TensorId> copies;
  for (const Operand& operand : operands) {
    // No copy may be larger than what it is made of.
    if (!windows_in(problem, side).empty()) {
      sym::Expr sources = 0;
      for (const Value read : reads_in(operand.value))
        sources = sources + sym::product(variant.program().plan.function.tensors[read.id()].shape);
      variant.assume_at_most(cells, sources);
    }
    copies.push_back(
        variant.temporary(name_of_operand(variant, operand.value) + "_packed", operand.value.type(), shape));
    kernel.outputs.push_back({copies.back(), subscripts, operand.value});
  }
  launch_map_gpu(variant, kernel, "pack_" + name_of_operand(variant, operands[0].value));
  return copies;
}

void read_copies(const VariantBuilder& variant, Problem& problem, size_t side,
                 const std::vector<TensorId>& copies) {
  for (size_t which = 0; which < copies.size(); ++which) {
    Operand& operand = problem.sides[side].operands[which];
    std::vector<sym::Expr> subscripts = {flatten(problem.batch), flatten(problem.sides[side].axes),
                                         flatten(problem.k)};
    if (!operand.runs_along_k) std::swap(subscripts[1], subscripts[2]);
    operand.value = variant.read(copies[which], subscripts);
  }
}

// Makes one axis of several that no operand uses any more.
void collapse(Axes& axes, Outputs& outputs) {
  if (axes.size() < 2) return;
  const plan::Axis flat = {sym::Expr::new_index(axes.back().index.name() + "_flat"), count_points(axes)};
  for (plan::Output& output : outputs)
    std::ranges::replace(output.subscripts, index(flatten(axes)), index(flat.index));
  Point point;
  sym::Expr rest = flat.index;
  for (size_t axis = axes.size(); axis-- > 0;) {
    point.coordinates[axes[axis].index] = axis == 0 ? rest : sym::mod(rest, axes[axis].extent);
    rest = sym::floordiv(rest, axes[axis].extent);
  }
  outputs = at(point, outputs);
  axes = {flat};
}

}  // namespace

bool holds(Type element, Value value) {
  if (holds_type(element, value.type())) return true;
  switch (value.op()) {
    case Op::Constant:
      return element == Type::F32 ? value.is(0) : cast(value.type(), cast(element, value)) == value;
    case Op::Tf32:
      return element == Type::F32;
    case Op::Cast:
      return (value.type() == Type::F32 || (value.type() == Type::I32 && !is_float(element))) &&
             holds(element, value[0]);
    case Op::Select:
      return holds(element, value[1]) && holds(element, value[2]);
    case Op::Min:
    case Op::Max:
      return holds(element, value[0]) && holds(element, value[1]);
    case Op::Neg:
    case Op::Abs:
      return is_float(value.type()) && holds(element, value[0]);
    default:
      return false;
  }
}

Value as_element(Type element, Value value) {
  value = cast(element, value);
  const Value choice = value.op() == Op::Cast ? value[0] : value;
  if (choice.op() != Op::Select || !choice[2].is(0)) return value;
  // A guarded read is 0 already.
  const Value yes = as_element(element, choice[1]);
  if (yes.op() != Op::Read || yes.subscripts().empty()) return value;
  return yes.guard() == choice[0] ? yes : guarded(yes, choice[0]);
}

std::optional<Type> tensor_core_type(const plan::Contraction& contraction) {
  const Type sum = contraction.products[0].terms[0].type();
  const auto fits_sum = [&](const plan::Contraction::Product& product) {
    return is_plain_product(contraction, product, sum);
  };
  if (contraction.products.size() > 4 || contraction.a.size() + contraction.b.size() > 5 ||
      !std::ranges::all_of(contraction.products, fits_sum)) {
    return std::nullopt;
  }
  for (const Type element : {Type::BF16, Type::F16, Type::F32, Type::F64, Type::I8, Type::U8}) {
    const auto fits = [&](Value operand) { return holds(element, operand); };
    if (widened(element) == sum && std::ranges::all_of(contraction.a, fits) &&
        std::ranges::all_of(contraction.b, fits))
      return element;
  }
  return std::nullopt;
}

bool is_f32_product(const plan::Contraction& contraction) {
  return contraction.products.size() == 1 &&
         is_plain_product(contraction, contraction.products[0], Type::F32);
}

Factors factors_of(const Problem& problem, const Problem::Product& product) {
  const auto [a, b] = std::minmax({product.terms[0][0].id(), product.terms[0][1].id()});
  return {static_cast<size_t>(a), b - problem.sides[0].operands.size()};
}

bool is_packed(const VariantBuilder& variant, Value read) {
  const plan::Plan& plan = variant.program().plan;
  return plan.buffer_of[read.id()] >= std::ssize(plan.buffers);
}

void make_copyable(VariantBuilder& variant, Problem& problem, Type element, const CanCopy& can_copy) {
  const bool can_transpose = bytes_of(element) == 2 || element == Type::F64;
  std::array<bool, 2> packs = {false, false};
  for (const size_t side : {0, 1}) {
    for (Operand& operand : problem.sides[side].operands) {
      operand.value = as_element(element, operand.value);
      const bool is_plain = operand.value.op() == Op::Read && (operand.runs_along_k || can_transpose);
      packs[side] = packs[side] || !is_plain || !can_copy(problem, side, operand);
    }
  }
  // The sides must agree on the axes that they share.
  if ((packs[0] || packs[1]) && (problem.k.size() > 1 || problem.batch.size() > 1)) packs = {true, true};
  const auto packs_windows = [&](size_t side) { return packs[side] && !windows_in(problem, side).empty(); };
  if ((packs_windows(0) || packs_windows(1)) &&
      copy_under_windows(variant, problem, element, can_transpose)) {
    for (const size_t side : {0, 1}) {
      if (!can_copy(problem, side, problem.sides[side].operands[0])) variant.decline();
    }
    return;
  }

  std::array<std::vector<TensorId>, 2> copies;
  for (const size_t side : {0, 1}) {
    if (!packs[side]) continue;
    const bool runs_along_k = problem.sides[side].operands[0].runs_along_k || !can_transpose;
    for (Operand& operand : problem.sides[side].operands) operand.runs_along_k = runs_along_k;
    copies[side] = pack(variant, problem, side);
    collapse(problem.sides[side].axes, problem.outputs);
  }
  if (packs[0] && packs[1]) {
    collapse(problem.batch, problem.outputs);
    collapse(problem.k, problem.outputs);
  }
  for (const size_t side : {0, 1}) {
    read_copies(variant, problem, side, copies[side]);
  }
}

void pack_scattered(VariantBuilder& variant, Problem& problem) {
  const double terms = optimize::typical(count_points(problem.batch)) * optimize::typical(problem.rows(0)) *
                       optimize::typical(problem.rows(1)) * optimize::typical(problem.depth());
  if (!variant.is_contiguous() || terms < static_cast<double>(variant.tile(1 << 27, 0))) return;
  for (const size_t side : {0, 1}) {
    const std::vector<Operand>& operands = problem.sides[side].operands;
    if (operands.size() > 1 || !operands[0].is_scattered || !windows_in(problem, side).empty()) continue;
    read_copies(variant, problem, side, pack(variant, problem, side));
  }
}

}  // namespace tdslc::loops::gpu
