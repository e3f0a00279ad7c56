#include "compiler/check/modules.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/check/failure.h"
#include "compiler/check/foreign.h"
#include "compiler/syntax/parse.h"

namespace tdslc::check {
namespace {

namespace fs = std::filesystem;

std::string key_of(const fs::path& path) {
  std::error_code error;
  const fs::path canonical = fs::weakly_canonical(path, error);
  return (error ? path : canonical).string();
}

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

}  // namespace

const Symbol* Module::find(const std::string& name) const {
  const auto found = symbols.find(name);
  return found == symbols.end() ? nullptr : &found->second;
}

std::vector<std::string> Module::names() const {
  std::vector<std::string> list;
  list.reserve(symbols.size());
  for (const auto& [name, symbol] : symbols) list.push_back(name);
  return list;
}

std::string read_source(const std::string& path) {
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rb"));
  std::string text;
  // Stops just past the limit, which the parser then reports.
  constexpr size_t kChunk = size_t{1} << 16;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0 &&
         text.size() <= syntax::kMostFileBytes) {
    const size_t size = text.size();
    text.resize(size + kChunk);
    text.resize(size + std::fread(text.data() + size, 1, kChunk, file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw UserError(say("error: cannot read '{}': {}\n", path, std::generic_category().message(errno)));
  }
  return text;
}

const Module* Modules::load(const std::string& path, std::string text) {
  files_read_.push_back(path);
  return load({key_of(path), path, std::move(text)});
}

const Module* Modules::load(Source source) {
  if (const auto found = loaded_.find(source.key); found != loaded_.end()) return found->second;
  if (!source.text) {
    source.text = read_source(source.path);
    files_read_.push_back(source.path);
  }
  std::optional<syntax::File> file = syntax::parse(source.path, std::move(*source.text), diagnostics_);
  if (!file) return loaded_[source.key] = nullptr;

  Module& module = modules_.emplace_back(std::move(*file));
  loading_.push_back({source.key, source.path});
  for (const syntax::Import& import : module.file.imports) {
    try {
      add_import(module, import);
    } catch (const Failure& failure) {
      if (failure.diagnostic) diagnostics_.add(*failure.diagnostic);
    }
  }
  loading_.pop_back();
  for (const syntax::Definition& definition : module.file.definitions) {
    add_symbol(module, definition.name, {&module, &definition});
  }
  return loaded_[source.key] = &module;
}

Modules::Source Modules::locate(const syntax::Name& module, const std::string& importer) const {
  std::string relative = module.text;
  std::ranges::replace(relative, '.', '/');
  relative += ".tdsl";
  if (module.text.starts_with("std.")) {
    const auto text = options_.standard_module ? options_.standard_module(module.text) : std::nullopt;
    if (!text) fail(module.location, say("the standard library has no module '{}'", module.text));
    return {"<" + module.text + ">", relative, std::string(*text)};
  }
  std::vector<fs::path> folders = {fs::path(importer).parent_path()};
  folders.insert(folders.end(), options_.import_folders.begin(), options_.import_folders.end());
  for (const fs::path& folder : folders) {
    std::error_code error;
    if (fs::is_regular_file(folder / relative, error)) return {key_of(folder / relative), folder / relative};
  }
  fail(module.location, say("cannot find the module '{}'", module.text),
       say("'{}' must be beside this file, or under a folder given with -I", relative));
}

void Modules::add_import(Module& module, const syntax::Import& import) {
  const Location& location = import.module.location;
  if (import.is_header) return add_header_import(module, import);
  Source source = locate(import.module, module.file.source->path);
  if (const auto start = std::ranges::find(loading_, source.key, &Source::key); start != loading_.end()) {
    std::string cycle;
    for (auto each = start; each != loading_.end(); ++each) cycle += each->path + " imports ";
    fail(location, say("this import makes a cycle: {}{}", cycle, start->path),
         "move what the files share into a module of its own");
  }
  if (loading_.size() > syntax::kMostNesting) {
    fail(location, say("imports are nested more than {} levels deep", syntax::kMostNesting));
  }
  const Module* imported = load(std::move(source));
  if (imported == nullptr) return;

  if (import.names.empty()) {
    add_symbol(module, {import.module.text.substr(import.module.text.rfind('.') + 1), location}, {imported});
  }
  for (const syntax::Name& name : import.names) {
    if (const Symbol* symbol = imported->find(name.text)) {
      add_symbol(module, name, *symbol);
    } else {
      diagnostics_.add({Severity::Error, name.location,
                        say("the module '{}' has no '{}'", import.module.text, name.text),
                        suggestion(name.text, imported->names())});
    }
  }
}

void Modules::add_header_import(Module& module, const syntax::Import& import) {
  const auto& [spelling, location] = import.module;
  if (!options_.read_header) fail(location, "C++ headers cannot be imported here");
  if (spelling.empty() || spelling.find('\\') != std::string::npos)
    fail(location, "a header's name cannot be empty, or hold a backslash");
  std::vector<std::string> folders = {fs::path(module.file.source->path).parent_path()};
  folders.insert(folders.end(), options_.import_folders.begin(), options_.import_folders.end());
  std::vector<std::string> names;
  for (const syntax::Name& name : import.names) names.push_back(name.text);

  const std::shared_ptr<CppHeader> header = options_.read_header(spelling, folders, names);
  if (header->path().empty()) {
    fail(location, say("cannot find the header '{}'", spelling),
         "it must be beside this file, or under a folder given with -I");
  }
  if (!header->errors().empty())
    fail(location, say("the header '{}' does not compile as C++", spelling), "", header->errors());
  const auto [first, is_new] = header_paths_.emplace(spelling, header->path());
  if (key_of(first->second) != key_of(header->path())) {
    fail(location,
         say("'{}' is '{}' here, but '{}' in another import", spelling, header->path(), first->second),
         "generated code includes both by this name; rename one, or name it with its folder");
  }
  if (is_new) files_read_.insert(files_read_.end(), header->files().begin(), header->files().end());
  for (const syntax::Name& name : import.names)
    add_symbol(module, name, import_from_header(header, name, cpp_modules_));
}

void Modules::add_symbol(Module& module, const syntax::Name& name, Symbol symbol) {
  const Symbol& first = module.symbols.emplace(name.text, symbol).first->second;
  if (first.module == symbol.module && first.definition == symbol.definition) return;
  Diagnostic twice{Severity::Error, name.location, say("'{}' is defined twice", name.text),
                   "rename one of them"};
  if (first.definition != nullptr)
    twice.notes.push_back({first.definition->name.location, "the first is here"});
  diagnostics_.add(std::move(twice));
}

}  // namespace tdslc::check
