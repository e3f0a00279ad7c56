#include "compiler/driver/explain_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/driver/page_parts.h"
#include "compiler/emit/explain.h"

namespace tdslc::driver {
namespace {

using nlohmann::json;
using tensor::TensorId;

class PageData {
 public:
  PageData(const tensor::Function& function, const loops::Program& program)
      : function_(function), plan_(program.plan) {
    places_of({function.location});  // so that the export's file comes first
    for (const tensor::Parameter& parameter : function.parameters) {
      if (parameter.kind != tensor::Parameter::Kind::Size)
        add_tensor(parameter.tensor, {parameter.location}, {});
    }
    add_statements(function.body);
    for (const emit::KernelReport& report : emit::kernel_reports(program)) add_kernel(report);
    data_["name"] = function.name;
    data_["target"] = name_of(program.target);
  }

  const json& data() const { return data_; }

 private:
  // The statement's line, and those of the calls that led to it.
  json places_of(const tensor::Origin& origin) {
    std::vector<Location> locations = origin.calls;
    locations.insert(locations.begin(), origin.location);
    json places = json::array();
    for (const Location& location : locations) {
      if (!location.file) continue;
      const auto [file, is_new] = file_numbers_.emplace(location.file->path, file_numbers_.size());
      if (is_new) data_["files"].push_back({{"path", location.file->path}, {"text", location.file->text}});
      places.push_back(fmt::format("{}:{}", file->second, location.line));
    }
    return places;
  }

  std::string_view kind_of(TensorId id) const {
    using Kind = plan::Buffer::Kind;
    if (std::ranges::count(function_.parameters, id, &tensor::Parameter::tensor) > 0) return "input";
    if (std::ranges::count(function_.results, id, &tensor::Result::tensor) > 0) return "result";
    const int buffer = id < std::ssize(plan_.buffer_of) ? plan_.buffer_of[id] : -1;
    if (buffer < 0) return "virtual";
    return plan_.buffers[buffer].kind == Kind::Scratch ? "stored" : "result";
  }

  void add_tensor(TensorId id, const tensor::Origin& origin, const std::vector<TensorId>& inputs) {
    const tensor::Tensor& tensor = function_.tensors[id];
    std::vector<std::string> extents;
    for (const sym::Expr extent : tensor.shape) extents.push_back(sym::to_string(extent));
    const auto local = std::ranges::find(plan_.locals, id, &plan::Local::tensor);
    data_["tensors"].push_back(
        {{"id", id},
         {"name", tensor.name},
         {"type", fmt::format("{}[{}]", name_of(tensor.type), fmt::join(extents, ", "))},
         {"kind", kind_of(id)},
         {"reason", local == plan_.locals.end() ? "" : local->reason},
         {"places", places_of(origin)},
         {"inputs", inputs}});
  }

  void add_statements(const std::vector<tensor::Statement>& body) {
    for (const tensor::Statement& statement : body) {
      if (const auto* scan = std::get_if<tensor::Scan>(&statement)) {
        add_statements({scan->definitions.begin(), scan->definitions.end()});
      } else if (const auto* repeat = std::get_if<tensor::Repeat>(&statement)) {
        for (const auto& state : repeat->carried)
          add_tensor(state.current, repeat->origin, {state.initial, state.next});
        add_statements(repeat->body);
        for (const auto& state : repeat->carried) add_tensor(state.final, repeat->origin, {state.next});
      } else {
        const tensor::Origin origin = std::visit([](const auto& each) { return each.origin; }, statement);
        add_tensor(outputs_of(statement).front(), origin, inputs_of(statement));
      }
    }
  }

  void add_kernel(const emit::KernelReport& report) {
    json places = json::array(), variants = json::array();
    for (const tensor::Origin& origin : report.statements) places.push_back(places_of(origin));
    for (const auto& [conditions, code] : report.variants)
      variants.push_back({{"when", conditions}, {"code", code}});
    data_["kernels"].push_back({{"name", report.name},
                                {"family", name_of(report.family)},
                                {"work", report.work},
                                {"writes", report.writes},
                                {"statements", places},
                                {"variants", variants}});
  }

  const tensor::Function& function_;
  const plan::Plan& plan_;
  std::map<std::string, size_t> file_numbers_;
  json data_ = {{"files", json::array()}, {"tensors", json::array()}, {"kernels", json::array()}};
};

// Inside a script element, only `<` can start markup.
std::string as_script_text(const json& data) {
  std::string text;
  for (const char each : data.dump(-1, ' ', false, json::error_handler_t::replace))
    each == '<' ? text += "\\u003c" : text += each;
  return text;
}

}  // namespace

std::string explain_page(const tensor::Function& function, const loops::Program& program) {
  const std::map<std::string_view, std::string_view> parts(page_parts().begin(), page_parts().end());
  return fmt::format(fmt::runtime(parts.at("explain.html")), fmt::arg("style", parts.at("explain.css")),
                     fmt::arg("script", parts.at("explain.js")),
                     fmt::arg("data", as_script_text(PageData(function, program).data())));
}

}  // namespace tdslc::driver
