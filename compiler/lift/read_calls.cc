// Calls: of the file's own functions, of <math.h>, and of the functions that allocate, fill and copy memory.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/lift/reader.h"

namespace tdslc::lift {

using tensor::index;

Expr Reader::count_of(const CNode& node, Value bytes, Type element) {
  if (const std::optional<Expr> size = bytes.as_index()) {
    const sym::Division cells = sym::divide_terms(*size, bytes_of(element));
    if (cells.remainder == 0) return cells.quotient;
  }
  refuse(node.location, "this count of bytes depends on data, or is no whole number of elements");
}

// Sets `count` cells to 0, or to those of `from`.
void Reader::fill(const Pointer& to, const std::optional<Pointer>& from, Expr count,
                  const Location& location) {
  const auto inner_extents = [&](const Pointer& pointer) {
    const std::vector<Expr>& shape = program_.arrays[pointer.array].shape;
    return std::vector(shape.begin() + std::ssize(pointer.subscripts), shape.end());
  };
  std::vector<Expr> extents = inner_extents(to);
  const sym::Substitution sizes(program_.named_sizes.begin(), program_.named_sizes.end());
  sym::Division rows = sym::divide_terms(count, sym::product(extents));
  if (rows.remainder != 0)
    rows = sym::divide_terms(sym::substitute(count, sizes), sym::substitute(sym::product(extents), sizes));
  if (rows.remainder != 0 || (from && inner_extents(*from) != extents))
    refuse(location, "this covers no whole number of rows");
  extents.insert(extents.begin(), rows.quotient);

  Values at;
  const auto cell_of = [&](Pointer pointer) {
    pointer.rows.clear();
    pointer = advanced(pointer, at[0], location);
    pointer.subscripts.insert(pointer.subscripts.end(), at.begin() + 1, at.end());
    return cell_at(pointer, location);
  };
  const std::function<void()> nest = [&] {
    if (at.size() == extents.size()) return emit(cell_of(to), from ? cell_of(*from) : index(0), location);
    const Loop loop{{Expr::new_index(std::string(1, static_cast<char>('i' + at.size()))), index(0),
                     index(extents[at.size()])}};
    at.push_back(index(loop.index));
    in_loop(loop, location, nest);
  };
  nest();
}

std::optional<Reader::Pointer> Reader::allocation(const CNode& node, const CVariable& variable) {
  if (node.is(Kind::Cast)) return allocation(node[0], variable);
  const bool is_zeroed = node.is(Kind::LibraryCall, "calloc");
  const bool is_aligned = node.is(Kind::LibraryCall, "aligned_alloc");
  if (!is_zeroed && !is_aligned && !node.is(Kind::LibraryCall, "malloc")) return std::nullopt;
  Value bytes = subscript_of(node[is_aligned ? 1 : 0]);
  if (is_zeroed) bytes = tensor::apply(Op::Mul, {bytes, subscript_of(node[1])});
  const Expr count = count_of(node, bytes, *variable.type.element);
  if (count.uses_indices())
    refuse(node.location, "this array's extent changes from one iteration to another");

  Pointer start{program_.add({.name = variable.name,
                              .type = *variable.type.element,
                              .shape = {count},
                              .location = variable.location,
                              .loops = loops_}),
                {index(0)},
                extents_of(variable.type, variable.location)};
  start.rows.erase(start.rows.begin());
  if (is_zeroed) fill(start, std::nullopt, count, node.location);
  return start;
}

Value Reader::inline_call(const CNode& node) {
  const CFunction& callee = file_.functions[node.id];
  if (std::ranges::count(frames_, &callee, &Frame::function) > 0)
    refuse(node.location, fmt::format("'{}' is recursive", callee.name));
  if (callee.parameters.size() != node.children.size())
    refuse(node.location,
           fmt::format("'{}' is called with another number of arguments than it names", callee.name));
  const std::vector<const CNode*> body = statements_of(callee.body);
  const bool is_formula = body.size() == 1 && body[0]->is(Kind::Jump, "return") && callee.result.element &&
                          body[0]->find(has_effect) == nullptr;

  // A call in an argument may bind the same parameters.
  std::map<int, Binding> arguments;
  for (size_t k = 0; k < callee.parameters.size(); ++k) {
    const int id = callee.parameters[k];
    const CVariable& parameter = file_.variables[id];
    if (!parameter.type.element) refuse(node[k].location, "this argument is no number or array of numbers");
    if (!parameter.type.extents.empty() || is_reference_to_cell(parameter, node[k])) {
      bind(id, node[k]);
    } else if (const Value value = value_of(node[k]); is_formula) {
      bindings_[id] = {.known = value};
    } else {
      bindings_[id] = {program_.add({.name = parameter.name,
                                     .type = *parameter.type.element,
                                     .is_scalar = true,
                                     .is_anonymous = true})};
      set_variable(id, value, node.location);
    }
    arguments[id] = bindings_[id];
  }
  for (const auto& [id, binding] : arguments) bindings_[id] = binding;
  // The callee may see a flat array as one of rows, with extents that are other parameters.
  for (const auto& [id, binding] : arguments) {
    if (!binding.pointer || binding.pointer->rows.empty()) continue;
    const std::vector<Expr> extents = extents_of(file_.variables[id].type, node.location);
    bindings_[id].pointer->rows.assign(extents.begin() + 1, extents.end());
  }
  if (is_formula) return value_of((*body[0])[0]);

  Frame frame{&callee, -1, loops_.size(), node.location.line};
  if (callee.result.element && callee.result.extents.empty()) {
    frame.result = program_.add(
        {.name = callee.name, .type = *callee.result.element, .is_scalar = true, .is_anonymous = true});
    emit(read_of(program_, frame.result), index(0), {});
  }
  frames_.push_back(frame);
  read_block(body, true);
  frames_.pop_back();
  return frame.result >= 0 ? read_of(program_, frame.result) : Value();
}

Value Reader::call(const CNode& node) {
  if (node.is(Kind::Call) && node.id >= 0) return inline_call(node);
  const auto is = [&](std::string_view name) { return node.is(Kind::LibraryCall, name); };
  if (is("free")) return {};
  if (is("memset") || is("memcpy")) {
    const Pointer to = pointer_of(node[0]);
    const Type type = program_.arrays[to.array].type;
    std::optional<Pointer> from;
    if (is("memcpy")) from = pointer_of(node[1]);
    if (from ? program_.arrays[from->array].type != type : !value_of(node[1]).is(0))
      refuse(node.location, "this sets bytes, and not numbers");
    fill(to, from, count_of(node, subscript_of(node[2]), type), node.location);
    return {};
  }
  const auto is_number = [](const CNode& each) { return each.type.element && each.type.extents.empty(); };
  if (node.is(Kind::LibraryCall) && is_number(node) && std::ranges::all_of(node.children, is_number)) {
    Values arguments;
    std::vector<Type> types;
    for (const CNode& argument : node.children) {
      arguments.push_back(value_of(argument));
      types.push_back(type_of(argument));
    }
    if (const Value result = arithmetic_.library_call(node.text, arguments, types, type_of(node)))
      return result;
  }
  refuse(node.location,
         fmt::format("'{}' is an unknown call: what it reads and changes cannot be seen", node.text),
         "define it in this file or in a header, or take it out of the function");
}

}  // namespace tdslc::lift
