// Questions about a planned kernel.
#include <algorithm>

#include "compiler/plan/plan.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using tensor::Value;

std::string_view name_of(Family family) {
  constexpr std::string_view kNames[] = {"Map", "Reduce", "Contract", "Chain", "Scan", "Scatter", "Plain"};
  return kNames[static_cast<size_t>(family)];
}

std::vector<Value*> values_of(Output& output) {
  std::vector<Value*> values = {&output.value, &output.condition};
  for (Value& subscript : output.subscripts) values.push_back(&subscript);
  return values;
}

std::vector<Value> values_of(const std::vector<Output>& outputs) {
  std::vector<Value> values;
  for (Output output : outputs) {
    for (const Value* value : values_of(output)) values.push_back(*value);
  }
  return values;
}

std::vector<Value> reads_of(const Kernel& kernel) {
  std::vector<Value> roots = values_of(kernel.outputs);
  for (const tensor::Range& range : kernel.inner) roots.insert(roots.end(), {range.begin, range.end});
  std::vector<Value> nodes = tensor::postorder(roots, &Value::has_reads);
  std::erase_if(nodes, [](Value node) { return node.op() != tensor::Op::Read; });
  return nodes;
}

ScanRead classify_scan_read(const Kernel& kernel, Value read) {
  const auto output = std::ranges::find(kernel.outputs, read.id(), &Output::tensor);
  if (output == kernel.outputs.end()) return ScanRead::Input;
  if (std::ranges::equal(read.subscripts(), output->subscripts)) return ScanRead::ThisStep;
  const tensor::Scan::Axis& axis = kernel.steps.back();
  std::vector<Value> previous = output->subscripts;
  std::ranges::replace(previous, tensor::index(axis.index),
                       tensor::index(axis.index + (axis.reverse ? 1 : -1)));
  return std::ranges::equal(read.subscripts(), previous) ? ScanRead::PreviousStep : ScanRead::EarlierStep;
}

}  // namespace tdslc::plan
