#include "compiler/symbolic/node.h"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <utility>

#include "compiler/base/flat_table.h"
#include "compiler/symbolic/integers.h"

namespace tdslc::sym {
namespace {

constexpr int64_t kMostComplex = int64_t{1} << 40;

size_t mix(size_t seed, size_t value) {
  const size_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL + 1;
  return mixed ^ (mixed >> 29);
}

bool are_equal(const ExprNode* a, const ExprNode* b) {
  if (a->atom.has_value() != b->atom.has_value()) return false;
  if (a->atom) {
    return a->atom->kind == b->atom->kind && a->atom->id == b->atom->id && a->atom->left == b->atom->left &&
           a->atom->right == b->atom->right;
  }
  return a->constant == b->constant &&
         std::ranges::equal(a->terms, b->terms, [](const Term& x, const Term& y) {
           return x.coefficient == y.coefficient && x.factors == y.factors;
         });
}

struct Table {
  std::deque<ExprNode> nodes;
  FlatTable<const ExprNode*> known;
  int64_t variables = 0;
};

// Never destroyed, so that expressions outlive every static object.
Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

const ExprNode* find(const ExprNode& node) {
  const auto* found =
      table().known.find(node.hash, [&](const ExprNode* each) { return are_equal(each, &node); });
  return found == nullptr ? nullptr : *found;
}

ExprNode& store(ExprNode node) {
  ExprNode& stored = table().nodes.emplace_back(std::move(node));
  table().known.add(stored.hash, &stored);
  return stored;
}

void take_in(ExprNode& node, Expr part) {
  node.variables.insert(node.variables.end(), part.variables().begin(), part.variables().end());
  node.uses_indices = node.uses_indices || part.uses_indices();
  node.complexity = std::min(node.complexity + part.complexity(), kMostComplex);
}

void sort_variables(ExprNode& node) {
  std::ranges::sort(node.variables);
  node.variables.erase(std::unique(node.variables.begin(), node.variables.end()), node.variables.end());
}

void merge_like_terms(std::vector<Term>& terms) {
  std::ranges::sort(terms,
                    [](const Term& a, const Term& b) { return compare_factors(a.factors, b.factors) < 0; });
  for (size_t k = 1; k < terms.size(); ++k) {
    if (terms[k - 1].factors != terms[k].factors) continue;
    terms[k].coefficient = exact_add(std::exchange(terms[k - 1].coefficient, 0), terms[k].coefficient);
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
}

bool is_variable_kind(Atom::Kind kind) { return kind == Atom::Kind::Size || kind == Atom::Kind::Index; }

Expr new_variable(Atom::Kind kind, std::string name) {
  Atom atom;
  atom.kind = kind;
  atom.name = std::move(name);
  atom.id = ++table().variables;
  return ExprNode::of_atom(std::move(atom));
}

std::strong_ordering compare_atoms(const Atom& a, const Atom& b) {
  if (is_variable_kind(a.kind) && is_variable_kind(b.kind)) return a.id <=> b.id;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  return a.left != b.left ? a.left <=> b.left : a.right <=> b.right;
}

}  // namespace

std::strong_ordering compare_factors(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return a.size() != b.size() ? b.size() <=> a.size() : a <=> b;
}

Expr ExprNode::of_atom(Atom atom) {
  ExprNode node;
  node.hash = mix(mix(mix(static_cast<size_t>(atom.kind) + 1, atom.id), atom.left.hash()), atom.right.hash());
  node.atom = std::move(atom);
  if (const ExprNode* known = find(node)) return Expr(*known);

  ExprNode& stored = store(std::move(node));
  const Expr self(stored);
  stored.terms.push_back({1, {self}});
  stored.complexity = 1;
  if (is_variable_kind(stored.atom->kind)) {
    stored.variables = {self};
    stored.uses_indices = stored.atom->kind == Atom::Kind::Index;
  } else {
    take_in(stored, stored.atom->left);
    take_in(stored, stored.atom->right);
    sort_variables(stored);
  }
  return self;
}

Expr ExprNode::of_sum(std::vector<Term> terms, int64_t constant) {
  merge_like_terms(terms);
  if (constant == 0 && terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1) {
    return terms[0].factors[0];
  }
  ExprNode node;
  node.constant = constant;
  node.hash = mix(0, constant);
  for (const Term& term : terms) {
    // Every coefficient can be negated.
    if (term.coefficient == std::numeric_limits<int64_t>::min()) throw Overflow();
    node.hash = mix(node.hash, term.coefficient);
    for (const Expr factor : term.factors) node.hash = mix(node.hash, factor.hash());
  }
  node.terms = std::move(terms);
  if (const ExprNode* known = find(node)) return Expr(*known);

  for (const Term& term : node.terms) {
    for (const Expr factor : term.factors) take_in(node, factor);
  }
  sort_variables(node);
  return Expr(store(std::move(node)));
}

Expr::Expr() {
  static const ExprNode* const zero = ExprNode::of_sum({}, 0).node_;
  node_ = zero;
}

Expr::Expr(int64_t constant) {
  static std::array<const ExprNode*, 1024> recent{};
  const ExprNode*& known = recent[static_cast<size_t>(constant) % recent.size()];
  if (known == nullptr || known->constant != constant) known = ExprNode::of_sum({}, constant).node_;
  node_ = known;
}

Expr Expr::new_index(std::string name) { return new_variable(Atom::Kind::Index, std::move(name)); }
Expr Expr::new_size(std::string name) { return new_variable(Atom::Kind::Size, std::move(name)); }

std::span<const Term> Expr::terms() const { return node_->terms; }
int64_t Expr::constant_term() const { return node_->constant; }

std::optional<int64_t> Expr::constant() const {
  return node_->terms.empty() ? std::optional(node_->constant) : std::nullopt;
}

const Atom* Expr::atom() const { return node_->atom ? &*node_->atom : nullptr; }
bool Expr::is_variable() const { return node_->atom && is_variable_kind(node_->atom->kind); }

const std::string& Expr::name() const {
  if (!is_variable()) throw InternalError("the name of " + to_string(*this) + ", which is no variable");
  return atom()->name;
}

std::span<const Expr> Expr::variables() const { return node_->variables; }
bool Expr::uses(Expr variable) const { return std::ranges::find(variables(), variable) != variables().end(); }
bool Expr::uses_indices() const { return node_->uses_indices; }
int64_t Expr::complexity() const { return node_->complexity; }
size_t Expr::hash() const { return node_->hash; }

std::strong_ordering Expr::operator<=>(const Expr& other) const {
  if (node_ == other.node_) return std::strong_ordering::equal;
  if (node_->atom && other.node_->atom) return compare_atoms(*node_->atom, *other.node_->atom);
  const std::vector<Term>& a = node_->terms;
  const std::vector<Term>& b = other.node_->terms;
  if (a.size() != b.size()) return a.size() <=> b.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].factors != b[i].factors) return compare_factors(a[i].factors, b[i].factors);
    if (a[i].coefficient != b[i].coefficient) return a[i].coefficient <=> b[i].coefficient;
  }
  return constant_term() <=> other.constant_term();
}

}  // namespace tdslc::sym
