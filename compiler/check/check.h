// Source text to Tensor IR. Each function throws a UserError that holds every diagnostic, rendered.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/tensor/function.h"

namespace tdslc::check {

class CppHeader;

struct CheckOptions {
  // Searched in order, after the importing file's own folder.
  std::vector<std::string> import_folders;
  // The text of a module of the standard library, by its full name: "std.nn".
  std::function<std::optional<std::string_view>(std::string_view module)> standard_module;
  // Only this export is checked and returned. It is an error if the file has none of that name.
  std::optional<std::string> entry;
  bool with_primals = false;
  // Reads the C++ header that `#include "spelling"` finds, with these folders searched first, for these
  // names. Throws a UserError if it has not the means.
  std::function<std::shared_ptr<CppHeader>(const std::string& spelling,
                                           const std::vector<std::string>& folders,
                                           const std::vector<std::string>& names)>
      read_header;
};

struct Checked {
  std::vector<tensor::Function> exports;  // in the file's order; may be none
  std::vector<std::string> files_read;    // the file, then its imports, without the standard library
  std::string warnings;                   // rendered; each ends in a newline
  // If the options ask: what each export that is a `vjp` or a `grad` differentiates, by the export's name.
  std::map<std::string, tensor::Function> primals;
};

Checked check_file(const std::string& path, const CheckOptions& options);
// As if the file at `path` held `text`.
Checked check_text(const std::string& path, std::string text, const CheckOptions& options);

// The file's syntax tree, one node a line. With an entry, that function's alone.
std::string dump_syntax(const std::string& path, const std::optional<std::string>& entry = std::nullopt);

}  // namespace tdslc::check
