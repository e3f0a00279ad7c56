// tdslc check
#include <fmt/format.h>

#include "compiler/driver/exports.h"

namespace tdslc::driver {

int check_command(const Options& options) {
  for (const tensor::Function& function : load_exports(options)) fmt::print("{}\n", function.signature);
  return 0;
}

}  // namespace tdslc::driver
