#include "compiler/driver/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "compiler/driver/failure.h"

namespace tdslc::driver {
namespace {

using Strings = std::vector<std::string>;

std::pair<std::string, std::string> split_assignment(const std::string& text, std::string_view example) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    throw UsageError(fmt::format("'{}' is not of the form NAME=VALUE, such as {}", text, example));
  }
  return {CLI::detail::trim_copy(text.substr(0, equals)), text.substr(equals + 1)};
}

Sizes parse_sizes(const Strings& list) {
  Sizes sizes;
  for (const std::string& item : list) {
    auto [name, text] = split_assignment(item, "N=128");
    std::erase_if(text, [](char each) { return each == '_' || each == ' '; });
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < 0) {
      throw UsageError(
          fmt::format("the size {} must be a whole number from 0 to 2^63 - 1, not '{}'", name, text));
    }
    if (!sizes.emplace(name, value).second) throw UsageError(fmt::format("the size {} is given twice", name));
  }
  return sizes;
}

Engine parse_engine(const std::string& name, const Strings& allowed) {
  if (std::ranges::find(allowed, name) == allowed.end()) {
    throw UsageError(
        fmt::format("'{}' is no target of this command; choose from {}", name, fmt::join(allowed, ", ")));
  }
  return kEngines.at(name);
}

// Adds the flags that several subcommands share.
class Command {
 public:
  Command(CLI::App& app, Options& options, const std::string& name, const std::string& summary)
      : app_(*app.add_subcommand(name, summary)), options_(options) {}

  CLI::App* operator->() { return &app_; }

  Command& reads_source() {
    app_.add_option("FILE", options_.file, "The .tdsl file")->required()->type_name("");
    app_.add_option("-I", options_.import_folders, "Look for imports in this folder too")
        ->allow_extra_args(false)
        ->type_name("DIR");
    app_.add_option("-D", options_.macros, "Define a macro for the C and C++ that is read")
        ->allow_extra_args(false)
        ->type_name("NAME=VALUE");
    app_.add_option("--entry", options_.entry, "Take this export alone")->type_name("NAME");
    return *this;
  }

  Command& compiles(const std::string& tuning_flag = "--tuning",
                    const std::string& tuning_summary = "Use the schedules that `tdslc tune` saved") {
    app_.add_option(tuning_flag, options_.tuning_file, tuning_summary)->type_name("FILE");
    add_sizes("--fix", options_.fixed_sizes, "Compile for these sizes alone");
    app_.add_flag("--deterministic", options_.deterministic,
                  "Give the same bits on every run, for scatters too");
    app_.add_flag("--tiny-tiles", options_.tiny_tiles,
                  "Shrink schedules, so that small inputs reach every path");
    return *this;
  }

  Command& takes_engine(const std::string& flag, Engine& engine, const Strings& allowed,
                        std::string_view role) {
    app_.add_option_function<std::string>(
            flag, [&engine, allowed](const std::string& name) { engine = parse_engine(name, allowed); },
            fmt::format("{} (default: {})", role, name_of(engine)))
        ->type_name(fmt::to_string(fmt::join(allowed, "|")));
    return *this;
  }

  Command& runs_on(const Strings& allowed) {
    return takes_engine("--target", options_.target, allowed, "The target");
  }

  Command& takes_values() {
    const auto add_values = [&values = options_.values](const Strings& list) {
      for (const std::string& item : list) {
        const auto [name, value] = split_assignment(item, "x=x.npy");
        if (!values.emplace(name, value).second) throw UsageError(fmt::format("{} is given twice", name));
      }
    };
    app_.add_option_function<Strings>(
            "ARGUMENTS", add_values,
            "NAME=VALUE, with a number, a list in brackets, FILE.npy or FILE.safetensors:KEY")
        ->type_name("");
    return *this;
  }

  Command& draws_inputs() {
    add_sizes("--size", options_.sizes, "The sizes of the inputs that are drawn at random");
    app_.add_option("--seed", options_.seed, "Draw other inputs")->type_name("NUMBER");
    return *this;
  }

 private:
  void add_sizes(const std::string& flag, Sizes& sizes, const std::string& summary) {
    app_.add_option_function<Strings>(
            flag, [&sizes](const Strings& list) { sizes = parse_sizes(list); }, summary)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("N=128,K=64");
  }

  CLI::App& app_;
  Options& options_;
};

using Action = int (*)(const Options&);

std::map<std::string, Action> declare_commands(CLI::App& app, Options& options) {
  std::map<std::string, Action> actions;
  const auto declare = [&](const std::string& name, Action action, const std::string& summary) {
    actions[name] = action;
    return Command(app, options, name, summary);
  };

  Command compile =
      declare("compile", compile_command, "Write FILE's header and sources (the default command)");
  compile.reads_source().compiles();
  compile->add_option("-o", options.output_folder, "Write into this folder (default: .)")->type_name("DIR");
  options.targets = {Engine::Cpu, Engine::Cuda};
  const auto set_targets = [&targets = options.targets](const Strings& names) {
    targets.clear();
    for (const std::string& name : std::set(names.begin(), names.end())) {
      targets.push_back(parse_engine(name, {"cpu", "cuda", "opencl"}));
    }
  };
  compile->add_option_function<Strings>("--target", set_targets, "The targets (default: cpu,cuda)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("cpu,cuda,opencl");
  compile->add_option("--namespace", options.cpp_namespace, "The C++ namespace (default: FILE's name)")
      ->type_name("NAME");
  compile->add_flag("--runtime", options.write_runtime, "Write the runtime's headers there too");
  compile->add_option("--depfile", options.depfile, "List the files that were read, for Make or Ninja")
      ->type_name("FILE");

  declare("check", check_command, "Print each export's inferred signature, or the errors").reads_source();

  Command run = declare("run", run_command, "Run an export on the given arguments");
  run.reads_source().takes_values().runs_on({"cpu", "cuda", "opencl", "ref", "cuda-sim"}).compiles();
  run->add_option("-o", options.output_folder, "Write DIR/<name>.npy for each result, and print nothing")
      ->type_name("DIR");
  run->add_flag("--trace", options.trace, "Print each local's range of values, and each kernel's time");

  Command test = declare("test", test_command, "Compare a target with the reference, on random data");
  test.reads_source().takes_values().runs_on({"cpu", "cuda", "opencl", "cuda-sim"}).compiles().draws_inputs();
  test.takes_engine("--against", options.against, {"ref", "cpu"},
                    "What to compare with; cpu is quick at large sizes");

  Command bench = declare("bench", bench_command, "Time an export, beside this machine's ceilings");
  bench.reads_source().takes_values().runs_on({"cpu", "cuda", "opencl"}).compiles().draws_inputs();
  bench->add_flag("--json", options.json, "Print a JSON object");
  bench->add_flag("--ceilings", options.ceilings, "Measure the ceilings for the JSON object too")
      ->needs("--json");

  Command explain = declare("explain", explain_command, "Show what is stored, what is fused, and why");
  explain.reads_source().runs_on({"cpu", "cuda", "opencl", "cuda-sim"}).compiles();
  CLI::Option* stage = explain->add_option("--stage", options.stage, "Print one level of the compiler")
                           ->check(CLI::IsMember({"ast", "tensor", "plan", "loops"}).description(""))
                           ->type_name("ast|tensor|plan|loops");
  explain->add_flag("--json", options.json, "Print the plan's summary as a JSON object")->excludes(stage);
  explain->add_flag("--html", options.html, "Print one web page: dataflow, source and generated code")
      ->excludes(stage)
      ->excludes("--json");

  Command tune = declare("tune", tune_command, "Time an export's candidate schedules, and save the winners");
  tune.reads_source().takes_values().runs_on({"cpu", "cuda"}).draws_inputs();
  tune.compiles("-o,--tuning", "Update this file (default: FILE's name, with .tuning.json)");
  tune->add_option("--budget", options.budget_seconds, "Start no candidate after this time (default: 120)")
      ->check(CLI::Range(0.0, 1e6).description(""))
      ->type_name("SECONDS");

  Command lift = declare("lift", lift_command, "Turn C or C++ loop nests into TDSL, and compare the two");
  lift.reads_source().takes_values().runs_on({"cpu", "cuda", "ref"}).draws_inputs();
  lift->get_option("FILE")->description("The C or C++ file");
  lift->get_option("-I")->description("Look for headers in this folder too");
  lift->get_option("--entry")->description("Lift this function alone");
  lift->add_option("-o", options.output_file, "Write this file (default: standard output)")
      ->type_name("FILE");
  lift->add_flag("--no-compare", options.skips_comparison, "Build and run nothing");

  Command format = declare("fmt", fmt_command, "Lay out .tdsl files in the standard way");
  format->add_option("FILE", options.files, "The files; - is standard input")->required()->type_name("");
  format->add_flag("--check", options.only_checks, "Change nothing, and fail if a file is not formatted");

  declare("completion", completion_command, "Print a script that completes these commands in bash or zsh");

  declare("runtime", runtime_command, "Write the headers that generated code includes")
      ->add_option("-o", options.output_folder, "Write into this folder")
      ->required()
      ->type_name("DIR");

  // Python's own, and so hidden.
  declare("bind", bind_command, "Describe the text on standard input, and build --entry")
      .reads_source()
      .runs_on({"cpu", "cuda"})
      .compiles()
      ->group("");
  // For tests/random_programs.
  declare("judge", judge_command, "Compare a target with the reference, on the cases on standard input")
      .runs_on({"cpu", "cuda", "opencl", "ref", "cuda-sim"})
      ->group("");
  return actions;
}

void describe_syntax(const CLI::App& app, Options& options) {
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_group().empty()) continue;
    for (const CLI::Option* option : command->get_options()) {
      if (option->nonpositional())
        options.syntax[command->get_name()][option->get_name()] = option->get_type_name();
    }
  }
}

}  // namespace

int dispatch(std::vector<std::string> arguments) {
  Options options;
  CLI::App app(
      "Compiles TDSL tensor programs to C++, CUDA and OpenCL.\n`tdslc COMMAND --help` lists a command's "
      "flags.",
      "tdslc");
  app.require_subcommand(1);
  const std::map<std::string, Action> actions = declare_commands(app, options);
  describe_syntax(app, options);

  if (arguments.empty()) throw UsageError("give a file or a command");
  const std::string first = arguments.front();
  if (!actions.contains(first) && first != "-h" && first != "--help") {
    if (first.find_first_of("./-") == std::string::npos) {
      throw UsageError(fmt::format("'{}' is neither a command nor a .tdsl file", first));
    }
    arguments.insert(arguments.begin(), "compile");
  }
  try {
    app.parse(Strings(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  return actions.at(app.get_subcommands().front()->get_name())(options);
}

}  // namespace tdslc::driver
