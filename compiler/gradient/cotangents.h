// Collects what each tensor receives from its readers, and writes the sum once all have given.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/gradient/transpose.h"

namespace tdslc::gradient {

// A tensor's cotangent, at the indices of `cell`.
struct Cotangent {
  Loops cell;
  Adjoint adjoint;

  // At other subscripts, which are in bounds where the guard holds.
  Adjoint at(const std::vector<Value>& subscripts, Value guard = tensor::boolean(true)) const;
};

class Cotangents {
 public:
  explicit Cotangents(Writer& writer) : writer_(writer) {}

  // Indices for a tensor's axes. The first subscripts given lend them their names.
  const Loops& cell_of(TensorId tensor, const std::vector<Value>& subscripts = {});

  void add(TensorId tensor, const Contribution& contribution);
  // At the indices of cell_of().
  void add(TensorId tensor, const Adjoint& adjoint);
  bool has(TensorId tensor) const { return received_.contains(tensor); }

  // Writes what the tensor has received, unless that is as cheap to repeat as to read. It is rounded to
  // `type`.
  std::optional<Cotangent> settle(TensorId tensor, Type type);
  // The same as a new tensor of the tensor's own type, which is 0 if nothing was received.
  TensorId settle_as_tensor(TensorId tensor);
  // Forgets what a tensor of the scan in hand has received, and gives it.
  Value take(TensorId tensor);

  std::set<TensorId> scanned;  // the tensors of the scan in hand

  std::string name_for(TensorId tensor) const { return "d_" + writer_.function.tensors[tensor].name; }

 private:
  struct Received {
    std::optional<Adjoint> gathered;
    std::vector<tensor::Update> scattered;
  };

  Value write(TensorId tensor, const Received& received, Type type);

  Writer& writer_;
  std::map<TensorId, Loops> cells_;
  std::map<TensorId, Received> received_;
};

}  // namespace tdslc::gradient
