// separate_locals()
#include <algorithm>

#include "compiler/lift/passes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using tensor::index;
using Places = std::vector<size_t>;  // in the list of assignments

Places uses_of(const Program& program, int array) {
  Places uses;
  for (size_t k = 0; k < program.assignments.size(); ++k) {
    if (program.assignments[k].array() == array || program.assignments[k].reads(array)) uses.push_back(k);
  }
  return uses;
}

bool is_in_scope_of(const Assignment& inner, const Assignment& head) {
  return std::ranges::mismatch(head.scope, inner.scope).in1 == head.scope.end();
}

// Cuts a scalar's uses into lives: each starts by overwriting it, and sees no value of another.
std::vector<Places> lives_of(const Program& program, int scalar) {
  const std::vector<Assignment>& all = program.assignments;
  std::vector<Places> lives;
  for (const size_t use : uses_of(program, scalar)) {
    if (lives.empty() || !all[use].reads(scalar)) lives.emplace_back();
    lives.back().push_back(use);
  }
  for (size_t k = 1; k < lives.size();) {
    const Assignment& head = all[lives[k][0]];
    const size_t depth = all[lives[k - 1][0]].loops.size();
    const auto escapes = [&](size_t use) { return !is_in_scope_of(all[use], head); };
    // A loop round both would bring this life's value back to that use.
    const auto comes_again = [&](size_t use) { return shared_loops(all[use], head) > depth; };
    if (std::ranges::none_of(lives[k], escapes) && std::ranges::none_of(lives[k - 1], comes_again)) {
      ++k;
      continue;
    }
    lives[k - 1].insert(lives[k - 1].end(), lives[k].begin(), lives[k].end());
    lives.erase(lives.begin() + static_cast<int>(k));
    k = std::max<size_t>(1, k - 1);
  }
  return lives;
}

// Each life becomes a variable, declared where the life starts.
void split_into_lives(Program& program, int scalar) {
  for (const Places& life : lives_of(program, scalar)) {
    Array variable = program.arrays[scalar];
    variable.loops = program.assignments[life[0]].loops;
    const Value cell = read_of(program, program.add(std::move(variable)));
    for (const size_t use : life)
      program.assignments[use].transform(
          [&](Value part) { return replace_reads(part, scalar, [&](Value) { return cell; }); });
  }
}

bool is_from_zero_to_size(const Loop& loop) {
  return loop.begin.is(0) && loop.end.as_index() && loop.end.free_indices().empty();
}

// Whether the uses after the first can be given its value, and are better for it.
bool should_substitute(const Program& program, int scalar, const Places& uses) {
  const std::vector<Assignment>& all = program.assignments;
  const Assignment& definition = all[uses[0]];
  const auto writes_it = [&](size_t use) { return all[use].array() == scalar; };
  if (std::ranges::count_if(uses, writes_it) != 1 || definition.reads(scalar)) return false;
  const bool is_trivial = !definition.value.has_reads() || definition.value.op() == Op::Read;
  const bool has_no_box =
      !definition.condition.is(1) || !std::ranges::all_of(definition.loops, is_from_zero_to_size);
  if (!is_trivial && !has_no_box && !program.arrays[scalar].is_anonymous) return false;
  if (uses.size() > 2 && postorder(definition.value).size() > 32) return false;

  const Values inputs = reads_in(definition.value);
  const Assignment& last = all[uses.back()];
  for (size_t k = uses[0] + 1; k < all.size(); ++k) {
    const bool comes_before_a_use = k < uses.back() || shared_loops(all[k], last) > definition.loops.size();
    if (comes_before_a_use && std::ranges::count(inputs, all[k].array(), &Value::id) > 0) return false;
  }
  return true;
}

// Whether the scalar is gone.
bool remove_if_needless(Program& program, int scalar) {
  std::vector<Assignment>& all = program.assignments;
  const Places uses = uses_of(program, scalar);
  const auto is_by_another = [&](size_t use) { return all[use].array() != scalar; };
  if (uses.empty()) return false;
  if (std::ranges::any_of(uses, is_by_another)) {
    if (!should_substitute(program, scalar, uses)) return false;
    const Assignment definition = all[uses[0]];
    for (const size_t use : std::span(uses).subspan(1)) {
      all[use].transform(
          [&](Value part) { return replace_reads(part, scalar, [&](Value) { return definition.value; }); });
      all[use].lines.insert(definition.lines.begin(), definition.lines.end());
    }
  }
  std::erase_if(all, [&](const Assignment& each) { return each.array() == scalar; });
  return true;
}

// An axis for each loop round the declaration. Along a loop without bounds in sizes, it stays shared, as in
// C.
void expand(Program& program, int id) {
  Array& array = program.arrays[id];
  Values subscripts;
  std::vector<Expr> shape;
  for (const Loop& loop : array.loops) {
    const std::optional<sym::Bounds> bounds = bounds_in(loop.index, array.loops, program.facts);
    if (!bounds) continue;
    const Expr first = program.facts.proves_nonnegative(bounds->lowest) ? 0 : bounds->lowest;
    subscripts.push_back(index(loop.index - first));
    shape.push_back(program.extent_for(bounds->highest + 1 - first));
  }
  if (subscripts.empty()) return;
  array.shape.insert(array.shape.begin(), shape.begin(), shape.end());
  const auto expanded = [&](Value read) {
    Values all = subscripts;
    all.insert(all.end(), read.subscripts().begin(), read.subscripts().end());
    return read_of(program, id, std::move(all));
  };
  for (Assignment& assignment : program.assignments)
    assignment.transform([&](Value part) { return replace_reads(part, id, expanded); });
}

}  // namespace

void separate_locals(Program& program) {
  const auto declared = static_cast<int>(program.arrays.size());
  for (int array = 0; array < declared; ++array) {
    if (program.arrays[array].is_scalar) split_into_lives(program, array);
  }
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int array = declared; array < std::ssize(program.arrays); ++array)
      has_changed = remove_if_needless(program, array) || has_changed;
  }
  for (int array = 0; array < std::ssize(program.arrays); ++array) expand(program, array);
}

}  // namespace tdslc::lift
