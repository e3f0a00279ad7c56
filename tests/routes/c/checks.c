// Calls generated code from plain C.
#include <complex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "entries.tdsl.h"

static tdsl_context context;

#define CHECK(condition) check(condition, #condition, __LINE__)
#define REFUSED(call, code, text) CHECK((call) == (code) && strstr(context.message, text) != NULL)

static void check(bool holds, const char* condition, int line) {
  if (holds) return;
  printf("line %d: %s\nthe last message: %s\n", line, condition, context.message);
  exit(1);
}

static DLTensor tensor(void* data, uint8_t code, uint8_t bits, int rank, int64_t* shape) {
  return (DLTensor){
      .data = data, .device = {kDLCPU, 0}, .ndim = rank, .dtype = {code, bits, 1}, .shape = shape};
}

static void sizes_strides_and_offsets(void) {
  float cells[] = {0, 1, 2, 3, 4}, padded[6], first = 0;
  DLTensor x = tensor(cells, kDLFloat, 32, 2, (int64_t[]){2, 2});
  x.byte_offset = sizeof(float);
  x.strides = (int64_t[]){1, 2};
  int64_t shape[2];
  CHECK(entries_pad_cpu_sizes(&context, &x, 1, shape, NULL) == TDSL_OK && shape[0] == 2 && shape[1] == 3);

  const DLTensor y = tensor(padded, kDLFloat, 32, 2, shape), scalar = tensor(&first, kDLFloat, 32, 0, NULL);
  CHECK(entries_pad_cpu(NULL, &x, 1, 257, &y, &scalar) == TDSL_OK);
  CHECK(memcmp(padded, (float[]){1, 3, 256, 2, 4, 256}, sizeof padded) == 0 && first == 1);
  REFUSED(entries_pad_cpu(&context, &x, 2, 0, &y, &scalar), TDSL_INVALID_ARGUMENT,
          "axis 1 of 'y' has extent 3");
  REFUSED(entries_pad_cpu_sizes(&context, &x, -1, shape, NULL), TDSL_INVALID_ARGUMENT, "N would be -1");
}

static void complex_values_in_place(void) {
  float complex cells[] = {1, 2 + I};
  const DLTensor z = tensor(cells, kDLComplex, 64, 1, (int64_t[]){2});
  CHECK(entries_turn_cpu(&context, &z, (tdsl_complex){0, 1}, true) == TDSL_OK);
  CHECK(cells[0] == I && cells[1] == -1 + 2 * I);
}

static void scratch_and_faults(void) {
  int32_t cells[] = {10, 20, 30}, found[2];
  uint8_t places[] = {2, 0};
  const DLTensor x = tensor(cells, kDLInt, 32, 1, (int64_t[]){3});
  const DLTensor at = tensor(places, kDLUInt, 8, 1, (int64_t[]){2}),
                 y = tensor(found, kDLInt, 32, 1, at.shape);
  CHECK(entries_twice_at_cpu_sizes(&context, &x, &at, NULL, &context.scratch_bytes) == TDSL_OK);
  CHECK(context.scratch_bytes >= sizeof cells);
  context.scratch = malloc(context.scratch_bytes);
  CHECK(entries_twice_at_cpu(&context, &x, &at, &y) == TDSL_OK && found[0] == 60 && found[1] == 20);
  places[1] = 3;
  REFUSED(entries_twice_at_cpu(&context, &x, &at, &y), TDSL_OUT_OF_RANGE, "subscript 3 is out of range");
  context.scratch_bytes = 1;
  REFUSED(entries_twice_at_cpu(&context, &x, &at, &y), TDSL_OUT_OF_MEMORY, "bytes of scratch");
  free(context.scratch);
  context = (tdsl_context){0};
}

static void refuses(const DLTensor* z, const char* text) {
  REFUSED(entries_turn_cpu(&context, z, (tdsl_complex){0, 0}, true), TDSL_INVALID_ARGUMENT, text);
  CHECK(entries_turn_cpu(NULL, z, (tdsl_complex){0, 0}, true) == TDSL_INVALID_ARGUMENT);
}

static void wrong_tensors(void) {
  float complex cells[] = {1, 2};
  const DLTensor good = tensor(cells, kDLComplex, 64, 1, (int64_t[]){1});
  DLTensor wrong[] = {good, good, good, good, good, good, good};
  wrong[0].dtype.code = kDLFloat;
  wrong[1].dtype.lanes = 4;
  wrong[2].ndim = 0;
  wrong[3].device.device_type = kDLCUDA;
  wrong[4].byte_offset = 2;
  wrong[5].shape = NULL;
  wrong[6].data = NULL;
  refuses(&wrong[0], "turn: 'entry' has the element type f64, but must have c64");
  refuses(&wrong[1], "DLPack's {5, 64, 4}");
  refuses(&wrong[2], "'entry' has rank 0, but must have 1");
  refuses(&wrong[3], "runs on the CPU, but 'entry' is not in its memory");
  refuses(&wrong[4], "not aligned to 4 bytes");
  refuses(&wrong[5], "has no shape");
  refuses(&wrong[6], "null pointer");
  refuses(NULL, "null pointer");
  CHECK(cells[0] == 1);
}

int main(void) {
  sizes_strides_and_offsets();
  complex_values_in_place();
  scratch_and_faults();
  wrong_tensors();
  puts("every check passed");
}
