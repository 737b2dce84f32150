#include "driver.h"

#include <stdio.h>

static const char* describe(const driver* api, int code) {
  const char* text = NULL;
  if (!code) return NULL;
  api->error_string(code, &text);
  return text ? text : "unknown driver error";
}

#define TRY(api, call)                    \
  do {                                    \
    int code = (api)->call;               \
    if (code) return describe(api, code); \
  } while (0)

// ON_DEVICE is the body of a function that evaluates one expression, whose value is an error, with a device current.
#define ON_DEVICE(d, work)                     \
  handle previous;                             \
  const char* error = drv_enter(d, &previous); \
  if (error) return error;                     \
  error = work;                                \
  drv_leave(d, previous);                      \
  return error
#define CALL_ON_DEVICE(d, call) ON_DEVICE(d, describe(d.api, d.api->call))

const char* drv_enter(device d, handle* previous) {
  TRY(d.api, context_get(previous));
  if (*previous != d.context) TRY(d.api, context_set(d.context));
  return NULL;
}

void drv_leave(device d, handle previous) {
  if (previous != d.context) d.api->context_set(previous);
}

const char* drv_start(const driver* api, int* count, int* version) {
  api->version(version);
  TRY(api, init(0));
  TRY(api, device_count(count));
  return NULL;
}

const char* drv_describe(const driver* api, int ordinal, device_info* info) {
  int id;
  TRY(api, device_get(&id, ordinal));
  TRY(api, device_name(info->name, sizeof info->name, id));
  TRY(api, device_memory(&info->memory, id));
  if (api->device_properties) {
    // hipDeviceProp_tR0600, of which only gcnArchName is needed.
    struct {
      _Alignas(8) char before[1160];
      char arch[256], after[1024];
    } properties = {0};
    TRY(api, device_properties(&properties, id));
    snprintf(info->arch, sizeof info->arch, "%.255s", properties.arch);
  }
  return NULL;
}

int drv_attribute(const driver* api, int ordinal, int attribute) {
  int id, value;
  return api->device_get(&id, ordinal) || api->device_attribute(&value, attribute, id) ? 0 : value;
}

int drv_current(const driver* api) {
  int device;
  return api->device_current(&device) ? -1 : device;
}

const char* drv_stream_device(const driver* api, handle stream, int* ordinal) {
  if (api->stream_device) return describe(api, api->stream_device(stream, ordinal));
  device owner = {api, 0};
  TRY(api, stream_context(stream, &owner.context));
  CALL_ON_DEVICE(owner, device_current(ordinal));
}

const char* drv_open(device* d, int ordinal) {
  int id;
  TRY(d->api, device_get(&id, ordinal));
  TRY(d->api, context_retain(&d->context, id));
  return NULL;
}

const char* drv_alloc(device d, handle* address, size_t bytes) { CALL_ON_DEVICE(d, alloc(address, bytes)); }
const char* drv_release(device d, handle address) { CALL_ON_DEVICE(d, release(address)); }
const char* drv_unload(device d, handle module) { CALL_ON_DEVICE(d, module_unload(module)); }
const char* drv_sync(device d, handle stream) { CALL_ON_DEVICE(d, stream_sync(stream)); }
const char* drv_event(device d, handle* event) { CALL_ON_DEVICE(d, event_create(event, 0)); }
const char* drv_event_destroy(device d, handle event) { CALL_ON_DEVICE(d, event_destroy(event)); }
const char* drv_record(device d, handle event, handle stream) { CALL_ON_DEVICE(d, event_record(event, stream)); }
const char* drv_replay(device d, handle replay, handle stream) { CALL_ON_DEVICE(d, replay_launch(replay, stream)); }
const char* drv_replay_destroy(device d, handle replay) { CALL_ON_DEVICE(d, replay_destroy(replay)); }

const char* drv_elapsed(device d, float* ms, handle start, handle end) {
  CALL_ON_DEVICE(d, event_elapsed(ms, start, end));
}

const char* drv_copy(device d, handle to, handle from, size_t bytes) { CALL_ON_DEVICE(d, copy(to, from, bytes, 0)); }

const char* drv_fill(device d, handle to, unsigned char value, size_t bytes, handle stream) {
  CALL_ON_DEVICE(d, fill(to, value, bytes, stream));
}

// Copies are queued and then awaited. From ROCm 6.2 on, a synchronous copy fails while any stream of the process
// captures, and spoils that capture.
static const char* await_copy(const driver* api, int code) { return describe(api, code ? code : api->stream_sync(0)); }

const char* drv_upload(device d, handle to, const void* from, size_t bytes) {
  ON_DEVICE(d, await_copy(d.api, d.api->upload(to, from, bytes, 0)));
}

const char* drv_download(device d, void* to, handle from, size_t bytes) {
  ON_DEVICE(d, await_copy(d.api, d.api->download(to, from, bytes, 0)));
}

const char* drv_load(device d, handle* module, const void* image, size_t bytes) {
  if (d.api->module_load_sized) return describe(d.api, d.api->module_load_sized(module, image, bytes));
  CALL_ON_DEVICE(d, module_load(module, image));
}

// Only CUDA must be asked for a large share of shared memory. On AMD, a kernel's LDS is static.
static const char* find_function(const driver* api, launch* l, handle module, const char* name) {
  enum { MAX_DYNAMIC_SHARED = 8, ALLOWED_BY_DEFAULT = 48 << 10 };
  TRY(api, module_function(&l->function, module, name));
  if (api->function_attribute && l->shared > ALLOWED_BY_DEFAULT)
    TRY(api, function_attribute(l->function, MAX_DYNAMIC_SHARED, l->shared));
  return NULL;
}

const char* drv_function(device d, launch* l, handle module, const char* name) {
  ON_DEVICE(d, find_function(d.api, l, module, name));
}

static const char* fill_frame(const driver* api, frame* f, const argument* args, unsigned count, const buffer* buffers,
                              handle workspace, const int64_t* values) {
  f->count = f->map_count = 0;
  for (const argument* a = args; a < args + count; a++) {
    const buffer b = a->buffer >= 0 ? buffers[a->buffer] : (buffer){a->buffer == -1 ? workspace : 0, 0};
    if (a->rank && !api->encode_tensor_map.tiled && !api->module_load_sized)
      return "the driver has no tensor maps; install one for CUDA 12 or later";
    const int code = add_argument(f, a, b, values, api->encode_tensor_map);
    if (code) return describe(api, code);
  }
  return NULL;
}

static unsigned blocks_of(const launch* l, const argument* args, const buffer* buffers, const int64_t* values) {
  if (l->is_copy && buffers[args[0].buffer].address == buffers[args[1].buffer].address) return 0;
  if (!values) return l->blocks;
  return values[l->blocks] > 0 ? (unsigned)values[l->blocks] : 0;
}

// Starts a kernel as soon as the one before it on the stream allows.
static int launch_early(const driver* api, const launch* l, unsigned blocks, handle stream, void** args) {
  enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
  // These are CUlaunchAttribute and CUlaunchConfig.
  const struct {
    int id;
    _Alignas(8) int value[16];
  } early = {PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  const struct {
    unsigned grid[3], block[3], shared;
    handle stream;
    const void* attributes;
    unsigned count;
  } config = {{blocks, 1, 1}, {l->threads, 1, 1}, l->shared, stream, &early, 1};
  return api->launch_with(&config, l->function, args, NULL);
}

// A dependent kernel reads the plan's inputs before it waits. So the first launch, which follows whatever wrote those,
// never starts early.
static const char* launch_all(const driver* api, handle stream, RUN_PARAMETERS) {
  frame f;
  int follows_ours = 0;
  for (const launch* l = launches; l < launches + count; args += l->args, l++) {
    const unsigned blocks = blocks_of(l, args, buffers, values);
    if (!blocks) continue;
    const char* error = fill_frame(api, &f, args, l->args, buffers, workspace, values);
    if (error) return error;
    const int code =
        l->is_dependent && follows_ours && api->launch_with
            ? launch_early(api, l, blocks, stream, f.pointers)
            : api->launch(l->function, blocks, 1, 1, l->threads, 1, 1, l->shared, stream, f.pointers, NULL);
    if (code) return describe(api, code);
    follows_ours = 1;
  }
  return NULL;
}

const char* drv_run(device d, handle stream, RUN_PARAMETERS) {
  ON_DEVICE(d, launch_all(d.api, stream, launches, count, args, buffers, workspace, values));
}

// These are hipKernelNodeParams and CUDA_KERNEL_NODE_PARAMS_v1.
typedef struct {
  unsigned block[3];
  void** extra;
  handle function;
  unsigned grid[3];
  void** args;
  unsigned shared;
} hip_node;
typedef struct {
  handle function;
  unsigned grid[3], block[3], shared;
  void **args, **extra;
} cuda_node;

// This is a CUgraphEdgeData from the programmatic port, of the programmatic type.
static const unsigned char programmatic_edge[8] = {1, 0, 1};

// The graph is built node by node. Capturing a stream would break the synchronous copies of every other thread.
static const char* chain_nodes(const driver* api, handle graph, RUN_PARAMETERS) {
  frame f;
  handle last = 0;
  for (const launch* l = launches; l < launches + count; args += l->args, l++) {
    const unsigned blocks = blocks_of(l, args, buffers, values);
    if (!blocks) continue;
    const char* error = fill_frame(api, &f, args, l->args, buffers, workspace, values);
    if (error) return error;
    const hip_node hip = {{l->threads, 1, 1}, NULL, l->function, {blocks, 1, 1}, f.pointers, l->shared};
    const cuda_node cuda = {l->function, {blocks, 1, 1}, {l->threads, 1, 1}, l->shared, f.pointers, NULL};
    const void* parameters = api->device_properties ? (const void*)&hip : &cuda;
    const handle before = last;
    if (l->is_dependent && before && api->graph_add_edges) {
      TRY(api, graph_add_kernel(&last, graph, NULL, 0, parameters));
      TRY(api, graph_add_edges(graph, &before, &last, programmatic_edge, 1));
    } else {
      TRY(api, graph_add_kernel(&last, graph, before ? &before : NULL, before != 0, parameters));
    }
  }
  return NULL;
}

static const char* build_replay(const driver* api, handle* replay, RUN_PARAMETERS) {
  handle graph;
  TRY(api, graph_create(&graph, 0));
  const char* error = chain_nodes(api, graph, launches, count, args, buffers, workspace, values);
  if (!error) error = describe(api, api->replay_create(replay, graph, 0));
  api->graph_destroy(graph);
  return error;
}

const char* drv_capture(device d, handle* replay, RUN_PARAMETERS) {
  if (!d.api->graph_create) return NULL;
  ON_DEVICE(d, build_replay(d.api, replay, launches, count, args, buffers, workspace, values));
}
