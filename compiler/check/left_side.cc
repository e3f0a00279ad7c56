#include "compiler/check/left_side.h"

#include <algorithm>

#include "compiler/check/derived.h"
#include "compiler/check/sequences.h"
#include "compiler/check/subscripts.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;

// Finds the names in a left side's subscripts that are new indices or packs.
class NewNames {
 public:
  explicit NewNames(Context& context) : context_(context) {}

  std::vector<Introduced> found;

  // `is_sequence` says that the node stands where a sequence is wanted.
  void visit(const Expression& node, bool is_sequence = false) {
    const std::span<const Expression> operands = node.operands;
    if (node.is(Kind::Name) || node.is(Kind::Ranged)) {
      // The ends of a range introduce nothing.
      if (is_new(node, is_sequence)) found.push_back({&node, is_sequence});
    } else if (node.is(Kind::Call)) {
      visit_call(node);
    } else if (node.is(Kind::Reduction)) {
      const size_t outer = hidden_.size();
      for (const Introduced& each : introduced_by_reduction(node)) hidden_.push_back(each.name->text);
      visit(operands.back());
      hidden_.resize(outer);
    } else if (!node.is(Kind::Member)) {
      const bool skips_base = node.is(Kind::Subscript) && !operands[0].is(Kind::List);
      for (const Expression& operand : operands.subspan(skips_base ? 1 : 0))
        visit(operand, node.is(Kind::Splice));
    }
  }

 private:
  void visit_call(const Expression& call) {
    const std::string& name = call.operands[0].text;
    const Symbol* symbol = context_.frame.function.module->find(name);
    if (name == "shape" || name == "einsum" || (symbol != nullptr && is_function_of_tensors(*symbol))) return;
    for (size_t k = 1; k < call.operands.size(); ++k) {
      const bool is_function = name == "transform" && k == 2;
      if (!is_function) visit(call.operands[k], k == 1 && symbol == nullptr && is_sequence_function(name));
    }
  }

  bool is_new(const Expression& name, bool is_sequence) const {
    const auto is_same = [&](const Introduced& each) { return each.name->text == name.text; };
    if (std::ranges::any_of(found, is_same) || std::ranges::find(hidden_, name.text) != hidden_.end() ||
        context_.find_index(name.text) != nullptr) {
      return false;
    }
    if (name.is(Kind::Ranged)) return true;
    const Variable* variable = context_.frame.find(name.text);
    if (variable == nullptr) {
      const Symbol* symbol = context_.frame.function.module->find(name.text);
      return symbol == nullptr || !symbol->is(syntax::Definition::Kind::Constant);
    }
    // It might have been a scalar.
    if (variable->is_faulty) throw Failure{};
    const Operand* operand = variable->operand();
    if (operand == nullptr) return !variable->object;
    return is_sequence ? !operand->is_sequence()
                       : !operand->is_scalar() && (operand->tensor >= 0 || !operand->cells);
  }

  Context& context_;
  std::vector<std::string> hidden_;
};

}  // namespace

std::span<const Expression> subscripts_of(const Expression& target) {
  return target.is(Kind::Subscript) ? std::span(target.operands).subspan(1) : std::span<const Expression>();
}

std::vector<sym::Expr> introduce_left_indices(Context& context, const syntax::Statement& statement,
                                              std::optional<size_t> rank) {
  const std::span<const Expression> subscripts = subscripts_of(statement.targets[0]);
  NewNames names(context);
  for (const Expression& subscript : subscripts) names.visit(subscript);

  std::vector<const Expression*> scope = syntax::expressions_read_by(statement);
  for (const Expression& subscript : subscripts) scope.push_back(&subscript);
  find_pack_lengths(context, names.found, scope,
                    rank ? std::optional(KnownRank{subscripts, *rank}) : std::nullopt);

  std::vector<sym::Expr> indices;
  for (const Introduced& each : names.found) {
    bind_index(context, each);
    for (const sym::Expr index : variables_of(context, each)) indices.push_back(index);
  }
  return indices;
}

tensor::Definition definition_over(const Context& context, TensorId tensor, const Axes& axes, Value value) {
  tensor::Definition definition{tensor, {}, value, context.builder.origin};
  sym::Substitution split;
  for (const std::vector<sym::Expr>& members : axes) {
    if (members.size() == 1) {
      definition.indices.push_back(members[0]);
      continue;
    }
    std::string name;
    for (const sym::Expr member : members) name += member.name();
    const sym::Expr merged = sym::Expr::new_index(name.empty() ? "only" : name);
    definition.indices.push_back(merged);
    sym::Expr stride = 1;
    for (size_t k = members.size(); k-- > 0;) {
      const sym::Expr extent = extent_of_index(context, members[k], "a member of a group");
      split[members[k]] =
          k == 0 ? sym::floordiv(merged, stride) : sym::mod(sym::floordiv(merged, stride), extent);
      stride = stride * extent;
    }
  }
  if (!split.empty()) definition.value = tensor::substitute(value, split);
  return definition;
}

tensor::Storage storage_of(const syntax::Statement& statement) {
  if (statement.attributes.empty()) return tensor::Storage::Free;
  return statement.attributes[0].name.text == "stored" ? tensor::Storage::Stored : tensor::Storage::Virtual;
}

void expect_storage_allowed(const Frame& frame, const Variable* variable,
                            const syntax::Statement& statement) {
  if (storage_of(statement) != tensor::Storage::Virtual || variable == nullptr) return;
  const bool is_exported = variable->role == Variable::Role::Result && frame.caller == nullptr &&
                           frame.function.definition->is_exported;
  if (is_exported || variable->role == Variable::Role::Inout) {
    fail(statement.attributes[0].name.location, "what is written to the caller's memory cannot be '@virtual'",
         "'@virtual' is for locals");
  }
}

}  // namespace tdslc::check
