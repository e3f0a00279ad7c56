// Each family's lowerings. They add variants to a choice, the last of which always applies.
#pragma once

#include "compiler/loops/variant.h"
#include "compiler/plan/resident.h"

namespace tdslc::loops {

void lower_map(ChoiceBuilder& choice, const plan::Kernel& kernel);  // and Plain
void lower_reduce(ChoiceBuilder& choice, const plan::Kernel& kernel);
void lower_chain_cpu(ChoiceBuilder& choice, const plan::Kernel& kernel);
void lower_chain_gpu(ChoiceBuilder& choice, const plan::Kernel& kernel);
void lower_scatter(ChoiceBuilder& choice, const plan::Kernel& kernel);
void lower_scan(ChoiceBuilder& choice, const plan::Kernel& kernel);

void lower_resident_cpu(ChoiceBuilder& choice, const plan::Resident& resident);
void lower_resident_gpu(ChoiceBuilder& choice, const plan::Resident& resident);

// Variants that also do the work of the plan's next kernels. They come first, and need not apply.
void lower_carried(ChoiceBuilder& choice, const plan::Kernel& rows, const plan::Kernel& columns);
void lower_as_prologue(ChoiceBuilder& choice, const plan::Kernel& first, const plan::Kernel& second);

// A Contract kernel is also a Reduce kernel, whose variants follow these and take what they leave.
void lower_contract_cpu(ChoiceBuilder& choice, const plan::Kernel& kernel);
void lower_contract_gpu(ChoiceBuilder& choice, const plan::Kernel& kernel);

// Launches one pointwise kernel, as a part of another family's variant.
void launch_map_cpu(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role);
void launch_map_gpu(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role);
void launch_map(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role);

}  // namespace tdslc::loops
