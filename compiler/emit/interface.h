// An export's C++ functions, as callers see them, and the checks that they make on entry.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "compiler/emit/expression.h"
#include "compiler/emit/writer.h"
#include "compiler/loops/program.h"

namespace tdslc::emit {

// Names the arguments and sizes of one export, and writes the parts that depend on nothing else.
class Entry {
 public:
  Entry(const loops::Program& program, Names taken);

  void declare(Writer& out) const;
  void define_sizes_function(Writer& out) const;
  // OpenCL's function that builds the program ahead of a call.
  std::string init_signature(std::string_view log_default) const;
  // Up to the first launch. `sizes` then holds what the sizes function gave.
  void open_call(Writer& out, const std::set<sym::Expr>& used_sizes) const;

  // Chooses among the program's orders of contraction. What `write` writes for one must return.
  void write_orders(Writer& out, const std::function<void(const loops::Program&)>& write) const;

  const Scope& scope() const { return scope_; }
  // The view or scalar that an argument's buffer is.
  const std::string& argument_of(const plan::Buffer& buffer) const;

 private:
  std::vector<std::string> call_parameters(bool with_defaults) const;
  std::vector<std::string> sizes_parameters() const;
  std::string sizes_type() const;
  std::string view_type(const tensor::Tensor& tensor, bool is_written) const;
  std::string extents_of(const std::vector<sym::Expr>& shape) const;
  void declare_with_defaults(Writer& out) const;
  void bind_sizes(Writer& out, bool from_views, std::set<sym::Expr> used) const;
  void check_inputs(Writer& out) const;
  void check_extents(Writer& out, const std::string& name, const tensor::Tensor& tensor,
                     const std::string& extents, bool in_sizes) const;
  void finish_sizes(Writer& out, const loops::Program& order) const;
  void measure_scratch(Writer& out, const loops::Program& order) const;

  const loops::Program& program_;
  const tensor::Function& function_;
  Scope scope_;
  std::string name_, quoted_name_, target_type_, order_;
  std::vector<std::string> parameters_, results_;
};

}  // namespace tdslc::emit
