// Solves Poisson's equation on a unit square, with a uniform source, in one call.
#include <cstdio>
#include <vector>

#include "runtime/tensor.h"
#include "solver.tdsl.h"

struct SparseRows {
  std::vector<int32_t> starts = {0}, columns;
  std::vector<double> values;
};

// The five-point Laplacian, negated, on a grid of side x side points.
SparseRows laplacian(int side) {
  SparseRows matrix;
  for (int i = 0; i < side; ++i) {
    for (int j = 0; j < side; ++j) {
      const auto add = [&](int row, int column, double value) {
        if (row < 0 || row >= side || column < 0 || column >= side) return;
        matrix.columns.push_back(row * side + column);
        matrix.values.push_back(value);
      };
      add(i - 1, j, -1);
      add(i, j - 1, -1);
      add(i, j, 4);
      add(i, j + 1, -1);
      add(i + 1, j, -1);
      matrix.starts.push_back(static_cast<int32_t>(matrix.columns.size()));
    }
  }
  return matrix;
}

template <class T>
tdsl::View<T, 1> view_of(std::vector<T>& vector) {
  return {vector.data(), {static_cast<int64_t>(vector.size())}};
}

int main() {
  constexpr int kSide = 127, kUnknowns = kSide * kSide;
  SparseRows a = laplacian(kSide);
  std::vector<double> b(kUnknowns, 1.0 / ((kSide + 1) * (kSide + 1))), x(kUnknowns);
  tdsl::Tensor<double, 0> residual;
  tdsl::Tensor<int64_t, 0> rounds;
  tdsl::check(solver::conjugate_gradients(tdsl::Cpu{}, view_of(a.starts), view_of(a.columns),
                                          view_of(a.values), view_of(b), view_of(x), residual, rounds));
  std::printf("%d unknowns, %d rounds, residual %.1e, centre %.6f\n", kUnknowns, static_cast<int>(rounds()),
              residual(), x[kUnknowns / 2]);
}
