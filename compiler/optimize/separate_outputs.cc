#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

void separate(Function& function, Body& body, const std::vector<TensorId*>& outputs,
              const Location& location) {
  std::set<TensorId> unclaimed;
  for (const Statement& statement : body) {
    for (const TensorId tensor : outputs_of(statement)) unclaimed.insert(tensor);
  }
  for (TensorId* output : outputs) {
    if (unclaimed.erase(*output) > 0 && function.tensors[*output].storage != Storage::Virtual) continue;
    const TensorId copy = add_version(function, *output);
    const Origin origin{location, "a copy of " + function.tensors[*output].name};
    body.emplace_back(copy_definition(function, copy, *output, origin));
    *output = copy;
  }
}

}  // namespace

void separate_outputs(Function& function) {
  std::vector<TensorId*> outputs;
  for (Result& result : function.results) outputs.push_back(&result.tensor);
  for (Parameter& parameter : function.parameters) {
    if (parameter.kind == Parameter::Kind::Inout && parameter.updated != parameter.tensor) {
      outputs.push_back(&parameter.updated);
    }
  }
  separate(function, function.body, outputs, function.location);

  for_each_body(function, [&](Body& body, const sym::Facts&) {
    for (Statement& statement : body) {
      auto* repeat = std::get_if<Repeat>(&statement);
      if (repeat == nullptr) continue;
      std::vector<TensorId*> states;
      for (Repeat::Carried& carried : repeat->carried) states.push_back(&carried.next);
      separate(function, repeat->body, states, repeat->origin.location);
    }
  });
}

}  // namespace tdslc::optimize
