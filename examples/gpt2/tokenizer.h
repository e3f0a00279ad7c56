// GPT-2's byte-pair encoding, from a tokenizer.json.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gpt2 {

class Tokenizer {
 public:
  explicit Tokenizer(const std::string& path);

  std::vector<int32_t> encode(std::string_view text) const;
  // A token's bytes, which may be part of a character.
  const std::string& decode(int32_t token) const { return bytes_of_.at(token); }
  int32_t end_of_text() const;

 private:
  void encode_word(std::string_view word, std::vector<int32_t>& tokens) const;

  std::unordered_map<std::string, int32_t> token_of_;
  std::unordered_map<int32_t, std::string> bytes_of_;
  std::map<std::pair<std::string, std::string>, size_t> rank_of_merge_;
};

}  // namespace gpt2
