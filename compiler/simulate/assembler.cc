#include "compiler/simulate/assembler.h"

#include <algorithm>
#include <utility>

namespace tdslc::simulate {

using tensor::Op;
using Opcode = Instruction::Code;

Assembler::Assembler(Tape& tape) : tape_(tape), scopes_(1) {
  tape.thread_register = new_register();
  tape.block_scalar = new_scalar();
  if (tape.kernel->thread.is_variable()) bind(tape.kernel->thread, tape.thread_register, true);
  if (tape.kernel->block.is_variable()) bind(tape.kernel->block, tape.block_scalar, false);
}

void Assembler::finish() { tape_.code = std::move(scopes_.front().code); }

int Assembler::new_register() { return tape_.register_count++; }
int Assembler::new_scalar() { return tape_.scalar_count++; }

int Assembler::constant(uint64_t bits) {
  const auto [entry, is_new] = tape_.constant_registers.try_emplace(bits);
  if (is_new) entry->second = new_register();
  return entry->second;
}

int Assembler::constant_scalar(int64_t value) {
  const auto [entry, is_new] = tape_.constant_scalars.try_emplace(value);
  if (is_new) {
    entry->second = new_scalar();
    constants_[entry->second] = value;
  }
  return entry->second;
}

void Assembler::append(const Code& code) {
  Code& open = scopes_.back().code;
  open.insert(open.end(), code.begin(), code.end());
}

Assembler::Code Assembler::nested(const std::function<void()>& body) {
  scopes_.emplace_back();
  body();
  Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const sym::Expr expr : scope.known) places_.erase(expr);
  return std::move(scope.code);
}

int Assembler::operate(Op op, Type type, const std::vector<Type>& types, const std::vector<int>& operands) {
  const int result = new_register();
  if (const WarpOperation fast = fast_operation(op, type, types.back())) {
    const auto operand = [&](size_t place) { return operands[std::min(place, operands.size() - 1)]; };
    emit({Opcode::Fast, result, operand(0), operand(1), operand(2), fast});
  } else {
    emit({Opcode::General, result, static_cast<int>(tape_.operations.size())});
    tape_.operations.push_back({op, type, types, operands});
  }
  return result;
}

int Assembler::copy(int from) {
  const int result = new_register();
  emit({Opcode::Copy, result, from});
  return result;
}

void Assembler::bind(sym::Expr variable, int at, bool varies) {
  remember(variable, {at, varies, scopes_.size() - 1});
}

void Assembler::alias(sym::Expr variable, sym::Expr value) { remember(variable, whole(value)); }

Assembler::Place Assembler::remember(sym::Expr expr, Place place) {
  // A variable that is bound again takes with it all that was made of it.
  if (expr.is_variable() && places_.contains(expr)) {
    std::erase_if(places_, [&](const auto& entry) { return entry.first.uses(expr); });
  }
  scopes_[place.depth].known.push_back(expr);
  return places_[expr] = place;
}

Assembler::Place Assembler::whole(sym::Expr expr) {
  if (const auto found = places_.find(expr); found != places_.end()) return found->second;
  if (const std::optional<int64_t> value = expr.constant()) return of_constant(*value);
  if (expr.atom() != nullptr) return remember(expr, place_of_atom(expr));
  return remember(expr, sum_of({expr.terms().begin(), expr.terms().end()}, expr.constant_term()));
}

Assembler::Place Assembler::place_of_atom(sym::Expr expr) {
  const sym::Atom& atom = *expr.atom();
  if (expr.is_variable()) return {tape_.host_scalars[expr] = new_scalar(), false, 0};
  const Place left = whole(atom.left);
  const Place right = whole(atom.right);
  switch (atom.kind) {
    case sym::Atom::Kind::FloorDiv:
      return binary(Op::FloorDiv, Opcode::ScalarDiv, left, right);
    case sym::Atom::Kind::Mod:
      return binary(Op::Mod, Opcode::ScalarMod, left, right);
    case sym::Atom::Kind::Min:
      return binary(Op::Min, Opcode::ScalarMin, left, right);
    default:
      return binary(Op::Max, Opcode::ScalarMax, left, right);
  }
}

Assembler::Place Assembler::spread(Place place) {
  if (place.varies) return place;
  if (const auto found = constants_.find(place.at); found != constants_.end()) {
    return {constant(to_bits(found->second)), true, 0};
  }
  const auto [entry, is_new] = spread_.try_emplace(place.at);
  if (is_new) {
    entry->second = new_register();
    scopes_[place.depth].code.push_back({Opcode::Spread, entry->second, place.at});
  }
  return {entry->second, true, place.depth};
}

Assembler::Place Assembler::binary(Op op, Opcode scalar_code, Place a, Place b) {
  const bool varies = a.varies || b.varies;
  const Place result = {varies ? new_register() : new_scalar(), varies, std::max(a.depth, b.depth)};
  Instruction instruction = {scalar_code, result.at, a.at, b.at};
  if (varies) {
    instruction = {Opcode::Fast, result.at, spread(a).at,
                   spread(b).at, 0,         fast_operation(op, Type::I64, Type::I64)};
  }
  scopes_[result.depth].code.push_back(instruction);
  return result;
}

Assembler::Place Assembler::multiply_add(Place a, Place b, Place c) {
  const bool varies = a.varies || b.varies || c.varies;
  const Place result = {varies ? new_register() : new_scalar(), varies,
                        std::max({a.depth, b.depth, c.depth})};
  Instruction instruction = {Opcode::ScalarMulAdd, result.at, a.at, b.at, c.at};
  if (varies) {
    const WarpOperation operation = fast_operation(Op::Fma, Type::I64, Type::I64);
    instruction = {Opcode::Fast, result.at, spread(a).at, spread(b).at, spread(c).at, operation};
  }
  scopes_[result.depth].code.push_back(instruction);
  return result;
}

// Adds the terms of outer scopes first, so that their partial sum stays out there.
Assembler::Place Assembler::sum_of(std::vector<sym::Term> terms, int64_t constant) {
  std::vector<std::pair<Place, Place>> products;
  for (const sym::Term& term : terms) {
    std::vector<Place> factors;
    for (const sym::Expr factor : term.factors) factors.push_back(whole(factor));
    std::ranges::stable_sort(factors, {}, [](Place place) { return std::pair(place.depth, place.varies); });
    Place scale = of_constant(term.coefficient);
    for (size_t place = 0; place + 1 < factors.size(); ++place) {
      scale = multiply_add(scale, factors[place], of_constant(0));
    }
    products.emplace_back(scale, factors.back());
  }
  std::ranges::stable_sort(products, {}, [](const std::pair<Place, Place>& product) {
    return std::pair(product.second.depth, product.first.varies || product.second.varies);
  });
  Place sum = of_constant(constant);
  for (const auto& [scale, factor] : products) sum = multiply_add(scale, factor, sum);
  return sum;
}

Index Assembler::split(sym::Expr expr) {
  sym::Expr varying = 0;
  for (const sym::Term& term : expr.terms()) {
    const auto varies = [&](sym::Expr factor) { return whole(factor).varies; };
    if (std::ranges::any_of(term.factors, varies)) varying = varying + sym::expr_of(term);
  }
  return {whole(expr - varying).at, varying == 0 ? kNone : in_register(varying)};
}

}  // namespace tdslc::simulate
