// A parsed translation unit, and the parts of Clang's AST that both reports turn into JSON.
#pragma once

#include <clang/AST/ASTContext.h>
#include <clang/AST/Decl.h>
#include <clang/AST/Expr.h>
#include <clang/Basic/SourceManager.h>
#include <llvm/Support/JSON.h>

#include <charconv>
#include <optional>
#include <string>
#include <vector>

namespace tdslc::reader {

namespace json = llvm::json;

// The imported names, the header's files, and what each function of the main file calls.
void report_declarations(const clang::ASTContext& unit, const std::vector<std::string>& names,
                         json::Object& report);
// The main file's functions as trees, with the variables and functions that they use, and its comments.
void report_functions(const clang::ASTContext& unit, json::Object& report);

// JSON holds UTF-8 alone.
inline std::string text_of(llvm::StringRef bytes) { return json::fixUTF8(bytes); }

// For what a macro made, where the macro is used.
inline json::Value place_of(const clang::SourceManager& sources, clang::SourceLocation location) {
  if (location.isInvalid()) return json::Array{"", 0, 0};
  location = sources.getFileLoc(location);
  return json::Array{text_of(sources.getFilename(location)), sources.getSpellingLineNumber(location),
                     sources.getSpellingColumnNumber(location)};
}

// TDSL's name for a type of numbers, or nothing.
inline std::string element_of(const clang::ASTContext& unit, clang::QualType type) {
  if (type->isBooleanType()) return "bool";
  if (type->isSpecificBuiltinType(clang::BuiltinType::Float)) return "f32";
  if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) return "f64";
  if (!type->isBuiltinType() || !type->isIntegerType() || unit.getTypeSize(type) > 64) return "";
  return (type->isSignedIntegerType() ? "i" : "u") + std::to_string(unit.getTypeSize(type));
}

// Exactly. A float has a point or an exponent, or is `inf` or `nan`.
inline std::optional<std::string> number_of(const clang::APValue& value) {
  if (value.isInt()) {
    const llvm::APSInt& whole = value.getInt();
    if (whole.getBitWidth() > 64) return std::nullopt;
    return whole.isSigned() ? std::to_string(whole.getSExtValue()) : std::to_string(whole.getZExtValue());
  }
  if (!value.isFloat()) return std::nullopt;
  llvm::APFloat real = value.getFloat();
  bool is_rounded = false;
  real.convert(llvm::APFloat::IEEEdouble(), llvm::APFloat::rmNearestTiesToEven, &is_rounded);
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), real.convertToDouble()).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace tdslc::reader
