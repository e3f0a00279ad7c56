// Builds source text with the host's C++ compiler or nvcc, and loads it.
#pragma once

#include <string>

#include "compiler/driver/device.h"
#include "compiler/driver/files.h"

namespace tdslc::driver {

// The headers that generated code includes: the runtime's, xsimd's and DLPack's.
Files runtime_files();

// A file of harness/, by its name there.
std::string harness_file(std::string_view name);

// Stays loaded until the process ends.
class SharedObject {
 public:
  enum class Prelude : uint8_t { None, Precompiled };  // whether the target's kernel.h is included first

  // Compiles `main`, which is one of the sources and may include the others and the runtime. Builds are
  // cached.
  SharedObject(const Device& device, const Files& sources, const std::string& main, Prelude prelude);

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
                          SharedObject::Prelude prelude);

}  // namespace tdslc::driver
