#include "compiler/check/scan.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "compiler/check/conversion.h"
#include "compiler/check/definitions.h"
#include "compiler/check/subscripts.h"

namespace tdslc::check {
namespace {

using syntax::Statement;

// Stands for any value of the operand's type. An untyped one is 0, which every type holds.
Operand cell_like(const Operand& value) {
  if (value.is_untyped || value.type() == Type::Bool)
    return {tensor::cast(value.type(), tensor::index(0)), value.is_untyped};
  return {tensor::variable(value.type(), 0)};
}

class ScanChecker {
 public:
  ScanChecker(Builder& builder, Frame& frame, const Statement& scan)
      : builder_(builder), context_(builder, frame), scan_(scan) {
    context_.inference = &inference_;
    context_.is_survey = true;
    context_.scan_axes = &result_.axes;
    result_.origin = builder.origin;
  }

  void check() {
    for (const Statement::Axis& axis : scan_.axes) introduce(axis);
    for (const Statement& statement : scan_.body) declare(statement);
    for (Member& member : members_) read_left_side(member);
    infer_types();
    inference_.accesses.clear();
    for (Member& member : members_) member.definition->survey();
    infer_ranges(builder_, inference_);

    const std::vector<tensor::Range> ranges = settle_axes();
    for (Member& member : members_) {
      member.scanned.shape = member.definition->settle_shape(ranges);
      member.scanned.tensor = member.definition->add_tensor(member.scanned.cell.type());
    }
    for (Member& member : members_) {
      result_.definitions.push_back(
          member.definition->define(member.scanned.tensor, member.definition->evaluate()));
    }
    for (Member& member : members_) bind_tensor(context_, member.definition->name(), member.scanned.tensor);
    if (!members_.empty()) builder_.emit(std::move(result_));
  }

 private:
  struct Member {
    const Statement* statement = nullptr;
    Declared declared;
    Scanned scanned;
    std::optional<IndexedDefinition> definition;
  };

  void introduce(const Statement::Axis& axis) {
    const Introduced introduced{&axis.index};
    const sym::Expr index = variables_of(context_, introduced)[0];
    if (axis.index.is(Expression::Kind::Ranged)) note_range(context_, index, axis.index);
    bind_index(context_, introduced);
    result_.axes.push_back({index, 0, axis.reverse});
  }

  void declare(const Statement& statement) {
    builder_.count_statement(statement.location);
    if (statement.kind == Statement::Kind::Scan) {
      fail(statement.location, "scans do not nest", "give one scan several indices: scan i, j { ... }");
    }
    if (statement.kind != Statement::Kind::Assignment || statement.targets.size() > 1) {
      fail(statement.location, "a scan holds only definitions of one tensor each",
           "'repeat' holds any statements");
    }
    const Expression& name = syntax::name_of_target(statement.targets[0]);
    const Variable* existing = context_.frame.find(name.text);
    if (existing != nullptr && existing->is_faulty) throw Failure{};
    if (statement.combine != Statement::Combine::None || statement.condition ||
        (existing != nullptr && (existing->object || existing->scanned != nullptr))) {
      fail(statement.location, say("a scan holds only definitions, but this would update '{}'", name.text),
           "define a new tensor from its own earlier steps, or use 'repeat'");
    }
    Member& member = members_.emplace_back(
        &statement, IndexedDefinition::declaration(context_, statement, statement.targets[0]));
    member.scanned.order = static_cast<int>(members_.size()) - 1;
    member.scanned.shape = member.declared.shape;
    member.scanned.cell = member.declared.type ? Operand{tensor::variable(*member.declared.type, 0)}
                                               : Operand{tensor::boolean(false)};
    context_.frame.variables.try_emplace(name.text, Variable{Variable::Role::Local, name.location})
        .first->second.scanned = &member.scanned;
  }

  void read_left_side(Member& member) {
    context_.scan_order = member.scanned.order;
    const Axes& axes = member.definition.emplace(context_, *member.statement, member.declared).axes();
    for (const tensor::Scan::Axis& axis : result_.axes) {
      if (std::ranges::find(axes, std::vector{axis.index}) != axes.end()) continue;
      fail(member.statement->targets[0].location,
           say("a definition in this scan needs the index '{}' as one of its subscripts", axis.index),
           "a scan keeps every step; what does not change from step to step belongs before it");
    }
    member.scanned.axes = axes;
  }

  // What went wrong in the last round of surveys.
  struct Faults {
    std::vector<Member*> members;
    std::optional<Failure> first;
  };

  // Surveys the undeclared tensors' definitions until their types stay as they are.
  Faults survey_until_stable() {
    // Each round widens a type, and no type can be widened often.
    for (size_t round = 0; round <= 8 * members_.size(); ++round) {
      Faults faults;
      bool has_changed = false;
      inference_.accesses.clear();
      for (Member& member : members_) {
        if (member.declared.type) continue;
        try {
          has_changed |= take_type(member, cell_like(member.definition->survey()));
        } catch (const Failure& failure) {
          if (!failure.diagnostic || failure.is_fatal) throw;
          faults.members.push_back(&member);
          if (!faults.first) faults.first = failure;
        }
      }
      if (!has_changed) return faults;
    }
    fail(scan_.location, "the types of this scan's tensors do not settle", "declare them: h[t]: f32 = ...");
  }

  static bool take_type(Member& member, const Operand& cell) {
    const Value old = member.scanned.cell.value;
    // A tensor that has a type does not lose it.
    if (cell.value == old || (cell.value.is_constant() && !old.is_constant())) return false;
    member.scanned.cell = cell;
    return true;
  }

  // Some right sides make sense only once their tensor has a type: `(h[t - 1] + t) * 0.5`. The narrowest
  // guess that reproduces itself is taken, or else the narrowest that works at all.
  void guess_types(const Faults& faults) {
    std::vector<Operand> before;
    for (const Member& member : members_) before.push_back(member.scanned.cell);
    const auto works = [&](Type guess) {
      for (size_t k = 0; k < members_.size(); ++k) members_[k].scanned.cell = before[k];
      for (Member* member : faults.members) member->scanned.cell = {tensor::variable(guess, 0)};
      return survey_until_stable().members.empty();
    };
    std::optional<Type> first_working;
    for (const Type guess :
         {Type::I32, Type::U32, Type::I64, Type::U64, Type::F32, Type::F64, Type::C64, Type::C128}) {
      if (!works(guess)) continue;
      if (faults.members[0]->scanned.cell.type() == guess) return;
      if (!first_working) first_working = guess;
    }
    if (!first_working) throw Failure(*faults.first);
    works(*first_working);
  }

  void settle_types() {
    const Faults faults = survey_until_stable();
    if (faults.first) guess_types(faults);
  }

  // The narrowest types are found by starting from `false`, which adds nothing to any type.
  void infer_types() {
    for (const bool are_open : {true, false}) {
      inference_.are_types_open = are_open;
      settle_types();
    }
    for (Member& member : members_) {
      if (!member.scanned.cell.value.is_constant()) continue;
      member.scanned.cell = {tensor::variable(default_type(member.scanned.cell), 0)};
      settle_types();
    }
  }

  std::vector<tensor::Range> settle_axes() {
    std::vector<tensor::Range> ranges;
    context_.is_survey = false;
    for (tensor::Scan::Axis& axis : result_.axes) {
      enter_range(context_, axis.index);
      axis.extent = extent_of_index(context_, axis.index, "an index of a scan");
      ranges.push_back(context_.ranges.back());
    }
    return ranges;
  }

  Builder& builder_;
  Inference inference_;
  Context context_;
  const Statement& scan_;
  std::deque<Member> members_;  // variables point into it
  tensor::Scan result_;
};

}  // namespace

void check_scan(Builder& builder, Frame& frame, const Statement& scan) {
  ScanChecker(builder, frame, scan).check();
}

}  // namespace tdslc::check
