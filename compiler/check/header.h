// What the checker asks about a C++ header. The driver answers, with Clang.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/tensor/foreign.h"

namespace tdslc::check {

struct CppEntity {
  enum class Kind : uint8_t { Function, Constant, Namespace, Other };
  Kind kind = Kind::Other;
  std::string name;       // alone
  std::string full_name;  // with its namespaces
  Location location;
  std::string text;  // a Constant's value as a number, `inf`, `nan`, `true` or `false`; what an Other is
  std::vector<CppEntity> members;  // of a Namespace
};

// The function that a call means, or why there is none.
struct CppOverload {
  std::optional<tensor::ForeignFunction> function;
  std::string problem;
  std::vector<Diagnostic::Note> notes;  // declarations
};

class CppHeader {
 public:
  virtual ~CppHeader() = default;

  virtual const std::string& path() const = 0;
  virtual const std::vector<std::string>& files() const = 0;  // it and what it includes, but for the system's
  // Why it cannot be used, if it cannot.
  virtual const std::vector<Diagnostic::Note>& errors() const = 0;
  // What has one of the imported names in the global namespace, or failing that in any other.
  virtual std::vector<CppEntity> find(const std::string& name) const = 0;
  virtual std::vector<std::string> names() const = 0;  // of its own declarations
  // As C++ resolves a call, with the first of these lists of argument types that it accepts.
  virtual CppOverload resolve(const std::string& full_name,
                              const std::vector<std::vector<Type>>& attempts) = 0;
};

}  // namespace tdslc::check
