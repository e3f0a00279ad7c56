// An export's C functions, which take DLPack tensors and call the C++ ones.
#pragma once

#include <string>
#include <vector>

#include "compiler/emit/names.h"
#include "compiler/emit/writer.h"
#include "compiler/loops/program.h"

namespace tdslc::emit {

// DLPack's tensors are pointers on these targets alone.
inline bool has_c_entries(Target target) { return target == Target::Cpu || target == Target::Cuda; }

// "app_ops_dense_cpu". The sizes function has "_sizes" after it.
std::string c_entry_name(const std::string& cpp_namespace, const std::string& function, Target target);

class CEntry {
 public:
  CEntry(const std::string& cpp_namespace, const loops::Program& program);

  void declare(Writer& out) const;
  void define(Writer& out) const;

 private:
  // A parameter or a result.
  struct Argument {
    std::string declaration;
    std::string conversion;  // a statement that makes its view, if it is a tensor
    std::string value;       // what the C++ function is given
  };

  Argument tensor_argument(const std::string& name, const tensor::Tensor& tensor, bool is_written);
  Argument scalar_argument(const std::string& name, Type type);
  void open(Writer& out, const std::string& name, const std::vector<std::string>& parameters,
            const std::vector<Argument>& arguments) const;
  std::vector<std::string> call_parameters() const;
  std::vector<std::string> sizes_parameters() const;

  const tensor::Function& function_;
  Target target_;
  std::string cpp_namespace_, name_;
  Names names_;
  std::vector<Argument> of_call_, of_sizes_;
  std::vector<std::string> shape_declarations_, shapes_;
};

}  // namespace tdslc::emit
