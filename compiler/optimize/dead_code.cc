#include <algorithm>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

using Live = std::set<TensorId>;

void mark_reads(Value value, Live& live) {
  for (const Value node : reads_in(value)) live.insert(node.id());
}

bool is_needed(const Statement& statement, const Live& live) {
  return std::ranges::any_of(outputs_of(statement), [&](TensorId tensor) { return live.contains(tensor); });
}

bool is_needed(const Repeat::Carried& carried, const Live& live) {
  return live.contains(carried.final) || live.contains(carried.current);
}

void mark(const Body& body, Live& live) {
  for (auto statement = body.rbegin(); statement != body.rend(); ++statement) {
    if (!is_needed(*statement, live)) continue;
    if (const auto* scan = std::get_if<Scan>(&*statement)) {
      for (size_t before = 0; before != live.size();) {
        before = live.size();
        for (const Definition& definition : scan->definitions) {
          if (live.contains(definition.tensor)) mark_reads(definition.value, live);
        }
      }
    } else if (const auto* repeat = std::get_if<Repeat>(&*statement)) {
      for (const Value value : values_of(*statement)) mark_reads(value, live);
      for (size_t before = 0; before != live.size();) {
        before = live.size();
        for (const Repeat::Carried& carried : repeat->carried) {
          if (is_needed(carried, live)) live.insert({carried.initial, carried.next});
        }
        mark(repeat->body, live);
      }
    } else {
      for (const TensorId tensor : inputs_of(*statement)) live.insert(tensor);
    }
  }
}

void sweep(Body& body, const Live& live) {
  std::erase_if(body, [&](const Statement& statement) { return !is_needed(statement, live); });
  for (Statement& statement : body) {
    if (auto* scan = std::get_if<Scan>(&statement)) {
      std::erase_if(scan->definitions,
                    [&](const Definition& member) { return !live.contains(member.tensor); });
    } else if (auto* repeat = std::get_if<Repeat>(&statement)) {
      std::erase_if(repeat->carried, [&](const Repeat::Carried& state) { return !is_needed(state, live); });
      sweep(repeat->body, live);
    }
  }
}

}  // namespace

void remove_dead_code(Function& function) {
  Live live;
  for (const Result& result : function.results) live.insert(result.tensor);
  for (const Parameter& parameter : function.parameters) {
    if (parameter.kind == Parameter::Kind::Inout) live.insert(parameter.updated);
  }
  mark(function.body, live);
  sweep(function.body, live);
}

}  // namespace tdslc::optimize
