#include "compiler/check/subscripts.h"

#include <algorithm>
#include <utility>

#include "compiler/check/builtins.h"
#include "compiler/check/conditions.h"
#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"
#include "compiler/check/sequences.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;

// An unknown name in a subscript is most likely an index that lacks its reducer.
void expect_bound_indices(Context& context, const Expression& subscript) {
  syntax::walk(subscript, [&](const Expression& node) {
    if (!node.is(Kind::Name) && !node.is(Kind::Ranged)) {
      return node.is(Kind::Binary) || node.is(Kind::Unary) || node.is(Kind::Group) || node.is(Kind::Splice);
    }
    for (const Context* each = &context; each != nullptr; each = each->outer) {
      if (each->find_index(node.text) != nullptr) return false;
    }
    Frame& frame = context.frame;
    if (frame.find(node.text) != nullptr || frame.expired.contains(node.text)) return false;
    const Symbol* symbol = frame.function.module->find(node.text);
    if (symbol != nullptr && symbol->is(syntax::Definition::Kind::Constant)) return false;
    std::vector<std::string> known = frame.function.module->names();
    for (const IndexBinding& index : context.indices) known.push_back(index.name);
    for (const auto& [name, variable] : frame.variables) known.push_back(name);
    const std::string near = node.text.size() > 1 ? suggestion(node.text, known) : "";
    fail(node.location, say("the index '{}' is bound neither by the left side nor by a reducer", node.text),
         near.empty()
             ? say("nothing is summed unless it is written: put sum[{}](...) round the terms", node.text)
             : near);
  });
}

sym::Expr bound_index(Context& context, const Operand& operand, const Expression& place) {
  const std::optional<sym::Expr> index = operand.is_scalar() ? operand.value.as_index() : std::nullopt;
  if (!index || context.inference == nullptr || !context.inference->indices.contains(*index)) {
    fail(place.location, say("expected an index, but found '{}'", place),
         "only the name of an index can be in a group or take a range");
  }
  return *index;
}

sym::Expr ranged_index(Context& context, const Expression& ranged) {
  const Expression name{Kind::Name, ranged.location, ranged.text};
  const sym::Expr index = bound_index(context, evaluate_operand(context, name), name);
  if (context.is_survey) note_range(context, index, ranged);
  return index;
}

void add_members(Context& context, const Expression& entry, std::vector<sym::Expr>& members) {
  if (entry.is(Kind::Group)) {
    for (const Expression& member : entry.operands) add_members(context, member, members);
  } else if (entry.is(Kind::Ranged)) {
    members.push_back(ranged_index(context, entry));
  } else if (entry.is(Kind::Splice)) {
    const Operand pack = evaluate_operand(context, entry.operands[0]);
    for (const Operand& item : items_of(pack, entry.location))
      members.push_back(bound_index(context, item, entry));
  } else {
    members.push_back(bound_index(context, evaluate_operand(context, entry), entry));
  }
}

Subscript evaluate_group(Context& context, const Expression& entry) {
  Subscript group{.location = entry.location, .is_group = true};
  add_members(context, entry, group.group);
  sym::Expr offset = 0;
  for (const sym::Expr member : group.group) {
    if (std::ranges::count(group.group, member) > 1)
      fail(entry.location, say("the index '{}' is twice in this group", member));
    // A survey needs to see only which indices take part.
    offset =
        offset * (context.is_survey ? 2 : extent_of_index(context, member, "a member of a group")) + member;
  }
  group.value = tensor::index(offset);
  return group;
}

Subscript integer_subscript(Context& context, const Operand& operand, const Location& location) {
  expect_scalar(operand, "a subscript", location);
  if (!is_integer(operand.type())) {
    fail(location, say("a subscript must be an integer, but this is {}", type_words(operand)),
         operand.is_untyped ? "integers are divided with '//'" : cast_advice(operand, Type::I64));
  }
  return {.value = converted(context, operand, Type::I64, location),
          .location = location,
          .is_u64 = operand.type() == Type::U64};
}

}  // namespace

std::vector<Subscript> evaluate_subscripts(Context& context, std::span<const Expression> list, bool is_left) {
  std::vector<Subscript> subscripts;
  size_t slices = 0;
  for (const Expression& entry : list) {
    expect_bound_indices(context, entry);
    if (entry.is(Kind::Slice)) {
      if (slices == kMostRank)
        fail(entry.location, say("this slice's rank is above the limit of {}", kMostRank));
      subscripts.push_back(
          {.value = tensor::index(axis_index(slices++)), .location = entry.location, .is_slice = true});
    } else if (entry.is(Kind::Group)) {
      subscripts.push_back(evaluate_group(context, entry));
    } else if (entry.is(Kind::Ranged) && is_left) {
      subscripts.push_back({tensor::index(ranged_index(context, entry)), entry.location});
    } else if (entry.is(Kind::Splice)) {
      const Operand pack = evaluate_operand(context, entry.operands[0]);
      for (const Operand& item : items_of(pack, entry.location)) {
        subscripts.push_back(integer_subscript(context, item, entry.location));
      }
    } else {
      subscripts.push_back(integer_subscript(context, evaluate_operand(context, entry), entry.location));
    }
  }
  return subscripts;
}

void expect_rank(const std::string& name, size_t rank, size_t subscripts, const Location& location) {
  if (rank == subscripts) return;
  if (rank == 0) fail(location, say("'{}' is a scalar, and takes no subscripts", name));
  fail(location,
       say("'{}' has {}, but is given {}", name, counted(rank, "axis", "axes"),
           counted(subscripts, "subscript")),
       subscripts < rank ? "each axis needs one; ':' takes a whole axis, and '*b' stands for several indices"
                         : "");
}

Shape slice_shape(const Context& context, std::span<const Subscript> subscripts, const Shape& shape) {
  Shape slice;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (subscripts[axis].is_slice) slice.push_back(shape[axis]);
  }
  if (slice.empty()) return slice;
  for (const Subscript& subscript : subscripts) {
    const auto is_index = [&](sym::Expr each) { return context.inference->indices.contains(each); };
    if (context.inference == nullptr || std::ranges::none_of(subscript.value.free_indices(), is_index))
      continue;
    fail(subscript.location, "a slice's other subscripts cannot use an index",
         "write an index in place of each ':'");
  }
  return slice;
}

void expect_group_covers(Context& context, const Subscript& group, sym::Expr extent,
                         const std::string& axis) {
  Builder& builder = context.builder;
  std::vector<sym::Expr> extents;
  for (const sym::Expr member : group.group) {
    extents.push_back(extent_of_index(context, member, "a member of a group"));
    builder.require_nonnegative(extents.back(), say("the extent of '{}'", member), group.location);
  }
  const sym::Expr covered = sym::product(extents);
  if (builder.facts.proves_equal(covered, extent)) return;
  const std::string message = say("this group covers {} cells, but {} has {}", covered, axis, extent);
  for (size_t k = 0; k < extents.size(); ++k) {
    std::vector<sym::Expr> others = extents;
    others.erase(others.begin() + static_cast<ptrdiff_t>(k));
    const std::optional<sym::Expr> quotient = exact_quotient(extent, sym::product(others), builder.facts);
    if (!quotient || !builder.facts.proves_equal(*quotient, extents[k])) continue;
    // The division leaves no remainder, but its divisor may yet be 0.
    builder.require(tensor::apply(Op::Equal, {tensor::index(covered), tensor::index(extent)}), message,
                    group.location);
    return;
  }
  fail(group.location, message,
       (covered - extent).constant() ? "a group must cover its axis exactly"
                                     : say("if they are equal, add 'require {} == {}'", extent, covered));
}

std::span<Access> note_accesses(Context& context, const std::string& name,
                                std::span<const Subscript> subscripts, const Shape* shape) {
  std::vector<Access>& accesses = context.inference->accesses;
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Subscript& subscript = subscripts[axis];
    Access access{
        name, static_cast<int>(axis), subscript.location, subscript.value, subscript.group, context.guarded};
    if (shape != nullptr) access.extent = (*shape)[axis];
    access.statement = context.scan_order;
    accesses.push_back(std::move(access));
  }
  return std::span(accesses).last(subscripts.size());
}

void note_range(Context& context, sym::Expr index, const Expression& ranged) {
  const Value begin = evaluate_integer(context, ranged.operands[0], "the start of a range");
  const Value end = evaluate_integer(context, ranged.operands[1], "the end of a range");
  IndexInfo& info = context.inference->indices.at(index);
  if (info.written != nullptr && info.written != &ranged) {
    if (info.begin == begin && info.end == end) return;
    fail(ranged.location, say("the index '{}' is given two different ranges", index), "",
         {{info.written->location, "the other is here"}});
  }
  for (const Value each : {begin, end}) {
    for (const sym::Expr used : each.free_indices()) {
      if (used < index || !context.inference->indices.contains(used)) continue;
      fail(ranged.location,
           say("the range of '{}' uses '{}', but may use only earlier indices", index, used));
    }
  }
  info.begin = begin;
  info.end = end;
  info.written = &ranged;
}

void enter_range(Context& context, sym::Expr index) {
  const IndexInfo& info = context.inference->indices.at(index);
  tensor::Range range{index, info.begin, info.end};
  // What the survey made of data has no guards.
  if (!symbolic(range)) {
    range.begin = evaluate_integer(context, info.written->operands[0], "the start of a range");
    range.end = evaluate_integer(context, info.written->operands[1], "the end of a range");
  }
  context.ranges.push_back(range);
}

sym::Expr extent_of_index(const Context& context, sym::Expr index, const std::string& what) {
  const tensor::Range& range = *std::ranges::find(context.ranges, index, &tensor::Range::index);
  const IndexInfo& info = context.inference->indices.at(index);
  const Location& location = info.written != nullptr ? info.written->location : info.location;
  if (!range.begin.is(0)) {
    fail(location, say("'{}' is {}, so its range must start at 0", index, what),
         "shift the subscripts that use it instead");
  }
  const std::optional<sym::Expr> end = range.end.as_index();
  if (!end || end->uses_indices()) {
    fail(location, say("'{}' is {}, so its range must end at a size", index, what),
         "a shape cannot depend on data or on an index; take the largest, and mask with '?:'");
  }
  return *end;
}

}  // namespace tdslc::check
