#include "compiler/loops/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/loops/families.h"
#include "compiler/loops/portable.h"
#include "runtime/order.h"

namespace tdslc::loops {

namespace {

constexpr int64_t kScratchAlignment = 256;

void add_buffers(Program& program) {
  std::vector<sym::Expr> slot_bytes;
  for (const plan::Buffer& buffer : program.plan.buffers) {
    if (buffer.kind != Buffer::Kind::Scratch) continue;
    if (std::ssize(slot_bytes) <= buffer.position)
      slot_bytes.resize(buffer.position + 1, scratch_bytes_of(buffer));
    slot_bytes[buffer.position] = sym::max(slot_bytes[buffer.position], scratch_bytes_of(buffer));
  }
  std::vector<sym::Expr> slot_offsets;
  for (const sym::Expr bytes : slot_bytes) {
    slot_offsets.push_back(program.workspace_offset);
    program.workspace_offset = program.workspace_offset + bytes;
  }
  for (const plan::Buffer& planned : program.plan.buffers) {
    Buffer buffer{planned, contiguous_strides(planned.shape), 0};
    if (buffer.kind == Buffer::Kind::Scratch) {
      buffer.scratch_offset = slot_offsets[buffer.position];
    } else {
      for (size_t axis = 0; axis < buffer.shape.size(); ++axis) {
        buffer.strides[axis] = sym::Expr::new_index(fmt::format("{}_stride{}", buffer.name, axis));
      }
    }
    program.buffers.push_back(std::move(buffer));
  }
}

// A kernel, and those that follow it at once.
using Kernels = std::span<const plan::Kernel* const>;

using Residents = std::vector<plan::Resident>;

plan::ResidentLimits resident_limits(Target target, const Options& options) {
  constexpr int64_t kStackBytes = 96 << 10;
  if (target == Target::Cpu) {
    return options.tiny_tiles ? plan::ResidentLimits{512, 48, kStackBytes, 1, true}
                              : plan::ResidentLimits{65536, 1024, kStackBytes, 4, true};
  }
  return options.tiny_tiles ? plan::ResidentLimits{256, 8, kPortableSharedBytes, 1}
                            : plan::ResidentLimits{2048, 64, kPortableSharedBytes, 128};
}

Choice lower_kernel(Program& program, const Options& options, const Residents& residents, Kernels kernels) {
  const plan::Kernel& kernel = *kernels[0];
  const tensor::Function& function = program.plan.function;
  ChoiceBuilder choice(program, options, kernel,
                       function.name + "_" + function.tensors[kernel.outputs.back().tensor].name);
  for (const plan::Resident& resident : residents) {
    if (std::ranges::count(resident.stages, &kernel, &plan::Resident::Stage::kernel) == 0) continue;
    // The last stage's launch does them all.
    &kernel == resident.stages.back().kernel
        ? (choice.is_gpu() ? lower_resident_gpu : lower_resident_cpu)(choice, resident)
        : choice.add(ChoiceBuilder::Strides::Any, [](VariantBuilder&) {});
    return std::move(choice).finish();
  }
  if (kernels.size() > 1) {
    lower_carried(choice, kernel, *kernels[1]);
    lower_as_prologue(choice, kernel, *kernels[1]);
  }
  switch (kernel.family) {
    case plan::Family::Map:
    case plan::Family::Plain:
      lower_map(choice, kernel);
      break;
    case plan::Family::Contract:
      (choice.is_gpu() ? lower_contract_gpu : lower_contract_cpu)(choice, kernel);
      lower_reduce(choice, kernel);
      break;
    case plan::Family::Chain:
      (choice.is_gpu() ? lower_chain_gpu : lower_chain_cpu)(choice, kernel);
      break;
    case plan::Family::Reduce:
      lower_reduce(choice, kernel);
      break;
    case plan::Family::Scan:
      lower_scan(choice, kernel);
      break;
    case plan::Family::Scatter:
      lower_scatter(choice, kernel);
      break;
  }
  return std::move(choice).finish();
}

// A kernel that an earlier variant covers does nothing where that variant ran, and starts no cover of its
// own.
void lower_run(Program& program, const Options& options, const Residents& residents, Kernels kernels,
               Steps& steps) {
  std::vector<Variant> covering;
  for (size_t place = 0; place < kernels.size(); ++place) {
    std::erase_if(covering, [](Variant& variant) { return variant.covers-- == 0; });
    Choice choice = lower_kernel(program, options, residents,
                                 covering.empty() ? kernels.subspan(place) : kernels.subspan(place, 1));
    for (Tunable& tunable : choice.tunables) {
      if (tunable.variant) *tunable.variant += covering.size();
    }
    choice.variants.insert(choice.variants.begin(), covering.begin(), covering.end());
    for (const Variant& variant : choice.variants | std::views::drop(covering.size())) {
      if (variant.covers == 0) continue;
      covering.push_back(variant);
      covering.back().steps.clear();
    }
    steps.emplace_back(std::move(choice));
  }
}

Steps lower_steps(Program& program, const Options& options, const Residents& residents,
                  const std::vector<plan::Step>& planned) {
  Steps steps;
  std::vector<const plan::Kernel*> run;
  const auto end_run = [&] { lower_run(program, options, residents, std::exchange(run, {}), steps); };
  for (const plan::Step& step : planned) {
    if (const auto* kernel = std::get_if<plan::Kernel>(&step)) {
      run.push_back(kernel);
      continue;
    }
    end_run();
    if (const auto* loop = std::get_if<plan::Loop>(&step)) {
      const auto flag = loop->flag ? std::optional(program.plan.buffer_of[*loop->flag]) : std::nullopt;
      steps.emplace_back(Loop{loop->range, flag, lower_steps(program, options, residents, loop->body)});
    } else {
      steps.emplace_back(std::get<plan::Swap>(step));
    }
  }
  end_run();
  return steps;
}

}  // namespace

std::vector<sym::Expr> contiguous_strides(const std::vector<sym::Expr>& shape) {
  std::vector<sym::Expr> strides;
  strides.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    strides.push_back(sym::product(std::span(shape).subspan(axis + 1)));
  return strides;
}

sym::Expr scratch_bytes_of(const plan::Buffer& buffer) {
  return sym::ceildiv(sym::product(buffer.shape) * bytes_of(buffer.type), kScratchAlignment) *
         kScratchAlignment;
}

Program lower(plan::Plan plan, Target target, const Options& options) {
  Program program{.target = target, .plan = std::move(plan), .name_counts = options.name_counts};
  const Residents residents = plan::make_residents(program.plan, resident_limits(target, options));
  add_buffers(program);
  program.steps = lower_steps(program, options, residents, program.plan.steps);
  sym::Expr largest = 0;
  for (const Workspace& workspace : program.workspaces) largest = sym::max(largest, workspace.bytes);
  program.scratch_bytes = program.workspace_offset + largest;
  return program;
}

std::vector<const Program*> orders_of(const Program& program) {
  std::vector<const Program*> orders = {&program};
  for (const Program& other : program.other_orders) orders.push_back(&other);
  return orders;
}

const Program& order_at(const Program& program, const std::map<sym::Expr, int64_t>& sizes) {
  const std::vector<const Program*> orders = orders_of(program);
  std::vector<int64_t> works;
  for (const Program* each : orders) {
    std::vector<std::vector<int64_t>> products;
    for (const std::vector<sym::Expr>& factors : each->order.work()) {
      products.emplace_back();
      for (const sym::Expr factor : factors)
        products.back().push_back(sym::evaluate(factor, [&](sym::Expr size) { return sizes.at(size); }));
    }
    works.push_back(tdsl::work(products));
  }
  return *orders[tdsl::cheapest(works) - 1];
}

int count_launches(const Steps& steps) {
  int count = 0;
  for (const Step& step : steps) {
    if (std::holds_alternative<Launch>(step)) ++count;
    if (const auto* loop = std::get_if<Loop>(&step)) count += count_launches(loop->body);
    if (const auto* choice = std::get_if<Choice>(&step)) {
      int most = 0;
      for (const Variant& variant : choice->variants) most = std::max(most, count_launches(variant.steps));
      count += most;
    }
  }
  return count;
}

}  // namespace tdslc::loops
