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

// One kernel of the plan.
struct KernelReport {
  struct Variant {
    std::string conditions, code;
  };
  std::string name;
  plan::Family family = plan::Family::Plain;
  std::vector<tensor::Origin> statements;
  std::vector<tensor::TensorId> writes;
  std::string work;
  std::vector<Variant> variants;
};
std::vector<KernelReport> kernel_reports(const loops::Program& program);

std::string explain_plan(const loops::Program& program);
std::string explain_loops(const loops::Program& program);

}  // namespace tdslc::emit
