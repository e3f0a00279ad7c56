// Collects indented lines of source.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

namespace tdslc::emit {

class Writer {
 public:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    lines(fmt::format(format, std::forward<Arguments>(arguments)...));
  }
  // Writes the line, and indents what follows until close().
  template <class... Arguments>
  void open(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    line(format, std::forward<Arguments>(arguments)...);
    ++depth_;
  }
  void close(std::string_view end = "}");
  void reopen(std::string_view between);  // "} else {"

  void lines(std::string_view text);
  // `head` and `tail` round a list that wraps at the margin.
  void list(std::string_view head, const std::vector<std::string>& items, std::string_view tail);
  void open_list(std::string_view head, const std::vector<std::string>& items, std::string_view tail);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace tdslc::emit
