// Chooses a kernel's family by the roles that its axes play.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "compiler/plan/plan.h"

namespace tdslc::plan {

// Sets the family and what it needs, and puts the axis that memory runs along last. The reductions are the
// Reduce nodes over the kernel's inner ranges, each after those that it uses.
void choose_family(const tensor::Function& function, const std::vector<tensor::Value>& reductions,
                   Kernel& kernel);

// As few sweeps as the reductions' dependences allow.
std::vector<Pass> passes_of(const std::vector<tensor::Value>& reductions, const sym::Facts& facts);

// The kernel as a contraction, or why it is none.
std::variant<Contraction, std::string> as_contraction(const Kernel& kernel);

// The kernel as a chain, or why it is none.
std::variant<Kernel, std::string> as_chain(const Kernel& kernel, const std::vector<tensor::Value>& reductions,
                                           const sym::Facts& facts);

// The index of the kernel along which neighbouring cells of an access are neighbours in memory.
std::optional<sym::Expr> contiguous_index(const Kernel& kernel, std::span<const tensor::Value> subscripts);

// Gathers a product's factors by the side whose axes they use, so that each side is multiplied out once.
tensor::Value regrouped(tensor::Value term, const std::vector<Axis>& left, const std::vector<Axis>& right);

}  // namespace tdslc::plan
