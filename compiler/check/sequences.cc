#include "compiler/check/sequences.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "compiler/check/calls.h"
#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"

namespace tdslc::check {
namespace {

constexpr std::array<std::string_view, 14> kNames = {
    "shape",      "len",       "front",   "back",      "reversed",           "pop_front",          "pop_back",
    "push_front", "push_back", "extract", "transform", "reorder_new_to_old", "reorder_old_to_new", "modify"};

constexpr size_t kMostCells = size_t{1} << 18;

size_t arity_of(std::string_view name) {
  if (name == "modify") return 3;
  return std::ranges::find(kNames, name) < std::ranges::find(kNames, "push_front") ? 1 : 2;
}

// Chooses among the rows from `first` on, which are `count` along the first of the axes.
Value choose_cell(std::span<const Operand> cells, std::span<const sym::Expr> extents,
                  std::span<const Value> subscripts, int64_t first, int64_t count) {
  if (extents.empty()) return cells[0].value;
  if (count == 1) {
    const int64_t next = extents.size() > 1 ? *extents[1].constant() : 1;
    return choose_cell(cells, extents.subspan(1), subscripts.subspan(1), 0, next);
  }
  const int64_t half = count / 2;
  const size_t split = cells.size() / count * half;
  const Value is_low = tensor::apply(Op::Less, {subscripts[0], tensor::index(first + half)});
  const auto low = [&] { return choose_cell(cells.first(split), extents, subscripts, first, half); };
  const auto high = [&] {
    return choose_cell(cells.subspan(split), extents, subscripts, first + half, count - half);
  };
  if (is_low.is_constant()) return is_low.is(1) ? low() : high();
  const Value if_low = low();
  return tensor::select(is_low, if_low, high());
}

size_t position_in(const std::vector<Operand>& items, const Operand& position, const Location& location) {
  const std::optional<int64_t> at = position.as_constant();
  if (!at) fail(location, "a position in a sequence must be a constant integer here");
  if (*at < 0 || std::cmp_greater_equal(*at, items.size())) {
    fail(location, say("position {} is outside a sequence of {}", *at, counted(items.size(), "item")));
  }
  return *at;
}

std::vector<Operand> reordered(const std::vector<Operand>& items, const std::vector<Operand>& map,
                               bool new_to_old, const Location& location) {
  if (map.size() != items.size()) {
    fail(location, say("the map has {}, but the sequence has {}", counted(map.size(), "item"), items.size()));
  }
  std::vector<Operand> result(items.size());
  std::vector<bool> is_used(items.size());
  for (size_t k = 0; k < map.size(); ++k) {
    const size_t other = position_in(items, map[k], location);
    if (is_used[other]) {
      fail(location, say("the map is no permutation: it has {} twice", other), "'extract' allows repeats");
    }
    is_used[other] = true;
    result[new_to_old ? k : other] = items[new_to_old ? other : k];
  }
  return result;
}

}  // namespace

Value cell_of(const Operand& literal, std::span<const Value> subscripts) {
  if (literal.cells->empty()) return tensor::cast(literal.type(), tensor::index(0));
  return choose_cell(*literal.cells, literal.shape, subscripts, 0, *literal.shape[0].constant());
}

Operand make_literal(Context& context, const std::vector<Operand>& items, const Location& location) {
  std::vector<Operand> cells;
  for (const Operand& item : items) {
    const Location& place = item.source != nullptr ? item.source->location : location;
    if (!item.is_scalar() && !item.cells) {
      fail(place, say("a literal holds scalars, but this is {}", describe(item)), "subscript it");
    }
    if (item.shape != items[0].shape) {
      fail(place, say("the rows of a literal must have one shape, but the first has {} and this has {}",
                      items[0].shape, item.shape));
    }
    if (item.is_scalar()) {
      cells.push_back(item);
    } else {
      cells.insert(cells.end(), item.cells->begin(), item.cells->end());
    }
    if (cells.size() > kMostCells)
      fail(location, say("this literal has more than the limit of {} cells", kMostCells),
           "pass it as an argument");
  }
  const Typing typing = shared_type(cells, location);
  for (Operand& cell : cells) cell = {converted(context, cell, typing.type, location), typing.is_untyped};

  Operand literal{tensor::index(0), typing.is_untyped, {static_cast<int64_t>(items.size())}};
  if (!items.empty()) literal.shape.insert(literal.shape.end(), items[0].shape.begin(), items[0].shape.end());
  if (literal.shape.size() > kMostRank)
    fail(location, say("this literal's rank is above the limit of {}", kMostRank));
  std::vector<Value> axes;
  for (size_t axis = 0; axis < literal.shape.size(); ++axis) axes.push_back(tensor::index(axis_index(axis)));
  literal.cells = std::make_shared<const std::vector<Operand>>(std::move(cells));
  literal.value = cell_of(literal, axes);
  return literal;
}

Operand make_sequence(Context& context, std::span<const sym::Expr> items, bool is_untyped,
                      const Location& location) {
  std::vector<Operand> operands;
  for (const sym::Expr item : items) operands.push_back({tensor::index(item), is_untyped});
  return make_literal(context, operands, location);
}

const std::vector<Operand>& items_of(const Operand& operand, const Location& location) {
  if (operand.is_sequence()) return *operand.cells;
  fail(operand.source != nullptr ? operand.source->location : location,
       say("expected a sequence, but this is {}", describe(operand)),
       "a sequence is a pack, shape(x), or a literal such as [2, 0, 1]");
}

std::span<const std::string_view> sequence_function_names() { return kNames; }

bool is_sequence_function(std::string_view name) { return std::ranges::find(kNames, name) != kNames.end(); }

Operand call_sequence_function(Context& context, const std::string& name,
                               const std::vector<Object>& arguments, const Location& location) {
  if (arguments.size() != arity_of(name)) {
    fail(location,
         say("'{}' takes {}, but is given {}", name, counted(arity_of(name), "argument"), arguments.size()));
  }
  const auto operand = [&](size_t k) { return expect_operand(arguments[k], location); };
  if (name == "shape") return make_sequence(context, operand(0).shape, true, location);

  std::vector<Operand> items = items_of(operand(0), location);
  if (name == "len") return untyped(tensor::index(static_cast<int64_t>(items.size())));
  if (items.empty() && (name == "front" || name == "back" || name.starts_with("pop_"))) {
    fail(location, say("'{}' is given an empty sequence", name));
  }
  if (name == "front") return items.front();
  if (name == "back") return items.back();

  if (name == "reversed") std::ranges::reverse(items);
  if (name == "pop_front") items.erase(items.begin());
  if (name == "pop_back") items.pop_back();
  if (name == "push_front") items.insert(items.begin(), operand(1));
  if (name == "push_back") items.push_back(operand(1));
  if (name == "modify") items[position_in(items, operand(1), location)] = operand(2);
  if (name == "transform") {
    for (Operand& item : items) item = call_on_scalars(context, arguments[1], {item}, location);
  }
  if (name == "extract") {
    const Operand positions = operand(1);
    std::vector<Operand> chosen;
    for (const Operand& at : items_of(positions, location))
      chosen.push_back(items[position_in(items, at, location)]);
    items = std::move(chosen);
  }
  if (name.starts_with("reorder_")) {
    items = reordered(items, items_of(operand(1), location), name == "reorder_new_to_old", location);
  }
  return make_literal(context, items, location);
}

}  // namespace tdslc::check
