// The CPU behind the driver interface. A module is a shared library in which each kernel has an entry
// point that runs workgroups until none is left. Launches are synchronous.
#define _GNU_SOURCE
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static _Thread_local const char* last_error;

static int fail(const char* text) {
  last_error = text;
  return text != NULL;
}

static int error_string(int code, const char** text) {
  *text = last_error;
  return 0;
}
static int nothing(handle h) { return 0; }
static int context_get(handle* context) {
  *context = 0;
  return 0;
}
static int release(handle address) {
  free((void*)address);
  return 0;
}
static int upload(handle to, const void* from, size_t bytes, handle stream) {
  memcpy((void*)to, from, bytes);
  return 0;
}
static int download(void* to, handle from, size_t bytes, handle stream) {
  memcpy(to, (void*)from, bytes);
  return 0;
}
static int copy(handle to, handle from, size_t bytes, handle stream) {
  memcpy((void*)to, (void*)from, bytes);
  return 0;
}
static int fill(handle to, unsigned char value, size_t bytes, handle stream) {
  memset((void*)to, value, bytes);
  return 0;
}

static int alloc(handle* address, size_t bytes) {
  return posix_memalign((void**)address, 256, bytes) ? fail("out of memory") : 0;
}

typedef struct {
  void* library;
  int file;
  char path[32];
} module;

static int module_load_sized(handle* out, const void* image, size_t bytes) {
  module* m = calloc(1, sizeof *m);
  if (!m) return fail("out of memory");
  m->file = memfd_create("hipdnn-kernels", MFD_CLOEXEC);
  snprintf(m->path, sizeof m->path, "/proc/self/fd/%d", m->file);
  if (m->file >= 0 && write(m->file, image, bytes) == (ssize_t)bytes)
    m->library = dlopen(m->path, RTLD_NOW | RTLD_LOCAL);
  if (!m->library) {
    close(m->file);
    free(m);
    return fail("the code is no shared library for this machine, or the process has no file descriptor left");
  }
  *out = (handle)m;
  return 0;
}

static int module_unload(handle h) {
  module* m = (module*)h;
  dlclose(m->library);
  // The linker knows a library by its path, so the path may be reused only once the library is gone.
  if (!dlopen(m->path, RTLD_NOW | RTLD_NOLOAD)) close(m->file);
  free(m);
  return 0;
}

static int module_function(handle* function, handle h, const char* name) {
  char symbol[256];
  snprintf(symbol, sizeof symbol, "%s_entry", name);
  *function = (handle)dlsym(((module*)h)->library, symbol);
  return *function ? 0 : fail("the code has no such kernel");
}

typedef struct {
  const char* (*entry)(void** args, uint64_t* next, unsigned blocks, unsigned batch);
  void** args;
  uint64_t next;
  unsigned blocks, batch;
  const char* fault;
} job;

static void* work(void* p) {
  job* j = p;
  const char* fault = j->entry(j->args, &j->next, j->blocks, j->batch);
  if (fault) __atomic_store_n(&j->fault, fault, __ATOMIC_RELAXED);
  return NULL;
}

static int launch_kernel(handle function, unsigned blocks, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                         unsigned bz, unsigned shared, handle stream, void** args, void** extra) {
  enum { MAX_HELPERS = 255, BATCHES_PER_CORE = 16 };
  cpu_set_t allowed;
  unsigned cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed), helpers = 0;
  job j = {(void*)function, args, 0, blocks, blocks / (cores * BATCHES_PER_CORE) + 1, NULL};
  pthread_t threads[MAX_HELPERS];
  while (helpers + 1 < cores && helpers + 1 < blocks && helpers < MAX_HELPERS &&
         !pthread_create(&threads[helpers], NULL, work, &j))
    helpers++;
  work(&j);
  while (helpers) pthread_join(threads[--helpers], NULL);
  return fail(j.fault);
}

static int event_create(handle* event, unsigned flags) { return alloc(event, sizeof(struct timespec)); }
static int event_record(handle event, handle stream) { return clock_gettime(CLOCK_MONOTONIC, (struct timespec*)event); }

static int event_elapsed(float* ms, handle start, handle end) {
  const struct timespec *a = (void*)start, *b = (void*)end;
  *ms = (b->tv_sec - a->tv_sec) * 1e3 + (b->tv_nsec - a->tv_nsec) * 1e-6;
  return 0;
}

const driver* host_driver(void) {
  static const driver host = {
      .error_string = error_string,
      .context_get = context_get,
      .stream_sync = nothing,
      .alloc = alloc,
      .release = release,
      .upload = upload,
      .download = download,
      .copy = copy,
      .fill = fill,
      .module_load_sized = module_load_sized,
      .module_unload = module_unload,
      .module_function = module_function,
      .launch = launch_kernel,
      .event_create = event_create,
      .event_destroy = release,
      .event_record = event_record,
      .event_elapsed = event_elapsed,
  };
  return &host;
}
