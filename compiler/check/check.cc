#include "compiler/check/check.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/check/derived.h"
#include "compiler/check/entry.h"
#include "compiler/check/failure.h"
#include "compiler/check/forms.h"
#include "compiler/check/modules.h"
#include "compiler/check/parameters.h"
#include "compiler/syntax/parse.h"
#include "compiler/syntax/print.h"

namespace tdslc::check {
namespace {

using syntax::Definition;

constexpr int kMostErrors = 20;  // no more are shown

const Definition& export_named(const syntax::File& file, const std::string& name) {
  std::string exports;
  for (const Definition& definition : file.definitions) {
    if (!definition.is_exported) continue;
    if (definition.name.text == name) return definition;
    exports += (exports.empty() ? "" : ", ") + definition.name.text;
  }
  throw UserError(say("{}: error: there is no export '{}'; {}\n", file.source->path, name,
                      exports.empty() ? "the file has none" : "the exports are " + exports));
}

// A size parameter may be meant for constants alone, such as the number of an axis.
bool can_stand_alone(Symbol function) {
  const auto is_size = [](const syntax::Parameter& each) { return kind_of(each) == ParameterKind::Size; };
  return generic_parameter(function) == nullptr &&
         std::ranges::none_of(function.definition->parameters, is_size);
}

// What no export uses is checked as far as it can be without arguments.
void check_unused(const Module& module, std::set<const Definition*> checked, Diagnostics& diagnostics) {
  for (const Definition& definition : module.file.definitions) {
    const Symbol symbol{&module, &definition};
    if (diagnostics.error_count() > kMostErrors) return;
    if (definition.is_exported || checked.contains(&definition)) continue;
    if (symbol.is(Definition::Kind::Constant)) {
      check_constant(symbol, diagnostics, checked);
    } else if (is_function_of_tensors(symbol) && can_stand_alone(body_of(symbol))) {
      check_entry(symbol, diagnostics, checked);
    } else {
      continue;
    }
    checked.insert(&definition);
  }
  check_names(module, checked, diagnostics);
}

}  // namespace

Checked check_text(const std::string& path, std::string text, const CheckOptions& options) {
  Diagnostics diagnostics;
  Modules modules(options, diagnostics);
  const Module* module = modules.load(path, std::move(text));
  diagnostics.throw_errors();
  for (const Module& each : modules.all()) {
    for (const Definition& definition : each.file.definitions) check_form({&each, &definition}, diagnostics);
  }
  diagnostics.throw_errors();

  Checked checked{{}, modules.files_read()};
  const Definition* only = options.entry ? &export_named(module->file, *options.entry) : nullptr;
  std::set<const Definition*> inlined;
  for (const Definition& definition : module->file.definitions) {
    if (!definition.is_exported || (only != nullptr && only != &definition)) continue;
    inlined.insert(&definition);
    std::optional<tensor::Function> function = check_entry({module, &definition}, diagnostics, inlined);
    if (!function) continue;
    checked.exports.push_back(std::move(*function));
    if (!options.with_primals || definition.kind != Definition::Kind::Derived) continue;
    if (auto primal = check_entry(primal_of({module, &definition}), diagnostics, inlined))
      checked.primals.emplace(definition.name.text, std::move(*primal));
  }
  if (only == nullptr) check_unused(*module, std::move(inlined), diagnostics);
  diagnostics.throw_errors();
  checked.warnings = diagnostics.render(Severity::Warning);
  return checked;
}

Checked check_file(const std::string& path, const CheckOptions& options) {
  return check_text(path, read_source(path), options);
}

std::string dump_syntax(const std::string& path, const std::optional<std::string>& entry) {
  Diagnostics diagnostics;
  const std::optional<syntax::File> file = syntax::parse(path, read_source(path), diagnostics);
  diagnostics.throw_errors();
  return entry ? syntax::dump(export_named(*file, *entry)) : syntax::dump(*file);
}

}  // namespace tdslc::check
