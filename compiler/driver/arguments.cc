#include "compiler/driver/arguments.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "compiler/driver/data_files.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/files.h"

namespace tdslc::driver {
namespace {

using tensor::Parameter;

// A number, or nested lists of numbers, as Python would print them.
class Literal {
 public:
  Literal(std::string text, std::string parameter, Type to)
      : text_(std::move(text)), parameter_(std::move(parameter)), to_(to) {
    std::erase(text_, '_');
    next_ = text_.c_str();
  }

  // Nothing if the text is no literal.
  std::optional<Array> parse() {
    if (!item(0) || !at_end()) return std::nullopt;
    Array array = zeros(to_, shape_);
    if (element_count(array) != std::ssize(elements_)) return std::nullopt;
    for (size_t at = 0; at < elements_.size(); ++at) {
      interpret::set(array, static_cast<int64_t>(at),
                     interpret::get(assigned(elements_[at], to_, parameter_), 0));
    }
    return array;
  }

 private:
  bool at_end() {
    while (*next_ == ' ') ++next_;
    return *next_ == '\0';
  }

  bool accept(std::string_view token) {
    if (at_end() || !std::string_view(next_).starts_with(token)) return false;
    next_ += token.size();
    return true;
  }

  bool item(size_t depth) {
    if (!accept("[")) return depth == shape_.size() && number();
    if (depth == shape_.size()) {
      if (!elements_.empty()) return false;
      shape_.push_back(-1);
    }
    int64_t count = 0;
    for (bool more = true; !accept("]"); more = accept(","), ++count) {
      if (!more || !item(depth + 1)) return false;
    }
    if (shape_[depth] < 0) shape_[depth] = count;
    return shape_[depth] == count;
  }

  bool number() {
    if (accept("true") || accept("True")) return add(Type::Bool, {.integer = 1});
    if (accept("false") || accept("False")) return add(Type::Bool, {.integer = 0});
    const bool is_enclosed = accept("(");
    const char* start = next_;
    const std::optional<double> first = real();
    if (!first) return false;
    const std::string spelling(start, next_);
    tensor::Scalar value{.real = *first};
    bool is_complex_number = accept("j");
    if (is_complex_number) {
      value = {.imag = *first};
    } else if (!at_end() && (*next_ == '+' || *next_ == '-')) {
      const std::optional<double> second = real();
      if (!second || !accept("j")) return false;
      value.imag = *second;
      is_complex_number = true;
    }
    if (is_enclosed && !accept(")")) return false;
    if (is_complex_number) return add(Type::C128, value);

    const bool is_hexadecimal = spelling.find_first_of("xX") != std::string::npos;
    if (spelling.find_first_of(is_hexadecimal ? ".pP" : ".eEnN") != std::string::npos)
      return add(Type::F64, value);
    const long double whole = std::strtold(spelling.c_str(), nullptr);
    if (whole >= lowest_of(Type::I64) && whole <= highest_of(Type::U64)) {
      if (whole <= highest_of(Type::I64)) return add(Type::I64, {static_cast<int64_t>(whole)});
      return add(Type::U64, {static_cast<int64_t>(static_cast<uint64_t>(whole))});
    }
    if (is_integer(to_))
      fail(fmt::format("{} is {}, which does not fit in {}", parameter_, spelling, name_of(to_)));
    return add(Type::F64, value);
  }

  std::optional<double> real() {
    char* end = nullptr;
    const double value = std::strtod(next_, &end);
    if (end == next_) return std::nullopt;
    next_ = end;
    return value;
  }

  bool add(Type type, const tensor::Scalar& value) {
    elements_.push_back(interpret::scalar_array(type, value));
    return true;
  }

  std::string text_, parameter_;
  Type to_;
  const char* next_;
  std::vector<int64_t> shape_;
  std::vector<Array> elements_;
};

Array read_value(const std::string& text, const std::string& parameter, Type type) {
  if (std::optional<Array> literal = Literal(text, parameter, type).parse()) return *std::move(literal);
  constexpr std::string_view kSuffix = ".safetensors";
  if (text.ends_with(kSuffix)) return read_safetensor(text, "");
  if (const size_t at = text.rfind(std::string(kSuffix) + ':'); at != std::string::npos) {
    return read_safetensor(text.substr(0, at + kSuffix.size()), text.substr(at + kSuffix.size() + 1));
  }
  if (!text.ends_with(".npy") && text.find('/') == std::string::npos && !file_exists(text)) {
    throw UsageError(
        fmt::format("{}={}: a value is a number, true, false, a rectangular list in brackets, FILE.npy or "
                    "FILE.safetensors:KEY",
                    parameter, text));
  }
  return read_npy(text);
}

Array read_argument(const tensor::Function& function, const Parameter& parameter, const std::string& text) {
  const bool is_size = parameter.kind == Parameter::Kind::Size;
  const Type type = is_size ? Type::I64 : function.tensors[parameter.tensor].type;
  const size_t rank = is_size ? 0 : function.tensors[parameter.tensor].shape.size();
  Array array = read_value(text, parameter.name, type);
  if (array.shape.size() != rank) {
    fail(fmt::format("{} must have rank {}, but {} has rank {}: it is {}", parameter.name, rank, text,
                     array.shape.size(), format_type(array)));
  }
  return assigned(std::move(array), type, parameter.name);
}

}  // namespace

Arrays given_arguments(const tensor::Function& function, const Options& options) {
  std::vector<std::string> names;
  for (const Parameter& parameter : function.parameters) names.push_back(parameter.name);
  for (const auto& [name, text] : options.values) {
    if (std::ranges::find(names, name) == names.end()) {
      throw UsageError(fmt::format("{} has no parameter '{}'; it takes {}", function.name, name,
                                   names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
    }
  }
  Arrays arguments;
  for (const Parameter& parameter : function.parameters) {
    const std::string& name = parameter.name;
    if (options.values.contains(name)) {
      arguments[name] = read_argument(function, parameter, options.values.at(name));
    } else if (parameter.default_value) {
      arguments[name] =
          interpret::scalar_array(parameter.default_value.type(), tensor::scalar_of(parameter.default_value));
    } else if (parameter.kind == Parameter::Kind::Size && options.fixed_sizes.contains(name)) {
      arguments[name] = interpret::scalar_array(Type::I64, {options.fixed_sizes.at(name)});
    }
  }
  return arguments;
}

void require_all(const tensor::Function& function, const Arrays& arguments) {
  std::vector<std::string> missing;
  for (const Parameter& parameter : function.parameters) {
    if (arguments.contains(parameter.name)) continue;
    const bool is_number =
        parameter.kind == Parameter::Kind::Scalar || parameter.kind == Parameter::Kind::Size;
    missing.push_back(parameter.name + (is_number ? "=NUMBER" : "=FILE.npy"));
  }
  if (!missing.empty()) throw UsageError(fmt::format("{} needs {}", function.name, fmt::join(missing, " ")));
}

}  // namespace tdslc::driver
