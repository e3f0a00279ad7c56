#include "compiler/base/diagnostic.h"

#include <algorithm>
#include <utility>

#include "compiler/base/error.h"

namespace tdslc {
namespace {

constexpr int kWidestExcerpt = 120;  // code points of a long line that are shown
constexpr size_t kMostShown = 20;    // diagnostics of one severity

std::string_view line_of(std::string_view text, int line) {
  size_t begin = 0;
  for (int at = 1; at < line; ++at) {
    begin = text.find('\n', begin);
    if (begin == std::string_view::npos) return {};
    ++begin;
  }
  std::string_view rest = text.substr(begin);
  rest = rest.substr(0, rest.find('\n'));
  if (rest.ends_with('\r')) rest.remove_suffix(1);
  return rest;
}

std::vector<std::string_view> code_points_of(std::string_view text) {
  std::vector<std::string_view> points;
  for (size_t begin = 0; begin < text.size();) {
    size_t end = begin + 1;
    while (end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) ++end;
    points.push_back(text.substr(begin, end - begin));
    begin = end;
  }
  return points;
}

// The source line, and under it a caret at the column.
std::string excerpt(const Location& location) {
  if (!location.file || location.line < 1) return "";
  const std::vector<std::string_view> points = code_points_of(line_of(location.file->text, location.line));
  const int size = static_cast<int>(points.size());
  const int caret = std::clamp(location.column - 1, 0, size);
  const int first = size <= kWidestExcerpt ? 0 : std::max(0, caret - kWidestExcerpt / 2);
  const int last = std::min(size, first + kWidestExcerpt);

  std::string shown = first > 0 ? "..." : "";
  std::string marks(shown.size(), ' ');
  for (int at = first; at < last; ++at) {
    const auto lead = static_cast<unsigned char>(points[at][0]);
    const bool is_tab = lead == '\t';
    // A control character would act on the terminal.
    shown += !is_tab && (lead < 0x20 || lead == 0x7F) ? "?" : points[at];
    if (at < caret) marks += is_tab ? '\t' : ' ';
  }
  if (last < size) shown += "...";
  marks += '^';
  marks.append(std::max(0, std::min(location.length, last - caret) - 1), '~');

  std::string number = std::to_string(location.line);
  number.insert(0, std::max(0, 5 - static_cast<int>(number.size())), ' ');
  return number + " | " + shown + "\n" + std::string(number.size(), ' ') + " | " + marks + "\n";
}

std::string entry(const Location& location, std::string_view label, std::string_view message) {
  std::string text = location.file ? to_string(location) + ": " : "";
  text.append(label).append(": ").append(message).append("\n");
  return text + excerpt(location);
}

}  // namespace

std::string to_string(const Location& location) {
  const std::string path = location.file ? location.file->path : "<generated>";
  return path + ":" + std::to_string(location.line) + ":" + std::to_string(location.column);
}

std::string render(const Diagnostic& diagnostic) {
  const std::string_view label = diagnostic.severity == Severity::Error ? "error" : "warning";
  std::string text = entry(diagnostic.location, label, diagnostic.message);
  if (!diagnostic.help.empty()) text += "      = help: " + diagnostic.help + "\n";
  for (const Diagnostic::Note& note : diagnostic.notes) text += entry(note.location, "note", note.message);
  return text;
}

std::string render_error(const Location& location, std::string_view message, std::string_view help) {
  return render({Severity::Error, location, std::string(message), std::string(help), {}});
}

void Diagnostics::add(Diagnostic diagnostic) {
  if (diagnostic.severity == Severity::Error) ++error_count_;
  size_t alike = 0;
  for (const Diagnostic& earlier : list_) {
    if (earlier.severity != diagnostic.severity) continue;
    ++alike;
    const Location& here = diagnostic.location;
    const Location& there = earlier.location;
    const bool same_place = here.file == there.file && here.line == there.line && here.column == there.column;
    if (same_place && earlier.message == diagnostic.message) return;
  }
  // One more than is shown, to know that there are more.
  if (alike <= kMostShown) list_.push_back(std::move(diagnostic));
}

std::string Diagnostics::render(Severity severity) const {
  std::string text;
  size_t shown = 0;
  for (const Diagnostic& diagnostic : list_) {
    if (diagnostic.severity != severity) continue;
    if (++shown > kMostShown)
      return text + "note: only the first " + std::to_string(kMostShown) + " are shown\n";
    text += tdslc::render(diagnostic);
  }
  return text;
}

void Diagnostics::throw_errors() const {
  if (error_count_ > 0) throw UserError(render(Severity::Error));
}

}  // namespace tdslc
