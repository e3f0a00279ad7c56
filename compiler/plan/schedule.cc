#include "compiler/plan/schedule.h"

#include <algorithm>
#include <set>

#include "compiler/optimize/walk.h"
#include "compiler/plan/families.h"
#include "compiler/plan/group.h"
#include "compiler/plan/in_place.h"

namespace tdslc::plan {

using namespace tensor;
using optimize::Body;

namespace {

constexpr size_t kMostMembers = 48;
constexpr size_t kSiblingsTried = 4;  // for each tensor read

// Schedules one body. A statement joins the groups that it reads from, and then those that read what it
// reads, for as long as that is legal and pays.
class Scheduler {
 public:
  Scheduler(const Function& function, const Options& options, const std::set<TensorId>& pinned,
            sym::Facts facts)
      : function_(function), options_(options), pinned_(pinned), facts_(std::move(facts)) {}

  std::vector<Scheduled> run(const Body& body) {
    for (const Statement& statement : body) {
      size_t node = add_node(statement);
      while (const auto joined = try_joining(node)) node = *joined;
    }
    std::vector<bool> is_placed(nodes_.size());
    std::vector<Scheduled> steps;
    for (size_t node = 0; node < nodes_.size(); ++node) place(find(node), is_placed, steps);
    return steps;
  }

 private:
  struct Node {
    const Statement* statement = nullptr;
    std::optional<Group> group;
    size_t joined_to = 0;
    std::set<TensorId> inputs;
    std::set<size_t> after;  // the nodes that must run first
  };

  size_t find(size_t node) const {
    while (nodes_[node].joined_to != node) node = nodes_[node].joined_to;
    return node;
  }

  size_t add_node(const Statement& statement) {
    const size_t number = nodes_.size();
    Node node{.statement = &statement, .group = group_of(function_, statement), .joined_to = number};
    // Running after the readers of an old version lets a statement overwrite it.
    const auto overwrites = [&](TensorId old) {
      node.after.insert(readers_[old].begin(), readers_[old].end());
    };
    if (const auto* update = std::get_if<Update>(&statement)) overwrites(update->base);
    if (const auto* repeat = std::get_if<Repeat>(&statement)) {
      for (const Repeat::Carried& carried : repeat->carried) overwrites(carried.initial);
    }
    for (const TensorId input : inputs_of(statement)) {
      node.inputs.insert(input);
      readers_[input].push_back(number);
      if (writer_.contains(input)) node.after.insert(writer_.at(input));
    }
    for (const TensorId output : outputs_of(statement)) writer_[output] = number;
    nodes_.push_back(std::move(node));
    return number;
  }

  std::vector<size_t> candidates(size_t node) {
    std::set<size_t, std::greater<>> producers;
    std::set<size_t, std::greater<>> siblings;
    for (const TensorId input : nodes_[node].inputs) {
      if (writer_.contains(input)) producers.insert(find(writer_.at(input)));
      if (function_.tensors[input].shape.empty() && !nodes_[node].group->axes.empty()) continue;
      const std::vector<size_t>& readers = readers_[input];
      for (size_t k = readers.size() - std::min(readers.size(), kSiblingsTried + 1); k < readers.size();
           ++k) {
        siblings.insert(find(readers[k]));
      }
    }
    // A launch costs more than any scalar's arithmetic, so scalars share one even with nothing in common.
    const bool is_scalar = nodes_[node].group->axes.empty() && nodes_[node].group->inner.empty();
    const size_t reach = options_.fewest_kernels ? nodes_.size() : is_scalar ? kSiblingsTried + 1 : 0;
    for (size_t k = nodes_.size() - std::min(nodes_.size(), reach); k < nodes_.size(); ++k)
      siblings.insert(find(k));

    std::vector<size_t> found(producers.begin(), producers.end());
    std::ranges::copy_if(siblings, std::back_inserter(found),
                         [&](size_t other) { return !producers.contains(other); });
    std::erase_if(found, [&](size_t other) { return other == node || !nodes_[other].group; });
    return found;
  }

  bool is_right_after(size_t later, size_t earlier) const {
    return std::ranges::any_of(nodes_[later].after, [&](size_t other) { return find(other) == earlier; });
  }

  // Whether some third node must run after the one and before the other.
  bool is_between(size_t earlier, size_t later) const {
    std::set<size_t> seen = {later};
    for (std::vector<size_t> open = {later}; !open.empty();) {
      const size_t node = open.back();
      open.pop_back();
      for (const size_t before : nodes_[node].after) {
        if (find(before) == earlier && node != later) return true;
        if (find(before) != earlier && seen.insert(find(before)).second) open.push_back(find(before));
      }
    }
    return false;
  }

  std::optional<size_t> try_joining(size_t node) {
    if (!nodes_[node].group) return std::nullopt;
    for (const size_t other : candidates(node)) {
      const bool node_is_first =
          is_right_after(other, node) || (node < other && !is_right_after(node, other));
      const size_t first = node_is_first ? node : other;
      const size_t second = node_is_first ? other : node;
      auto group = joined(*nodes_[first].group, *nodes_[second].group, facts_);
      if (!group || !pays(*group, *nodes_[first].group, *nodes_[second].group) || is_between(first, second) ||
          is_between(second, first)) {
        continue;
      }
      Node& kept = nodes_[std::min(node, other)];
      Node& gone = nodes_[std::max(node, other)];
      kept.group = std::move(group);
      kept.inputs.merge(gone.inputs);
      kept.after.merge(gone.after);
      gone = {.joined_to = std::min(node, other)};
      return gone.joined_to;
    }
    return std::nullopt;
  }

  bool pays(const Group& both, const Group& first, const Group& second) const {
    // What is promised to be stored is also read from there, and not computed again.
    const auto is_read_from_memory = [&](const Group::Member& member) {
      const TensorId tensor = member.output.tensor;
      return function_.tensors[tensor].storage == Storage::Stored &&
             std::ranges::any_of(second.members, [&](const Group::Member& reader) {
               return std::ranges::count(reads_of({.outputs = {reader.output}}), tensor, &Value::id) > 0;
             });
    };
    if (std::ranges::any_of(first.members, is_read_from_memory)) return false;
    const auto all = [](TensorId) { return true; };
    if (both.is_uneven && kernel_of(function_, both, all).family != Family::Chain) return false;
    if (options_.fewest_kernels) return true;
    if (both.members.size() > kMostMembers) return false;
    const Kernel kernel = kernel_of(function_, both, all);
    for (const Output& output : kernel.outputs) {
      if (output.base && !can_overwrite(kernel, *output.base, output, facts_)) return false;
      // Writing across the direction of the sweep is a transposition, which Map does in tiles.
      const sym::Expr along = kernel.runs_along_inner ? kernel.inner.back().index
                              : kernel.axes.empty()   ? sym::Expr(0)
                                                      : kernel.axes.back().index;
      if (output.spans_inner && contiguous_index(kernel, output.subscripts).value_or(along) != along)
        return false;
    }
    for (const Group* part : {&first, &second}) {
      const Kernel alone = kernel_of(function_, *part, all);
      if ((alone.family == Family::Contract || alone.family == Family::Chain) &&
          kernel.family != alone.family)
        return false;
      if (alone.family == Family::Reduce && kernel.family == Family::Reduce &&
          alone.runs_along_inner != kernel.runs_along_inner) {
        return false;
      }
      if (alone.family == Family::Map && kernel.family == Family::Map && !alone.axes.empty() &&
          contiguous_index(kernel, kernel.outputs[part == &first ? 0 : first.members.size()].subscripts)
                  .value_or(kernel.axes.back().index) != kernel.axes.back().index) {
        return false;
      }
    }
    return true;
  }

  void place(size_t number, std::vector<bool>& is_placed, std::vector<Scheduled>& steps) {
    if (is_placed[number]) return;
    is_placed[number] = true;
    const Node& node = nodes_[number];
    for (const size_t before : node.after) place(find(before), is_placed, steps);

    const auto is_stored = [&](TensorId id) {
      const Tensor& tensor = function_.tensors[id];
      return pinned_.contains(id) || tensor.storage == Storage::Stored ||

             std::ranges::any_of(readers_[id], [&](size_t reader) { return find(reader) != number; });
    };
    if (node.group) {
      steps.emplace_back(kernel_of(function_, *node.group, is_stored));
    } else if (const auto* update = std::get_if<Update>(node.statement)) {
      steps.emplace_back(kernel_of(*update, facts_));
    } else if (const auto* scan = std::get_if<Scan>(node.statement)) {
      steps.emplace_back(kernel_of(function_, *scan, is_stored));
    } else {
      const auto& repeat = std::get<Repeat>(*node.statement);
      sym::Facts inside = facts_;
      optimize::assume_in_range(inside, repeat.range);
      steps.emplace_back(ScheduledLoop{{repeat.range, repeat.condition, repeat.carried, {}, repeat.origin},
                                       Scheduler(function_, options_, pinned_, inside).run(repeat.body)});
    }
  }

  const Function& function_;
  const Options& options_;
  const std::set<TensorId>& pinned_;
  sym::Facts facts_;
  std::vector<Node> nodes_;
  std::map<TensorId, size_t> writer_;
  std::map<TensorId, std::vector<size_t>> readers_;
};

}  // namespace

std::vector<Scheduled> schedule(const Function& function, const Options& options) {
  return Scheduler(function, options, optimize::pinned_tensors(function), function.entry_facts())
      .run(function.body);
}

}  // namespace tdslc::plan
