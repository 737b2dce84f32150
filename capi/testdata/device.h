// Memory and streams of the device that HIPDNN_DEVICE names: host, cuda or hip. The caller's driver provides them, as
// it would in a real host.
#pragma once
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* driver;  // null for the host
static int is_cuda;

// The two drivers' calls differ only in their names.
#define DRIVER(cuda, hip, ...)                                         \
  if (((int (*)())dlsym(driver, is_cuda ? #cuda : #hip))(__VA_ARGS__)) \
  fprintf(stderr, "%s failed\n", is_cuda ? #cuda : #hip), exit(1)

static inline void open_device(void) {
  const char* name = getenv("HIPDNN_DEVICE");
  if (!name || strncmp(name, "host", 4) == 0) return;
  is_cuda = strncmp(name, "cuda", 4) == 0;
  if (!(driver = dlopen(is_cuda ? "libcuda.so.1" : "libamdhip64.so.6", RTLD_NOW)) &&
      !(driver = dlopen("libamdhip64.so", RTLD_NOW)))
    fprintf(stderr, "%s\n", dlerror()), exit(1);
  DRIVER(cuInit, hipInit, 0);
}

// It makes the first GPU the calling thread's. The stream does not wait for the default one, so work that goes there by
// mistake would race.
static inline void* new_stream(void) {
  void *context, *stream = NULL;
  if (!driver) return NULL;
  DRIVER(cuDevicePrimaryCtxRetain, hipDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, hipCtxSetCurrent, context);
  DRIVER(cuStreamCreate, hipStreamCreateWithFlags, &stream, 1);
  return stream;
}

static inline void* allocate(size_t bytes) {
  void* memory;
  if (!driver) return aligned_alloc(256, bytes / 256 * 256 + 256);
  DRIVER(cuMemAlloc_v2, hipMalloc, &memory, bytes + 1);
  return memory;
}

static inline void release(void* memory) {
  if (!driver)
    free(memory);
  else
    DRIVER(cuMemFree_v2, hipFree, memory);
}

static inline void upload(void* to, const void* from, size_t bytes, void* stream) {
  if (!driver)
    memcpy(to, from, bytes);
  else
    DRIVER(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, to, from, bytes, stream);
}

static inline void download(void* to, const void* from, size_t bytes, void* stream) {
  if (!driver) return (void)memcpy(to, from, bytes);
  DRIVER(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, to, from, bytes, stream);
  DRIVER(cuStreamSynchronize, hipStreamSynchronize, stream);
}
