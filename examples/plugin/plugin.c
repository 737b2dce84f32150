// A complete engine plugin. Its one engine adds two packed tensors of floats on the CPU, so it is for the device host.
//
//   cc -shared -fPIC -I capi/include examples/plugin/plugin.c -o libexample.so
//   hipdnnc run examples/plugin/sum.json --device host --plugins ./libexample.so --engine EXAMPLE_SUM --seed 1
//   --outputs c.safetensors
#include <hipdnn_go/plugin.h>
#include <stdlib.h>
#include <string.h>

#ifndef ENGINE_NAME
#define ENGINE_NAME "EXAMPLE_SUM"
#endif
#ifndef INTERFACE_VERSION
#define INTERFACE_VERSION "1.0.0"
#endif
#define OK HIPDNN_PLUGIN_STATUS_SUCCESS
#define NEED(condition) \
  if (!(condition)) return last_error = "it needs " #condition, HIPDNN_PLUGIN_STATUS_BAD_PARAM

typedef hipdnnPluginStatus_t status;
typedef hipdnnEnginePluginHandle_t handle;
typedef hipdnnEnginePluginExecutionContext_t context;
typedef const hipdnnPluginConstData_t* data;
struct HipdnnEnginePluginHandle {
  hipStream_t stream;
};
struct HipdnnEnginePluginExecutionContext {
  int64_t uids[3], elements;
};

static _Thread_local const char* last_error = "";
static hipdnnCallback_t logger;

static int64_t engine_id(void) {
  uint64_t hash = 0xcbf29ce484222325u;
  for (const char* c = ENGINE_NAME; *c; c++) hash = (hash ^ (unsigned char)*c) * 0x100000001b3u;
  return (int64_t)hash;
}

// Enough of FlatBuffers to read a graph, which the host has checked. Fields are numbered as in graph.fbs.
typedef const uint8_t* place;
static int64_t number(place at, size_t bytes) {
  int64_t value = 0;
  return at ? (memcpy(&value, at, bytes), value) : 0;
}
static place follow(place at) { return at ? at + number(at, 4) : NULL; }
static place field(place table, int id) {
  const place slots = table - (int32_t)number(table, 4);
  return 4 + 2 * id < number(slots, 2) && number(slots + 4 + 2 * id, 2) ? table + number(slots + 4 + 2 * id, 2) : NULL;
}

// Says whether the graph is one sum of three packed float tensors, and if so fills the context.
static int read_sum(data serialised, context sum) {
  enum { POINTWISE = 2, ADD = 2, FLOAT = 1 };
  const place graph = follow(serialised->ptr), tensors = follow(field(graph, 4)), nodes = follow(field(graph, 5));
  if (number(tensors, 4) != 3 || number(nodes, 4) != 1 || number(field(follow(nodes + 4), 2), 1) != POINTWISE) return 0;
  const place op = follow(field(follow(nodes + 4), 3));
  *sum = (struct HipdnnEnginePluginExecutionContext){
      {number(field(op, 5), 8), number(field(op, 6), 8), number(field(op, 8), 8)}, 0};
  for (int i = 0; i < 3; i++) {
    const place t = follow(tensors + 4 + 4 * i), strides = follow(field(t, 3)), dims = follow(field(t, 4));
    int64_t elements = 1;
    for (int64_t axis = number(dims, 4) - 1; axis >= 0; elements *= number(dims + 4 + 8 * axis--, 8))
      if (number(strides + 4 + 8 * axis, 8) != elements) return 0;
    if (number(field(t, 2), 1) != FLOAT || field(t, 7) || (i > 0 && elements != sum->elements)) return 0;
    sum->elements = elements;
  }
  return number(field(op, 0), 1) == ADD;
}

static status list(int listed, int64_t* engines, uint32_t room, uint32_t* count) {
  NEED(count && (engines || !room));
  if ((*count = listed) && room) *engines = engine_id();
  return OK;
}

status hipdnnPluginGetName(const char** name) {
  NEED(name);
  return *name = "example", OK;
}
status hipdnnPluginGetVersion(const char** version) {
  NEED(version);
  return *version = "1.0.0", OK;
}
status hipdnnPluginGetApiVersion(const char** version) {
  NEED(version);
  return *version = INTERFACE_VERSION, OK;
}
status hipdnnPluginGetType(hipdnnPluginType_t* type) {
  NEED(type);
  return *type = HIPDNN_PLUGIN_TYPE_ENGINE, OK;
}
void hipdnnPluginGetLastErrorString(const char** error) {
  if (error) *error = last_error;
}
status hipdnnPluginSetLoggingCallback(hipdnnCallback_t callback) { return logger = callback, OK; }

status hipdnnEnginePluginGetEngineName(int64_t engine, const char** name) {
  NEED(name);
  return *name = ENGINE_NAME, engine == engine_id() ? OK : HIPDNN_PLUGIN_STATUS_NOT_APPLICABLE;
}

status hipdnnEnginePluginGetAllEngineIds(int64_t* engines, uint32_t room, uint32_t* count) {
  return list(1, engines, room, count);
}
status hipdnnEnginePluginCreate(handle* h) {
  NEED(h && (*h = calloc(1, sizeof **h)));
  return OK;
}
status hipdnnEnginePluginDestroy(handle h) { return free(h), OK; }
status hipdnnEnginePluginSetStream(handle h, hipStream_t stream) {
  NEED(h);
  return h->stream = stream, OK;
}

status hipdnnEnginePluginGetApplicableEngineIds(handle h, data graph, int64_t* engines, uint32_t room,
                                                uint32_t* count) {
  struct HipdnnEnginePluginExecutionContext sum;
  NEED(h && graph);
  return list(read_sum(graph, &sum), engines, room, count);
}

// The details are a table with the engine's id alone, so with no knobs.
status hipdnnEnginePluginGetEngineDetails(handle h, int64_t engine, data graph, hipdnnPluginConstData_t* details) {
  struct table {
    uint32_t root;
    uint16_t slots[4];
    int32_t back;
    int64_t engine;
  }* table;
  NEED(h && graph && details && engine == engine_id() && (table = malloc(sizeof *table)));
  *table = (struct table){12, {6, 12, 4}, 8, engine};
  return *details = (hipdnnPluginConstData_t){table, sizeof *table}, OK;
}

status hipdnnEnginePluginDestroyEngineDetails(handle h, hipdnnPluginConstData_t* details) {
  NEED(h && details);
  free((void*)details->ptr);
  return *details = (hipdnnPluginConstData_t){0}, OK;
}

status hipdnnEnginePluginGetWorkspaceSize(handle h, data config, data graph, size_t* bytes) {
  NEED(h && config && graph && bytes);
  return *bytes = 0, OK;
}
status hipdnnEnginePluginGetWorkspaceSizeFromExecutionContext(handle h, context sum, size_t* bytes) {
  NEED(h && sum && bytes);
  return *bytes = 0, OK;
}
status hipdnnEnginePluginDestroyExecutionContext(handle h, context sum) {
  NEED(h);
  return free(sum), OK;
}

status hipdnnEnginePluginCreateExecutionContext(handle h, data config, data graph, context* made) {
  struct HipdnnEnginePluginExecutionContext sum;
  NEED(h && config && graph && made && read_sum(graph, &sum) && (*made = malloc(sizeof sum)));
  if (logger) logger(HIPDNN_SEV_INFO, "the sum is 100% ready");
  return **made = sum, OK;
}

status hipdnnEnginePluginExecuteOpGraph(handle h, context sum, void* workspace,
                                        const hipdnnPluginDeviceBuffer_t* buffers, uint32_t count) {
  float* tensors[3] = {0};
  (void)workspace;
  NEED(h && sum && buffers);
  for (uint32_t i = 0; i < 3 * count; i++)
    if (buffers[i / 3].uid == sum->uids[i % 3]) tensors[i % 3] = buffers[i / 3].ptr;
  NEED(tensors[0] && tensors[1] && tensors[2]);
  for (int64_t i = 0; i < sum->elements; i++) tensors[2][i] = tensors[0][i] + tensors[1][i];
  return OK;
}
