#include "compiler/driver/engines.h"

#include "compiler/driver/native.h"
#include "compiler/driver/tuning_file.h"
#include "compiler/interpret/interpret.h"
#include "compiler/simulate/simulate.h"

namespace tdslc::driver {

CompileOptions compile_options(const Options& options) {
  CompileOptions compile = {.fixed_sizes = options.fixed_sizes,
                            .deterministic = options.deterministic,
                            .tiny_tiles = options.tiny_tiles};
  if (options.tuning_file)
    compile.tuning_for = [options](const loops::Program& untuned) { return read_tuning(options, untuned); };
  return compile;
}

Target target_of(Engine engine) {
  return engine == Engine::Cpu ? Target::Cpu : engine == Engine::OpenCl ? Target::OpenCl : Target::Cuda;
}

Runner runner_for(const tensor::Function& function, Engine engine, const Options& options) {
  if (engine == Engine::Ref) {
    return [function](const Arrays& arguments) { return interpret::run(function, arguments); };
  }
  loops::Program program = lowered(function, target_of(engine), compile_options(options));
  if (engine == Engine::CudaSim) {
    return [program = std::move(program), seed = options.seed](const Arrays& arguments) {
      return simulate::run(program, arguments, seed);
    };
  }
  return [native = NativeProgram(function, program)](const Arrays& arguments) {
    NativeCall call(native, arguments);
    call.run();
    return call.outputs();
  };
}

}  // namespace tdslc::driver
