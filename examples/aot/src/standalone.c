/* Runs the graph through its generated functions. The first argument may name a device. */
#include <stdio.h>

#include "vector_sum.h"

enum { N = VECTOR_SUM_A_DATA_BYTES / sizeof(float) };

int main(int argc, char** argv) {
  float a[N], b[N], sum;
  for (int i = 0; i < N; i++) a[i] = i, b[i] = 2 * i;

  vector_sum_program* program;
  const char* error = vector_sum_open(&program, argc > 1 ? argv[1] : NULL);
  if (!error) error = vector_sum_run(program, a, b, &sum);
  if (error)
    fprintf(stderr, "%s\n", error);
  else
    printf("%.0f\n", sum);
  vector_sum_close(program);
  return error != NULL;
}
