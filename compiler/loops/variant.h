// Builds one variant of a kernel, and collects what that variant takes for granted.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "compiler/loops/program.h"

namespace tdslc::loops {

class VariantBuilder;

// The variants of one kernel of the plan, best first.
class ChoiceBuilder {
 public:
  ChoiceBuilder(Program& program, const Options& options, const plan::Kernel& kernel, std::string name);

  enum class Strides : uint8_t { Contiguous, Any };
  // Adds what `build` makes, unless it declines, assumes the impossible, or comes after a variant that
  // always applies.
  void add(Strides strides, const std::function<void(VariantBuilder&)>& build);

  Program& program() const { return program_; }
  const Options& options() const { return options_; }
  bool is_gpu() const { return program_.target != Target::Cpu; }
  // Warps, shuffles, tensor cores and large blocks. On another GPU, a variant that uses them is declined.
  bool is_cuda() const { return program_.target == Target::Cuda; }
  // The real value, or the tiny one that makes small test inputs reach every path.
  int64_t tile(int64_t real, int64_t tiny) const { return options_.tiny_tiles ? tiny : real; }
  // The usual value, unless the tuning file names one of the others. All must give right results. The name
  // stands in users' files: give a new meaning a new name.
  int64_t tuned(const std::string& name, int64_t usual, const std::vector<int64_t>& others);

  Choice finish() &&;

 private:
  friend class VariantBuilder;
  int64_t ask(Tunable tunable);

  Program& program_;
  const Options& options_;
  const plan::Kernel& kernel_;
  std::string name_;
  sym::Facts facts_;
  Choice choice_;
  bool is_complete_ = false;
};

class VariantBuilder {
 public:
  VariantBuilder(ChoiceBuilder& choice, ChoiceBuilder::Strides strides);

  Program& program() const { return choice_.program(); }
  const Options& options() const { return choice_.options(); }
  bool is_gpu() const { return choice_.is_gpu(); }
  bool is_cuda() const { return choice_.is_cuda(); }
  // So many threads for a block, or as many as the target's blocks may have.
  int64_t threads_up_to(int64_t wanted) const;
  int64_t tile(int64_t real, int64_t tiny) const { return choice_.tile(real, tiny); }
  int64_t tuned(const std::string& name, int64_t usual, const std::vector<int64_t>& others) const;
  bool is_contiguous() const { return strides_ == ChoiceBuilder::Strides::Contiguous; }
  const sym::Facts& facts() const { return choice_.facts_; }

  // Conditions are on sizes, and are checked on entry.
  bool is_possible(Value condition) const;
  void assume(Value condition);
  void assume_at_most(sym::Expr a, sym::Expr b);
  void assume_multiple(sym::Expr size, int64_t of);
  void assume_one(sym::Expr size);  // strides then do without it
  void assume_aligned(tensor::TensorId tensor);
  void assume_compute_capability(int capability) { variant_.compute_capability = capability; }
  // The launches that follow also do the work of this kernel, which is the plan's next.
  void cover(const plan::Kernel& next);
  void decline() { is_declined_ = true; }
  bool is_declined() const { return is_declined_; }

  // Where a cell is, in elements. A contiguous variant assumes that the tensor is so.
  sym::Expr stride(tensor::TensorId tensor, size_t axis);
  sym::Expr offset(tensor::TensorId tensor, const std::vector<sym::Expr>& subscripts);
  // The same for subscripts that hold data: each part of them that does stands as an opaque product with
  // the indices it uses, so that the offset is linear only in the others.
  sym::Expr offset(tensor::TensorId tensor, std::span<const Value> subscripts);

  // Contiguous scratch that lives for this variant's launches. The shape may use define()d numbers.
  tensor::TensorId temporary(const std::string& name, Type type, const std::vector<sym::Expr>& shape);
  // Later temporaries take the memory of those that `body` makes.
  void with_own_temporaries(const std::function<void()>& body);
  Value read(tensor::TensorId tensor, const std::vector<sym::Expr>& subscripts) const;

  // A number that the host works out once. A constant stays one. See LetIndex for `is_natural`.
  sym::Expr define(const std::string& name, sym::Expr value, bool is_natural = false);
  // The least power of two that is at least the value and at least 1. Not for temporaries' shapes.
  sym::Expr define_power_of_two(const std::string& name, sym::Expr value);
  bool is_power_of_two(sym::Expr number) const { return powers_of_two_.contains(number); }

  // Completes the kernel's name and statements, and adds the launch.
  void launch(Launch launch);
  // The steps that `body` adds run once for each 0 <= index < count.
  void host_loop(const std::string& name, sym::Expr count, const std::function<void(sym::Expr)>& body);

 private:
  friend class ChoiceBuilder;
  ChoiceBuilder& choice_;
  ChoiceBuilder::Strides strides_;
  Variant variant_;
  sym::Substitution defined_, ones_;
  std::set<sym::Expr> powers_of_two_;
  sym::Expr scratch_end_, scratch_peak_;
  std::map<Value, sym::Expr> opaque_;
  std::vector<tensor::Origin> covered_statements_;
  bool is_declined_ = false;
};

}  // namespace tdslc::loops
