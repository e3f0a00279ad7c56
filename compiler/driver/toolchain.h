// Builds source text with the host's C++ compiler or nvcc, and loads it.
#pragma once

#include <string>
#include <vector>

#include "compiler/driver/device.h"
#include "compiler/driver/files.h"

namespace tdslc::driver {

// The headers that generated code includes: the runtime's, xsimd's and DLPack's.
Files runtime_files();

// An environment variable's value, cut at spaces.
std::vector<std::string> words_of(const char* variable, std::string_view otherwise = {});

// A file of harness/, by its name there.
std::string harness_file(std::string_view name);

// Stays loaded until the process ends.
class SharedObject {
 public:
  enum class Prelude : uint8_t { None, Precompiled };  // whether the target's kernel.h is included first

  // Compiles `main`, which is one of the sources and may include the others and the runtime. Builds are
  // cached: whatever it includes from the folders, which are absolute, must leave a mark in the sources.
  SharedObject(const Device& device, const Files& sources, const std::string& main, Prelude prelude,
               const std::vector<std::string>& include_folders = {});

  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_;
};

// The path of the file that such a SharedObject loads.
std::string built_library(const Device& device, const Files& sources, const std::string& main,
                          SharedObject::Prelude prelude,
                          const std::vector<std::string>& include_folders = {});

}  // namespace tdslc::driver
