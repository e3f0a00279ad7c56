#include "compiler/gradient/parts.h"

#include <algorithm>
#include <utility>

#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

// Through any other read, the value would have more cells than the tensors that it is made from.
bool is_plain(Value read) {
  return std::ranges::all_of(read.subscripts(), [](Value subscript) {
    return subscript.free_indices().empty() || subscript.as_index().value_or(0).is_variable();
  });
}

bool is_worth_holding(Value operand, Value parent) {
  // A product stays whole, so that the optimizer can choose the order of its contractions.
  if (operand.op() == Op::Mul && parent.op() == Op::Mul) return false;
  if (operand.free_indices().size() == parent.free_indices().size()) return false;
  if (!is_float(operand.type()) || !operand.has_reads()) return false;
  while (operand.op() == Op::Cast) operand = operand[0];
  return operand.op() != Op::Read && std::ranges::all_of(reads_in(operand), is_plain);
}

// A guard only saves work where the ranges are known without it: each read has its own.
Reduction without_needless_guard(Reduction reduction) {
  const auto is_symbolic = [](const Range& range) { return range.begin.as_index() && range.end.as_index(); };
  if (std::ranges::all_of(reduction.ranges, is_symbolic)) reduction.guard = boolean(true);
  return reduction;
}

class Cutter {
 public:
  Cutter(Writer& writer, TensorId tensor, Scan* scan = nullptr)
      : writer_(writer), name_(writer.function.tensors[tensor].name), scan_(scan) {}

  Value cut(Value root, const Loops& loops, bool is_definition) {
    std::unordered_map<Value, Value> results;
    for (const Value node : postorder(root, [](Value each) { return each.op() != Op::State; })) {
      if (node.op() == Op::State) {
        if (held_.contains(node)) {
          results[node] = held_.at(node);
          continue;
        }
        const Value whole = cut_terms(node, loops);
        const bool stays =
            is_definition && node == root && loops_used_by(whole, loops).size() == loops.size();
        results[node] = held_[node] = stays ? whole : hold(node[0].reduction().reducer.name, whole, loops);
        continue;
      }
      std::vector<Value> operands;
      for (const Value operand : node.operands()) {
        Value& result = results.at(operand);
        if (scan_ == nullptr && is_float(node.type()) && is_worth_holding(result, node))
          result = hold("part", result, loops);
        operands.push_back(result);
      }
      results[node] = with_operands(node, std::move(operands));
    }
    return results.at(root);
  }

 private:
  Value cut_terms(Value node, Loops loops) {
    Reduction reduction = without_needless_guard(node[0].reduction());
    sym::Substitution own;
    reduction.ranges = renamed(reduction.ranges, own);
    loops.insert(loops.end(), reduction.ranges.begin(), reduction.ranges.end());
    for (Value& term : reduction.terms) term = cut(substitute(term, own), loops, false);
    return state(reduce(std::move(reduction)), node.id());
  }

  Value hold(const std::string& role, Value value, const Loops& loops) {
    // Conditions on indices must stay visible, since bounds are proved from them.
    if (!is_float(value.type()) || !value.has_reads()) return value;
    const std::string name = name_ + "_" + role;
    if (scan_ == nullptr) return writer_.hold(name, value, loops);

    Loops axes = loops;
    std::erase_if(axes, [&](const Range& loop) {
      return !value.uses(loop.index) && std::ranges::count(scan_->axes, loop.index, &Scan::Axis::index) == 0;
    });
    if (!Writer::is_box(axes) || value.has_checks()) return value;
    Definition member = writer_.definition(name, axes, value);
    member.value = value;
    for (size_t axis = 0; axis < axes.size(); ++axis) member.indices[axis] = axes[axis].index;
    scan_->definitions.push_back(member);
    return read(member.tensor, value.type(), indices_of(axes));
  }

  Writer& writer_;
  std::string name_;
  Scan* scan_;                             // takes the parts of its own definitions
  std::unordered_map<Value, Value> held_;  // by reduction: `logsumexp` has its maximum in two scopes
};

}  // namespace

void write_in_parts(Writer& writer, Statement statement) {
  const Function& function = writer.function;
  if (auto* definition = std::get_if<Definition>(&statement)) {
    writer.origin = definition->origin;
    // Storing a part of a virtual local would take as much memory as storing it.
    if (function.tensors[definition->tensor].storage != Storage::Virtual) {
      definition->value =
          Cutter(writer, definition->tensor).cut(definition->value, loops_of(function, *definition), true);
    }
  } else if (auto* update = std::get_if<Update>(&statement)) {
    writer.origin = update->origin;
    update->value = Cutter(writer, update->tensor).cut(update->value, update->ranges, false);
  } else if (auto* scan = std::get_if<Scan>(&statement)) {
    for (Definition member : std::exchange(scan->definitions, {})) {
      writer.origin = member.origin;
      member.value = Cutter(writer, member.tensor, scan).cut(member.value, loops_of(function, member), true);
      scan->definitions.push_back(std::move(member));
    }
  }
  writer.statements.push_back(std::move(statement));
}

}  // namespace tdslc::gradient
