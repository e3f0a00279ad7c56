#include "compiler/plan/plan.h"

#include "compiler/optimize/passes.h"
#include "compiler/plan/buffers.h"
#include "compiler/plan/fields.h"
#include "compiler/plan/schedule.h"
#include "compiler/plan/virtualize.h"
#include "compiler/tensor/verify.h"

namespace tdslc::plan {

Plan make_plan(const tensor::Function& function, const Options& options) {
  Plan plan;
  std::vector<Scheduled> steps;
  // Whether a field's reductions make chains shows only once they are grouped.
  std::vector<Field> fields = find_fields(function);
  do {
    std::set<tensor::TensorId> chained;
    for (const Field& field : fields) chained.insert(field.locals.begin(), field.locals.end());
    plan.function = function;
    plan.locals = virtualize(plan.function, options, chained);
    lift_picked_cells(plan.function, fields);
    optimize::simplify(plan.function);
    optimize::remove_dead_code(plan.function);
    optimize::extend_scans(plan.function);
    tensor::verify(plan.function);
    steps = schedule(plan.function, options);
  } while (drop_unchained(fields, steps));

  assign_buffers(steps, plan);
  plan.function.body.clear();
  for (Local& local : plan.locals) {
    if (!local.is_stored || plan.buffer_of[local.tensor] >= 0) continue;
    local.is_stored = false;
    local.reason = "it shares a kernel with all that reads it";
  }
  return plan;
}

}  // namespace tdslc::plan
