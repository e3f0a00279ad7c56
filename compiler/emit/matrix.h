// Matrix statements as CUDA, and what they add to a kernel and its launch.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "compiler/emit/kernel.h"

namespace tdslc::emit {

void write_matrix(const KernelContext& context, const loops::Matrix& matrix);

// What stands between `__global__ void` and the kernel's name, after its launch bounds.
std::string matrix_attributes(const loops::Kernel& kernel);
// The kernel's last parameters.
std::vector<std::string> matrix_parameters(const KernelContext& context);
// Their arguments. `buffers` has the host's pointer for each of the program's buffers; its tdsl::Queue is
// `queue`.
std::vector<std::string> matrix_arguments(const loops::Kernel& kernel,
                                          const std::function<std::string(sym::Expr)>& print,
                                          const std::vector<std::string>& buffers);
// The runtime headers that the kernel needs.
void add_matrix_headers(const loops::Kernel& kernel, std::set<std::string>& headers);

}  // namespace tdslc::emit
