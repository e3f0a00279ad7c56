#include "compiler/plan/virtualize.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/base/error.h"
#include "compiler/optimize/cost.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;
using optimize::Body;
using optimize::kCostOfByte;
using optimize::typical;

namespace {

constexpr size_t kMostCopies = 64;            // of one local's expression in the generated code
constexpr size_t kMostPromisedCopies = 4096;  // where the source asks for them
constexpr double kTypicalRounds = 16;

// A definition's value at the cell that a read names.
Value at_read(const Definition& definition, Value value, Value read) {
  std::map<sym::Expr, Value> cell;
  for (size_t axis = 0; axis < definition.indices.size(); ++axis) {
    cell[definition.indices[axis]] = read.subscripts()[axis];
  }
  return guarded(substitute(value, cell), read.guard());
}

// What evaluating a definition takes, with the pointwise definitions that only it reads.
struct Work {
  double operations = 0;
  double bytes = 0;  // that come from memory, for each cell
};

// Goes from the last statement to the first, so that a definition's uses are known, through every local
// already made virtual, by the time that it is decided.
class Decider {
 public:
  Decider(Function& function, const Options& options, const std::set<TensorId>& chained)
      : function_(function),
        options_(options),
        chained_(chained),
        pinned_(optimize::pinned_tensors(function)) {
    survey(function.body);
    estimate_work(function.body);
  }

  std::vector<Local> decide() {
    decide(function_.body, 1);
    std::ranges::reverse(locals_);
    return std::move(locals_);
  }

 private:
  // The statement that stays, by its position, and the read as that statement would make it.
  using Uses = std::map<std::pair<int, Value>, double>;

  void survey(const Body& body) {
    for (const Statement& statement : body) {
      ++position_;
      for (const TensorId input : inputs_of(statement)) ++readers_[input];
      for (const Value value : values_of(statement)) note_comparisons(value);
      if (const auto* update = std::get_if<Update>(&statement)) overwritten_at_[update->base] = position_;
      if (const auto* repeat = std::get_if<Repeat>(&statement)) {
        for (const Repeat::Carried& carried : repeat->carried) overwritten_at_[carried.initial] = position_;
        survey(repeat->body);
      }
    }
  }

  void estimate_work(const Body& body) {
    for (const Statement& statement : body) {
      if (const auto* repeat = std::get_if<Repeat>(&statement)) estimate_work(repeat->body);
      const auto* definition = std::get_if<Definition>(&statement);
      if (definition == nullptr || definition->value.has_reductions()) continue;
      Work work{optimize::cost_of(definition->value), 0};
      for (const TensorId input : inputs_of(statement)) {
        const Tensor& tensor = function_.tensors[input];
        const double share = std::min(1.0, typical(tensor.shape) / cells(definition->tensor));
        if (work_.contains(input) && readers_[input] == 1 && !pinned_.contains(input)) {
          work.operations += share * work_[input].operations;
          work.bytes += share * work_[input].bytes;
        } else {
          work.bytes +=
              share * (work_.contains(input) ? std::min<double>(work_[input].bytes, bytes_of(tensor.type))
                                             : bytes_of(tensor.type));
        }
      }
      work_[definition->tensor] = work;
    }
  }

  double cells(TensorId tensor) const { return typical(function_.tensors[tensor].shape); }

  void add_use(Value read, int position, double count) {
    double& known = uses_[read.id()][{position, read}];
    known = std::max(known, count);
  }

  void add_uses(Value value, int position, double count) {
    for (const auto& [read, times] : optimize::counted_reads(value)) add_use(read, position, count * times);
  }

  // A contraction evaluates an operand once for a whole side of a tile.
  double reuse_in_tile(const Definition& definition, Value read) const {
    constexpr double kSideOfTile = 128;
    if (definition.value.op() != Op::State) return 1;
    const auto has_more_than = [&](Value one, Value other) {
      return std::ranges::any_of(definition.indices,
                                 [&](sym::Expr index) { return one.uses(index) && !other.uses(index); });
    };
    const auto is_other_side = [&](Value other) {
      return has_more_than(read, other) && has_more_than(other, read);
    };
    if (definition.indices.size() < 2 || std::ranges::none_of(reads_in(definition.value), is_other_side))
      return 1;
    double reuse = 1;
    for (size_t axis = 0; axis < definition.indices.size(); ++axis) {
      if (!read.uses(definition.indices[axis]))
        reuse *= typical(function_.tensors[definition.tensor].shape[axis]);
    }
    return std::min(reuse, kSideOfTile);
  }

  void decide(const Body& body, double rounds) {
    for (auto statement = body.rbegin(); statement != body.rend(); ++statement) {
      if (const auto* repeat = std::get_if<Repeat>(&*statement))
        decide(repeat->body, rounds * kTypicalRounds);
      const int position = position_--;
      if (const auto* definition = std::get_if<Definition>(&*statement)) {
        decide(*definition, position, rounds);
        continue;
      }
      double points = rounds;
      if (const auto* update = std::get_if<Update>(&*statement)) {
        for (const Range& range : update->ranges) points *= typical(range);
      } else if (const auto* scan = std::get_if<Scan>(&*statement)) {
        points *= cells(scan->definitions.front().tensor);
      }
      for (const Value value : values_of(*statement)) add_uses(value, position, points);
    }
  }

  void decide(const Definition& definition, int position, double rounds) {
    const Tensor& tensor = function_.tensors[definition.tensor];
    const Uses uses = std::move(uses_[definition.tensor]);
    Local local{.name = tensor.name, .tensor = definition.tensor};
    for (const auto& [use, count] : uses) local.reads_per_cell += count / (rounds * cells(definition.tensor));
    std::tie(local.is_stored, local.reason) = judge(definition, position, uses, local.reads_per_cell);
    locals_.push_back(local);

    if (local.is_stored) {
      for (const auto& [read, times] : optimize::counted_reads(definition.value)) {
        add_use(read, position, rounds * cells(definition.tensor) * times / reuse_in_tile(definition, read));
      }
      return;
    }
    for (const auto& [read, times] : optimize::counted_reads(definition.value)) {
      for (const auto& [use, count] : uses) {
        const Value through = at_read(definition, read, use.second);
        if (through.op() == Op::Read) add_use(through, use.first, count * times);
      }
    }
  }

  // Whether to store a definition, and why.
  std::pair<bool, std::string> judge(const Definition& definition, int position, const Uses& uses,
                                     double reads_per_cell) {
    const Tensor& tensor = function_.tensors[definition.tensor];
    if (tensor.storage == Storage::Stored) return {true, "the source says @stored"};
    if (tensor.storage == Storage::Free && is_compared_twice(definition, uses))
      return {true, "all comparisons of it must see the same rounding"};
    if (pinned_.contains(definition.tensor)) return {true, "it is a result, or is updated in memory"};
    if (tensor.storage == Storage::Virtual) {
      if (uses.size() <= kMostPromisedCopies) return {false, "the source says @virtual"};
      throw UserError(
          render_error(definition.origin.location,
                       fmt::format("'{}' cannot be @virtual: it would be written out more than {} times",
                                   tensor.name, kMostPromisedCopies),
                       "remove @virtual from it, or from a local that reads it"));
    }
    if (chained_.contains(definition.tensor) && uses.size() <= kMostCopies)
      return {false, "its tiles flow into the reductions that read it"};
    if (options_.fewest_kernels && uses.size() <= kMostCopies)
      return {false, "it keeps the promise of @max_kernels"};
    if (definition.value.has_reductions()) return {true, "it is a reduction"};
    if (is_overwritten_before_use(definition, position, uses))
      return {true, "what it reads is updated before it is used"};
    if (is_free_to_inline(definition, uses)) return {false, "it takes no arithmetic"};
    if (uses.size() > kMostCopies) return {true, fmt::format("it is read in {} different ways", uses.size())};

    std::set<int> readers;
    for (const auto& [use, count] : uses) readers.insert(use.first);
    const auto passes = static_cast<double>(readers.size());
    const Work work = work_.at(definition.tensor);
    const double recomputed = reads_per_cell * work.operations + passes * kCostOfByte * work.bytes;
    const double stored = work.operations + 2 * reads_per_cell +
                          kCostOfByte * (work.bytes + (1 + passes) * bytes_of(tensor.type));
    return {stored < recomputed,
            fmt::format("a cell costs {:.0f} operations recomputed, and {:.0f} through memory", recomputed,
                        stored)};
  }

  // Two copies of an expression may round differently: one fuses a multiply with an add, or is a vector.
  bool is_compared_twice(const Definition& definition, const Uses& uses) {
    if (!compared_.contains(definition.tensor) || definition.value.op() == Op::State || uses.size() < 2 ||
        ordered_[definition.tensor].size() < 2)
      return false;
    const auto is_computed = [&](Value node) {
      if (node.op() == Op::Cast) node = node[0];
      return node.op() == Op::Read ? work_.contains(node.id()) : !node.is_constant();
    };
    const bool may_differ = std::ranges::any_of(postorder(definition.value), [&](Value node) {
      const bool may_fuse =
          (node.op() == Op::Add || node.op() == Op::Sub) && std::ranges::any_of(node.operands(), is_computed);
      return is_float(node.type()) &&
             (may_fuse || node.op() == Op::Div || node.op() == Op::Pow || node.op() >= Op::Rsqrt);
    });
    if (may_differ) function_.tensors[definition.tensor].storage = Storage::Stored;
    return may_differ;
  }

  void note_comparisons(Value root) {
    for (const Value node : postorder(root)) {
      const bool compares = node.op() >= Op::Equal && node.op() <= Op::LessEqual;
      const bool orders = node.op() == Op::Min || node.op() == Op::Max ||
                          (node.op() == Op::Reduce && node.reduction().reducer.kind >= Reducer::Kind::Max);
      if (!compares && !orders) continue;
      for (Value operand : node.operands()) {
        if (operand.op() == Op::Cast) operand = operand[0];
        if (operand.op() != Op::Read || !is_float(operand.type())) continue;
        ordered_[operand.id()].emplace(position_, operand);
        if (compares) compared_.insert(operand.id());
      }
    }
  }

  // Inlining it would keep an old version alive, and so make an update copy its whole tensor.
  bool is_overwritten_before_use(const Definition& definition, int position, const Uses& uses) const {
    const int last_use = uses.empty() ? position : uses.rbegin()->first.first;
    return std::ranges::any_of(reads_in(definition.value), [&](Value read) {
      const auto found = overwritten_at_.find(read.id());
      return found != overwritten_at_.end() && found->second < last_use;
    });
  }

  // A view of another tensor; a value that the host works out; or a table whose reads all fold.
  bool is_free_to_inline(const Definition& definition, const Uses& uses) const {
    Value value = definition.value;
    if (value.op() == Op::Cast && widened(value[0].type()) == value.type()) value = value[0];
    if (value.op() == Op::Read && value.guard().is(1) &&
        optimize::cost_of(value) == optimize::cost_of_node(value) && reads_in(value).size() == 1) {
      return true;
    }
    if (value.free_indices().empty() && optimize::is_known_to_host(function_, value)) return true;
    return !value.has_reads() && std::ranges::all_of(uses, [](const auto& use) {
      return std::ranges::all_of(use.first.second.subscripts(), &Value::is_constant);
    });
  }

  Function& function_;
  const Options& options_;
  const std::set<TensorId>& chained_;
  std::set<TensorId> pinned_;
  int position_ = 0;
  std::map<TensorId, int> readers_;
  std::set<TensorId> compared_;
  std::map<TensorId, std::set<std::pair<int, Value>>>
      ordered_;  // its reads in comparisons, minima and maxima
  std::map<TensorId, int> overwritten_at_;
  std::map<TensorId, Work> work_;
  std::map<TensorId, Uses> uses_;
  std::vector<Local> locals_;
};

// Expands each distinct read of a virtual local once, so that chains and diamonds take linear time.
class Inliner {
 public:
  Inliner(Function& function, const std::vector<Local>& locals) : function_(function) {
    std::set<TensorId> is_virtual;
    for (const Local& local : locals) {
      if (!local.is_stored) is_virtual.insert(local.tensor);
    }
    optimize::for_each_body(function, [&](Body& body, const sym::Facts&) {
      std::erase_if(body, [&](const Statement& statement) {
        const auto* definition = std::get_if<Definition>(&statement);
        return definition != nullptr && is_virtual.contains(definition->tensor) &&
               definitions_.emplace(definition->tensor, *definition).second;
      });
    });
  }

  Value expand(Value value) {
    return rewrite(
        value, [&](Value node) { return node.op() == Op::Read ? expand_read(node) : node; },
        &Value::has_reads);
  }

 private:
  Value expand_read(Value read) {
    const auto definition = definitions_.find(read.id());
    if (definition == definitions_.end()) return read;
    if (const auto known = expanded_.find(read); known != expanded_.end()) return known->second;
    const Value value = expand(at_read(definition->second, definition->second.value, read));
    const Tensor& tensor = function_.tensors[read.id()];
    if (tensor.is_named && value.op() != Op::Read) value.suggest_name(tensor.name);
    return expanded_[read] = value;
  }

  const Function& function_;
  std::map<TensorId, Definition> definitions_;
  std::unordered_map<Value, Value> expanded_;
};

}  // namespace

std::vector<Local> virtualize(Function& function, const Options& options, const std::set<TensorId>& chained) {
  std::vector<Local> locals = Decider(function, options, chained).decide();
  Inliner inliner(function, locals);
  optimize::rewrite_values(function.body, [&](Value value) { return inliner.expand(value); });
  return locals;
}

}  // namespace tdslc::plan
