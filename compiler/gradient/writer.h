// Adds tensors, and the statements that define them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/gradient/adjoint.h"
#include "compiler/tensor/function.h"

namespace tdslc::gradient {

using Loops = std::vector<Range>;  // outermost first

Loops loops_of(const tensor::Function& function, const tensor::Definition& definition);
Loops loops_used_by(Value value, const Loops& loops);
std::vector<Value> indices_of(const Loops& loops);
// The same loops under new indices, which `renaming` gains.
Loops renamed(const Loops& loops, sym::Substitution& renaming);
Value reduced(tensor::Reducer::Kind kind, const Loops& loops, Value term);

struct Writer {
  tensor::Function& function;
  const sym::Facts& facts;
  std::vector<tensor::Statement> statements;
  tensor::Origin origin;

  // Whether the loops run from 0 to sizes, as a tensor's axes do.
  static bool is_box(const Loops& loops);

  // A tensor over a box, and its definition, which is not added to the statements.
  tensor::Definition definition(const std::string& name, const Loops& axes, Value value) const;
  // Both give a read of the new tensor at the axes' indices.
  Value define(const std::string& name, const Loops& axes, Value value);
  // Adds an update, whose `base` and `tensor` are the one that `cell` reads and its next version.
  Value update(Value cell, tensor::Update change);
  // Defines the value over the loops that it uses, if they are a box. Otherwise gives it back.
  Value hold(const std::string& name, Value value, const Loops& loops);
};

}  // namespace tdslc::gradient
