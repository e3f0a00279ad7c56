#include "compiler/emit/writer.h"

#include <algorithm>

namespace tdslc::emit {

void Writer::close(std::string_view end) {
  --depth_;
  lines(end);
}

void Writer::reopen(std::string_view between) {
  close(between);
  ++depth_;
}

void Writer::lines(std::string_view text) {
  do {
    const std::string_view first = text.substr(0, text.find('\n'));
    if (!first.empty()) text_.append(2 * depth_, ' ').append(first);
    text_ += '\n';
    text.remove_prefix(std::min(text.size(), first.size() + 1));
  } while (!text.empty());
}

void Writer::list(std::string_view head, const std::vector<std::string>& items, std::string_view tail) {
  constexpr size_t kMargin = 110;
  std::string current(head);
  for (size_t k = 0; k < items.size(); ++k) {
    const std::string item = items[k] + (k + 1 < items.size() ? "," : "");
    if (2 * depth_ + current.size() + item.size() + tail.size() >= kMargin) {
      lines(current);
      current = "    ";
    } else if (k > 0) {
      current += ' ';
    }
    current += item;
  }
  lines(current.append(tail));
}

void Writer::open_list(std::string_view head, const std::vector<std::string>& items, std::string_view tail) {
  list(head, items, tail);
  ++depth_;
}

}  // namespace tdslc::emit
