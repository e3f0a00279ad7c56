#include "compiler/plan/fields.h"

#include <algorithm>
#include <map>

#include "compiler/optimize/cost.h"
#include "compiler/optimize/lift.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;
using optimize::Body;
using optimize::typical;
using Values = std::vector<Value>;

namespace {

constexpr double kFewestCells = 1 << 18;  // fewer stay in cache anyway
constexpr double kFewestColumns = 64;
constexpr int64_t kLongestShortAxis = 256;  // a row of an operand or a result that long stays on chip
constexpr size_t kMostLocals = 64;
constexpr size_t kMostCheapKernels = 4;

bool is_16_bit(Value read) { return is_float(read.type()) && bytes_of(read.type()) == 2; }

// Whether each value of the index reads other cells. In `k[h // 4]` several share theirs.
bool moves_with(Value read, sym::Expr index) {
  return std::ranges::any_of(read.subscripts(), [&](Value subscript) {
    const sym::Atom* atom = subscript.as_index() ? subscript.index().atom() : nullptr;
    return subscript.uses(index) && (atom == nullptr || atom->kind != sym::Atom::Kind::FloorDiv);
  });
}

class FieldFinder {
 public:
  explicit FieldFinder(const Function& function)
      : function_(function), pinned_(optimize::pinned_tensors(function)) {
    survey(function.body);
  }

  std::vector<Field> find() const {
    std::vector<Field> fields;
    for (const Definition* definition : definitions_) {
      if (auto field = field_from(*definition)) fields.push_back(std::move(*field));
    }
    return fields;
  }

 private:
  void survey(const Body& body) {
    for (const Statement& statement : body) {
      for (const TensorId input : inputs_of(statement)) readers_[input].push_back(&statement);
      if (const auto* definition = std::get_if<Definition>(&statement)) definitions_.push_back(definition);
      if (const auto* repeat = std::get_if<Repeat>(&statement)) survey(repeat->body);
    }
  }

  // What the first local says of the field.
  struct Source {
    size_t rank = 0;
    bool is_batched = false;  // both sides have some axis

    // Where matrices come in batches, the axes of unknown length within one are taken to be short.
    bool is_short(sym::Expr extent) const {
      return extent.constant() ? extent.constant_term() <= kLongestShortAxis : is_batched;
    }
  };

  std::optional<Field> field_from(const Definition& first) const {
    const Values reads = reads_in(first.value);
    const auto count_users = [&](sym::Expr index) {
      return std::ranges::count_if(reads, [&](Value read) { return read.uses(index); });
    };
    const auto is_whole = [&](Value read) {
      return std::ranges::all_of(first.indices, [&](sym::Expr index) {
        return moves_with(read, index) || !first.value.uses(index);
      });
    };
    Field field{.cells = typical(function_.tensors[first.tensor].shape), .most_kernels = kMostCheapKernels};
    if (field.cells < kFewestCells || reads.size() < 2 || std::ranges::any_of(reads, is_whole))
      return std::nullopt;
    const Source source{
        first.value.free_indices().size(),
        std::ranges::any_of(first.indices, [&](sym::Expr i) { return count_users(i) == std::ssize(reads); })};
    bool is_deep = false;
    if (first.value.has_reductions()) {
      if (first.value.op() != Op::State || first.value[0].reduction().ranges.size() != 1) return std::nullopt;
      field.depth = first.value[0].reduction().ranges[0].index;
      const auto depth = first.value[0].reduction().ranges[0].end.as_index();
      // A sum along a length, into less than either operand, is a product of its own.
      const auto is_larger = [&](Value read) {
        return typical(function_.tensors[read.id()].shape) > field.cells;
      };
      if (depth && !depth->constant() && std::ranges::all_of(reads, is_larger)) return std::nullopt;
      is_deep = !depth || !source.is_short(*depth);
      // Storing a deep product costs little, so only tensor cores' speed may not be lost for it.
      if (is_deep && !std::ranges::all_of(reads, is_16_bit)) return std::nullopt;
      if (is_deep) field.most_kernels = 1;
    }
    return grow(field, first.tensor, source, is_deep) ? std::optional(field) : std::nullopt;
  }

  bool grow(Field& field, TensorId first, const Source& source, bool is_deep) const {
    size_t other_readers = 0;
    bool is_compared = false;
    for (std::vector<TensorId> open = {first}; !open.empty();) {
      const TensorId local = open.back();
      open.pop_back();
      if (!field.locals.insert(local).second) continue;
      if (pinned_.contains(local) || function_.tensors[local].storage == Storage::Stored ||
          !readers_.contains(local) || field.locals.size() > kMostLocals) {
        return false;
      }
      for (const Statement* statement : readers_.at(local)) {
        const auto* reader = std::get_if<Definition>(statement);
        if (reader == nullptr) return false;
        is_compared |= compares(reader->value, local);
        if (!reads_all_of(reader->value, local, source.rank)) {
          ++other_readers;
        } else if (!reader->value.has_reductions() && reader->value.free_indices().size() == source.rank) {
          open.push_back(reader->tensor);
        } else if (can_follow(*reader, local, source, is_deep)) {
          field.reductions.insert(reader->tensor);
        } else {
          return false;
        }
      }
    }
    // Two copies of a local might round differently.
    return !field.reductions.empty() && !(is_compared && field.reductions.size() + other_readers > 1);
  }

  static bool reads_all_of(Value value, TensorId local, size_t rank) {
    return std::ranges::any_of(reads_in(value), [&](Value read) {
      return read.id() == local && read.free_indices().size() >= rank;
    });
  }

  static bool compares(Value value, TensorId local) {
    return std::ranges::any_of(postorder(value), [&](Value node) {
      return node.op() >= Op::Equal && node.op() <= Op::LessEqual &&
             std::ranges::any_of(node.operands(), [&](Value operand) {
               if (operand.op() == Op::Cast) operand = operand[0];
               return operand.op() == Op::Read && operand.id() == local && is_float(operand.type());
             });
    });
  }

  // Whether it reduces one long axis of the field, and adds at most a short one.
  bool can_follow(const Definition& reader, TensorId local, const Source& source, bool is_deep) const {
    if (reader.value.op() != Op::State) return false;
    const std::vector<Range>& ranges = reader.value[0].reduction().ranges;
    if (ranges.size() != 1 || typical(ranges[0]) < kFewestColumns) return false;
    const Values reads = reads_in(reader.value);
    const Value read = *std::ranges::find(reads, local, &Value::id);
    for (size_t axis = 0; axis < reader.indices.size(); ++axis) {
      if (read.uses(reader.indices[axis]) || !reader.value.uses(reader.indices[axis])) continue;
      if (is_deep || !source.is_short(function_.tensors[reader.tensor].shape[axis])) return false;
    }
    return read.uses(ranges[0].index);
  }

  const Function& function_;
  std::set<TensorId> pinned_;
  std::vector<const Definition*> definitions_;
  std::map<TensorId, std::vector<const Statement*>> readers_;
};

void add_chains(const std::vector<Scheduled>& steps, std::map<TensorId, const Kernel*>& chain_of) {
  for (const Scheduled& step : steps) {
    if (const auto* loop = std::get_if<ScheduledLoop>(&step)) add_chains(loop->body, chain_of);
    const auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || !kernel->chain) continue;
    for (const TensorId member : kernel->chain->members) chain_of[member] = kernel;
  }
}

}  // namespace

std::vector<Field> find_fields(const Function& function) { return FieldFinder(function).find(); }

void lift_picked_cells(Function& function, const std::vector<Field>& fields) {
  if (fields.empty()) return;
  const auto is_cell = [&](Value node) {
    return node.op() == Op::Reduce &&
           std::ranges::count(fields, node.reduction().ranges[0].index, &Field::depth) > 0;
  };
  optimize::lift_where(function, [&](const Statement& statement) {
    const auto* definition = std::get_if<Definition>(&statement);
    const auto is_chained = [&](const Field& field) { return field.reductions.contains(definition->tensor); };
    return (definition == nullptr || std::ranges::none_of(fields, is_chained)) &&
           std::ranges::any_of(postorder(values_of(statement), &Value::has_reductions), is_cell);
  });
}

bool drop_unchained(std::vector<Field>& fields, const std::vector<Scheduled>& steps) {
  std::map<TensorId, const Kernel*> chain_of;
  add_chains(steps, chain_of);
  const auto fails = [&](const Field& field) {
    std::set<const Kernel*> kernels;
    for (const TensorId reduction : field.reductions) {
      if (!chain_of.contains(reduction)) return true;
      kernels.insert(chain_of.at(reduction));
    }
    return kernels.size() > field.most_kernels;
  };
  double most_cells = 0;
  for (const Field& field : fields)
    most_cells = fails(field) ? std::max(most_cells, field.cells) : most_cells;
  // A large field may have failed only because a smaller one was inlined in it.
  return std::erase_if(fields, [&](const Field& field) { return field.cells < most_cells && fails(field); }) >
             0 ||
         std::erase_if(fields, fails) > 0;
}

}  // namespace tdslc::plan
