#include "compiler/check/forms.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/check/builtins.h"
#include "compiler/check/derived.h"
#include "compiler/check/expressions.h"
#include "compiler/check/parameters.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;
using syntax::Definition;
using syntax::Statement;

class FormChecker {
 public:
  FormChecker(Symbol symbol, Diagnostics& diagnostics)
      : symbol_(symbol), definition_(*symbol.definition), diagnostics_(diagnostics) {}

  void check() {
    const bool takes_tensors = definition_.kind == Definition::Kind::TensorFunction;
    const int errors_before = diagnostics_.error_count();
    for (const syntax::Parameter& parameter : definition_.parameters) {
      expect_new(parameter.name);
      takes_tensors ? check_tensor_parameter(parameter) : check_scalar_parameter(parameter);
    }
    for (const syntax::Parameter& result : definition_.results) expect_new(result.name);
    if (definition_.kind == Definition::Kind::Reducer && definition_.parameters.size() != 2) {
      error(definition_.name.location, "a reducer takes two parameters",
            "write reducer name(a, b) from 0 = ...");
    }
    if (definition_.kind == Definition::Kind::Derived) check_derivation(symbol_, diagnostics_);
    if (definition_.is_exported && diagnostics_.error_count() == errors_before) check_export();
    check_attributes(definition_.attributes, definition_.is_exported ? Place::Export : Place::Other);
    check_statements(definition_.body, takes_tensors);
  }

 private:
  enum class Place : uint8_t { Export, Assignment, Other };

  void error(const Location& location, std::string message, std::string help = "") {
    diagnostics_.add({Severity::Error, location, std::move(message), std::move(help)});
  }

  void expect_new(const syntax::Name& name) {
    if (!names_.insert(name.text).second) {
      error(name.location,
            say("'{}' has two parameters or results named '{}'", definition_.name.text, name.text),
            "a tensor that is read and updated in place is an 'inout' parameter, and no result");
    }
  }

  void check_tensor_parameter(const syntax::Parameter& parameter) {
    const auto& [name, location] = parameter.name;
    if (!parameter.type) {
      error(location, say("the parameter '{}' needs a type", name),
            say("write '{}: f32[N]'; a function of scalars is written def f({}) = ...", name, name));
    } else if (parameter.default_value && kind_of(parameter) == ParameterKind::Tensor) {
      error(parameter.default_value->location,
            say("'{}' is a tensor, and only a scalar can have a default", name));
    }
  }

  void check_scalar_parameter(const syntax::Parameter& parameter) {
    if (!parameter.is_inout && (!parameter.type || kind_of(parameter) == ParameterKind::Scalar)) return;
    error(parameter.name.location,
          say("a function with '=' takes scalars, but '{}' is none", parameter.name.text),
          "a function of tensors names its results: def f(x: f32[N]) -> (y: f32[N]) { ... }");
  }

  void check_export() {
    if (definition_.kind == Definition::Kind::ScalarFunction) {
      error(definition_.name.location, "a function of scalars cannot be exported",
            "an export has typed parameters and results: export def f(x: f32[N]) -> (y: f32[N]) { ... }");
    }
    if (definition_.kind != Definition::Kind::TensorFunction) return;
    if (const syntax::Parameter* generic = generic_parameter(symbol_)) {
      error(generic->name.location,
            say("an export needs concrete element types and ranks, but '{}' is generic", generic->name.text),
            "keep this function as a plain 'def', and export one that calls it");
    }
  }

  void check_attributes(const std::vector<syntax::Attribute>& attributes, Place place) {
    static const std::vector<std::string> kKnown = {"virtual", "stored", "max_kernels"};
    for (const syntax::Attribute& attribute : attributes) {
      const auto& [name, location] = attribute.name;
      const bool is_count = name == "max_kernels";
      if (std::ranges::find(kKnown, name) == kKnown.end()) {
        const std::string near = suggestion(name, kKnown);
        error(location, say("unknown attribute '@{}'", name),
              near.empty() ? "there are @virtual, @stored and @max_kernels(n)" : near);
      } else if (place != (is_count ? Place::Export : Place::Assignment)) {
        error(location,
              say("'@{}' goes before {}", name, is_count ? "an export" : "a statement that writes a local"));
      } else if (attribute.argument.has_value() != is_count) {
        error(location, is_count ? "'@max_kernels' takes a count, as in @max_kernels(1)"
                                 : say("'@{}' takes no argument", name));
      } else if (&attribute != attributes.data()) {
        error(location, attributes[0].name.text == name
                            ? say("'@{}' is given twice", name)
                            : say("'@{}' contradicts '@{}'", name, attributes[0].name.text));
      }
    }
  }

  void check_statements(const std::vector<Statement>& block, bool takes_tensors) {
    for (const Statement& statement : block) {
      check_attributes(statement.attributes,
                       statement.kind == Statement::Kind::Assignment ? Place::Assignment : Place::Other);
      if (!takes_tensors && statement.type && statement.type->shape) {
        error(statement.type->element.location, "a local of a function of scalars cannot have a shape");
      }
      check_statements(statement.body, takes_tensors);
    }
  }

  Symbol symbol_;
  const Definition& definition_;
  Diagnostics& diagnostics_;
  std::set<std::string> names_;
};

// Finds the names in a function that nothing introduces, and the definitions that it uses.
class NameChecker {
 public:
  NameChecker(Symbol symbol, Diagnostics& diagnostics) : symbol_(symbol), diagnostics_(diagnostics) {}

  std::vector<std::pair<const Definition*, Location>> used;

  void check() {
    const Definition& definition = *symbol_.definition;
    for (const syntax::Parameter& parameter : definition.parameters) {
      locals_.insert(parameter.name.text);
      if (!parameter.type) continue;
      if (is_type_variable(symbol_, parameter.type->element)) locals_.insert(parameter.type->element.text);
      for (const Expression& extent : extents_of(parameter)) {
        for (const Expression* name : shape_variables(symbol_, extent)) locals_.insert(name->text);
      }
    }
    for (const syntax::Parameter& parameter : definition.parameters) {
      if (parameter.default_value) visit(*parameter.default_value);
      if (parameter.type && kind_of(parameter) <= ParameterKind::Scalar) visit(*parameter.type);
    }
    for (const syntax::Parameter& result : definition.results) {
      if (result.type) visit(*result.type);
    }
    if (definition.identity) visit(*definition.identity);
    visit(definition.body);
    if (definition.value)
      visit(definition.kind == Definition::Kind::Derived ? definition.value->operands[1] : *definition.value);
    for (const syntax::Parameter& result : definition.results) {
      if (locals_.contains(result.name.text)) continue;
      diagnostics_.add(
          {Severity::Error, result.name.location, say("the result '{}' is never defined", result.name.text)});
    }
  }

 private:
  void visit(const std::vector<Statement>& block) {
    for (const Statement& statement : block) {
      const size_t outer = indices_.size();
      for (const Statement::Axis& axis : statement.axes) indices_.push_back(axis.index.text);
      for (const Expression& target : statement.targets) {
        for (const Expression& subscript : target.operands) {
          if (&subscript != target.operands.data()) add_indices(subscript);
        }
      }
      // A scan's tensors are read before their definitions.
      for (const Statement& inner : statement.body) {
        if (statement.kind == Statement::Kind::Scan) add_targets(inner);
      }
      if (statement.type) visit(*statement.type);
      for (const Expression& value : statement.values) visit(value);
      for (const Statement::Axis& axis : statement.axes) visit(axis.index);
      if (statement.condition) visit(*statement.condition);
      visit(statement.body);
      add_targets(statement);
      indices_.resize(outer);
    }
  }

  void add_targets(const Statement& statement) {
    for (const Expression& target : statement.targets) locals_.insert(syntax::name_of_target(target).text);
  }

  void add_indices(const Expression& subscript) {
    syntax::walk(subscript, [&](const Expression& node) {
      if (node.is(Kind::Name) || node.is(Kind::Ranged)) indices_.push_back(node.text);
      return !node.is(Kind::Ranged);
    });
  }

  void visit(const syntax::TypeSyntax& type) {
    if (!type_named(type.element.text))
      visit(Expression{Kind::Name, type.element.location, type.element.text}, "type");
    if (!type.shape) return;
    for (const Expression& extent : *type.shape) visit(extent);
  }

  void visit(const Expression& node, std::string_view what = "name") {
    const Module& module = *symbol_.module;
    const size_t outer = indices_.size();
    if (node.is(Kind::Reduction)) {
      for (const Expression& entry : std::span(node.operands).subspan(1, node.operands.size() - 2))
        add_indices(entry);
    }
    for (const Expression& operand : node.operands) visit(operand);
    indices_.resize(outer);
    if (!node.is(Kind::Name) && !node.is(Kind::Member)) return;

    if (node.is(Kind::Name) &&
        (locals_.contains(node.text) || std::ranges::find(indices_, node.text) != indices_.end()))
      return;
    if (const std::optional<Symbol> symbol = find_symbol(module, node)) {
      if (symbol->definition != nullptr) used.emplace_back(symbol->definition, node.location);
    } else if (node.is(Kind::Member)) {
      diagnostics_.add(
          {Severity::Error, node.location, say("'{}' has no '{}'", node.operands[0], node.text)});
    } else if (!find_builtin(node.text)) {
      std::vector<std::string> known(locals_.begin(), locals_.end());
      for (const std::string& name : module.names()) known.push_back(name);
      known.insert(known.end(), builtin_names().begin(), builtin_names().end());
      diagnostics_.add({Severity::Error, node.location, say("unknown {} '{}'", what, node.text),
                        suggestion(node.text, known)});
    }
  }

  Symbol symbol_;
  Diagnostics& diagnostics_;
  std::set<std::string> locals_;
  std::vector<std::string> indices_;
};

using Uses = std::map<const Definition*, std::vector<std::pair<const Definition*, Location>>>;

// A depth-first search, which takes each use out of `uses` as it follows it.
void report_cycles_from(const Definition* start, Uses& uses, Diagnostics& diagnostics) {
  std::vector<const Definition*> path = {start};
  std::set<const Definition*> on_path = {start};
  while (!path.empty()) {
    auto& remaining = uses[path.back()];
    if (remaining.empty()) {
      on_path.erase(path.back());
      path.pop_back();
      continue;
    }
    const auto [callee, location] = remaining.back();
    remaining.pop_back();
    if (on_path.insert(callee).second) {
      path.push_back(callee);
      continue;
    }
    std::string chain;
    for (auto link = std::ranges::find(path, callee); link != path.end(); ++link)
      chain += (*link)->name.text + " -> ";
    diagnostics.add({Severity::Error, location, say("this call is recursive: {}{}", chain, callee->name.text),
                     "calls are inlined; iterate with 'scan' or 'repeat'"});
  }
}

}  // namespace

void check_form(Symbol symbol, Diagnostics& diagnostics) { FormChecker(symbol, diagnostics).check(); }

void check_names(const Module& module, const std::set<const Definition*>& inlined, Diagnostics& diagnostics) {
  Uses uses;
  for (const Definition& definition : module.file.definitions) {
    if (inlined.contains(&definition)) continue;
    NameChecker checker({&module, &definition}, diagnostics);
    checker.check();
    uses[&definition] = std::move(checker.used);
  }
  for (const Definition& definition : module.file.definitions)
    report_cycles_from(&definition, uses, diagnostics);
}

}  // namespace tdslc::check
