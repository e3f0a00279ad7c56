#include "compiler/driver/one_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/driver/harness/harness.h"
#include "compiler/driver/toolchain.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::driver {
namespace {

constexpr std::string_view kProbe = R"(#include "harness.h"
#include "runtime/{0}/kernel.h"

extern "C" void tdslc_machine(const tdslc::harness::Call& call, int64_t* numbers) {{
  numbers[0] = tdsl::count_processors(tdslc::harness::{0}(call));
  {1}
}}
)";

class Pruner {
 public:
  Pruner(const loops::Program& program, const SizeValues& sizes, const Layouts& layouts,
         const Machine& machine)
      : program_(program), sizes_(sizes), layouts_(layouts), capability_(machine.compute_capability) {
    for (const auto& [size, value] : sizes) values_[size] = value;
    values_[program.processors] = machine.processors;
    values_[program.cpu_lanes] = machine.lanes;
    values_[program.cpu_registers] = machine.registers;
  }

  void prune(loops::Steps& steps) const {
    for (loops::Step& step : steps) {
      if (auto* loop = std::get_if<loops::Loop>(&step)) prune(loop->body);
      auto* choice = std::get_if<loops::Choice>(&step);
      if (choice == nullptr) continue;
      loops::Variant taken =
          *std::ranges::find_if(choice->variants, [&](const auto& each) { return applies(each); });
      prune(taken.steps);
      choice->variants = {std::move(taken)};
    }
  }

 private:
  bool applies(const loops::Variant& variant) const {
    const auto holds = [&](tensor::Value condition) { return tensor::substitute(condition, values_).is(1); };
    const auto is_whole = [&](int buffer) {
      std::vector<int64_t> shape;
      for (const sym::Expr extent : program_.buffers[buffer].shape) shape.push_back(value_at(extent, sizes_));
      return is_contiguous(layout_of(buffer), shape);
    };
    const auto is_aligned = [&](int buffer) {
      return layout_of(buffer).offset * bytes_of(program_.buffers[buffer].type) % 16 == 0;
    };
    const int needed = variant.compute_capability;
    return (needed == 90 ? capability_ == 90 : capability_ >= needed) &&
           std::ranges::all_of(variant.conditions, holds) &&
           std::ranges::all_of(variant.contiguous, is_whole) &&
           std::ranges::all_of(variant.aligned, is_aligned);
  }

  const Layout& layout_of(int number) const {
    const loops::Buffer& buffer = program_.buffers[number];
    const tensor::Function& function = program_.plan.function;
    return layouts_.at(buffer.kind == loops::Buffer::Kind::Result
                           ? function.results[buffer.position].name
                           : function.parameters[buffer.position].name);
  }

  const loops::Program& program_;
  const SizeValues& sizes_;
  const Layouts& layouts_;
  int capability_;
  sym::Substitution values_;
};

}  // namespace

Machine machine_of(Target target) {
  const Device& device = device_for(target);
  const std::string main = fmt::format("machine{}", source_suffix(target));
  const char* vectors =
      target == Target::Cpu ? "numbers[1] = tdsl::kLanes, numbers[2] = tdsl::kVectorRegisters;" : "";
  const SharedObject probe(
      device,
      {{"harness.h", harness_file("harness.h")}, {main, fmt::format(kProbe, name_of(target), vectors)}}, main,
      SharedObject::Prelude::Precompiled);
  int64_t numbers[] = {1, 1, 1};
  probe.function<void(const harness::Call&, int64_t*)>("tdslc_machine")({.queue = device.queue()}, numbers);
  return {numbers[0], numbers[1], numbers[2], device.compute_capability()};
}

loops::Program for_one_call(const loops::Program& program, const SizeValues& sizes, const Layouts& layouts,
                            const Machine& machine) {
  loops::Program taken = loops::order_at(program, sizes);
  taken.other_orders.clear();
  Pruner(taken, sizes, layouts, machine).prune(taken.steps);
  return taken;
}

}  // namespace tdslc::driver
