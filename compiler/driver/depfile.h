// A dependency file, as Make, Ninja and CMake read it.
#pragma once

#include <string>
#include <vector>

namespace tdslc::driver {

std::string depfile_text(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace tdslc::driver
