// Text to a syntax tree.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "compiler/base/diagnostic.h"
#include "compiler/syntax/ast.h"

namespace tdslc::syntax {

constexpr size_t kMostFileBytes = size_t{4} << 20;
constexpr int kMostStatements = 100'000;  // of a function, with its calls inlined

// Gives nothing if the text has faults, which are added to the diagnostics.
std::optional<File> parse(std::string path, std::string text, Diagnostics& diagnostics);

}  // namespace tdslc::syntax
