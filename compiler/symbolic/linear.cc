// Equalities are substituted and rows rounded to the integers; then the simplex method decides over the
// rationals. A row that overflows is dropped, which can only lose a proof.
#include "compiler/symbolic/linear.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "compiler/symbolic/integers.h"

namespace tdslc::sym {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

int64_t common_divisor(const Row& row, size_t from) {
  int64_t divisor = 0;
  for (size_t j = from; j < row.size() && divisor != 1; ++j) {
    if (row[j] != 0) divisor = std::gcd(divisor, row[j]);
  }
  return divisor;
}

void divide(Row& row, int64_t divisor) {
  if (divisor <= 1) return;
  for (int64_t& entry : row) {
    if (entry != 0) entry = floor_quotient(entry, divisor);
  }
}

// Solves `pivot` for its unknown in `column` and substitutes that into `row`, which is scaled by a positive
// number. The column then stands for the pivot's own value, unless that is known to be zero.
void substitute(Row& row, const Row& pivot, size_t column, bool pivot_is_zero) {
  if (row[column] == 0) return;
  const int64_t scale = std::abs(pivot[column]);
  const int64_t factor = pivot[column] > 0 ? row[column] : -row[column];
  for (size_t j = 0; j < row.size(); ++j) {
    if ((row[j] | pivot[j]) == 0) continue;  // most are
    int64_t kept = 0;
    int64_t taken = 0;
    if (__builtin_mul_overflow(row[j], scale, &kept) || __builtin_mul_overflow(pivot[j], factor, &taken) ||
        __builtin_sub_overflow(kept, taken, &row[j]) || row[j] == kLowest) {
      std::ranges::fill(row, 0);
      return;
    }
  }
  if (!pivot_is_zero) row[column] = factor;
  divide(row, common_divisor(row, 0));
}

// Returns false if the equalities have no integer solution.
bool eliminate_equalities(std::vector<Row>& rows, std::vector<Row> zero) {
  while (!zero.empty()) {
    Row pivot = std::move(zero.back());
    zero.pop_back();
    const int64_t divisor = common_divisor(pivot, 1);
    if (divisor == 0 ? pivot[0] != 0 : pivot[0] % divisor != 0) return false;
    if (divisor == 0) continue;
    divide(pivot, divisor);
    size_t column = 0;
    for (size_t j = 1; j < pivot.size(); ++j) {
      if (pivot[j] != 0 && (column == 0 || std::abs(pivot[j]) < std::abs(pivot[column]))) column = j;
    }
    for (Row& row : zero) substitute(row, pivot, column, true);
    for (Row& row : rows) substitute(row, pivot, column, true);
  }
  return true;
}

// After this, every column stands for the value of a row, which is not negative.
void eliminate_free_unknowns(std::vector<Row>& rows, size_t width) {
  for (size_t column = 1; column < width; ++column) {
    const auto chosen = std::ranges::find_if(rows, [&](const Row& row) { return row[column] != 0; });
    if (chosen == rows.end()) continue;
    const Row pivot = std::move(*chosen);
    rows.erase(chosen);
    for (Row& row : rows) substitute(row, pivot, column, false);
  }
}

// Bland's rule: always the violated row and the helpful column with the lowest labels.
bool has_unsatisfiable_row(std::vector<Row>& rows, size_t width, int64_t& budget) {
  std::vector<size_t> column_label(width);
  std::vector<size_t> row_label(rows.size());
  std::iota(column_label.begin(), column_label.end(), 0);
  std::iota(row_label.begin(), row_label.end(), width);
  while (budget > 0) {
    size_t violated = rows.size();
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i][0] >= 0) continue;
      if (std::ranges::max(rows[i]) <= 0) return true;
      if (violated == rows.size() || row_label[i] < row_label[violated]) violated = i;
    }
    if (violated == rows.size()) return false;

    Row& pivot = rows[violated];
    size_t column = 0;
    for (size_t j = 1; j < width; ++j) {
      if (pivot[j] > 0 && (column == 0 || column_label[j] < column_label[column])) column = j;
    }
    for (Row& row : rows) {
      if (&row != &pivot) substitute(row, pivot, column, false);
    }
    for (int64_t& entry : pivot) entry = -entry;
    pivot[column] = 1;
    std::swap(row_label[violated], column_label[column]);
    budget -= static_cast<int64_t>(rows.size() * width);
  }
  return false;
}

}  // namespace

bool is_infeasible(std::vector<Row> nonnegative, std::vector<Row> zero, int64_t& budget) {
  const auto cannot_be_negated = [](const Row& row) { return std::ranges::min(row) == kLowest; };
  std::erase_if(nonnegative, cannot_be_negated);
  std::erase_if(zero, cannot_be_negated);
  if (!eliminate_equalities(nonnegative, std::move(zero))) return true;
  if (nonnegative.empty()) return false;

  const size_t width = nonnegative[0].size();
  budget -= static_cast<int64_t>(4 * nonnegative.size() * width);
  if (budget <= 0) return false;
  for (Row& row : nonnegative) divide(row, common_divisor(row, 1));
  eliminate_free_unknowns(nonnegative, width);
  return has_unsatisfiable_row(nonnegative, width, budget);
}

}  // namespace tdslc::sym
