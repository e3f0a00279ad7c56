// An f32 product on tensor cores, at f32's accuracy. A value is exactly p0 + p1 / 2^8 + p2 / 2^16, where the
// pieces are bf16; the scales keep the pieces of a tiny value from underflowing. Six of the nine products of
// pieces matter. An infinity, or a value next to one, has pieces that are NaN, so a last kernel works out
// again any sum that is not finite. Pieces take 1.5 times their operands' memory.
#include <algorithm>

#include "compiler/loops/contract_gpu.h"
#include "compiler/loops/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

constexpr double kPieceScale = 256;

std::vector<Operand> pieces_of(const Operand& operand) {
  std::vector<Operand> pieces;
  Value rest = operand.value;
  for (int piece = 0; piece < 3; ++piece) {
    pieces.push_back({cast(Type::BF16, rest), operand.runs_along_k});
    rest = apply(Op::Mul, {apply(Op::Sub, {rest, cast(Type::F32, pieces.back().value)}),
                           number(Type::F32, kPieceScale)});
  }
  return pieces;
}

// A result that can hold the sums until they are finished, or else scratch.
plan::Output place_for_sums(VariantBuilder& variant, const Problem& problem) {
  Values values = values_of(problem.outputs);
  for (const Side& side : problem.sides) values.push_back(side.operands[0].value);
  const Values nodes = postorder(values, &Value::has_reads);
  const std::vector<int>& buffer_of = variant.program().plan.buffer_of;
  for (const plan::Output& output : problem.outputs) {
    const auto shares_memory = [&](Value node) {
      return node.op() == Op::Read && buffer_of[node.id()] == buffer_of[output.tensor];
    };
    if (output.value.type() == Type::F32 && !output.base && output.condition.is(1) &&
        std::ranges::none_of(nodes, shares_memory)) {
      return {output.tensor, output.subscripts, problem.states[0]};
    }
  }
  const std::vector<sym::Expr> shape = {count_points(problem.batch), problem.rows(0),
                                        sym::ceildiv(problem.rows(1), 4) * 4};
  return {variant.temporary("sums", Type::F32, shape),
          {index(flatten(problem.batch)), index(flatten(problem.sides[0].axes)),
           index(flatten(problem.sides[1].axes))},
          problem.states[0]};
}

// Halves need less scratch than a copy of the operands, but three more launches. A build for all sizes
// keeps to the four launches of any other product.
std::vector<Problem> parts_of_k(const Problem& problem) {
  const auto halved = longest_outside_windows(problem, problem.k);
  if (!halved || !problem.is_fixed()) return {problem};
  const plan::Axis& whole = problem.k[*halved];
  const int64_t aligned = *halved + 1 == problem.k.size() ? 8 : 1;
  const sym::Expr middle = sym::ceildiv(whole.extent, 2 * aligned) * aligned;
  if (!less(middle, whole.extent).is(1)) return {problem};
  std::vector<Problem> halves(2, problem);
  halves[0].k[*halved].extent = middle;
  halves[1].k[*halved].extent = whole.extent - middle;
  const Point moved = {{{whole.index, whole.index + middle}}};
  for (Side& side : halves[1].sides) side.operands[0].value = at(moved, side.operands[0].value);
  return halves;
}

}  // namespace

void launch_f32_in_pieces(VariantBuilder& variant, const Problem& problem) {
  // The passes over the operands and the sums must cost less than the tensor cores save.
  const sym::Expr m = problem.rows(0);
  const sym::Expr n = problem.rows(1);
  const sym::Expr k = problem.depth();
  const Conditions pays = {
      at_most(variant.tile(256, 2) * (m + n) * k + variant.tile(192, 2) * m * n, m * n * k),
      at_most(variant.tile(1 << 19, 1024), count_points(problem.batch) * m * n)};
  for (const Value condition : pays) {
    if (!variant.is_possible(condition)) return variant.decline();
    variant.assume(condition);
  }

  const plan::Output sums = place_for_sums(variant, problem);
  const Value sum = read(sums.tensor, Type::F32, sums.subscripts);
  std::vector<Problem> parts = parts_of_k(problem);
  for (Problem& part : parts) {
    part.outputs = {sums};
    if (&part != &parts.front()) part.outputs[0].value = apply(Op::Add, {sum, sums.value});
    for (Side& side : part.sides) side.operands = pieces_of(side.operands[0]);
    variant.with_own_temporaries([&] {
      launch_group_rounds(variant, part, Type::BF16,
                          {{1 / (kPieceScale * kPieceScale), {{2, 0}, {1, 1}, {0, 2}}},
                           {1 / kPieceScale, {{1, 0}, {0, 1}}},
                           {1, {{0, 0}}}});
    });
  }

  plan::Kernel finish{.axes = problem.batch};
  for (const Side& side : problem.sides)
    finish.axes.insert(finish.axes.end(), side.axes.begin(), side.axes.end());
  const Value is_finite = apply(Op::IsFinite, {sum});
  Reduction again{problem.products[0].reducer,
                  {},
                  {apply(Op::Mul, {problem.sides[0].operands[0].value, problem.sides[1].operands[0].value})},
                  negated(is_finite)};
  for (const plan::Axis& axis : problem.k) again.ranges.push_back({axis.index, index(0), index(axis.extent)});
  finish.outputs =
      replace(problem.outputs, {{problem.states[0], select(is_finite, sum, state(reduce(again), 0))}});
  for (size_t which = 0; which < finish.outputs.size(); ++which) {
    if (problem.outputs[which].tensor == sums.tensor && problem.outputs[which].value == sums.value)
      finish.outputs[which].condition = negated(is_finite);
  }
  launch_map_gpu(variant, finish, "finish");
}

}  // namespace tdslc::loops::gpu
