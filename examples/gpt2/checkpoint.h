// GPT-2's weights, from a model.safetensors.
#pragma once

#include <string>

#include "runtime/tensor.h"

namespace gpt2 {

constexpr int64_t kHeadWidth = 64;

// As gpt2.tdsl takes them.
struct Weights {
  tdsl::Tensor<float, 2> token_table, position_table, attention_gain, attention_shift;
  tdsl::Tensor<float, 5> qkv;
  tdsl::Tensor<float, 4> qkv_bias, mix;
  tdsl::Tensor<float, 2> mix_bias, mlp_gain, mlp_shift;
  tdsl::Tensor<float, 3> up;
  tdsl::Tensor<float, 2> up_bias;
  tdsl::Tensor<float, 3> down;
  tdsl::Tensor<float, 2> down_bias;
  tdsl::Tensor<float, 1> final_gain, final_shift;
};

Weights load_weights(const std::string& path);

}  // namespace gpt2
