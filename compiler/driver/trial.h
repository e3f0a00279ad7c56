// One case of tests/random_programs: a program, its inputs, and what the reference allows as its results.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "compiler/driver/elements.h"
#include "compiler/driver/survey.h"
#include "compiler/pipeline.h"

namespace tdslc::driver {

struct Trial {
  // As `Case` in tests/random_programs/case.py. Throws a UserError if the program is refused, or fits none of
  // the sizes.
  explicit Trial(const nlohmann::json& description);

  bool has(const std::string& flag) const;
  CompileOptions options() const;
  // Describes the first cell that lies beyond its doubt.
  std::optional<std::string> difference(const Arrays& got) const;
  // Compares the formatted source, the printed Tensor IR and finite differences with the reference.
  std::optional<std::string> difference_on_reference() const;

  std::string source;
  std::vector<std::string> flags;
  uint64_t seed = 0;
  tensor::Function function;
  std::optional<tensor::Function> primal;
  SizeValues sizes;
  Arrays arguments, wanted;
};

}  // namespace tdslc::driver
