#include "compiler/emit/foreign.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/base/error.h"
#include "compiler/emit/host.h"
#include "compiler/loops/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::emit {

using tensor::ForeignFunction;

std::string foreign_lambda(const ForeignFunction& function) {
  std::vector<std::string> parameters, arguments;
  for (const ForeignFunction::Parameter& parameter : function.parameters) {
    arguments.push_back(fmt::format("arg{}", arguments.size()));
    parameters.push_back(parameter.cpp_type + " " + arguments.back());
  }
  return fmt::format("[]({}) {{ return ::{}({}); }}", fmt::join(parameters, ", "), function.name,
                     fmt::join(arguments, ", "));
}

std::vector<const ForeignFunction*> foreign_functions_in(const loops::Program& program) {
  std::vector<tensor::Value> roots;
  for_each_launch(program, [&](const loops::Launch& launch) {
    loops::for_each_statement(launch.kernel.body, [&](const loops::Statement&, const loops::Parts& parts) {
      for (const tensor::Value* value : parts.values) {
        if (*value && value->has_checks()) roots.push_back(*value);
      }
    });
  });
  std::set<int> ids;
  std::vector<const ForeignFunction*> functions;
  for (const tensor::Value node : postorder(roots)) {
    if (node.op() == tensor::Op::Foreign && ids.insert(node.id()).second)
      functions.push_back(&tensor::foreign_function(node.id()));
  }
  return functions;
}

void refuse_foreign(const ForeignFunction& function, Target target) {
  Diagnostic error{Severity::Error, function.first_call};
  if (target == Target::Cpu) {
    error.message = fmt::format("the C++ function '{}' runs only on the device", function.name);
    error.help = "declare it `__host__ __device__`, or use --target cuda";
  } else if (target == Target::Cuda) {
    error.message = fmt::format("the C++ function '{}' runs only on the host, not on cuda", function.name);
    error.help = "declare it `__host__ __device__`, or use --target cpu";
  } else {
    error.message = fmt::format("{} cannot call the C++ function '{}'", name_of(target), function.name);
    error.help = "write it in TDSL with 'def'";
  }
  error.notes.push_back({function.declaration, "it is declared here"});
  throw UserError(render(error));
}

std::string foreign_includes(const std::vector<loops::Program>& programs, Target target) {
  std::vector<std::string> headers = {"runtime/foreign.h"};
  for (const loops::Program& program : programs) {
    if (program.target != target) continue;
    for (const ForeignFunction* function : foreign_functions_in(program)) {
      const std::string& header = function->header.spelling;
      if (std::ranges::find(headers, header) == headers.end()) headers.push_back(header);
    }
  }
  if (headers.size() == 1) return "";
  std::string lines;
  for (const std::string& header : headers) lines += fmt::format("#include \"{}\"\n", header);
  return lines;
}

void require_callable(const loops::Program& program) {
  for (const ForeignFunction* function : foreign_functions_in(program)) {
    const bool is_callable = program.target == Target::Cpu
                                 ? function->runs_on_host
                                 : program.target == Target::Cuda && function->runs_on_device;
    if (!is_callable) refuse_foreign(*function, program.target);
  }
}

}  // namespace tdslc::emit
