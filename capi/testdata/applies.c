// Prints a plugin's interface version, and how many of its engines take a graph. Usage: applies PLUGIN GRAPH
#include <dlfcn.h>
#include <hipdnn_go/plugin.h>
#include <stdio.h>

#define FAILS(name, ...) (((__typeof__(&name))dlsym(plugin, #name))(__VA_ARGS__) != HIPDNN_PLUGIN_STATUS_SUCCESS)

int main(int count, char** arguments) {
  static char bytes[1 << 16];
  void* plugin = count == 3 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  FILE* file = plugin ? fopen(arguments[2], "rb") : NULL;
  if (!file) return 1;
  const hipdnnPluginConstData_t graph = {bytes, fread(bytes, 1, sizeof bytes, file)};
  hipdnnEnginePluginHandle_t handle;
  const char* version;
  uint32_t engines;
  if (FAILS(hipdnnPluginGetApiVersion, &version) || FAILS(hipdnnEnginePluginCreate, &handle) ||
      FAILS(hipdnnEnginePluginGetApplicableEngineIds, handle, &graph, NULL, 0, &engines))
    return 1;
  printf("interface %s, %u engines\n", version, engines);
  return 0;
}
