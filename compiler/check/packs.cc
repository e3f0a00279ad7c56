#include "compiler/check/packs.h"

#include <algorithm>
#include <set>

#include "compiler/check/expressions.h"
#include "compiler/check/reads.h"
#include "compiler/check/sequences.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;

class PackLengths {
 public:
  explicit PackLengths(Context& context) : context_(context), lengths_(context.inference->pack_lengths) {}

  std::vector<Introduced> in_scope;
  bool has_learned = false;

  void visit(const Expression& node) {
    const size_t outer = in_scope.size();
    if (node.is(Kind::Reduction)) {
      for (const Introduced& each : introduced_by_reduction(node)) in_scope.push_back(each);
    }
    if (node.is(Kind::Subscript)) learn_from_read(node);
    for (const Expression& operand : node.operands) visit(operand);
    in_scope.resize(outer);
  }

  // If one pack in the subscripts is unknown, and just one length of it gives the rank, that is its length.
  void learn(std::span<const Expression> subscripts, size_t rank) {
    const std::set<const Expression*> unknown = unknown_in(subscripts);
    if (unknown.size() != 1) return;
    std::vector<size_t> fitting;
    std::optional<Failure> failure;
    for (size_t length = 0; length <= kMostRank; ++length) {
      try {
        if (count(subscripts, length) == rank) fitting.push_back(length);
      } catch (const Failure& each) {
        if (length == rank) failure = each;
      }
    }
    if (fitting.empty() && failure) throw Failure(*failure);
    if (fitting.empty()) {
      fail(subscripts[0].location,
           say("no length of the pack '{}' makes these subscripts as many as the tensor's {}",
               (*unknown.begin())->text, counted(rank, "axis", "axes")));
    }
    if (fitting.size() > 1) return;
    lengths_[*unknown.begin()] = fitting[0];
    has_learned = true;
  }

 private:
  const Introduced* pack_named(const Expression& name) const {
    const auto is_it = [&](const Introduced& each) {
      return name.is(Kind::Name) && each.name->text == name.text;
    };
    const auto found = std::find_if(in_scope.rbegin(), in_scope.rend(), is_it);
    return found != in_scope.rend() && found->is_pack ? &*found : nullptr;
  }

  std::set<const Expression*> unknown_in(std::span<const Expression> subscripts) const {
    std::set<const Expression*> unknown;
    for (const Expression& entry : subscripts) {
      if (!entry.is(Kind::Splice)) continue;
      syntax::walk(entry, [&](const Expression& node) {
        const Introduced* pack = pack_named(node);
        if (pack != nullptr && !lengths_.contains(pack->name)) unknown.insert(pack->name);
        return true;
      });
    }
    return unknown;
  }

  size_t length_of(const Introduced& pack, size_t if_unknown) const {
    const auto found = lengths_.find(pack.name);
    return found != lengths_.end() ? found->second : if_unknown;
  }

  // A survey in which the names in scope stand for made-up indices.
  Context trial(Inference& scratch, size_t length) const {
    Context trial = context_;
    trial.inference = &scratch;
    for (const Introduced& each : in_scope) {
      if (each.is_pack) scratch.pack_lengths[each.name] = length_of(each, length);
      bind_index(trial, each);
    }
    return trial;
  }

  size_t count(std::span<const Expression> subscripts, size_t length) const {
    size_t total = 0;
    for (const Expression& entry : subscripts) {
      if (!entry.is(Kind::Splice)) {
        ++total;
      } else if (const Introduced* pack = pack_named(entry.operands[0])) {
        total += length_of(*pack, length);
      } else {
        Inference scratch;
        Context context = trial(scratch, length);
        total += items_of(evaluate_operand(context, entry.operands[0]), entry.location).size();
      }
    }
    return total;
  }

  void learn_from_read(const Expression& read) {
    const std::span<const Expression> subscripts = std::span(read.operands).subspan(1);
    if (unknown_in(subscripts).size() != 1) return;
    Inference scratch;
    scratch.hoisted = context_.inference->hoisted;
    Context context = trial(scratch, 0);
    const std::optional<size_t> rank = rank_of_subscripted(context, read);
    context_.inference->hoisted = scratch.hoisted;
    if (rank) learn(subscripts, *rank);
  }

  Context& context_;
  std::map<const Expression*, size_t>& lengths_;
};

}  // namespace

std::vector<Introduced> introduced_by_reduction(const Expression& reduction) {
  std::vector<Introduced> introduced;
  for (const Expression& entry : std::span(reduction.operands).subspan(1, reduction.operands.size() - 2)) {
    const bool is_pack = entry.is(Kind::Splice);
    const Expression& name = is_pack ? entry.operands[0] : entry;
    if (!name.is(Kind::Name) && !name.is(Kind::Ranged)) {
      fail(entry.location, say("a reducer names its indices, but '{}' is no name", entry),
           "write sum[k](...) or sum[k in 0..N](...)");
    }
    introduced.push_back({&name, is_pack});
  }
  return introduced;
}

void find_pack_lengths(Context& context, std::span<const Introduced> introduced,
                       std::span<const Expression* const> scope, std::optional<KnownRank> left) {
  const auto first_unknown = [&] {
    return std::ranges::find_if(introduced, [&](const Introduced& each) {
      return each.is_pack && !context.inference->pack_lengths.contains(each.name);
    });
  };
  PackLengths lengths(context);
  lengths.in_scope.assign(introduced.begin(), introduced.end());
  while (first_unknown() != introduced.end()) {
    lengths.has_learned = false;
    if (left) lengths.learn(left->subscripts, left->rank);
    for (const Expression* each : scope) lengths.visit(*each);
    if (lengths.has_learned) continue;
    const Expression& name = *first_unknown()->name;
    fail(name.location, say("the length of the pack '{}' does not follow from any subscript", name.text),
         "a pack takes the axes that a tensor's other subscripts leave, so a subscript has at most one of "
         "unknown length");
  }
}

const std::vector<sym::Expr>& variables_of(Context& context, const Introduced& introduced) {
  Inference& inference = *context.inference;
  const Expression& name = *introduced.name;
  const auto [found, is_new] = inference.declared.try_emplace(&name);
  if (is_new && !introduced.is_pack) found->second.push_back(inference.add_index(name.text, name.location));
  for (size_t k = 0; is_new && introduced.is_pack && k < inference.pack_lengths.at(&name); ++k) {
    found->second.push_back(inference.add_index(name.text + std::to_string(k), name.location));
  }
  return found->second;
}

void bind_index(Context& context, const Introduced& introduced) {
  const Expression& name = *introduced.name;
  if (context.find_index(name.text) != nullptr) {
    fail(name.location, say("the index '{}' hides another of that name", name.text),
         "give this one another name");
  }
  const std::vector<sym::Expr>& variables = variables_of(context, introduced);
  context.indices.push_back({name.text, introduced.is_pack
                                            ? make_sequence(context, variables, false, name.location)
                                            : Operand{tensor::index(variables[0])}});
}

}  // namespace tdslc::check
