// Lets tests write programs briefly.
#pragma once

#include <string>

#include "compiler/base/error.h"
#include "compiler/check/check.h"

namespace tdslc::check {

// "export def f" is put before a line that starts with its parameters.
inline Checked checked(std::string source, const CheckOptions& options = {}) {
  const size_t start = source.starts_with('(') ? 0 : source.find("\n(");
  if (start != std::string::npos) source.insert(start == 0 ? 0 : start + 1, "export def f");
  return check_text("t.tdsl", source, options);
}

inline std::string errors_in(const std::string& source, const CheckOptions& options = {}) {
  try {
    checked(source, options);
  } catch (const UserError& error) {
    return error.what();
  }
  return "";
}

inline bool holds(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

}  // namespace tdslc::check
