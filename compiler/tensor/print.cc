// to_tdsl(): the statements and the signature. Every range and type is written out, so nothing is inferred.
#include "compiler/tensor/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "compiler/tensor/print_value.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::tensor {
namespace {

using Strings = std::vector<std::string>;
using Assignments = std::vector<std::pair<std::string, std::string>>;  // to, from

std::string subscripted(const std::string& name, const Strings& subscripts) {
  return subscripts.empty() ? name : fmt::format("{}[{}]", name, fmt::join(subscripts, ", "));
}

const char* symbol_of(Update::Combine combine) {
  constexpr std::array kSymbols = {"=", "+=", "*=", "max=", "min="};
  return kSymbols.at(static_cast<size_t>(combine));
}

class FunctionPrinter {
 public:
  explicit FunctionPrinter(const Function& function)
      : function_(function),
        facts_(function.entry_facts()),
        tensor_names_(function.tensors.size()),
        values_(names_, [this](TensorId tensor) { return name(tensor); }, &declarations_) {
    values_.name_trues = [this](int site) { return name_trues(function_.sites[site].extent); };
  }

  std::string run() {
    names_.fresh(function_.name);
    name_interface();
    for (const Requirement& requirement : function_.requirements) {
      if (!is_of_fixed_size(requirement.condition)) line("require " + values_.print(requirement.condition));
    }
    const size_t start = body_.size();
    for (const Statement& statement : function_.body) print(statement);
    body_.insert(start, definitions_of_trues_);
    Assignments last;
    for (size_t i = 0; i < result_names_.size(); ++i)
      last.emplace_back(result_names_[i], name(function_.results[i].tensor));
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.kind == Parameter::Kind::Inout)
        last.emplace_back(name(parameter.tensor), name(parameter.updated));
    }
    assign_at_once(last);
    return declarations_ + (declarations_.empty() ? "" : "\n") + with_signature();
  }

 private:
  // Such a size is a number in every shape, so the signature has no name for it.
  bool is_of_fixed_size(Value condition) const {
    if (condition.op() != Op::Equal || !condition[0].as_index() || !condition[0].index().is_variable())
      return false;
    const sym::Expr size = condition[0].index();
    const auto has_size = [&](sym::Expr extent) { return std::ranges::count(extent.variables(), size) > 0; };
    return std::ranges::none_of(function_.parameters, [&](const Parameter& parameter) {
      return parameter.kind == Parameter::Kind::Size
                 ? parameter.size == size
                 : std::ranges::any_of(function_.tensors[parameter.tensor].shape, has_size);
    });
  }

  void name_interface() {
    for (const Parameter& parameter : function_.parameters) {
      const bool is_size = parameter.kind == Parameter::Kind::Size;
      parameter_names_.push_back(is_size ? names_.bind(parameter.size) : names_.fresh(parameter.name));
      if (!is_size) tensor_names_[parameter.tensor] = parameter_names_.back();
    }
    for (const Result& result : function_.results) {
      result_names_.push_back(names_.fresh(result.name));
      if (tensor_names_[result.tensor].empty()) tensor_names_[result.tensor] = result_names_.back();
    }
    for (const SizeBinding& binding : function_.bindings) names_.bind(binding.size);
  }

  const std::string& name(TensorId tensor) {
    std::string& known = tensor_names_.at(tensor);
    if (known.empty()) known = names_.fresh(function_.tensors[tensor].name);
    return known;
  }

  std::string name_trues(sym::Expr extent) {
    std::string& known = trues_[extent];
    if (known.empty()) {
      known = names_.fresh("in_range");
      definitions_of_trues_ += fmt::format("  {}: bool[{}] = true\n", known, names_.text_of(extent));
    }
    return known;
  }

  std::string type_text(TensorId id, bool is_scalar) const {
    const Tensor& tensor = function_.tensors[id];
    Strings extents;
    for (const sym::Expr extent : tensor.shape) extents.push_back(names_.text_of(extent));
    return is_scalar ? std::string(name_of(tensor.type))
                     : fmt::format("{}[{}]", name_of(tensor.type), fmt::join(extents, ", "));
  }

  std::string signature(const Strings& parameter_names, const Strings& result_names) const {
    Strings parameters;
    for (size_t i = 0; i < parameter_names.size(); ++i) {
      const Parameter& parameter = function_.parameters[i];
      const Parameter::Kind kind = parameter.kind;
      parameters.push_back(fmt::format(
          "{}{}: {}{}", kind == Parameter::Kind::Inout ? "inout " : "", parameter_names[i],
          kind == Parameter::Kind::Size ? "size"
                                        : type_text(parameter.tensor, kind == Parameter::Kind::Scalar),
          parameter.default_value ? " = " + literal_of(parameter.default_value) : ""));
    }
    Strings results;
    for (size_t i = 0; i < result_names.size(); ++i) {
      const TensorId tensor = function_.results[i].tensor;
      results.push_back(result_names[i] + ": " + type_text(tensor, function_.tensors[tensor].shape.empty()));
    }
    return fmt::format("({}){}", fmt::join(parameters, ", "),
                       results.empty() ? "" : fmt::format(" -> ({})", fmt::join(results, ", ")));
  }

  // Where a parameter or result hides a built-in, the body moves to a function with other names.
  std::string with_signature() {
    Strings parameters;
    Strings results;
    for (const Parameter& parameter : function_.parameters) parameters.push_back(parameter.name);
    for (const Result& result : function_.results) results.push_back(result.name);
    const std::string head =
        fmt::format("export def {}{} {{\n", function_.name, signature(parameters, results));
    if (parameters == parameter_names_ && results == result_names_) return head + body_ + "}\n";
    const std::string inner = names_.fresh(function_.name + "_body");
    return fmt::format("def {}{} {{\n{}}}\n\n{}  {}{}{}({})\n}}\n", inner,
                       signature(parameter_names_, result_names_), body_, head, fmt::join(results, ", "),
                       results.empty() ? "" : " = ", inner, fmt::join(parameters, ", "));
  }

  void line(const std::string& text) { body_ += std::string(2 * depth_, ' ') + text + "\n"; }

  void open_block(const std::string& head) {
    line(head + " {");
    ++depth_;
  }

  void close_block() {
    --depth_;
    line("}");
  }

  void assign_at_once(Assignments assignments) {
    std::erase_if(assignments, [](const auto& assignment) { return assignment.first == assignment.second; });
    std::set<std::string> written;
    for (auto& [to, from] : assignments) {
      if (written.contains(from)) {
        const std::string copy = names_.fresh(from);
        line(fmt::format("{} = {}", copy, from));
        from = copy;
      }
      written.insert(to);
    }
    for (const auto& [to, from] : assignments) line(fmt::format("{} = {}", to, from));
  }

  bool is_scanned(sym::Expr index) const { return std::ranges::find(scanned_, index) != scanned_.end(); }

  // Prints `name[ranges]: type = value`.
  void define(const std::string& name, const std::vector<Range>& ranges, Value value,
              const char* attribute = "") {
    Strings left;
    for (const Range& range : ranges)
      left.push_back(is_scanned(range.index) ? names_.of(range.index) : values_.print_range(range));
    const bool is_result = std::ranges::find(result_names_, name) != result_names_.end();
    line(fmt::format("{}{}{} = {}", attribute, subscripted(name, left),
                     is_result ? "" : fmt::format(": {}", name_of(value.type())), values_.print(value)));
    for (const Range& range : ranges) {
      if (!is_scanned(range.index)) names_.unbind(range.index);
    }
  }

  // The range as an axis of a tensor, if it can be one.
  std::optional<Range> as_axis(const Range& range) const {
    if (!range.begin.is(0) || range.end.op() != Op::Index || range.end.index().uses_indices())
      return std::nullopt;
    const sym::Expr end = range.end.index();
    return Range{range.index, range.begin, index(facts_.proves_nonnegative(end) ? end : max(end, 0))};
  }

  // Gives the long shared parts of a statement definitions of their own.
  void define_parts(const std::vector<Value>& roots, const std::vector<Range>& outer) {
    values_.forget_parts();
    const std::vector<Value> parts = parts_to_name(roots);
    if (parts.empty()) return;
    std::map<sym::Expr, std::optional<Range>> axes;  // of the indices that the statement binds
    const auto note = [&](const Range& range) {
      const std::optional<Range> axis = as_axis(range);
      if (const auto place = axes.emplace(range.index, axis).first; place->second != axis)
        place->second.reset();
    };
    std::ranges::for_each(outer, note);
    for (const Value node : postorder(roots)) {
      if (node.op() == Op::Reduce) std::ranges::for_each(node.reduction().ranges, note);
    }
    for (const Value part : parts) {
      std::vector<sym::Expr> indices = scanned_;
      for (const sym::Expr index : part.free_indices()) {
        if (axes.contains(index) && !is_scanned(index)) indices.push_back(index);
      }
      std::vector<Range> ranges;
      for (const sym::Expr index : indices) {
        if (const std::optional<Range>& axis = axes.at(index)) ranges.push_back(*axis);
      }
      if (ranges.size() < indices.size()) {
        values_.outline_part(part);
        continue;
      }
      const std::string name = names_.fresh(part.name().empty() ? "part" : part.name());
      define(name, ranges, part);
      values_.name_part(part, name, indices);
    }
  }

  void print(const Statement& statement) {
    std::visit([this](const auto& kind) { print_kind(kind); }, statement);
  }

  void print_kind(const Definition& definition) {
    const Tensor& tensor = function_.tensors[definition.tensor];
    const std::string target = name(definition.tensor);
    std::vector<Range> ranges;
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      ranges.push_back({definition.indices[axis], index(0), index(tensor.shape[axis])});
    }
    define_parts({definition.value}, ranges);
    const char* attribute = "";
    if (scanned_.empty() && std::ranges::find(result_names_, target) == result_names_.end()) {
      if (tensor.storage == Storage::Stored) attribute = "@stored ";
      if (tensor.storage == Storage::Virtual) attribute = "@virtual ";
    }
    define(target, ranges, definition.value, attribute);
  }

  void print_kind(const Update& update) {
    std::vector<Value> values = update.subscripts;
    values.insert(values.end(), {update.value, update.condition});
    define_parts(values, update.ranges);

    // A range can be written only on a plain subscript. Failing that, the operands become tensors over the
    // ranges, or else the points go one by one.
    std::vector<size_t> places;
    for (const Range& range : update.ranges) {
      places.push_back(std::ranges::find(update.subscripts, index(range.index)) - update.subscripts.begin());
    }
    const bool is_direct =
        std::ranges::is_sorted(places) && (places.empty() || places.back() < update.subscripts.size());
    const auto is_axis = [&](const Range& range) { return as_axis(range).has_value(); };
    const bool loops = !is_direct && !std::ranges::all_of(update.ranges, is_axis);
    // Points that go one by one must still round only once.
    const Type type = function_.tensors[update.tensor].type;
    const bool widens = loops && update.value.type() != type && update.combine != Update::Combine::Overwrite;
    const std::string target = widens ? names_.fresh("wide") : name(update.tensor);
    line(widens ? fmt::format("{} = {}({})", target, name_of(update.value.type()), name(update.base))
                : fmt::format("{} = {}", target, name(update.base)));
    if (!is_direct && !loops) store_operands(update, values);

    Strings ranges;
    for (const Range& range : update.ranges) {
      ranges.push_back(values_.print_range(range));
      if (loops) open_block("repeat " + ranges.back());
    }
    Strings texts;
    for (const Value value : values) texts.push_back(values_.print(value));
    for (size_t i = 0; is_direct && i < places.size(); ++i) texts[places[i]] = ranges[i];

    const Strings subscripts(texts.begin(), texts.end() - 2);
    line(fmt::format("{} {} {}{}", subscripted(target, subscripts), symbol_of(update.combine),
                     texts[subscripts.size()], texts.back() == "true" ? "" : " if " + texts.back()));
    for (const Range& range : update.ranges) {
      names_.unbind(range.index);
      if (loops) close_block();
    }
    if (widens) line(fmt::format("{} = {}({})", name(update.tensor), name_of(type), target));
  }

  void store_operands(const Update& update, const std::vector<Value>& values) {
    std::vector<Range> axes;
    std::vector<sym::Expr> indices;
    for (const Range& range : update.ranges) {
      axes.push_back(as_axis(range).value_or(range));
      indices.push_back(range.index);
    }
    std::map<Value, std::string> stored;
    for (const Value value : values) {
      if (value == boolean(true) || stored.contains(value)) continue;
      stored[value] = names_.fresh(value == update.condition ? "where"
                                   : value == update.value   ? "value"
                                                             : "at");
      define(stored[value], axes, value);
    }
    for (const auto& [value, name] : stored) values_.name_part(value, name, indices);
  }

  void print_kind(const Scan& scan) {
    for (const Definition& definition : scan.definitions) name(definition.tensor);
    values_.forget_parts();
    Strings axes;
    for (const Scan::Axis& axis : scan.axes) {
      axes.push_back((axis.reverse ? "reverse " : "") +
                     values_.print_range({axis.index, index(0), index(axis.extent)}));
      scanned_.push_back(axis.index);
    }
    open_block(fmt::format("scan {}", fmt::join(axes, ", ")));
    for (const Definition& definition : scan.definitions) print_kind(definition);
    close_block();
    for (const sym::Expr index : scanned_) names_.unbind(index);
    scanned_.clear();
  }

  void print_kind(const Repeat& repeat) {
    for (const Repeat::Carried& carried : repeat.carried) {
      tensor_names_[carried.current] = name(carried.final);
      line(fmt::format("{} = {}", name(carried.current), name(carried.initial)));
    }
    values_.forget_parts();
    for (const Value part : parts_to_name(values_of(Statement(repeat)))) values_.outline_part(part);
    const std::string range = values_.print_range(repeat.range);
    open_block("repeat " + range +
               (repeat.condition.is(1) ? "" : " while " + values_.print(repeat.condition)));
    for (const Statement& statement : repeat.body) print(statement);
    Assignments next;
    for (const Repeat::Carried& carried : repeat.carried)
      next.emplace_back(name(carried.current), name(carried.next));
    assign_at_once(next);
    close_block();
    names_.unbind(repeat.range.index);
  }

  const Function& function_;
  sym::Facts facts_;
  Names names_;
  Strings tensor_names_, parameter_names_, result_names_;
  std::string declarations_, definitions_of_trues_, body_;
  std::map<sym::Expr, std::string> trues_;  // by extent
  ValuePrinter values_;
  std::vector<sym::Expr> scanned_;  // the indices of the scan being printed
  size_t depth_ = 1;
};

}  // namespace

std::string to_tdsl(const Function& function) { return FunctionPrinter(function).run(); }

}  // namespace tdslc::tensor
