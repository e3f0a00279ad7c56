// The builder names every operation. This turns that into what a person would write.
#include <algorithm>

#include "compiler/loops/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

namespace {

constexpr int kMostOperationsInALine = 6;

void for_each_variable(Value value, const std::function<void(int)>& visit) {
  if (value.op() == tensor::Op::Variable) visit(value.id());
  if (!value.has_variables()) return;
  for (const Value operand : value.operands()) for_each_variable(operand, visit);
}

int count_operations(Value value) {
  int count = value.operands().empty() ? 0 : 1;
  for (const Value operand : value.operands()) count += count_operations(operand);
  return count;
}

class Tidier {
 public:
  explicit Tidier(Kernel& kernel) : kernel_(kernel), uses_(kernel.variables.size()) {}

  void run() {
    // A variable that is only assigned goes in the round after its last read went.
    for (size_t known = 1; known != never_read_.size();) {
      known = never_read_.size();
      uses_.assign(uses_.size(), 0);
      indices_.clear();
      assigned_.clear();
      remove_unused(kernel_.body);
      std::ranges::copy_if(assigned_, std::inserter(never_read_, never_read_.end()),
                           [&](int variable) { return uses_[variable] == 0; });
    }
    std::erase_if(kernel_.uniforms, [&](const Uniform& uniform) { return uses_[uniform.variable] == 0; });
    fold_temporaries(kernel_.body);
  }

 private:
  // Backwards, so that every use has been counted by the time that a definition is reached.
  void remove_unused(Block& block) {
    Block kept;
    for (auto statement = block.rbegin(); statement != block.rend(); ++statement) {
      const Parts parts = parts_of(*statement);
      for (Block* inner : parts.blocks) remove_unused(*inner);
      const auto* assign = std::get_if<Assign>(&*statement);
      if (assign != nullptr ? never_read_.contains(assign->variable) : is_unused(parts)) continue;
      for (const int variable : parts.assigned) {
        assigned_.insert(variable);
        if (assign == nullptr) ++uses_[variable];
      }
      add_variables(parts, indices_);
      for (const Value* value : parts.values) {
        for_each_variable(*value, [&](int variable) { ++uses_[variable]; });
      }
      kept.push_back(std::move(*statement));
    }
    std::ranges::reverse(kept);
    block = std::move(kept);
  }

  bool is_unused(const Parts& parts) const {
    if (!parts.blocks.empty()) return std::ranges::all_of(parts.blocks, &Block::empty);
    if (parts.defined_variable)
      return uses_[*parts.defined_variable] == 0 && !assigned_.contains(*parts.defined_variable);
    return parts.defined_index && !indices_.contains(*parts.defined_index);
  }

  void fold_temporaries(Block& block) {
    std::map<int, size_t> pending;  // temporaries not yet used, and their places
    std::vector<bool> is_folded(block.size());
    const auto value_at = [&](size_t place) { return std::get<Let>(block[place]).value; };
    for (size_t place = 0; place < block.size(); ++place) {
      const Parts parts = parts_of(block[place]);
      for (Value* value : parts.values) {
        std::unordered_map<Value, Value> folded;
        int operations = count_operations(*value);
        for_each_variable(*value, [&](int variable) {
          const auto found = pending.find(variable);
          if (found == pending.end()) return;
          const Value inner = value_at(found->second);
          if (operations + count_operations(inner) <= kMostOperationsInALine) {
            operations += count_operations(inner);
            folded[tensor::variable(inner.type(), variable)] = inner;
            is_folded[found->second] = true;
          }
          pending.erase(found);
        });
        if (!folded.empty()) *value = tensor::replace(*value, folded);
      }
      for (Block* inner : parts.blocks) fold_temporaries(*inner);
      if (!parts.assigned.empty() || !parts.blocks.empty()) {
        std::erase_if(pending, [&](const auto& entry) { return may_change(value_at(entry.second), parts); });
      }
      if (const auto* let = std::get_if<Let>(&block[place]); let != nullptr && is_foldable(let->variable)) {
        pending[let->variable] = place;
      }
    }
    size_t place = 0;
    std::erase_if(block, [&](const Statement&) { return is_folded[place++]; });
  }

  bool may_change(Value value, const Parts& by) const {
    bool changes = false;
    for_each_variable(value, [&](int variable) {
      changes |= by.blocks.empty() ? std::ranges::count(by.assigned, variable) > 0
                                   : kernel_.variables[variable].is_mutable;
    });
    return changes;
  }

  bool is_foldable(int variable) const {
    return uses_[variable] == 1 && kernel_.variables[variable].name.empty() &&
           !kernel_.variables[variable].is_mutable;
  }

  Kernel& kernel_;
  std::vector<int> uses_;
  std::set<sym::Expr> indices_;
  std::set<int> assigned_, never_read_;
};

}  // namespace

void tidy(Kernel& kernel) { Tidier(kernel).run(); }

}  // namespace tdslc::loops
