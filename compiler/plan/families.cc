#include "compiler/plan/families.h"

#include <algorithm>

#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

template <class Ranges>
bool move_last(Ranges& ranges, sym::Expr index) {
  const auto found = std::ranges::find_if(ranges, [&](const auto& range) { return range.index == index; });
  if (found == ranges.end()) return false;
  std::rotate(found, found + 1, ranges.end());
  return true;
}

// The cells of the tensor, or for a gather the points that read one, since it finds few of them in cache.
double count_cells(const Function& function, Value read, const Kernel& kernel) {
  if (std::ranges::none_of(read.subscripts(), &Value::has_reads))
    return optimize::typical(function.tensors[read.id()].shape);
  double points = 1;
  for (const Axis& axis : kernel.axes) points *= read.uses(axis.index) ? optimize::typical(axis.extent) : 1;
  for (const Range& range : kernel.inner) points *= read.uses(range.index) ? optimize::typical(range) : 1;
  return points;
}

// The index along which most of the reduced bytes are contiguous.
std::optional<sym::Expr> busiest_index(const Function& function, const std::vector<Value>& reductions,
                                       const Kernel& kernel) {
  std::map<sym::Expr, double> bytes;
  for (const Value node : postorder(reductions, &Value::has_reads)) {
    const auto is_used = [&](const Range& range) { return node.uses(range.index); };
    if (node.op() != Op::Read || std::ranges::none_of(kernel.inner, is_used)) continue;
    if (const auto along = contiguous_index(kernel, node.subscripts())) {
      bytes[*along] += count_cells(function, node, kernel) * bytes_of(node.type());
    }
  }
  if (bytes.empty()) return std::nullopt;
  return std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; })->first;
}

void orient_reduction(const Function& function, const std::vector<Value>& reductions, Kernel& kernel) {
  kernel.runs_along_inner = true;
  const auto along = busiest_index(function, reductions, kernel);
  if (!along || move_last(kernel.inner, *along)) return;
  // The lanes of a vector share their loops.
  const bool ranges_vary = std::ranges::any_of(
      kernel.inner, [&](const Range& range) { return range.begin.uses(*along) || range.end.uses(*along); });
  if (!ranges_vary) kernel.runs_along_inner = !move_last(kernel.axes, *along);
}

}  // namespace

std::optional<sym::Expr> contiguous_index(const Kernel& kernel, std::span<const Value> subscripts) {
  const auto last = std::find_if(subscripts.rbegin(), subscripts.rend(), [](Value v) { return !v.is(0); });
  if (last == subscripts.rend() || !last->as_index()) return std::nullopt;
  std::optional<sym::Expr> found;
  const auto consider = [&](sym::Expr candidate) {
    const auto linear = sym::linear_in(last->index(), candidate);
    if (linear && linear->slope == 1) found = candidate;
  };
  // In `x[p + r]` both qualify, and the parallel one is the better.
  for (const Range& range : kernel.inner) consider(range.index);
  for (const Axis& axis : kernel.axes) consider(axis.index);
  return found;
}

void choose_family(const Function& function, const std::vector<Value>& reductions, Kernel& kernel) {
  if (reductions.empty()) {
    const bool has_loops = std::ranges::any_of(values_of(kernel.outputs), &Value::has_reductions);
    kernel.family = has_loops ? Family::Plain : Family::Map;
    if (has_loops)
      kernel.reasons.emplace_back("Reduce: its reductions are nested in other work, or do not span a box");
    if (const auto along = contiguous_index(kernel, kernel.outputs.front().subscripts))
      move_last(kernel.axes, *along);
    return;
  }
  kernel.family = Family::Reduce;
  kernel.passes = passes_of(reductions, function.entry_facts());
  auto contraction = as_contraction(kernel);
  if (auto* accepted = std::get_if<Contraction>(&contraction)) {
    kernel.family = Family::Contract;
    kernel.contraction = std::move(*accepted);
  } else {
    kernel.reasons.push_back("Contract: " + std::get<std::string>(contraction));
    auto chain = as_chain(kernel, reductions, function.entry_facts());
    if (auto* chained = std::get_if<Kernel>(&chain)) {
      kernel = std::move(*chained);
      return;
    }
    kernel.reasons.push_back("Chain: " + std::get<std::string>(chain));
  }
  orient_reduction(function, reductions, kernel);
}

}  // namespace tdslc::plan
