// A Chain kernel as its lowerings take it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/loops/reduce.h"

namespace tdslc::loops::chain {

// The columns outside which a row's cells add nothing.
struct Window {
  std::vector<sym::Expr> begins, ends;            // of the batch, the row and the data
  std::vector<std::pair<sym::Expr, Value>> data;  // of the batch alone

  bool is_everything() const { return begins.empty() && ends.empty(); }
};

struct Problem {
  Axes batch;
  plan::Axis row, column;
  std::optional<plan::Axis> width;  // set if there are products

  std::vector<plan::Chain::Score> scores;  // `reduction` is a placeholder for the sum
  // The last folds are the products, each with its weight as its term. Terms hold only inside the window.
  Pass pass;
  Values operands;  // of the products
  // If there are links: the leader's true terms are `leader_scale` times those of its fold, and its followers
  // have the placeholder `relative` for exp(term - maximum).
  double leader_scale = 1;
  Value relative;
  Window window;
  // Parts of the terms, which have their placeholders.
  struct Part {
    Value placeholder, value;
  };
  std::vector<Part> row_values;  // that no column changes
  std::vector<Part> tangents;    // of which the terms take tanh
  Outputs row_outputs, wide_outputs;

  size_t count_row_folds() const { return pass.folds.size() - operands.size(); }
  const Fold& product(size_t which) const { return pass.folds[count_row_folds() + which]; }
  // Without the products.
  Pass row_pass() const;
  std::string describe() const;
};

Problem make_problem(VariantBuilder& variant, const plan::Kernel& kernel);

// Finds the conditions on indices that bound the columns, and takes them out of the terms.
void find_window(Problem& problem, const sym::Facts& facts);

// Divides once for a row or a column, and folds constant factors into each other and into exponentials.
void reduce_strength(Problem& problem);

// Where a GPU knows that indices fit 32 bits: it converts and compares those in far fewer instructions.
void narrow_indices(VariantBuilder& variant, Problem& problem);

// tanh, for a magnitude under kNearZero.
constexpr double kNearZero = 0.6;
Value tanh_near_zero(Value x);

// Whether a score's term is just its two operands' product.
bool is_plain_product(Value term);
// The sum with one more term, whose Variables 0 and 1 are `a` and `b`.
Value plus_term(Value sum, Value term, Value a, Value b);

// Hopper's tensor cores, in all variants that apply to the kernel.
void add_group_variants(ChoiceBuilder& choice, const plan::Kernel& kernel);

}  // namespace tdslc::loops::chain
