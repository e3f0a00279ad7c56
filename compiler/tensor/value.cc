#include "compiler/tensor/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>

#include "compiler/base/error.h"
#include "compiler/base/flat_table.h"
#include "compiler/tensor/node.h"

namespace tdslc::tensor {
namespace {

// In the order of the enumeration.
// clang-format off
constexpr auto kOpNames = std::to_array<std::string_view>({
    "constant", "index", "variable", "read", "checked", "reduce", "state", "select", "cast", "bitcast",
    "add", "sub", "mul", "div", "floordiv", "mod", "neg", "abs", "sign", "min", "max", "pow",
    "and", "or", "xor", "not", "shift_left", "shift_right", "popcount", "clz",
    "equal", "not_equal", "less", "less_equal", "isnan", "isinf", "isfinite",
    "floor", "ceil", "round", "trunc", "tf32", "sqrt", "rsqrt", "cbrt", "exp", "exp2", "expm1",
    "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "atan2",
    "sinh", "cosh", "tanh", "erf", "erfc", "lgamma", "hypot", "copysign", "fma",
    "complex", "real", "imag", "conj", "random_bits", "uniform", "normal", "stop_grad", "foreign"});
// clang-format on
static_assert(kOpNames.size() == static_cast<size_t>(Op::Foreign) + 1);

// Tells zeros and NaNs apart.
std::array<uint64_t, 3> bits_of(const Scalar& value) { return std::bit_cast<std::array<uint64_t, 3>>(value); }

size_t hash_of(const Node& node) {
  size_t hash = static_cast<size_t>(node.op) << 8 | static_cast<size_t>(node.type);
  const auto mix = [&hash](size_t part) {
    hash = (hash ^ part) * 0x9e3779b97f4a7c15ULL + 1;
    hash ^= hash >> 29;
  };
  mix(node.id);
  mix(node.index.hash());
  for (const uint64_t word : bits_of(node.constant)) mix(word);
  for (const Value operand : node.operands) mix(operand.hash());
  return hash;
}

bool are_equal(const Node* a, const Node* b) {
  return a->op == b->op && a->type == b->type && a->operands == b->operands && a->id == b->id &&
         a->index == b->index && bits_of(a->constant) == bits_of(b->constant) &&
         (!a->reduction ||
          (a->reduction->reducer == b->reduction->reducer && a->reduction->ranges == b->reduction->ranges));
}

struct Table {
  std::deque<Node> nodes;
  FlatTable<const Node*> known;
};

// Never destroyed, so that values outlive every static object.
Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

std::vector<sym::Expr> free_indices_of(const Node& node) {
  std::vector<sym::Expr> indices;
  const auto add = [&indices](Value value) {
    for (const sym::Expr index : value.free_indices()) {
      if (std::ranges::find(indices, index) == indices.end()) indices.push_back(index);
    }
  };
  if (node.reduction) {
    const Reduction& reduction = *node.reduction;
    std::ranges::for_each(reduction.terms, add);
    for (auto range = reduction.ranges.rbegin(); range != reduction.ranges.rend(); ++range) {
      std::erase(indices, range->index);
      add(range->begin);
      add(range->end);
    }
    add(reduction.guard);
  } else {
    std::ranges::for_each(node.operands, add);
    std::ranges::copy_if(node.index.variables(), std::back_inserter(indices), &sym::Expr::uses_indices);
  }
  std::ranges::sort(indices);
  return indices;
}

void expect(bool holds, Value value, std::string_view wanted) {
  if (!holds)
    throw InternalError("a node of kind " + std::string(name_of(value.op())) + " has no " +
                        std::string(wanted));
}

}  // namespace

std::string_view name_of(Op op) { return kOpNames.at(static_cast<size_t>(op)); }

Value Node::intern(Node node) {
  if (!std::ranges::all_of(node.operands, &Value::operator bool)) {
    throw InternalError("an operand of " + std::string(name_of(node.op)) + " is missing");
  }
  node.hash = hash_of(node);
  const auto is_same = [&](const Node* known) { return are_equal(known, &node); };
  if (const Node* const* found = table().known.find(node.hash, is_same)) return Value(**found);

  node.free_indices = free_indices_of(node);
  node.has_reads = node.op == Op::Read || std::ranges::any_of(node.operands, &Value::has_reads);
  node.has_checks = node.op == Op::Checked || node.op == Op::Foreign ||
                    std::ranges::any_of(node.operands, &Value::has_checks);
  node.has_reductions = node.op == Op::Reduce || std::ranges::any_of(node.operands, &Value::has_reductions);
  node.has_variables = node.op == Op::Variable || std::ranges::any_of(node.operands, &Value::has_variables);
  node.age = table().nodes.size() + 1;
  const Node& stored = table().nodes.emplace_back(std::move(node));
  table().known.add(stored.hash, &stored);
  return Value(stored);
}

Op Value::op() const { return node_->op; }
Type Value::type() const { return node_->type; }
std::span<const Value> Value::operands() const { return node_->operands; }
int Value::id() const { return node_->id; }

sym::Expr Value::index() const {
  expect(op() == Op::Index, *this, "index");
  return node_->index;
}

int64_t Value::integer() const {
  expect(is_constant() && type() <= Type::U64, *this, "integer");
  return op() == Op::Index ? node_->index.constant_term() : node_->constant.integer;
}

std::complex<double> Value::number() const {
  expect(op() == Op::Constant && type() > Type::U64, *this, "number");
  return {node_->constant.real, node_->constant.imag};
}

const Reduction& Value::reduction() const {
  expect(op() == Op::Reduce, *this, "reduction");
  return *node_->reduction;
}

std::span<const Value> Value::subscripts() const {
  expect(op() == Op::Read, *this, "subscripts");
  return operands().first(operands().size() - 1);
}

Value Value::guard() const {
  expect(op() == Op::Read || op() == Op::Reduce || op() == Op::Foreign, *this, "guard");
  return operands().back();
}

std::optional<sym::Expr> Value::as_index() const {
  return op() == Op::Index ? std::optional(node_->index) : std::nullopt;
}

bool Value::is_constant() const {
  return op() == Op::Constant || (op() == Op::Index && node_->index.constant());
}

bool Value::is(double number) const {
  if (!is_constant()) return false;
  if (type() > Type::U64) return this->number() == number;
  const long double exact = type() == Type::U64 ? static_cast<long double>(static_cast<uint64_t>(integer()))
                                                : static_cast<long double>(integer());
  return exact == number;
}

std::span<const sym::Expr> Value::free_indices() const { return node_->free_indices; }
bool Value::uses(sym::Expr index) const {
  return std::ranges::find(free_indices(), index) != free_indices().end();
}
bool Value::has_reads() const { return node_->has_reads; }
bool Value::has_checks() const { return node_->has_checks; }
bool Value::has_reductions() const { return node_->has_reductions; }
bool Value::has_variables() const { return node_->has_variables; }

const std::string& Value::name() const { return node_->name; }

void Value::suggest_name(const std::string& name) const {
  if (node_->name.empty() && !node_->operands.empty()) node_->name = name;
}

std::strong_ordering Value::operator<=>(const Value& other) const {
  return (node_ != nullptr ? node_->age : 0) <=> (other.node_ != nullptr ? other.node_->age : 0);
}

size_t Value::hash() const { return node_ != nullptr ? node_->hash : 0; }

}  // namespace tdslc::tensor
