// One export's OpenCL C, as a constant of its host code.
#pragma once

#include <string>

#include "compiler/emit/kernel.h"

namespace tdslc::emit {

class OpenClProgram {
 public:
  KernelParameters add_kernel(const loops::Program& program, const loops::Kernel& kernel,
                              const std::string& name);
  // Defines a tdsl::opencl::Program called `constant`.
  void define(Writer& out, const std::string& constant, const std::string& export_name) const;

 private:
  Writer kernels_;
  bool needs_f64_ = false;
  bool needs_64_bit_atomics_ = false;
};

}  // namespace tdslc::emit
