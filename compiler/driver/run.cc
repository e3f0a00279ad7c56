// tdslc run
#include <fmt/format.h>

#include "compiler/driver/arguments.h"
#include "compiler/driver/data_files.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/files.h"
#include "compiler/driver/trace.h"

namespace tdslc::driver {
namespace {

void print_outputs(const tensor::Function& function, const Arrays& outputs) {
  std::vector<std::string> names;
  for (const tensor::Parameter& parameter : function.parameters) {
    if (parameter.kind == tensor::Parameter::Kind::Inout) names.push_back(parameter.name);
  }
  for (const tensor::Result& result : function.results) names.push_back(result.name);
  for (const std::string& name : names) {
    const Array& array = outputs.at(name);
    fmt::print("{}: {} ={}{}\n", name, format_type(array), array.shape.size() > 1 ? '\n' : ' ',
               format_elements(array));
  }
}

void write_outputs(const std::string& folder, const Arrays& outputs) {
  Files files;
  for (const auto& [name, array] : outputs) files[name + ".npy"] = npy_contents(array);
  write_files(folder, files);
}

}  // namespace

int run_command(const Options& options) {
  const tensor::Function function = load_one_export(options);
  const Arrays arguments = given_arguments(function, options);
  require_all(function, arguments);
  if (options.trace) print_trace(function, arguments, options);
  const Arrays outputs = runner_for(function, options.target, options)(arguments);
  if (options.output_folder) {
    write_outputs(*options.output_folder, outputs);
  } else {
    print_outputs(function, outputs);
  }
  return 0;
}

}  // namespace tdslc::driver
