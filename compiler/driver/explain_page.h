// What `tdslc explain --html` shows: page/ has its markup, style and script.
#pragma once

#include <string>

#include "compiler/loops/program.h"

namespace tdslc::driver {

// `function` is the flat Tensor IR that `program` was planned from.
std::string explain_page(const tensor::Function& function, const loops::Program& program);

}  // namespace tdslc::driver
