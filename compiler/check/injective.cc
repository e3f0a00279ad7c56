#include "compiler/check/injective.h"

#include <algorithm>
#include <optional>

#include "compiler/check/conditions.h"

namespace tdslc::check {
namespace {

// Works out indices from expressions whose values the cell gives.
class Determination {
 public:
  Determination(std::span<const tensor::Range> ranges, const sym::Facts& facts)
      : ranges_(ranges), facts_(facts) {
    for (const tensor::Range& range : ranges) {
      const std::optional<sym::IndexRange> known = symbolic(range);
      if (!known || known->begin.uses_indices() || !facts.proves_nonnegative(known->begin + 1 - known->end)) {
        open.push_back(range.index);
      }
    }
  }

  std::vector<sym::Expr> open;
  std::vector<sym::Expr> given;

  void run() {
    add_derived();
    while (std::erase_if(open, [&, before = open](sym::Expr index) { return is_determined(index, before); }) >
           0) {
    }
  }

 private:
  // How far apart two values of the expression can be, as the indices run over their ranges.
  std::optional<sym::Expr> span_of(sym::Expr expr, const std::vector<sym::Expr>& varying) const {
    std::vector<sym::IndexRange> ranges;
    for (const tensor::Range& range : ranges_) {
      if (!expr.uses(range.index) || std::ranges::find(varying, range.index) == varying.end()) continue;
      const std::optional<sym::IndexRange> known = symbolic(range);
      if (!known) return std::nullopt;
      ranges.push_back(*known);
    }
    const std::optional<sym::Bounds> bounds = sym::bounds_of(expr, ranges, facts_);
    if (!bounds) return std::nullopt;
    const auto moves = [&](sym::Expr index) {
      return bounds->lowest.uses(index) || bounds->highest.uses(index);
    };
    return std::ranges::any_of(varying, moves) ? std::nullopt
                                               : std::optional(bounds->highest - bounds->lowest);
  }

  // A remainder gives its dividend if that spans less than the divisor, or if the quotient is given too. Two
  // subscripts give their combinations.
  void add_derived() {
    const std::vector<sym::Expr> written = given;
    for (const sym::Expr expr : written) {
      const sym::Atom* atom = expr.atom();
      if (atom == nullptr || atom->kind != sym::Atom::Kind::Mod || atom->right.uses_indices()) continue;
      const std::optional<sym::Expr> span = span_of(atom->left, open);
      const bool has_quotient =
          std::ranges::find(written, sym::floordiv(atom->left, atom->right)) != written.end();
      if ((span && facts_.proves_less(*span, atom->right)) ||
          (has_quotient && facts_.proves_less(0, atom->right))) {
        given.push_back(atom->left);
      }
    }
    for (size_t a = 0; a < written.size(); ++a) {
      for (size_t b = 0; b < a; ++b) {
        for (const sym::Expr index : open) {
          const auto one = sym::linear_in(written[a], index);
          const auto other = sym::linear_in(written[b], index);
          if (!one || !other || one->slope.constant().value_or(0) == 0 ||
              other->slope.constant().value_or(0) == 0)
            continue;
          given.push_back(written[a] * other->slope - written[b] * one->slope);
        }
      }
    }
  }

  // One step of the index outweighs all that the other open indices can add.
  bool is_determined(sym::Expr index, const std::vector<sym::Expr>& varying) const {
    return std::ranges::any_of(given, [&](sym::Expr expr) {
      const std::optional<sym::Linear> linear = sym::linear_in(expr, index);
      if (!linear || linear->slope == 0 || linear->slope.uses_indices()) return false;
      const std::optional<sym::Expr> span = span_of(linear->rest, varying);
      return span && (facts_.proves_less(*span, linear->slope) || facts_.proves_less(*span, -linear->slope));
    });
  }

  std::span<const tensor::Range> ranges_;
  const sym::Facts& facts_;
};

}  // namespace

std::vector<sym::Expr> undetermined_indices(std::span<const Subscript> subscripts,
                                            std::span<const tensor::Range> ranges, const sym::Facts& facts) {
  Determination determination(ranges, facts);
  for (const Subscript& subscript : subscripts) {
    determination.given.insert(determination.given.end(), subscript.group.begin(), subscript.group.end());
    Value value = subscript.value;
    // Data that is the same at every point only moves the cells.
    const auto is_fixed = [&](Value part) {
      return std::ranges::none_of(ranges, [&](const tensor::Range& range) { return part.uses(range.index); });
    };
    while ((value.op() == Op::Add || value.op() == Op::Sub) && (is_fixed(value[0]) || is_fixed(value[1]))) {
      value = is_fixed(value[0]) ? value[1] : value[0];
    }
    if (value.op() == Op::Index) determination.given.push_back(value.index());
  }
  determination.run();
  return determination.open;
}

}  // namespace tdslc::check
