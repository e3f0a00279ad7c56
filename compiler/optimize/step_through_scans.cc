#include <algorithm>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

// The places, among a definition's axes, of those that the scan does not run along.
std::vector<size_t> lane_axes(const Scan& scan, const Definition& definition) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < definition.indices.size(); ++axis) {
    if (std::ranges::count(scan.axes, definition.indices[axis], &Scan::Axis::index) == 0)
      axes.push_back(axis);
  }
  return axes;
}

// The scan with one set of lane indices, if no lane reads another's cells.
std::optional<Scan> with_shared_lanes(const Function& function, Scan scan, const sym::Facts& facts) {
  const Definition first = scan.definitions.front();
  const std::vector<size_t> lanes = lane_axes(scan, first);
  std::map<TensorId, std::vector<size_t>> lanes_of;
  for (Definition& definition : scan.definitions) {
    const std::vector<size_t> own = lanes_of[definition.tensor] = lane_axes(scan, definition);
    if (own.size() != lanes.size()) return std::nullopt;
    sym::Substitution shared;
    for (size_t k = 0; k < own.size(); ++k) {
      if (!facts.proves_equal(function.tensors[definition.tensor].shape[own[k]],
                              function.tensors[first.tensor].shape[lanes[k]])) {
        return std::nullopt;
      }
      shared[definition.indices[own[k]]] = first.indices[lanes[k]];
      definition.indices[own[k]] = first.indices[lanes[k]];
    }
    definition.value = substitute(definition.value, shared);
  }
  for (const Definition& definition : scan.definitions) {
    // With no lanes, all the parallel work is inside a step.
    if (lanes.empty() && scan.axes.size() == 1 && definition.value.has_reductions()) return std::nullopt;
    for (const Value node : reads_in(definition.value)) {
      if (!lanes_of.contains(node.id())) continue;
      for (size_t k = 0; k < lanes.size(); ++k) {
        if (node.subscripts()[lanes_of[node.id()][k]] != index(first.indices[lanes[k]])) return std::nullopt;
      }
    }
  }
  return scan;
}

class Stepper {
 public:
  Stepper(Function& function, const Scan& scan) : function_(function), scan_(scan) {}

  void append_to(Body& body) {
    Versions empty;
    Versions complete;
    for (const Definition& definition : scan_.definitions) {
      const TensorId zeros = add_version(function_, definition.tensor);
      body.emplace_back(Definition{zeros, new_indices(definition.indices.size()),
                                   number(definition.value.type(), 0), definition.origin});
      empty[definition.tensor] = zeros;
      complete[definition.tensor] = definition.tensor;
    }
    body.emplace_back(loop(0, empty, complete));
  }

 private:
  using Versions = std::map<TensorId, TensorId>;  // from the scan's own tensors

  Versions new_versions() {
    Versions versions;
    for (const Definition& member : scan_.definitions)
      versions[member.tensor] = add_version(function_, member.tensor);
    return versions;
  }

  Repeat loop(size_t depth, const Versions& before, const Versions& after) {
    const Scan::Axis& axis = scan_.axes[depth];
    const sym::Expr round = sym::Expr::new_index(axis.index.name());
    position_[axis.index] = axis.reverse ? axis.extent - 1 - round : round;
    Repeat repeat{
        .range = {round, index(0), index(axis.extent)}, .condition = boolean(true), .origin = scan_.origin};
    const Versions current = new_versions();
    const Versions next = new_versions();
    for (const auto& [tensor, initial] : before) {
      repeat.carried.push_back({initial, current.at(tensor), next.at(tensor), after.at(tensor)});
    }
    if (depth + 1 < scan_.axes.size()) {
      repeat.body.emplace_back(loop(depth + 1, current, next));
      return repeat;
    }
    Versions latest = current;
    for (const Definition& definition : scan_.definitions) {
      repeat.body.emplace_back(step(definition, latest, next.at(definition.tensor)));
      latest[definition.tensor] = next.at(definition.tensor);
    }
    return repeat;
  }

  Update step(const Definition& definition, const Versions& latest, TensorId updated) const {
    Update update{.tensor = updated,
                  .base = latest.at(definition.tensor),
                  .value = redirect(substitute(definition.value, position_), latest),
                  .condition = boolean(true),
                  .is_injective = true,
                  .origin = definition.origin};
    for (const sym::Expr own : definition.indices)
      update.subscripts.push_back(index(sym::substitute(own, position_)));
    for (const size_t axis : lane_axes(scan_, definition)) {
      update.ranges.push_back(
          {definition.indices[axis], index(0), index(function_.tensors[updated].shape[axis])});
    }
    return update;
  }

  Function& function_;
  const Scan& scan_;
  sym::Substitution position_;
};

}  // namespace

void step_through_scans(Function& function) {
  for_each_body(function, [&](Body& body, const sym::Facts& facts) {
    Body rewritten;
    for (Statement& statement : body) {
      const auto* scan = std::get_if<Scan>(&statement);
      if (scan == nullptr) {
        rewritten.push_back(std::move(statement));
      } else if (auto shared = with_shared_lanes(function, *scan, facts)) {
        rewritten.emplace_back(std::move(*shared));
      } else {
        Stepper(function, *scan).append_to(rewritten);
      }
    }
    body = std::move(rewritten);
  });
}

}  // namespace tdslc::optimize
