#include "compiler/loops/variant.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/loops/builder.h"
#include "compiler/loops/portable.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using tensor::TensorId;

namespace {

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// Puts `c * a` for `c * b * (a // b) + c * (a % b)`, which is what a reshape of contiguous data comes to.
// Each b is one of the tensor's extents, and so is not 0 where a cell is touched.
sym::Expr recombined(sym::Expr offset, const std::vector<sym::Expr>& shape) {
  for (const sym::Term& term : offset.terms()) {
    for (const sym::Expr factor : term.factors) {
      const sym::Atom& remainder = *factor.atom();
      if (remainder.kind != sym::Atom::Kind::Mod || std::ranges::count(shape, remainder.right) == 0) continue;
      const sym::Expr scale =
          sym::divide_terms(term.coefficient * sym::product(term.factors), factor).quotient;
      std::vector<sym::Expr> quotients = {sym::floordiv(remainder.left, remainder.right)};
      if (const sym::Atom* inner = remainder.left.atom();
          inner != nullptr && inner->kind == sym::Atom::Kind::FloorDiv) {
        quotients.push_back(sym::floordiv(inner->left, inner->right * remainder.right));
      }
      for (const sym::Expr quotient : quotients) {
        const sym::Expr rest = offset - scale * (factor + remainder.right * quotient);
        const sym::Expr whole = rest + scale * remainder.left;
        // With a constant b the two parts are `a` already, and may cancel other terms than themselves.
        if (rest.terms().size() + 2 <= offset.terms().size() && whole != offset)
          return recombined(whole, shape);
      }
    }
  }
  return offset;
}

}  // namespace

ChoiceBuilder::ChoiceBuilder(Program& program, const Options& options, const plan::Kernel& kernel,
                             std::string name)
    : program_(program),
      options_(options),
      kernel_(kernel),
      name_(std::move(name)),
      facts_(program.plan.function.entry_facts()) {
  const int count = ++program.name_counts[name_];
  choice_.name = count == 1 ? name_ : name_ + "#" + std::to_string(count);
  choice_.statements = kernel.statements;
}

int64_t ChoiceBuilder::tuned(const std::string& name, int64_t usual, const std::vector<int64_t>& others) {
  return ask({name, usual, others, std::nullopt});
}

int64_t ChoiceBuilder::ask(Tunable tunable) {
  // Other values may pass its limits, even in the variant that must always apply.
  if (program_.target == Target::OpenCl) return tunable.usual;
  const Tunable& asked = choice_.tunables.emplace_back(std::move(tunable));
  const auto settings = options_.tuning.find(choice_.name);
  if (settings == options_.tuning.end() || !settings->second.contains(asked.name)) return asked.usual;
  const int64_t value = settings->second.at(asked.name);
  return std::ranges::count(asked.others, value) > 0 ? value : asked.usual;
}

void ChoiceBuilder::add(Strides strides, const std::function<void(VariantBuilder&)>& build) {
  if (is_complete_) return;
  VariantBuilder builder(*this, strides);
  build(builder);
  const Variant& variant = builder.variant_;
  if (builder.is_declined_ || (options_.fewest_kernels && count_launches(variant.steps) > 1)) {
    std::erase_if(choice_.tunables,
                  [&](const Tunable& tunable) { return tunable.variant == choice_.variants.size(); });
    return;
  }
  is_complete_ = variant.conditions.empty() && variant.contiguous.empty() && variant.aligned.empty() &&
                 variant.compute_capability == 0;
  const sym::Expr scratch = builder.scratch_peak_ == 0
                                ? builder.scratch_end_
                                : sym::max(builder.scratch_end_, builder.scratch_peak_);
  if (scratch != 0) program_.workspaces.push_back({variant.conditions, scratch});
  choice_.variants.push_back(std::move(builder.variant_));
}

Choice ChoiceBuilder::finish() && {
  if (!is_complete_) throw InternalError("no variant of " + name_ + " always applies");
  return std::move(choice_);
}

VariantBuilder::VariantBuilder(ChoiceBuilder& choice, ChoiceBuilder::Strides strides)
    : choice_(choice), strides_(strides) {}

int64_t VariantBuilder::tuned(const std::string& name, int64_t usual,
                              const std::vector<int64_t>& others) const {
  return choice_.ask({name, usual, others, choice_.choice_.variants.size()});
}

int64_t VariantBuilder::threads_up_to(int64_t wanted) const {
  return is_cuda() ? wanted : std::min(wanted, kPortableThreads);
}

bool VariantBuilder::is_possible(Value condition) const {
  return tensor::decide(facts(), tensor::substitute(condition, defined_)).value_or(true);
}

void VariantBuilder::assume(Value condition) {
  condition = tensor::substitute(condition, defined_);
  if (!condition.free_indices().empty()) throw InternalError("a variant's condition is not of sizes alone");
  if (std::ranges::count(variant_.conditions, condition) > 0) return;
  const std::optional<bool> truth = tensor::decide(facts(), condition);
  if (!truth) variant_.conditions.push_back(condition);
  if (truth == false) decline();
}

void VariantBuilder::assume_at_most(sym::Expr a, sym::Expr b) { assume(at_most(a, b)); }

void VariantBuilder::assume_multiple(sym::Expr size, int64_t of) {
  // A product is a multiple if one factor is, and most strides are products of an extent already assumed.
  if (size.terms().size() == 1 && size.constant_term() == 0) {
    for (const sym::Expr factor : size.terms()[0].factors) {
      if (std::ranges::count(variant_.conditions, equal(sym::mod(factor, of), 0)) > 0) return;
    }
  }
  assume(equal(sym::mod(size, of), 0));
}

void VariantBuilder::assume_one(sym::Expr size) {
  assume(equal(size, 1));
  if (size.is_variable()) ones_[size] = 1;
}

void VariantBuilder::assume_aligned(TensorId tensor) {
  const int buffer = program().plan.buffer_of[tensor];
  if (program().buffers[buffer].kind != Buffer::Kind::Scratch) add_once(variant_.aligned, buffer);
}

sym::Expr VariantBuilder::stride(TensorId tensor, size_t axis) {
  const int number = program().plan.buffer_of[tensor];
  if (number < 0) throw InternalError("a tensor that is not stored has no strides");
  const Buffer& buffer = program().buffers[number];
  if (!is_contiguous() || buffer.kind == Buffer::Kind::Scratch) return buffer.strides[axis];
  add_once(variant_.contiguous, number);
  const std::span shape(program().plan.function.tensors[tensor].shape);
  return sym::substitute(sym::product(shape.subspan(axis + 1)), ones_);
}

sym::Expr VariantBuilder::offset(TensorId tensor, const std::vector<sym::Expr>& subscripts) {
  sym::Expr offset = 0;
  for (size_t axis = 0; axis < subscripts.size(); ++axis)
    offset = offset + subscripts[axis] * stride(tensor, axis);
  return recombined(offset, program().plan.function.tensors[tensor].shape);
}

sym::Expr VariantBuilder::offset(TensorId tensor, std::span<const Value> subscripts) {
  const std::function<sym::Expr(Value)> as_expr = [&](Value subscript) {
    if (const auto expr = subscript.as_index()) return *expr;
    if (subscript.op() == tensor::Op::Add) return as_expr(subscript[0]) + as_expr(subscript[1]);
    const auto [known, is_new] = opaque_.try_emplace(subscript);
    if (is_new) known->second = sym::Expr::new_index("data");
    const sym::Expr indices = sym::product(subscript.free_indices());
    return known->second * indices * indices;
  };
  std::vector<sym::Expr> exprs;
  std::ranges::transform(subscripts, std::back_inserter(exprs), as_expr);
  return offset(tensor, exprs);
}

TensorId VariantBuilder::temporary(const std::string& name, Type type, const std::vector<sym::Expr>& shape) {
  Buffer buffer{{Buffer::Kind::Scratch, name, type, shape},
                contiguous_strides(shape),
                program().workspace_offset + scratch_end_};
  scratch_end_ = scratch_end_ + sym::substitute(scratch_bytes_of(buffer), defined_);
  plan::Plan& plan = program().plan;
  const TensorId tensor = plan.function.add({.name = name, .type = type, .shape = shape, .is_named = false});
  plan.buffer_of.resize(plan.function.tensors.size(), -1);
  plan.buffer_of[tensor] = static_cast<int>(program().buffers.size());
  for (sym::Expr& extent : buffer.shape) extent = sym::substitute(extent, defined_);
  program().buffers.push_back(std::move(buffer));
  return tensor;
}

void VariantBuilder::with_own_temporaries(const std::function<void()>& body) {
  const sym::Expr start = scratch_end_;
  body();
  scratch_peak_ = sym::max(scratch_peak_, std::exchange(scratch_end_, start));
}

Value VariantBuilder::read(TensorId tensor, const std::vector<sym::Expr>& subscripts) const {
  return program().plan.function.read(tensor, subscripts);
}

sym::Expr VariantBuilder::define(const std::string& name, sym::Expr value, bool is_natural) {
  if (value.constant() || value.is_variable()) return value;
  const sym::Expr number = value.uses_indices() ? sym::Expr::new_index(name) : sym::Expr::new_size(name);
  defined_[number] = sym::substitute(value, defined_);
  variant_.steps.emplace_back(Define{number, value, false, is_natural});
  return number;
}

sym::Expr VariantBuilder::define_power_of_two(const std::string& name, sym::Expr value) {
  if (const auto constant = value.constant()) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(*constant, 1))));
  }
  const sym::Expr number = sym::Expr::new_index(name);
  variant_.steps.emplace_back(Define{number, value, true});
  powers_of_two_.insert(number);
  return number;
}

void VariantBuilder::cover(const plan::Kernel& next) {
  ++variant_.covers;
  covered_statements_.insert(covered_statements_.end(), next.statements.begin(), next.statements.end());
}

void VariantBuilder::launch(Launch launch) {
  Kernel& kernel = launch.kernel;
  if (program().target == Target::OpenCl && !is_portable(kernel)) decline();
  kernel.name =
      choice_.name_ + (kernel.name.empty() ? "" : "_" + kernel.name) + (is_contiguous() ? "" : "_strided");
  for (const tensor::Origin& origin : choice_.kernel_.statements) kernel.statements.push_back(origin.text);
  for (const tensor::Origin& origin : covered_statements_) add_once(kernel.statements, origin.text);
  variant_.steps.emplace_back(std::move(launch));
}

void VariantBuilder::host_loop(const std::string& name, sym::Expr count,
                               const std::function<void(sym::Expr)>& body) {
  Loop loop{.range = {sym::Expr::new_index(name), tensor::index(0), tensor::index(count)}};
  std::swap(loop.body, variant_.steps);
  body(loop.range.index);
  std::swap(loop.body, variant_.steps);
  variant_.steps.emplace_back(std::move(loop));
}

}  // namespace tdslc::loops
