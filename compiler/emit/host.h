// One export on one target: its kernels, and the host code that launches them.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "compiler/emit/names.h"
#include "compiler/emit/writer.h"
#include "compiler/loops/program.h"

namespace tdslc::emit {

// The parts of a source file.
struct Source {
  std::set<std::string> headers;
  Names names;  // at namespace scope
  Writer kernels, functions;
};

void for_each_launch(const loops::Steps& steps, const std::function<void(const loops::Launch&)>& visit);
// In all of its orders.
void for_each_launch(const loops::Program& program, const std::function<void(const loops::Launch&)>& visit);
// Whether some kernel checks a subscript that depends on data.
bool can_fault(const loops::Program& program);

void write_export(Source& source, const loops::Program& program);

}  // namespace tdslc::emit
