// Evaluates values at every point of nested ranges. The DAG becomes a flat tape, sorted by the innermost loop
// that each node depends on, so that a step runs only the part that can have changed.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/interpret/scalar.h"
#include "compiler/interpret/sizes.h"

namespace tdslc::interpret {

class Reducing;

// What does not change while a statement runs.
struct Context {
  const tensor::Function& function;
  const Sizes& fixed;  // the sizes, and the indices of the repeats around the statement
  const std::vector<std::shared_ptr<const Array>>& arrays;  // by tensor
  bool has_doubts = false;
  std::unordered_map<tensor::Value, std::shared_ptr<Reducing>> reductions;
};

class Nest {
 public:
  // Each input is a Variable, or an Index node of one index that neither the ranges nor the context give.
  Nest(Context& context, std::span<const tensor::Value> inputs, std::span<const tensor::Range> ranges,
       std::span<const tensor::Value> results);

  Scalar& input(size_t number) { return registers_[number]; }
  const Scalar& result(size_t number) const { return registers_[results_[number]]; }
  // These three need a context that has doubts.
  Doubt& input_doubt(size_t number) { return doubts_[number]; }
  const Doubt& doubt(size_t result) const { return doubts_[results_[result]]; }
  bool had_certain_ranges() const { return had_certain_ranges_; }

  int64_t index(size_t range) const { return registers_[loops_[range].index].integer; }

  // Calls `visit` at each point, in row-major order, with the results computed.
  template <typename Visit>
  void for_each_point(const Visit& visit) {
    stale_ = 0;
    had_certain_ranges_ = true;
    walk(0, visit);
  }

  // For a nest without ranges.
  void evaluate() { run(body_, 0); }

 private:
  enum class Kind : uint8_t { General, Foreign, Read, Check, Reduce, AddF32, MulF32, AddI64, MulI64 };
  struct Step {
    Kind kind = Kind::General;
    tensor::Op op = tensor::Op::Add;
    Type type = Type::I64, operand_type = Type::I64;
    int result = 0;
    std::vector<int> operands;
    int id = 0;                     // a read's tensor, or a check's site
    Reducing* reduction = nullptr;  // its states go to consecutive registers
  };
  using Tape = std::vector<Step>;
  struct Loop {
    int index = 0, begin = 0, end = 0;  // registers
    Tape bounds;
  };
  class Compiler;

  template <typename Visit>
  void walk(size_t depth, const Visit& visit) {
    if (depth == loops_.size()) {
      run(body_, level_start_[stale_]);
      stale_ = depth;
      visit();
      return;
    }
    const Loop& loop = loops_[depth];
    run(loop.bounds, 0);
    if (!doubts_.empty() && doubts_[loop.begin].radius + doubts_[loop.end].radius > 0)
      had_certain_ranges_ = false;
    const int64_t end = registers_[loop.end].integer;
    for (int64_t value = registers_[loop.begin].integer; value < end; ++value) {
      registers_[loop.index].integer = value;
      stale_ = std::min(stale_, depth + 1);
      walk(depth + 1, visit);
    }
  }

  void run(const Tape& tape, size_t from);
  void find_doubt(const Step& step);
  Doubt general_doubt(const Step& step) const;
  int64_t position_of(const Step& read) const;
  void read(const Step& step, Scalar& result) const;
  Scalar general(const Step& step) const;
  void reduce(const Step& step);
  [[noreturn]] void fail(const Step& check) const;

  Context& context_;
  std::vector<Scalar> registers_;  // the inputs first
  std::vector<Doubt> doubts_;      // by register, if the context has them
  bool had_certain_ranges_ = true;
  std::vector<Loop> loops_;
  Tape body_;
  std::vector<size_t> level_start_;  // level 0 depends on no loop, and level n on the first n
  size_t stale_ = 0;                 // the first level that has to run again
  std::vector<int> results_;
};

// A Reduce node, which remembers its last answer.
class Reducing {
 public:
  Reducing(Context& context, tensor::Value node);

  const std::vector<tensor::Value>& inputs() const { return inputs_; }
  void set_input(size_t number, const Scalar& value, const Doubt& doubt);
  const std::vector<Scalar>& start() const { return start_; }
  const std::vector<Scalar>& states();
  const std::vector<Doubt>& doubts() const { return doubts_; }  // of the last states

 private:
  void add_up();
  void merge_all();

  const tensor::Reducer& reducer_;
  std::vector<tensor::Value> inputs_;
  Nest terms_, merge_;
  std::vector<Scalar> start_, states_;
  std::vector<Doubt> doubts_;  // none, unless the context has them
  bool is_current_ = false;
};

// For a value without free indices.
Doubted evaluate_once(Context& context, tensor::Value value);

}  // namespace tdslc::interpret
