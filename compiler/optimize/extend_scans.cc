#include <algorithm>

#include "compiler/optimize/cost.h"
#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

constexpr double kFewestLanes = 256;
constexpr double kMostCost = 32;  // the steps wait for it

// The definition under the scan's indices, if it reads the scan's tensors at its own cell alone.
std::optional<Definition> as_member(const Function& function, const Scan& scan,
                                    const Definition& definition) {
  const Definition& first = scan.definitions.front();
  const std::vector<sym::Expr>& shape = function.tensors[first.tensor].shape;
  double lanes = typical(shape);
  for (const Scan::Axis& axis : scan.axes) lanes /= typical(axis.extent);
  if (function.tensors[definition.tensor].shape != shape || lanes < kFewestLanes ||
      definition.value.has_reductions() || cost_of(definition.value) > kMostCost) {
    return std::nullopt;
  }
  sym::Substitution shared;
  for (size_t axis = 0; axis < shape.size(); ++axis) shared[definition.indices[axis]] = first.indices[axis];
  const Definition member{definition.tensor, first.indices, substitute(definition.value, shared),
                          definition.origin};
  for (const Value read : reads_in(member.value)) {
    const auto source = std::ranges::find(scan.definitions, read.id(), &Definition::tensor);
    if (source == scan.definitions.end()) continue;
    if (function.tensors[read.id()].storage == Storage::Stored ||
        read != function.read(read.id(), source->indices))
      return std::nullopt;
  }
  return member;
}

}  // namespace

void extend_scans(Function& function) {
  // A scan cannot write in place, as the new version of an inout or of a loop's state may want to.
  std::set<TensorId> updated;
  for (const Parameter& parameter : function.parameters) updated.insert(parameter.updated);
  Body& body = function.body;
  Body rewritten;
  std::map<TensorId, size_t> place_of;
  for (Statement& statement : body) {
    std::optional<size_t> latest;
    for (const TensorId input : inputs_of(statement)) {
      if (place_of.contains(input)) latest = std::max(latest.value_or(0), place_of.at(input));
    }
    const auto* definition = std::get_if<Definition>(&statement);
    const bool may_move = latest && definition != nullptr && !updated.contains(definition->tensor);
    Scan* scan = may_move ? std::get_if<Scan>(&rewritten[*latest]) : nullptr;
    if (const auto member = scan != nullptr ? as_member(function, *scan, *definition) : std::nullopt) {
      scan->definitions.push_back(*member);
      place_of[member->tensor] = *latest;
      continue;
    }
    for (const TensorId output : outputs_of(statement)) place_of[output] = rewritten.size();
    rewritten.push_back(std::move(statement));
  }
  body = std::move(rewritten);
}

}  // namespace tdslc::optimize
