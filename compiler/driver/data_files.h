// Arrays in .npy and safetensors files.
#pragma once

#include <string>

#include "compiler/driver/elements.h"

namespace tdslc::driver {

Array read_npy(const std::string& path);
Array read_safetensor(const std::string& path, const std::string& key);

// The contents of a .npy file. NumPy has no bf16, which becomes float32.
std::string npy_contents(const Array& array);

}  // namespace tdslc::driver
