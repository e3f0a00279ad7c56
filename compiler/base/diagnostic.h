// Messages about a user's program, and how they are shown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/location.h"

namespace tdslc {

enum class Severity : uint8_t { Error, Warning };

struct Diagnostic {
  // A second place that explains the first: a declaration, or a call that led here.
  struct Note {
    Location location;
    std::string message;
  };

  Severity severity = Severity::Error;
  Location location;
  std::string message;
  std::string help;  // the fix, if one is known
  std::vector<Note> notes;
};

// "FILE:LINE:COLUMN: error: MESSAGE", the source line with a caret, the fix, then the notes. Ends in a
// newline.
std::string render(const Diagnostic& diagnostic);
std::string render_error(const Location& location, std::string_view message, std::string_view help = {});

// "FILE:LINE:COLUMN"
std::string to_string(const Location& location);

// The diagnostics of one run, in the order found. A message is kept once for each place.
class Diagnostics {
 public:
  void add(Diagnostic diagnostic);
  int error_count() const { return error_count_; }  // repeats included
  std::string render(Severity severity) const;
  // Throws a UserError that holds the errors, if there are any.
  void throw_errors() const;

 private:
  std::vector<Diagnostic> list_;
  int error_count_ = 0;
};

}  // namespace tdslc
