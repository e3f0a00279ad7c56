#include "compiler/loops/families.h"

namespace tdslc::loops {

void lower_contract_cpu(ChoiceBuilder& /*choice*/, const plan::Kernel& /*kernel*/) {}

}  // namespace tdslc::loops
