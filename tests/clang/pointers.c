// Pointers and counters that move along with their loops.
#include <math.h>
#include <stddef.h>

void axpy(size_t n, float a, const float* x, float* y) {
  while (n--) *y++ += a * *x++;
}

void row_sums(int m, int n, const double* a, double* sums) {
  for (int i = 0; i < m; i++, sums++) {
    *sums = 0;
    for (int j = 0; j < n; j++) *sums += *a++;
  }
}

void transposed(int m, int n, const float* a, float* b) {
  int k = 0;
  for (int j = 0; j < n; j++) {
    const float* p = a + j;
    for (int i = 0; i < m; i++, p += n) b[k++] = *p;
  }
}

void reversed(int n, const int* x, int* y) {
  for (int i = 0, j = n - 1; i < n; i++, j--) y[j] = x[i];
}

int interleave(int n, const float* x, float* y) {
  int k = 0, i = 0;
  while (i < n) {
    y[k++] = x[i];
    y[k] = fmodf(x[i], -0.75f) + isinf(x[i] / 0.0f);
    i++;
    k++;
  }
  return k;
}

void packed_triangle(int n, const int a[n][n], int packed[n * n]) {
  int k = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) packed[k++] = a[i][j];
}

void ranks(int n, const unsigned char* key, int seen[256], int* rank) {
  for (int i = 0; i < n; i++) rank[i] = seen[key[i]]++;
}
