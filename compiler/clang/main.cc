// tdslc-clang: parses C or C++ for tdslc, and prints what it finds as JSON. It judges nothing.
//
//   tdslc-clang declarations TEXT NAME... -- FLAG...
//   tdslc-clang functions FILE -- FLAG...
#include <clang/Basic/Version.h>
#include <clang/Frontend/ASTUnit.h>
#include <clang/Tooling/Tooling.h>
#include <dlfcn.h>
#include <llvm/Support/Path.h>

#include <algorithm>

#include "compiler/clang/unit.h"

namespace tdslc::reader {
namespace {

// Of the reports' format. tdslc reads only its own.
constexpr int kFormatVersion = 1;

// Each error, with its notes.
class ErrorList : public clang::DiagnosticConsumer {
 public:
  void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& diagnostic) override {
    const bool is_note = level == clang::DiagnosticsEngine::Note;
    if (!is_note) is_in_error_ = level >= clang::DiagnosticsEngine::Error;
    if (!is_in_error_) return;
    llvm::SmallString<128> message;
    diagnostic.FormatDiagnostic(message);
    if (!is_note) errors.emplace_back(json::Array());
    errors.back().getAsArray()->push_back(
        json::Object{{"at", diagnostic.hasSourceManager()
                                ? place_of(diagnostic.getSourceManager(), diagnostic.getLocation())
                                : json::Array{"", 0, 0}},
                     {"message", text_of(message)}});
  }

  json::Array errors;

 private:
  bool is_in_error_ = false;
};

// Clang's own headers, such as stddef.h, lie beside its library.
std::string resource_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&clang::getClangFullVersion), &library);
  return llvm::sys::path::parent_path(library.dli_fname).str() + "/clang/" + CLANG_VERSION_MAJOR_STRING;
}

int report(const std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  const bool reads_header = !arguments.empty() && arguments[0] == "declarations";
  if (dashes == arguments.end() || dashes - arguments.begin() < 2 ||
      (!reads_header && arguments[0] != "functions")) {
    llvm::errs() << "tdslc-clang is run by tdslc, which finds it beside itself, in PATH or by TDSL_CLANG\n";
    return 2;
  }
  std::vector<std::string> flags(dashes + 1, arguments.end());
  flags.insert(flags.end(), {"-resource-dir=" + resource_folder(), "-fparse-all-comments", "-w",
                             "-ferror-limit=0", "-fno-caret-diagnostics", "-idirafter/tdslc-import/cuda"});
  // Where the CUDA toolkit is missing, a header's declarations can still be read.
  clang::tooling::FileContentMappings stand_ins;
  if (std::ranges::find(flags, "-D__CUDACC__") != flags.end()) {
    for (const char* name :
         {"cuda", "cuda_runtime", "cuda_runtime_api", "cuda_fp16", "cuda_bf16", "math_constants"})
      stand_ins.emplace_back(std::string("/tdslc-import/cuda/") + name + ".h", "");
  }

  std::string text = arguments[1];
  if (!reads_header) {
    const auto file = llvm::MemoryBuffer::getFile(arguments[1]);
    if (!file) {
      llvm::errs() << "cannot read " << arguments[1] << ": " << file.getError().message() << "\n";
      return 1;
    }
    text = (*file)->getBuffer();
  }
  ErrorList errors;
  const std::unique_ptr<clang::ASTUnit> unit = clang::tooling::buildASTFromCodeWithArgs(
      text, flags, reads_header ? "/tdslc-import/import.cc" : arguments[1], "clang",
      std::make_shared<clang::PCHContainerOperations>(),
      clang::tooling::getClangStripDependencyFileAdjuster(), stand_ins, &errors);
  if (!unit) {
    llvm::errs() << json::Value(std::move(errors.errors)) << "\n";
    return 1;
  }
  json::Object found{{"version", kFormatVersion}};
  if (reads_header) {
    report_declarations(unit->getASTContext(), {arguments.begin() + 2, dashes}, found);
  } else if (errors.errors.empty()) {
    report_functions(unit->getASTContext(), found);
  }
  found["errors"] = std::move(errors.errors);
  llvm::outs() << json::Value(std::move(found)) << "\n";
  return 0;
}

}  // namespace
}  // namespace tdslc::reader

int main(int argc, char** argv) { return tdslc::reader::report({argv + 1, argv + argc}); }
