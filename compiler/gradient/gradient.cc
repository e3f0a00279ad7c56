// The backward sweep: from the last statement to the first, and in each from its value down to its reads.
#include "compiler/gradient/gradient.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "compiler/gradient/activity.h"
#include "compiler/gradient/cotangents.h"
#include "compiler/gradient/parts.h"
#include "compiler/gradient/reducers.h"
#include "compiler/gradient/shifts.h"
#include "compiler/gradient/slopes.h"
#include "compiler/gradient/sums.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

using Kind = Reducer::Kind;
using Combine = Update::Combine;

constexpr std::array<std::pair<Kind, Combine>, 4> kCombines = {{{Kind::Sum, Combine::Add},
                                                                {Kind::Prod, Combine::Mul},
                                                                {Kind::Max, Combine::Max},
                                                                {Kind::Min, Combine::Min}}};

class Sweep {
 public:
  Sweep(Writer& writer, Activity activity)
      : writer_(writer), function_(writer.function), activity_(std::move(activity)), cotangents_(writer) {}

  void seed(const Seed& seed) {
    if (!activity_.moves(seed.result)) return;
    const Type type = function_.tensors[seed.result].type;
    const Value given = seed.cotangent
                            ? read(*seed.cotangent, type, indices_of(cotangents_.cell_of(seed.result)))
                            : number(type, 1);
    cotangents_.add(seed.result, Adjoint{cast(widened(type), given)});
  }

  void name_axes(const Definition& definition) {
    cotangents_.cell_of(definition.tensor, indices_of(loops_of(function_, definition)));
  }

  void go_back(const Statement& statement) {
    if (std::ranges::none_of(outputs_of(statement), [&](TensorId output) { return cotangents_.has(output); }))
      return;
    std::visit(
        [&](const auto& kind) {
          try {
            writer_.origin = {kind.origin.location, "the gradient of " + kind.origin.text};
            name_ = function_.tensors[outputs_of(statement).front()].name;
            go_back_through(kind);
          } catch (Obstacle& obstacle) {
            obstacle.origin = kind.origin;
            throw;
          }
        },
        statement);
  }

  TensorId finish(TensorId input) {
    writer_.origin.text = "the gradient of " + function_.tensors[input].name;
    return cotangents_.settle_as_tensor(input);
  }

 private:
  // Hands a value's cotangent down to the tensors that it reads. `stored` equals the value, if it is given.
  void pull_back(Value root, const Adjoint& adjoint, const Loops& loops, Value stored = {}) {
    const auto enter = [&](Value node) {
      return node.op() != Op::State && node.op() != Op::Read && activity_.moves(node);
    };
    std::unordered_map<Value, Adjoint> adjoints;
    const auto give = [&](Value node, const Adjoint& share) {
      if (!activity_.moves(node) || share.taken.is(0)) return;
      if (const auto [sum, is_new] = adjoints.try_emplace(node, share); !is_new)
        sum->second = sum->second + share;
    };
    give(root, adjoint);
    const std::vector<Value> order = postorder(root, enter);
    for (const Value node : std::views::reverse(order)) {
      if (!adjoints.contains(node)) continue;
      const Adjoint own = adjoints.at(node);
      if (node.op() == Op::Read) {
        cotangents_.add(
            node.id(),
            {loops, {node.subscripts().begin(), node.subscripts().end()}, own.only_where(node.guard())});
      } else if (node.op() == Op::State) {
        pull_back_terms(node, own, loops);
      } else {
        for (const auto& [operand, share] : shares_of(node, node == root && stored ? stored : node, own))
          give(operand, share);
      }
    }
  }

  // Each comparison must see the same rounding of a term, which the language promises for a local.
  Value as_local(Kind kind, Value term, const Loops& loops) {
    const bool is_local = (term.op() == Op::Cast ? term[0] : term).op() == Op::Read;
    return kind == Kind::Sum || is_local ? term : writer_.hold(name_ + "_term", term, loops);
  }

  void pull_back_terms(Value node, const Adjoint& adjoint, const Loops& outer) {
    const Reduction& reduction = node[0].reduction();
    const Kind kind = reduction.reducer.kind;
    if (kind == Kind::Custom) throw Obstacle{"the reducer '" + reduction.reducer.name + "'"};
    sym::Substitution own;
    const Loops inner = renamed(reduction.ranges, own);
    Loops loops = outer;
    loops.insert(loops.end(), inner.begin(), inner.end());
    const Value term = substitute(reduction.terms[0], own);
    const Adjoint whole = adjoint.only_where(reduction.guard);
    if (kind == Kind::Sum) return pull_back(term, share_of_term(node, whole), loops);

    const Value local = as_local(kind, term, loops);
    std::vector<Value> tallies;
    for (const Tally& tally : tallies_for(kind)) {
      const Value total = guarded(reduced(tally.kind, inner, tally.of(local, tallies)), reduction.guard);
      tallies.push_back(writer_.hold(name_ + "_" + tally.name, total, outer));
    }
    pull_back(term, share_among(kind, whole, local, tallies), loops, local);
  }

  void pull_back(const Definition& definition, const Cotangent& cotangent) {
    const Loops loops = loops_of(function_, definition);
    pull_back(definition.value, cotangent.at(indices_of(loops)), loops,
              function_.read(definition.tensor, definition.indices));
  }

  void go_back_through(const Definition& definition) {
    const Type type = narrow_type_of_contraction(definition.value).value_or(widened(definition.value.type()));
    pull_back(definition, *cotangents_.settle(definition.tensor, type));
  }

  // The same cell of a tensor that `cell` reads, at each point of an update.
  static Value at_points(Value cell, const Update& update) {
    return read(cell.id(), cell.type(), update.subscripts, update.condition);
  }

  static Update like(Update update, Combine combine, Value value) {
    update.combine = combine;
    update.value = value;
    return update;
  }

  // Whether a point is the last to overwrite its cell, found one index after another.
  Value is_last_writer(Update update, const Loops& cell) {
    for (const Range& range : update.is_injective ? Loops() : Loops(update.ranges)) {
      const Value position = apply(Op::Sub, {index(range.index), range.begin});
      const Value last = writer_.update(writer_.define(name_ + "_last", cell, index(-1)),
                                        like(update, Combine::Max, position));
      update.condition = both(update.condition, apply(Op::Equal, {at_points(last, update), position}));
    }
    return update.condition;
  }

  void go_back_through_overwrite(const Update& update, const Cotangent& after) {
    if (activity_.moves(update.value))
      pull_back(update.value, after.at(update.subscripts, is_last_writer(update, after.cell)), update.ranges);
    if (!activity_.moves(update.base)) return;
    const Value all = writer_.define(cotangents_.name_for(update.base), after.cell, after.adjoint.masked());
    const Value kept = writer_.update(all, like(update, Combine::Overwrite, constant_like(all, 0)));
    cotangents_.add(update.base, {after.cell, indices_of(after.cell), {.value = kept, .has_gaps = true}});
  }

  void go_back_through(const Update& update) {
    const Type type = function_.tensors[update.base].type;
    const Cotangent after = *cotangents_.settle(update.tensor, widened(type));
    if (update.combine == Combine::Overwrite) return go_back_through_overwrite(update, after);

    // The old cell is one more term.
    const Kind kind = std::ranges::find(kCombines, update.combine, &std::pair<Kind, Combine>::second)->first;
    const Value old = cast(update.value.type(), read(update.base, type, indices_of(after.cell)));
    const Value local = as_local(kind, update.value, update.ranges);
    std::vector<Value> in_cell;
    std::vector<Value> at_point;
    for (const Tally& tally : tallies_for(kind)) {
      const Combine combine =
          std::ranges::find(kCombines, tally.kind, &std::pair<Kind, Combine>::first)->second;
      const Value start = writer_.define(name_ + "_" + tally.name, after.cell, tally.of(old, in_cell));
      in_cell.push_back(writer_.update(start, like(update, combine, tally.of(local, at_point))));
      at_point.push_back(at_points(in_cell.back(), update));
    }
    const Cotangent wide{after.cell, after.adjoint.with_finite_slope(cast(old.type(), after.adjoint.value))};
    pull_back(old, share_among(kind, wide.adjoint, old, in_cell), after.cell);
    pull_back(update.value, share_among(kind, wide.at(update.subscripts, update.condition), local, at_point),
              update.ranges);
  }

  // The cotangents of a scan's tensors are those of a scan that runs the other way.
  void go_back_through(const Scan& scan) {
    std::map<TensorId, Adjoint> later;  // what each has received from statements after the scan
    for (const Definition& member : scan.definitions) {
      const auto cotangent = cotangents_.settle(member.tensor, widened(member.value.type()));
      if (cotangent) later[member.tensor] = cotangent->adjoint;
    }
    for (const auto& [tensor, adjoint] : later) cotangents_.add(tensor, adjoint);
    for (const Definition& member : scan.definitions) cotangents_.scanned.insert(member.tensor);

    std::map<TensorId, TensorId> cotangent_of;
    const auto is_due = [&](const Definition& member) {
      return cotangents_.has(member.tensor) && !cotangent_of.contains(member.tensor);
    };
    for (auto member = scan.definitions.begin();
         (member = std::ranges::find_if(scan.definitions, is_due)) != scan.definitions.end();) {
      const TensorId tensor = member->tensor;
      const Type type = widened(member->value.type());
      const Tensor forward = function_.tensors[tensor];
      cotangent_of[tensor] =
          function_.add({cotangents_.name_for(tensor), type, forward.shape, Storage::Free, forward.is_named});
      const Loops& cell = cotangents_.cell_of(tensor);
      const bool has_gaps =
          !later.contains(tensor) || later.at(tensor).has_gaps || !later.at(tensor).taken.is(1);
      pull_back(
          *member,
          {cell, {.value = read(cotangent_of.at(tensor), type, indices_of(cell)), .has_gaps = has_gaps}});
    }
    cotangents_.scanned.clear();
    write_reversed(scan, cotangent_of);
  }

  void write_reversed(const Scan& scan, const std::map<TensorId, TensorId>& cotangent_of) {
    Scan backward{.origin = writer_.origin};
    sym::Substitution steps;
    for (const Scan::Axis& axis : scan.axes) {
      backward.axes.push_back({sym::Expr::new_index(axis.index.name()), axis.extent, !axis.reverse});
      steps[axis.index] = backward.axes.back().index;
    }
    for (const Definition& member : std::views::reverse(scan.definitions)) {
      if (!cotangent_of.contains(member.tensor)) continue;
      Definition definition{.tensor = cotangent_of.at(member.tensor),
                            .origin = {member.origin.location, "the gradient of " + member.origin.text}};
      sym::Substitution own;
      for (const Range& axis : cotangents_.cell_of(member.tensor)) {
        const sym::Expr forward = member.indices[definition.indices.size()];
        definition.indices.push_back(own[axis.index] =
                                         steps.contains(forward) ? steps.at(forward) : axis.index);
      }
      definition.value = substitute(cotangents_.take(member.tensor), own);
      backward.definitions.push_back(std::move(definition));
    }
    writer_.statements.emplace_back(std::move(backward));
  }

  [[noreturn]] static void go_back_through(const Repeat& /*repeat*/) { throw Obstacle{"'repeat'"}; }

  Writer& writer_;
  Function& function_;
  Activity activity_;
  Cotangents cotangents_;
  std::string name_;  // of the tensor that the statement in hand defines
};

}  // namespace

std::vector<TensorId> differentiate(Function& function, std::vector<Statement>& block,
                                    const Request& request) {
  Writer forward{function, request.facts};
  for (const Statement& statement : std::span(block).subspan(request.first))
    write_in_parts(forward, statement);

  Writer backward{function, request.facts, {}, forward.origin};
  Sweep sweep(backward, Activity(forward.statements, request.inputs,
                                 cancelling_shifts(forward.statements, request.seeds)));
  for (const Statement& statement : forward.statements) {
    if (const auto* definition = std::get_if<Definition>(&statement)) sweep.name_axes(*definition);
    if (const auto* scan = std::get_if<Scan>(&statement)) {
      for (const Definition& member : scan->definitions) sweep.name_axes(member);
    }
  }
  for (const Seed& seed : request.seeds) sweep.seed(seed);
  for (const Statement& statement : std::views::reverse(forward.statements)) sweep.go_back(statement);
  std::vector<TensorId> gradients;
  for (const TensorId input : request.inputs) gradients.push_back(sweep.finish(input));

  block.resize(request.first);
  for (Writer* writer : {&forward, &backward})
    std::ranges::move(writer->statements, std::back_inserter(block));
  return gradients;
}

}  // namespace tdslc::gradient
