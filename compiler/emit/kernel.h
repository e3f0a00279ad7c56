// One kernel of Loop IR as a C++ function or a CUDA kernel.
#pragma once

#include <string>
#include <vector>

#include "compiler/emit/expression.h"
#include "compiler/emit/writer.h"
#include "compiler/loops/program.h"

namespace tdslc::emit {

// What a launch passes, in this order. A CPU kernel then takes its range of tasks.
struct KernelParameters {
  std::vector<int> buffers;
  std::vector<sym::Expr> numbers;
  std::vector<tensor::Value> uniforms;
  std::vector<int> sites;    // if there are any: the fault, and then each one's text
  int64_t shared_bytes = 0;  // to ask for at the launch
};

KernelParameters parameters_of(const loops::Program& program,
                               const loops::Kernel& kernel);  // but shared_bytes

// The source that a kernel computes, and its schedule, as a comment.
void write_heading(Writer& out, const loops::Kernel& kernel);

// What the printer of Matrix statements may use.
struct KernelContext {
  const loops::Program& program;
  const loops::Kernel& kernel;
  Scope& scope;
  const std::vector<std::string>& memories;  // their names
  Writer& out;
};

KernelParameters write_kernel(Writer& out, const loops::Program& program, const loops::Kernel& kernel,
                              const std::string& name);

// Binds the CPU's constants, which every generated file declares.
void bind_machine(Scope& scope, const loops::Program& program);

}  // namespace tdslc::emit
