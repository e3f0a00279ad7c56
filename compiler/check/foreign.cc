#include "compiler/check/foreign.h"

#include <algorithm>

#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"

namespace tdslc::check {
namespace {

using syntax::Definition;

Expression constant_expression(const std::string& text, const Location& location) {
  using enum Expression::Kind;
  if (text.starts_with('-')) {
    return {Unary,
            location,
            "",
            {constant_expression(text.substr(1), location)},
            {{syntax::Operator::Negate, location}}};
  }
  const bool is_bool = text == "true" || text == "false";
  return {is_bool ? Bool : text == "inf" || text == "nan" ? Name : Number, location, text};
}

// Each entity has a module of its own, so that no name of the header hides `inf`.
Symbol symbol_for(const std::shared_ptr<CppHeader>& header, const CppEntity& entity,
                  std::deque<Module>& modules) {
  for (const Module& known : modules) {
    if (known.header->path() != header->path() || known.cpp_name != entity.full_name) continue;
    return {&known, known.file.definitions.empty() ? nullptr : known.file.definitions.data()};
  }
  Module& module = modules.emplace_back(Module{.header = header, .cpp_name = entity.full_name});
  if (entity.kind == CppEntity::Kind::Namespace) {
    for (const CppEntity& member : entity.members) {
      if (member.kind != CppEntity::Kind::Other)
        module.symbols[member.name] = symbol_for(header, member, modules);
    }
    return {&module};
  }
  Definition& definition = module.file.definitions.emplace_back();
  definition.name = {entity.name, entity.location};
  if (entity.kind == CppEntity::Kind::Function) {
    definition.kind = Definition::Kind::ScalarFunction;
  } else {
    definition.value = constant_expression(entity.text, entity.location);
  }
  return {&module, &definition};
}

// C++ has no 16-bit floats.
Type passed_type(const Operand& argument) {
  return is_float(argument.type()) ? widened(argument.type()) : argument.type();
}

// Untyped arguments take the type of those that they meet. An integer is tried as an integer first.
std::vector<std::vector<Type>> types_to_try(const std::vector<Operand>& arguments) {
  Type real = Type::F32;
  std::optional<Type> whole;
  for (const Operand& argument : arguments) {
    if (argument.is_untyped) continue;
    if (argument.type() == Type::F64) real = Type::F64;
    if (is_integer(argument.type()) && !whole) whole = widened(argument.type());
  }
  std::vector<std::vector<Type>> attempts;
  for (const Type for_integers : {whole.value_or(Type::I32), Type::I64, real}) {
    std::vector<Type> types;
    for (const Operand& argument : arguments) {
      const bool is_large = is_integer(for_integers) && argument.is_untyped && argument.value.is_constant() &&
                            is_integer(argument.type()) &&
                            argument.value.integer() != static_cast<int32_t>(argument.value.integer());
      types.push_back(!argument.is_untyped        ? passed_type(argument)
                      : is_float(argument.type()) ? real
                      : is_large                  ? argument.type()
                                                  : for_integers);
    }
    if (std::ranges::find(attempts, types) == attempts.end()) attempts.push_back(std::move(types));
  }
  return attempts;
}

// C++ would convert anything to anything. Only what keeps every value is done without a cast.
bool converts_exactly(const Operand& argument, Type to) {
  const Type from = argument.type();
  if (argument.is_untyped) return is_float(to) || (is_integer(from) && is_integer(to));
  if (from == to) return true;
  if (is_float(from)) return is_float(to) && bytes_of(to) > bytes_of(from);
  return is_integer(from) && is_integer(to) && bytes_of(to) > bytes_of(from) &&
         (is_signed(to) || is_unsigned(from));
}

}  // namespace

Symbol import_from_header(const std::shared_ptr<CppHeader>& header, const syntax::Name& name,
                          std::deque<Module>& modules) {
  const std::vector<CppEntity> found = header->find(name.text);
  if (found.empty()) {
    fail(name.location, say("the header '{}' declares no '{}'", header->path(), name.text),
         suggestion(name.text, header->names()));
  }
  std::vector<Diagnostic::Note> declarations;
  for (const CppEntity& entity : found)
    declarations.push_back({entity.location, say("'{}' is declared here", entity.full_name)});
  if (found.size() > 1) {
    fail(name.location, say("several namespaces of '{}' declare '{}'", header->path(), name.text),
         say("import the namespace, and write NAMESPACE.{}", name.text), declarations);
  }
  if (found[0].kind == CppEntity::Kind::Other) {
    fail(name.location, say("'{}' is {}, which cannot be imported", name.text, found[0].text),
         "import functions of numbers, constexpr numbers, or their namespace", declarations);
  }
  return symbol_for(header, found[0], modules);
}

Operand call_cpp_function(Context& context, Symbol function, const std::vector<Object>& arguments,
                          const Location& location) {
  const std::string& name = function.module->cpp_name;
  std::vector<Operand> operands;
  for (const Object& argument : arguments) {
    operands.push_back(expect_operand(argument, location));
    if (is_complex(operands.back().type()))
      fail(location, say("the C++ function '{}' cannot take a complex value", name), "pass its parts");
  }
  CppOverload overload = function.module->header->resolve(name, types_to_try(operands));
  if (!overload.function) fail(location, overload.problem, "", overload.notes);

  std::vector<Value> values;
  for (const Operand& operand : operands) {
    const Type wanted = overload.function->parameters.at(values.size()).type;
    const Location& place = operand.source != nullptr ? operand.source->location : location;
    if (!converts_exactly(operand, wanted)) {
      fail(place,
           say("'{}' takes {} as argument {}, but is given {}", name, wanted, values.size() + 1,
               type_words(operand)),
           cast_advice(operand, wanted), {{overload.function->declaration, "it is declared here"}});
    }
    values.push_back(converted(context, operand, wanted, place));
  }
  overload.function->first_call = location;
  return {tensor::call_foreign(std::move(*overload.function), std::move(values), context.path), false,
          common_shape(context, operands, location)};
}

}  // namespace tdslc::check
