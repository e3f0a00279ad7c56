// Appends instructions to a tape, and places each piece of index arithmetic as far out as it can go.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "compiler/simulate/tape.h"

namespace tdslc::simulate {

class Assembler {
 public:
  using Code = std::vector<Instruction>;

  explicit Assembler(Tape& tape);
  void finish();

  int new_register();
  int new_scalar();
  int constant(uint64_t bits);
  int constant_scalar(int64_t value);

  void emit(Instruction instruction) { scopes_.back().code.push_back(instruction); }
  void append(const Code& code);
  // The instructions that `body` emits, less the index arithmetic that moved out to the open scopes.
  Code nested(const std::function<void()>& body);

  // Gives the result's register.
  int operate(tensor::Op op, Type type, const std::vector<Type>& types, const std::vector<int>& operands);
  int copy(int from);

  // Where a whole index lives, and the outermost scope that has it.
  struct Place {
    int at = kNone;
    bool varies = false;  // in a register, not a scalar
    size_t depth = 0;
  };
  // From here to the end of the innermost scope.
  void bind(sym::Expr variable, int at, bool varies);
  void alias(sym::Expr variable, sym::Expr value);

  Place whole(sym::Expr expr);
  int in_register(sym::Expr expr) { return spread(whole(expr)).at; }
  Index split(sym::Expr expr);

 private:
  struct Scope {
    Code code;
    std::vector<sym::Expr> known;  // what places_ loses when it closes
  };

  Place remember(sym::Expr expr, Place place);
  Place place_of_atom(sym::Expr expr);
  Place spread(Place place);
  Place binary(tensor::Op op, Instruction::Code scalar_code, Place a, Place b);
  Place multiply_add(Place a, Place b, Place c);
  Place sum_of(std::vector<sym::Term> terms, int64_t constant);
  Place of_constant(int64_t value) { return {constant_scalar(value), false, 0}; }

  Tape& tape_;
  std::vector<Scope> scopes_;
  std::unordered_map<sym::Expr, Place> places_;
  std::unordered_map<int, int> spread_;         // a scalar's register
  std::unordered_map<int, int64_t> constants_;  // by scalar
};

}  // namespace tdslc::simulate
