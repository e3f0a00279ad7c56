// How the source's names, types and text are spelled in C++.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/type.h"

namespace tdslc::emit {

// An ASCII identifier that is no keyword, reserved name or well-known macro. Plain names stay as they are.
std::string cpp_name(std::string_view name);
std::string_view cpp_type(Type type);
std::string string_literal(std::string_view text);
// `//` lines, none of which can run on into the next.
std::string comment(std::string_view text);

// Hands out identifiers that differ from each other.
class Names {
 public:
  std::string fresh(std::string_view wanted);
  // No name will begin so.
  void avoid_prefix(std::string_view prefix) { avoided_.emplace_back(prefix); }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> copies_;
  std::vector<std::string> avoided_;
};

}  // namespace tdslc::emit
