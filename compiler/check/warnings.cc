#include "compiler/check/warnings.h"

#include <algorithm>
#include <set>

#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

// Below this many rows, columns or terms, tensor cores gain little.
constexpr int64_t kLarge = 64;

bool is_large(const std::vector<tensor::Range>& ranges, const auto& is_counted) {
  int64_t points = 1;
  for (const tensor::Range& range : ranges) {
    if (!is_counted(range.index)) continue;
    const Value length = tensor::apply(Op::Sub, {range.end, range.begin});
    points = std::min(
        kLarge, points * std::clamp<int64_t>(Operand{length}.as_constant().value_or(kLarge), 0, kLarge));
  }
  return points == kLarge;
}

}  // namespace

void warn_of_mixed_product(Context& context, const std::vector<tensor::Range>& summed, Value term,
                           const Location& location) {
  if (term.type() != Type::F32 || term.op() != Op::Mul) return;
  std::set<sym::Expr> narrow_indices;
  std::set<sym::Expr> wide_indices;
  Value narrow;
  Value wide;
  for (const Value factor : tensor::flatten(term, Op::Mul)) {
    const auto is_used = [&](const tensor::Range& range) { return factor.uses(range.index); };
    if (std::ranges::none_of(summed, is_used) || factor.op() == Op::Tf32) continue;
    const bool is_cast = factor.op() == Op::Cast && bytes_of(factor[0].type()) <= 2;
    if (is_cast && !is_float(factor[0].type())) continue;
    (is_cast ? narrow : wide) = factor;
    (is_cast ? narrow_indices : wide_indices)
        .insert(factor.free_indices().begin(), factor.free_indices().end());
  }
  if (!narrow || !wide) return;

  const auto only_narrow = [&](sym::Expr index) {
    return narrow_indices.contains(index) && !wide_indices.contains(index);
  };
  const auto only_wide = [&](sym::Expr index) {
    return wide_indices.contains(index) && !narrow_indices.contains(index);
  };
  const std::vector<tensor::Range> outer(
      context.ranges.begin() +
          static_cast<ptrdiff_t>(std::min(context.builder.rounds.size(), context.ranges.size())),
      context.ranges.end());
  if (!is_large(summed, [](sym::Expr) { return true; }) || !is_large(outer, only_narrow) ||
      !is_large(outer, only_wide))
    return;

  const Type type = narrow[0].type();
  const std::string operand =
      wide.op() == Op::Read ? context.builder.function.tensors[wide.id()].name + "[...]" : "...";
  Failure warning{
      Diagnostic{Severity::Warning, location,
                 say("this product of f32 with {} is computed in f32, without {} tensor cores", type, type),
                 say("if {}'s precision is enough, cast the f32 operand: {}({})", type, type, operand)}};
  report(context.builder, context.frame, warning);
}

}  // namespace tdslc::check
