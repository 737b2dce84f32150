#include "vector.h"

#include "vector_sum.h"

const char* vector_add_and_sum(const float* a, const float* b, size_t n, float* sum, const char* device) {
  if (n != VECTOR_SUM_A_DATA_BYTES / sizeof *a) return "the library was compiled for another length";
  vector_sum_program* program;
  const char* error = vector_sum_open(&program, device);
  if (!error) error = vector_sum_run(program, a, b, sum);
  vector_sum_close(program);
  return error;
}
