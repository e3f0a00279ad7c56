// Loops that a careless translation would get wrong.
#include <math.h>
#include <stdint.h>
#include <string.h>

#define ROWS 6
#define COLUMNS 5
typedef double Grid[ROWS][COLUMNS];

Grid field;
int used_rows;
static const float kSmooth[3] = {0.25f, 0.5f, 0.25f};

void swap(int n, float* a, float* b) {
  for (int i = 0; i < n; i++) {
    float held = a[i];
    a[i] = b[i];
    b[i] = held;
  }
}

void shift_down(int n, float* a) {
  for (int i = 0; i < n - 1; i++) a[i] = a[i + 1];
}

void spread_first(int n, float* a) {
  for (int i = 0; i < n - 1; i++) a[i + 1] = a[i] * 0.5f;
}

void divide_by_first(int n, float* a) {
  for (int i = 0; i < n; i++) a[i] /= a[0];
}

void running_sums(int m, int n, const float x[m][n], float y[m][n]) {
  for (int i = 0; i < m; i++) {
    float so_far = 0;
    for (int j = 0; j < n; j++) {
      so_far += x[i][j];
      y[i][j] = so_far;
    }
  }
}

float differences(int n, const float* x, float* y) {
  float before = 1;
  for (int i = 0; i < n; i++) {
    y[i] = x[i] - before;
    before = x[i];
  }
  return before;
}

void back_substitute(size_t n, const double* u, double* x) {
  for (size_t i = n; i-- > 0;) {
    for (size_t j = i + 1; j < n; j++) x[i] -= u[i * n + j] * x[j];
    x[i] /= u[i * n + i];
  }
}

void substitute_by_columns(int n, const double u[n][n], double x[n]) {
  for (int j = n - 1; j >= 0; j--) {
    x[j] /= u[j][j];
    for (int i = 0; i < j; i++) x[i] -= u[i][j] * x[j];
  }
}

void gauss_seidel(int n, double u[n][n]) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++) u[i][j] = (u[i - 1][j] + u[i][j - 1] + u[i + 1][j] + u[i][j + 1]) / 4;
}

void diffuse(int steps, int n, float u[n]) {
  float next[n];
  for (int t = 0; t < steps; t++) {
    for (int i = 0; i < n; i++) next[i] = (u[(i + n - 1) % n] + u[i] + u[(i + 1) % n]) / 3;
    memcpy(u, next, sizeof(float) * n);
  }
}

void cholesky(int n, double a[n][n]) {
  for (int j = 0; j < n; j++) {
    for (int k = 0; k < j; k++) a[j][j] -= a[j][k] * a[j][k];
    a[j][j] = sqrt(a[j][j]);
    for (int i = j + 1; i < n; i++) {
      for (int k = 0; k < j; k++) a[i][j] -= a[i][k] * a[j][k];
      a[i][j] /= a[j][j];
    }
  }
}

void transpose_in_place(int n, float* a) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < i; j++) {
      const float held = a[i * n + j];
      a[i * n + j] = a[j * n + i];
      a[j * n + i] = held;
    }
}

void branch_changes_its_test(int n, float* a, float* b) {
  for (int i = 0; i < n; i++) {
    if (a[i] > 0) {
      a[i] = -a[i];
      b[i] = 1;
    } else {
      b[i] += 2;
    }
  }
}

void integers(int n, const int32_t* x, int32_t* quotient, int32_t* rest, uint8_t* small, uint32_t* hash) {
  for (int i = 0; i < n; i++) {
    quotient[i] = x[i] / 7 + (i - 3) / 2;
    rest[i] = x[i] % -5;
    small[i] += x[i] * 3;
    hash[i] = ((unsigned)i * 2654435761u >> 7) + ((unsigned)i - 2 < 3u);
  }
}

void halves(int n, const int* x, double* y) {
  for (int i = 0; i < n; i++) y[i] = round(x[i] / 2.0) + 1000 * rint(x[i] / 2.0);
}

int position_of_largest(int n, const float* x) {
  int best = 0;
  float top = -INFINITY;
  for (int i = 0; i < n; i++)
    if (x[i] > top) {
      top = x[i];
      best = i;
    }
  return best;
}

int keep_positive(int n, const float* x, float kept[n]) {
  int count = 0;
  for (int i = 0; i < n; i++)
    if (x[i] > 0) {
      kept[count] = x[i];
      count++;
    }
  return count;
}

void sparse_product(int rows, const int* start, const int* column, const float* value, const float* x,
                    float* y) {
  for (int i = 0; i < rows; i++) {
    float total = 0;
    for (int p = start[i]; p < start[i + 1]; p++) {
      const int j = column[p];
      total += value[p] * x[j];
    }
    y[i] = total;
  }
}

void polynomial_product(int m, int n, const float* a, const float* b, float* c) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) c[i + j] += a[i] * b[j];
}

void every_other(int n, float a[n]) {
  for (int i = 1; i < n; i += 2) a[i] = a[i - 1] + 1;
}

void scale_block(int m, int n, int lda, float* a) {
  for (int j = 0; j < n; j++)
    for (int i = 0; i < m; i++) a[i + j * lda] *= 2;
}

static float leaky(float x) {
  if (x > 0) return x;
  return x / 8;
}

static int clamp(int i, int n) { return i < 0 ? 0 : i >= n ? n - 1 : i; }

void smooth(int n, const float* x, float* y, double* energy) {
  if (n < 2) return;
  *energy = 0;
  for (int i = 0; i < n; i++) {
    y[i] = 0;
    for (int k = -1; k <= 1; k++) y[i] += kSmooth[k + 1] * leaky(x[clamp(i + k, n)]);
    *energy += y[i] * y[i];
  }
}

void add_to_field(Grid more) {
  for (int i = 0; i < used_rows; i++)
    for (int j = 0; j != COLUMNS; j++) field[i][j] += more[i][j];
}

// The loop over j carries a dependence, but may not be moved outside that over i.
void skewed(int n, unsigned a[n][n]) {
  for (int i = 0; i < n - 1; i++)
    for (int j = 1; j < n; j++) a[i][j] = a[i + 1][j - 1] + a[i][j - 1];
}

void same_test_twice(int n, int* x, int* y) {
  for (int i = 0; i < n; i++) {
    if (x[i] > 0) y[i] = 1;
    x[i] = 100 - x[i];
    if (x[i] > 0) y[i] = 2;
  }
}

unsigned longer_than_its_array(int n, int m, const unsigned x[n], unsigned y[m]) {
  unsigned state = 1;
  for (int i = 0; i < n; i++) {
    state = state * 3 + x[i] + (i < m ? y[i] : 0);
    if (i < m) y[i] = state;
  }
  return state;
}

void test_with_effect(int n, int* a, int* b) {
  for (int i = 0; i < n; i++) b[i] = (a[i] > 50 ? (a[i] = 0, 1) : 2) + 10 * (b[i] > 9 && (b[i] = 0, 1));
}

void guarded_cell(int m, int n, int a[m]) {
  for (int i = 0; i < n; i++)
    if (i < m && a[i] < 0) a[i] = 0;
}

#define MULTIPLIER 16645251

void wrapping_constants(int n, unsigned* y, int* z) {
  const int all = 0xffffffff;
  for (unsigned i = 0; i < n; i++) {
    y[i] = (i * MULTIPLIER + 7) / 1000 + (i + 4294967295u) / 3;
    z[i] = all < 0;
  }
}

#define TILE 8
#define MIN(a, b) ((a) < (b) ? (a) : (b))

void tiled(int n, const float* a, const float* b, float* c) {
  for (int ii = 0; ii < n; ii += TILE)
    for (int kk = 0; kk < n; kk += TILE)
      for (int i = ii; i < MIN(ii + TILE, n); i++)
        for (int k = kk; k < kk + TILE && k < n; k++)
          for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

void overlapping_tiles(int n, const int* x, int* y) {
  for (int start = 0; start < n; start += 4)
    for (int i = start; i < MIN(start + 5, n); i++) y[i] += x[i];
}

void pool(int h, int w, const uint8_t* image, uint8_t* out) {
  for (int y = 0; y < h / 2; y++)
    for (int x = 0; x < w / 2; x++) {
      uint8_t top = 0;
      for (int k = 0; k < 2; k++)
        for (int l = 0; l < 2; l++)
          if (image[(2 * y + k) * w + 2 * x + l] > top) top = image[(2 * y + k) * w + 2 * x + l];
      out[y * (w / 2) + x] = top;
    }
}

void pack(int n, const float a[n][n], float* packed) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) packed[i * (i + 1) / 2 + j] = a[i][j];
}

void narrow_types(int n, int8_t* a, int16_t* b, uint64_t* c, _Bool* d) {
  for (int i = 0; i < n; i++) {
    a[i] = -a[i] >> 1;
    b[i] *= b[i];
    b[i] /= -3;
    c[i] = ((c[i] * 0x9E3779B97F4A7C15u >> 3) ^ ~0ul / 3) + (!a[i] - 1u);
    d[i] += a[i];
  }
}
