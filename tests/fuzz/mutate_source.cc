// Changes a program by words and lines, so that most of what the checker is given parses.
#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace {

using Words = std::vector<std::string>;

bool is_in_word(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80; }
bool is_in_operator(char letter) {
  return std::string_view("+-*/%<>&|^").find(letter) != std::string_view::npos;
}

Words words_of(std::string_view text) {
  Words words;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool joins = at > 0 && ((is_in_word(text[at]) && is_in_word(text[at - 1])) ||
                                  (is_in_operator(text[at]) && is_in_operator(text[at - 1])));
    if (!joins) words.emplace_back();
    words.back() += text[at];
  }
  return words;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string changed(std::string_view text) {
    Words words = words_of(text);
    std::string& word =
        words[find(words, [](char first) { return is_in_word(first) || is_in_operator(first); })];
    const std::string name = words[find(words, is_in_word)];
    if (below(6) == 0) return with_line_changed(std::string(text));
    if (is_in_operator(word[0])) {
      word = one_of(kOperators);
    } else if (kTypes.find(' ' + word + ' ') != std::string_view::npos) {
      word = one_of(kTypes);
    } else {
      word = expression(word, name);
    }
    std::string result;
    for (const std::string& each : words) result += each;
    return result;
  }

 private:
  static constexpr std::string_view kOperators = " + - * / // % ** << >> & | ^ < <= > >= == != ";
  static constexpr std::string_view kTypes =
      " bool i8 i16 i32 i64 u8 u32 u64 f16 bf16 f32 f64 c64 c128 size ";
  static constexpr std::string_view kLiterals =
      " 0 1 2 3 -1 17 64 0.5 1e400 2j true inf nan 2147483648 4611686018427387904 9223372036854775807"
      " -9223372036854775808 18446744073709551615 [] [1,2] \"ij->i\" ";
  static constexpr std::string_view kFunctions =
      " sum prod mean max min argmax any all abs exp sqrt floor conj real complex len shape rank einsum vjp"
      " grad f32 i64 bool ";

  std::string expression(const std::string& word, const std::string& name) {
    switch (below(12)) {
      case 0:
      case 1:
        return one_of(kLiterals);
      case 2:
        return word + ' ' + one_of(kOperators) + ' ' + one_of(kLiterals);
      case 3:
        return '(' + word + ' ' + one_of(kOperators) + ' ' + name + ')';
      case 4:
        return one_of(kFunctions);
      case 5:
        return one_of(kFunctions) + '(' + word + ')';
      case 6:
        return word + (below(2) == 0 ? ", " : " in 0..") + name;
      case 7:
        return below(2) == 0 ? word + '[' + name + ']' : '*' + word;
      case 8:
        return '(' + name + " > 0 ? " + word + " : " + one_of(kLiterals) + ')';
      default:
        return name;
    }
  }

  // Copies or moves a line, or takes it away.
  std::string with_line_changed(std::string text) {
    const auto line_start = [&] { return text.rfind('\n', below(text.size() + 1)) + 1; };
    const size_t start = line_start();
    const std::string line = text.substr(start, text.find('\n', start) - start + 1);
    const size_t way = below(3);
    if (way != 0) text.erase(start, line.size());
    if (way != 1) text.insert(line_start(), line);
    return text;
  }

  template <typename Test>
  size_t find(const Words& words, Test test) {
    size_t at = below(words.size());
    for (int tries = 0; tries < 20 && !test(words[at][0]); ++tries) at = below(words.size());
    return at;
  }

  // Of words between spaces.
  std::string one_of(std::string_view list) {
    size_t start = 1;
    for (size_t skip = below(std::ranges::count(list, ' ') - 1); skip > 0; --skip)
      start = list.find(' ', start) + 1;
    return std::string(list.substr(start, list.find(' ', start) - start));
  }

  size_t below(size_t count) { return random_() % count; }

  std::minstd_rand random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  if (size == 0 || seed % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string text = Mutator(seed).changed({reinterpret_cast<const char*>(data), size});
  size = std::min(text.size(), most);
  std::memcpy(data, text.data(), size);
  return size;
}
