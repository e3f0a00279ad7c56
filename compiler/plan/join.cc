// Whether two groups may share a kernel. Whether they should is for schedule.cc.
#include <algorithm>

#include "compiler/plan/group.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

// A read, or a member's write.
struct Touch {
  TensorId tensor = 0;
  std::vector<Value> subscripts;
};

std::vector<Touch> reads_in(const Group& group) {
  std::vector<Output> outputs;
  for (const Group::Member& member : group.members) outputs.push_back(member.output);
  std::vector<Touch> reads;
  for (const Value node : postorder(values_of(outputs), &Value::has_reads)) {
    if (node.op() == Op::Read)
      reads.push_back({node.id(), {node.subscripts().begin(), node.subscripts().end()}});
  }
  return reads;
}

std::vector<Range> ranges_of(const std::vector<Axis>& axes) {
  std::vector<Range> ranges;
  ranges.reserve(axes.size());
  for (const Axis& axis : axes) ranges.push_back({axis.index, index(0), index(axis.extent)});
  return ranges;
}

// Pairs the indices of a guest group with those of the host, whose kernel it would move into.
class Matching {
 public:
  Matching(const Group& guest, const Group& host, const sym::Facts& facts)
      : guest_(guest), host_(host), facts_(facts) {}

  // Takes two touches of one tensor to be of the same cell, if they can be.
  bool pair_up(const Touch& guests, const Touch& hosts) {
    sym::Substitution extended = to_host_;
    for (size_t axis = 0; axis < guests.subscripts.size(); ++axis) {
      const auto from = guests.subscripts[axis].as_index();
      const auto to = hosts.subscripts[axis].as_index();
      if (!from || !to || !is_index_of(guest_, *from) || !is_index_of(host_, *to)) continue;
      if (!extended.contains(*from) && is_taken(extended, *to)) return false;
      if (extended.emplace(*from, *to).first->second != *to) return false;
    }
    to_host_ = std::move(extended);
    return true;
  }

  // Pairs the indices that are left, in order, and checks that each pair has one range.
  bool complete() {
    std::vector<Range> parallel = ranges_of(host_.axes);
    if (spans_inner()) parallel.insert(parallel.end(), host_.inner.begin(), host_.inner.end());
    if (guest_.axes.size() + (lacks_an_axis() ? 1 : 0) != parallel.size() ||
        (!guest_.inner.empty() && guest_.inner.size() != host_.inner.size())) {
      return false;
    }
    return complete(ranges_of(guest_.axes), parallel) &&
           (guest_.inner.empty() || complete(guest_.inner, host_.inner));
  }

  bool lacks_an_axis() const { return !host_.inner.empty() && guest_.axes.size() + 1 == host_.axes.size(); }

  std::vector<Group::Member> renamed_members() const {
    std::vector<Group::Member> members = guest_.members;
    for (Group::Member& member : members) {
      const Value value = member.output.value;
      for (Value* part : values_of(member.output)) *part = substitute(*part, to_host_);
      member.output.spans_inner |= spans_inner();
      if (!member.is_reduction) continue;
      Reduction reduction = value[0].reduction();
      reduction.ranges = host_.inner;
      for (Value& term : reduction.terms) term = substitute(term, to_host_);
      member.output.value = state(reduce(std::move(reduction)), value.id());
    }
    return members;
  }

 private:
  bool spans_inner() const { return guest_.inner.empty() && guest_.axes.size() > host_.axes.size(); }

  static bool is_index_of(const Group& group, sym::Expr expr) {
    return std::ranges::count(group.axes, expr, &Axis::index) +
               std::ranges::count(group.inner, expr, &Range::index) >
           0;
  }

  static bool is_taken(const sym::Substitution& pairs, sym::Expr host_index) {
    return std::ranges::any_of(pairs, [&](const auto& pair) { return pair.second == host_index; });
  }

  bool is_same(Value guests, Value hosts) const {
    guests = substitute(guests, to_host_);
    return guests == hosts ||
           (guests.as_index() && hosts.as_index() && facts_.proves_equal(guests.index(), hosts.index()));
  }

  bool complete(const std::vector<Range>& guests, const std::vector<Range>& hosts) {
    for (const Range& guest : guests) {
      const auto host = std::ranges::find_if(hosts, [&](const Range& range) {
        const bool is_its_own = to_host_.contains(guest.index) ? to_host_.at(guest.index) == range.index
                                                               : !is_taken(to_host_, range.index);
        return is_its_own && is_same(guest.begin, range.begin) && is_same(guest.end, range.end);
      });
      if (host == hosts.end()) return false;
      to_host_[guest.index] = host->index;
    }
    return true;
  }

  const Group& guest_;
  const Group& host_;
  const sym::Facts& facts_;
  sym::Substitution to_host_;
};

// Each member is read only at the cell that the same point writes, and no member updates another.
bool is_legal(const Group& group) {
  const auto member_for = [&](TensorId tensor) {
    return std::ranges::find_if(group.members,
                                [&](const auto& member) { return member.output.tensor == tensor; });
  };
  for (const Touch& read : reads_in(group)) {
    const auto member = member_for(read.tensor);
    if (member != group.members.end() &&
        (member->output.base || member->output.subscripts != read.subscripts)) {
      return false;
    }
  }
  for (const Range& range : group.inner) {
    for (const Value end : {range.begin, range.end}) {
      for (const Value read : tensor::reads_in(end)) {
        if (member_for(read.id()) != group.members.end()) return false;
      }
    }
  }
  return std::ranges::none_of(group.members, [&](const Group::Member& member) {
    return member.output.base && member_for(*member.output.base) != group.members.end();
  });
}

}  // namespace

std::optional<Group> joined(const Group& first, const Group& second, const sym::Facts& facts) {
  const bool first_is_host =
      second.inner.empty() || (!first.inner.empty() && first.axes.size() >= second.axes.size());
  const Group& host = first_is_host ? first : second;
  Matching matching(first_is_host ? second : first, host, facts);
  const auto pair_up = [&](const Touch& firsts, const Touch& seconds) {
    return first_is_host ? matching.pair_up(seconds, firsts) : matching.pair_up(firsts, seconds);
  };

  // What flows from one to the other must pair up. What both read should, the highest rank first.
  std::vector<Touch> reads = reads_in(second);
  for (const Group::Member& member : first.members) {
    for (const Touch& read : reads) {
      if (read.tensor == member.output.tensor && !pair_up({read.tensor, member.output.subscripts}, read)) {
        return std::nullopt;
      }
    }
  }
  std::ranges::stable_sort(reads, std::greater(), [](const Touch& read) { return read.subscripts.size(); });
  std::map<TensorId, Touch> shared;
  for (const Touch& read : reads_in(first)) shared.emplace(read.tensor, read);
  for (const Touch& read : reads) {
    if (shared.contains(read.tensor)) pair_up(shared.at(read.tensor), read);
  }
  if (!matching.complete()) return std::nullopt;

  Group group{host.axes, host.inner, first_is_host ? first.members : matching.renamed_members()};
  for (const Group::Member& member : first_is_host ? matching.renamed_members() : second.members) {
    group.members.push_back(member);
  }
  group.is_uneven = first.is_uneven || second.is_uneven || matching.lacks_an_axis();
  if (!is_legal(group)) return std::nullopt;
  return group;
}

}  // namespace tdslc::plan
