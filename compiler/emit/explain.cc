#include "compiler/emit/explain.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/emit/host.h"
#include "compiler/emit/kernel.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/print.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::emit {

using tensor::Op;
using tensor::Value;

namespace {

struct Work {
  sym::Expr bytes, operations;
};

// A range's length in sizes, or its typical length if it depends on more.
sym::Expr length_of(const tensor::Range& range) {
  const auto begin = range.begin.as_index();
  const auto end = range.end.as_index();
  if (begin && end && !(*end - *begin).uses_indices() && *end != std::numeric_limits<int64_t>::max())
    return *end - *begin;
  return begin && end && *end == std::numeric_limits<int64_t>::max()
             ? 1
             : static_cast<int64_t>(optimize::typical(range));
}

// Each node counts once at each point of the ranges whose indices it uses.
class OperationCounter {
 public:
  void add_range(sym::Expr index, sym::Expr length) { lengths_[index] = length.uses_indices() ? 1 : length; }

  sym::Expr points(std::span<const sym::Expr> indices) const {
    sym::Expr count = 1;
    for (const sym::Expr index : indices) count = count * (lengths_.contains(index) ? lengths_.at(index) : 1);
    return count;
  }

  sym::Expr count(const std::vector<Value>& roots) {
    const std::vector<Value> nodes = tensor::postorder(roots);
    for (const Value node : nodes) {
      if (node.op() != Op::Reduce) continue;
      for (const tensor::Range& range : node.reduction().ranges) add_range(range.index, length_of(range));
    }
    sym::Expr total = 0;
    for (const Value node : nodes) {
      sym::Expr times = node.op() == Op::Reduce || (node.op() >= Op::Add && node.has_reads())
                            ? points(node.free_indices())
                            : 0;
      for (size_t k = 0; node.op() == Op::Reduce && k < node.reduction().ranges.size(); ++k)
        times = times * lengths_.at(node.reduction().ranges[k].index);
      total = total + times;
    }
    return total;
  }

 private:
  std::map<sym::Expr, sym::Expr> lengths_;
};

Work work_of(const plan::Plan& plan, const plan::Kernel& kernel) {
  OperationCounter counter;
  std::vector<sym::Expr> indices;
  const auto add = [&](sym::Expr index, sym::Expr length) {
    counter.add_range(index, length);
    indices.push_back(index);
  };
  for (const plan::Axis& axis : kernel.axes) add(axis.index, axis.extent);
  for (const tensor::Scan::Axis& axis : kernel.steps) add(axis.index, axis.extent);
  for (const tensor::Range& range : kernel.inner) add(range.index, length_of(range));
  Work work{.operations = counter.count(plan::values_of(kernel.outputs))};

  // A gather or an update may touch less than its whole tensor.
  const auto bytes_touched = [&](tensor::TensorId id, bool is_partial, std::span<const sym::Expr> used) {
    const tensor::Tensor& tensor = plan.function.tensors[id];
    const sym::Expr cells = sym::product(tensor.shape);
    return (is_partial ? sym::min(cells, counter.points(used)) : cells) * bytes_of(tensor.type);
  };
  std::set<tensor::TensorId> seen;
  for (const plan::Output& output : kernel.outputs) {
    seen.insert(output.tensor);
    if (output.is_stored)
      work.bytes = work.bytes + bytes_touched(output.tensor, output.base.has_value(), indices);
    if (output.combine != tensor::Update::Combine::Overwrite)
      work.operations = work.operations + counter.points(indices);
  }
  for (const Value read : plan::reads_of(kernel)) {
    if (!seen.insert(read.id()).second ||
        plan.buffers[plan.buffer_of[read.id()]].kind == plan::Buffer::Kind::Scalar)
      continue;
    const bool is_partial = std::ranges::any_of(
        read.subscripts(), [](Value v) { return !v.as_index() || v.free_indices().empty(); });
    work.bytes = work.bytes + bytes_touched(read.id(), is_partial, read.free_indices());
  }
  return work;
}

Work work_of(const plan::Plan& plan, const std::vector<plan::Step>& steps) {
  Work total;
  for (const plan::Step& step : steps) {
    const auto* kernel = std::get_if<plan::Kernel>(&step);
    const auto* loop = std::get_if<plan::Loop>(&step);
    const Work work = kernel != nullptr ? work_of(plan, *kernel)
                      : loop != nullptr ? work_of(plan, loop->body)
                                        : Work{};
    const sym::Expr rounds = loop != nullptr ? length_of(loop->range) : 1;
    total = {total.bytes + rounds * work.bytes, total.operations + rounds * work.operations};
  }
  return total;
}

std::string conditions_of(const loops::Program& program, const loops::Variant& variant) {
  std::vector<std::string> parts;
  for (const Value condition : variant.conditions)
    parts.push_back(tensor::to_string(condition, program.plan.function));
  if (!variant.contiguous.empty())
    parts.emplace_back(variant.aligned.empty() ? "contiguous" : "contiguous and aligned");
  if (variant.compute_capability != 0) parts.push_back(fmt::format("sm_{}", variant.compute_capability));
  return parts.empty() ? "otherwise" : fmt::format("if {}", fmt::join(parts, ", "));
}

void write_schedules(Writer& out, const loops::Steps& steps) {
  for (const loops::Step& step : steps) {
    if (const auto* launch = std::get_if<loops::Launch>(&step)) out.line("  {}", launch->kernel.schedule);
    if (const auto* loop = std::get_if<loops::Loop>(&step)) write_schedules(out, loop->body);
  }
}

// The plan's steps and the program's correspond one to one.
void write_steps(Writer& out, const loops::Program& program, const std::vector<plan::Step>& planned,
                 const loops::Steps& lowered, int& number) {
  const tensor::Function& function = program.plan.function;
  for (size_t k = 0; k < planned.size(); ++k) {
    if (const auto* loop = std::get_if<plan::Loop>(&planned[k])) {
      out.open("{} {{", loop->flag ? "while the test in memory holds"
                                   : fmt::format("for {} in {}..{}", loop->range.index.name(),
                                                 to_string(loop->range.begin, function),
                                                 to_string(loop->range.end, function)));
      write_steps(out, program, loop->body, std::get<loops::Loop>(lowered[k]).body, number);
      out.close();
    } else if (const auto* swap = std::get_if<plan::Swap>(&planned[k])) {
      out.line("swap the two buffers of {}", program.buffers[swap->second].name);
    } else {
      const auto& kernel = std::get<plan::Kernel>(planned[k]);
      const Work work = work_of(program.plan, kernel);
      out.open("kernel {}: {}", ++number, name_of(kernel.family));
      for (const tensor::Origin& origin : kernel.statements)
        out.line("{:>4} | {}", origin.location.line, origin.text);
      out.line("bytes: {}\noperations: {}", sym::to_string(work.bytes), sym::to_string(work.operations));
      for (const std::string& reason : kernel.reasons) out.line("not {}", reason);
      const std::vector<loops::Variant>& variants = std::get<loops::Choice>(lowered[k]).variants;
      for (const loops::Variant& variant : variants) {
        out.line("{}:", variants.size() == 1 ? "schedule" : conditions_of(program, variant));
        write_schedules(out, variant.steps);
        if (variant.steps.empty()) out.line("  done in another kernel's launch");
      }
      out.close("");
    }
  }
}

std::string code_of(const loops::Program& program, const loops::Steps& steps) {
  Writer out;
  for_each_launch(steps, [&](const loops::Launch& launch) {
    if (!out.text().empty()) out.line("");
    write_kernel(out, program, launch.kernel, cpp_name(launch.kernel.name));
  });
  return out.text();
}

void add_reports(std::vector<KernelReport>& reports, const loops::Program& program,
                 const std::vector<plan::Step>& planned, const loops::Steps& lowered) {
  for (size_t k = 0; k < planned.size(); ++k) {
    if (const auto* loop = std::get_if<plan::Loop>(&planned[k]))
      add_reports(reports, program, loop->body, std::get<loops::Loop>(lowered[k]).body);
    const auto* kernel = std::get_if<plan::Kernel>(&planned[k]);
    if (kernel == nullptr) continue;
    const auto& choice = std::get<loops::Choice>(lowered[k]);
    const Work work = work_of(program.plan, *kernel);
    KernelReport report{.name = choice.name, .family = kernel->family, .statements = kernel->statements};
    report.work =
        fmt::format("bytes: {}\noperations: {}", sym::to_string(work.bytes), sym::to_string(work.operations));
    for (const plan::Output& output : kernel->outputs) report.writes.push_back(output.tensor);
    for (const loops::Variant& variant : choice.variants) {
      report.variants.push_back({choice.variants.size() == 1 ? "always" : conditions_of(program, variant),
                                 variant.steps.empty() ? "// Done in another kernel's launch.\n"
                                                       : code_of(program, variant.steps)});
    }
    reports.push_back(std::move(report));
  }
}

// The source's locals, and the compiler's own where they take memory.
std::vector<plan::Local> shown_locals(const plan::Plan& plan) {
  std::vector<plan::Local> locals = plan.locals;
  std::erase_if(locals, [&](const plan::Local& local) {
    if (!local.is_stored) return !plan.function.tensors[local.tensor].is_named;
    return plan.buffers[plan.buffer_of[local.tensor]].kind != plan::Buffer::Kind::Scratch;
  });
  return locals;
}

void write_order(Writer& out, const std::string& title, const optimize::Order& order) {
  if (order.sums.empty()) return;
  out.open("{} of contractions:", title);
  sym::Expr total = 0;
  for (const optimize::Order::Sum& sum : order.sums) {
    const sym::Expr operations =
        (sum.multiplications + 1) * sym::product(sum.cells) * sym::product(sum.terms);
    out.line("{}: {}", sum.text, sym::to_string(operations));
    total = total + operations;
  }
  out.line("operations: {}", sym::to_string(total));
  out.close("");
}

void write_plan(Writer& out, const loops::Program& program) {
  const std::vector<plan::Local> locals = shown_locals(program.plan);
  if (!locals.empty()) {
    out.open("locals, with each size taken as 1024:");
    for (const plan::Local& local : locals) {
      out.line("{}: {}; a cell is read {:.4g} {}; {}", local.name, local.is_stored ? "stored" : "virtual",
               local.reads_per_cell, local.reads_per_cell == 1 ? "time" : "times", local.reason);
    }
    out.close("");
  }
  int number = 0;
  write_steps(out, program, program.plan.steps, program.steps, number);
}

}  // namespace

Summary summary(const loops::Program& program) {
  const Work work = work_of(program.plan, program.plan.steps);
  Summary summary{
      .kernels = loops::count_launches(program.steps), .bytes = work.bytes, .operations = work.operations};
  const plan::Plan& plan = program.plan;
  for (size_t id = 0; id < plan.buffer_of.size(); ++id) {
    const int buffer = plan.buffer_of[id];
    if (buffer < 0 || buffer >= std::ssize(plan.buffers) ||
        plan.buffers[buffer].kind != plan::Buffer::Kind::Scratch)
      continue;
    if (std::ranges::count(summary.stored, plan.function.tensors[id].name) == 0)
      summary.stored.push_back(plan.function.tensors[id].name);
  }
  return summary;
}

std::vector<KernelReport> kernel_reports(const loops::Program& program) {
  std::vector<KernelReport> reports;
  add_reports(reports, program, program.plan.steps, program.steps);
  return reports;
}

std::string explain_plan(const loops::Program& program) {
  Writer out;
  out.line("{}\non {}\n\n", program.plan.function.signature, name_of(program.target));
  const std::vector<const loops::Program*> orders = loops::orders_of(program);
  if (orders.size() > 1)
    out.line("a call takes the one of {} orders that has the least work\n\n", orders.size());
  for (int number = 0; const loops::Program* order : orders) {
    write_order(out, orders.size() == 1 ? "order" : fmt::format("order {}", ++number), order->order);
    write_plan(out, *order);
  }
  return out.text();
}

// The printers decide nothing, so their text is Loop IR's plainest form.
std::string explain_loops(const loops::Program& program) {
  Source source;
  write_export(source, program);
  return source.kernels.text().substr(source.kernels.text().empty() ? 0 : 1) + source.functions.text();
}

}  // namespace tdslc::emit
