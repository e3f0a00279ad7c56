// The rewrites of Tensor IR, one a file. compiler/pipeline.cc has their order.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

// Puts constants in place of the named sizes, and requires those values on entry.
void fix_sizes(tensor::Function& function, const std::map<std::string, int64_t>& values);

// Folds what the ranges and the entry checks decide, and drops guards that reads do not need.
void simplify(tensor::Function& function);

// Removes statements and carried states that reach no result.
void remove_dead_code(tensor::Function& function);

// Writes out reductions of a few terms, and stencils' windows of some more, which are then plain arithmetic.
void unroll_short_reductions(tensor::Function& function);

// Leaves a Scan only where its definitions share independent lanes, under the same indices. Any other
// becomes a Repeat that fills one step a round, so that each step runs in the ordinary families.
void step_through_scans(tensor::Function& function);

// An injective update becomes an overwrite. Any other combines in a tensor of its value's type.
void normalize_updates(tensor::Function& function);

// A Repeat whose end depends on tensors keeps its counter and its test in rank-0 tensors. Its condition is
// then one Read, and its range is endless.
void keep_loop_tests_in_memory(tensor::Function& function);

// Gives each reduction, and each costly value that a loop would compute again, a definition of its own over
// just the indices that it uses.
void lift(tensor::Function& function);

// Computes equal definitions, and equal scans, once.
void merge_common_definitions(tensor::Function& function);

// Moves a pointwise definition into the scan whose cells it reads, which saves writing and reading them. For
// what is left once locals are inlined.
void extend_scans(tensor::Function& function);

// Moves definitions that are the same in every round out of their Repeat.
void hoist_out_of_loops(tensor::Function& function);

// Gives each result, updated argument and next state a tensor of its own, which a statement defines.
void separate_outputs(tensor::Function& function);

}  // namespace tdslc::optimize
