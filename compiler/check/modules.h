// Source files, their imports, and the names at their top level.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/check/check.h"
#include "compiler/syntax/ast.h"

namespace tdslc::check {

struct Module;

// A definition and the module that holds it, or without a definition the module itself.
struct Symbol {
  const Module* module = nullptr;
  const syntax::Definition* definition = nullptr;

  bool is(syntax::Definition::Kind kind) const { return definition != nullptr && definition->kind == kind; }
};

struct Module {
  syntax::File file;
  std::map<std::string, Symbol> symbols;  // its own and those it imports
  // Of a module that stands for one function, constant or namespace of a C++ header.
  std::shared_ptr<CppHeader> header;
  std::string cpp_name;

  const Symbol* find(const std::string& name) const;
  std::vector<std::string> names() const;
};

// Throws a UserError if the file cannot be read.
std::string read_source(const std::string& path);

class Modules {
 public:
  Modules(const CheckOptions& options, Diagnostics& diagnostics)
      : options_(options), diagnostics_(diagnostics) {}

  // The file and all that it imports. Null if it does not parse.
  const Module* load(const std::string& path, std::string text);
  const std::deque<Module>& all() const { return modules_; }
  const std::vector<std::string>& files_read() const { return files_read_; }

 private:
  struct Source {
    std::string key;  // the same for every path to one file
    std::string path;
    std::optional<std::string> text;  // none if it is still to be read
  };

  const Module* load(Source source);
  Source locate(const syntax::Name& module, const std::string& importer) const;
  void add_import(Module& module, const syntax::Import& import);
  void add_header_import(Module& module, const syntax::Import& import);
  void add_symbol(Module& module, const syntax::Name& name, Symbol symbol);

  const CheckOptions& options_;
  Diagnostics& diagnostics_;
  std::deque<Module> modules_, cpp_modules_;
  std::map<std::string, const Module*> loaded_;      // by key
  std::map<std::string, std::string> header_paths_;  // by spelling
  std::vector<Source> loading_;
  std::vector<std::string> files_read_;
};

}  // namespace tdslc::check
