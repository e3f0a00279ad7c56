/* The kernels of arrays.c as older code has them: flat arrays, macros, typedefs and scalar temporaries. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef float real;

#define AT(a, i, j, width) ((a)[(i) * (width) + (j)])
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define TAPS 3
#define BINS 256
#define CENTRE 0.4f

void gemm(int m, int n, int k, real alpha, real beta, const real* a, const real* b, real* c) {
  int i, j, p;
  real dot;
  for (i = 0; i < m; ++i) {
    for (j = 0; j < n; ++j) {
      dot = 0;
      for (p = 0; p < k; ++p) dot += AT(a, i, p, k) * AT(b, p, j, n);
      AT(c, i, j, n) = alpha * dot + beta * AT(c, i, j, n);
    }
  }
}

static void multiply(int m, int n, int k, const real* a, const real* b, real* c) {
  int i, j, p;
  for (i = 0; i < m * n; i++) c[i] = 0;
  for (i = 0; i < m; i++)
    for (p = 0; p < k; p++) {
      const real factor = a[i * k + p];
      for (j = 0; j < n; j++) c[i * n + j] += factor * b[p * n + j];
    }
}

void chain(int m, int k, int l, int n, const real* a, const real* b, const real* c, real* d) {
  real* ab = malloc(sizeof(real) * m * l);
  multiply(m, l, k, a, b, ab);
  multiply(m, n, l, ab, c, d);
  free(ab);
}

void normal_product(size_t m, size_t n, const real* a, const real* x, real* ax, real* y) {
  size_t i, j;
  memset(y, 0, n * sizeof *y);
  for (i = 0; i < m; i++) {
    const real* row = a + i * n;
    ax[i] = 0;
    for (j = 0; j < n; j++) ax[i] = ax[i] + row[j] * x[j];
    for (j = 0; j < n; j++) y[j] = y[j] + row[j] * ax[i];
  }
}

/* The upper triangle. */
void rank_update(int n, int k, real alpha, real beta, const real* a, real* c) {
  int i, j, p;
  for (i = 0; i < n; i++)
    for (j = 0; j < n; j++) {
      real dot = 0;
      if (j < i) continue;
      for (p = 0; p < k; p++) dot += a[i * k + p] * a[j * k + p];
      c[i * n + j] = beta * c[i * n + j] + alpha * dot;
    }
}

void covariance(int n, int d, real* data, real* cov) {
  int i, j, s;
  /* Centre each column, in place. */
  for (j = 0; j < d; j++) {
    real mean = 0;
    for (s = 0; s < n; s++) mean += AT(data, s, j, d);
    mean /= (real)n;
    for (s = 0; s < n; s++) AT(data, s, j, d) -= mean;
  }
  /* One triangle, and its mirror image. */
  for (i = 0; i < d; i++)
    for (j = i; j < d; j++) {
      real dot = 0;
      for (s = 0; s < n; s++) dot += AT(data, s, i, d) * AT(data, s, j, d);
      AT(cov, i, j, d) = dot / (real)n;
      AT(cov, j, i, d) = AT(cov, i, j, d);
    }
}

/* Zeros lie round the image. */
void convolve(int filters, int channels, int h, int w, const real* image, const real* weight, real* out) {
  int f, c, y, x, dy, dx;
  for (f = 0; f < filters; f++)
    for (y = 0; y < h; y++)
      for (x = 0; x < w; x++) {
        real total = 0;
        for (c = 0; c < channels; c++)
          for (dy = 0; dy < TAPS; dy++)
            for (dx = 0; dx < TAPS; dx++) {
              int row = y + dy - 1, column = x + dx - 1;
              if (row >= 0 && row < h && column >= 0 && column < w)
                total +=
                    image[(c * h + row) * w + column] * weight[((f * channels + c) * TAPS + dy) * TAPS + dx];
            }
        out[(f * h + y) * w + x] = total;
      }
}

void stencil2(int m, int n, const real* u, real* next) {
  int i, j, at;
  for (i = 1; i < m - 1; i++)
    for (j = 1; j < n - 1; j++) {
      at = i * n + j;
      next[at] = CENTRE * u[at] + 0.15f * (u[at - 1] + u[at + 1] + u[at - n] + u[at + n]);
    }
}

#define CELL(i, j, k) (((i) * ny + (j)) * nz + (k))

void stencil3(int nx, int ny, int nz, const real* u, real* next) {
  int i, j, k;
  for (i = 1; i <= nx - 2; i++)
    for (j = 1; j <= ny - 2; j++)
      for (k = 1; k <= nz - 2; k++)
        next[CELL(i, j, k)] = CENTRE * u[CELL(i, j, k)] +
                              0.1f * (u[CELL(i - 1, j, k)] + u[CELL(i + 1, j, k)] + u[CELL(i, j - 1, k)] +
                                      u[CELL(i, j + 1, k)] + u[CELL(i, j, k - 1)] + u[CELL(i, j, k + 1)]);
}

void softmax(int m, int n, const real* x, real* y) {
  int i, j;
  real top, total;
  for (i = 0; i < m; i++) {
    top = x[i * n];
    for (j = 1; j < n; j++) top = MAX(top, x[i * n + j]);
    total = 0;
    for (j = 0; j < n; j++) {
      y[i * n + j] = expf(x[i * n + j] - top);
      total += y[i * n + j];
    }
    for (j = 0; j < n; j++) y[i * n + j] /= total;
  }
}

/* Of values from 0 to 1; the others go to the bins at the ends. */
void histogram(int n, const real* x, unsigned* count) {
  int i = 0;
  memset(count, 0, BINS * sizeof(unsigned));
  while (i < n) {
    int bin = (int)(x[i] * BINS);
    if (bin < 0) bin = 0;
    if (bin >= BINS) bin = BINS - 1;
    count[bin] += 1;
    i++;
  }
}

/* Overwrites x, the right side, with the solution. */
void substitute(int n, const real* lower, real* x) {
  int i, j;
  real rest;
  for (i = 0; i < n; i++) {
    rest = x[i];
    for (j = 0; j < i; j++) rest -= AT(lower, i, j, n) * x[j];
    x[i] = rest / AT(lower, i, i, n);
  }
}
