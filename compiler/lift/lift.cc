#include "compiler/lift/lift.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/base/error.h"
#include "compiler/lift/passes.h"
#include "compiler/lift/print.h"
#include "compiler/lift/reader.h"

namespace tdslc::lift {
namespace {

using Kind = CNode::Kind;

bool has_loops(const CFile& file, const CFunction& function, std::set<int> callers = {}) {
  return function.body.find([&](const CNode& node) {
    if (node.is(Kind::For) || node.is(Kind::While) || node.is(Kind::Do)) return true;
    return node.is(Kind::Call) && node.id >= 0 && callers.insert(node.id).second &&
           has_loops(file, file.functions[node.id], callers);
  }) != nullptr;
}

std::vector<const CFunction*> functions_to_lift(const CFile& file, const std::string& path,
                                                const std::optional<std::string>& entry) {
  std::vector<const CFunction*> chosen;
  std::vector<std::string> names;
  for (int id = 0; id < std::ssize(file.functions); ++id) {
    const CFunction& function = file.functions[id];
    if (!function.is_own) continue;
    names.push_back(function.name);
    const bool is_called = std::ranges::any_of(file.functions, [&](const CFunction& caller) {
      return caller.name != "main" && &caller != &function && caller.body.find([&](const CNode& node) {
        return node.is(Kind::Call) && node.id == id;
      }) != nullptr;
    });
    const bool stands_alone =
        function.name != "main" && !(function.is_private && is_called) && has_loops(file, function);
    if (entry ? function.name == *entry || function.full_name == *entry : stands_alone)
      chosen.push_back(&function);
  }
  if (!chosen.empty()) return chosen;
  if (!entry)
    throw UserError(
        fmt::format("{}: error: it defines no function with loops, other than main and templates\n", path));
  throw UserError(fmt::format("{}: error: it defines no function '{}'; it has {}\n", path, *entry,
                              names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
}

std::string listed(const std::vector<std::string>& names) {
  if (names.size() == 1) return names[0];
  return fmt::format("{} and {}", fmt::join(std::span(names).first(names.size() - 1), ", "), names.back());
}

std::vector<std::string> assumptions_of(const Program& program, const CFile& file) {
  std::vector<std::string> written, sizes, assumptions;
  int arrays = 0;
  for (const auto& [variable, array, size] : program.parameters) {
    if (variable < 0) continue;
    const CVariable& source = file.variables[variable];
    if (array < 0 && is_signed(*source.type.element)) sizes.push_back(source.name);
    if (array < 0 || program.arrays[array].role != Array::Role::Memory) continue;
    ++arrays;
    if (std::ranges::count(program.assignments, array, &Assignment::array) > 0)
      written.push_back(source.name);
  }
  if (arrays > 1 && !written.empty())
    assumptions.push_back(
        fmt::format("{} overlap{} no other array", listed(written), written.size() == 1 ? "s" : ""));
  if (!sizes.empty())
    assumptions.push_back(fmt::format("{} {} not negative", listed(sizes), sizes.size() == 1 ? "is" : "are"));
  assumptions.emplace_back("arithmetic on indices does not overflow");
  const auto is_reordered = [](const Assignment& each) {
    return is_float(each.value.type()) && each.combine != Assignment::Combine::None &&
           each.combine < Assignment::Combine::Max;
  };
  if (std::ranges::any_of(program.assignments, is_reordered))
    assumptions.emplace_back(
        "the terms of sums and products may be taken in another order, which rounds differently");
  assumptions.insert(assumptions.end(), program.assumptions.begin(), program.assumptions.end());
  return assumptions;
}

std::string lifted(const CFile& file, LiftedFunction& function, TopLevel& top) {
  Program program = Reader(file).read(*function.source);
  separate_locals(program);
  infer_shapes(program);
  find_accumulations(program);
  Steps steps = distribute(program);
  forward_values(program, steps);
  find_scans(program, steps);
  if (steps.empty()) refuse(function.source->location, "it changes no array, and returns nothing");
  function.assumptions = assumptions_of(program, file);
  return print(program, std::move(steps), file, function, top);
}

}  // namespace

Lifted lift(const CFile& file, const std::string& path, const std::optional<std::string>& entry) {
  Lifted result;
  TopLevel top;
  for (const CFunction* source : functions_to_lift(file, path, entry))
    result.functions.push_back({source, top.names.fresh(source->name)});
  Diagnostics diagnostics;
  for (LiftedFunction& function : result.functions) {
    try {
      result.text += "\n" + lifted(file, function, top);
    } catch (Refusal& refusal) {
      refusal.diagnostic.message.insert(0, fmt::format("cannot lift '{}': ", function.source->name));
      diagnostics.add(std::move(refusal.diagnostic));
    }
  }
  if (diagnostics.error_count() > 0) {
    const bool has_others = diagnostics.error_count() < std::ssize(result.functions);
    throw UserError(diagnostics.render(Severity::Error) +
                    (has_others ? "note: --entry NAME lifts one of the other functions\n" : ""));
  }
  result.text = top.declarations.empty() ? result.text.substr(1) : top.declarations + result.text;
  return result;
}

}  // namespace tdslc::lift
