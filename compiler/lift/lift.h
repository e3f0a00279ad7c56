// Turns C functions made of loop nests into TDSL.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/lift/c_tree.h"

namespace tdslc::lift {

struct LiftedFunction {
  // A parameter, size or result of the export, and what it is in C.
  struct Argument {
    std::string name;
    const CVariable* variable = nullptr;  // a parameter or a global; null for what the function returns
    bool is_size = false;
  };

  const CFunction* source = nullptr;
  std::string name;
  std::vector<Argument> arguments;
  std::vector<std::string> assumptions;  // under which it equals the C
};

struct Lifted {
  std::string text;
  std::vector<LiftedFunction> functions;
};

// The function of that name, or else every one that has loops and is not just a part of others. Throws a
// UserError that gives the line and the reason for each that is refused. The result points into the file.
Lifted lift(const CFile& file, const std::string& path, const std::optional<std::string>& entry);

}  // namespace tdslc::lift
