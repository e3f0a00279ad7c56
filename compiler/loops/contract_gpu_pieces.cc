// An f32 product on tensor cores, at f32's accuracy. A value is exactly p0 + p1 / 2^8 + p2 / 2^16, where the
// pieces are bf16; the scales keep the pieces of a tiny value from underflowing. Six of the nine products of
// pieces matter. An infinity, or a value next to one, has pieces that are NaN, so a last kernel works out
// again any sum that is not finite.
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

}  // namespace

void launch_f32_in_pieces(VariantBuilder& variant, const Problem& problem) {
  // The passes over the operands and the sums must cost less than the tensor cores save.
  const sym::Expr m = problem.rows(0);
  const sym::Expr n = problem.rows(1);
  const sym::Expr k = problem.depth();
  const Conditions pays = {
      at_most(variant.tile(256, 2) * (m + n) * k + variant.tile(128, 2) * m * n, m * n * k),
      at_most(variant.tile(1 << 20, 1024), count_points(problem.batch) * m * n)};
  for (const Value condition : pays) {
    if (!variant.is_possible(condition)) return variant.decline();
    variant.assume(condition);
  }

  plan::Kernel finish{.axes = problem.batch};
  for (const Side& side : problem.sides)
    finish.axes.insert(finish.axes.end(), side.axes.begin(), side.axes.end());
  const Values cell = {index(flatten(problem.batch)), index(flatten(problem.sides[0].axes)),
                       index(flatten(problem.sides[1].axes))};
  const TensorId sums =
      variant.temporary("sums", Type::F32, {count_points(problem.batch), m, sym::ceildiv(n, 4) * 4});

  Problem in_pieces = problem;
  for (Side& side : in_pieces.sides) side.operands = pieces_of(side.operands[0]);
  in_pieces.outputs = {{sums, cell, problem.states[0]}};
  launch_group_rounds(variant, in_pieces, Type::BF16,
                      {{1 / (kPieceScale * kPieceScale), {{2, 0}, {1, 1}, {0, 2}}},
                       {1 / kPieceScale, {{1, 0}, {0, 1}}},
                       {1, {{0, 0}}}});

  const Value sum = read(sums, Type::F32, cell);
  const Value is_finite = apply(Op::IsFinite, {sum});
  Reduction again{problem.products[0].reducer,
                  {},
                  {apply(Op::Mul, {problem.sides[0].operands[0].value, problem.sides[1].operands[0].value})},
                  negated(is_finite)};
  for (const plan::Axis& axis : problem.k) again.ranges.push_back({axis.index, index(0), index(axis.extent)});
  finish.outputs =
      replace(problem.outputs, {{problem.states[0], select(is_finite, sum, state(reduce(again), 0))}});
  launch_map_gpu(variant, finish, "finish");
}

}  // namespace tdslc::loops::gpu
