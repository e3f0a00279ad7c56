#include "compiler/driver/survey.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "compiler/tensor/traverse.h"

namespace tdslc::driver {
namespace {

using tensor::Op;
using tensor::TensorId;
using tensor::Value;

// Stands for the length of a range that depends on data.
constexpr int64_t kUnknownLength = 16;

class Surveyor {
 public:
  Surveyor(const tensor::Function& function, const SizeValues& sizes) : function_(function), values_(sizes) {}

  Survey run() {
    statements(function_.body, 1);
    pass_subscripts_back();
    for (const TensorId tensor : read_) {
      if (rounded_.contains(tensor)) note_narrowing(function_.tensors[tensor].type);
    }
    return survey_;
  }

 private:
  void statements(const std::vector<tensor::Statement>& body, double rounds) {
    for (const tensor::Statement& statement : body)
      std::visit([&](const auto& each) { add(each, rounds); }, statement);
  }

  void add(const tensor::Definition& definition, double rounds) {
    double cells = rounds;
    for (size_t axis = 0; axis < definition.indices.size(); ++axis) {
      const int64_t extent = value_at(function_.tensors[definition.tensor].shape[axis], values_);
      values_[definition.indices[axis]] = extent / 2;
      cells *= static_cast<double>(extent);
    }
    assign(definition.tensor, definition.value, cells);
  }

  void add(const tensor::Update& update, double rounds) {
    const double points = enter(update.ranges);
    const bool accumulates = !update.is_injective && update.combine != tensor::Update::Combine::Overwrite;
    if (accumulates) survey_.longest_sum = std::max(survey_.longest_sum, points);
    sources_[update.tensor].insert(update.base);
    access(update.tensor, update.subscripts);
    walk(update.condition, rounds * points);
    assign(update.tensor, update.value, rounds * points);
  }

  void add(const tensor::Scan& scan, double rounds) {
    for (const tensor::Scan::Axis& axis : scan.axes) {
      survey_.longest_sum =
          std::max(survey_.longest_sum, static_cast<double>(value_at(axis.extent, values_)));
    }
    for (const tensor::Definition& definition : scan.definitions) add(definition, rounds);
  }

  void add(const tensor::Repeat& repeat, double rounds) {
    for (const tensor::Repeat::Carried& carried : repeat.carried) {
      sources_[carried.current] = sources_[carried.final] = {carried.initial, carried.next};
      read_.insert(carried.next);
    }
    const double count = enter({repeat.range});
    survey_.longest_sum = std::max(survey_.longest_sum, count);
    statements(repeat.body, rounds * count);
  }

  void assign(TensorId tensor, Value value, double points) {
    for (const Value read : tensor::reads_in(value)) sources_[tensor].insert(read.id());
    if (narrows(value)) rounded_.insert(tensor);
    if (value.op() == Op::Cast && is_integer(value.type()) && is_float(value[0].type())) {
      survey_.truncated.insert(function_.tensors[tensor].name);
    }
    walk(value, points);
  }

  static bool narrows(Value value) {
    return value.op() == Op::Cast && is_float(value.type()) && bytes_of(value.type()) == 2 &&
           value.has_reads();
  }

  void note_narrowing(Type type) {
    if (survey_.narrowest != Type::BF16) survey_.narrowest = type;
  }

  // The count of points. From here on each index stands at the middle of its range.
  double enter(const std::vector<tensor::Range>& ranges) {
    double points = 1;
    for (const tensor::Range& range : ranges) {
      const bool is_known = range.begin.as_index() && range.end.as_index();
      const int64_t begin = is_known ? value_at(range.begin.index(), values_) : 0;
      const int64_t end = is_known ? value_at(range.end.index(), values_) : kUnknownLength;
      values_[range.index] = begin / 2 + end / 2;
      if (!is_known) data_ranges_[range.index] = {range.begin, range.end};
      points *= std::max(0.0, static_cast<double>(end) - static_cast<double>(begin));
    }
    return points;
  }

  // Users come before their operands, so a node's count of evaluations is complete when it is reached.
  void walk(Value root, double points) {
    std::unordered_map<Value, double> evaluations = {{root, points}};
    const std::vector<Value> nodes = tensor::postorder(root);
    survey_.points += points;
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      double inside = evaluations[*node];
      if (node->op() == Op::Reduce) {
        const double terms = enter(node->reduction().ranges);
        survey_.longest_sum = std::max(survey_.longest_sum, terms);
        survey_.points += inside *= terms;
      } else {
        survey_.uses_f32 |= part_of(widened(node->type())) == Type::F32;
      }
      if (node->op() == Op::Read) {
        read_.insert(node->id());
        access(node->id(), node->subscripts());
      }
      if (*node != root && narrows(*node)) note_narrowing(node->type());
      if (node->op() == Op::Tf32) note_narrowing(Type::F16);
      for (const Value operand : node->operands())
        evaluations[operand] = std::max(evaluations[operand], inside);
    }
  }

  void access(TensorId tensor, std::span<const Value> subscripts) {
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
      const int64_t extent = value_at(function_.tensors[tensor].shape[axis], values_);
      limit(subscripts[axis], {extent - 1, false});
      for (const sym::Expr index : subscripts[axis].free_indices()) {
        if (!data_ranges_.contains(index) || subscripts[axis].has_reads()) continue;
        for (const Value end : data_ranges_[index]) limit(end, {extent, true});
      }
    }
  }

  // Marks the tensors whose values make up `value`, but not those that only subscript or guard them.
  void limit(Value value, Survey::Subscripts limits) {
    for (const Value node : tensor::postorder(value, [](Value each) { return each.op() != Op::Read; })) {
      if (node.op() == Op::Read) limit(node.id(), limits);
    }
  }

  bool limit(TensorId tensor, Survey::Subscripts limits) {
    Survey::Subscripts& known = survey_.subscripts[tensor];
    const bool changes = limits.highest < known.highest || (limits.ends_ranges && !known.ends_ranges);
    known = {std::min(known.highest, limits.highest), known.ends_ranges || limits.ends_ranges};
    return changes;
  }

  void pass_subscripts_back() {
    std::vector<TensorId> pending;
    for (const auto& [tensor, limits] : survey_.subscripts) pending.push_back(tensor);
    while (!pending.empty()) {
      const TensorId tensor = pending.back();
      pending.pop_back();
      for (const TensorId source : sources_[tensor]) {
        if (limit(source, survey_.subscripts[tensor])) pending.push_back(source);
      }
    }
  }

  const tensor::Function& function_;
  SizeValues values_;
  Survey survey_;
  std::map<TensorId, std::set<TensorId>> sources_;
  std::map<sym::Expr, std::vector<Value>> data_ranges_;
  std::set<TensorId> read_, rounded_;
};

}  // namespace

int64_t value_at(sym::Expr expr, const SizeValues& sizes) {
  return sym::evaluate(expr, [&](sym::Expr variable) {
    const auto found = sizes.find(variable);
    return found == sizes.end() ? 0 : found->second;
  });
}

Survey survey(const tensor::Function& function, const SizeValues& sizes) {
  return Surveyor(function, sizes).run();
}

}  // namespace tdslc::driver
