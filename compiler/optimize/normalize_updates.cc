#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

void append_normalized(Function& function, Update update, Body& body) {
  const Type type = function.tensors[update.tensor].type;
  const Type wide = update.value.type();
  if (update.is_injective && update.combine != Update::Combine::Overwrite) {
    const Value cell = read(update.base, type, update.subscripts, update.condition);
    update.value = cast(type, combined(update.combine, cast(wide, cell), update.value));
    update.combine = Update::Combine::Overwrite;
  }
  if (update.value.type() == type) {
    body.emplace_back(std::move(update));
    return;
  }
  const TensorId before = add_version(function, update.base, wide);
  const TensorId after = add_version(function, update.tensor, wide);
  const Definition narrow = copy_definition(function, update.tensor, after, update.origin);
  body.emplace_back(copy_definition(function, before, update.base, update.origin));
  update.base = before;
  update.tensor = after;
  body.emplace_back(std::move(update));
  body.emplace_back(narrow);
}

}  // namespace

void normalize_updates(Function& function) {
  for_each_body(function, [&](Body& body, const sym::Facts&) {
    Body rewritten;
    for (Statement& statement : body) {
      if (auto* update = std::get_if<Update>(&statement)) {
        append_normalized(function, std::move(*update), rewritten);
      } else {
        rewritten.push_back(std::move(statement));
      }
    }
    body = std::move(rewritten);
  });
}

}  // namespace tdslc::optimize
