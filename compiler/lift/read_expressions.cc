// Numbers, pointers and assignments.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "compiler/lift/reader.h"
#include "compiler/tensor/print_value.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using tensor::index;

// A larger named integer is a mask or a multiplier.
constexpr int64_t kLargestNamedSize = 1 << 28;

[[noreturn]] void refuse_kind(const CNode& node) {
  if (node.is(CNode::Kind::Other)) refuse(node.location, "TDSL has nothing like " + node.text);
  refuse(node.location, node.is(CNode::Kind::Member)
                            ? "TDSL has no structures"
                            : "this is no number, and no place in an array of numbers");
}

}  // namespace

Type Reader::type_of(const CNode& node) {
  if (!node.type.element || !node.type.extents.empty()) refuse_kind(node);
  return *node.type.element;
}

Value Reader::truth_of(const CNode& node) {
  const Value value = value_of(node);
  return arithmetic_.truth(value, type_of(node));
}

Value Reader::subscript_of(const CNode& node) {
  const Value value = value_of(node);
  // An address wraps as a 64-bit integer does.
  if (value.op() == Op::Index && bytes_of(type_of(node)) == 8) return value;
  return tensor::cast(Type::I64, arithmetic_.exact(value, type_of(node)));
}

Value Reader::number_of(const CNode& node) {
  const Type type = type_of(node);
  if (is_float(type)) {
    const Value value = tensor::number(type, std::strtod(node.text.c_str(), nullptr));
    if (node.name.empty()) return value;
    const std::string literal = tensor::literal_of(value);
    const auto is_it = [&](const Array& each) {
      return each.name == node.name && each.type == type && each.literal == literal;
    };
    const auto array =
        static_cast<int>(std::ranges::find_if(program_.arrays, is_it) - program_.arrays.begin());
    if (array == std::ssize(program_.arrays))
      program_.add({.name = node.name, .type = type, .role = Array::Role::Constant, .literal = literal});
    return read_of(program_, array);
  }
  const auto whole = static_cast<int64_t>(std::strtoull(node.text.c_str(), nullptr, 10));
  if (type == Type::Bool || (type == Type::U64 && whole < 0)) return tensor::integer(type, whole);
  if (node.name.empty() || whole < 2 || whole > kLargestNamedSize) return index(whole);

  const auto is_it = [&](const auto& each) { return each.first.name() == node.name && each.second == whole; };
  const auto known = std::ranges::find_if(program_.named_sizes, is_it);
  const Expr size = known != program_.named_sizes.end() ? known->first : Expr::new_size(node.name);
  if (known == program_.named_sizes.end()) {
    program_.named_sizes.emplace_back(size, whole);
    program_.facts.assume_zero(size - whole);
  }
  facts_.assume_zero(size - whole);
  return index(size);
}

Value Reader::binary_of(const CNode& node) {
  if (node.text == ",") {
    read_effect(node[0]);
    return value_of(node[1]);
  }
  if (node.text == "&&" || node.text == "||") {
    const Value first = truth_of(node[0]);
    Value second = tensor::boolean(true);
    const Value goes_on = branch(
        node.text == "&&" ? first : negated(first), node.location, [&] { second = truth_of(node[1]); }, [] {},
        true);
    return node.text == "&&" ? both(goes_on, second)
                             : either(goes_on == negated(first) ? first : negated(goes_on), second);
  }
  const Value left = value_of(node[0]);
  const Value right = value_of(node[1]);
  return arithmetic_.binary(node.text, left, right, type_of(node[0]));
}

// Gives the value that the target then has; none for a pointer.
Value Reader::assign(const CNode& node) {
  const CNode& target = node[0];
  const bool is_step = node.is(Kind::Unary);
  const std::string sign =
      is_step ? node.text.substr(node.text.size() - 1) : node.text.substr(0, node.text.size() - 1);
  if (target.type.is_pointer) {
    if (!target.is(Kind::Variable)) refuse(node.location, "this stores a pointer");
    binding_of(target);
    if (sign.empty()) {
      bind(target.id, node[1]);
    } else {
      const Value count = is_step ? index(1) : snapshot(subscript_of(node[1]), node.location);
      bindings_[target.id].pointer =
          advanced(pointer_of(target), sign == "+" ? count : tensor::apply(Op::Neg, {count}), node.location);
    }
    return {};
  }

  const Type type = type_of(target);
  Value value = is_step ? index(1) : value_of(node[1]);
  const bool is_variable = target.is(Kind::Variable) && !binding_of(target).pointer;
  const Value cell = is_variable ? Value() : cell_at(place_of(target), target.location);
  if (!sign.empty()) {
    const Type working = is_step ? (type == Type::Bool ? Type::I32 : widened(type))
                                 : type_named(node.name).value_or(Type::Bool);
    if (working == Type::Bool) refuse_kind(node[1]);
    value = arithmetic_.converted(value, is_step ? Type::I32 : type_of(node[1]), working);
    const Value old = arithmetic_.converted(is_variable ? value_of(target) : cell, type, working);
    value = arithmetic_.converted(arithmetic_.binary(sign, old, value, working), working, type);
  }
  if (is_variable) {
    set_variable(target.id, value, node.location);
    return value_of(target);
  }
  // The assignment may change its own subscript.
  if (std::ranges::count(reads_in(cell), cell.id(), &Value::id) > 1) {
    value = snapshot(tensor::cast(type, value), node.location);
    emit(cell, value, node.location);
    return value;
  }
  emit(cell, value, node.location);
  return cell;
}

Value Reader::value_of(const CNode& node) {
  switch (node.kind) {
    case Kind::Number:
      return number_of(node);
    case Kind::Variable: {
      const Binding& binding = binding_of(node);
      if (binding.spoiled_by != nullptr && !node.type.is_pointer) {
        refuse(node.location, fmt::format("this reads what the loop on line {} leaves in its counter '{}'",
                                          binding.spoiled_by->location.line, file_.variables[node.id].name));
      }
      type_of(node);
      if (binding.pointer) return cell_at(*binding.pointer, node.location);
      if (!binding.known && binding.array < 0) refuse(node.location, "this variable has no value yet");
      return binding.known ? binding.known : read_of(program_, binding.array);
    }
    case Kind::Unary:
      if (node.text == "++" || node.text == "--") return assign(node);
      if (node.text.starts_with('x')) {
        if (node[0].find(has_effect) != nullptr)
          refuse(node.location, "this changes several things inside an expression",
                 "give each change a statement of its own");
        const Value old = snapshot(value_of(node[0]), node.location);
        assign(node);
        return old;
      }
      if (node.text == "+" || node.text == "-" || node.text == "~" || node.text == "!") {
        const Value operand = value_of(node[0]);
        return arithmetic_.unary(node.text, operand, type_of(node[0]));
      }
      if (node.text != "*") refuse_kind(node);
      [[fallthrough]];
    case Kind::Subscript: {
      const Pointer place = place_of(node);
      type_of(node);
      return cell_at(place, node.location);
    }
    case Kind::Binary:
      return binary_of(node);
    case Kind::Assign:
      return assign(node);
    case Kind::Conditional: {
      const Type type = type_of(node);
      Value yes, no;
      const Value condition = branch(
          truth_of(node[0]), node.location, [&] { yes = value_of(node[1]); }, [&] { no = value_of(node[2]); },
          true);
      return arithmetic_.choice(condition, yes, no, type);
    }
    case Kind::Cast: {
      const Value value = value_of(node[0]);
      const Type from = type_of(node[0]);
      return arithmetic_.converted(value, from, type_of(node));
    }
    case Kind::Call:
    case Kind::LibraryCall:
      return call(node);
    case Kind::List:
      type_of(node);
      return node.children.empty() ? tensor::integer(type_of(node), 0) : value_of(node[0]);
    default:
      refuse_kind(node);
  }
}

Reader::Pointer Reader::advanced(Pointer pointer, Value count, const Location& location) {
  if (count.is(0)) return pointer;
  if (pointer.subscripts.empty()) refuse(location, "this moves a pointer to a single number");
  const Value distance = tensor::apply(Op::Mul, {count, index(sym::product(pointer.rows))});
  pointer.subscripts.back() = tensor::apply(Op::Add, {pointer.subscripts.back(), distance});
  return pointer;
}

Value Reader::cell_at(const Pointer& pointer, const Location& location) {
  if (pointer.subscripts.size() != program_.arrays[pointer.array].shape.size() || !pointer.rows.empty())
    refuse(location, "this treats an array as one of another rank");
  return read_of(program_, pointer.array, pointer.subscripts);
}

// The address of an lvalue.
Reader::Pointer Reader::place_of(const CNode& node) {
  if (node.is(Kind::Unary, "*")) return pointer_of(node[0]);
  if (node.is(Kind::Variable) && node.type.extents.empty()) {
    if (const std::optional<Pointer>& cell = binding_of(node).pointer) return *cell;
    refuse(node.location, "this takes the address of a variable", "pass and return the number by value");
  }
  if (!node.is(Kind::Subscript)) refuse_kind(node);
  const Pointer base = pointer_of(node[0]);
  return advanced(base, subscript_of(node[1]), node.location);
}

// What a pointer holds, or an array decays to.
Reader::Pointer Reader::pointer_of(const CNode& node) {
  if (node.is(Kind::Variable)) {
    const Binding& binding = binding_of(node);
    const std::string& name = file_.variables[node.id].name;
    if (binding.spoiled_by != nullptr) {
      refuse(binding.spoiled_by->location,
             fmt::format("the pointer '{}' changes between iterations, and not by a fixed step", name),
             "subscript it with the loop's counter");
    }
    if (!binding.pointer)
      refuse(node.location, fmt::format("it is not known which array '{}' points into", name));
    return *binding.pointer;
  }
  if (variable_changed_by(node) >= 0) {
    const bool is_postfix = node.text.starts_with('x');
    if (!is_postfix) assign(node);
    Pointer pointer = pointer_of(node[0]);
    if (is_postfix) assign(node);
    return pointer;
  }
  if (node.is(Kind::Unary, "&")) return place_of(node[0]);
  if (node.is(Kind::Binary, "+") || node.is(Kind::Binary, "-")) {
    const size_t own = node[0].type.extents.empty() ? 1 : 0;
    const Pointer base = pointer_of(node[own]);
    const Value count = subscript_of(node[1 - own]);
    return advanced(base, node.text == "+" ? count : tensor::apply(Op::Neg, {count}), node.location);
  }
  if (node.is(Kind::Cast) && !node[0].type.extents.empty()) {
    Pointer pointer = pointer_of(node[0]);
    if (node.type.is_void) return pointer;
    const Array& array = program_.arrays[pointer.array];
    const bool is_flat = array.shape.size() == 1;
    const std::vector<Expr> inner(array.shape.begin() + std::ssize(pointer.subscripts), array.shape.end());
    if (node.type.element != array.type)
      refuse(node.location, "this cast reads an array as one of another type");
    std::vector<Expr> rows = extents_of(node.type, node.location);
    rows.erase(rows.begin());
    if (!is_flat && rows != inner) refuse(node.location, "this cast reads an array as one of another shape");
    if (is_flat) pointer.rows = rows;
    return pointer;
  }
  if (!node.is(Kind::Subscript) && !node.is(Kind::Unary, "*")) refuse_kind(node);
  Pointer row = place_of(node);
  if (row.rows.empty()) {
    row.subscripts.push_back(index(0));
  } else {
    row.rows.erase(row.rows.begin());
  }
  return row;
}

}  // namespace tdslc::lift
