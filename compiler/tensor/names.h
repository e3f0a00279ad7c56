// Distinct identifiers for printed TDSL.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/symbolic/expr.h"

namespace tdslc::tensor {

// No name that it gives is reserved, hides a built-in, or hides another in scope.
class Names {
 public:
  std::string fresh(const std::string& wanted);  // taken for good

  // Variables come into scope and leave it in stack order.
  const std::string& bind(sym::Expr variable);
  void alias(sym::Expr variable, const std::string& taken) { bound_[variable].push_back(taken); }
  void unbind(sym::Expr variable);
  std::string of(sym::Expr variable) const;  // its own name if it is not bound
  std::string text_of(sym::Expr expr) const;

 private:
  std::string take(const std::string& wanted, int& suffix);

  std::set<std::string> taken_;
  std::map<std::string, int> last_suffix_;
  std::map<sym::Expr, std::vector<std::string>> bound_;
};

}  // namespace tdslc::tensor
