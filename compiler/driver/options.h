// The command line, parsed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tdslc::driver {

// What runs a program. CudaSim interprets the GPU's Loop IR on the host.
enum class Engine : uint8_t { Ref, Cpu, Cuda, CudaSim, OpenCl };

using Sizes = std::map<std::string, int64_t>;

struct Options {
  std::string file;
  std::vector<std::string> import_folders, macros;
  std::optional<std::string> entry;
  std::optional<std::string> output_folder;

  std::vector<Engine> targets;  // of compile
  std::optional<std::string> cpp_namespace;
  bool write_runtime = false;
  std::optional<std::string> depfile;

  Engine target = Engine::Cpu;
  Engine against = Engine::Ref;
  Sizes fixed_sizes;
  bool deterministic = false;
  bool tiny_tiles = false;
  std::optional<std::string> tuning_file;

  std::map<std::string, std::string> values;  // NAME=VALUE
  Sizes sizes;
  uint64_t seed = 0;
  std::optional<std::string> stage;
  bool json = false, ceilings = false;
  bool html = false;
  bool trace = false;
  double budget_seconds = 120;

  std::optional<std::string> output_file;  // of lift
  bool skips_comparison = false;

  std::vector<std::string> files;  // of fmt
  bool only_checks = false;
  // Of completion: each command's flags, with what its help shows for their values.
  std::map<std::string, std::map<std::string, std::string>> syntax;
};

inline const std::map<std::string, Engine> kEngines = {{"ref", Engine::Ref},
                                                       {"cpu", Engine::Cpu},
                                                       {"cuda", Engine::Cuda},
                                                       {"cuda-sim", Engine::CudaSim},
                                                       {"opencl", Engine::OpenCl}};

inline std::string name_of(Engine engine) {
  for (const auto& [name, each] : kEngines) {
    if (each == engine) return name;
  }
  return {};
}

// The subcommands. Each gives the exit status.
int compile_command(const Options& options);
int check_command(const Options& options);
int run_command(const Options& options);
int test_command(const Options& options);
int bench_command(const Options& options);
int explain_command(const Options& options);
int tune_command(const Options& options);
int lift_command(const Options& options);
int fmt_command(const Options& options);
int completion_command(const Options& options);
int runtime_command(const Options& options);
int bind_command(const Options& options);
int judge_command(const Options& options);

// Parses the command line and runs its subcommand. Throws UsageError.
int dispatch(std::vector<std::string> arguments);

}  // namespace tdslc::driver
