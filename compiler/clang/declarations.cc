// What a header declares, and which of its functions a call means.
#include <clang/AST/Attr.h>
#include <clang/AST/DeclTemplate.h>

#include <map>
#include <set>

#include "compiler/clang/unit.h"

namespace tdslc::reader {
namespace {

using namespace clang;

// By name. The overloads of a function, and the pieces of a namespace, share one.
using Members = std::map<std::string, std::vector<const NamedDecl*>>;

void add_members(const DeclContext& scope, Members& members) {
  for (const Decl* declaration : scope.decls()) {
    const auto* inner = dyn_cast<DeclContext>(declaration);
    const auto* space = dyn_cast<NamespaceDecl>(declaration);
    const bool is_open = inner != nullptr && (inner->isTransparentContext() || inner->isInlineNamespace() ||
                                              (space != nullptr && space->isAnonymousNamespace()));
    if (is_open) add_members(*inner, members);
    const auto* named = dyn_cast<NamedDecl>(declaration);
    if (named == nullptr || named->getIdentifier() == nullptr || isa<UsingDecl>(named)) continue;
    // A member that is defined outside its class or namespace is not one of this scope.
    if (!named->isOutOfLine()) members[named->getName().str()].push_back(named->getUnderlyingDecl());
  }
}

Members members_of(const NamespaceDecl& space) {
  Members members;
  for (const NamespaceDecl* piece : space.redecls()) add_members(*piece, members);
  return members;
}

class HeaderReport {
 public:
  HeaderReport(const ASTContext& unit, const std::vector<std::string>& wanted)
      : unit_(unit), sources_(unit.getSourceManager()), wanted_(wanted.begin(), wanted.end()) {}

  // Looks through the namespaces that the user's own headers open.
  void search(const Members& members, const std::string& prefix) {
    for (const auto& [name, declarations] : members) {
      if (wanted_.contains(name)) entities.push_back(entity(name, prefix, declarations));
      const auto is_own = [&](const NamedDecl* each) {
        return each->getLocation().isValid() && !sources_.isInSystemHeader(each->getLocation());
      };
      if (std::ranges::none_of(declarations, is_own)) continue;
      names.push_back(name);
      const auto* space = dyn_cast<NamespaceDecl>(declarations.back());
      if (space != nullptr && searched_.insert(space->getCanonicalDecl()).second)
        search(members_of(*space), prefix + name + "::");
    }
  }

  json::Object callee(const CallExpr& call) const {
    const FunctionDecl& function = *call.getDirectCallee();
    json::Array parameters, spaces;
    for (const ParmVarDecl* parameter : function.parameters())
      parameters.push_back(type(parameter->getType()));
    for (const FunctionDecl* each : function.redecls()) {
      for (const auto* mark : each->specific_attrs<AnnotateAttr>())
        spaces.push_back(text_of(mark->getAnnotation()));
    }
    return json::Object{{"line", sources_.getSpellingLineNumber(call.getBeginLoc())},
                        {"at", place_of(sources_, function.getLocation())},
                        {"parameters", std::move(parameters)},
                        {"result", type(function.getReturnType())},
                        {"spaces", std::move(spaces)}};
  }

  json::Array entities, names;

 private:
  json::Object type(QualType written) const {
    const QualType value = written.getNonReferenceType();
    const bool is_plain = !written->isLValueReferenceType() || value.isConstQualified();
    const QualType spelled = is_plain ? value.getCanonicalType().getUnqualifiedType() : written;
    return json::Object{{"element", is_plain ? element_of(unit_, value) : ""},
                        {"spelling", text_of(spelled.getAsString(unit_.getPrintingPolicy()))}};
  }

  std::optional<std::string> constant(const NamedDecl& declaration) const {
    if (const auto* item = dyn_cast<EnumConstantDecl>(&declaration))
      return number_of(APValue(item->getInitVal()));
    const auto* variable = dyn_cast<VarDecl>(&declaration);
    if (variable == nullptr || !variable->getType().isConstQualified() || variable->getInit() == nullptr ||
        variable->isInvalidDecl() || variable->evaluateValue() == nullptr) {
      return std::nullopt;
    }
    const APValue& value = *variable->evaluateValue();
    if (variable->getType()->isBooleanType()) return value.getInt().getBoolValue() ? "true" : "false";
    return number_of(value);
  }

  json::Object entity(const std::string& name, const std::string& prefix,
                      const std::vector<const NamedDecl*>& declarations) {
    const auto function =
        std::ranges::find_if(declarations, [](const NamedDecl* each) { return each->getAsFunction(); });
    const NamedDecl& chosen = function != declarations.end() ? **function : *declarations.back();
    json::Object found{
        {"name", name}, {"full_name", prefix + name}, {"at", place_of(sources_, chosen.getLocation())}};
    const auto* space = dyn_cast<NamespaceDecl>(&chosen);
    if (function != declarations.end()) {
      found["kind"] = "function";
    } else if (const std::optional<std::string> value = constant(chosen)) {
      found["kind"] = "constant";
      found["text"] = *value;
    } else if (space != nullptr && open_.insert(space->getCanonicalDecl()).second) {
      json::Array members;
      for (const auto& [inner, each] : members_of(*space))
        members.push_back(entity(inner, prefix + name + "::", each));
      open_.erase(space->getCanonicalDecl());
      found["kind"] = "namespace";
      found["members"] = std::move(members);
    } else {
      found["kind"] = "other";
      found["text"] = isa<VarDecl>(chosen)        ? "a variable that is no constant number"
                      : isa<TemplateDecl>(chosen) ? "a template that is no function"
                                                  : "a type";
    }
    return found;
  }

  const ASTContext& unit_;
  const SourceManager& sources_;
  std::set<std::string> wanted_;
  std::set<const NamespaceDecl*> searched_, open_;  // an alias can lead back to its own namespace
};

const CallExpr* first_call(const Stmt* statement) {
  if (statement == nullptr || isa<CallExpr>(statement)) return cast_or_null<CallExpr>(statement);
  for (const Stmt* child : statement->children()) {
    if (const CallExpr* call = first_call(child)) return call;
  }
  return nullptr;
}

}  // namespace

void report_declarations(const ASTContext& unit, const std::vector<std::string>& names,
                         json::Object& report) {
  const SourceManager& sources = unit.getSourceManager();
  json::Array files, calls;
  report["header"] = "";
  for (unsigned k = 0; k < sources.local_sloc_entry_size(); ++k) {
    const SrcMgr::SLocEntry& entry = sources.getLocalSLocEntry(k);
    if (!entry.isFile() || entry.getFile().getIncludeLoc().isInvalid()) continue;
    const SrcMgr::FileInfo& file = entry.getFile();
    if (sources.getFileID(file.getIncludeLoc()) == sources.getMainFileID())
      report["header"] = text_of(file.getName());
    if (!SrcMgr::isSystem(file.getFileCharacteristic())) files.push_back(text_of(file.getName()));
  }

  HeaderReport header(unit, names);
  Members globals;
  add_members(*unit.getTranslationUnitDecl(), globals);
  header.search(globals, "");
  for (const Decl* declaration : unit.getTranslationUnitDecl()->decls()) {
    if (!sources.isInMainFile(declaration->getLocation())) continue;
    const CallExpr* call = first_call(declaration->getBody());
    if (call != nullptr && call->getDirectCallee() != nullptr) calls.push_back(header.callee(*call));
  }
  report["files"] = std::move(files);
  report["entities"] = std::move(header.entities);
  report["names"] = std::move(header.names);
  report["calls"] = std::move(calls);
}

}  // namespace tdslc::reader
