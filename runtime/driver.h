// One driver interface, filled from HIP's symbols, from CUDA's, or by the host's own functions.
// Goroutines move between threads, and threads belong to the caller: so each drv_ function makes its device current
// itself, and puts back the one that was. It returns the text of an error, or NULL.
#pragma once
#include "arguments.h"

typedef uintptr_t handle;  // of a context, module, function, stream, event or graph, or a device address

// The order is that of the names in vendors.go.
typedef struct {
  int (*init)(unsigned flags);
  int (*error_string)(int code, const char** text);
  int (*version)(int* version);
  int (*device_count)(int* count);
  int (*device_get)(int* device, int ordinal);
  int (*device_name)(char* name, int length, int device);
  int (*device_attribute)(int* value, int attribute, int device);
  int (*device_memory)(size_t* bytes, int device);
  int (*device_current)(int* device);
  int (*context_retain)(handle* context, int device);
  int (*context_get)(handle* context);
  int (*context_set)(handle context);
  int (*alloc)(handle* address, size_t bytes);
  int (*release)(handle address);
  int (*upload)(handle to, const void* from, size_t bytes, handle stream);
  int (*download)(void* to, handle from, size_t bytes, handle stream);
  int (*copy)(handle to, handle from, size_t bytes, handle stream);
  int (*fill)(handle to, unsigned char value, size_t bytes, handle stream);
  int (*module_load)(handle* module, const void* image);
  int (*module_unload)(handle module);
  int (*module_function)(handle* function, handle module, const char* name);
  int (*launch)(handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                unsigned shared, handle stream, void** args, void** extra);
  int (*stream_sync)(handle stream);
  int (*event_create)(handle* event, unsigned flags);
  int (*event_destroy)(handle event);
  int (*event_record)(handle event, handle stream);
  int (*event_elapsed)(float* ms, handle start, handle end);
  int (*graph_create)(handle* graph, unsigned flags);
  int (*graph_add_kernel)(handle* node, handle graph, const handle* after, size_t count, const void* parameters);
  int (*graph_destroy)(handle graph);
  int (*replay_create)(handle* replay, handle graph, unsigned long long flags);
  int (*replay_launch)(handle replay, handle stream);
  int (*replay_destroy)(handle replay);

  // HIP's alone.
  int (*device_properties)(void* properties, int device);
  int (*stream_device)(handle stream, int* device);

  // CUDA's alone. Drivers before CUDA 12 lack the encoder, and those before 12.3 what follows it.
  int (*stream_context)(handle stream, handle* context);
  int (*function_attribute)(handle function, int attribute, int value);
  tensor_map_encoder encode_tensor_map;
  int (*launch_with)(const void* config, handle function, void** args, void** extra);
  int (*graph_add_edges)(handle graph, const handle* from, const handle* to, const void* kinds, size_t count);

  // The host's alone.
  int (*module_load_sized)(handle* module, const void* image, size_t bytes);
} driver;

typedef struct {
  const driver* api;
  handle context;
} device;

typedef struct {
  char name[256], arch[256];
  size_t memory;
} device_info;

typedef struct {
  handle function;
  unsigned blocks, threads, shared, args;
  unsigned is_copy;       // of its first argument to its second
  unsigned is_dependent;  // it may start while the launch before it still runs
} launch;  // without blocks it is left out; among run-time sizes, the blocks are a position among the values

// A run is a plan's launches, the arguments of one after another, the memory that those refer to, and the values that
// follow from run-time sizes, or NULL.
#define RUN_PARAMETERS                                                                                 \
  const launch *launches, size_t count, const argument *args, const buffer *buffers, handle workspace, \
      const int64_t *values

const driver* host_driver(void);

const char* drv_start(const driver* api, int* count, int* version);
const char* drv_describe(const driver* api, int ordinal, device_info* info);
int drv_attribute(const driver* api, int ordinal, int attribute);  // or 0, if the driver does not know it
int drv_current(const driver* api);                                // or -1
const char* drv_stream_device(const driver* api, handle stream, int* ordinal);
const char* drv_open(device* d, int ordinal);
const char* drv_enter(device d, handle* previous);
void drv_leave(device d, handle previous);

const char* drv_alloc(device d, handle* address, size_t bytes);
const char* drv_release(device d, handle address);
const char* drv_upload(device d, handle to, const void* from, size_t bytes);
const char* drv_download(device d, void* to, handle from, size_t bytes);
const char* drv_copy(device d, handle to, handle from, size_t bytes);
const char* drv_fill(device d, handle to, unsigned char value, size_t bytes, handle stream);

const char* drv_load(device d, handle* module, const void* image, size_t bytes);
const char* drv_unload(device d, handle module);
const char* drv_function(device d, launch* l, handle module, const char* name);
const char* drv_run(device d, handle stream, RUN_PARAMETERS);
const char* drv_capture(device d, handle* replay, RUN_PARAMETERS);  // leaves replay 0 on a device that has no graphs
const char* drv_replay(device d, handle replay, handle stream);
const char* drv_replay_destroy(device d, handle replay);

const char* drv_sync(device d, handle stream);
const char* drv_event(device d, handle* event);
const char* drv_event_destroy(device d, handle event);
const char* drv_record(device d, handle event, handle stream);
const char* drv_elapsed(device d, float* ms, handle start, handle end);
