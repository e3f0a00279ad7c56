// The steps from checked Tensor IR to source text, in order. Each throws UserError where a promise of the
// program, such as `@max_kernels`, cannot be kept.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/emit/library.h"
#include "compiler/loops/program.h"
#include "compiler/plan/plan.h"
#include "compiler/tensor/function.h"

namespace tdslc {

struct CompileOptions {
  std::map<std::string, int64_t> fixed_sizes;  // names that an export lacks are passed over
  bool deterministic = false;
  bool tiny_tiles = false;  // for tests: small inputs reach every tail, split and ring
  // If set, gives the numbers to lower a program with once more.
  std::function<loops::Tuning(const loops::Program& untuned)> tuning_for = {};
};

// With its contractions in the order for typical sizes.
tensor::Function optimized(tensor::Function function, const CompileOptions& options);
// The flat statements that the planner takes. TDSL has no words for some, such as a reduction of two states.
tensor::Function flattened(tensor::Function function);
loops::Program lowered(const tensor::Function& function, Target target, const CompileOptions& options);

// The header, and one source a target, as file name and text.
std::map<std::string, std::string> generated(const emit::LibraryName& name,
                                             const std::vector<tensor::Function>& exports,
                                             const std::vector<Target>& targets,
                                             const CompileOptions& options);

}  // namespace tdslc
