// tdslc explain
#include "compiler/emit/explain.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/check/check.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/explain_page.h"
#include "compiler/driver/exports.h"
#include "compiler/tensor/print.h"

namespace tdslc::driver {
namespace {

loops::Program program_of(const tensor::Function& function, const Options& options) {
  return lowered(function, target_of(options.target), compile_options(options));
}

std::string summary_json(const tensor::Function& function, const Options& options) {
  const emit::Summary summary = emit::summary(program_of(function, options));
  const nlohmann::ordered_json object = {{"entry", function.name},
                                         {"target", name_of(target_of(options.target))},
                                         {"kernels", summary.kernels},
                                         {"stored", summary.stored},
                                         {"bytes", sym::to_string(summary.bytes)},
                                         {"operations", sym::to_string(summary.operations)}};
  return object.dump(2);
}

std::string stage_text(const tensor::Function& function, const Options& options) {
  if (options.stage == "tensor") return tensor::to_tdsl(optimized(function, compile_options(options)));
  const loops::Program program = program_of(function, options);
  return options.stage == "loops" ? emit::explain_loops(program) : emit::explain_plan(program);
}

}  // namespace

int explain_command(const Options& options) {
  if (options.json) {
    fmt::print("{}\n", summary_json(load_one_export(options), options));
  } else if (options.html) {
    const tensor::Function function = load_one_export(options);
    fmt::print("{}", explain_page(flattened(optimized(function, compile_options(options))),
                                  program_of(function, options)));
  } else if (options.stage == "ast") {
    fmt::print("{}", check::dump_syntax(options.file, options.entry));
  } else {
    std::string_view separator;
    for (const tensor::Function& function : load_some_exports(options)) {
      fmt::print("{}{}", std::exchange(separator, "\n"), stage_text(function, options));
    }
  }
  return 0;
}

}  // namespace tdslc::driver
