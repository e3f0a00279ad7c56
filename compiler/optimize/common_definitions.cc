#include <algorithm>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

class Merger {
 public:
  explicit Merger(Function& function) : function_(function), pinned_(pinned_tensors(function)) {}

  using Key = std::pair<Value, std::vector<sym::Expr>>;

  void merge(Body& body, std::map<Key, TensorId> seen) {
    std::vector<const Scan*> scans;
    for (Statement& statement : body) {
      for (Value* value : values_of(statement)) *value = redirect(*value, first_of_);
      if (auto* repeat = std::get_if<Repeat>(&statement)) merge(repeat->body, seen);
      if (const auto* scan = std::get_if<Scan>(&statement)) {
        if (std::ranges::none_of(scans, [&](const Scan* first) { return merge(*scan, *first); }))
          scans.push_back(scan);
      }
      const auto* definition = std::get_if<Definition>(&statement);
      if (definition == nullptr) continue;
      const Tensor& tensor = function_.tensors[definition->tensor];
      if (tensor.storage != Storage::Free) continue;
      const auto [first, is_new] =
          seen.emplace(Key{canonical(*definition), tensor.shape}, definition->tensor);
      // A value without reads is cheaper to make again, and is often a fill that an update will overwrite.
      if (!is_new && !pinned_.contains(definition->tensor) && definition->value.has_reads()) {
        first_of_[definition->tensor] = first->second;
      }
    }
  }

 private:
  // Has later statements read the first scan's tensors, if the two compute the same.
  bool merge(const Scan& scan, const Scan& first) {
    if (scan.definitions.size() != first.definitions.size()) return false;
    std::map<TensorId, TensorId> twins;
    for (size_t k = 0; k < scan.definitions.size(); ++k)
      twins[scan.definitions[k].tensor] = first.definitions[k].tensor;
    // Their directions need no comparing: equal reads of earlier steps have equal values.
    for (size_t k = 0; k < scan.definitions.size(); ++k) {
      Definition member = scan.definitions[k];
      member.value = redirect(member.value, twins);
      const Tensor& tensor = function_.tensors[member.tensor];
      if (tensor.storage != Storage::Free ||
          tensor.shape != function_.tensors[twins.at(member.tensor)].shape ||
          canonical(member) != canonical(first.definitions[k])) {
        return false;
      }
    }
    std::erase_if(twins, [&](const auto& pair) { return pinned_.contains(pair.first); });
    first_of_.merge(twins);
    return true;
  }

  // The value under indices that depend only on their position.
  Value canonical(const Definition& definition) {
    sym::Substitution names;
    const auto rename = [&](sym::Expr index) {
      if (names.size() == indices_.size()) indices_.push_back(sym::Expr::new_index("i"));
      const sym::Expr name = indices_[names.size()];
      return names[index] = name;
    };
    for (const sym::Expr index : definition.indices) rename(index);
    if (definition.value.op() != Op::State) return substitute(definition.value, names);

    Reduction reduction = definition.value[0].reduction();
    reduction.guard = substitute(reduction.guard, names);
    for (Range& range : reduction.ranges) {
      range.begin = substitute(range.begin, names);
      range.end = substitute(range.end, names);
      range.index = rename(range.index);
    }
    for (Value& term : reduction.terms) term = substitute(term, names);
    return state(reduce(std::move(reduction)), definition.value.id());
  }

  Function& function_;
  std::set<TensorId> pinned_;
  std::map<TensorId, TensorId> first_of_;
  std::vector<sym::Expr> indices_;
};

}  // namespace

void merge_common_definitions(Function& function) { Merger(function).merge(function.body, {}); }

}  // namespace tdslc::optimize
