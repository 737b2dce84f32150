// Loads a plugin as hipDNN does, and runs every case from eight threads. Usage: host PLUGIN CASE...
// A case holds, as 64-bit words and bytes: the graph's size and the graph, the count of tensors, and for each its uid,
// whether it is passed by value, its size, what it holds before and what it must hold after.
#ifdef UPSTREAM
#include <hipdnn_plugin_sdk/EnginePluginApi.h>
#else
#include <hipdnn_go/plugin.h>
#endif
#include <pthread.h>
#include <stdatomic.h>

#include "device.h"

enum { THREADS = 8, MOST_TENSORS = 64 };
#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, last_error()), exit(1)
#define CALL(name, ...) ((__typeof__(&name))dlsym(plugin, #name))(__VA_ARGS__)
#define MUST(...) CHECK(CALL(__VA_ARGS__) == HIPDNN_PLUGIN_STATUS_SUCCESS)

static void* plugin;
static char** arguments;
static int cases;
static atomic_int messages, runs;

static const char* last_error(void) {
  const char* text = dlerror();
  if (plugin) CALL(hipdnnPluginGetLastErrorString, &text);
  return text;
}

static void count_message(hipdnnSeverity_t severity, const char* text) {
  messages += severity == HIPDNN_SEV_ERROR && strstr(text, "API failed");
}

static void* take(FILE* file, size_t bytes) {
  void* data = aligned_alloc(256, bytes / 256 * 256 + 256);
  CHECK(data && fread(data, 1, bytes, file) == bytes);
  return data;
}

static int64_t word(FILE* file) {
  int64_t value;
  CHECK(fread(&value, sizeof value, 1, file) == 1);
  return value;
}

static void run(hipdnnEnginePluginHandle_t handle, void* stream, const char* path) {
  FILE* file = fopen(path, "rb");
  CHECK(file);
  hipdnnPluginConstData_t graph = {NULL, word(file)}, details, damaged = {"\x08\0\0\0\xff\xff\xff\xff\xff", 9};
  graph.ptr = take(file, graph.size);
  struct {
    uint32_t root;
    uint16_t slots[4];
    int32_t back;
    int64_t engine;
  } table = {12, {6, 12, 4}, 8, 0};
  const hipdnnPluginConstData_t config = {&table, sizeof table};
  uint32_t count;
  MUST(hipdnnEnginePluginGetApplicableEngineIds, handle, &damaged, NULL, 0, &count);
  CHECK(count == 0);
  MUST(hipdnnEnginePluginGetApplicableEngineIds, handle, &graph, &table.engine, 1, &count);
  CHECK(count == 1);
  MUST(hipdnnEnginePluginGetEngineDetails, handle, table.engine, &graph, &details);
  MUST(hipdnnEnginePluginDestroyEngineDetails, handle, &details);
  CHECK(!details.ptr && !details.size);

  size_t promised, needed, sizes[MOST_TENSORS];
  hipdnnEnginePluginExecutionContext_t context;
  MUST(hipdnnEnginePluginGetWorkspaceSize, handle, &config, &graph, &promised);
  CHECK(CALL(hipdnnEnginePluginCreateExecutionContext, handle, &damaged, &graph, &context) ==
        HIPDNN_PLUGIN_STATUS_INVALID_VALUE);
  MUST(hipdnnEnginePluginCreateExecutionContext, handle, &config, &graph, &context);
  free(memset((void*)graph.ptr, 0, graph.size));
  MUST(hipdnnEnginePluginGetWorkspaceSizeFromExecutionContext, handle, context, &needed);
  CHECK(needed <= promised && (count = word(file)) <= MOST_TENSORS);

  hipdnnPluginDeviceBuffer_t buffers[MOST_TENSORS];
  void *held[MOST_TENSORS], *wanted[MOST_TENSORS], *workspace = allocate(needed);
  for (uint32_t i = count; i-- > 0;) {
    buffers[i].uid = word(file);
    const int64_t by_value = word(file);
    sizes[i] = word(file), buffers[i].ptr = held[i] = take(file, sizes[i]), wanted[i] = take(file, sizes[i]);
    if (!by_value) upload(buffers[i].ptr = allocate(sizes[i]), held[i], sizes[i], stream);
  }
  CHECK(CALL(hipdnnEnginePluginExecuteOpGraph, handle, context, workspace, buffers + 1, count - 1) ==
            HIPDNN_PLUGIN_STATUS_BAD_PARAM &&
        strstr(last_error(), "uid"));
  MUST(hipdnnEnginePluginExecuteOpGraph, handle, context, workspace, buffers, count);
  for (uint32_t i = 0; i < count; i++) {
    if (buffers[i].ptr != held[i]) download(held[i], buffers[i].ptr, sizes[i], stream), release(buffers[i].ptr);
    CHECK(memcmp(held[i], wanted[i], sizes[i]) == 0);
    free(held[i]), free(wanted[i]);
  }
  MUST(hipdnnEnginePluginDestroyExecutionContext, handle, context);
  CHECK(CALL(hipdnnEnginePluginExecuteOpGraph, handle, context, workspace, buffers, count) ==
        HIPDNN_PLUGIN_STATUS_BAD_PARAM);
  release(workspace), fclose(file), runs++;
}

static void* work(void* first) {
  hipdnnEnginePluginHandle_t handle;
  void* stream = new_stream();
  MUST(hipdnnEnginePluginCreate, &handle);
  MUST(hipdnnEnginePluginSetStream, handle, stream);
  for (int i = 0; i < cases; i++) run(handle, stream, arguments[2 + ((intptr_t)first + i) % cases]);
  MUST(hipdnnEnginePluginDestroy, handle);
  CHECK(CALL(hipdnnEnginePluginDestroy, handle) == HIPDNN_PLUGIN_STATUS_BAD_PARAM);
  return NULL;
}

static void* load_run_and_close(void* unused) {
  pthread_t threads[THREADS];
  CHECK((plugin = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL)));
  MUST(hipdnnPluginSetLoggingCallback, count_message);
  for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void*)i) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  CHECK(dlclose(plugin) == 0);
  return unused;
}

int main(int count, char** given) {
  arguments = given;
  open_device();
  for (int round = 0; round < 2; round++) {
    pthread_t loader;
    cases = round ? 1 : count - 2;
    CHECK(pthread_create(&loader, NULL, load_run_and_close, NULL) == 0 && pthread_join(loader, NULL) == 0);
  }
  printf("%d runs, %d errors logged\n", runs, messages);
  return 0;
}
