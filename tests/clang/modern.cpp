// C++, with templates, references and the standard library's functions.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

namespace numerics {

constexpr double kEpsilon = 1e-5;

template <class T>
T square(const T& x) {
  return x * x;
}

void normalize(std::size_t rows, std::size_t width, const double* x, double* y, double& largest) {
  largest = std::numeric_limits<double>::lowest();
  for (std::size_t i = 0; i < rows; ++i) {
    const auto* row = &x[i * width];
    double squares{};
    for (std::size_t j = 0; j < width; ++j) squares += square(row[j]);
    for (std::size_t j = 0; j < width; ++j) {
      double& cell = y[i * width + j];
      cell = row[j] / std::sqrt(squares / static_cast<double>(width) + kEpsilon);
      largest = std::max(largest, std::abs(cell));
    }
  }
}

static void subtract(const int& amount, int n, int* x) {
  for (int i = 0; i < n; ++i) x[i] -= amount;
}

// The amount is 0 from the second iteration on.
void subtract_first(int n, int* x) { subtract(x[0], n, x); }

}  // namespace numerics
