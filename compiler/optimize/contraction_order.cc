#include "compiler/optimize/contraction_order.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "compiler/optimize/contraction_path.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {
namespace {

using tensor::Op;
using tensor::Value;

constexpr size_t kMostAxes = 64;  // the bits of an AxisSet
constexpr size_t kMostFactors = 128;
constexpr size_t kMostFactorsAcrossStatements = 8;
constexpr int kMostRank = 16;
constexpr double kWorthwhileShare = 0.75;  // of the work as written
constexpr double kLeastWork = 4096;        // below this, another kernel costs more than it saves

AxisSet bit(size_t axis) { return AxisSet{1} << axis; }

Value times(Value a, Value b) { return a ? tensor::apply(Op::Mul, {a, b}) : b; }

struct Axis {
  sym::Expr index, extent;
  double length = 1;  // at the sizes that the order is for
};

// A sum of products at each point of a definition.
struct Chain {
  std::vector<Axis> axes;  // the definition's, then the summed ones
  size_t outer_count = 0;
  std::vector<Value> factors;
  std::vector<Value> divisors;  // use no summed index
  double inner_cost = 0;        // of the sums that were opened into this one, as they were written

  AxisSet outer() const { return bit(outer_count) - 1; }
  AxisSet all() const { return bit(axes.size()) - 1; }
  AxisSet axes_of(Value value) const {
    AxisSet set = 0;
    for (size_t axis = 0; axis < axes.size(); ++axis) set |= value.uses(axes[axis].index) ? bit(axis) : 0;
    return set;
  }
  bool is_summed(Value value) const { return (axes_of(value) & ~outer()) != 0; }
};

// The factors, gathered into the operands of a network.
struct Grouping {
  Network network;
  std::vector<std::vector<Value>> operands;
  std::vector<Value> outside;  // use no summed index
};

// A factor whose axes are all among another's only scales that one, so the two are one operand.
Grouping group(const Chain& chain) {
  Grouping grouping;
  Network& network = grouping.network;
  for (const Axis& axis : chain.axes) network.extents.push_back(axis.length);
  std::vector<AxisSet> sets;
  for (const Value factor : chain.factors)
    sets.push_back(chain.is_summed(factor) ? chain.axes_of(factor) : 0);

  for (const AxisSet set : sets) {
    const auto is_wider = [&](AxisSet other) { return other != set && (set & ~other) == 0; };
    if (set == 0 || std::ranges::any_of(sets, is_wider) || std::ranges::count(network.operands, set))
      continue;
    network.operands.push_back(set);
    network.result |= set & chain.outer();
  }
  grouping.operands.resize(network.operands.size());
  for (size_t factor = 0; factor < sets.size(); ++factor) {
    std::vector<Value>* home = &grouping.outside;
    double least = INFINITY;
    for (size_t operand = 0; operand < network.operands.size() && sets[factor] != 0; ++operand) {
      const double points = network.points(network.operands[operand]);
      if ((sets[factor] & ~network.operands[operand]) != 0 || points >= least) continue;
      least = points;
      home = &grouping.operands[operand];
    }
    home->push_back(chain.factors[factor]);
  }
  return grouping;
}

AxisSet used_axes(const Network& network) {
  AxisSet axes = 0;
  for (const AxisSet operand : network.operands) axes |= operand;
  return axes;
}

double cost_as_written(const Network& network) {
  const double products = std::max(1.0, static_cast<double>(network.operands.size()) - 1);
  return step_cost(products * network.points(used_axes(network)), network.points(network.result));
}

// The best path, if it is clearly cheaper than the given cost.
std::optional<ContractionPath> path_below(const Network& network, double cost) {
  if (network.operands.size() < 2 || cost < kLeastWork) return std::nullopt;
  ContractionPath path = find_path(network);
  const auto is_too_wide = [](const ContractionPath::Node& node) {
    return std::popcount(node.kept) > kMostRank;
  };
  if (path.cost > kWorthwhileShare * cost || std::ranges::any_of(path.nodes, is_too_wide))
    return std::nullopt;
  return path;
}

// Writes a chain out again, and adds the definitions that it needs.
class ChainWriter {
 public:
  ChainWriter(tensor::Function& function, const sym::Facts& facts, const tensor::Definition& definition,
              const Chain& chain, std::vector<tensor::Statement>& statements)
      : function_(function),
        facts_(facts),
        definition_(definition),
        chain_(chain),
        grouping_(group(chain)),
        statements_(statements) {}

  Value write_as_one_sum() {
    Value term;
    for (const std::vector<Value>& factors : grouping_.operands) {
      Value operand;
      for (const Value factor : factors) operand = times(operand, factor);
      term = times(term, operand);
    }
    return finish(sum_over(chain_.all() & ~chain_.outer(), term), 0);
  }

  Value write(const ContractionPath& path) {
    std::vector<size_t> order;
    for (size_t axis = 0; axis < chain_.outer_count; ++axis) order.push_back(axis);
    const int root = static_cast<int>(path.nodes.size()) - 1;
    const Value sum = value_of(path, root, only(order, path.nodes[root].kept));
    return finish(sum, chain_.all() & ~chain_.outer() & ~path.nodes[root].summed);
  }

 private:
  static std::vector<size_t> only(std::vector<size_t> order, AxisSet axes) {
    std::erase_if(order, [&](size_t axis) { return (axes & bit(axis)) == 0; });
    return order;
  }

  std::vector<size_t> listed(AxisSet axes) const {
    std::vector<size_t> order;
    for (size_t axis = 0; axis < chain_.axes.size(); ++axis) order.push_back(axis);
    return only(order, axes);
  }

  Value none_is_empty(AxisSet axes) const {
    Value condition = tensor::boolean(true);
    for (const size_t axis : listed(axes)) {
      const sym::Expr extent = chain_.axes[axis].extent;
      if (facts_.proves_less(0, extent)) continue;
      condition = tensor::both(condition, tensor::apply(Op::Less, {tensor::index(0), tensor::index(extent)}));
    }
    return condition;
  }

  // Whether a factor may be evaluated wherever its own indices are in range, though other ranges are empty.
  bool stands_alone(Value factor) const {
    if (factor.has_checks() || factor.has_reductions()) return false;
    for (const Value read : tensor::reads_in(factor)) {
      sym::Facts facts = facts_;
      for (const size_t axis : listed(chain_.axes_of(factor))) {
        facts.assume_range(chain_.axes[axis].index, 0, chain_.axes[axis].extent);
      }
      tensor::assume(facts, read.guard());
      const std::vector<sym::Expr>& shape = function_.tensors[read.id()].shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const std::optional<sym::Expr> subscript = read.subscripts()[axis].as_index();
        if (!subscript || !facts.proves_in_range(*subscript, shape[axis])) return false;
      }
    }
    return true;
  }

  // The factor, safe outside the loops over the given axes.
  Value lifted(Value factor, AxisSet loops) const {
    const Value guard = none_is_empty(loops & ~chain_.axes_of(factor));
    return guard.is(1) || stands_alone(factor) ? factor : tensor::guarded(factor, guard);
  }

  Value sum_over(AxisSet axes, Value term) const {
    if (axes == 0) return term;
    tensor::Reduction sum = {
        tensor::builtin_reducer(tensor::Reducer::Kind::Sum, term.type()), {}, {term}, tensor::boolean(true)};
    for (const size_t axis : listed(axes)) {
      sum.ranges.push_back(
          {chain_.axes[axis].index, tensor::index(0), tensor::index(chain_.axes[axis].extent)});
    }
    return tensor::state(tensor::reduce(std::move(sum)), 0);
  }

  // An operand's layout makes its reader a plain matrix product: shared axes lead, the summed ones are
  // adjacent, and the others follow the reader's own order.
  std::vector<size_t> layout(AxisSet own, AxisSet other, const std::vector<size_t>& reader,
                             AxisSet summed) const {
    std::vector<size_t> order = only(reader, own & other);
    const std::vector<size_t> inner = listed(own & summed);
    const std::vector<size_t> free = only(reader, own & ~other);
    const bool is_left_matrix = free.size() == 1 && free.back() != reader.back();
    for (const std::vector<size_t>& part : {is_left_matrix ? free : inner, is_left_matrix ? inner : free}) {
      order.insert(order.end(), part.begin(), part.end());
    }
    return order;
  }

  Value value_of(const ContractionPath& path, int place, const std::vector<size_t>& order) {
    const ContractionPath::Node& node = path.nodes[place];
    Value term;
    if (node.left < 0) {
      for (const Value factor : grouping_.operands[place]) term = times(term, lifted(factor, chain_.all()));
      return sum_over(node.summed, term);
    }
    for (const auto& [own, other] : {std::pair(node.left, node.right), std::pair(node.right, node.left)}) {
      const std::vector<size_t> own_order =
          layout(path.nodes[own].kept, path.nodes[other].kept, order, node.summed);
      const Value operand = value_of(path, own, own_order);
      term = times(term, path.nodes[own].summed == 0 ? operand : define(operand, own_order));
    }
    return sum_over(node.summed, term);
  }

  Value define(Value value, const std::vector<size_t>& order) {
    const std::string number = ++partials_ == 1 ? "" : std::to_string(partials_);
    tensor::Tensor partial = {function_.tensors[definition_.tensor].name + "_partial" + number, value.type()};
    partial.is_named = false;
    tensor::Definition definition = {.origin = definition_.origin};
    std::vector<sym::Expr> subscripts;
    sym::Substitution fresh;
    for (const size_t axis : order) {
      const sym::Expr index = chain_.axes[axis].index;
      partial.shape.push_back(chain_.axes[axis].extent);
      subscripts.push_back(index);
      definition.indices.push_back(fresh[index] = sym::Expr::new_index(index.name()));
    }
    definition.tensor = function_.add(std::move(partial));
    definition.value = tensor::substitute(value, fresh);
    statements_.emplace_back(definition);
    return function_.read(definition.tensor, subscripts);
  }

  // Applies the factors that left the sum. A sum of nothing is 0, whatever it has been multiplied by since.
  Value finish(Value sum, AxisSet multiplied_later) const {
    const AxisSet summed = chain_.all() & ~chain_.outer();
    const auto is_ordinary = [](Value factor) {
      return factor.op() == Op::Constant && is_float(factor.type()) && std::isnormal(factor.number().real());
    };
    const bool is_exact = is_integer(sum.type());
    for (const Op op : {Op::Mul, Op::Div}) {
      for (const Value factor : op == Op::Mul ? grouping_.outside : chain_.divisors) {
        if (!is_exact && !is_ordinary(factor)) multiplied_later = summed;
        sum = tensor::apply(op, {sum, lifted(factor, summed)});
      }
    }
    return is_exact ? sum
                    : tensor::select(none_is_empty(multiplied_later), sum, tensor::number(sum.type(), 0));
  }

  tensor::Function& function_;
  const sym::Facts& facts_;
  const tensor::Definition& definition_;
  const Chain& chain_;
  Grouping grouping_;
  std::vector<tensor::Statement>& statements_;
  int partials_ = 0;
};

class Orderer {
 public:
  Orderer(tensor::Function& function, const std::function<double(sym::Expr)>& value_of)
      : function_(function), value_of_(value_of), facts_(function.entry_facts()) {
    count_uses(function.body);
    for (const tensor::Result& result : function.results) ++uses_[result.tensor];
    for (const tensor::Parameter& parameter : function.parameters) ++uses_[parameter.updated];
  }

  const Chains& chains() const { return chains_; }

  void order(std::vector<tensor::Statement>& statements) {
    std::vector<tensor::Statement> ordered;
    Locals locals;
    for (tensor::Statement& statement : statements) {
      if (auto* repeat = std::get_if<tensor::Repeat>(&statement)) order(repeat->body);
      if (auto* definition = std::get_if<tensor::Definition>(&statement)) {
        const auto rule = [&](Value node) { return reorder(node, *definition, locals, ordered); };
        const auto is_outside_sums = [](Value node) {
          return node.has_reductions() && node.op() != Op::Reduce;
        };
        const tensor::Definition written = *definition;
        const size_t earlier = ordered.size();
        definition->value = tensor::rewrite(definition->value, rule, is_outside_sums);
        const bool is_free = function_.tensors[definition->tensor].storage == tensor::Storage::Free;
        // A sum that stayed whole is easier to open as it was written.
        if (is_free && uses_[definition->tensor] == 1)
          locals.emplace(definition->tensor, ordered.size() == earlier ? written : *definition);
      }
      ordered.push_back(std::move(statement));
    }
    statements = std::move(ordered);
  }

 private:
  using Locals = std::map<tensor::TensorId, tensor::Definition>;  // those that only one operation reads

  void count_uses(const std::vector<tensor::Statement>& statements) {
    for (const tensor::Statement& statement : statements) {
      if (!std::holds_alternative<tensor::Definition>(statement)) {
        for (const tensor::TensorId input : tensor::inputs_of(statement)) uses_[input] += 2;
      }
      if (const auto* repeat = std::get_if<tensor::Repeat>(&statement)) {
        count_uses(repeat->body);
        for (const tensor::Repeat::Carried& carried : repeat->carried) uses_[carried.next] += 2;
      }
      const auto* definition = std::get_if<tensor::Definition>(&statement);
      if (definition == nullptr) continue;
      if (definition->value.op() == Op::Read) ++uses_[definition->value.id()];
      for (const Value node : tensor::postorder(definition->value)) {
        for (const Value operand : node.operands()) {
          if (operand.op() == Op::Read) ++uses_[operand.id()];
        }
      }
    }
  }

  static bool is_rectangular_sum(Value value) {
    if (value.op() != Op::State) return false;
    const tensor::Reduction& sum = value[0].reduction();
    const auto is_fixed = [](Value bound) { return bound.as_index() && !bound.index().uses_indices(); };
    const auto is_rectangular = [&](const tensor::Range& range) {
      return is_fixed(range.begin) && is_fixed(range.end);
    };
    return sum.reducer.kind == tensor::Reducer::Kind::Sum && sum.guard.is(1) &&
           std::ranges::all_of(sum.ranges, is_rectangular);
  }

  void add_axis(Chain& chain, sym::Expr index, sym::Expr extent) const {
    chain.axes.push_back({index, extent, value_of_(extent)});
  }

  void note(const Chain& chain) {
    if (group(chain).operands.size() < 3) return;
    chains_.any = true;
    for (const Axis& axis : chain.axes)
      chains_.sizes.insert(axis.extent.variables().begin(), axis.extent.variables().end());
  }

  // Adds a sum's ranges and factors to the chain, unless they are too many, or a range's index is not used.
  bool open(Value value, Chain& chain, bool takes_divisors) const {
    const tensor::Reduction& sum = value[0].reduction();
    if (chain.axes.size() + sum.ranges.size() >= kMostAxes) return false;
    sym::Substitution from_zero;
    for (const tensor::Range& range : sum.ranges) {
      if (!sum.terms[0].uses(range.index)) return false;
      const sym::Expr index = sym::Expr::new_index(range.index.name());
      from_zero[range.index] = index + range.begin.index();
      add_axis(chain, index, facts_.simplify(sym::max(range.end.index() - range.begin.index(), 0)));
    }
    std::vector<Value> pending = {tensor::substitute(sum.terms[0], from_zero)};
    while (!pending.empty()) {
      const Value node = pending.back();
      pending.pop_back();
      if (node.op() == Op::Mul && node[0] != node[1] && chain.is_summed(node)) {
        pending.insert(pending.end(), {node[1], node[0]});
      } else if (takes_divisors && node.op() == Op::Div && chain.is_summed(node) &&
                 !chain.is_summed(node[1])) {
        chain.divisors.push_back(node[1]);
        pending.push_back(node[0]);
      } else {
        chain.factors.push_back(node);
      }
      if (chain.factors.size() + pending.size() > kMostFactors) return false;
    }
    return true;
  }

  // Moves what a sum is multiplied or divided by into the chain.
  static Value without_scales(Value value, Chain& chain) {
    while ((value.op() == Op::Mul || value.op() == Op::Div) &&
           value[0].has_reductions() != value[1].has_reductions()) {
      const size_t scale = value[0].has_reductions() ? 1 : 0;
      if (value.op() == Op::Div && (scale == 0 || chain.is_summed(value[1]))) break;
      (value.op() == Op::Mul ? chain.factors : chain.divisors).push_back(value[scale]);
      value = value[1 - scale];
    }
    return value;
  }

  // The chain with the sums among its factors opened too, those that locals hold included.
  Chain with_inner_sums(Chain chain, const Locals& locals) const {
    for (size_t place = 0; place < chain.factors.size();) {
      Value sum = chain.factors[place];
      const AxisSet cells = chain.axes_of(sum);
      if (sum.op() == Op::Read && sum.guard().is(1) && locals.contains(sum.id())) sum = inlined(sum, locals);

      Chain wider = chain;
      wider.factors.erase(wider.factors.begin() + static_cast<ptrdiff_t>(place));
      sum = without_scales(sum, wider);
      if (!chain.is_summed(sum) || !is_rectangular_sum(sum) || !open(sum, wider, false) ||
          wider.factors.size() > kMostFactorsAcrossStatements) {
        ++place;
        continue;
      }
      const Network network = group(wider).network;
      wider.inner_cost +=
          step_cost(network.points(cells | (wider.all() & ~chain.all())), network.points(cells));
      chain = std::move(wider);
    }
    return chain;
  }

  // What a read of a local stands for, if each of its subscripts is a different index.
  static Value inlined(Value read, const Locals& locals) {
    const tensor::Definition& local = locals.at(read.id());
    if (!local.value.has_reductions() || read.free_indices().size() != local.indices.size()) return read;
    sym::Substitution at;
    for (size_t axis = 0; axis < local.indices.size(); ++axis) {
      const std::optional<sym::Expr> subscript = read.subscripts()[axis].as_index();
      if (!subscript || !subscript->is_variable()) return read;
      at[local.indices[axis]] = *subscript;
    }
    return tensor::substitute(local.value, at);
  }

  Value reorder(Value node, const tensor::Definition& definition, const Locals& locals,
                std::vector<tensor::Statement>& statements) {
    if (!is_rectangular_sum(node)) return node;
    Chain chain;
    for (const sym::Expr index : definition.indices) {
      add_axis(chain, index, function_.tensors[definition.tensor].shape[chain.outer_count++]);
    }
    if (!open(node, chain, true)) return node;
    const auto writer = [&](const Chain& of) {
      return ChainWriter(function_, facts_, definition, of, statements);
    };
    const auto split = [&](const Chain& of, const ContractionPath& path) {
      chains_.any = true;
      return writer(of).write(path);
    };

    const Grouping grouping = group(chain);
    if ((used_axes(grouping.network) | chain.outer()) != chain.all()) return node;
    const double written = cost_as_written(grouping.network);
    const std::optional<ContractionPath> path = path_below(grouping.network, written);
    const Chain wide = with_inner_sums(chain, locals);
    note(wide);
    if (wide.inner_cost > 0) {
      const Network network = group(wide).network;
      const auto wide_path = path_below(network, wide.inner_cost + (path ? path->cost : written));
      if (wide_path && (used_axes(network) | wide.outer()) == wide.all()) return split(wide, *wide_path);
    }
    if (path) return split(chain, *path);

    const bool moves_factors = !grouping.outside.empty() || !chain.divisors.empty();
    const bool gathers_factors = grouping.operands.size() == 2 && chain.factors.size() > 2;
    return moves_factors || gathers_factors ? writer(chain).write_as_one_sum() : node;
  }

  tensor::Function& function_;
  const std::function<double(sym::Expr)>& value_of_;
  sym::Facts facts_;
  Chains chains_;
  std::map<tensor::TensorId, int> uses_;
};

}  // namespace

Chains order_contractions(tensor::Function& function) {
  return order_contractions(function, [](sym::Expr extent) { return typical(extent); });
}

Chains order_contractions(tensor::Function& function, const std::function<double(sym::Expr)>& value_of) {
  Orderer orderer(function, value_of);
  orderer.order(function.body);
  return orderer.chains();
}

}  // namespace tdslc::optimize
