// Has a plugin add a column of a to the diagonal of b, and prints c. Usage: overrides PLUGIN SUM.bin
#include <dlfcn.h>
#include <hipdnn_go/plugin.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(name, ...) ((__typeof__(&name))dlsym(plugin, #name))(__VA_ARGS__)
#define EXPECT(status, ...) \
  if (CALL(__VA_ARGS__) != HIPDNN_PLUGIN_STATUS_##status) printf("line %d\n", __LINE__), exit(1)

int main(int count, char** arguments) {
  static char bytes[1 << 16];
  void* plugin = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!plugin) return 1;
  const hipdnnPluginConstData_t graph = {bytes, fread(bytes, 1, sizeof bytes, fopen(arguments[2], "rb"))};
  struct {
    uint32_t root;
    uint16_t slots[4];
    int32_t back;
    int64_t engine;
  } table = {12, {6, 12, 4}, 8, 0};
  const hipdnnPluginConstData_t config = {&table, sizeof table};
  hipdnnEnginePluginHandle_t handle;
  hipdnnEnginePluginExecutionContext_t context;
  uint32_t engines;
  EXPECT(SUCCESS, hipdnnEnginePluginCreate, &handle);
  EXPECT(SUCCESS, hipdnnEnginePluginGetApplicableEngineIds, handle, &graph, &table.engine, 1, &engines);
  EXPECT(SUCCESS, hipdnnEnginePluginCreateExecutionContext, handle, &config, &graph, &context);

  // What runs is the plan as it comes back from its bytes.
  hipdnnPluginConstData_t saved;
  EXPECT(SUCCESS, hipdnnEnginePluginSerializeExecutionContext, handle, context, &saved);
  EXPECT(SUCCESS, hipdnnEnginePluginDestroyExecutionContext, handle, context);
  const hipdnnPluginConstData_t cut = {saved.ptr, saved.size - 1};
  EXPECT(INVALID_VALUE, hipdnnEnginePluginCreateExecutionContextFromSerialized, handle, &cut, &context);
  EXPECT(SUCCESS, hipdnnEnginePluginCreateExecutionContextFromSerialized, handle, &saved, &context);
  EXPECT(SUCCESS, hipdnnEnginePluginDestroySerializedExecutionContext, handle, &saved);

  _Alignas(16) float a[] = {1, 2, 3, 4}, b[] = {10, 20, 30, 40}, c[4] = {0};
  const hipdnnPluginDeviceBuffer_t buffers[] = {{1, a}, {2, b}, {3, c}};
  const int64_t uids[] = {3, 2, 1}, column[] = {2, 1};
  const int64_t* dims[] = {column, column, column};
  const int64_t* strides[] = {(const int64_t[]){1, 1}, (const int64_t[]){3, 1}, (const int64_t[]){2, 1}};
  const uint32_t ranks[] = {2, 2, 2};
#define EXECUTE(status, overrides, lists)                                                                           \
  EXPECT(status, hipdnnEnginePluginExecuteOpGraphWithOverrides, handle, context, NULL, buffers, 3, overrides, uids, \
         ranks, lists, strides)
  EXECUTE(BAD_PARAM, 3, NULL);
  EXECUTE(BAD_PARAM, 2, dims);  // a keeps both of its columns
  EXECUTE(SUCCESS, 3, dims);
  printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  return 0;
}
