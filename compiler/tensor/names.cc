#include "compiler/tensor/names.h"

#include <algorithm>
#include <cctype>

#include "compiler/tensor/value.h"

namespace tdslc::tensor {
namespace {

// The words that printed TDSL may use in their built-in meaning.
bool is_reserved(const std::string& name) {
  static const std::set<std::string, std::less<>> words = [] {
    // clang-format off
    std::set<std::string, std::less<>> all = {
        "_", "and", "const", "def", "export", "from", "import", "in", "inout", "not", "or", "reducer", "require",
        "reverse", "scan", "true", "false", "if", "repeat", "while", "inf", "nan", "bitcast", "abs", "sign",
        "min", "max", "popcount", "clz", "sum", "prod", "any", "all", "argmax", "argmin"};
    // clang-format on
    for (auto op = static_cast<int>(Op::IsNan); op <= static_cast<int>(Op::StopGrad); ++op) {
      all.emplace(name_of(static_cast<Op>(op)));
    }
    return all;
  }();
  return words.contains(name) || type_named(name);
}

std::string as_identifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; }, '_');
  return name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "t" + name : name;
}

}  // namespace

std::string Names::take(const std::string& wanted, int& suffix) {
  const std::string base = as_identifier(wanted);
  std::string name = base;
  while (is_reserved(name) || !taken_.insert(name).second) name = base + "_" + std::to_string(++suffix);
  return name;
}

std::string Names::fresh(const std::string& wanted) { return take(wanted, last_suffix_[wanted]); }

const std::string& Names::bind(sym::Expr variable) {
  int suffix = 0;
  return bound_[variable].emplace_back(take(variable.name(), suffix));
}

void Names::unbind(sym::Expr variable) {
  std::vector<std::string>& names = bound_.at(variable);
  taken_.erase(names.back());
  names.pop_back();
  if (names.empty()) bound_.erase(variable);
}

std::string Names::of(sym::Expr variable) const {
  const auto found = bound_.find(variable);
  return found == bound_.end() ? variable.name() : found->second.back();
}

std::string Names::text_of(sym::Expr expr) const {
  return sym::to_string(expr, [this](sym::Expr variable) { return of(variable); });
}

}  // namespace tdslc::tensor
