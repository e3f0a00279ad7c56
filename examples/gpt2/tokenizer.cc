#include "examples/gpt2/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>

namespace gpt2 {
namespace {

constexpr std::string_view kEndOfText = "<|endoftext|>";
// No token spans two of these words.
constexpr std::string_view kWord =
    R"('(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// The file spells each byte as a character: a visible Latin-1 one as itself, and the others from U+0100 on.
std::string bytes_spelled_by(const std::string& spelling) {
  static const std::map<int, char> kByteOf = [] {
    std::map<int, char> bytes;
    for (int byte = 0, next = 0x100; byte < 0x100; ++byte) {
      const bool is_visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      bytes[is_visible ? byte : next++] = static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  for (size_t at = 0; at < spelling.size(); ++at) {
    int character = static_cast<unsigned char>(spelling[at]);
    if (character >= 0x80) character = (character & 0x1f) << 6 | (spelling[++at] & 0x3f);
    bytes += kByteOf.at(character);
  }
  return bytes;
}

std::vector<std::string_view> words_of(std::string_view text) {
  int error = 0;
  size_t place = 0;
  const std::shared_ptr<pcre2_code> pattern(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(kWord.data()), kWord.size(), PCRE2_UTF | PCRE2_UCP, &error,
                    &place, nullptr),
      pcre2_code_free);
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  for (size_t at = 0; at < text.size(); at += words.back().size()) {
    if (pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at, PCRE2_ANCHORED,
                    match.get(), nullptr) < 0)
      throw std::runtime_error("the prompt is not valid UTF-8");
    words.push_back(text.substr(at, pcre2_get_ovector_pointer(match.get())[1] - at));
  }
  return words;
}

}  // namespace

Tokenizer::Tokenizer(const std::string& path) try {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot be opened");
  const nlohmann::json model = nlohmann::json::parse(file).at("model");
  for (const auto& [spelling, token] : model.at("vocab").items()) {
    bytes_of_[token] = bytes_spelled_by(spelling);
    token_of_[bytes_of_[token]] = token;
  }
  // A merge is a pair, or in older files one string with a space.
  for (const nlohmann::json& merge : model.at("merges")) {
    const std::string both = merge.is_array()
                                 ? merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>()
                                 : merge.get<std::string>();
    const size_t space = both.find(' ');
    rank_of_merge_.emplace(
        std::pair(bytes_spelled_by(both.substr(0, space)), bytes_spelled_by(both.substr(space + 1))),
        rank_of_merge_.size());
  }
} catch (const std::exception& error) {
  throw std::runtime_error(path + ": " + error.what());
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int32_t> tokens;
  while (true) {
    const size_t end = text.find(kEndOfText);
    for (const std::string_view word : words_of(text.substr(0, end))) encode_word(word, tokens);
    if (end == std::string_view::npos) return tokens;
    tokens.push_back(end_of_text());
    text.remove_prefix(end + kEndOfText.size());
  }
}

// Joins the two neighbours whose merge ranks first, until no two have one.
void Tokenizer::encode_word(std::string_view word, std::vector<int32_t>& tokens) const {
  std::vector<std::string> parts;
  for (const char byte : word) parts.emplace_back(1, byte);
  while (true) {
    size_t best_rank = rank_of_merge_.size();
    auto best = parts.end();
    for (auto part = parts.begin(); part + 1 != parts.end(); ++part) {
      const auto merge = rank_of_merge_.find({part[0], part[1]});
      if (merge == rank_of_merge_.end() || merge->second >= best_rank) continue;
      best_rank = merge->second;
      best = part;
    }
    if (best == parts.end()) break;
    best[0] += best[1];
    parts.erase(best + 1);
  }
  for (const std::string& part : parts) tokens.push_back(token_of_.at(part));
}

int32_t Tokenizer::end_of_text() const { return token_of_.at(std::string(kEndOfText)); }

}  // namespace gpt2
