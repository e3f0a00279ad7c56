#include "compiler/lift/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "compiler/tensor/print_value.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using Combine = Assignment::Combine;
using Role = Array::Role;
using Strings = std::vector<std::string>;
using tensor::index;

constexpr size_t kWidestLine = 110;
// After what a line may break, from the loosest.
constexpr std::array<std::string_view, 5> kBreaks = {" , ", " ? : ", " and or ", " + - ", " * / "};

std::string comment_lines(const std::string& text, const std::string& indent) {
  std::string lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    std::ranges::replace_if(line, [](unsigned char each) { return each < ' '; }, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    lines += fmt::format("{}#{}{}\n", indent, line.empty() || line[0] == ' ' ? "" : " ", line);
  }
  return lines;
}

// Breaks a long line after the signs and commas that are in the fewest brackets.
std::string wrapped(std::string line, const std::string& indent) {
  std::string lines = indent;
  for (int depth = 0; line.size() + indent.size() + 4 > kWidestLine;) {
    const size_t room = kWidestLine - std::min(indent.size() + 4, kWidestLine / 2);
    size_t best = 0;
    int best_depth = 0, best_cost = INT32_MAX;
    for (size_t at = 1; at < line.size() && (at < room || best == 0); ++at) {
      const char last = line[at - 1];
      depth += (last == '(' || last == '[') - (last == ')' || last == ']');
      if (line[at] != ' ' || at < room / 3) continue;
      const std::string_view word =
          last == ',' ? "," : std::string_view(line).substr(0, at).substr(line.rfind(' ', at - 1) + 1);
      const auto level =
          std::ranges::find_if(kBreaks,
                               [&](std::string_view signs) {
                                 return signs.find(fmt::format(" {} ", word)) != std::string_view::npos;
                               }) -
          kBreaks.begin();
      const int cost = depth * static_cast<int>(kBreaks.size()) + static_cast<int>(level);
      if (level == std::ssize(kBreaks) || cost > best_cost) continue;
      best = at;
      best_depth = depth;
      best_cost = cost;
    }
    if (best == 0) break;
    lines += line.substr(0, best) + "\n" + indent + "    ";
    line.erase(0, best + 1);
    depth = best_depth;
  }
  return lines + line + "\n";
}

// `a[i] = a[i] + b` as `a[i] += b`.
Assignment as_update(Assignment assignment) {
  const Value value = assignment.value;
  const Combine combine = value.op() == Op::Add   ? Combine::Add
                          : value.op() == Op::Sub ? Combine::Subtract
                          : value.op() == Op::Mul ? Combine::Multiply
                                                  : Combine::None;
  if (assignment.combine != Combine::None || combine == Combine::None || value[0] != assignment.target)
    return assignment;
  assignment.combine = combine;
  assignment.value = value[1];
  return assignment;
}

class Printer {
 public:
  Printer(const Program& program, const CFile& file, LiftedFunction& function, TopLevel& top)
      : program_(program),
        file_(file),
        function_(function),
        source_(*function.source),
        top_(top),
        array_names_(program.arrays.size()),
        values_(names_, [this](int array) { return name(array); }, nullptr) {
    values_.is_implied = [this](const tensor::Range& range, Value term) {
      return is_range_implied(program_, range, {term}, {}, scanned_);
    };
  }

  std::string print(Steps steps) {
    steps_ = std::move(steps);
    declare_constants();
    const std::string head = signature();
    for (const Step& step : steps_) {
      step.any_assignment([&](const Assignment& each) {
        lines_.insert(each.lines.begin(), each.lines.end());
        return false;
      });
    }
    for (const CComment& comment : file_.comments) {
      if (comment.line >= source_.first_line && comment.line <= source_.last_line)
        comments_.push_back(comment);
    }
    print_requirements();
    print_steps(steps_, "  ");
    for (const CComment& comment : comments_) body_ += comment_lines(comment.text, "  ");
    return leading_comment() + head + body_ + "}\n";
  }

 private:
  bool is_touched(int array) const {
    return std::ranges::any_of(steps_, [&](const Step& step) { return step.touches(array); });
  }

  const std::string& name(int array) {
    if (array_names_[array].empty()) array_names_[array] = names_.fresh(program_.arrays[array].name);
    return array_names_[array];
  }

  std::string type_of(int id) const {
    const Array& array = program_.arrays[id];
    Strings extents;
    for (const Expr extent : array.shape) extents.push_back(names_.text_of(extent));
    const bool is_in_memory = array.role == Role::Memory && !is_result(id);
    return fmt::format(fmt::runtime(extents.empty() && !is_in_memory ? "{}" : "{}[{}]"), name_of(array.type),
                       fmt::join(extents, ", "));
  }

  std::string constant(const std::string& wanted, const std::string& value) {
    const auto [known, is_new] = top_.constants.try_emplace({wanted, value});
    if (is_new) {
      known->second = top_.names.fresh(wanted);
      top_.declarations += wrapped(fmt::format("const {} = {}", known->second, value), "");
    }
    return known->second;
  }

  void declare_constants() {
    std::vector<std::pair<Expr, std::string>> sizes;
    for (const auto& [size, value] : program_.named_sizes)
      sizes.emplace_back(size, constant(size.name(), std::to_string(value)));
    for (int id = 0; id < std::ssize(program_.arrays); ++id) {
      const Array& array = program_.arrays[id];
      if (array.role == Role::Constant && is_touched(id))
        array_names_[id] = constant(array.name, fmt::format("{}({})", name_of(array.type), array.literal));
    }
    names_ = top_.names;
    for (const auto& [size, name] : sizes) names_.alias(size, name);
  }

  // Whether the first of the steps that uses the array defines all of it.
  bool is_defined_first(const Steps& steps, int array) const {
    const auto first = std::ranges::find_if(steps, [&](const Step& step) { return step.touches(array); });
    if (first == steps.end() || !first->writes(array) || first->kind == Step::Kind::Repeat) return false;
    return first->kind == Step::Kind::Scan ||
           (!first->reads(array) && covers_array(program_, first->assignment));
  }

  bool is_result(int array) const {
    return program_.arrays[array].role == Role::Memory && is_defined_first(steps_, array);
  }

  std::string signature() {
    for (const Parameter& parameter : program_.parameters) {
      const std::string& text = parameter.array >= 0 ? name(parameter.array) : names_.bind(parameter.size);
      const CVariable* variable = parameter.variable >= 0 ? &file_.variables[parameter.variable] : nullptr;
      if (variable != nullptr || parameter.array >= 0)
        function_.arguments.push_back({text, variable, parameter.array < 0});
    }
    const auto is_in_a_shape = [&](Expr size) {
      return std::ranges::any_of(program_.parameters, [&](const Parameter& each) {
        return each.array >= 0 && !is_result(each.array) &&
               std::ranges::count(program_.arrays[each.array].shape, size) > 0;
      });
    };
    Strings inputs, results;
    for (const auto& [variable, array, size] : program_.parameters) {
      if (array < 0) {
        if (!is_in_a_shape(size)) inputs.push_back(names_.of(size) + ": size");
        continue;
      }
      const bool is_written =
          std::ranges::any_of(steps_, [&](const Step& step) { return step.writes(array); });
      (is_result(array) ? results : inputs)
          .push_back(fmt::format("{}{}: {}", is_written && !is_result(array) ? "inout " : "", name(array),
                                 type_of(array)));
      defined_.insert(array);
    }
    const std::string arrow = results.empty() ? "" : fmt::format(" -> ({})", fmt::join(results, ", "));
    return wrapped(fmt::format("export def {}({}){} {{", function_.name, fmt::join(inputs, ", "), arrow), "");
  }

  std::string leading_comment() const {
    const auto is_above = [&](const CComment& each) { return each.last_line + 1 == source_.first_line; };
    const auto found = std::ranges::find_if(file_.comments, is_above);
    return found != file_.comments.end() ? comment_lines(found->text, "") : "";
  }

  void print_requirements() {
    Strings conditions;
    for (const Expr slack : program_.requirements) {
      Expr lower = std::max<int64_t>(0, -slack.constant_term());
      for (const sym::Term& term : slack.terms())
        lower = term.coefficient < 0 ? lower - expr_of(term) : lower;
      conditions.push_back(fmt::format("{} >= {}", names_.text_of(slack + lower), names_.text_of(lower)));
    }
    if (!conditions.empty()) body_ += wrapped(fmt::format("require {}", fmt::join(conditions, ", ")), "  ");
  }

  // A comment goes with the first assignment that is on its line or below it.
  void print_comments(const Assignment& assignment, const std::string& indent) {
    const auto is_elsewhere = [&](const CComment& comment) {
      const auto next = lines_.lower_bound(comment.line);
      return next == lines_.end() || !assignment.lines.contains(*next);
    };
    const auto own = std::ranges::stable_partition(comments_, is_elsewhere);
    for (const CComment& comment : own) body_ += comment_lines(comment.text, indent);
    comments_.erase(own.begin(), own.end());
  }

  // Beside a typed target, a number needs no cast.
  std::string text_of(Value value, bool has_type) {
    return has_type && value.op() == Op::Constant && value.type() != Type::U64 ? literal_of(value)
                                                                               : values_.print(value);
  }

  void print_assignment(const Assignment& written, const std::string& indent) {
    const Assignment assignment = as_update(written);
    const int array = assignment.array();
    const bool is_scanned = scanned_.contains(array);
    const bool is_new = defined_.insert(array).second;
    const std::span<const Value> cell = assignment.target.subscripts();
    const std::string& target = name(array);
    print_comments(assignment, indent);
    const bool is_whole = !is_scanned && covers_array(program_, written);
    const Value value = is_scanned ? written.value : assignment.value;
    if (is_whole && assignment.combine == Combine::None && value.is_constant() && !cell.empty()) {
      body_ += fmt::format("{}{}{} = {}\n", indent, target, is_new ? ": " + type_of(array) : "",
                           text_of(value, true));
      return;
    }
    const bool is_copy = is_whole && assignment.combine == Combine::None && value.op() == Op::Read &&
                         std::ranges::equal(value.subscripts(), cell) &&
                         program_.arrays[value.id()].shape == program_.arrays[array].shape;
    if (is_copy) {
      body_ += fmt::format("{}{} = {}\n", indent, target, name(value.id()));
      return;
    }

    Values operands = {value, assignment.condition};
    std::copy_if(cell.begin(), cell.end(), std::back_inserter(operands), std::mem_fn(&Value::has_reads));
    // Every array that the statement reads gets its name before an index could take it.
    for (const Value read : assignment.reads()) name(read.id());
    std::map<Value, std::string> ranged;
    for (Loop loop : assignment.loops) {
      const auto axis = std::ranges::find(cell, index(loop.index)) - cell.begin();
      if (is_whole) loop.end = index(program_.arrays[array].shape[axis]);
      const bool is_bare =
          axis == std::ssize(cell) ||
          is_range_implied(program_, loop, operands, is_new ? Value() : assignment.target, scanned_);
      ranged[index(loop.index)] = is_bare ? names_.bind(loop.index) : values_.print_range(loop);
    }
    Strings subscripts;
    for (const Value subscript : cell) {
      auto first = ranged.extract(subscript);
      subscripts.push_back(first ? first.mapped() : values_.print_subscript(subscript));
    }
    constexpr std::string_view kSigns[] = {"=", "+=", "-=", "*=", "max=", "min="};
    const bool is_typed = is_new && (is_scanned || !value.has_reads());
    std::string line = target + (cell.empty() ? "" : fmt::format("[{}]", fmt::join(subscripts, ", ")));
    if (is_typed) line += fmt::format(": {}", name_of(program_.arrays[array].type));
    line += fmt::format(" {} {}", is_scanned ? "=" : kSigns[static_cast<int>(assignment.combine)],
                        text_of(value, true));
    if (!assignment.condition.is(1)) line += " if " + values_.print(assignment.condition);
    for (const Loop& loop : assignment.loops) names_.unbind(loop.index);
    body_ += wrapped(line, indent);
  }

  // Zeros, for the locals whose first use in the step does not define them.
  void declare_locals(const Steps& steps, size_t at, const std::string& indent) {
    const Step& step = steps[at];
    for (int array = 0; array < std::ssize(program_.arrays); ++array) {
      if (program_.arrays[array].role != Role::Local || defined_.contains(array) || !step.touches(array))
        continue;
      const auto is_used = [&](const Step& other) { return other.touches(array); };
      const bool is_used_later = std::ranges::any_of(std::span(steps).subspan(at + 1), is_used);
      if (is_defined_first({step}, array) || (!is_used_later && lives_one_round(step, array))) continue;
      body_ += fmt::format("{}{}: {} = {}\n", indent, name(array), type_of(array),
                           literal_of(tensor::integer(program_.arrays[array].type, 0)));
      defined_.insert(array);
    }
  }

  bool lives_one_round(const Step& step, int array) const {
    if (step.kind != Step::Kind::Repeat) return false;
    if (is_defined_first(step.body, array)) return true;
    const auto is_used = [&](const Step& inner) { return inner.touches(array); };
    return std::ranges::count_if(step.body, is_used) == 1 &&
           lives_one_round(*std::ranges::find_if(step.body, is_used), array);
  }

  void print_block(Step step, const std::string& indent) {
    const bool is_scan = step.kind == Step::Kind::Scan;
    Loop& first = step.axes[0];
    // A repeat counts upward.
    if (!is_scan && first.reverse) {
      const Value last = apply(Op::Sub, {apply(Op::Add, {first.begin, first.end}), index(1)});
      const std::map<Expr, Value> mirrored = {{first.index, apply(Op::Sub, {last, index(first.index)})}};
      for (Step& inner : step.body) inner.transform([&](Value part) { return substitute(part, mirrored); });
    }
    for (int array = 0; array < std::ssize(program_.arrays); ++array) {
      if (step.touches(array)) name(array);
      if (is_scan && step.writes(array)) scanned_.insert(array);
    }
    Strings axes;
    for (const Loop& axis : step.axes)
      axes.push_back((is_scan && axis.reverse ? "reverse " : "") + values_.print_range(axis));
    body_ += fmt::format("{}{} {} {{\n", indent, is_scan ? "scan" : "repeat", fmt::join(axes, ", "));
    print_steps(step.body, indent + "  ");
    body_ += indent + "}\n";
    for (const Loop& axis : step.axes) names_.unbind(axis.index);
    scanned_.clear();
  }

  void print_steps(const Steps& steps, const std::string& indent) {
    for (size_t at = 0; at < steps.size(); ++at) {
      if (scanned_.empty()) declare_locals(steps, at, indent);
      if (steps[at].kind == Step::Kind::Assign) {
        print_assignment(steps[at].assignment, indent);
      } else {
        print_block(steps[at], indent);
      }
    }
  }

  const Program& program_;
  const CFile& file_;
  LiftedFunction& function_;
  const CFunction& source_;
  TopLevel& top_;
  Steps steps_;
  tensor::Names names_;
  Strings array_names_;
  tensor::ValuePrinter values_;
  std::set<int> defined_, scanned_;  // arrays
  std::set<int> lines_;              // of all assignments
  std::vector<CComment> comments_;   // still to be printed
  std::string body_;
};

}  // namespace

std::string print(const Program& program, Steps steps, const CFile& file, LiftedFunction& function,
                  TopLevel& top) {
  return Printer(program, file, function, top).print(std::move(steps));
}

}  // namespace tdslc::lift
