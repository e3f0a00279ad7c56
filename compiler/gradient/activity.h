// Which tensors and values move when the inputs do.
#pragma once

#include <set>
#include <span>
#include <unordered_map>

#include "compiler/gradient/gradient.h"

namespace tdslc::gradient {

class Activity {
 public:
  // The tensors in `fixed` count as constants.
  Activity(std::span<const tensor::Statement> statements, const std::vector<tensor::TensorId>& inputs,
           std::set<tensor::TensorId> fixed);

  bool moves(tensor::TensorId tensor) const { return moving_.contains(tensor); }
  bool moves(tensor::Value value);

 private:
  void mark(const tensor::Statement& statement);
  void mark(tensor::TensorId tensor, bool is_moving);

  std::set<tensor::TensorId> moving_, fixed_;
  std::unordered_map<tensor::Value, bool> known_;
};

}  // namespace tdslc::gradient
