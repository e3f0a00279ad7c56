// What the parts of the GPU's Reduce family share: a schedule, and the kernel that follows it.
#pragma once

#include <optional>
#include <string>

#include "compiler/loops/reduce.h"

namespace tdslc::loops::gpu {

constexpr int64_t kLargestGroup = 512;  // leaves each thread 128 registers

struct RowSchedule {
  bool along_inner = true;
  int64_t lanes = 1;
  int64_t depth = 1;        // vectors that a thread has in flight
  sym::Expr group = 1;      // threads of a block that share a row
  sym::Expr threads = 128;  // of a block; a multiple of the group
  int64_t most_threads = kLargestGroup;
  sym::Expr pieces = 1;       // groups that share a row
  bool is_cluster = false;    // those are the blocks of a cluster, and merge their states on chip
  sym::Expr ahead;            // if not 0, the row that is so much later is prefetched
  bool keeps_row = false;     // the vectors in flight are the whole row
  bool merges_often = false;  // a leader's states merge before its followers start, so none is rescaled
  // Set for rows that may start anywhere, to the offset of a row's first cell. Vectors then start where that
  // is aligned, and the cells before and after them go one by one.
  std::optional<sym::Expr> peeled;
  // If not 0, a block's rows pass through shared memory in vectors of so many lanes, and a thread takes
  // `staged_values` of their cells at most.
  int64_t staged_lanes = 0;
  int64_t staged_values = 0;
};

// Reductions down the columns of kept rows. A group takes row after row, and carries their states.
struct Carried {
  Folds folds;            // their terms use the rows' indices and placeholders
  bool is_alone = false;  // the rows have no reductions of their own, and their pass only says what is read
  sym::Expr teams = 1;    // of a block for each piece; a multiple of the lanes if rows are peeled
  std::vector<tensor::TensorId> partials = {};  // for each state, by team and column
};

// The ways to hold a row in registers.
enum class Keeping : uint8_t {
  Staged,   // short and misaligned
  Aligned,  // in one block; peeled if its length is known to need that
  Peeled,   // in one block, whatever its length turns out to be
  Cluster,  // too long for one block
  Pieces,   // misaligned, of narrow cells, and in as many separate blocks as it takes
};

// With `partials`, each piece's states are stored in place of the outputs.
void launch_rows(VariantBuilder& variant, const Rows& rows, const RowSchedule& schedule,
                 const std::string& role, const Partials* partials = nullptr,
                 const Carried* carried = nullptr);

// The schedule that keeps each row in registers, at most `values` in a thread. Assumes that it fits.
RowSchedule keep_rows(VariantBuilder& variant, const Rows& rows, Keeping keeping, int64_t values);
void launch_carried(VariantBuilder& variant, const Rows& rows, const Rows& columns, Keeping keeping);
// Reductions down narrow columns whose rows are misaligned, carried so that they have vectors all the same.
void launch_odd_columns(VariantBuilder& variant, const Rows& columns);
// For rows whose memory runs across them, in one launch whose threads share each row.
void launch_shared_columns(VariantBuilder& variant, const Rows& rows, const std::string& role);

// For so little work that latency is all: one launch, whose threads make their loads at once.
void launch_small(VariantBuilder& variant, const Rows& rows, bool along_inner, const std::string& role);

// The same rows, `count` at a time, as one row with the reductions of all of them. They are a
// multiple of `multiple` rows apart.
Rows jammed(const Rows& rows, int64_t count, int64_t multiple);

// Every thread of the block must get to these, and each gets the result.

// The states of the threads that are a multiple of `width` apart, merged. Both counts are powers of two.
Values merge_across(Builder& builder, const tensor::Reducer& reducer, const Values& states, sym::Expr width,
                    sym::Expr threads, int64_t most_threads);
// The states of a cluster's blocks, merged in order. All of the blocks must have started.
Values merge_cluster(Builder& builder, const tensor::Reducer& reducer, const Values& states, int64_t blocks);

// Adds the variant of a Contract kernel whose one axis of m turns out to have one point.
void lower_single_row(ChoiceBuilder& choice, const plan::Kernel& kernel);

}  // namespace tdslc::loops::gpu
