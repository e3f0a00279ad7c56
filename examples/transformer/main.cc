// transformer [FOLDER]: times a decoder block with random weights, and saves its tensors in FOLDER as .npy
// files.
#include <chrono>
#include <iostream>
#include <random>

#include "block.tdsl.h"
#include "runtime/tensor.h"

int main(int argc, char** argv) try {
  constexpr int64_t kTokens = 256, kWidth = 256, kHeads = 8, kKeyHeads = 2, kHeadWidth = 32, kHidden = 704;
  const auto save = [&](const std::string& name, const auto& tensor) {
    if (argc > 1) tensor.save(argv[1] + ("/" + name + ".npy"));
  };
  std::mt19937 random;
  const auto draw = [&](const std::string& name, float mean, float deviation, auto... extents) {
    tdsl::Tensor<float, sizeof...(extents)> tensor({extents...});
    std::normal_distribution normal(mean, deviation);
    std::generate_n(tensor.data(), tensor.size(), [&] { return normal(random); });
    save(name, tensor);
    return tensor;
  };
  const auto x = draw("x", 0, 1, kTokens, kWidth);
  const auto attention_gain = draw("attention_gain", 1, 0.1f, kWidth);
  const auto query = draw("query", 0, 0.05f, kHeads, kHeadWidth, kWidth);
  const auto key = draw("key", 0, 0.05f, kKeyHeads, kHeadWidth, kWidth);
  const auto value = draw("value", 0, 0.05f, kKeyHeads, kHeadWidth, kWidth);
  const auto output = draw("output", 0, 0.05f, kWidth, kHeads, kHeadWidth);
  const auto mlp_gain = draw("mlp_gain", 1, 0.1f, kWidth);
  const auto gate = draw("gate", 0, 0.05f, kHidden, kWidth);
  const auto up = draw("up", 0, 0.05f, kHidden, kWidth);
  const auto down = draw("down", 0, 0.05f, kWidth, kHidden);
  tdsl::Tensor<float, 2> y(x.extents());

  constexpr int kCalls = 10;
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls; ++call) {
    tdsl::check(block::decoder(tdsl::Cpu{}, x, attention_gain, query, key, value, output, mlp_gain, gate, up,
                               down, y));
  }
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  save("y", y);
  std::cout << y << "\n" << kTokens << " tokens in " << time.count() / kCalls << " ms\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
