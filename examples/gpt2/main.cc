// gpt2 FOLDER PROMPT [COUNT [RECORD]]: continues the prompt by COUNT tokens, each the likeliest.
// FOLDER holds model.safetensors and tokenizer.json. The folder RECORD gets tokens.npy and logits.npy.
#include <charconv>
#include <chrono>
#include <iostream>
#include <span>
#include <vector>

#include "examples/gpt2/checkpoint.h"
#include "examples/gpt2/tokenizer.h"
#include "gpt2.tdsl.h"

namespace {

class Model {
 public:
  explicit Model(const std::string& path)
      : weights_(gpt2::load_weights(path)),
        keys_({weights_.qkv.extent(0), weights_.qkv.extent(2), positions(), gpt2::kHeadWidth}),
        values_(keys_.extents()) {}

  int64_t positions() const { return weights_.position_table.extent(0); }
  int64_t vocabulary() const { return weights_.token_table.extent(0); }

  // Takes in the tokens that the cache lacks, and writes the logits of the next.
  void forward(std::span<const int32_t> tokens, tdsl::View<float, 1> logits) {
    const tdsl::View<const int32_t, 1> fresh(tokens.data() + past_, {std::ssize(tokens) - past_});
    const auto step = [&](auto&&... arguments) {
      return fresh.size() == 1 ? gpt2::decode(arguments...) : gpt2::prefill(arguments...);
    };
    const gpt2::Weights& w = weights_;
    tdsl::check(step(tdsl::Cpu{}, fresh, past_, keys_, values_, w.token_table, w.position_table,
                     w.attention_gain, w.attention_shift, w.qkv, w.qkv_bias, w.mix, w.mix_bias, w.mlp_gain,
                     w.mlp_shift, w.up, w.up_bias, w.down, w.down_bias, w.final_gain, w.final_shift, logits));
    past_ = std::ssize(tokens);
  }

 private:
  gpt2::Weights weights_;
  tdsl::Tensor<float, 4> keys_, values_;
  int64_t past_ = 0;
};

int64_t parse_count(const std::string& text) {
  int32_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || *end != '\0' || count < 1)
    throw std::runtime_error("COUNT must be a whole number from 1, not '" + text + "'");
  return count;
}

double milliseconds() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 5) {
    std::cerr << "usage: gpt2 FOLDER PROMPT [COUNT [RECORD]]\n";
    return 2;
  }
  const std::string folder = argv[1], prompt = argv[2];
  const int64_t count = argc > 3 ? parse_count(argv[3]) : 64;
  const gpt2::Tokenizer tokenizer(folder + "/tokenizer.json");
  std::vector<int32_t> tokens = tokenizer.encode(prompt);
  if (tokens.empty()) tokens.push_back(tokenizer.end_of_text());
  const int64_t given = std::ssize(tokens);
  Model model(folder + "/model.safetensors");
  if (given + count > model.positions()) {
    throw std::runtime_error("the prompt's " + std::to_string(given) + " tokens and " +
                             std::to_string(count) + " more exceed the model's " +
                             std::to_string(model.positions()) + " positions");
  }

  tdsl::Tensor<float, 2> logits({count, model.vocabulary()});
  std::cout << prompt << std::flush;
  std::vector<double> times = {milliseconds()};
  for (int64_t step = 0; step < count; ++step) {
    float* row = &logits(step, 0);
    model.forward(tokens, {row, {model.vocabulary()}});
    tokens.push_back(static_cast<int32_t>(std::max_element(row, row + model.vocabulary()) - row));
    std::cout << tokenizer.decode(tokens.back()) << std::flush;
    times.push_back(milliseconds());
  }
  std::cout << std::endl;
  std::cerr << "prefill: " << times[1] - times[0] << " ms for " << given << " tokens\n";
  if (count > 1)
    std::cerr << "decode: " << (times.back() - times[1]) / static_cast<double>(count - 1) << " ms a token\n";

  if (argc > 4) {
    tdsl::Tensor<int32_t, 1> all({std::ssize(tokens)});
    std::ranges::copy(tokens, all.data());
    all.save(std::string(argv[4]) + "/tokens.npy");
    logits.save(std::string(argv[4]) + "/logits.npy");
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
