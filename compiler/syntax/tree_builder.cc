#include "compiler/syntax/tree_builder.h"

#include <algorithm>
#include <string>
#include <utility>

namespace tdslc::syntax {
namespace {

using Parser = grammar::TdslParser;
using Kind = Expression::Kind;

Operator binary_operator(std::string_view text) {
  auto op = Operator::Or;
  while (spelling_of(op) != text) op = static_cast<Operator>(static_cast<int>(op) + 1);
  return op;
}

// The first operator of the same precedence.
Operator level_of(Operator op) {
  if (op >= Operator::Less && op <= Operator::NotEqual) return Operator::Less;
  if (op == Operator::ShiftRight) return Operator::ShiftLeft;
  if (op == Operator::Subtract) return Operator::Add;
  return op >= Operator::Multiply && op <= Operator::Modulo ? Operator::Multiply : op;
}

class TreeBuilder {
 public:
  TreeBuilder(const Tokens& all, std::span<const Token> tokens, Diagnostics& diagnostics)
      : all_(all), tokens_(tokens), diagnostics_(diagnostics) {}

  void add(Parser::ItemContext& item, File& file) {
    try {
      if (auto* whole = item.importModule()) file.imports.push_back({path(*whole->path())});
      if (auto* names = item.importNames()) file.imports.push_back(import(*names));
      if (auto* each = item.constant()) file.definitions.push_back(constant(*each));
      if (auto* each = item.reducer()) file.definitions.push_back(reducer(*each));
      if (auto* each = item.function()) file.definitions.push_back(function(*each));
    } catch (const Diagnostic& too_deep) {
      diagnostics_.add(too_deep);
      depth_ = 0;
    }
  }

 private:
  // Counts one level of nesting while it lives.
  class Level {
   public:
    Level(TreeBuilder& builder, antlr4::ParserRuleContext& node) : builder_(builder) {
      builder_.deepen(builder_.span(node));
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --builder_.depth_; }

   private:
    TreeBuilder& builder_;
  };

  void deepen(const Location& location) {
    if (++depth_ > kMostNesting) throw nested_too_deep(location);
  }

  const Token& token(const antlr4::Token* parsed) const { return tokens_[parsed->getTokenIndex()]; }

  Location span(const antlr4::Token* first, const antlr4::Token* last) const {
    Location location = all_.location_of(token(first));
    const Token& end = token(last);
    if (end.line == location.line) location.length = end.column + end.length - location.column;
    return location;
  }
  Location span(antlr4::ParserRuleContext& node) const { return span(node.start, node.stop); }

  // The tokens from `first` up to `end`, with one space wherever the source has a gap.
  std::string text_of(size_t first, size_t end) const {
    std::string text;
    for (size_t at = first; at < end; ++at) {
      const std::string_view word = tokens_[at].text;
      if (at > first && tokens_[at - 1].text.data() + tokens_[at - 1].text.size() != word.data()) text += ' ';
      text += word;
    }
    return text;
  }

  void error(Location location, std::string message, std::string help = "") {
    diagnostics_.add({Severity::Error, std::move(location), std::move(message), std::move(help)});
  }

  Name name(antlr4::ParserRuleContext* node) const {
    return {std::string(token(node->start).text), all_.location_of(token(node->start))};
  }
  Expression name_expression(antlr4::ParserRuleContext* node) const {
    return {Kind::Name, all_.location_of(token(node->start)), std::string(token(node->start).text)};
  }

  // Items

  Name path(Parser::PathContext& node) const {
    Name whole{"", span(node)};
    for (auto* part : node.parts) whole.text += (whole.text.empty() ? "" : ".") + name(part).text;
    return whole;
  }

  Import import(Parser::ImportNamesContext& node) const {
    Import result;
    result.is_header = node.header != nullptr;
    result.module = result.is_header ? Name{unquoted(token(node.header)), span(node.header, node.header)}
                                     : path(*node.path());
    for (auto* each : node.names) result.names.push_back(name(each));
    return result;
  }

  static std::string unquoted(const Token& string) {
    return std::string(string.text.substr(1, string.text.size() - 2));
  }

  Definition constant(Parser::ConstantContext& node) {
    Definition result{Definition::Kind::Constant, name(node.name())};
    result.value = expression(node.expression());
    return result;
  }

  Definition reducer(Parser::ReducerContext& node) {
    Definition result{Definition::Kind::Reducer, name(node.name())};
    result.parameters = parameters(*node.parameters());
    result.identity = expression(node.identity);
    formula(*node.formula(), result);
    return result;
  }

  Definition function(Parser::FunctionContext& node) {
    Definition result{Definition::Kind::TensorFunction, name(node.name()), node.exported != nullptr};
    result.comment = comment_above(token(node.start).line);
    result.attributes = attributes(node.attributes);
    if (node.derived != nullptr) {
      result.kind = Definition::Kind::Derived;
      result.value = expression(node.derived);
      return result;
    }
    result.parameters = parameters(*node.parameters());
    if (auto* body = node.formula()) {
      result.kind = Definition::Kind::ScalarFunction;
      formula(*body, result);
      return result;
    }
    if (auto* results = node.results()) {
      for (auto* each : results->list)
        result.results.push_back({name(each->name()), false, type(each->type())});
    }
    result.body = block(*node.block());
    return result;
  }

  std::string comment_above(int line) const {
    const auto end = std::ranges::partition_point(
        all_.comments, [&](const Comment& comment) { return comment.location.line < line; });
    auto begin = end;
    while (begin != all_.comments.begin() && begin[-1].is_alone && begin[-1].location.line == line - 1) {
      --begin;
      --line;
    }
    std::string text;
    for (auto each = begin; each != end; ++each) {
      if (each != begin) text += '\n';
      text += each->text.substr(each->text.starts_with("# ") ? 2 : 1);
    }
    return text;
  }

  std::vector<Attribute> attributes(const std::vector<Parser::AttributeContext*>& nodes) {
    std::vector<Attribute> list;
    list.reserve(nodes.size());
    for (auto* node : nodes) list.push_back({name(node->name()), optional(node->expression())});
    return list;
  }

  std::vector<Parameter> parameters(Parser::ParametersContext& node) {
    std::vector<Parameter> list;
    list.reserve(node.list.size());
    for (auto* each : node.list) {
      list.push_back(
          {name(each->name()), each->inout != nullptr, type(each->type()), optional(each->expression())});
    }
    return list;
  }

  std::optional<TypeSyntax> type(Parser::TypeContext* node) {
    if (node == nullptr) return std::nullopt;
    TypeSyntax result{name(node)};
    if (node->shape != nullptr) append_entries(node->shape->list, result.shape.emplace());
    return result;
  }

  void formula(Parser::FormulaContext& node, Definition& into) {
    for (auto* binding : node.bindings) {
      Statement local{Statement::Kind::Assignment, span(*binding),
                      text_of(binding->start->getTokenIndex(), binding->stop->getTokenIndex() + 1)};
      local.targets.push_back(name_expression(binding->name()));
      local.type = type(binding->type());
      local.values.push_back(expression(binding->expression()));
      into.body.push_back(std::move(local));
    }
    into.value = expression(node.expression());
  }

  // Statements

  std::vector<Statement> block(Parser::BlockContext& node) {
    std::vector<Statement> list;
    list.reserve(node.statements.size());
    for (auto* each : node.statements) list.push_back(statement(*each));
    return list;
  }

  Statement statement(Parser::StatementContext& node) {
    Statement result;
    result.attributes = attributes(node.attributes);
    auto& proper = static_cast<antlr4::ParserRuleContext&>(*node.children.back());
    Parser::BlockContext* body = nullptr;
    if (auto* assigned = node.assignment()) {
      assignment(*assigned, result);
    } else if (auto* call = node.call()) {
      result.kind = Statement::Kind::Call;
      result.values.push_back(call_statement(*call));
    } else if (auto* require = node.require()) {
      result.kind = Statement::Kind::Require;
      for (auto* each : require->conditions) result.values.push_back(expression(each));
    } else if (auto* scan = node.scan()) {
      result.kind = Statement::Kind::Scan;
      for (auto* axis : scan->axes) {
        result.axes.push_back(
            {ranged(name_expression(axis->name()), axis->range()), axis->reverse != nullptr});
      }
      body = scan->block();
    } else {
      auto* repeat = node.repeat();
      result.kind = Statement::Kind::Repeat;
      result.axes.push_back({ranged(name_expression(repeat->name()), repeat->range())});
      result.condition = optional(repeat->condition);
      body = repeat->block();
    }
    const size_t end = body != nullptr ? body->start->getTokenIndex() : proper.stop->getTokenIndex() + 1;
    result.text = text_of(proper.start->getTokenIndex(), end);
    result.location = body != nullptr ? span(proper.start, proper.start) : span(proper);
    if (body != nullptr) {
      const Level level(*this, proper);
      result.body = block(*body);
    }
    return result;
  }

  void assignment(Parser::AssignmentContext& node, Statement& into) {
    for (auto* target : node.targets) {
      Expression written = name_expression(target->name());
      if (auto* brackets = target->brackets()) {
        written = wrapped(Kind::Subscript, span(*target), std::move(written));
        append_entries(brackets->list, written.operands);
      }
      into.targets.push_back(std::move(written));
    }
    into.type = type(node.type());
    const std::string_view op = token(node.combiner != nullptr ? node.combiner : node.op).text;
    if (op == "+=") into.combine = Statement::Combine::Add;
    if (op == "-=") into.combine = Statement::Combine::Subtract;
    if (op == "*=") into.combine = Statement::Combine::Multiply;
    if (op == "max") into.combine = Statement::Combine::Max;
    if (op == "min") into.combine = Statement::Combine::Min;
    if (op != "=" && into.combine == Statement::Combine::None) {
      error(span(node.combiner, node.combiner), "expected '=' or an update, found '" + std::string(op) + "'",
            "a name is defined by assigning to it; the updates are += -= *= max= min=");
    }
    into.values.push_back(expression(node.value));
    into.condition = optional(node.condition);
  }

  Expression call_statement(Parser::CallContext& node) {
    const std::vector<Parser::NameContext*>& parts = node.path()->parts;
    Expression callee = name_expression(parts[0]);
    if (parts.size() > kMostNesting) throw nested_too_deep(span(node));
    for (auto* part : std::span(parts).subspan(1)) {
      callee = wrapped(Kind::Member, span(node.start, part->stop), std::move(callee));
      callee.text = name(part).text;
    }
    return call(std::move(callee), *node.arguments(), span(node));
  }

  // Expressions

  static Expression wrapped(Kind kind, Location location, Expression operand) {
    Expression result{kind, std::move(location)};
    result.operands.push_back(std::move(operand));
    return result;
  }

  std::optional<Expression> optional(Parser::ExpressionContext* node) {
    if (node == nullptr) return std::nullopt;
    return expression(node);
  }

  Expression expression(Parser::ExpressionContext* node) {
    if (node->first != nullptr)
      return node->fallback == nullptr ? operand(*node->first) : with_default(*node);
    const std::string_view op = token(node->op).text;
    if (node->left != nullptr && node->middle == nullptr && op != "**") return chain(*node);

    const Level level(*this, *node);
    if (node->middle != nullptr) {
      Expression result = wrapped(Kind::Conditional, span(*node), expression(node->left));
      result.operands.push_back(expression(node->middle));
      result.operands.push_back(expression(node->right));
      return result;
    }
    Expression result{node->left != nullptr ? Kind::Binary : Kind::Unary, span(*node)};
    if (node->left != nullptr) result.operands.push_back(beside_operator(node->left));
    result.operands.push_back(beside_operator(node->right));
    result.operators.push_back(
        {op == "-" ? Operator::Negate : binary_operator(op), span(node->op, node->op)});
    return result;
  }

  // A run of operators of one precedence leans left, and may be far deeper than the stack.
  Expression chain(Parser::ExpressionContext& node) {
    const Operator level = level_of(binary_operator(token(node.op).text));
    std::vector<Parser::ExpressionContext*> links = {&node};
    for (auto* left = node.left; left->left != nullptr && left->middle == nullptr; left = left->left) {
      if (level_of(binary_operator(token(left->op).text)) != level) break;
      links.push_back(left);
    }
    std::ranges::reverse(links);
    Expression result = wrapped(Kind::Binary, span(node), beside_operator(links[0]->left));
    if (level == Operator::Less) result.kind = Kind::Comparison;
    if (level == Operator::And || level == Operator::Or) result.kind = Kind::Logical;
    for (auto* link : links) {
      result.operators.push_back({binary_operator(token(link->op).text), span(link->op, link->op)});
      result.operands.push_back(beside_operator(link->right));
    }
    return result;
  }

  Expression beside_operator(Parser::ExpressionContext* node) {
    if (node->fallback != nullptr) {
      const std::string text = text_of(node->start->getTokenIndex(), node->stop->getTokenIndex() + 1);
      error(span(*node), "'?\?' has no precedence, so beside another operator it needs parentheses",
            "write (" + text + ")");
    }
    return expression(node);
  }

  Expression with_default(Parser::ExpressionContext& node) {
    Expression result = wrapped(Kind::Default, span(node), operand(*node.first));
    Expression fallback = operand(*node.fallback);
    if (node.minus != nullptr) {
      fallback = wrapped(Kind::Unary, span(node.minus, node.stop), std::move(fallback));
      fallback.operators.push_back({Operator::Negate, span(node.minus, node.minus)});
    }
    result.operands.push_back(std::move(fallback));
    return result;
  }

  Expression operand(Parser::OperandContext& node) {
    Expression result = primary(node);
    const int depth = depth_;
    for (auto* suffix : node.suffixes) {
      const Location location = span(node.start, suffix->stop);
      // A reduction's indices and term are one level.
      if (!result.is(Kind::Subscript) || suffix->arguments() == nullptr) deepen(location);
      if (auto* brackets = suffix->brackets()) {
        result = wrapped(Kind::Subscript, location, std::move(result));
        append_entries(brackets->list, result.operands);
      } else if (auto* arguments = suffix->arguments()) {
        result = result.is(Kind::Subscript) ? reduction(std::move(result), *arguments, location)
                                            : call(std::move(result), *arguments, location);
      } else {
        result = wrapped(Kind::Member, location, std::move(result));
        result.text = name(suffix->name()).text;
      }
    }
    depth_ = depth;
    return result;
  }

  Expression primary(Parser::OperandContext& node) {
    if (node.literal != nullptr) {
      const Token& literal = token(node.literal);
      Expression result{Kind::Bool, all_.location_of(literal), std::string(literal.text)};
      if (literal.type == Parser::NUMBER) result.kind = Kind::Number;
      if (literal.type == Parser::ELEMENT_TYPE) result.kind = Kind::ElementType;
      if (literal.type == Parser::STRING) result = {Kind::String, result.location, unquoted(literal)};
      return result;
    }
    if (auto* plain = node.name()) return name_expression(plain);
    const Level level(*this, node);
    if (auto* brackets = node.brackets()) {
      Expression result{Kind::List, span(*brackets)};
      append_entries(brackets->list, result.operands);
      return result;
    }
    auto* group = node.group();
    Expression result{Kind::Group, span(*group)};
    append_entries(group->list, result.operands);
    const Expression& first = result.operands[0];
    const bool is_group = result.operands.size() > 1 || group->comma != nullptr || first.is(Kind::Splice) ||
                          first.is(Kind::Ranged) || first.is(Kind::Slice);
    return is_group ? std::move(result) : std::move(result.operands[0]);
  }

  Expression call(Expression callee, Parser::ArgumentsContext& arguments, Location location) {
    Expression result = wrapped(Kind::Call, std::move(location), std::move(callee));
    for (auto* each : arguments.list) {
      Expression argument = expression(each->expression());
      if (each->splice != nullptr) argument = wrapped(Kind::Splice, span(*each), std::move(argument));
      if (auto* label = each->name()) {
        argument = wrapped(Kind::Named, span(*label), std::move(argument));
        argument.text = name(label).text;
      }
      result.operands.push_back(std::move(argument));
    }
    return result;
  }

  Expression reduction(Expression head, Parser::ArgumentsContext& arguments, Location location) {
    const auto& list = arguments.list;
    if (head.operands.size() == 1)
      error(head.location, "a reduction names at least one index", "write sum[k](...)");
    if (list.size() != 1 || list[0]->splice != nullptr || list[0]->name() != nullptr) {
      error(span(arguments), "a reduction takes one operand", "write sum[k](...); a product needs '*'");
      return head;
    }
    head.kind = Kind::Reduction;
    head.location = std::move(location);
    head.operands.push_back(expression(list[0]->expression()));
    return head;
  }

  void append_entries(const std::vector<Parser::EntryContext*>& entries, std::vector<Expression>& into) {
    for (auto* entry : entries) {
      if (entry->slice != nullptr) {
        into.push_back({Kind::Slice, span(*entry)});
      } else if (entry->splice != nullptr) {
        into.push_back(wrapped(Kind::Splice, span(*entry), expression(entry->expression())));
      } else {
        into.push_back(ranged(expression(entry->expression()), entry->range()));
      }
    }
  }

  Expression ranged(Expression index, Parser::RangeContext* range) {
    if (range == nullptr) return index;
    if (!index.is(Kind::Name)) error(index.location, "only the name of an index can be given a range");
    Expression result{Kind::Ranged, index.location, index.text};
    result.operands.push_back(expression(range->low));
    result.operands.push_back(expression(range->high));
    return result;
  }

  const Tokens& all_;
  std::span<const Token> tokens_;
  Diagnostics& diagnostics_;
  int depth_ = 0;
};

}  // namespace

Diagnostic nested_too_deep(Location location) {
  return {Severity::Error, std::move(location),
          "this is nested more than " + std::to_string(kMostNesting) + " levels deep",
          "give a part of it a name"};
}

void build_tree(Parser::FileContext& tree, const Tokens& all, std::span<const Token> tokens, File& file,
                Diagnostics& diagnostics) {
  TreeBuilder builder(all, tokens, diagnostics);
  for (auto* item : tree.item()) builder.add(*item, file);
}

}  // namespace tdslc::syntax
