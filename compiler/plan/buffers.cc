#include "compiler/plan/buffers.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "compiler/optimize/walk.h"
#include "compiler/plan/group.h"
#include "compiler/plan/in_place.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

constexpr int kForever = std::numeric_limits<int>::max();

// The times, counted in kernels and copies, from a tensor's first write to its last read.
struct Life {
  int first = 0, last = 0;
  const Kernel* writer = nullptr;
  sym::Facts facts;                // at the writer
  std::optional<TensorId> source;  // if a copy writes it
};

// Tensors that share a buffer.
struct Tenants {
  std::vector<TensorId> tensors;
  Buffer::Kind kind = Buffer::Kind::Scratch;
  int position = 0;
  bool is_swapped = false;
  int first = kForever, last = 0;
};

class Assigner {
 public:
  Assigner(const std::vector<Scheduled>& scheduled, Plan& plan) : plan_(plan), function_(plan.function) {
    add_arguments();
    number(scheduled, function_.entry_facts(), false);
    add_final_copies();

    for (const auto& [from, to] : updates_) try_sharing(from, to);
    for (const BackEdge& edge : back_edges_) share_or_swap(edge);
    for (const auto& [from, to] : finals_) try_sharing(from, to);
    for (const auto& [from, to] : entries_) try_sharing(from, to);
    make_buffers();

    plan_.steps = steps_of(scheduled);
    for (const auto& [from, to] : finals_) add_copy(plan_.steps, from, to, function_.location);
  }

 private:
  struct BackEdge {
    Repeat::Carried carried;
    int start = 0;  // of the loop
    bool may_swap = false;
  };
  using Copies = std::vector<std::pair<TensorId, TensorId>>;

  Tenants& tenants_of(TensorId tensor) { return tenants_[home_.at(tensor)]; }

  void define(TensorId tensor, Life life) {
    life.last = std::max(life.first, life.last);
    lives_[tensor] = std::move(life);
    home_[tensor] = tenants_.size();
    tenants_.push_back({.tensors = {tensor}});
  }

  void use(TensorId tensor) { lives_.at(tensor).last = std::max(lives_.at(tensor).last, now_); }

  void copy(TensorId from, TensorId to) {
    ++now_;
    use(from);
    define(to, {.first = now_, .source = from});
  }

  void pin(TensorId tensor, Buffer::Kind kind, size_t position) {
    tenants_of(tensor).kind = kind;
    tenants_of(tensor).position = static_cast<int>(position);
  }

  void add_arguments() {
    for (size_t position = 0; position < function_.parameters.size(); ++position) {
      const Parameter& parameter = function_.parameters[position];
      if (parameter.kind == Parameter::Kind::Size) continue;
      const bool is_inout = parameter.kind == Parameter::Kind::Inout;
      define(parameter.tensor, {.last = is_inout && parameter.updated != parameter.tensor ? 0 : kForever});
      const Buffer::Kind kind =
          parameter.kind == Parameter::Kind::Scalar ? Buffer::Kind::Scalar : Buffer::Kind::Input;
      pin(parameter.tensor, is_inout ? Buffer::Kind::Inout : kind, position);
    }
  }

  void add_final_copies() {
    const auto add = [&](TensorId from) {
      const TensorId to = optimize::add_version(function_, from);
      copy(from, to);
      lives_.at(to).last = kForever;
      finals_.emplace_back(from, to);
      return to;
    };
    for (size_t position = 0; position < function_.results.size(); ++position) {
      pin(add(function_.results[position].tensor), Buffer::Kind::Result, position);
    }
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.kind == Parameter::Kind::Inout && parameter.updated != parameter.tensor) {
        share(parameter.tensor, add(parameter.updated));
      }
    }
  }

  void number(const std::vector<Scheduled>& steps, const sym::Facts& facts, bool is_captured) {
    for (const Scheduled& step : steps) {
      if (const auto* loop = std::get_if<ScheduledLoop>(&step)) {
        number(*loop, facts, is_captured);
        continue;
      }
      const auto& kernel = std::get<Kernel>(step);
      ++now_;
      for (const Output& output : kernel.outputs) {
        if (output.is_stored) define(output.tensor, {.first = now_, .writer = &kernel, .facts = facts});
        if (!output.base) continue;
        use(*output.base);
        updates_.emplace_back(*output.base, output.tensor);
      }
      for (const Value read : reads_of(kernel)) {
        if (lives_.contains(read.id())) use(read.id());
      }
    }
  }

  void number(const ScheduledLoop& loop, sym::Facts facts, bool is_captured) {
    const Repeat& repeat = loop.repeat;
    const int before = now_;
    for (const Repeat::Carried& carried : repeat.carried) {
      copy(carried.initial, carried.current);
      entries_.emplace_back(carried.initial, carried.current);
    }
    const int start = ++now_;
    for (const Repeat::Carried& carried : repeat.carried) use(carried.current);

    // A GPU replays the body of a loop with a flag, with the addresses that it had the first time.
    is_captured |= !repeat.condition.is(1);
    optimize::assume_in_range(facts, repeat.range);
    number(loop.body, facts, is_captured);
    for (const Repeat::Carried& carried : repeat.carried) {
      copy(carried.next, carried.final);
      share(carried.current, carried.final);
      back_edges_.push_back({carried, start, !is_captured});
    }
    ++now_;
    for (const Repeat::Carried& carried : repeat.carried) use(carried.final);
    // What the body reads from outside, it reads again in the next round.
    for (auto& [tensor, life] : lives_) {
      if (life.first <= before && life.last > start) life.last = std::max(life.last, now_);
    }
  }

  bool interfere(TensorId a, TensorId b) const {
    if (lives_.at(b).first < lives_.at(a).first) std::swap(a, b);
    const Life& older = lives_.at(a);
    const Life& newer = lives_.at(b);
    if (older.last != newer.first || older.first == newer.first) return older.last >= newer.first;
    if (newer.writer == nullptr) return newer.source != a;
    const Output& output = *std::ranges::find(newer.writer->outputs, b, &Output::tensor);
    return output.base.value_or(a) != a || !can_overwrite(*newer.writer, a, output, newer.facts);
  }

  void share(TensorId a, TensorId b) {
    Tenants& kept = tenants_of(a);
    const Tenants moved = std::exchange(tenants_of(b), {});
    const size_t home = home_.at(a);
    for (const TensorId tensor : moved.tensors) {
      home_[tensor] = home;
      kept.tensors.push_back(tensor);
    }
    kept.is_swapped |= moved.is_swapped;
    if (moved.kind != Buffer::Kind::Scratch) pin(a, moved.kind, moved.position);
  }

  bool try_sharing(TensorId a, TensorId b) {
    if (home_.at(a) == home_.at(b)) return true;
    const Tenants& one = tenants_of(a);
    const Tenants& other = tenants_of(b);
    const auto is_argument = [](const Tenants& tenants) { return tenants.kind != Buffer::Kind::Scratch; };
    if ((is_argument(one) && (is_argument(other) || other.is_swapped)) ||
        (is_argument(other) && one.is_swapped))
      return false;
    for (const TensorId left : one.tensors) {
      if (std::ranges::any_of(other.tensors, [&](TensorId right) { return interfere(left, right); }))
        return false;
    }
    share(a, b);
    return true;
  }

  void share_or_swap(const BackEdge& edge) {
    if (try_sharing(edge.carried.final, edge.carried.next) || !edge.may_swap) return;
    Tenants& state = tenants_of(edge.carried.final);
    Tenants& next = tenants_of(edge.carried.next);
    const int end = lives_.at(edge.carried.final).first;
    const auto is_inside = [&](TensorId tensor) {
      return lives_.at(tensor).first > edge.start && lives_.at(tensor).last <= end;
    };
    const auto is_read_at_end = [&](TensorId tensor) {
      return lives_.at(tensor).first < end && lives_.at(tensor).last >= end;
    };
    if (state.kind != Buffer::Kind::Scratch || next.kind != Buffer::Kind::Scratch ||
        !std::ranges::all_of(next.tensors, is_inside) || std::ranges::any_of(state.tensors, is_read_at_end)) {
      return;
    }
    state.is_swapped = next.is_swapped = true;
    swaps_.emplace(edge.carried.next, edge.carried.final);
  }

  void make_buffers() {
    std::vector<Tenants*> in_order;
    int swaps_first = kForever;
    int swaps_last = 0;
    for (Tenants& tenants : tenants_) {
      for (const TensorId tensor : tenants.tensors) {
        tenants.first = std::min(tenants.first, lives_.at(tensor).first);
        tenants.last = std::max(tenants.last, lives_.at(tensor).last);
      }
      if (tenants.is_swapped) swaps_first = std::min(swaps_first, tenants.first);
      if (tenants.is_swapped) swaps_last = std::max(swaps_last, tenants.last);
      if (!tenants.tensors.empty()) in_order.push_back(&tenants);
    }
    // A swapped buffer may end up in its partner's slot.
    for (Tenants* tenants : in_order) {
      if (tenants->is_swapped) std::tie(tenants->first, tenants->last) = std::pair(swaps_first, swaps_last);
    }
    std::ranges::stable_sort(in_order, {}, &Tenants::first);

    plan_.buffer_of.assign(function_.tensors.size(), -1);
    for (const Tenants* tenants : in_order) {
      const Tensor& tensor = function_.tensors[tenants->tensors.front()];
      Buffer buffer{tenants->kind, tensor.name, tensor.type, tensor.shape, tenants->position};
      if (buffer.kind == Buffer::Kind::Scratch) {
        buffer.position = take_slot(*tenants);
      } else if (buffer.kind == Buffer::Kind::Result) {
        buffer.name = function_.results[buffer.position].name;
      } else {
        buffer.name = function_.parameters[buffer.position].name;
        buffer.shape = function_.tensors[function_.parameters[buffer.position].tensor].shape;
      }
      for (const TensorId tenant : tenants->tensors)
        plan_.buffer_of[tenant] = static_cast<int>(plan_.buffers.size());
      plan_.buffers.push_back(std::move(buffer));
    }
  }

  // A free slot whose last tenants had the same shape, since a slot is as large as the largest.
  int take_slot(const Tenants& tenants) {
    const auto shape_of = [&](const Tenants& some) { return function_.tensors[some.tensors.front()].shape; };
    auto slot = std::ranges::find_if(slots_, [&](const Tenants* last) {
      return last->last < tenants.first && std::ranges::is_permutation(shape_of(*last), shape_of(tenants));
    });
    if (slot == slots_.end()) slot = slots_.insert(slot, nullptr);
    *slot = &tenants;
    return static_cast<int>(slot - slots_.begin());
  }

  void add_copy(std::vector<Step>& steps, TensorId from, TensorId to, const Location& location) const {
    if (home_.at(from) == home_.at(to)) return;
    const Origin origin{location, "a copy of " + function_.tensors[from].name};
    const Definition copy = optimize::copy_definition(function_, to, from, origin);
    steps.emplace_back(kernel_of(function_, *group_of(function_, copy), [](TensorId) { return true; }));
  }

  std::vector<Step> steps_of(const std::vector<Scheduled>& scheduled) const {
    std::vector<Step> steps;
    for (const Scheduled& step : scheduled) {
      if (const auto* kernel = std::get_if<Kernel>(&step)) {
        for (const Output& output : kernel->outputs) {
          if (output.base) add_copy(steps, *output.base, output.tensor, kernel->statements.back().location);
        }
        steps.emplace_back(*kernel);
        continue;
      }
      const Repeat& repeat = std::get<ScheduledLoop>(step).repeat;
      Loop loop{.range = repeat.range,
                .body = steps_of(std::get<ScheduledLoop>(step).body),
                .origin = repeat.origin};
      if (!repeat.condition.is(1)) loop.flag = repeat.condition.id();
      for (const Repeat::Carried& carried : repeat.carried) {
        add_copy(steps, carried.initial, carried.current, repeat.origin.location);
        if (swaps_.contains(carried.next) && home_.at(carried.next) != home_.at(carried.final)) {
          loop.body.emplace_back(Swap{plan_.buffer_of[carried.next], plan_.buffer_of[carried.final]});
        } else {
          add_copy(loop.body, carried.next, carried.final, repeat.origin.location);
        }
      }
      steps.emplace_back(std::move(loop));
    }
    return steps;
  }

  Plan& plan_;
  Function& function_;
  int now_ = 0;
  std::map<TensorId, Life> lives_;
  std::vector<Tenants> tenants_;
  std::map<TensorId, size_t> home_;
  Copies updates_, entries_, finals_;
  std::vector<BackEdge> back_edges_;
  std::map<TensorId, TensorId> swaps_;
  std::vector<const Tenants*> slots_;
};

}  // namespace

void assign_buffers(const std::vector<Scheduled>& scheduled, Plan& plan) { Assigner(scheduled, plan); }

}  // namespace tdslc::plan
