// distribute(): loop distribution round the cycles of the dependence graph, after Allen and Kennedy.
#include <algorithm>
#include <bit>
#include <map>

#include "compiler/lift/passes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using Combine = Assignment::Combine;
using Members = std::vector<size_t>;  // places in the list of assignments, in order
// Bit k: an instance of one assignment must precede one of another in a later iteration of their k-th loop,
// and in the same iteration of those outside it.
using Levels = uint64_t;
constexpr Levels kSameIteration = Levels{1} << 63;
constexpr size_t kMostLoops = 16;

class Distributor {
 public:
  explicit Distributor(Program& program) : program_(program), all_(program.assignments) {}

  // `serial` are the loops that stay round the members. No loop of theirs outside `level` carries a
  // dependence.
  Steps distribute(const Members& members, size_t level, const std::vector<Loop>& serial) {
    Steps steps;
    for (const Members& cycle : cycles_in_order(members, level)) {
      const Levels open = ~Levels{0} << level & ~kSameIteration;
      Levels carried = 0;
      for (const size_t from : cycle) {
        for (const size_t to : cycle) carried |= levels(from, to) & open;
      }
      std::optional<Steps> whole =
          carried == 0 ? on_whole_arrays(program_, all_[cycle[0]], serial) : std::nullopt;
      if (whole) {
        steps.insert(steps.end(), whole->begin(), whole->end());
      } else {
        for (const size_t member : cycle) carried |= overwritten_reads(member) & open;
        steps.push_back(in_order(cycle, carried, level, serial));
      }
    }
    return steps;
  }

 private:
  // Keeps the outermost loop that carries a dependence, and moves it out past those that carry none.
  Step in_order(const Members& cycle, Levels carried, size_t level, std::vector<Loop> serial) {
    const std::vector<Loop>& loops = all_[cycle[0]].loops;
    const auto is_serial = [&](Expr index) { return std::ranges::count(serial, index, &Loop::index) > 0; };
    const auto can_be_outermost = [&](const Loop& loop) {
      return std::ranges::all_of(loop.begin.free_indices(), is_serial) &&
             std::ranges::all_of(loop.end.free_indices(), is_serial);
    };
    size_t kept = carried != 0 ? std::countr_zero(carried) : loops.size();
    if (kept == loops.size() || !can_be_outermost(loops[kept]))
      kept = std::ranges::find_if_not(loops, is_serial, &Loop::index) - loops.begin();
    serial.push_back(loops.at(kept));
    return {Step::Kind::Repeat, {}, {loops[kept]}, distribute(cycle, std::max(level, kept + 1), serial)};
  }

  // The strongly connected components, each after those that it depends on, and otherwise in the source's
  // order.
  std::vector<Members> cycles_in_order(const Members& members, size_t level) {
    const size_t count = members.size();
    std::vector reaches(count, std::vector<bool>(count));
    for (size_t from = 0; from < count; ++from) {
      for (size_t to = 0; to < count; ++to)
        reaches[from][to] = from == to || levels(members[from], members[to]) >> level != 0;
    }
    for (size_t via = 0; via < count; ++via) {
      for (size_t from = 0; from < count; ++from) {
        for (size_t to = 0; reaches[from][via] && to < count; ++to)
          reaches[from][to] = reaches[from][to] || reaches[via][to];
      }
    }
    std::vector<Members> cycles;
    std::vector<bool> is_placed(count);
    const std::function<void(size_t)> place = [&](size_t member) {
      Members cycle;
      for (size_t other = 0; other < count; ++other) {
        if (!reaches[other][member] || is_placed[other]) continue;
        if (reaches[member][other]) {
          is_placed[other] = true;
          cycle.push_back(members[other]);
        } else {
          place(other);
        }
      }
      if (!cycle.empty()) cycles.push_back(std::move(cycle));
    };
    for (size_t member = 0; member < count; ++member) place(member);
    return cycles;
  }

  Levels levels(size_t from, size_t to) {
    const auto [known, is_new] = levels_.try_emplace({from, to});
    if (!is_new) return known->second;
    const Assignment &a = all_[from], &b = all_[to];
    const auto kind = [](Combine combine) { return combine == Combine::Subtract ? Combine::Add : combine; };
    std::vector<std::pair<Value, Value>> pairs;
    if (a.array() == b.array() && (a.combine == Combine::None || kind(a.combine) != kind(b.combine)))
      pairs.emplace_back(a.target, b.target);
    for (const Value read : b.reads()) {
      if (read.id() == a.array()) pairs.emplace_back(a.target, read);
    }
    // A statement on whole arrays reads before it writes.
    for (const Value read : from != to ? a.reads() : Values{}) {
      if (read.id() == b.array()) pairs.emplace_back(read, b.target);
    }
    for (const auto& [first, second] : pairs) known->second |= levels_between(a, first, b, second, from < to);
    return known->second;
  }

  // Where the assignment overwrites what it has read. Its loops may run at once, but not in another order.
  Levels overwritten_reads(size_t member) const {
    const Assignment& it = all_[member];
    Levels found = 0;
    for (const Value read : it.reads()) {
      if (read.id() == it.array()) found |= levels_between(it, read, it, it.target, false);
    }
    return found;
  }

  Levels levels_between(const Assignment& a, Value first, Assignment b, Value second,
                        bool is_written_first) const {
    const size_t shared = shared_loops(a, b);
    sym::Substitution later;
    for (Loop& loop : b.loops) loop.index = later[loop.index] = Expr::new_index(loop.index.name());
    b.transform([&](Value part) { return tensor::substitute(part, later); });
    second = tensor::substitute(second, later);

    // A read in a condition happens whether or not that holds.
    const auto facts_for = [](sym::Facts facts, const Assignment& each, Value access) {
      for (const Loop& loop : each.loops) assume_in(facts, loop);
      if (std::ranges::count(reads_in(each.condition), access) == 0) tensor::assume(facts, each.condition);
      return facts;
    };
    sym::Facts facts = facts_for(facts_for(program_.facts, a, first), b, second);
    for (size_t axis = 0; axis < first.subscripts().size(); ++axis) {
      if (first[axis].as_index() && second[axis].as_index())
        facts.assume_zero(first[axis].index() - second[axis].index());
    }
    Levels found = 0;
    for (size_t level = 0; level < shared; ++level) {
      const Expr distance = b.loops[level].index - a.loops[level].index;
      sym::Facts carried = facts;
      carried.assume_nonnegative((a.loops[level].reverse ? -distance : distance) - 1);
      if (!carried.is_contradictory()) found |= Levels{1} << level;
      facts.assume_zero(distance);
    }
    return is_written_first && !facts.is_contradictory() ? found | kSameIteration : found;
  }

  Program& program_;
  const std::vector<Assignment> all_;
  std::map<std::pair<size_t, size_t>, Levels> levels_;
};

}  // namespace

Steps distribute(Program& program) {
  Members members;
  for (const Assignment& assignment : program.assignments) {
    if (assignment.loops.size() > kMostLoops)
      refuse(program.arrays[assignment.array()].location, "this is assigned inside more than 16 loops");
    members.push_back(members.size());
  }
  return Distributor(program).distribute(members, 0, {});
}

}  // namespace tdslc::lift
