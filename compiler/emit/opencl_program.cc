#include "compiler/emit/opencl_program.h"

#include <algorithm>

#include "compiler/emit/opencl_kernel.h"
#include "compiler/loops/walk.h"

namespace tdslc::emit {

using namespace loops;

namespace {

bool uses_f64(Value value) {
  return part_of(value.type()) == Type::F64 || std::ranges::any_of(value.operands(), uses_f64);
}

// FNV-1a, which is the same on every machine and in every release.
uint64_t digest_of(std::string_view text) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const unsigned char c : text) digest = (digest ^ c) * 0x100000001b3;
  return digest;
}

}  // namespace

KernelParameters OpenClProgram::add_kernel(const Program& program, const Kernel& kernel,
                                           const std::string& name) {
  for (const int memory : interface_of(kernel).memories)
    needs_f64_ |= part_of(kernel.memories[memory].type) == Type::F64;
  for_each_statement(kernel.body, [&](const Statement& statement, const Parts& parts) {
    for (const Value* value : parts.values) needs_f64_ |= *value && uses_f64(*value);
    if (const auto* accumulate = std::get_if<Accumulate>(&statement))
      needs_64_bit_atomics_ |= bytes_of(part_of(accumulate->value.type())) == 8;
  });
  kernels_.line("");
  return write_opencl_kernel(kernels_, program, kernel, name);
}

void OpenClProgram::define(Writer& out, const std::string& constant, const std::string& export_name) const {
  const std::string& source = kernels_.text();
  // The kernels' headings quote the user's source, which must not be able to end the string.
  std::string delimiter = "opencl";
  for (int tried = 1; source.find(")" + delimiter + "\"") != std::string::npos; ++tried)
    delimiter = fmt::format("opencl{}", tried);
  out.line("");
  out.line("constexpr tdsl::opencl::Program {} = {{", constant);
  out.line("    {}, /*needs_f64=*/{}, /*needs_64_bit_atomics=*/{},",
           string_literal(fmt::format("{}#{:016x}", export_name, digest_of(source))), needs_f64_,
           needs_64_bit_atomics_);
  out.line("    R\"{0}({1}){0}\"}};", delimiter, source);
}

}  // namespace tdslc::emit
