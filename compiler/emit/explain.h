// What `tdslc explain` shows.
#pragma once

#include <string>
#include <vector>

#include "compiler/loops/program.h"

namespace tdslc::emit {

struct Summary {
  int kernels = 0;                  // the most that one call runs, with a loop's body counted once
  std::vector<std::string> stored;  // the locals kept in memory as a whole
  sym::Expr bytes, operations;      // of one call, in the function's sizes; each tensor moves once a kernel
};
Summary summary(const loops::Program& program);

std::string explain_plan(const loops::Program& program);
std::string explain_loops(const loops::Program& program);

}  // namespace tdslc::emit
