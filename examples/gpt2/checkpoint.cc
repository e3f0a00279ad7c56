#include "examples/gpt2/checkpoint.h"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <vector>

#include "gpt2.tdsl.h"

namespace gpt2 {
namespace {

using Shape = std::vector<int64_t>;

// The file is the length of a JSON header, the header, and then the tensors' bytes.
class Checkpoint {
 public:
  explicit Checkpoint(const std::string& path) : file_(path, std::ios::binary) {
    const uint64_t size = std::filesystem::file_size(path);
    uint64_t length = 0;
    if (!file_.read(reinterpret_cast<char*>(&length), sizeof length) || length > size)
      throw std::runtime_error("it is no safetensors file");
    std::string text(length, ' ');
    file_.read(text.data(), std::ssize(text));
    header_ = nlohmann::json::parse(text);
    data_start_ = file_.tellg();
    // transformers saves this prefix, which the published file lacks.
    if (header_.contains("transformer.wte.weight")) prefix_ = "transformer.";
  }

  int64_t extent(const std::string& key, size_t axis) const { return entry(key).at("shape").at(axis); }

  int64_t count_layers() const {
    int64_t count = 0;
    while (header_.contains(prefix_ + in_layer(count, "ln_1.weight"))) ++count;
    return count;
  }

  template <int Rank>
  tdsl::Tensor<float, Rank> whole(const std::string& key, const tdsl::Extents<Rank>& extents) {
    const nlohmann::json& found = entry(key);
    const Shape shape(extents.begin(), extents.end());
    if (found.at("dtype") != "F32" || found.at("shape") != shape)
      throw std::runtime_error(key + " should be F32 " + nlohmann::json(shape).dump() + ", but is " +
                               found.dump());
    tdsl::Tensor<float, Rank> tensor(extents);
    const int64_t begin = found.at("data_offsets").at(0), end = found.at("data_offsets").at(1);
    if (begin < 0 || end - begin != tensor.size() * int64_t{sizeof(float)} ||
        !file_.seekg(data_start_ + begin).read(reinterpret_cast<char*>(tensor.data()), end - begin)) {
      throw std::runtime_error(key + " is cut short");
    }
    return tensor;
  }

  // One vector of each layer. The first extent counts the layers.
  template <int Rank>
  tdsl::Tensor<float, Rank> vectors(const std::string& key, const tdsl::Extents<Rank>& extents) {
    tdsl::Tensor<float, Rank> stack(extents);
    for (int64_t layer = 0; layer < extents[0]; ++layer) {
      const auto vector = whole<1>(in_layer(layer, key), {stack.size() / extents[0]});
      std::copy_n(vector.data(), vector.size(), stack.data() + layer * vector.size());
    }
    return stack;
  }

  // One matrix of each layer, transposed: the file has a row for each input.
  template <int Rank>
  tdsl::Tensor<float, Rank> matrices(const std::string& key, int64_t inputs, int64_t outputs,
                                     const tdsl::Extents<Rank>& extents) {
    tdsl::Tensor<float, Rank> stack(extents);
    for (int64_t layer = 0; layer < extents[0]; ++layer) {
      const auto matrix = whole<2>(in_layer(layer, key), {inputs, outputs});
      tdsl::check(transpose(tdsl::Cpu{}, matrix, {stack.data() + layer * matrix.size(), {outputs, inputs}}));
    }
    return stack;
  }

 private:
  static std::string in_layer(int64_t layer, const std::string& key) {
    return "h." + std::to_string(layer) + "." + key;
  }

  const nlohmann::json& entry(const std::string& key) const {
    if (!header_.contains(prefix_ + key))
      throw std::runtime_error("it has no tensor " + key + ", as GPT-2 has");
    return header_.at(prefix_ + key);
  }

  std::ifstream file_;
  nlohmann::json header_;
  int64_t data_start_ = 0;
  std::string prefix_;
};

}  // namespace

Weights load_weights(const std::string& path) try {
  Checkpoint file(path);
  const int64_t layers = file.count_layers(), width = file.extent("wte.weight", 1);
  const int64_t heads = width / kHeadWidth, hidden = file.extent("h.0.mlp.c_fc.weight", 1);
  if (width % kHeadWidth != 0) throw std::runtime_error("its width is no multiple of a head's, 64");
  return {
      .token_table = file.whole<2>("wte.weight", {file.extent("wte.weight", 0), width}),
      .position_table = file.whole<2>("wpe.weight", {file.extent("wpe.weight", 0), width}),
      .attention_gain = file.vectors<2>("ln_1.weight", {layers, width}),
      .attention_shift = file.vectors<2>("ln_1.bias", {layers, width}),
      .qkv = file.matrices<5>("attn.c_attn.weight", width, 3 * width, {layers, 3, heads, kHeadWidth, width}),
      .qkv_bias = file.vectors<4>("attn.c_attn.bias", {layers, 3, heads, kHeadWidth}),
      .mix = file.matrices<4>("attn.c_proj.weight", width, width, {layers, width, heads, kHeadWidth}),
      .mix_bias = file.vectors<2>("attn.c_proj.bias", {layers, width}),
      .mlp_gain = file.vectors<2>("ln_2.weight", {layers, width}),
      .mlp_shift = file.vectors<2>("ln_2.bias", {layers, width}),
      .up = file.matrices<3>("mlp.c_fc.weight", width, hidden, {layers, hidden, width}),
      .up_bias = file.vectors<2>("mlp.c_fc.bias", {layers, hidden}),
      .down = file.matrices<3>("mlp.c_proj.weight", hidden, width, {layers, width, hidden}),
      .down_bias = file.vectors<2>("mlp.c_proj.bias", {layers, width}),
      .final_gain = file.whole<1>("ln_f.weight", {width}),
      .final_shift = file.whole<1>("ln_f.bias", {width}),
  };
} catch (const std::exception& error) {
  throw std::runtime_error(path + ": " + error.what());
}

}  // namespace gpt2
