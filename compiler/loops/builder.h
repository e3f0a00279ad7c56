// Builds one kernel of Loop IR from Tensor IR values.
//
// To vectorize along an index, substitute `first + lane()` for it. Whatever then uses lane() becomes a
// vector: its reads become whole, strided or gathered loads, and its conditions become masks.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/loops/variant.h"

namespace tdslc::loops {

using Values = std::vector<Value>;

class Builder {
 public:
  // `role` ends the kernel's name, and may be empty. `lanes` is 1 for a kernel without vectors.
  Builder(VariantBuilder& variant, const std::string& role, sym::Expr lanes);

  VariantBuilder& variant() const { return variant_; }
  Kernel& kernel() { return kernel_; }
  sym::Expr lanes() const { return kernel_.lanes; }
  sym::Expr lane() const { return lane_; }  // 0 in a kernel without vectors
  sym::Expr block() const { return kernel_.block; }
  sym::Expr thread() const { return kernel_.thread; }

  // Values

  // Emits what a value needs, and gives a leaf that holds it. The value may have reads, checks, reductions,
  // lane() and earlier leaves in it. A node is evaluated once in a block and the blocks within it.
  Value evaluate(Value value);
  // Issues the values' loads, so that all are in flight before the first is used.
  void prefetch(const Values& values);
  // Evaluates the parts of the values that use none of the indices. The loops over those must not be empty.
  void hoist(const Values& values, const std::vector<sym::Expr>& indices);
  // From here to the end of the block, `value` evaluates to `leaf`.
  void remember(Value value, Value leaf);
  bool is_vector(Value value) const;
  Value broadcast(Value value);
  Value call(Call::Function function, const Values& arguments);

  // A mutable variable. It is read through get(), which gives its value at that moment.
  Value declare(const std::string& name, Value initial, bool as_vector);
  Value get(Value variable);
  void assign(Value variable, Value value);

  // Indices

  sym::Expr let(const std::string& name, sym::Expr value);
  sym::Expr let(const std::string& name, Value value);
  // The row-major coordinates of 0 <= flat. Only the first can be out of range. No extent may be 0.
  std::vector<sym::Expr> split(sym::Expr flat, const std::vector<plan::Axis>& axes);

  // Control

  void loop(const std::string& name, sym::Expr begin, sym::Expr end, sym::Expr step,
            const std::function<void(sym::Expr)>& body);
  void unrolled(const std::string& name, sym::Expr count, const std::function<void(sym::Expr)>& body);
  // CPU: for a body so short that counting would take a share of its time.
  void tight_loop(const std::string& name, sym::Expr begin, sym::Expr end, sym::Expr step,
                  const std::function<void(sym::Expr)>& body);
  void loop_apart(const std::string& name, sym::Expr count, const std::function<void(sym::Expr)>& body);
  void tasks(const std::string& name, const std::function<void(sym::Expr)>& body);  // CPU: this thread's
  void branch(Value condition, const std::function<void()>& yes, const std::function<void()>& no = {});
  // Vector accesses and checks in `body` touch only the first `count` lanes, at least one.
  void with_lanes(sym::Expr count, const std::function<void()>& body);
  void emit(Statement statement);

  // Memory. An offset that uses lane() is a vector's. A condition may be a scalar or a vector.

  int memory_of(tensor::TensorId tensor);
  int allocate(Memory::Space space, const std::string& name, Type type, sym::Expr count);
  // A Read of allocated memory, which can be substituted into like any other.
  Value read_of(int memory, sym::Expr offset) const;
  Access access(int memory, sym::Expr offset, Value condition = tensor::boolean(true));
  Access access(int memory, Value offset, Value condition);
  Access access(tensor::TensorId tensor, std::span<const Value> subscripts, Value condition);
  // An access for each lane, even if all have one address.
  Access for_each_lane(Access access);
  Value load(Access from);
  // GPU: from here on, the lines that whole vectors load are the first to leave the cache.
  void spare_the_cache() { spares_cache_ = true; }
  // GPU: from here on, a vector is whole only if it is aligned at all sizes.
  void assume_no_multiples() { assumes_multiples_ = false; }
  void store(Access to, Value value, Value streams = tensor::boolean(false));

  // Tidies the kernel and adds its launch to the variant.
  void launch_gpu(sym::Expr blocks, sym::Expr threads, const std::string& schedule);
  // `task_cost` is about a task's count of operations.
  void launch_cpu(sym::Expr tasks, sym::Expr task_cost, const std::string& schedule);
  // A thread takes a multiple of `run` tasks, in order.
  void launch_cpu_in_runs(sym::Expr tasks, sym::Expr run, const std::string& schedule);

 private:
  Value new_variable(const std::string& name, Type type, bool as_vector, bool is_mutable = false);
  Block nested(const std::function<void()>& body);
  Value known(Value value) const;
  bool is_leaf(Value value) const;
  bool is_uniform(Value value) const;
  bool is_evaluated_whole(Value node) const;
  Value let_value(Value value, const std::string& name, bool as_vector);
  Value active_mask();

  Value evaluate_node(Value node);
  Value evaluate_operation(Value node);
  Value evaluate_index(sym::Expr expr);
  std::optional<sym::Linear> as_lane_test(Value node) const;
  bool is_random_run(Value node) const;
  Value evaluate_random_run(Value node);
  Value evaluate_read(Value read);
  Value evaluate_check(Value check);
  void evaluate_reduction(Value reduction);
  Value evaluate_uniform(Value value);

  std::optional<sym::Expr> as_offset(Value subscript);
  void restrict_access(Access& access, Value condition);
  bool try_align(int memory, sym::Expr offset);

  VariantBuilder& variant_;
  Kernel kernel_;
  sym::Expr lane_;
  std::optional<sym::Expr> active_lanes_;
  bool spares_cache_ = false;
  bool assumes_multiples_ = true;
  std::vector<Block*> blocks_;                           // the open ones, outermost first
  std::vector<std::unordered_map<Value, Value>> memos_;  // one for each
  std::map<int, tensor::TensorId> tensor_in_;            // by memory
};

// Comparisons of index expressions, as conditions.
Value less(sym::Expr a, sym::Expr b);
Value at_most(sym::Expr a, sym::Expr b);
Value equal(sym::Expr a, sym::Expr b);

}  // namespace tdslc::loops
