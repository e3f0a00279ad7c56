#include "compiler/driver/cpp_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "compiler/driver/cache.h"
#include "compiler/driver/clang_helper.h"
#include "compiler/driver/toolchain.h"
#include "compiler/emit/foreign.h"
#include "compiler/emit/names.h"

namespace tdslc::driver {
namespace {

using check::CppEntity;
using check::CppOverload;
using tensor::ForeignFunction;
using tensor::Scalar;
using Attempts = std::vector<std::vector<Type>>;

constexpr size_t kMostNotes = 8;
// In the text that Clang reads, after the `#include` and the integer types. Each attempt has a line.
constexpr int kFirstAttemptLine = 3;

constexpr std::string_view kEvaluator = R"({definitions}// {digest}
#include <cstdint>

#include "runtime/cuda_words.h"
#include "{header}"

struct tdslc_scalar {{
  int64_t integer;
  double real, imag;
}};

extern "C" void tdslc_evaluate(const tdslc_scalar* arguments, tdslc_scalar* result) {{
  result->{member} = {lambda}({arguments});
}}
)";

// Compiles the function when an interpreter first calls it.
class Evaluator {
 public:
  explicit Evaluator(ForeignFunction function) : function_(std::move(function)) {}

  Scalar evaluate(std::span<const Scalar> arguments) {
    // Not std::call_once, which an exception cannot leave where libgcc is linked statically.
    if (compiled_ == nullptr) {
      const std::lock_guard lock(mutex_);
      if (compiled_ == nullptr) build();
    }
    Scalar result;
    compiled_.load()(arguments.data(), &result);
    return result;
  }

 private:
  void build() {
    if (!function_.runs_on_host) emit::refuse_foreign(function_, Target::Cpu);
    const auto member = [](Type type) { return is_float(type) ? "real" : "integer"; };
    std::vector<std::string> arguments;
    for (const ForeignFunction::Parameter& parameter : function_.parameters)
      arguments.push_back(fmt::format("arguments[{}].{}", arguments.size(), member(parameter.type)));
    const std::string source = fmt::format(
        kEvaluator, fmt::arg("digest", function_.header.digest),
        fmt::arg("definitions", function_.header.definitions), fmt::arg("header", function_.header.spelling),
        fmt::arg("member", member(function_.result)), fmt::arg("lambda", emit::foreign_lambda(function_)),
        fmt::arg("arguments", fmt::join(arguments, ", ")));
    const SharedObject object(device_for(Target::Cpu), {{"evaluate.cc", source}}, "evaluate.cc",
                              SharedObject::Prelude::None, function_.header.folders);
    compiled_ = object.function<void(const Scalar*, Scalar*)>("tdslc_evaluate");
  }

  ForeignFunction function_;
  std::mutex mutex_;
  std::atomic<void (*)(const Scalar*, Scalar*)> compiled_ = nullptr;
};

std::string listed_types(const std::vector<Type>& types) {
  std::vector<std::string_view> names;
  for (const Type type : types) names.push_back(name_of(type));
  return fmt::format("({})", fmt::join(names, ", "));
}

// What of the errors lies in files.
std::vector<Diagnostic::Note> notes_of(const std::vector<CppError>& errors) {
  std::vector<Diagnostic::Note> notes;
  for (const CppError& error : errors) {
    for (const Diagnostic::Note& part : error) {
      if (part.location.file && notes.size() < kMostNotes) notes.push_back(part);
    }
  }
  return notes;
}

std::vector<CppError> errors_on_line(const CppDeclarations& parsed, int line) {
  std::vector<CppError> errors = parsed.errors;
  std::erase_if(errors, [&](const CppError& error) {
    return std::ranges::none_of(error, [&](const Diagnostic::Note& part) {
      return !part.location.file && part.location.line == line;
    });
  });
  return errors;
}

const CppCall* call_on_line(const CppDeclarations& parsed, int line) {
  const auto found = std::ranges::find(parsed.calls, line, &CppCall::line);
  return found != parsed.calls.end() && errors_on_line(parsed, line).empty() ? &*found : nullptr;
}

class ClangHeader : public check::CppHeader {
 public:
  ClangHeader(std::vector<std::string> macros, const std::string& spelling, std::vector<std::string> folders,
              const std::vector<std::string>& names)
      : header_{spelling},
        macros_(std::move(macros)),
        folders_(std::move(folders)),
        declared_(parse("", names, View::Host)) {
    errors_ = notes_of(declared_.errors);
    const auto is_missing = [&](const std::string& name) { return find(name).empty(); };
    if (errors_.empty() && std::ranges::any_of(names, is_missing)) {
      std::vector<CppEntity> for_nvcc = parse("", names, View::Nvcc).entities;
      std::erase_if(for_nvcc, [&](const CppEntity& entity) { return !is_missing(entity.name); });
      declared_.entities.insert(declared_.entities.end(), for_nvcc.begin(), for_nvcc.end());
    }
    for (std::string macro : macros_) {
      if (macro.find('=') == std::string::npos) macro += "=1";
      macro[macro.find('=')] = ' ';
      header_.definitions += fmt::format("#define {}\n\n", macro.substr(0, macro.find('\n')));
    }
    std::string texts;
    for (const std::string& file : declared_.files) texts += digest(read_file(file));
    header_.digest = digest(texts);
    for (const std::string& folder : folders_)
      header_.folders.push_back(absolute_path(folder.empty() ? "." : folder));
  }

  const std::string& path() const override { return declared_.header; }
  const std::vector<std::string>& files() const override { return declared_.files; }
  const std::vector<Diagnostic::Note>& errors() const override { return errors_; }
  std::vector<std::string> names() const override { return declared_.names; }

  std::vector<CppEntity> find(const std::string& name) const override {
    std::vector<CppEntity> found;
    for (const CppEntity& entity : declared_.entities) {
      if (entity.name == name) found.push_back(entity);
    }
    // A header's own `special::gamma` is meant, and not that of the math.h which it includes.
    const auto is_own = [&](const CppEntity& entity) {
      return entity.location.file && std::ranges::count(declared_.files, entity.location.file->path) > 0;
    };
    if (std::ranges::any_of(found, is_own)) std::erase_if(found, std::not_fn(is_own));
    const auto global = std::ranges::find(found, name, &CppEntity::full_name);
    return global != found.end() ? std::vector{*global} : found;
  }

  CppOverload resolve(const std::string& full_name, const Attempts& attempts) override {
    const auto [known, is_new] = overloads_.try_emplace({full_name, attempts});
    if (is_new) known->second = resolve_anew(full_name, attempts);
    return known->second;
  }

 private:
  CppDeclarations parse(const std::string& calls, const std::vector<std::string>& names, View view) const {
    const std::string types =
        "using int8_t = signed char; using int16_t = short; using int32_t = int; "
        "using int64_t = long; using uint8_t = unsigned char; using uint16_t = unsigned short; "
        "using uint32_t = unsigned; using uint64_t = unsigned long;";
    return read_declarations(fmt::format("#include \"{}\"\n{}\n{}", header_.spelling, types, calls), names,
                             folders_, macros_, view);
  }

  CppOverload resolve_anew(const std::string& name, const Attempts& attempts) const {
    std::string calls;
    for (size_t k = 0; k < attempts.size(); ++k) {
      std::vector<std::string> parameters, arguments;
      for (const Type type : attempts[k]) {
        arguments.push_back(fmt::format("arg{}", arguments.size()));
        parameters.push_back(fmt::format("{} {}", emit::cpp_type(type), arguments.back()));
      }
      calls += fmt::format("void tdslc_attempt{}({}) {{ ::{}({}); }}\n", k, fmt::join(parameters, ", "), name,
                           fmt::join(arguments, ", "));
    }
    const CppDeclarations for_host = parse(calls, {}, View::Host);
    std::optional<CppDeclarations> for_nvcc;
    for (size_t k = 0; k < attempts.size(); ++k) {
      const int line = kFirstAttemptLine + static_cast<int>(k);
      const CppCall* on_host = call_on_line(for_host, line);
      const CppCall* on_device = on_host;
      if (on_host == nullptr || !on_host->is_marked_device) {
        if (!for_nvcc) for_nvcc = parse(calls, {}, View::Nvcc);
        on_device = call_on_line(*for_nvcc, line);
      }
      if (on_host == nullptr && on_device == nullptr) continue;
      return overload(name, attempts[k].size(), on_host != nullptr ? *on_host : *on_device,
                      on_host != nullptr && (on_host->is_marked_host || !on_host->is_marked_device),
                      on_device != nullptr && on_device->is_marked_device);
    }
    const std::vector<CppError> errors = errors_on_line(for_host, kFirstAttemptLine);
    return {.problem = fmt::format("'{}' cannot be called with {}: {}", name, listed_types(attempts[0]),
                                   errors.empty() ? "it is no function" : errors[0][0].message),
            .notes = notes_of(errors)};
  }

  CppOverload overload(const std::string& name, size_t count, const CppCall& call, bool runs_on_host,
                       bool runs_on_device) const {
    const auto refuse = [&](const std::string& problem) {
      return CppOverload{.problem = fmt::format(
                             "'{}' {}; an imported function takes and returns plain numbers", name, problem),
                         .notes = {{call.declaration, "it is declared here"}}};
    };
    if (!call.result.element) return refuse(fmt::format("returns '{}'", call.result.spelling));
    if (count > call.parameters.size()) return refuse("takes '...'");
    ForeignFunction function{
        name, {}, *call.result.element, header_, runs_on_host, runs_on_device, call.declaration};
    for (const CppType& parameter : std::span(call.parameters).first(count)) {
      if (!parameter.element) return refuse(fmt::format("takes '{}'", parameter.spelling));
      function.parameters.push_back({*parameter.element, parameter.spelling});
    }
    function.evaluate = std::bind_front(&Evaluator::evaluate, std::make_shared<Evaluator>(function));
    return {std::move(function)};
  }

  tensor::ForeignHeader header_;
  std::vector<std::string> macros_, folders_;  // as the user named them
  CppDeclarations declared_;
  std::vector<Diagnostic::Note> errors_;
  std::map<std::pair<std::string, Attempts>, CppOverload> overloads_;
};

}  // namespace

std::shared_ptr<check::CppHeader> read_header(const std::vector<std::string>& macros,
                                              const std::string& spelling,
                                              const std::vector<std::string>& folders,
                                              const std::vector<std::string>& names) {
  return std::make_shared<ClangHeader>(macros, spelling, folders, names);
}

std::vector<std::string> prepare_imports(const loops::Program& program, std::string& main_source) {
  std::vector<std::string> folders;
  for (const ForeignFunction* function : emit::foreign_functions_in(program)) {
    if (folders.empty()) main_source.insert(0, function->header.definitions);
    main_source += emit::comment(function->header.digest);
    for (const std::string& folder : function->header.folders) {
      if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace tdslc::driver
