#include "compiler/check/einsum.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"
#include "compiler/check/operators.h"
#include "compiler/check/reductions.h"

namespace tdslc::check {
namespace {

// A letter, or for an axis under `...` minus its place from the right. So those sort first, and in order.
using Label = int;
constexpr char kEllipsis = '.';

// Each term is letters, with at most one kEllipsis.
struct Notation {
  std::vector<std::string> inputs = {""};
  std::optional<std::string> output;
};

Notation parse_notation(std::string_view text, const Location& location) {
  Notation notation;
  while (!text.empty()) {
    std::string& term = notation.output ? *notation.output : notation.inputs.back();
    const char next = text[0];
    size_t taken = 1;
    if ((next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z')) {
      term += next;
    } else if (text.starts_with("...") && term.find(kEllipsis) == std::string::npos) {
      term += kEllipsis;
      taken = 3;
    } else if (text.starts_with("->") && !notation.output) {
      notation.output = "";
      taken = 2;
    } else if (next == ',' && !notation.output) {
      notation.inputs.emplace_back();
    } else if (next != ' ') {
      fail(location, say("einsum's notation cannot go on with \"{}\"", text),
           "it has a letter an axis, at most one '...' a term, ',' between operands, and '->' before the "
           "result");
    }
    text.remove_prefix(taken);
  }
  return notation;
}

std::vector<Label> labels_of(std::string_view term, int under_ellipsis) {
  std::vector<Label> labels;
  for (const char each : term) {
    if (each != kEllipsis) labels.push_back(each);
    for (int place = under_ellipsis; each == kEllipsis && place > 0; --place) labels.push_back(-place);
  }
  return labels;
}

std::string label_words(Label label) {
  return label > 0 ? say("the label '{}'", std::string(1, static_cast<char>(label))) : "an axis under '...'";
}

class Einsum {
 public:
  Einsum(Context& context, const Location& location) : context_(context), location_(location) {}

  void add_operand(const Operand& operand, std::string term) {
    const Location& place = operand.source->location;
    const size_t rank = operand.shape.size();
    const bool has_ellipsis = term.find(kEllipsis) != std::string::npos;
    const size_t letters = term.size() - static_cast<size_t>(has_ellipsis);
    if (has_ellipsis ? letters > rank : letters != rank) {
      fail(place, say("'{}' has {}, but its term in the notation has {}", *operand.source,
                      counted(rank, "axis", "axes"), counted(letters, "label")));
    }
    under_ellipsis_ = std::max(under_ellipsis_, static_cast<int>(rank - letters));
    const std::vector<Label> labels = labels_of(term, static_cast<int>(rank - letters));
    for (size_t axis = 0; axis < rank; ++axis) add_axis(labels[axis], operand.shape[axis], place);
    operands_.emplace_back(operand, labels);
  }

  Operand define(const std::optional<std::string>& written_output) {
    const std::vector<Label> output = written_output ? checked_output(*written_output) : implicit_output();
    tensor::Definition definition{.origin = context_.builder.origin};
    Shape shape;
    for (const Label label : output) {
      definition.indices.push_back(axes_.at(label).index);
      shape.push_back(axes_.at(label).extent);
      context_.ranges.push_back(axes_.at(label).range());
    }
    std::vector<tensor::Range> summed;
    for (const Label label : order_) {
      if (std::ranges::find(output, label) == output.end()) summed.push_back(axes_.at(label).range());
    }
    Operand value = product();
    if (!summed.empty()) value = sum_over(context_, summed, value, location_);
    definition.value = typed(context_, value, location_).value;
    definition.tensor = context_.builder.add_tensor(
        {"einsum", definition.value.type(), shape, tensor::Storage::Free, false}, location_);
    Operand result = context_.builder.whole(definition.tensor);
    result.is_temporary = true;
    context_.builder.emit(std::move(definition));
    return result;
  }

 private:
  struct Axis {
    sym::Expr index, extent;
    int uses = 0;

    tensor::Range range() const { return {index, tensor::index(0), tensor::index(extent)}; }
  };

  void add_axis(Label label, sym::Expr extent, const Location& place) {
    if (!axes_.contains(label)) {
      axes_[label] = {
          sym::Expr::new_index(label > 0 ? std::string(1, static_cast<char>(label)) : say("batch{}", -label)),
          extent};
      order_.push_back(label);
    }
    Axis& axis = axes_[label];
    ++axis.uses;
    if (label < 0 && axis.extent == 1) axis.extent = extent;
    if ((label < 0 && extent == 1) || context_.builder.facts.proves_equal(axis.extent, extent)) return;
    fail(place, say("{} has the extent {} here, but {} before", label_words(label), extent, axis.extent),
         "only an axis under '...' whose extent is the literal 1 is broadcast");
  }

  std::vector<Label> implicit_output() const {
    std::vector<Label> output;
    for (const auto& [label, axis] : axes_) {
      if (label < 0 || axis.uses == 1) output.push_back(label);
    }
    return output;
  }

  std::vector<Label> checked_output(const std::string& term) const {
    if (under_ellipsis_ > 0 && term.find(kEllipsis) == std::string::npos) {
      fail(location_, "the operands have axes under '...', but the result has no '...'",
           "to sum over axes, give them letters");
    }
    std::vector<Label> output = labels_of(term, under_ellipsis_);
    for (const Label label : output) {
      if (!axes_.contains(label))
        fail(location_, say("{} is in the result, but in no operand", label_words(label)));
      if (std::ranges::count(output, label) > 1)
        fail(location_, say("{} is twice in the result", label_words(label)));
    }
    return output;
  }

  Operand product() {
    std::vector<Operand> factors;
    for (const auto& [operand, labels] : operands_) {
      std::vector<sym::Expr> subscripts;
      for (size_t axis = 0; axis < labels.size(); ++axis) {
        const bool is_broadcast = labels[axis] < 0 && operand.shape[axis] == 1;
        subscripts.push_back(is_broadcast ? sym::Expr(0) : axes_.at(labels[axis]).index);
      }
      factors.push_back(operand.is_scalar()
                            ? operand
                            : Operand{.value = context_.builder.function.read(operand.tensor, subscripts),
                                      .is_untyped = operand.is_untyped,
                                      .source = operand.source});
    }
    const Typing typing = arithmetic_type(factors, location_);
    Operand result = factors[0];
    for (const Operand& factor : std::span(factors).subspan(1)) {
      result = apply_in(context_, Op::Mul, typing, std::array{result, factor}, location_);
    }
    return result;
  }

  Context& context_;
  const Location& location_;
  std::vector<std::pair<Operand, std::vector<Label>>> operands_;
  std::map<Label, Axis> axes_;
  std::vector<Label> order_;  // of first use
  int under_ellipsis_ = 0;
};

}  // namespace

Operand evaluate_einsum(Context& context, const Expression& call) {
  const std::span<const Expression> arguments = std::span(call.operands).subspan(1);
  const Object first = arguments.empty() ? Object() : evaluate(context, arguments[0]);
  const auto* text = std::get_if<Text>(&first);
  if (text == nullptr)
    fail(call.location, "einsum takes its notation first, as a string", "write einsum(\"ik,kj->ij\", a, b)");
  const Notation notation = parse_notation(text->text, arguments[0].location);
  if (notation.inputs.size() != arguments.size() - 1) {
    fail(call.location,
         say("the notation has {}, but einsum is given {}", counted(notation.inputs.size(), "term"),
             counted(arguments.size() - 1, "operand")));
  }
  Einsum einsum(context, call.location);
  for (size_t k = 0; k < notation.inputs.size(); ++k) {
    Operand operand = evaluate_operand(context, arguments[k + 1]);
    if (!operand.is_scalar() && operand.tensor < 0) {
      // An untyped literal stays untyped, as a table.
      operand.tensor = operand.is_untyped && is_constant_tensor(operand)
                           ? context.builder.table(operand.value, operand.shape, "table")
                           : context.builder.materialize(operand, "operand", call.location).tensor;
    }
    einsum.add_operand(operand, notation.inputs[k]);
  }
  return einsum.define(notation.output);
}

}  // namespace tdslc::check
