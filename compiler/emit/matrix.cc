#include "compiler/emit/matrix.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/loops/walk.h"

namespace tdslc::emit {

using loops::Matrix;

namespace {

// A map is named as if it were one more variable of the kernel.
tensor::Value leaf_of_map(const loops::Kernel& kernel, int map) {
  return tensor::variable(Type::U64, static_cast<int>(kernel.variables.size()) + map);
}

std::string pointer(const std::string& base, sym::Expr offset, const Scope& scope) {
  return offset == 0 ? base : fmt::format("{} + {}", base, scope.operand(tensor::index(offset)));
}

// The runtime's function, with the options as its template arguments.
std::string function_of(const Matrix& matrix) {
  const std::vector<int>& options = matrix.options;
  switch (matrix.op) {
    case Matrix::Op::CopyAsync:
      return fmt::format("copy_async<{}>", options[0]);
    case Matrix::Op::CommitCopies:
      return "commit_copies";
    case Matrix::Op::WaitForCopies:
      return fmt::format("wait_for_copies<{}>", options[0]);
    case Matrix::Op::LoadFragments:
      return fmt::format("load_fragments<{}>", options[0] != 0);
    case Matrix::Op::MultiplyAdd:
      return fmt::format("multiply_add<{}>", cpp_type(static_cast<Type>(options[0])));
    case Matrix::Op::InitBarrier:
      return "init_barrier";
    case Matrix::Op::ArriveExpecting:
      return "arrive_expecting";
    case Matrix::Op::Arrive:
      return fmt::format("arrive<{}>", options[0]);
    case Matrix::Op::WaitForPhase:
      return "wait_for_phase";
    case Matrix::Op::SyncWarp:
      return "sync_warp";
    case Matrix::Op::PrefetchMap:
      return "prefetch_map";
    case Matrix::Op::SyncCluster:
      return "sync_cluster";
    case Matrix::Op::ShareWithCluster:
      return fmt::format("share_with_cluster<{}>", options[0]);
    case Matrix::Op::LoadBox:
      return fmt::format("load_box<{}>", options[1]);
    case Matrix::Op::StoreBox:
      return "store_box";
    case Matrix::Op::WaitForStores:
      return fmt::format("wait_for_stores<{}>", options[0]);
    case Matrix::Op::SetRegisters:
      return fmt::format("set_registers<{}, {}>", options[0], options[1] != 0);
    case Matrix::Op::RoundFragments:
      return fmt::format("round_fragments<{}, {}>", cpp_type(static_cast<Type>(options[0])), options[1]);
    case Matrix::Op::BeginProducts:
      return fmt::format("begin_products<{}>", options[0]);
    case Matrix::Op::GroupMultiplyAdd:
      return fmt::format("group_multiply_add<{}, {}, {}, {}>", options[0], options[1] != 0, options[2] != 0,
                         options[3] != 0);
    case Matrix::Op::CommitProducts:
      return "commit_products";
    case Matrix::Op::WaitForProducts:
      return fmt::format("wait_for_products<{}, {}>", options[0], options[1]);
  }
  return "";
}

}  // namespace

void write_matrix(const KernelContext& context, const Matrix& matrix) {
  const bool has_map = matrix.op == Matrix::Op::LoadBox || matrix.op == Matrix::Op::StoreBox ||
                       matrix.op == Matrix::Op::PrefetchMap;
  std::vector<std::string> arguments;
  if (has_map) arguments.push_back(context.scope(leaf_of_map(context.kernel, matrix.options[0])));
  for (const auto* addresses : {&matrix.writes, &matrix.reads}) {
    for (const Matrix::Address& address : *addresses) {
      if (has_map && context.kernel.memories[address.memory].space == loops::Memory::Space::Global) continue;
      arguments.push_back(pointer(context.memories[address.memory], address.offset, context.scope));
    }
  }
  for (const tensor::Value argument : matrix.arguments) arguments.push_back(context.scope(argument));
  context.out.list("tdsl::" + function_of(matrix) + "(", arguments, ");");
}

std::string matrix_attributes(const loops::Kernel& kernel) {
  return kernel.matrix_needs.cluster == 1 ? ""
                                          : fmt::format("TDSL_CLUSTER({}) ", kernel.matrix_needs.cluster);
}

std::vector<std::string> matrix_parameters(const KernelContext& context) {
  std::vector<std::string> parameters;
  for (const loops::TensorMap& map : context.kernel.matrix_needs.maps) {
    const std::string name =
        context.scope.names().fresh(context.kernel.memories[map.origin.memory].name + "_map");
    context.scope.bind(leaf_of_map(context.kernel, static_cast<int>(parameters.size())), name, false);
    parameters.push_back("const __grid_constant__ tdsl::TensorMap " + name);
  }
  return parameters;
}

std::vector<std::string> matrix_arguments(const loops::Kernel& kernel,
                                          const std::function<std::string(sym::Expr)>& print,
                                          const std::vector<std::string>& buffers) {
  std::vector<std::string> arguments;
  for (const loops::TensorMap& map : kernel.matrix_needs.maps) {
    std::vector<std::string> axes;
    for (const loops::TensorMap::Axis& axis : map.axes) {
      axes.push_back(
          fmt::format("{{{}, {}, {}, {}}}", print(axis.extent), print(axis.stride), axis.box, axis.step));
    }
    const std::string offset = map.origin.offset == 0 ? "" : " + (" + print(map.origin.offset) + ")";
    arguments.push_back(fmt::format("tdsl::tensor_map(queue, {}{}, {{{}}})",
                                    buffers[kernel.memories[map.origin.memory].buffer], offset,
                                    fmt::join(axes, ", ")));
  }
  return arguments;
}

void add_matrix_headers(const loops::Kernel& kernel, std::set<std::string>& headers) {
  loops::for_each_statement(kernel.body, [&](const loops::Statement& statement, const loops::Parts&) {
    const auto* matrix = std::get_if<Matrix>(&statement);
    if (matrix != nullptr && matrix->op == Matrix::Op::ShareWithCluster)
      headers.insert("runtime/cuda/hopper.h");
    if (matrix != nullptr && matrix->op == Matrix::Op::MultiplyAdd) headers.insert("runtime/cuda/mma.h");
    if (matrix != nullptr && matrix->op == Matrix::Op::GroupMultiplyAdd)
      headers.insert("runtime/cuda/hopper_mma.h");
  });
}

}  // namespace tdslc::emit
