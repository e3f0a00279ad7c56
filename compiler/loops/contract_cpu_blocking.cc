// The order of a contraction's axes on a CPU, and the sizes of its tiles.
#include <algorithm>
#include <bit>

#include "compiler/loops/contract_cpu.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::Expr;
using sym::floordiv;
using tensor::Op;

constexpr int64_t kTileRegisters = 15;  // of every 16; compilers spill a tile that needs them all
constexpr int64_t kDepth = 256;
constexpr int64_t kCachedBytes = 256 << 10;  // half of a small level-2 cache
constexpr int64_t kGroupStrips = 8;
constexpr int64_t kMostLanes = 16;
constexpr double kNegligibleShare = 1.0 / 16;

double typical_points(const std::vector<Axis>& axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= optimize::typical(axis.extent);
  return count;
}

// The axis along which the largest read of a side moves through adjacent elements.
std::optional<Expr> adjacent_axis(const Values& side) {
  const Value largest = largest_read(side);
  const std::optional<Expr> subscript = largest ? largest.subscripts().back().as_index() : std::nullopt;
  if (!subscript) return std::nullopt;
  // In x[p + r], the older index is the result's, and usually the longer.
  for (const Expr index : largest.subscripts().back().free_indices()) {
    const std::optional<sym::Linear> linear = sym::linear_in(*subscript, index);
    if (linear && linear->slope == 1) return index;
  }
  return std::nullopt;
}

void move_last(std::vector<Axis>& axes, std::optional<Expr> index) {
  std::ranges::stable_partition(axes, [&](const Axis& axis) { return axis.index != index; });
}

// Vectors run through adjacent elements of b or of the results, whichever is larger.
void order_columns(CpuBlocking& blocking, std::optional<Expr> along_b, std::optional<Expr> along_results) {
  plan::Contraction& roles = blocking.roles;
  const auto is_long_column = [&](std::optional<Expr> index) {
    return std::ranges::any_of(roles.n, [&](const Axis& axis) {
      return axis.index == index && optimize::typical(axis.extent) >= kMostLanes;
    });
  };
  const double b_over_results = typical_points(roles.k) / typical_points(roles.m);
  blocking.is_crossed = along_b != along_results && is_long_column(along_b) &&
                        is_long_column(along_results) && b_over_results > kNegligibleShare;
  if (blocking.is_crossed) move_last(roles.n, along_b);
  move_last(roles.n, along_results);
  if (blocking.is_crossed && b_over_results > 1) move_last(roles.n, along_b);
}

// Orders the axes so that the results, and then the larger side, are walked through adjacent elements.
void choose_directions(CpuBlocking& blocking, const plan::Output& output) {
  plan::Contraction& roles = blocking.roles;
  const std::optional<Expr> along_a = adjacent_axis(roles.a);
  const std::optional<Expr> along_b = adjacent_axis(roles.b);
  const bool a_is_larger = typical_points(roles.m) >= typical_points(roles.n);
  move_last(roles.k, a_is_larger ? along_b : along_a);
  move_last(roles.k, a_is_larger ? along_a : along_b);
  if (typical_points(roles.k) >= typical_points(roles.n)) move_last(roles.m, along_a);
  order_columns(blocking, along_b,
                output.subscripts.empty() ? std::nullopt : output.subscripts.back().as_index());
  blocking.a_runs_along_k = roles.m.back().index != along_a;
  blocking.b_runs_along_k = roles.k.back().index == along_b;
}

// A vector of 64-bit values takes two registers, and any other takes one.
int64_t registers_of(const Values& values) {
  int64_t count = 0;
  for (const Value value : values) count += bytes_of(value.type()) == 8 ? 2 : 1;
  return count;
}

// Whether a step is only multiply-adds of operands, which need no register for a term.
bool is_fused(const plan::Contraction::Product& product) {
  const auto is_product = [](Value value) {
    return value.op() == Op::Mul && value[0].op() == Op::Variable && value[1].op() == Op::Variable;
  };
  const Value term = product.terms[0];
  const bool is_pair =
      (term.op() == Op::Add || term.op() == Op::Sub) && is_product(term[0]) && is_product(term[1]);
  return product.reduction.reduction().reducer.kind == tensor::Reducer::Kind::Sum && is_float(term.type()) &&
         (is_product(term) || is_pair);
}

}  // namespace

CpuBlocking choose_blocking(VariantBuilder& variant, const plan::Kernel& kernel) {
  CpuBlocking blocking = {*kernel.contraction};
  choose_directions(blocking, kernel.outputs.front());
  const int64_t registers = registers_of(states_of(blocking.roles));
  blocking.lanes = variant.program().cpu_lanes;
  blocking.panel_vectors = registers == 1 ? 2 : 1;
  const int64_t others = registers_of(blocking.roles.b) * blocking.panel_vectors +
                         std::ssize(blocking.roles.a) +
                         (std::ranges::all_of(blocking.roles.products, is_fused) ? 0 : 1);
  const int64_t rows = std::max<int64_t>(1, (kTileRegisters - others) / (registers * blocking.panel_vectors));
  blocking.strip_rows = rows * floordiv(variant.program().cpu_registers, 16);
  blocking.group_rows = rows * variant.tile(variant.tuned("product_strips", kGroupStrips, {4, 16}), 2);

  blocking.most_depth = variant.tile(variant.tuned("product_depth", kDepth, {128, 512}), kMostLanes);
  if (const auto steps = count_points(blocking.roles.k).constant())
    blocking.most_depth = std::min(blocking.most_depth, (*steps / kMostLanes + 1) * kMostLanes);
  blocking.a_stride = blocking.most_depth + kMostLanes;
  const auto columns = static_cast<int64_t>(
      std::bit_floor<uint64_t>(kCachedBytes / (kDepth * 4 * registers_of(blocking.roles.b))));
  blocking.slab_vectors = floordiv(std::max(variant.tile(columns, 0), 2 * kMostLanes), blocking.lanes);
  return blocking;
}

bool has_few_steps(const plan::Contraction& roles) {
  const auto has_each_step = [&](std::vector<Axis> side) {
    return std::ranges::all_of(roles.k, [&](const Axis& step) {
      const auto same = std::ranges::find(side, step.extent, &Axis::extent);
      if (same == side.end()) return false;
      side.erase(same);
      return true;
    });
  };
  return has_each_step(roles.m) && has_each_step(roles.n);
}

Values states_of(const plan::Contraction& roles) {
  Values states;
  for (const plan::Contraction::Product& product : roles.products) {
    for (size_t state = 0; state < product.terms.size(); ++state) {
      states.push_back(tensor::state(product.reduction, static_cast<int>(state)));
    }
  }
  return states;
}

Value largest_read(const Values& side) {
  Value largest;
  for (const Value node : direct_reads(side)) {
    if (node.subscripts().empty()) continue;
    if (!largest || node.free_indices().size() >= largest.free_indices().size()) largest = node;
  }
  return largest;
}

std::optional<Expr> plain_offset(VariantBuilder& variant, tensor::TensorId tensor,
                                 std::span<const Value> subscripts) {
  if (!std::ranges::all_of(subscripts, [](Value subscript) { return subscript.as_index().has_value(); }))
    return std::nullopt;
  return variant.offset(tensor, subscripts);
}

}  // namespace tdslc::loops
