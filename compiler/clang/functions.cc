// Functions as trees of plain nodes. compiler/lift/c_tree.h says what each kind of node holds.
#include <clang/AST/ExprCXX.h>
#include <clang/AST/RawCommentList.h>
#include <clang/AST/StmtCXX.h>
#include <clang/AST/TypeLoc.h>
#include <clang/Lex/Lexer.h>

#include <algorithm>
#include <deque>

#include "compiler/clang/unit.h"

namespace tdslc::reader {
namespace {

using namespace clang;

template <class Declaration>
int64_t number_in(std::deque<const Declaration*>& list, const Declaration* declaration) {
  const auto found = std::ranges::find(list, declaration);
  if (found != list.end()) return found - list.begin();
  list.push_back(declaration);
  return std::ssize(list) - 1;
}

// Without what changes no value.
const Expr* bare(const Expr* expression) {
  const auto* cast = dyn_cast<CastExpr>(expression);
  if (cast != nullptr &&
      llvm::is_contained({CK_LValueToRValue, CK_NoOp, CK_ArrayToPointerDecay}, cast->getCastKind()))
    return cast->getSubExpr();
  if (const auto* inner = dyn_cast<ParenExpr>(expression)) return inner->getSubExpr();
  if (const auto* inner = dyn_cast<FullExpr>(expression)) return inner->getSubExpr();
  if (const auto* inner = dyn_cast<MaterializeTemporaryExpr>(expression)) return inner->getSubExpr();
  if (const auto* inner = dyn_cast<CXXDefaultArgExpr>(expression)) return inner->getExpr();
  if (const auto* inner = dyn_cast<SubstNonTypeTemplateParmExpr>(expression)) return inner->getReplacement();
  return expression;
}

// The extents as they are written, which keeps the names of macros.
std::vector<const Expr*> written_extents(const TypeSourceInfo* written) {
  std::vector<const Expr*> extents;
  for (TypeLoc part = written != nullptr ? written->getTypeLoc() : TypeLoc(); part;
       part = part.getNextTypeLoc()) {
    while (const auto alias = part.getAs<TypedefTypeLoc>()) {
      if (alias.getTypedefNameDecl()->getTypeSourceInfo() == nullptr) return extents;
      part = alias.getTypedefNameDecl()->getTypeSourceInfo()->getTypeLoc();
    }
    if (const auto array = part.getAs<ArrayTypeLoc>()) extents.push_back(array.getSizeExpr());
    if (part.getAs<PointerTypeLoc>()) extents.push_back(nullptr);
  }
  return extents;
}

class TreeReport {
 public:
  explicit TreeReport(const ASTContext& unit) : unit_(unit), sources_(unit.getSourceManager()) {}

  void add_functions(const DeclContext& scope) {
    for (const Decl* declaration : scope.decls()) {
      if (!sources_.isInMainFile(sources_.getExpansionLoc(declaration->getLocation()))) continue;
      if (isa<NamespaceDecl, LinkageSpecDecl>(declaration)) add_functions(*cast<DeclContext>(declaration));
      const auto* function = dyn_cast<FunctionDecl>(declaration);
      if (function != nullptr && function->doesThisDeclarationHaveABody() && !isa<CXXMethodDecl>(function))
        number_in(functions_, function);
    }
  }

  void write(json::Object& report) {
    json::Array functions, variables, comments;
    const size_t own = functions_.size();
    // Both lists grow while they are written.
    while (functions.size() < functions_.size() || variables.size() < variables_.size()) {
      if (const size_t k = functions.size(); k < functions_.size()) {
        functions.push_back(function(*functions_[k], k < own));
      } else {
        variables.push_back(variable(*variables_[variables.size()]));
      }
    }
    if (const auto* all = unit_.Comments.getCommentsInFile(sources_.getMainFileID())) {
      for (const auto& [offset, comment] : *all) {
        comments.push_back(
            json::Object{{"line", line_of(comment->getBeginLoc())},
                         {"last_line", line_of(comment->getEndLoc())},
                         {"text", text_of(comment->getFormattedText(sources_, unit_.getDiagnostics()))}});
      }
    }
    report["functions"] = std::move(functions);
    report["variables"] = std::move(variables);
    report["comments"] = std::move(comments);
  }

 private:
  unsigned line_of(SourceLocation location) const { return sources_.getExpansionLineNumber(location); }

  std::string full_name(const NamedDecl& source) const {
    std::string name;
    PrintingPolicy policy = unit_.getPrintingPolicy();
    policy.SuppressUnwrittenScope = true;
    llvm::raw_string_ostream stream(name);
    source.printQualifiedName(stream, policy);
    return name;
  }

  json::Object function(const FunctionDecl& source, bool is_own) {
    json::Array parameters;
    for (const VarDecl* parameter : source.parameters())
      parameters.push_back(number_in(variables_, parameter));
    return json::Object{{"name", source.getNameAsString()},
                        {"full_name", full_name(source)},
                        {"at", place_of(sources_, source.getLocation())},
                        {"first_line", line_of(source.getBeginLoc())},
                        {"last_line", line_of(source.getEndLoc())},
                        {"is_own", is_own},
                        {"is_private", !source.isExternallyVisible() || source.isInlined()},
                        {"result", type(source.getReturnType())},
                        {"parameters", std::move(parameters)},
                        {"body", node(source.getBody())}};
  }

  json::Object variable(const VarDecl& source) {
    const auto* parameter = dyn_cast<ParmVarDecl>(&source);
    const Expr* initial = source.hasGlobalStorage() ? source.getAnyInitializer() : nullptr;
    return json::Object{
        {"name", source.getNameAsString()},
        {"at", place_of(sources_, source.getLocation())},
        {"type", type(parameter != nullptr ? parameter->getOriginalType() : source.getType(),
                      source.getTypeSourceInfo())},
        {"spelling", text_of(source.getType().getCanonicalType().getAsString(unit_.getPrintingPolicy()))},
        {"full_name", full_name(source)},
        {"is_global", source.hasGlobalStorage()},
        {"is_file_scope", source.isFileVarDecl()},
        {"initial", node(initial)}};
  }

  json::Object type(QualType source, const TypeSourceInfo* written = nullptr) {
    const std::vector<const Expr*> as_written = written_extents(written);
    json::Object found{{"is_reference", source->isReferenceType()}};
    source = source.getNonReferenceType();
    json::Array extents;
    found["is_pointer"] = source->isPointerType();
    if (source->isPointerType()) {
      extents.push_back(node(nullptr));
      source = source->getPointeeType();
    }
    for (; const ArrayType* array = unit_.getAsArrayType(source); source = array->getElementType()) {
      const auto* fixed = dyn_cast<ConstantArrayType>(array);
      const auto* varying = dyn_cast<VariableArrayType>(array);
      if (extents.size() < as_written.size() && as_written[extents.size()] != nullptr && fixed != nullptr) {
        extents.push_back(node(as_written[extents.size()]));
      } else if (fixed != nullptr) {
        extents.push_back(json::Object{{"kind", "number"},
                                       {"text", std::to_string(fixed->getZExtSize())},
                                       {"type", type(unit_.LongTy)}});
      } else {
        extents.push_back(node(varying != nullptr ? varying->getSizeExpr() : nullptr));
      }
    }
    if (const auto* listed = source->getAs<EnumType>()) source = listed->getDecl()->getIntegerType();
    found["element"] = source.isNull() || source.isVolatileQualified() ? "" : element_of(unit_, source);
    found["is_const"] = !source.isNull() && source.isConstQualified();
    found["is_void"] = !source.isNull() && source->isVoidType();
    found["extents"] = std::move(extents);
    return found;
  }

  // The name of the macro of the user's that is exactly this expression.
  std::string macro_name(const Expr& source) const {
    SourceLocation first = source.getBeginLoc(), last = source.getEndLoc();
    while (sources_.isMacroArgExpansion(first)) first = sources_.getImmediateSpellingLoc(first);
    while (sources_.isMacroArgExpansion(last)) last = sources_.getImmediateSpellingLoc(last);
    if (!first.isMacroID() || !last.isMacroID() || sources_.isInSystemMacro(first)) return "";
    const auto length = static_cast<int>(
        Lexer::MeasureTokenLength(sources_.getSpellingLoc(last), sources_, unit_.getLangOpts()));
    const CharSourceRange use = sources_.getImmediateExpansionRange(first);
    const bool is_whole = use.getBegin() == use.getEnd() &&
                          sources_.isAtStartOfImmediateMacroExpansion(first) &&
                          sources_.getImmediateExpansionRange(last).getBegin() == use.getBegin() &&
                          sources_.isAtEndOfImmediateMacroExpansion(last.getLocWithOffset(length));
    return is_whole ? Lexer::getImmediateMacroName(first, sources_, unit_.getLangOpts()).str() : "";
  }

  // Literals, named constants, `sizeof` and calls such as `numeric_limits<float>::max()`.
  std::optional<json::Object> constant(const Expr& source) {
    // A name stands for its value before any conversion.
    if (isa<ImplicitCastExpr>(source)) return std::nullopt;
    std::string name = macro_name(source);
    const auto* reference = dyn_cast<DeclRefExpr>(&source);
    const Expr* value = &source;
    if (reference != nullptr) {
      const auto* variable = dyn_cast<VarDecl>(reference->getDecl());
      if (variable != nullptr && (!variable->hasGlobalStorage() || !variable->getType().isConstQualified()))
        return std::nullopt;
      if (variable != nullptr) value = variable->getAnyInitializer();
      if (!sources_.isInSystemHeader(reference->getDecl()->getLocation()))
        name = reference->getDecl()->getNameAsString();
    } else if (name.empty() &&
               !isa<IntegerLiteral, FloatingLiteral, CharacterLiteral, CXXBoolLiteralExpr, CallExpr,
                    UnaryExprOrTypeTraitExpr, ImplicitValueInitExpr, CXXScalarValueInitExpr>(source) &&
               !sources_.isInSystemMacro(source.getBeginLoc())) {
      return std::nullopt;
    }
    Expr::EvalResult result;
    if (value == nullptr || !value->EvaluateAsRValue(result, unit_) || result.HasSideEffects)
      return std::nullopt;
    const std::optional<std::string> text = number_of(result.Val);
    if (!text) return std::nullopt;
    return json::Object{{"kind", "number"}, {"text", *text}, {"name", name}};
  }

  json::Object of_kind(const char* kind, const std::string& text, llvm::ArrayRef<const Stmt*> children) {
    json::Array nodes;
    for (const Stmt* child : children) nodes.push_back(node(child));
    return json::Object{{"kind", kind}, {"text", text}, {"children", std::move(nodes)}};
  }

  json::Object call(const CallExpr& source) {
    const FunctionDecl* callee = source.getDirectCallee();
    if (callee == nullptr || isa<CXXMethodDecl>(callee) || isa<CXXOperatorCallExpr>(source))
      return of_kind("other", "a call through an object or a pointer", {});
    const std::vector<const Stmt*> arguments(source.arg_begin(), source.arg_end());
    json::Object found = of_kind("call", callee->getNameAsString(), arguments);
    const FunctionDecl* definition = callee->getDefinition();
    if (definition != nullptr && !sources_.isInSystemHeader(definition->getLocation())) {
      found["id"] = number_in(functions_, definition);
    } else if (callee->getBuiltinID() != 0 || sources_.isInSystemHeader(callee->getLocation())) {
      found["kind"] = "library call";
    }
    return found;
  }

  json::Object expression(const Expr& source) {
    if (std::optional<json::Object> number = constant(source)) return std::move(*number);
    if (const Expr* inner = bare(&source); inner != &source) return node(inner);
    if (const auto* it = dyn_cast<DeclRefExpr>(&source); it != nullptr && isa<VarDecl>(it->getDecl()))
      return json::Object{{"kind", "variable"}, {"id", number_in(variables_, cast<VarDecl>(it->getDecl()))}};
    if (const auto* it = dyn_cast<ArraySubscriptExpr>(&source))
      return of_kind("subscript", "", {it->getBase(), it->getIdx()});
    if (const auto* it = dyn_cast<UnaryOperator>(&source)) {
      const std::string sign = UnaryOperator::getOpcodeStr(it->getOpcode()).str();
      return of_kind("unary", it->isPostfix() ? "x" + sign : sign, {it->getSubExpr()});
    }
    if (const auto* it = dyn_cast<BinaryOperator>(&source)) {
      json::Object found = of_kind(it->isAssignmentOp() ? "assign" : "binary", it->getOpcodeStr().str(),
                                   {it->getLHS(), it->getRHS()});
      if (const auto* update = dyn_cast<CompoundAssignOperator>(it))
        found["name"] = element_of(unit_, update->getComputationResultType());
      return found;
    }
    if (const auto* it = dyn_cast<ConditionalOperator>(&source))
      return of_kind("conditional", "", {it->getCond(), it->getTrueExpr(), it->getFalseExpr()});
    if (const auto* it = dyn_cast<CastExpr>(&source)) return of_kind("cast", "", {it->getSubExpr()});
    if (const auto* it = dyn_cast<CallExpr>(&source)) return call(*it);
    if (const auto* it = dyn_cast<InitListExpr>(&source))
      return of_kind("list", "", std::vector<const Stmt*>(it->inits().begin(), it->inits().end()));
    if (const auto* it = dyn_cast<MemberExpr>(&source)) return of_kind("member", "", {it->getBase()});
    return of_kind("other", std::string("an expression of the kind ") + source.getStmtClassName(), {});
  }

  json::Object declarations(const DeclStmt& source) {
    json::Array children;
    for (const Decl* declaration : source.decls()) {
      const auto* variable = dyn_cast<VarDecl>(declaration);
      if (variable == nullptr || variable->hasGlobalStorage()) continue;
      json::Object found = of_kind("declare", "", {variable->getInit()});
      found["id"] = number_in(variables_, variable);
      found["at"] = place_of(sources_, variable->getLocation());
      children.push_back(std::move(found));
    }
    return json::Object{{"kind", "block"}, {"children", std::move(children)}};
  }

  json::Object statement(const Stmt& source) {
    if (const auto* it = dyn_cast<CompoundStmt>(&source))
      return of_kind("block", "", std::vector<const Stmt*>(it->body_begin(), it->body_end()));
    if (isa<NullStmt>(source)) return of_kind("block", "", {});
    if (const auto* it = dyn_cast<AttributedStmt>(&source)) return node(it->getSubStmt());
    if (const auto* it = dyn_cast<LabelStmt>(&source)) return node(it->getSubStmt());
    if (const auto* it = dyn_cast<DeclStmt>(&source)) return declarations(*it);
    if (const auto* it = dyn_cast<ForStmt>(&source); it != nullptr && it->getConditionVariable() == nullptr)
      return of_kind("for", "", {it->getInit(), it->getCond(), it->getInc(), it->getBody()});
    if (const auto* it = dyn_cast<WhileStmt>(&source))
      return of_kind("while", "", {it->getCond(), it->getBody()});
    if (const auto* it = dyn_cast<DoStmt>(&source)) return of_kind("do", "", {it->getCond(), it->getBody()});
    if (const auto* it = dyn_cast<IfStmt>(&source);
        it != nullptr && !it->hasInitStorage() && !it->hasVarStorage())
      return of_kind("if", "", {it->getCond(), it->getThen(), it->getElse()});
    if (const auto* it = dyn_cast<ReturnStmt>(&source)) return of_kind("jump", "return", {it->getRetValue()});
    if (isa<BreakStmt>(source)) return of_kind("jump", "break", {});
    if (isa<ContinueStmt>(source)) return of_kind("jump", "continue", {});
    if (isa<GotoStmt>(source)) return of_kind("jump", "goto", {});
    return of_kind("other", std::string("a statement of the kind ") + source.getStmtClassName(), {});
  }

  json::Object node(const Stmt* source) {
    if (source == nullptr) return json::Object{{"kind", "none"}};
    const auto* value = dyn_cast<Expr>(source);
    json::Object found = value != nullptr ? expression(*value) : statement(*source);
    found.try_emplace("at",
                      place_of(sources_, value != nullptr ? value->getExprLoc() : source->getBeginLoc()));
    if (value != nullptr && found.get("type") == nullptr) found["type"] = type(value->getType());
    return found;
  }

  const ASTContext& unit_;
  const SourceManager& sources_;
  std::deque<const FunctionDecl*> functions_;
  std::deque<const VarDecl*> variables_;
};

}  // namespace

void report_functions(const ASTContext& unit, json::Object& report) {
  TreeReport trees(unit);
  trees.add_functions(*unit.getTranslationUnitDecl());
  trees.write(report);
}

}  // namespace tdslc::reader
