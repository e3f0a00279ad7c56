// Parameters, globals and locals.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/lift/reader.h"
#include "compiler/tensor/print_value.h"

namespace tdslc::lift {
namespace {

using tensor::index;

void for_each_node(const CNode& tree, const std::function<void(const CNode&)>& visit) {
  visit(tree);
  for (const CNode& child : tree.children) for_each_node(child, visit);
}

bool is_of_integers_alone(const CNode& tree) {
  return tree.find([](const CNode& node) {
    const bool is_number = node.type.element && node.type.extents.empty();
    return is_number && (is_float(*node.type.element) || node.is(CNode::Kind::Subscript) ||
                         node.is(CNode::Kind::Unary, "*"));
  }) == nullptr;
}

bool is_number(const CType& type) { return type.element && type.extents.empty(); }

}  // namespace

bool has_effect(const CNode& node) {
  const bool steps = node.is(CNode::Kind::Unary) && (node.text.ends_with("++") || node.text.ends_with("--"));
  return steps || node.is(CNode::Kind::Assign) || node.is(CNode::Kind::Call);
}

int variable_changed_by(const CNode& node) {
  return has_effect(node) && !node.is(CNode::Kind::Call) && node[0].is(CNode::Kind::Variable) ? node[0].id
                                                                                              : -1;
}

const CNode* change_of(int variable, const CNode& tree) {
  return tree.find([&](const CNode& node) { return variable_changed_by(node) == variable; });
}

void Reader::find_sizes(const CFunction& function) {
  const auto add = [&](const CNode& tree) {
    if (!is_of_integers_alone(tree)) return;
    for_each_node(tree, [&](const CNode& node) {
      if (node.is(Kind::Variable)) sizes_.insert(node.id);
    });
  };
  for (const CVariable& variable : file_.variables) std::ranges::for_each(variable.type.extents, add);
  std::set<const CFunction*> reached = {&function};
  const auto visit = [&](const CNode& node) {
    const bool is_loop = node.is(Kind::For) || node.is(Kind::While);
    if (is_loop || node.is(Kind::Subscript)) add(node[node.is(Kind::While) ? 0 : 1]);
    if (!node.type.extents.empty() || node.is(Kind::LibraryCall, "memset"))
      std::ranges::for_each(node.children, add);
    if (node.is(Kind::Declare) && sizes_.contains(node.id)) add(node[0]);
    if (node.is(Kind::Assign) && sizes_.contains(variable_changed_by(node))) add(node[1]);
    if (!node.is(Kind::Call) || node.id < 0) return;
    const CFunction& callee = **reached.insert(&file_.functions[node.id]).first;
    for (size_t k = 0; k < std::min(callee.parameters.size(), node.children.size()); ++k) {
      if (sizes_.contains(callee.parameters[k])) add(node[k]);
    }
  };
  for (size_t found = 0; found != sizes_.size() + reached.size();) {
    found = sizes_.size() + reached.size();
    for (const CFunction* each : std::set(reached)) for_each_node(each->body, visit);
  }
}

Program Reader::read(const CFunction& function) {
  find_sizes(function);
  frames_.push_back({&function});
  for (const int parameter : function.parameters) add_parameter(parameter);
  if (is_number(function.result)) {
    frames_[0].result =
        program_.add({"result", *function.result.element, Array::Role::Memory, {}, function.location});
    program_.parameters.push_back({.array = frames_[0].result});
  }
  read_statement(function.body, true);
  for (const int parameter : function.parameters) {
    const CVariable& variable = file_.variables[parameter];
    if (!variable.type.element)
      refuse(variable.location, fmt::format("'{}' has the type '{}', which is no number or array of numbers",
                                            variable.name, variable.spelling));
  }
  return std::move(program_);
}

std::vector<Expr> Reader::extents_of(const CType& type, const Location& location) {
  std::vector<Expr> extents;
  for (const CNode& extent : type.extents) {
    const std::optional<Expr> size = extent.is(Kind::None) ? Expr(0) : subscript_of(extent).as_index();
    if (!size || size->uses_indices())
      refuse(location, "this array's extent changes from one iteration to another, or with data");
    extents.push_back(*size);
  }
  return extents;
}

void Reader::add_parameter(int id) {
  const CVariable& variable = file_.variables[id];
  const CType& type = variable.type;
  if (!type.element) return;
  Binding& binding = (variable.is_global ? globals_ : bindings_)[id];
  const auto changes_it = [&](const CFunction& function) { return change_of(id, function.body) != nullptr; };
  const bool is_changed = std::ranges::any_of(file_.functions, changes_it);
  const bool is_by_value =
      is_number(type) && (type.is_const || (variable.is_global ? !is_changed : !type.is_reference));
  if (is_by_value && is_integer(*type.element) && sizes_.contains(id)) {
    binding.known = index(Expr::new_size(variable.name));
    program_.parameters.push_back({.variable = id, .size = binding.known.index()});
  } else {
    const int array =
        program_.add({variable.name, *type.element, is_by_value ? Array::Role::ByValue : Array::Role::Memory,
                      extents_of(type, variable.location), variable.location,
                      !type.extents.empty() && type.extents[0].is(Kind::None)});
    program_.parameters.push_back({id, array});
    if (is_by_value) {
      binding.known = read_of(program_, array);
    } else {
      binding.pointer = {array, is_number(type) ? Values{} : Values{index(0)}};
    }
  }
  if (!is_by_value || !is_changed) return;
  binding.array =
      program_.add({variable.name, *type.element, Array::Role::Local, {}, variable.location, false, true});
  set_variable(id, binding.known, {});
}

Reader::Binding& Reader::binding_of(const CNode& node) {
  const CVariable& variable = file_.variables[node.id];
  if (!variable.type.element) {
    refuse(node.location,
           fmt::format("'{}' has the type '{}', which is no number or array of numbers", variable.name,
                       variable.spelling),
           variable.spelling.find("**") != std::string::npos
               ? "keep the rows in one array, and write a[i * n + j]"
               : "");
  }
  if (!variable.is_global) return bindings_[node.id];
  if (globals_.contains(node.id)) return globals_[node.id];
  if (variable.type.is_const && !variable.type.is_pointer && variable.initial.is(Kind::List)) {
    add_constant_table(node.id, variable.initial);
  } else if (variable.is_file_scope && !variable.type.is_pointer && !variable.type.is_const) {
    add_parameter(node.id);
  } else {
    refuse(node.location,
           fmt::format("'{}' lives on between calls, where the caller cannot see it", variable.name),
           "pass it as a parameter");
  }
  return globals_[node.id];
}

void Reader::add_constant_table(int id, const CNode& initial) {
  const CVariable& variable = file_.variables[id];
  Array table{variable.name, *variable.type.element, Array::Role::Constant, {}, variable.location};
  for (const Expr extent : extents_of(variable.type, variable.location)) {
    sym::Substitution values(program_.named_sizes.begin(), program_.named_sizes.end());
    table.shape.push_back(sym::substitute(extent, values));
  }
  const std::function<std::string(const CNode*, size_t)> text_of = [&](const CNode* node, size_t axis) {
    if (axis == table.shape.size()) {
      const Value cell = tensor::cast(table.type, node != nullptr ? value_of(*node) : index(0));
      if (!cell.is_constant()) refuse(node->location, "this element of a table is no plain number");
      return tensor::literal_of(cell);
    }
    if (node != nullptr && !node->is(Kind::List))
      refuse(node->location, "this row of a table is no list in braces");
    std::vector<std::string> items;
    for (int64_t k = 0; k < table.shape[axis].constant(); ++k)
      items.push_back(
          text_of(node != nullptr && k < std::ssize(node->children) ? &(*node)[k] : nullptr, axis + 1));
    return fmt::format("[{}]", fmt::join(items, ", "));
  };
  table.literal = text_of(&initial, 0);
  (variable.is_global ? globals_ : bindings_)[id] = {.pointer =
                                                         Pointer{program_.add(std::move(table)), {index(0)}}};
}

void Reader::declare_array(int id, const CNode& initial) {
  const CVariable& variable = file_.variables[id];
  const auto is_variable = [](const CNode& node) { return node.is(Kind::Variable) || !node.name.empty(); };
  if (variable.type.is_const && initial.is(Kind::List) && initial.find(is_variable) == nullptr)
    return add_constant_table(id, initial);
  const int array = program_.add({.name = variable.name,
                                  .type = *variable.type.element,
                                  .shape = extents_of(variable.type, variable.location),
                                  .location = variable.location,
                                  .loops = loops_});
  const Pointer start = {array, {index(0)}};
  bindings_[id] = {.pointer = start};
  if (initial.is(Kind::None)) return;

  fill(start, std::nullopt, sym::product(program_.arrays[array].shape), initial.location);
  const std::function<void(const CNode&, const Values&)> set = [&](const CNode& node,
                                                                   const Values& subscripts) {
    if (subscripts.size() == variable.type.extents.size()) {
      const Value value = value_of(node);
      if (!value.is(0)) emit(read_of(program_, array, subscripts), value, node.location);
      return;
    }
    if (!node.is(Kind::List)) refuse(node.location, "an array can only start from a list in braces");
    for (int64_t k = 0; k < std::ssize(node.children); ++k) {
      Values inner = subscripts;
      inner.push_back(index(k));
      set(node[k], inner);
    }
  };
  set(initial, {});
}

// A value that stays as it is now, whatever is assigned later.
Value Reader::snapshot(Value value, const Location& location) {
  if (!value.has_reads()) return value;
  const Value cell =
      read_of(program_,
              program_.add({.name = "held", .type = value.type(), .is_scalar = true, .is_anonymous = true}));
  emit(cell, value, location);
  return cell;
}

// A reference to a constant is a copy, unless it shows what is assigned to its number later.
bool Reader::is_reference_to_cell(const CVariable& variable, const CNode& initial) {
  if (!variable.type.is_reference) return false;
  if (!variable.type.is_const || !is_number(variable.type) || initial.is(Kind::Subscript) ||
      initial.is(Kind::Unary, "*"))
    return true;
  return initial.is(Kind::Variable) && binding_of(initial).pointer;
}

// Points a pointer or a reference.
void Reader::bind(int id, const CNode& initial) {
  const CVariable& variable = file_.variables[id];
  std::optional<Pointer> pointer = allocation(initial, variable);
  if (!pointer) pointer = is_number(variable.type) ? place_of(initial) : pointer_of(initial);
  for (Value& subscript : pointer->subscripts) subscript = snapshot(subscript, initial.location);
  bindings_[id] = {.pointer = pointer};
}

void Reader::declare(const CNode& declaration) {
  const int id = declaration.id;
  const CVariable& variable = file_.variables[id];
  const CType& type = variable.type;
  const CNode& initial = declaration[0];
  if (!type.element) {
    // A pointer to a structure is refused where it is used, which tells more.
    if (type.is_pointer && initial.find([](const CNode& node) {
          return !node.children.empty() && !node.is(Kind::Member);
        }) == nullptr)
      return;
    refuse(variable.location, fmt::format("'{}' has the type '{}', which is no number or array of numbers",
                                          variable.name, variable.spelling));
  }
  bindings_[id] = {};
  // Which number such a reference is bound to would have to be followed.
  const bool may_go_stale = initial.is(Kind::Variable)
                                ? change_of(initial.id, frames_.back().function->body) != nullptr
                                : initial.is(Kind::Conditional) || initial.is(Kind::LibraryCall);
  if (type.is_pointer || is_reference_to_cell(variable, initial) || (type.is_reference && may_go_stale)) {
    if (!initial.is(Kind::None)) bind(id, initial);
  } else if (!is_number(type)) {
    declare_array(id, initial);
  } else {
    const Value value = initial.is(Kind::None) ? index(0) : value_of(initial);
    bindings_[id].array =
        program_.add({variable.name, *type.element, Array::Role::Local, {}, variable.location, false, true});
    set_variable(id, value, initial.is(Kind::None) ? Location{} : declaration.location);
  }
}

void Reader::set_variable(int id, Value value, const Location& location) {
  Binding& binding = bindings_[id];
  emit(read_of(program_, binding.array), value, location);
  const bool is_index = value.op() == Op::Index && is_integer(program_.arrays[binding.array].type);
  binding.known = is_index ? value : Value();
  binding.spoiled_by = nullptr;
}

void Reader::forget_changed_in(const CNode& tree) {
  for_each_node(tree, [&](const CNode& node) {
    if (const auto changed = bindings_.find(variable_changed_by(node)); changed != bindings_.end()) {
      changed->second.known = {};
      if (file_.variables[changed->first].type.is_pointer) changed->second.spoiled_by = &node;
    }
    if (!node.is(Kind::For) && !node.is(Kind::While)) return;
    // A loop's counter is not written to its cell.
    for_each_node(node[node.is(Kind::For) ? 1 : 0], [&](const CNode& tested) {
      if (tested.is(Kind::Variable) && bindings_.contains(tested.id) && change_of(tested.id, node) != nullptr)
        bindings_[tested.id].spoiled_by = &node;
    });
  });
}

}  // namespace tdslc::lift
