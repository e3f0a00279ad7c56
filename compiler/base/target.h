// The machines that code is generated for.
#pragma once

#include <cstdint>
#include <string_view>

namespace tdslc {

enum class Target : uint8_t { Cpu, Cuda, OpenCl };

constexpr std::string_view name_of(Target target) {
  return target == Target::Cpu ? "cpu" : target == Target::Cuda ? "cuda" : "opencl";
}

// How the name of a generated source file ends.
constexpr std::string_view source_suffix(Target target) {
  return target == Target::Cpu ? ".cc" : target == Target::Cuda ? ".cu" : ".cl.cc";
}

}  // namespace tdslc
