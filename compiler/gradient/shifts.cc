#include "compiler/gradient/shifts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "compiler/gradient/slopes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

// What becomes of a value when each cell of the shift grows by a small amount of its own, `e`.
struct Response {
  enum class Kind : uint8_t {
    None,
    Added,   // value + rate * e
    Scaled,  // value * exp(rate * e)
    Unknown
  };
  Kind kind = Kind::None;
  double rate = 0;
  std::vector<Value> amount;  // says which `e`: the cell's subscripts, then any factors that are no constants

  bool operator==(const Response& other) const = default;
  Response as(Kind from, Kind to, double factor) const {
    return kind == from ? Response{to, rate * factor, amount} : Response{Kind::Unknown};
  }
};
using enum Response::Kind;

// `a + sign * b`, among responses of one kind.
Response combined(Response::Kind kind, const Response& a, double sign, const Response& b) {
  if (b.kind == None) return a.as(kind, kind, 1);
  if (a.kind == None) return b.as(kind, kind, sign);
  if (a.kind != kind || b.kind != kind || a.amount != b.amount) return {Unknown};
  const double rate = a.rate + sign * b.rate;
  return rate == 0 ? Response() : Response{kind, rate, a.amount};
}

Response multiplied(Response added, Value factor) {
  if (factor.is_constant()) return added.as(Added, Added, factor.number().real());
  added.amount.push_back(factor);
  return added;
}

// Whether a value that does not respond could be said to respond in that way.
bool absorbs(Value value, const Response& response) {
  if (!value.is_constant()) return false;
  return response.kind == Scaled ? value.is(0) : std::isinf(value.number().real());
}

bool is_extreme(Value value) {
  if (value.op() != Op::State) return false;
  const Reducer::Kind kind = value[0].reduction().reducer.kind;
  return kind == Reducer::Kind::Max || kind == Reducer::Kind::Min;
}

// Follows the change of one tensor through the statements after it.
class Change {
 public:
  explicit Change(const Definition& shift) {
    Response response{Added, 1};
    for (const sym::Expr own : shift.indices) response.amount.push_back(index(own));
    tensors_[shift.tensor] = {&shift, response};
  }

  bool has_reached(TensorId tensor) const { return tensors_.contains(tensor); }

  // False if the response is unknown.
  bool follow(const Definition& definition) {
    for (const Value node : postorder(definition.value)) nodes_[node] = response_of(node);
    const Response& response = nodes_.at(definition.value);
    if (response.kind != None) tensors_[definition.tensor] = {&definition, response};
    return response.kind != Unknown;
  }

 private:
  Response of_read(Value read) const {
    if (!has_reached(read.id())) return {};
    auto [definition, response] = tensors_.at(read.id());
    std::map<sym::Expr, Value> cell;
    for (size_t axis = 0; axis < definition->indices.size(); ++axis)
      cell[definition->indices[axis]] = read.subscripts()[axis];
    for (Value& part : response.amount) part = substitute(part, cell);
    return response;
  }

  Response of_reduction(const Reduction& reduction) const {
    const Response& term = nodes_.at(reduction.terms[0]);
    const auto varies = [&](Value part) { return uses_any(part, reduction.ranges); };
    if (std::ranges::any_of(term.amount, varies)) return {Unknown};
    const Reducer::Kind kind = reduction.reducer.kind;
    if (kind == Reducer::Kind::Sum) return term.as(Scaled, Scaled, 1);
    return kind == Reducer::Kind::Max || kind == Reducer::Kind::Min ? term : Response{Unknown};
  }

  Response of_select(Value node) const {
    const Response& yes = nodes_.at(node[1]);
    const Response& no = nodes_.at(node[2]);
    const bool is_infinite = node[0].op() == Op::IsInf && node[0][0] == node[1];
    if (yes == no || is_infinite || absorbs(node[1], no)) return no;
    return absorbs(node[2], yes) ? yes : Response{Unknown};
  }

  Response of_product(Value node) const {
    const Response& a = nodes_.at(node[0]);
    const Response& b = nodes_.at(node[1]);
    const bool divides = node.op() == Op::Div;
    if (a.kind == Added && b.kind == None)
      return multiplied(a, divides ? constant_like(node, 1) / node[1] : node[1]);
    if (b.kind == Added && a.kind == None && !divides) return multiplied(b, node[0]);
    return combined(Scaled, a, divides ? -1 : 1, b);
  }

  Response response_of(Value node) const {
    if (node.op() == Op::Read) return of_read(node);
    const auto is_unmoved = [&](Value operand) { return nodes_.at(operand).kind == None; };
    if (std::ranges::all_of(moving_operands(node), is_unmoved)) return {};
    const Response& first = nodes_.at(node[0]);
    switch (node.op()) {
      case Op::State:
      case Op::Checked:
      case Op::Tf32:
        return first;
      case Op::Cast:
        return is_float(node.type()) ? first : Response{Unknown};
      case Op::Reduce:
        return of_reduction(node.reduction());
      case Op::Select:
        return of_select(node);
      case Op::Neg:
        return first.kind == Scaled ? first : first.as(Added, Added, -1);
      case Op::Add:
      case Op::Sub:
        if (first.kind == Scaled && first == nodes_.at(node[1])) return first;
        return combined(Added, first, node.op() == Op::Add ? 1 : -1, nodes_.at(node[1]));
      case Op::Mul:
      case Op::Div:
        return of_product(node);
      case Op::Exp:
      case Op::Exp2:
        return first.as(Added, Scaled, node.op() == Op::Exp ? 1 : std::numbers::ln2);
      case Op::Log:
      case Op::Log2:
        return first.as(Scaled, Added, node.op() == Op::Log ? 1 : std::numbers::log2e);
      default:
        return {Unknown};
    }
  }

  std::map<TensorId, std::pair<const Definition*, Response>> tensors_;
  std::unordered_map<Value, Response> nodes_;
};

struct Step {
  const Definition* definition = nullptr;  // null for any other statement
  std::vector<TensorId> inputs;
};

// The statements that a seeded result needs.
std::vector<Step> needed_steps(std::span<const Statement> statements, const std::vector<Seed>& seeds) {
  std::set<TensorId> needed;
  for (const Seed& seed : seeds) needed.insert(seed.result);
  const auto is_needed = [&](TensorId tensor) { return needed.contains(tensor); };
  std::vector<Step> steps;
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    if (std::ranges::none_of(outputs_of(*statement), is_needed)) continue;
    steps.push_back({std::get_if<Definition>(&*statement), inputs_of(*statement)});
    needed.insert(steps.back().inputs.begin(), steps.back().inputs.end());
  }
  std::ranges::reverse(steps);
  return steps;
}

bool cancels(const Definition& shift, std::span<const Step> later, const std::vector<Seed>& seeds) {
  Change change(shift);
  const auto is_reached = [&](TensorId tensor) { return change.has_reached(tensor); };
  for (const Step& step : later) {
    if (std::ranges::none_of(step.inputs, is_reached)) continue;
    if (step.definition == nullptr || !change.follow(*step.definition)) return false;
  }
  return std::ranges::none_of(seeds, is_reached, &Seed::result);
}

}  // namespace

std::set<TensorId> cancelling_shifts(std::span<const Statement> statements, const std::vector<Seed>& seeds) {
  const std::vector<Step> steps = needed_steps(statements, seeds);
  std::set<TensorId> extremes;  // and what is made of them alone, such as one with a floor under it
  std::set<TensorId> shifts;
  const auto is_known = [&](TensorId tensor) { return extremes.contains(tensor); };
  for (size_t k = 0; k < steps.size(); ++k) {
    const auto& [definition, inputs] = steps[k];
    if (definition == nullptr) continue;
    if (!is_extreme(definition->value) && (inputs.empty() || !std::ranges::all_of(inputs, is_known)))
      continue;
    extremes.insert(definition->tensor);
    if (cancels(*definition, std::span(steps).subspan(k + 1), seeds)) shifts.insert(definition->tensor);
  }
  return shifts;
}

}  // namespace tdslc::gradient
