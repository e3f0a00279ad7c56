#include "compiler/plan/plan.h"

#include "compiler/optimize/passes.h"
#include "compiler/plan/buffers.h"
#include "compiler/plan/schedule.h"
#include "compiler/plan/virtualize.h"
#include "compiler/tensor/verify.h"

namespace tdslc::plan {

Plan make_plan(tensor::Function function, const Options& options) {
  Plan plan{.function = std::move(function)};
  plan.locals = virtualize(plan.function, options);
  optimize::simplify(plan.function);
  optimize::remove_dead_code(plan.function);
  tensor::verify(plan.function);

  assign_buffers(schedule(plan.function, options), plan);
  plan.function.body.clear();
  for (Local& local : plan.locals) {
    if (!local.is_stored || plan.buffer_of[local.tensor] >= 0) continue;
    local.is_stored = false;
    local.reason = "it shares a kernel with all that reads it";
  }
  return plan;
}

}  // namespace tdslc::plan
