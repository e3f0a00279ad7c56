#include "compiler/plan/group.h"

#include <algorithm>

#include "compiler/plan/families.h"
#include "compiler/plan/split_axes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

Output output_of(const Definition& definition) {
  Output output{.tensor = definition.tensor, .value = definition.value};
  for (const sym::Expr own : definition.indices) output.subscripts.push_back(index(own));
  return output;
}

// Whether a reduction's ranges form a box, whatever its corners depend on outside.
bool is_box(const Reduction& reduction) {
  return reduction.guard.is(1) && std::ranges::none_of(reduction.ranges, [&](const Range& range) {
           return std::ranges::any_of(reduction.ranges, [&](const Range& other) {
             return range.begin.uses(other.index) || range.end.uses(other.index);
           });
         });
}

void substitute_in(Kernel& kernel, const sym::Substitution& with) {
  for (Output& output : kernel.outputs) {
    for (Value* value : values_of(output)) *value = substitute(*value, with);
  }
  for (Range& range : kernel.inner) {
    range.begin = substitute(range.begin, with);
    range.end = substitute(range.end, with);
  }
}

void add_statement(Kernel& kernel, const Origin& origin) {
  if (std::ranges::count(kernel.statements, origin.text, &Origin::text) == 0)
    kernel.statements.push_back(origin);
}

}  // namespace

Kernel kernel_of(const Update& update, const sym::Facts& facts) {
  Kernel kernel{.family = update.is_injective ? Family::Plain : Family::Scatter,
                .outputs = {{.tensor = update.tensor,
                             .subscripts = update.subscripts,
                             .value = update.value,
                             .condition = update.condition,
                             .base = update.base,
                             .combine = update.combine}},
                .statements = {update.origin}};
  sym::Substitution from_zero;
  for (const Range& range : update.ranges) {
    const auto depends = [&](Value end) {
      return !end.as_index() ||
             std::ranges::any_of(kernel.axes, [&](const Axis& axis) { return end.uses(axis.index); });
    };
    if (!kernel.inner.empty() || depends(range.begin) || depends(range.end)) {
      kernel.inner.push_back(range);
      continue;
    }
    const sym::Expr length = range.end.index() - range.begin.index();
    kernel.axes.push_back({range.index, facts.proves_nonnegative(length) ? length : sym::max(length, 0)});
    from_zero[range.index] = range.index + range.begin.index();
  }
  substitute_in(kernel, from_zero);
  return kernel;
}

Kernel kernel_of(const Function& function, const Scan& scan,
                 const std::function<bool(TensorId)>& is_read_later) {
  Kernel kernel{.family = Family::Scan, .steps = scan.axes};
  const Definition& first = scan.definitions.front();
  for (size_t axis = 0; axis < first.indices.size(); ++axis) {
    if (std::ranges::count(scan.axes, first.indices[axis], &Scan::Axis::index) > 0) continue;
    kernel.axes.push_back({first.indices[axis], function.tensors[first.tensor].shape[axis]});
  }
  for (const Definition& definition : scan.definitions) {
    kernel.outputs.push_back(output_of(definition));
    kernel.outputs.back().is_stored = is_read_later(definition.tensor);
    add_statement(kernel, definition.origin);
  }
  for (const Value read : reads_of(kernel)) {
    if (classify_scan_read(kernel, read) != ScanRead::EarlierStep) continue;
    std::ranges::find(kernel.outputs, read.id(), &Output::tensor)->is_stored = true;
  }
  return kernel;
}

std::optional<Group> group_of(const Function& function, const Statement& statement) {
  if (const auto* update = std::get_if<Update>(&statement)) {
    const Kernel kernel = kernel_of(*update, function.entry_facts());
    if (!update->is_injective || !kernel.inner.empty()) return std::nullopt;
    return Group{.axes = kernel.axes,
                 .members = {{.output = kernel.outputs.front(), .origin = update->origin}}};
  }
  const auto* definition = std::get_if<Definition>(&statement);
  if (definition == nullptr) return std::nullopt;

  Group group{.members = {{.output = output_of(*definition), .origin = definition->origin}}};
  for (size_t axis = 0; axis < definition->indices.size(); ++axis) {
    group.axes.push_back({definition->indices[axis], function.tensors[definition->tensor].shape[axis]});
  }
  if (definition->value.op() == Op::State && is_box(definition->value[0].reduction())) {
    group.inner = definition->value[0].reduction().ranges;
    group.members.front().is_reduction = true;
  }
  return group;
}

Kernel kernel_of(const Function& function, const Group& joined,
                 const std::function<bool(TensorId)>& is_stored) {
  const Group group = with_split_axes(function, joined);
  // An axis of one point is no axis.
  Kernel kernel{.inner = group.inner};
  sym::Substitution single;
  for (const Axis& axis : group.axes) {
    if (axis.extent == 1) {
      single[axis.index] = 0;
    } else {
      kernel.axes.push_back(axis);
    }
  }

  std::map<TensorId, Value> value_of;
  std::vector<Value> reductions;
  const auto inline_member = [&](Value node) {
    return node.op() == Op::Read && value_of.contains(node.id()) ? value_of.at(node.id()) : node;
  };
  for (const Group::Member& member : group.members) {
    Output output = member.output;
    for (Value* value : values_of(output))
      *value = rewrite(substitute(*value, single), inline_member, &Value::has_reads);
    if (output.value.op() != Op::Read) output.value.suggest_name(function.tensors[output.tensor].name);
    value_of[output.tensor] = output.value;
    if (member.is_reduction && output.value.op() != Op::State) {
      kernel.inner.clear();  // its range has turned out to be empty
    } else if (member.is_reduction && std::ranges::count(reductions, output.value[0]) == 0) {
      reductions.push_back(output.value[0]);
    }
    if (is_stored(output.tensor)) kernel.outputs.push_back(std::move(output));
    add_statement(kernel, member.origin);
  }
  if (!reductions.empty()) kernel.inner = reductions.front().reduction().ranges;
  choose_family(function, reductions, kernel);
  if (kernel.chain) {
    for (const Group::Member& member : group.members) kernel.chain->members.push_back(member.output.tensor);
  }
  return kernel;
}

}  // namespace tdslc::plan
