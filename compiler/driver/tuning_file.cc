#include "compiler/driver/tuning_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "compiler/driver/failure.h"
#include "compiler/driver/files.h"

namespace tdslc::driver {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "tdsl-tuning";
constexpr int kVersion = 1;
constexpr size_t kMostBytes = size_t{16} << 20;
constexpr int kDeepest = 256;  // copying and printing JSON recurse

// What an entry was tuned for.
struct Subject {
  std::string source, entry, target;
  Sizes fixed_sizes;

  bool operator==(const Subject&) const = default;
};

struct TuningEntry {
  Subject subject;
  std::string kernel;
  std::vector<std::string> statements;
  loops::Settings settings;
  Json json;  // with the fields that only people read
};

class EntryReader {
 public:
  EntryReader(const std::string& path, size_t number, const Json& json)
      : place_(fmt::format("{}: entry {}", path, number)), json_(json) {}

  TuningEntry read() const {
    return {{text("source"), text("export"), text("target"), numbers("fix")},
            text("kernel"),
            field("computes", "a list of strings", &Json::is_array, &Json::is_string),
            numbers("choices"),
            json_};
  }

 private:
  using Test = bool (Json::*)() const noexcept;

  const Json& field(const char* name, std::string_view kind, Test is_kind, Test is_item_kind) const {
    const auto found = json_.find(name);
    if (found == json_.end() || !std::invoke(is_kind, *found) ||
        !std::all_of(found->begin(), found->end(), std::mem_fn(is_item_kind))) {
      fail(fmt::format("{} needs \"{}\", {}", place_, name, kind));
    }
    return *found;
  }

  std::string text(const char* name) const {
    return field(name, "a string", &Json::is_string, &Json::is_string);
  }

  std::map<std::string, int64_t> numbers(const char* name) const {
    return field(name, "an object of whole numbers", &Json::is_object, &Json::is_number_integer);
  }

  std::string place_;
  const Json& json_;
};

std::vector<TuningEntry> read_entries(const std::string& path) {
  const std::string text = read_file(path, kMostBytes);
  if (text.size() > kMostBytes) fail(path + " is larger than the limit of 16 MB for a tuning file");
  Json file;
  try {
    file = Json::parse(text, [&](int depth, Json::parse_event_t, Json&) {
      if (depth > kDeepest) fail(fmt::format("{} is nested more than {} levels deep", path, kDeepest));
      return true;
    });
  } catch (const Json::exception& error) {
    const std::string_view problem = error.what();
    fail(fmt::format("{} is not JSON: {}", path, problem.substr(problem.find(' ') + 1)));
  }
  if (!file.is_object() || file["format"] != kFormat)
    fail(fmt::format("{} is no tuning file: it lacks \"format\": \"{}\"", path, kFormat));
  if (file["version"] != kVersion) {
    fail(fmt::format("{} has format version {}, and this tdslc reads version {}", path,
                     file["version"].dump(), kVersion));
  }
  if (!file["entries"].is_array()) fail(path + " needs \"entries\", a list");

  std::vector<TuningEntry> entries;
  for (const Json& json : file["entries"]) {
    TuningEntry entry = EntryReader(path, entries.size() + 1, json).read();
    const auto is_twin = [&](const TuningEntry& other) {
      return other.subject == entry.subject && other.kernel == entry.kernel;
    };
    if (std::ranges::any_of(entries, is_twin))
      fail(fmt::format("{} has two entries for {} on {}; delete one", path, entry.kernel,
                       entry.subject.target));
    entries.push_back(std::move(entry));
  }
  return entries;
}

std::string source_name(const Options& options) { return std::filesystem::path(options.file).filename(); }

Subject subject_of(const Options& options, const tensor::Function& function, Target target) {
  Subject subject{source_name(options), function.name, std::string(name_of(target)), {}};
  for (const sym::Expr size : function.sizes()) {
    if (const auto fixed = options.fixed_sizes.find(size.name()); fixed != options.fixed_sizes.end())
      subject.fixed_sizes.insert(*fixed);
  }
  return subject;
}

std::vector<std::string> statements_of(const loops::Choice& choice) {
  std::vector<std::string> texts;
  for (const tensor::Origin& origin : choice.statements) texts.push_back(origin.text);
  return texts;
}

// Formatting a program leaves its entries fresh.
std::string without_spaces(const std::vector<std::string>& statements) {
  std::string text = fmt::to_string(fmt::join(statements, "\n"));
  std::erase_if(text, [](char each) { return each == ' ' || each == '\t'; });
  return text;
}

std::vector<const loops::Choice*> all_choices_of(const loops::Program& program) {
  std::vector<const loops::Choice*> choices;
  for (const loops::Program* order : loops::orders_of(program))
    std::ranges::copy(choices_of(order->steps), std::back_inserter(choices));
  return choices;
}

std::optional<std::string> why_stale(const TuningEntry& entry, const loops::Program& untuned) {
  const std::vector<const loops::Choice*> choices = all_choices_of(untuned);
  const auto found = std::ranges::find(choices, entry.kernel, &loops::Choice::name);
  if (found == choices.end()) return "there is no such kernel";
  if (without_spaces(statements_of(**found)) != without_spaces(entry.statements))
    return "the kernel computes other statements now";
  for (const auto& [name, value] : entry.settings) {
    const auto offers = [&](const loops::Tunable& tunable) {
      return tunable.name == name &&
             (tunable.usual == value || std::ranges::count(tunable.others, value) > 0);
    };
    if (std::ranges::none_of((*found)->tunables, offers))
      return fmt::format("the kernel has no choice {} = {}", name, value);
  }
  return std::nullopt;
}

void warn_stale(const Options& options, const TuningEntry& entry, std::string_view reason) {
  fmt::print(stderr, "warning: {}: the entry for {} on {} is stale, and is ignored: {}\n",
             *options.tuning_file, entry.kernel, entry.subject.target, reason);
}

std::string describe_fix(const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : sizes) parts.push_back(fmt::format("{}={}", name, value));
  return parts.empty() ? "without --fix" : fmt::format("with --fix {}", fmt::join(parts, ","));
}

double rounded_microseconds(double seconds) { return std::round(seconds * 1e8) / 100; }

}  // namespace

std::vector<const loops::Choice*> choices_of(const loops::Steps& steps) {
  std::vector<const loops::Choice*> choices;
  for (const loops::Step& step : steps) {
    if (const auto* choice = std::get_if<loops::Choice>(&step)) choices.push_back(choice);
    if (const auto* loop = std::get_if<loops::Loop>(&step))
      std::ranges::copy(choices_of(loop->body), std::back_inserter(choices));
  }
  return choices;
}

loops::Tuning read_tuning(const Options& options, const loops::Program& untuned) {
  const Subject subject = subject_of(options, untuned.plan.function, untuned.target);
  std::vector<TuningEntry> entries = read_entries(*options.tuning_file);
  std::erase_if(entries, [&](const TuningEntry& entry) {
    const Subject& other = entry.subject;
    return other.source != subject.source || other.entry != subject.entry || other.target != subject.target;
  });
  const bool has_these_sizes = std::ranges::count(entries, subject, &TuningEntry::subject) > 0;

  loops::Tuning tuning;
  for (const TuningEntry& entry : entries) {
    if (entry.subject != subject) {
      if (!has_these_sizes)
        warn_stale(options, entry, "it was tuned " + describe_fix(entry.subject.fixed_sizes));
    } else if (const auto reason = why_stale(entry, untuned)) {
      warn_stale(options, entry, *reason);
    } else if (!entry.settings.empty()) {
      tuning[entry.kernel] = entry.settings;
    }
  }
  return tuning;
}

void check_tuning_file(const Options& options, const std::vector<tensor::Function>& exports) {
  std::vector<TuningEntry> entries = read_entries(*options.tuning_file);
  std::erase_if(entries,
                [&](const TuningEntry& entry) { return entry.subject.source != source_name(options); });
  if (entries.empty())
    fmt::print(stderr, "warning: {} has no entry for {}\n", *options.tuning_file, source_name(options));
  for (const TuningEntry& entry : entries) {
    if (!options.entry && std::ranges::count(exports, entry.subject.entry, &tensor::Function::name) == 0)
      warn_stale(options, entry, "there is no export " + entry.subject.entry);
  }
}

void write_tuning(const Options& options, const loops::Program& untuned, const loops::Tuning& tuning,
                  const Measurement& measurement) {
  const std::string& path = *options.tuning_file;
  const Subject subject = subject_of(options, untuned.plan.function, untuned.target);
  Json entries = Json::array();
  if (file_exists(path)) {
    for (const TuningEntry& entry : read_entries(path)) {
      if (entry.subject != subject) entries.push_back(entry.json);
    }
  }
  for (const loops::Choice* choice : all_choices_of(untuned)) {
    entries.push_back(
        {{"source", subject.source},
         {"export", subject.entry},
         {"target", subject.target},
         {"fix", subject.fixed_sizes},
         {"kernel", choice->name},
         {"computes", statements_of(*choice)},
         {"choices", tuning.contains(choice->name) ? tuning.at(choice->name) : loops::Settings{}},
         {"measured",
          {{"sizes", measurement.sizes},
           {"untuned_microseconds", rounded_microseconds(measurement.untuned_seconds)},
           {"microseconds", rounded_microseconds(measurement.seconds)}}}});
  }
  const Json file = {{"format", kFormat}, {"version", kVersion}, {"entries", entries}};
  replace_file(path, file.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace tdslc::driver
