// The syntax tree of one file: plain data, with no name looked up and no type known.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/location.h"

namespace tdslc::syntax {

constexpr int kMostNesting = 256;

struct Name {
  std::string text;
  Location location;
};

enum class Operator : uint8_t {
  // clang-format off
  Or, And, Not,
  Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual,
  BitOr, BitXor, BitAnd, ShiftLeft, ShiftRight,
  Add, Subtract, Multiply, Divide, FloorDivide, Modulo, Negate, Invert, Power,
  // clang-format on
};

std::string_view spelling_of(Operator op);

struct Expression {
  enum class Kind : uint8_t {
    Number,       // text: as written
    Bool,         // text: "true" or "false"
    String,       // text: without its quotes
    Name,         // text
    ElementType,  // text
    Member,       // operands: a module; text: a name in it
    Unary,        // one operator, one operand
    Binary,       // operands joined from the left by operators of one precedence; `**` joins only two
    Comparison,   // a chain: `a <= b < c`
    Logical,      // operands joined by `and`, or by `or`
    Conditional,  // operands: condition, yes, no
    Default,      // operands: read, default
    Subscript,    // operands: what is subscripted, then the subscripts
    Call,         // operands: function, then the arguments
    Reduction,    // operands: reducer, its indices, then the term
    List,         // [a, b]
    Group,        // (h, d)
    Slice,        // :
    Splice,       // *operand
    Ranged,       // text in operands[0]..operands[1]
    Named,        // text = operand, as an argument
  };
  struct Sign {
    Operator op;
    Location location;
  };

  Kind kind = Kind::Name;
  Location location;  // all of it, as far as its first line goes
  std::string text;
  std::vector<Expression> operands;
  std::vector<Sign> operators;

  bool is(Kind other) const { return kind == other; }
};

// Calls `visit` on a node, and if that gives true, on the nodes under it.
void walk(const Expression& root, const std::function<bool(const Expression&)>& visit);

// `f32`, `T[*B, N]`, `size`
struct TypeSyntax {
  Name element;
  std::optional<std::vector<Expression>> shape;
};

struct Attribute {
  Name name;
  std::optional<Expression> argument;
};

struct Statement {
  enum class Kind : uint8_t { Assignment, Call, Require, Scan, Repeat };
  enum class Combine : uint8_t { None, Add, Subtract, Multiply, Max, Min };
  struct Axis {
    Expression index;  // a Name, or a Ranged
    bool reverse = false;
  };

  Kind kind = Kind::Assignment;
  Location location;
  std::string text;  // on one line, without comments, attributes or a body
  std::vector<Attribute> attributes;

  std::vector<Expression> targets;  // each a Name, or a Subscript of one
  std::optional<TypeSyntax> type;
  Combine combine = Combine::None;
  std::vector<Expression> values;       // the right side, the call, or what is required
  std::optional<Expression> condition;  // after `if` or `while`
  std::vector<Axis> axes;               // a scan's, or a repeat's one
  std::vector<Statement> body;
};

const Expression& name_of_target(const Expression& target);
// Every expression directly in a statement, apart from its targets and attributes.
std::vector<const Expression*> expressions_read_by(const Statement& statement);

// A parameter or a result.
struct Parameter {
  Name name;
  bool is_inout = false;
  std::optional<TypeSyntax> type;
  std::optional<Expression> default_value;
};

struct Definition {
  enum class Kind : uint8_t {
    Constant,        // const name = value
    ScalarFunction,  // def name(parameters) = { body; value }
    TensorFunction,  // def name(parameters) -> (results) { body }
    Derived,         // def name = value
    Reducer,         // reducer name(parameters) from identity = { body; value }
  };

  Kind kind = Kind::Constant;
  Name name;
  bool is_exported = false;
  std::string comment;  // the comment lines right above it, without their `#`
  std::vector<Attribute> attributes;
  std::vector<Parameter> parameters;
  std::vector<Parameter> results;
  std::vector<Statement> body;
  std::optional<Expression> value;
  std::optional<Expression> identity;
};

struct Import {
  Name module;  // "std.nn", or a header's path
  bool is_header = false;
  std::vector<Name> names;  // none for `import module`
};

struct Comment {
  std::string text;  // with its `#`
  Location location;
  bool is_alone = false;  // on its line
};

struct File {
  std::shared_ptr<const SourceFile> source;
  std::vector<Import> imports;
  std::vector<Definition> definitions;
  std::vector<Comment> comments;
};

}  // namespace tdslc::syntax
