// The machines that code is generated for.
#pragma once

#include <cstdint>
#include <string_view>

namespace tdslc {

enum class Target : uint8_t { Cpu, Cuda };

constexpr std::string_view name_of(Target target) { return target == Target::Cpu ? "cpu" : "cuda"; }

}  // namespace tdslc
