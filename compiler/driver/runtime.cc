// tdslc runtime
#include "compiler/driver/options.h"
#include "compiler/driver/toolchain.h"

namespace tdslc::driver {

int runtime_command(const Options& options) {
  write_files(options.output_folder.value(), runtime_files());
  return 0;
}

}  // namespace tdslc::driver
