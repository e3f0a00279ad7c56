// A small reduction as the prologue of the next kernel's, over the same range: a norm before a product with a
// vector, or a softmax before a weighted sum. Every row works it out again, which costs less than a launch.
#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/loops/reduce_gpu.h"
#include "compiler/plan/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

constexpr int64_t kMostPoints = 1 << 22;  // of the second kernel: a few launches' time
constexpr int64_t kMostPrologueRows = 128;
constexpr int64_t kLongestColumn = 4096;

bool is_in(const plan::Plan& plan, TensorId tensor, int buffer) { return plan.buffer_of[tensor] == buffer; }

// Whether a step other than the reader needs what the buffer holds.
bool is_needed(const plan::Plan& plan, const std::vector<plan::Step>& steps, int buffer,
               const plan::Kernel& reader) {
  return std::ranges::any_of(steps, [&](const plan::Step& step) {
    if (const auto* swap = std::get_if<plan::Swap>(&step))
      return swap->first == buffer || swap->second == buffer;
    if (const auto* loop = std::get_if<plan::Loop>(&step))
      return (loop->flag && is_in(plan, *loop->flag, buffer)) || is_needed(plan, loop->body, buffer, reader);
    const auto& kernel = std::get<plan::Kernel>(step);
    return &kernel != &reader &&
           std::ranges::any_of(reads_of(kernel), [&](Value read) { return is_in(plan, read.id(), buffer); });
  });
}

bool can_leave_out(const plan::Plan& plan, const plan::Output& output, const plan::Kernel& reader) {
  const int buffer = plan.buffer_of[output.tensor];
  return !output.base && output.condition.is(1) && std::ranges::count(plan.buffer_of, buffer) == 1 &&
         plan.buffers[buffer].kind == Buffer::Kind::Scratch &&
         plan.function.tensors[output.tensor].storage != Storage::Stored &&
         !is_needed(plan, plan.steps, buffer, reader);
}

// The plan lets the second kernel write where the first has finished reading.
bool overwrites_inputs(const plan::Plan& plan, const plan::Kernel& first, const plan::Kernel& second) {
  for (const Value read : reads_of(first)) {
    for (const plan::Output& output : second.outputs) {
      if (plan.buffer_of[read.id()] < 0) continue;
      const plan::Buffer& from = plan.buffers[plan.buffer_of[read.id()]];
      const plan::Buffer& to = plan.buffers[plan.buffer_of[output.tensor]];
      if (from.kind == to.kind && from.position == to.position) return true;
    }
  }
  return false;
}

// The first kernel's indices, as the second's reads give them. Those must all be of one row, and of the cell
// that the sweep is at.
std::optional<sym::Substitution> indices_at_reads(const plan::Kernel& first, const plan::Kernel& second) {
  const sym::Expr along = second.inner[0].index;
  sym::Substitution found = {{first.inner[0].index, along}};
  bool is_read = false;
  for (const Value read : reads_of(second)) {
    const auto output = std::ranges::find(first.outputs, read.id(), &plan::Output::tensor);
    if (output == first.outputs.end()) continue;
    is_read = true;
    if (!read.guard().is(1)) return std::nullopt;
    for (size_t axis = 0; axis < output->subscripts.size(); ++axis) {
      const auto written = output->subscripts[axis].as_index();
      const auto subscript = read.subscripts()[axis].as_index();
      if (!written || !subscript) return std::nullopt;
      if (written->constant() && *written == *subscript) continue;
      const bool is_of_row = std::ranges::count(first.axes, *written, &plan::Axis::index) > 0;
      if (is_of_row ? subscript->uses(along) : *written != first.inner[0].index) return std::nullopt;
      if (found.emplace(*written, *subscript).first->second != *subscript) return std::nullopt;
    }
  }
  return is_read && found.size() == first.axes.size() + 1 ? std::optional(found) : std::nullopt;
}

// The second kernel, with the first's reductions before its own.
plan::Kernel fused(const plan::Kernel& first, const plan::Kernel& second, const sym::Substitution& indices,
                   const sym::Facts& facts) {
  Values reductions;
  Replacements placeholders, states;
  const auto add_reductions = [&](const plan::Kernel& kernel, const auto& moved) {
    for (const plan::Pass& pass : kernel.passes) {
      for (const Value node : pass.reductions) {
        Reduction reduction = node.reduction();
        reduction.ranges = second.inner;
        for (Value& term : reduction.terms) term = moved(term);
        const Value added = reduce(reduction);
        if (std::ranges::count(reductions, added) == 0) reductions.push_back(added);
        for (int k = 0; k < std::ssize(reduction.terms); ++k) {
          const Value placeholder =
              new_placeholder(reduction.terms[k].type(), static_cast<int>(states.size()));
          placeholders[state(node, k)] = placeholder;
          states[placeholder] = state(added, k);
        }
      }
    }
  };
  const auto from_first = [&](Value value) {
    return tensor::replace(substitute(tensor::replace(value, placeholders), indices), states);
  };
  add_reductions(first, from_first);

  Replacements forwarded;
  for (const Value read : reads_of(second)) {
    const auto output = std::ranges::find(first.outputs, read.id(), &plan::Output::tensor);
    if (output != first.outputs.end()) forwarded[read] = from_first(output->value);
  }
  placeholders.clear();
  const auto from_second = [&](Value value) {
    return tensor::replace(tensor::replace(tensor::replace(value, placeholders), forwarded), states);
  };
  add_reductions(second, from_second);

  plan::Kernel both = second;
  for (plan::Output& output : both.outputs) {
    for (Value* value : values_of(output)) *value = from_second(*value);
  }
  both.passes = plan::passes_of(reductions, facts);
  return both;
}

bool is_plain(const plan::Kernel& kernel) {
  if (kernel.family != plan::Family::Reduce || kernel.inner.size() != 1) return false;
  const Range& range = kernel.inner[0];
  const auto has_indices = [](const plan::Axis& axis) { return axis.extent.uses_indices(); };
  return range.begin.is(0) && range.end.as_index() && !range.end.index().uses_indices() &&
         std::ranges::none_of(kernel.axes, has_indices) &&
         std::ranges::none_of(postorder(values_of(kernel.outputs)),
                              [](Value node) { return node.op() == Op::Checked; });
}

}  // namespace

void lower_as_prologue(ChoiceBuilder& choice, const plan::Kernel& first, const plan::Kernel& second) {
  const plan::Plan& plan = choice.program().plan;
  if (!choice.is_cuda() || !is_plain(first) || !is_plain(second) || !first.runs_along_inner ||
      first.inner[0].end != second.inner[0].end || first.axes.size() >= second.axes.size() ||
      std::ranges::any_of(second.outputs, &plan::Output::spans_inner)) {
    return;
  }
  const std::optional<sym::Substitution> indices = indices_at_reads(first, second);
  const auto is_spare = [&](const plan::Output& output) { return can_leave_out(plan, output, second); };
  if (!indices || !std::ranges::all_of(first.outputs, is_spare) || overwrites_inputs(plan, first, second))
    return;

  choice.add(ChoiceBuilder::Strides::Contiguous, [&](VariantBuilder& variant) {
    const sym::Expr length = second.inner[0].end.index();
    variant.assume_at_most(count_points(first.axes), kMostPrologueRows);
    variant.assume_at_most(count_points(second.axes) * length, kMostPoints);
    if (!second.runs_along_inner) variant.assume_at_most(length, kLongestColumn);
    variant.cover(second);
    const Rows rows = rows_of(variant, fused(first, second, *indices, variant.facts()));
    gpu::launch_small(variant, rows, second.runs_along_inner, "and_next");
  });
}

}  // namespace tdslc::loops
