#include "compiler/check/worst_case.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/check/conditions.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

constexpr size_t kMostVariedIndices = 5;

// The points at which a place is reached.
struct Region {
  std::vector<sym::IndexRange> ranges;
  std::vector<Value> conditions;
};

std::optional<Region> region_of(const Context& context) {
  if (context.builder.may_stop_early || context.path.has_reads() || context.path.has_variables())
    return std::nullopt;
  Region region{{}, conjuncts_of(context.path)};
  for (const tensor::Range& range : context.ranges) {
    const std::optional<sym::IndexRange> known = symbolic(range);
    if (!known) return std::nullopt;
    region.ranges.push_back(*known);
  }
  return region;
}

// The first or last value of an index that the conditions allow, given the earlier indices' values.
sym::Expr end_of(const Region& region, const sym::IndexRange& range, bool is_last,
                 const sym::Substitution& earlier) {
  sym::Expr end = sym::substitute(is_last ? range.end - 1 : range.begin, earlier);
  for (const Value condition : region.conditions) {
    const std::optional<sym::Expr> slack = slack_of(condition);
    const auto linear = slack ? sym::linear_in(sym::substitute(*slack, earlier), range.index) : std::nullopt;
    if (!linear || linear->rest.uses_indices()) continue;
    const int64_t slope = linear->slope.constant().value_or(0);
    if (is_last && slope < 0) end = sym::min(end, sym::floordiv(linear->rest, -linear->slope));
    if (!is_last && slope > 0) end = sym::max(end, sym::ceildiv(-linear->rest, slope));
  }
  return end;
}

// The conditions on sizes under which the point lies in the region.
std::vector<Value> premises_of(const Region& region, const sym::Substitution& point) {
  std::vector<Value> premises;
  for (const sym::IndexRange& range : region.ranges) {
    premises.push_back(is_nonnegative(sym::substitute(range.index - range.begin, point)));
    premises.push_back(is_nonnegative(sym::substitute(range.end - 1 - range.index, point)));
  }
  for (const Value condition : region.conditions) premises.push_back(tensor::substitute(condition, point));
  return premises;
}

// The indices whose two ends are worth trying. Each of the rest takes its first value.
std::vector<sym::Expr> varied_indices(const Region& region, sym::Expr slack) {
  std::vector<sym::Expr> varied;
  for (const sym::IndexRange& range : region.ranges) {
    const auto bounds_another = [&](const sym::IndexRange& other) {
      return other.begin.uses(range.index) || other.end.uses(range.index);
    };
    if (slack.uses(range.index) || std::ranges::any_of(region.ranges, bounds_another) ||
        std::ranges::any_of(region.conditions, [&](Value each) { return each.uses(range.index); })) {
      varied.push_back(range.index);
    }
  }
  varied.resize(std::min(varied.size(), kMostVariedIndices));
  return varied;
}

Value implication(const std::vector<Value>& premises, Value conclusion, const sym::Facts& entry) {
  std::vector<Value> kept;
  for (const Value premise : premises) {
    if (tensor::decide(entry, premise) != true && std::ranges::find(kept, premise) == kept.end())
      kept.push_back(premise);
  }
  // A premise without which the conclusion would hold anyway need not be asked.
  for (const Value premise : kept) {
    sym::Facts without = entry;
    assume_condition(without, tensor::negated(premise));
    if (tensor::decide(without, conclusion) != true)
      conclusion = tensor::either(conclusion, tensor::negated(premise));
  }
  return conclusion;
}

}  // namespace

Verdict judge(const Context& context, const sym::Facts& facts, sym::Expr slack) {
  if (facts.proves_less(slack, 0)) return {Verdict::Kind::Fails};
  const std::optional<Region> region = region_of(context);
  if (!region) return {};
  const std::optional<sym::Bounds> bounds = sym::bounds_of(slack, region->ranges, facts);
  const std::vector<sym::Expr> varied = varied_indices(*region, slack);

  Verdict verdict;
  for (size_t corner = 0; corner < size_t{1} << varied.size(); ++corner) {
    sym::Substitution point;
    for (const sym::IndexRange& range : region->ranges) {
      const size_t bit = std::ranges::find(varied, range.index) - varied.begin();
      point[range.index] = facts.simplify(end_of(*region, range, (corner >> bit & 1) != 0, point));
    }
    // The corner counts only if it is in the region whenever any point is.
    const std::vector<Value> premises = premises_of(*region, point);
    const auto holds = [&](Value each) {
      return each.free_indices().empty() && tensor::decide(facts, each) == true;
    };
    const sym::Expr there = sym::substitute(slack, point);
    if (there.uses_indices() || !std::ranges::all_of(premises, holds)) continue;

    if (facts.proves_less(there, 0)) return {Verdict::Kind::Fails};
    const bool is_least = (bounds && bounds->lowest == there) || facts.proves_nonnegative(slack - there);
    if (is_least && !verdict.condition) {
      verdict = {Verdict::Kind::OnEntry, implication(premises, is_nonnegative(there), context.builder.facts)};
    }
  }
  return verdict;
}

}  // namespace tdslc::check
