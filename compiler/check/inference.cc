#include "compiler/check/inference.h"

#include <algorithm>
#include <tuple>

#include "compiler/check/conditions.h"
#include "compiler/check/failure.h"

namespace tdslc::check {
namespace {

bool contains(const std::vector<sym::Expr>& list, sym::Expr item) {
  return std::ranges::find(list, item) != list.end();
}

std::string axis_words(const Access& access) { return say("axis {} of '{}'", access.axis, access.tensor); }

class Solver {
 public:
  Solver(Builder& builder, Inference& inference) : builder_(builder), inference_(inference) {
    for (const Access& access : inference.accesses) {
      for (const sym::Expr index : access.subscript.free_indices()) uses_[index].push_back(&access);
    }
    for (const auto& [index, info] : inference.indices) {
      if (!info.end) open_.push_back(index);
    }
  }

  void solve() {
    while (!open_.empty()) {
      const bool settled = settle_by(&Solver::plain_unguarded) || settle_by(&Solver::last_of_group) ||
                           settle_by(&Solver::largest_in_bounds) || settle_by(&Solver::plain_guarded);
      if (!settled) fail_without_range(open_.front());
    }
    // A scan's own tensors may have got their shapes since.
    for (const sym::Expr index : settled_by_plain_) plain_extent(index, false);
  }

 private:
  using Rule = std::optional<sym::Expr> (Solver::*)(sym::Expr);

  // Settles the first index to which the rule applies.
  bool settle_by(Rule rule) {
    for (auto index = open_.begin(); index != open_.end(); ++index) {
      const std::optional<sym::Expr> end = (this->*rule)(*index);
      if (!end) continue;
      IndexInfo& info = inference_.indices.at(*index);
      info.begin = tensor::index(0);
      info.end = tensor::index(*end);
      open_.erase(index);
      return true;
    }
    return false;
  }

  // The product of the ends of the indices' ranges, if all are known.
  std::optional<sym::Expr> extent_of(const std::vector<sym::Expr>& indices, sym::Expr except = 0) const {
    sym::Expr product = 1;
    for (const sym::Expr index : indices) {
      if (index == except) continue;
      const auto found = inference_.indices.find(index);
      if (found == inference_.indices.end() || !found->second.end) return std::nullopt;
      const std::optional<sym::Expr> end = found->second.end.as_index();
      if (!end || end->uses_indices()) return std::nullopt;
      product = product * *end;
    }
    return product;
  }

  std::optional<sym::Expr> extent_of(const Access& access) const {
    return access.extent ? access.extent : extent_of(access.extent_from);
  }

  static bool is_just(const Access& access, sym::Expr index) {
    return access.group.empty() && access.subscript.as_index() == index;
  }

  // The extent on which the index's plain subscripts agree.
  std::optional<sym::Expr> plain_extent(sym::Expr index, bool guarded) {
    const auto axis_of = [](const Access& access) {
      return std::tuple(access.statement, access.axis, access.tensor);
    };
    std::set<std::tuple<int, int, std::string>> computed;
    for (const Access* access : uses_[index]) {
      if (!is_just(*access, index) && !contains(access->guarded, index)) computed.insert(axis_of(*access));
    }
    const Access* first = nullptr;
    std::optional<sym::Expr> agreed;
    for (const Access* access : uses_[index]) {
      if (!is_just(*access, index) || contains(access->guarded, index) != guarded) continue;
      if (!access->is_defined && computed.contains(axis_of(*access))) continue;
      const std::optional<sym::Expr> extent = extent_of(*access);
      if (!extent) continue;
      if (!agreed) {
        first = access;
        agreed = extent;
      } else if (!builder_.facts.proves_equal(*agreed, *extent)) {
        fail_on_extents(index, *first, *agreed, *access, *extent);
      }
    }
    return agreed;
  }

  [[noreturn]] void fail_on_extents(sym::Expr index, const Access& first, sym::Expr one, const Access& second,
                                    sym::Expr other) const {
    const bool may_be_equal =
        !builder_.facts.proves_less(one, other) && !builder_.facts.proves_less(other, one);
    const std::string range = say("to use a part of an axis, write the range: {} in 0..{}", index,
                                  builder_.facts.proves_less(other, one) ? other : one);
    fail(second.location,
         say("the index '{}' runs over {} on {}, but over {} on {}", index, other, axis_words(second), one,
             axis_words(first)),
         may_be_equal ? say("if they are equal, add 'require {} == {}'; {}", one, other, range)
                      : "nothing is broadcast or cut short; " + range);
  }

  std::optional<sym::Expr> plain_unguarded(sym::Expr index) {
    const std::optional<sym::Expr> extent = plain_extent(index, false);
    if (extent) settled_by_plain_.push_back(index);
    return extent;
  }

  std::optional<sym::Expr> plain_guarded(sym::Expr index) { return plain_extent(index, true); }

  std::optional<sym::Expr> last_of_group(sym::Expr index) {
    for (const Access* access : uses_[index]) {
      if (access->group.empty()) continue;
      const std::optional<sym::Expr> extent = extent_of(*access);
      const std::optional<sym::Expr> others = extent_of(access->group, index);
      if (!extent || !others) continue;
      if (const std::optional<sym::Expr> quotient = exact_quotient(*extent, *others, builder_.facts))
        return quotient;
      const bool is_constant = extent->constant() && others->constant();
      fail(access->location,
           say("this group cannot cover {}: {} is not {}a multiple of {}", axis_words(*access), *extent,
               is_constant ? "" : "known to be ", *others),
           is_constant ? "" : say("add 'require {} == 0'", sym::mod(*extent, *others)));
    }
    return std::nullopt;
  }

  // A sum of this statement's indices times sizes, plus sizes.
  bool is_affine(sym::Expr subscript) const {
    for (const sym::Term& term : subscript.terms()) {
      int indices = 0;
      for (const sym::Expr factor : term.factors) {
        if (!factor.uses_indices()) continue;
        if (!inference_.indices.contains(factor) || ++indices > 1) return false;
      }
    }
    return true;
  }

  // The ranges that bound a subscript, apart from the index's own.
  struct Others {
    std::vector<sym::IndexRange> ranges;
    bool is_waiting = false;  // one of them is still unknown
    bool uses_data = false;
  };

  Others others_in(sym::Expr subscript, sym::Expr index) const {
    Others others;
    std::set<sym::Expr> pending(subscript.variables().begin(), subscript.variables().end());
    std::set<sym::Expr> seen = {index};
    while (!pending.empty()) {
      const sym::Expr next = pending.extract(pending.begin()).value();
      if (!next.uses_indices() || !seen.insert(next).second) continue;
      const auto found = inference_.indices.find(next);
      if (found != inference_.indices.end() && !found->second.end) {
        others.is_waiting = true;
        continue;
      }
      const auto range = found == inference_.indices.end()
                             ? std::nullopt
                             : symbolic({next, found->second.begin, found->second.end});
      if (!range) {
        others.uses_data = true;
        continue;
      }
      others.ranges.push_back(*range);
      for (const sym::Expr end : {range->begin, range->end})
        pending.insert(end.variables().begin(), end.variables().end());
    }
    std::ranges::sort(others.ranges, {}, &sym::IndexRange::index);
    return others;
  }

  std::optional<sym::Expr> largest_in_bounds(sym::Expr index) {
    std::vector<std::pair<const Access*, Others>> limiting;
    for (const Access* access : uses_[index]) {
      const std::optional<sym::Expr> subscript = access->subscript.as_index();
      if (!subscript || !access->group.empty() || contains(access->guarded, index)) continue;
      if (!is_affine(*subscript) || !extent_of(*access)) continue;
      Others others = others_in(*subscript, index);
      if (others.uses_data) continue;
      if (others.is_waiting) return std::nullopt;
      limiting.emplace_back(access, std::move(others));
    }
    std::optional<sym::Expr> least;
    for (const auto& [access, others] : limiting) {
      const sym::Expr subscript = access->subscript.index();
      const sym::Expr last = *extent_of(*access) - 1;
      const std::optional<sym::Bounds> bounds = sym::bounds_of(subscript, others.ranges, builder_.facts);
      if (!bounds) continue;
      for (const auto& [slack, worst] :
           {std::pair(subscript, bounds->lowest), {last - subscript, last - bounds->highest}}) {
        const std::optional<sym::Expr> end = end_keeping(worst, index, *access, others);
        if (!end) continue;
        inference_.kept_nonnegative.insert(slack);
        least = least ? smaller(*least, *end) : *end;
      }
    }
    return least;
  }

  sym::Expr smaller(sym::Expr a, sym::Expr b) const {
    if (builder_.facts.proves_nonnegative(b - a)) return a;
    return builder_.facts.proves_nonnegative(a - b) ? b : sym::min(a, b);
  }

  // The end below which the index keeps `slack` from being negative, if the slack shrinks as it grows.
  std::optional<sym::Expr> end_keeping(sym::Expr slack, sym::Expr index, const Access& access,
                                       const Others& others) {
    const std::optional<sym::Linear> linear = sym::linear_in(slack, index);
    if (!linear || linear->rest.uses_indices() || linear->slope.uses_indices()) return std::nullopt;
    if (linear->slope == 0 || !builder_.facts.proves_nonnegative(-linear->slope)) {
      check_at_zero(linear->rest, index, access, others);
      return std::nullopt;
    }
    const sym::Expr step = -linear->slope;
    if (!step.constant()) {
      builder_.require(is_nonnegative(step - 1),
                       say("the step {} of the index '{}' must be at least 1", step, index), access.location);
    }
    return builder_.facts.simplify(sym::floordiv(linear->rest + step, step));
  }

  void check_at_zero(sym::Expr slack, sym::Expr index, const Access& access, const Others& others) const {
    sym::Facts facts = builder_.facts;
    for (const sym::IndexRange& range : others.ranges)
      facts.assume_range(range.index, range.begin, range.end);
    if (facts.proves_nonnegative(slack) || !facts.proves_nonnegative(-slack)) return;
    fail(access.location,
         say("the subscript {} is outside {} when {} = 0", access.subscript.index(), axis_words(access),
             index),
         "an inferred range starts at 0: shift the subscripts, or give the read a default with '?\?'");
  }

  [[noreturn]] void fail_without_range(sym::Expr index) {
    const bool is_used = !uses_[index].empty();
    fail(
        inference_.indices.at(index).location,
        say(is_used ? "the range of the index '{}' does not follow from its subscripts"
                    : "the index '{}' has no range: it is not a subscript of any tensor whose shape is known",
            index),
        say("write its range, as in '{} in 0..N', or declare the shape on the left", index));
  }

  Builder& builder_;
  Inference& inference_;
  std::map<sym::Expr, std::vector<const Access*>> uses_;
  std::vector<sym::Expr> open_;
  std::vector<sym::Expr> settled_by_plain_;
};

}  // namespace

sym::Expr Inference::add_index(const std::string& name, const Location& location) {
  const sym::Expr index = sym::Expr::new_index(name);
  indices[index].location = location;
  return index;
}

void infer_ranges(Builder& builder, Inference& inference) { Solver(builder, inference).solve(); }

}  // namespace tdslc::check
