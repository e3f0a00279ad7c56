// What the lowerings of the Reduce family share.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "compiler/loops/domain.h"

namespace tdslc::loops {

using Replacements = std::unordered_map<Value, Value>;

// One reduction. Later terms and the outputs have placeholders for its states.
struct Fold {
  tensor::Reducer reducer;
  Values terms;
  Values placeholders;
};
using Folds = std::vector<Fold>;

// Reduces the folds over some of a row's points, and gives all of their states.
using Sweep = std::function<Values(const Folds&)>;

// The reductions of one sweep over a row, as one tuple of states. Any piece of the row is reduced as the
// source says, a follower after its leader. The pieces' states then merge, which rescales the followers.
struct Pass {
  Folds folds;
  std::vector<plan::Link> links;

  tensor::Reducer reducer() const;
  Values reduce_piece(const Sweep& sweep) const;
  // The placeholders' values, from the states of a whole row.
  Replacements finish(const Values& states, Value has_terms) const;

  // Passes without links, for a row that is as cheap to sweep twice as once.
  std::vector<Pass> unlinked() const;
  Pass with(const Replacements& known) const;
  Values terms() const;
};

// A Reduce kernel with every index free and running from 0.
struct Rows {
  Axes axes;
  Axes inner;                                       // an extent may use the axes' indices and the bounds
  std::vector<std::pair<sym::Expr, Value>> bounds;  // the ends of ranges that depend on data
  std::vector<Pass> passes;
  Outputs row_outputs, element_outputs;

  Values terms() const;
  std::vector<Touch> touches(VariantBuilder& variant) const;
  bool has_one_length() const;  // made of sizes
  bool is_plane() const { return axes.size() == 1 && inner.size() == 1 && has_one_length(); }
  // The one row at a point of the axes. Its bounds are evaluated.
  Rows at(Builder& builder, Point row) const;
  std::string describe() const;
};

Rows rows_of(VariantBuilder& variant, const plan::Kernel& kernel);
Value new_placeholder(Type type, int number);

// What a follower subtracts. A piece whose terms are all -inf must add nothing, where `exp(-inf + inf)` is
// NaN.
Value as_shift(Value maximum);

// The folds as one, whose states are theirs in order.
tensor::Reducer tuple_of(const Folds& folds);
// Reduces the points of a layout, lane by lane.
Values fold_points(Builder& builder, const Folds& folds, const Layout& layout);
Values merge_lanes(Builder& builder, const Folds& folds, const Values& states);

// Where a piece's states go: one tensor a state, by piece and then by the axes.
struct Partials {
  std::vector<tensor::TensorId> tensors;
  Outputs outputs(const Rows& rows, sym::Expr piece, const Values& states) const;
};

// Cuts each row into pieces. For every pass, `reduce_pieces` launches a kernel that writes their states,
// and `merge` launches one for a Rows that merges those. A pointwise kernel then writes the elements.
void launch_in_pieces(VariantBuilder& variant, const Rows& rows, sym::Expr pieces,
                      const std::function<void(const Rows&, const Partials&)>& reduce_pieces,
                      const std::function<void(const Rows&)>& merge);

void lower_reduce_cpu(ChoiceBuilder& choice, const plan::Kernel& kernel);
void lower_reduce_gpu(ChoiceBuilder& choice, const plan::Kernel& kernel);

}  // namespace tdslc::loops
