// Loads a HIP runtime first, as PyTorch would, and then asks the plugin and the library to take a graph.
// Usage: loaded RUNTIME PLUGIN LIBRARY GRAPH
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hipdnn_go/backend.h>
#include <hipdnn_go/plugin.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(library, name, ...) ((__typeof__(&name))dlsym(library, #name))(__VA_ARGS__)

static void* load(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) fprintf(stderr, "%s\n", dlerror()), exit(1);
  return library;
}

static void print_warning(hipdnnSeverity_t severity, const char* text) {
  if (severity == HIPDNN_SEV_WARN) puts(text);
}

static int count_runtime(struct dl_phdr_info* info, size_t size, void* count) {
  (void)size;
  *(int*)count += strstr(info->dlpi_name, "libamdhip64") != NULL;
  return 0;
}

int main(int count, char** given) {
  static char text[1 << 16];
  FILE* file = count == 5 ? fopen(given[4], "rb") : NULL;
  if (!file) return 1;
  const hipdnnPluginConstData_t graph = {text, fread(text, 1, sizeof text, file)};
  load(given[1]);

  void* plugin = load(given[2]);
  hipdnnEnginePluginHandle_t handle;
  uint32_t engines;
  if (CALL(plugin, hipdnnPluginSetLoggingCallback, print_warning) || CALL(plugin, hipdnnEnginePluginCreate, &handle) ||
      CALL(plugin, hipdnnEnginePluginGetApplicableEngineIds, handle, &graph, NULL, 0, &engines))
    return 1;

  void* library = load(given[3]);
  hipdnnHandle_t own;
  const char* status = CALL(library, hipdnnGetErrorString, CALL(library, hipdnnCreate, &own));

  int runtimes = 0;
  dl_iterate_phdr(count_runtime, &runtimes);
  printf("%u engines, %s, %d runtimes\n", engines, status, runtimes);
  return 0;
}
