#include "compiler/emit/matrix.h"

#include "compiler/base/error.h"

namespace tdslc::emit {

void write_matrix(const KernelContext& /*context*/, const loops::Matrix& /*matrix*/) {
  throw InternalError("no lowering makes Matrix statements");
}

std::string matrix_attributes(const loops::Kernel& /*kernel*/) { return ""; }

std::vector<std::string> matrix_parameters(const KernelContext& /*context*/) { return {}; }

std::vector<std::string> matrix_arguments(const loops::Kernel& /*kernel*/, const Scope& /*host*/,
                                          const std::vector<std::string>& /*buffers*/) {
  return {};
}

void add_matrix_headers(const loops::Kernel& /*kernel*/, std::set<std::string>& /*headers*/) {}

}  // namespace tdslc::emit
