// A C or C++ file as plain data, with macros expanded, names bound and every conversion written out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/location.h"
#include "compiler/base/type.h"

namespace tdslc::lift {

struct CNode;

// A number, or an array of numbers. A pointer is an array whose first extent is unknown.
struct CType {
  std::optional<Type> element;  // none for any other type
  std::vector<CNode> extents;   // of the kind None where unknown
  bool is_pointer = false, is_reference = false, is_const = false, is_void = false;
};

struct CNode {
  enum class Kind : uint8_t {
    None,
    Number,       // text; name: that of the macro or constant that it is
    Variable,     // id
    Subscript,    // children: array, subscript
    Member,       // children: object
    Unary,        // text: the sign, which is `x++` or `x--` for a postfix one
    Binary,       // text: the sign
    Assign,       // text: `=` or `+=` and so on; name: the type in which the latter works
    Conditional,  // children: condition, yes, no
    Cast,
    Call,         // text: the name; id: the function, or -1 if the file does not define it
    LibraryCall,  // text: the name, without `std::`
    List,         // an initializer in braces
    Block,
    Declare,  // id; children: the initial value
    For,      // children: start, test, step, body
    While,    // children: test, body
    Do,       // likewise
    If,       // children: condition, yes, no
    Jump,     // text: `return`, `break`, `continue` or `goto`; children: what is returned
    Other,    // text: what it is
  };
  Kind kind = Kind::None;
  std::string text, name;
  int id = -1;
  CType type;
  Location location;
  std::vector<CNode> children;

  bool is(Kind other) const { return kind == other; }
  bool is(Kind other, std::string_view sign) const { return kind == other && text == sign; }
  const CNode& operator[](size_t child) const { return children.at(child); }

  // The first node that passes the test: this one, or one under it.
  template <class Test>
  const CNode* find(const Test& test) const {
    if (test(*this)) return this;
    for (const CNode& child : children) {
      if (const CNode* found = child.find(test)) return found;
    }
    return nullptr;
  }
};

struct CVariable {
  std::string name, full_name;
  CType type;            // a parameter's as it is written, before an array becomes a pointer
  std::string spelling;  // of its type in C++
  Location location;
  bool is_global = false;  // or static
  bool is_file_scope = false;
  CNode initial;  // of a global one
};

struct CFunction {
  std::string name, full_name;
  Location location;
  int first_line = 0, last_line = 0;
  bool is_own = false;      // defined in the file itself, and no instance of a template
  bool is_private = false;  // static or inline
  CType result;
  std::vector<int> parameters;  // variables
  CNode body;
};

struct CComment {
  int line = 0, last_line = 0;
  std::string text;  // without its marks
};

struct CFile {
  std::vector<CFunction> functions;
  std::vector<CVariable> variables;
  std::vector<CComment> comments;
};

}  // namespace tdslc::lift
