// From a C function's tree to a list of assignments. Calls of the file's own functions are inlined.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "compiler/lift/arithmetic.h"
#include "compiler/lift/c_tree.h"
#include "compiler/lift/program.h"

namespace tdslc::lift {

class Reader {
 public:
  explicit Reader(const CFile& file) : file_(file), arithmetic_(program_, facts_) {}

  // Throws a Refusal.
  Program read(const CFunction& function);

 private:
  using Kind = CNode::Kind;

  // Where a pointer points.
  struct Pointer {
    int array = -1;
    Values subscripts;       // so far; arithmetic on the pointer moves the last
    std::vector<Expr> rows;  // the inner extents that a cast gave a flat array
    bool operator==(const Pointer& other) const = default;
  };

  // What a variable stands for.
  struct Binding {
    int array = -1;                     // a scalar's cell
    Value known;                        // what it holds, where that need not be read from the cell
    std::optional<Pointer> pointer;     // or an array, or what a reference refers to
    const CNode* spoiled_by = nullptr;  // what makes its value unknown
  };

  // The function that is being read, which may have been called.
  struct Frame {
    const CFunction* function = nullptr;
    int result = -1;
    size_t outer_loops = 0;
    int call_line = 0;  // in the lifted function
  };

  // read_variables.cc
  void find_sizes(const CFunction& function);
  void add_parameter(int variable);
  Binding& binding_of(const CNode& variable);
  void add_constant_table(int variable, const CNode& initial);
  std::vector<Expr> extents_of(const CType& type, const Location& location);
  void declare(const CNode& declaration);
  void declare_array(int variable, const CNode& initial);
  bool is_reference_to_cell(const CVariable& variable, const CNode& initial);
  void bind(int variable, const CNode& initial);
  void set_variable(int variable, Value value, const Location& location);
  void forget_changed_in(const CNode& node);
  Value snapshot(Value value, const Location& location);

  // read_statements.cc
  void emit(Value target, Value value, const Location& location);
  void read_block(const std::vector<const CNode*>& statements, bool is_last);
  void read_statement(const CNode& statement, bool is_last);
  void read_effect(const CNode& expression);
  void read_jump(const CNode& jump, bool is_last);
  // If the condition is used later, gives it as it was before either side ran.
  Value branch(Value condition, const Location& location, const std::function<void()>& yes,
               const std::function<void()>& no, bool is_used_later = false);
  bool merge_branches(Value condition, size_t first, size_t middle);

  // read_loops.cc
  void read_loop(const CNode& loop);
  void read_counted(const CNode& loop, const CNode& test, const CNode& step,
                    const std::vector<const CNode*>& body);
  Value end_of(const CNode& test, Expr counter, int64_t stride, Value start);
  void read_rounds(const CNode& loop, const Loop& range, const std::vector<const CNode*>& body,
                   const std::map<int, Expr>& starts);
  std::map<int, Expr> stepping_variables(const CNode& loop) const;
  std::optional<Expr> position_of(int variable) const;
  void move_to(int variable, Expr position);
  void in_loop(const Loop& loop, const Location& location, const std::function<void()>& body);

  // read_expressions.cc
  static Type type_of(const CNode& node);
  Value value_of(const CNode& node);
  Value number_of(const CNode& node);
  Value truth_of(const CNode& node);
  Value subscript_of(const CNode& node);
  Value binary_of(const CNode& node);
  Value assign(const CNode& node);
  Pointer pointer_of(const CNode& node);
  Pointer place_of(const CNode& node);
  Pointer advanced(Pointer pointer, Value count, const Location& location);
  Value cell_at(const Pointer& pointer, const Location& location);

  // read_calls.cc
  Value call(const CNode& node);
  Value inline_call(const CNode& node);
  std::optional<Pointer> allocation(const CNode& node, const CVariable& variable);
  Expr count_of(const CNode& node, Value bytes, Type element);
  void fill(const Pointer& to, const std::optional<Pointer>& from, Expr count, const Location& location);

  const CFile& file_;
  Program program_;
  sym::Facts facts_;
  Arithmetic arithmetic_;
  std::map<int, Binding> bindings_, globals_;
  std::set<int> sizes_;  // the variables that shape loops and subscripts
  std::vector<Loop> loops_;
  std::vector<Frame> frames_;
  int scopes_ = 0;
};

// Whether the node itself may change something.
bool has_effect(const CNode& node);
// The variable that the node assigns to, increments or decrements, or else -1.
int variable_changed_by(const CNode& node);
const CNode* change_of(int variable, const CNode& tree);
std::vector<const CNode*> statements_of(const CNode& statement);

}  // namespace tdslc::lift
