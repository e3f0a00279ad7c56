#include "compiler/driver/clang_helper.h"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "compiler/driver/failure.h"
#include "compiler/driver/files.h"
#include "compiler/driver/process.h"
#include "compiler/driver/toolchain.h"

namespace tdslc::driver {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;
using lift::CNode;

constexpr int kReportVersion = 1;
constexpr const char* kHelperAdvice =
    "reading C or C++ needs tdslc-clang, which `./dev build` makes and the packages hold, beside tdslc, in "
    "PATH "
    "or named by TDSL_CLANG. It needs Clang 20's libraries: install conda-forge's clang-20, and activate "
    "that environment";

std::string helper_program() {
  if (const char* named = std::getenv("TDSL_CLANG"); named != nullptr && *named != '\0') return named;
  const std::string beside = std::filesystem::read_symlink("/proc/self/exe").replace_filename("tdslc-clang");
  return file_exists(beside) ? beside : "tdslc-clang";
}

// Clang reads the standard library that the code will be compiled with, but has its own stddef.h and the
// like.
Words system_include_flags(bool is_c) {
  Words command = words_of("CXX", "c++");
  command.insert(command.end(), {is_c ? "-xc" : "-xc++", "-fsyntax-only", "-v", "/dev/null"});
  const Finished probe =
      run_process(command, ".", "reading C or C++ needs a C++ compiler, as c++ or named by CXX");
  if (!probe.succeeded) fail(fmt::format("{} does not work:\n{}", command[0], probe.output));
  Words flags = {"-nostdlibinc"};
  std::istringstream lines(probe.output);
  bool is_listing = false;
  for (std::string line; std::getline(lines, line);) {
    is_listing = line.starts_with("#include <...>") || (is_listing && line.starts_with(' '));
    if (is_listing && line.starts_with(' '))
      flags.push_back((line.find("/c++") != std::string::npos ? "-isystem" : "-idirafter") + line.substr(1));
  }
  return flags;
}

Json run_helper(Words command, const Words& flags, bool is_c) {
  static std::map<bool, Words> system_flags;
  if (!system_flags.contains(is_c)) system_flags[is_c] = system_include_flags(is_c);
  command.insert(command.begin(), helper_program());
  command.insert(command.end(), {"--", is_c ? "-xc" : "-xc++", is_c ? "-std=gnu17" : "-std=gnu++17"});
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), system_flags[is_c].begin(), system_flags[is_c].end());
  Finished finished = run_process(command, ".", kHelperAdvice);
  // A packaged helper knows no place for Clang's libraries, and activating an environment names none either.
  if (const char* prefix = std::getenv("CONDA_PREFIX");
      prefix != nullptr && !finished.succeeded &&
      finished.output.find("shared libraries") != std::string::npos) {
    Words with_libraries = {"/usr/bin/env", fmt::format("LD_LIBRARY_PATH={}/lib", prefix)};
    with_libraries.insert(with_libraries.end(), command.begin(), command.end());
    finished = run_process(with_libraries, ".", kHelperAdvice);
  }
  Json report = Json::parse(finished.output, nullptr, false);
  if (!finished.succeeded || !report.is_object())
    fail(fmt::format("{} failed:\n{}{}", command[0], finished.output, kHelperAdvice));
  if (report.value("version", 0) != kReportVersion)
    fail(fmt::format("{} is of another release than tdslc; install the two together", command[0]));
  return report;
}

class ReportReader {
 public:
  Location location(const Json& place) {
    const std::string path = place.at(0);
    const auto [file, is_new] = files_.try_emplace(path);
    if (is_new && !path.empty() && file_exists(path))
      file->second = std::make_shared<SourceFile>(SourceFile{path, read_file(path)});
    return {file->second, place.at(1), place.at(2)};
  }

  std::vector<CppError> errors(const Json& report) {
    std::vector<CppError> list;
    for (const Json& error : report.at("errors")) {
      list.emplace_back();
      for (const Json& part : error) list.back().push_back({location(part.at("at")), part.at("message")});
    }
    return list;
  }

  check::CppEntity entity(const Json& source) {
    using enum check::CppEntity::Kind;
    const std::string kind = source.at("kind");
    check::CppEntity found{kind == "function"    ? Function
                           : kind == "constant"  ? Constant
                           : kind == "namespace" ? Namespace
                                                 : Other,
                           source.at("name"), source.at("full_name"), location(source.at("at")),
                           source.value("text", "")};
    if (found.kind != Namespace) return found;
    for (const Json& member : source.at("members")) found.members.push_back(entity(member));
    return found;
  }

  CppCall call(const Json& source) {
    const auto type_of = [](const Json& type) { return CppType{element(type), type.at("spelling")}; };
    CppCall found{source.at("line"), location(source.at("at")), {}, type_of(source.at("result"))};
    for (const Json& parameter : source.at("parameters")) found.parameters.push_back(type_of(parameter));
    for (const Json& space : source.at("spaces")) {
      found.is_marked_host |= space == "__host__";
      found.is_marked_device |= space == "__device__";
    }
    return found;
  }

  lift::CType type(const Json& source) {
    lift::CType found{element(source),         {},
                      source.at("is_pointer"), source.at("is_reference"),
                      source.at("is_const"),   source.at("is_void")};
    for (const Json& extent : source.at("extents")) found.extents.push_back(node(extent));
    return found;
  }

  CNode node(const Json& source) {
    // In the order of the enumeration.
    static const Words kKinds = {"none",   "number", "variable",    "subscript", "member", "unary",
                                 "binary", "assign", "conditional", "cast",      "call",   "library call",
                                 "list",   "block",  "declare",     "for",       "while",  "do",
                                 "if",     "jump",   "other"};
    const auto kind = std::ranges::find(kKinds, source.at("kind").get<std::string>()) - kKinds.begin();
    CNode found{static_cast<CNode::Kind>(kind), source.value("text", ""), source.value("name", ""),
                source.value("id", -1)};
    if (source.contains("type")) found.type = type(source["type"]);
    if (source.contains("at")) found.location = location(source["at"]);
    if (!source.contains("children")) return found;
    for (const Json& child : source["children"]) found.children.push_back(node(child));
    return found;
  }

 private:
  static std::optional<Type> element(const Json& type) {
    return type_named(type.at("element").get<std::string>());
  }

  std::map<std::string, std::shared_ptr<const SourceFile>> files_;
};

}  // namespace

CppDeclarations read_declarations(const std::string& text, const Words& names, const Words& folders,
                                  const Words& macros, View view) {
  Words command = {"declarations", text};
  command.insert(command.end(), names.begin(), names.end());
  Words flags = {"-D__host__=__attribute__((annotate(\"__host__\")))",
                 "-D__device__=__attribute__((annotate(\"__device__\")))", "-D__forceinline__=inline"};
  if (view == View::Nvcc)
    flags.insert(flags.end(), {"-D__CUDACC__", "-D__NVCC__", "-D__global__=", "-D__constant__="});
  for (const std::string& folder : folders) flags.push_back("-I" + (folder.empty() ? "." : folder));
  for (const std::string& macro : macros) flags.push_back("-D" + macro);
  for (const std::string& flag : words_of("TDSL_CXXFLAGS")) {
    if (flag.size() > 2 && (flag.starts_with("-D") || flag.starts_with("-I") || flag.starts_with("-std=")))
      flags.push_back(flag);
  }
  const Json report = run_helper(command, flags, false);

  ReportReader reader;
  CppDeclarations found{report.at("header"),  report.at("files"), {}, report.at("names"), {},
                        reader.errors(report)};
  for (const Json& entity : report.at("entities")) found.entities.push_back(reader.entity(entity));
  for (const Json& call : report.at("calls")) found.calls.push_back(reader.call(call));
  return found;
}

lift::CFile read_c_file(const std::string& path, const Words& flags) {
  const Json report =
      run_helper({"functions", path.starts_with('-') ? "./" + path : path}, flags, is_c_file(path));
  ReportReader reader;
  Diagnostics diagnostics;
  for (const CppError& error : reader.errors(report))
    diagnostics.add(
        {Severity::Error, error[0].location, error[0].message, "", {error.begin() + 1, error.end()}});
  diagnostics.throw_errors();

  lift::CFile file;
  for (const Json& each : report.at("functions")) {
    file.functions.push_back({each.at("name"), each.at("full_name"), reader.location(each.at("at")),
                              each.at("first_line"), each.at("last_line"), each.at("is_own"),
                              each.at("is_private"), reader.type(each.at("result")), each.at("parameters"),
                              reader.node(each.at("body"))});
  }
  for (const Json& each : report.at("variables")) {
    file.variables.push_back({each.at("name"), each.at("full_name"), reader.type(each.at("type")),
                              each.at("spelling"), reader.location(each.at("at")), each.at("is_global"),
                              each.at("is_file_scope"), reader.node(each.at("initial"))});
  }
  for (const Json& each : report.at("comments"))
    file.comments.push_back({each.at("line"), each.at("last_line"), each.at("text")});
  return file;
}

}  // namespace tdslc::driver
