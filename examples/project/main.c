// The same from C, on DLPack tensors.
#include <stdio.h>

#include "signals.tdsl.h"

int main(void) {
  float x[] = {-1, 2, 3}, y[3];
  int64_t shape[] = {3};
  const DLTensor input = {
      .data = x, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  DLTensor output = input;
  output.data = y;

  tdsl_context context = {0};
  if (signals_rectify_cpu(&context, &input, 2, &output) != TDSL_OK) {
    fprintf(stderr, "%s\n", context.message);
    return 1;
  }
  printf("%g %g %g\n", y[0], y[1], y[2]);
}
