/* Calls the library: linked, or loaded from LIBRARY_PATH. The first argument may name a device. */
#include <dlfcn.h>
#include <stdio.h>

#include "vector.h"

enum { N = 1024 };

int main(int argc, char** argv) {
  float a[N], b[N], sum;
  for (int i = 0; i < N; i++) a[i] = i, b[i] = 2 * i;

#ifdef LIBRARY_PATH
  void* library = dlopen(LIBRARY_PATH, RTLD_NOW);
  __typeof__(&vector_add_and_sum) add_and_sum = library ? dlsym(library, "vector_add_and_sum") : NULL;
  if (!add_and_sum) return fprintf(stderr, "%s\n", dlerror()), 1;
#else
  __typeof__(&vector_add_and_sum) add_and_sum = vector_add_and_sum;
#endif

  const char* error = add_and_sum(a, b, N, &sum, argc > 1 ? argv[1] : NULL);
  if (error)
    fprintf(stderr, "%s\n", error);
  else
    printf("%.0f\n", sum);
  return error != NULL;
}
