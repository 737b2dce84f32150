// Makes comgr 2 look like comgr 3, which dropped three of its actions and so renumbered the rest. Every other function
// is found in the real library, which this one is linked with.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

void amd_comgr_get_version(size_t* major, size_t* minor) { *major = 3, *minor = 0; }

int amd_comgr_do_action(int action, uint64_t info, uint64_t in, uint64_t out) {
  enum { ADD_DEVICE_LIBRARIES = 3, OPTIMIZE = 5, COMPILE_TO_FATBIN = 14 };
  int (*real)(int, uint64_t, uint64_t, uint64_t) = dlsym(RTLD_NEXT, "amd_comgr_do_action");
  fprintf(stderr, "comgr 3 runs %d\n", action);
  action += action >= ADD_DEVICE_LIBRARIES;
  action += action >= OPTIMIZE;
  action += action >= COMPILE_TO_FATBIN;
  return real(action, info, in, out);
}
