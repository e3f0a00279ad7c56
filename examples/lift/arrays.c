// Numerical kernels in C99, with variable-length arrays that are updated in place.
#include <math.h>

// C = alpha A B + beta C
void gemm(int m, int n, int k, double alpha, double beta, const double A[m][k], const double B[k][n],
          double C[m][n]) {
  for (int i = 0; i < m; i++) {
    for (int j = 0; j < n; j++) C[i][j] *= beta;
    for (int p = 0; p < k; p++)
      for (int j = 0; j < n; j++) C[i][j] += alpha * A[i][p] * B[p][j];
  }
}

// D = (A B) C
void chain(int m, int k, int l, int n, const double A[m][k], const double B[k][l], const double C[l][n],
           double D[m][n]) {
  double AB[m][l];
  for (int i = 0; i < m; i++)
    for (int j = 0; j < l; j++) {
      AB[i][j] = 0;
      for (int p = 0; p < k; p++) AB[i][j] += A[i][p] * B[p][j];
    }
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      D[i][j] = 0;
      for (int p = 0; p < l; p++) D[i][j] += AB[i][p] * C[p][j];
    }
}

// y = A' (A x)
void normal_product(int m, int n, const double A[m][n], const double x[n], double y[n]) {
  for (int j = 0; j < n; j++) y[j] = 0;
  for (int i = 0; i < m; i++) {
    double dot = 0;
    for (int j = 0; j < n; j++) dot += A[i][j] * x[j];
    for (int j = 0; j < n; j++) y[j] += A[i][j] * dot;
  }
}

// The lower triangle of C = alpha A A' + beta C
void rank_update(int n, int k, double alpha, double beta, const double A[n][k], double C[n][n]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) {
      C[i][j] *= beta;
      for (int p = 0; p < k; p++) C[i][j] += alpha * A[i][p] * A[j][p];
    }
}

void covariance(int n, int d, const double data[n][d], double mean[d], double cov[d][d]) {
  for (int j = 0; j < d; j++) {
    mean[j] = 0;
    for (int s = 0; s < n; s++) mean[j] += data[s][j];
    mean[j] /= n;
  }
  for (int i = 0; i < d; i++)
    for (int j = 0; j < d; j++) {
      cov[i][j] = 0;
      for (int s = 0; s < n; s++) cov[i][j] += (data[s][i] - mean[i]) * (data[s][j] - mean[j]);
      cov[i][j] /= n - 1;  // unbiased
    }
}

// Without padding.
void convolve(int filters, int channels, int h, int w, int r, const float image[channels][h][w],
              const float weight[filters][channels][r][r], float out[filters][h - r + 1][w - r + 1]) {
  for (int f = 0; f < filters; f++)
    for (int y = 0; y <= h - r; y++)
      for (int x = 0; x <= w - r; x++) {
        out[f][y][x] = 0;
        for (int c = 0; c < channels; c++)
          for (int dy = 0; dy < r; dy++)
            for (int dx = 0; dx < r; dx++) out[f][y][x] += image[c][y + dy][x + dx] * weight[f][c][dy][dx];
      }
}

void stencil2(int m, int n, const double u[m][n], double next[m][n]) {
  for (int i = 1; i < m - 1; i++)
    for (int j = 1; j < n - 1; j++)
      next[i][j] = 0.2 * (u[i][j] + u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]);
}

void stencil3(int n, double rate, const double u[n][n][n], double next[n][n][n]) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      for (int k = 1; k < n - 1; k++) {
        const double around = u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k] +
                              u[i][j][k - 1] + u[i][j][k + 1];
        next[i][j][k] = u[i][j][k] + rate * (around - 6 * u[i][j][k]);
      }
}

void softmax(int m, int n, const float x[m][n], float y[m][n]) {
  for (int i = 0; i < m; i++) {
    // The largest is taken off, so that nothing overflows.
    float top = -INFINITY;
    for (int j = 0; j < n; j++) top = fmaxf(top, x[i][j]);
    float total = 0;
    for (int j = 0; j < n; j++) total += expf(x[i][j] - top);
    for (int j = 0; j < n; j++) y[i][j] = expf(x[i][j] - top) / total;
  }
}

void histogram(int n, int bins, const int bin[n], int count[bins]) {
  for (int b = 0; b < bins; b++) count[b] = 0;
  for (int i = 0; i < n; i++) count[bin[i]]++;
}

// Solves L x = b.
void substitute(int n, const double L[n][n], const double b[n], double x[n]) {
  for (int i = 0; i < n; i++) {
    x[i] = b[i];
    for (int j = 0; j < i; j++) x[i] -= L[i][j] * x[j];
    x[i] /= L[i][i];
  }
}
