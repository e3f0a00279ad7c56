// infer_shapes()
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "compiler/lift/passes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using tensor::index;

// The first subscript of a read or a write.
struct Access {
  Value subscript;
  Place place;
  const Assignment* assignment = nullptr;
};

class ShapeFinder {
 public:
  ShapeFinder(Program& program, int array) : program_(program), id_(array) {}

  void run() {
    for (bool is_flat = array().shape.size() == 1; is_flat;) is_flat = split_first_axis();
    if (array().is_open) find_first_extent();
  }

 private:
  Array& array() { return program_.arrays[id_]; }

  // Changes each read and write of the array.
  void rewrite_accesses(const std::function<Value(Value, const Place&, const Assignment&)>& change) {
    for (Assignment& assignment : program_.assignments) {
      if (assignment.array() != id_ && !assignment.reads(id_)) continue;
      rewrite_in_place(assignment, program_.facts, [&](Value node, const Place& place) {
        return node.op() == Op::Read && node.id() == id_ ? change(node, place, assignment) : node;
      });
      if (assignment.array() == id_)
        assignment.target = change(
            assignment.target, {facts_in(program_.facts, assignment), flatten(assignment.condition, Op::And)},
            assignment);
    }
  }

  std::vector<Access> accesses() {
    std::vector<Access> found;
    rewrite_accesses([&](Value read, const Place& place, const Assignment& assignment) {
      found.push_back({read[0], place, &assignment});
      return read;
    });
    return found;
  }

  // `offset` as row and column, with the column proved to lie in the row.
  static std::optional<sym::Division> split(Expr offset, Expr width, const sym::Facts& facts) {
    const sym::Division terms = sym::divide_terms(offset, width);
    for (const int64_t carry : {0, -1, 1}) {
      const sym::Division moved = {terms.quotient + carry, terms.remainder - width * carry};
      if (facts.proves_in_range(moved.remainder, width)) return moved;
    }
    return std::nullopt;
  }

  // The loop that runs over whole rows with its bare index as the offset, as in `for (i < m * n) c[i] = 0`.
  static const Loop* loop_over_rows(const Access& access, Expr width) {
    for (const Loop& loop : access.assignment->loops) {
      if (access.subscript != index(loop.index) || !loop.begin.is(0) || !loop.end.as_index()) continue;
      if (sym::divide_terms(loop.end.index(), width).remainder == 0) return &loop;
    }
    return nullptr;
  }

  void split_loop(const Loop& whole, Expr width) {
    const Loop rows{{Expr::new_index(whole.index.name()), index(0),
                     index(sym::divide_terms(whole.end.index(), width).quotient)},
                    whole.reverse};
    const Loop columns{{Expr::new_index(whole.index.name() == "j" ? "k" : "j"), index(0), index(width)},
                       whole.reverse};
    for (Assignment& assignment : program_.assignments) {
      const auto at = std::ranges::find(assignment.loops, whole.index, &Loop::index);
      if (at == assignment.loops.end()) continue;
      *at = columns;
      assignment.loops.insert(at, rows);
      assignment.substitute(whole.index, rows.index * width + columns.index);
    }
  }

  // The factors of the indices, which are the strides of axes, simplest first.
  static std::vector<Expr> widths_to_try(const std::vector<Access>& all) {
    std::vector<Expr> widths;
    for (const Access& access : all) {
      const Expr offset = access.subscript.index();
      for (const Expr step : access.subscript.free_indices()) {
        const std::optional<sym::Linear> linear = sym::linear_in(offset, step);
        if (linear && !linear->slope.uses_indices() && linear->slope.constant().value_or(2) > 1)
          widths.push_back(linear->slope);
      }
      // As in `(y * stride + r) * width` and `(i + 1) % n * width`.
      for (const sym::Term& term : offset.terms()) {
        for (const Expr factor : term.factors) {
          if (!factor.uses_indices() && sym::expr_of(term).uses_indices()) widths.push_back(factor);
        }
      }
    }
    std::ranges::stable_sort(widths, {}, [](Expr width) {
      return std::tuple(width.complexity(), width.constant_term(),
                        width.terms().empty() ? 0 : width.terms()[0].coefficient);
    });
    return widths;
  }

  // As for a leading dimension: rows that are written cannot be told apart unless they fit.
  std::optional<Expr> requirement_for(const Access& access, Expr width) {
    const Expr column = sym::divide_terms(access.subscript.index(), width).remainder;
    // `a[i * n]` is the first of a row, if rows are not empty.
    if (column == 0 && width.is_variable()) return width - 1;
    const std::optional<sym::Bounds> bounds = bounds_in(column, access.assignment->loops, program_.facts);
    const bool is_written = std::ranges::count(program_.assignments, id_, &Assignment::array) > 0;
    if (!is_written || !width.is_variable() || !bounds || bounds->highest.uses(width) ||
        !column.uses_indices() || !access.place.facts.proves_nonnegative(column) ||
        program_.facts.proves_at_most(width, bounds->highest)) {
      return std::nullopt;
    }
    return width - bounds->highest - 1;
  }

  bool try_width(const std::vector<Access>& all, Expr width, bool may_require) {
    std::vector<Expr> requirements;
    std::vector<Loop> flat_loops;
    bool has_columns = false;
    for (const Access& access : all) {
      if (const auto parts = split(access.subscript.index(), width, access.place.facts)) {
        has_columns = has_columns || parts->remainder != 0;
      } else if (const Loop* loop = loop_over_rows(access, width)) {
        flat_loops.push_back(*loop);
      } else if (const auto requirement = may_require ? requirement_for(access, width) : std::nullopt) {
        requirements.push_back(*requirement);
        has_columns = has_columns || *requirement != width - 1;
      } else {
        return false;
      }
    }
    const sym::Division rows = sym::divide_terms(array().shape[0], width);
    if (!has_columns || rows.remainder != 0) return false;

    for (const Expr requirement : requirements) program_.require_nonnegative(requirement);
    for (const Loop& loop : flat_loops) split_loop(loop, width);
    rewrite_accesses([&](Value read, const Place& place, const Assignment&) {
      const Expr offset = read[0].index();
      const sym::Division parts = split(offset, width, place.facts)
                                      .value_or(sym::Division{floordiv(offset, width), mod(offset, width)});
      Values subscripts = {index(parts.quotient), index(parts.remainder)};
      subscripts.insert(subscripts.end(), read.subscripts().begin() + 1, read.subscripts().end());
      return read_of(program_, id_, std::move(subscripts));
    });
    array().shape[0] = width;
    array().shape.insert(array().shape.begin(), rows.quotient);
    return true;
  }

  bool split_first_axis() {
    const std::vector<Access> all = accesses();
    if (!std::ranges::all_of(all, [](const Access& each) { return each.subscript.as_index().has_value(); }))
      return false;
    for (const bool may_require : {false, true}) {
      for (const Expr width : widths_to_try(all)) {
        if (try_width(all, width, may_require)) return true;
      }
    }
    return false;
  }

  // What the subscripts stay below, by their conditions and by their loops.
  std::vector<Expr> extents_to_try(const std::vector<Access>& all) const {
    std::vector<Expr> extents;
    for (const auto& [subscript, place, assignment] : all) {
      for (const Value condition : place.conditions) {
        const std::optional<Expr> slack = slack_of(condition);
        if (slack && !(*slack + subscript.index()).uses_indices())
          extents.push_back(*slack + subscript.index() + 1);
      }
      if (const auto bounds = bounds_in(subscript.index(), assignment->loops, program_.facts))
        extents.push_back(bounds->highest + 1);
      for (const Loop& loop : assignment->loops) {
        if (loop.end.as_index() && loop.end.free_indices().empty()) extents.push_back(loop.end.index());
      }
    }
    return extents;
  }

  std::optional<Expr> least_extent(const std::vector<Access>& all) const {
    const auto holds_all = [&](Expr extent) {
      return std::ranges::all_of(all, [&](const Access& each) {
        return each.place.facts.proves_less(each.subscript.index(), extent);
      });
    };
    const auto is_plain = [](Expr extent) { return extent.is_variable(); };
    std::optional<Expr> least;
    for (const Expr extent : extents_to_try(all)) {
      const bool is_better = !least ||
                             (program_.facts.proves_less(extent, *least) &&
                              (is_plain(extent) || !is_plain(*least) || (*least - extent).constant())) ||
                             (is_plain(extent) && !is_plain(*least) && !(*least - extent).constant());
      if (is_better && holds_all(extent)) least = extent;
    }
    if (!least) return std::nullopt;
    // The inside of a stencil's result leaves the same margin at both ends.
    const int64_t margin = -least->constant_term();
    const auto leaves_margin = [&](const Access& each) {
      return each.place.facts.proves_at_most(margin, each.subscript.index());
    };
    if (margin > 0 && is_plain(*least + margin) && std::ranges::all_of(all, leaves_margin))
      return *least + margin;
    return least;
  }

  void find_first_extent() {
    std::vector<Access> all = accesses();
    const auto is_at_start = [](const Access& each) { return each.subscript.is(0); };
    if (array().shape.size() == 1 && !all.empty() && std::ranges::all_of(all, is_at_start)) {
      rewrite_accesses([&](Value, const Place&, const Assignment&) { return read_of(program_, id_); });
      array().shape.clear();
      return;
    }
    const bool has_data =
        std::erase_if(all, [](const Access& each) { return !each.subscript.as_index(); }) > 0;
    const auto is_constant = [](const Access& each) { return each.subscript.is_constant(); };
    const bool tells_nothing = has_data && std::ranges::all_of(all, is_constant);
    std::optional<Expr> extent = tells_nothing ? std::nullopt : least_extent(all);
    // `x[0]` before a loop over the rest takes the array not to be empty.
    if (!extent && !tells_nothing && std::erase_if(all, is_at_start) > 0) {
      extent = least_extent(all);
      if (extent) program_.require_nonnegative(*extent - 1);
    }
    if (extent && has_data)
      program_.assumptions.insert(
          fmt::format("subscripts of '{}' that depend on data stay below {}, which is checked", array().name,
                      to_string(*extent)));
    array().shape[0] = extent ? *extent : Expr::new_size(array().name + "_length");
    if (!extent) program_.parameters.push_back({.size = array().shape[0]});
  }

  Program& program_;
  int id_;
};

}  // namespace

void infer_shapes(Program& program) {
  for (int array = 0; array < std::ssize(program.arrays); ++array) {
    const Array& each = program.arrays[array];
    if (each.is_open || (each.shape.size() == 1 && !each.is_scalar && each.role != Array::Role::Constant))
      ShapeFinder(program, array).run();
  }
}

}  // namespace tdslc::lift
