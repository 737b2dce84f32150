// One driver interface, filled from HIP's symbols, from CUDA's, or by the host's own functions.
// Each drv_ function makes the context current itself, since goroutines move between threads, and
// returns the text of an error or NULL.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t handle; // of a context, module, function, stream or event, or a device address

// The order is that of the names in vendors.go.
typedef struct {
	int (*init)(unsigned flags);
	int (*error_string)(int code, const char** text);
	int (*device_count)(int* count);
	int (*device_get)(int* device, int ordinal);
	int (*device_name)(char* name, int length, int device);
	int (*device_attribute)(int* value, int attribute, int device);
	int (*device_memory)(size_t* bytes, int device);
	int (*context_retain)(handle* context, int device);
	int (*context_set)(handle context);
	int (*alloc)(handle* address, size_t bytes);
	int (*release)(handle address);
	int (*upload)(handle to, const void* from, size_t bytes);
	int (*download)(void* to, handle from, size_t bytes);
	int (*fill)(handle to, unsigned char value, size_t bytes, handle stream);
	int (*module_load)(handle* module, const void* image);
	int (*module_unload)(handle module);
	int (*module_function)(handle* function, handle module, const char* name);
	int (*function_attribute)(handle function, int attribute, int value);
	int (*launch)(handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
	              unsigned shared, handle stream, void** args, void** extra);
	int (*stream_sync)(handle stream);
	int (*event_create)(handle* event, unsigned flags);
	int (*event_destroy)(handle event);
	int (*event_record)(handle event, handle stream);
	int (*event_elapsed)(float* ms, handle start, handle end);
	int (*stream_create)(handle* stream, unsigned flags);
	int (*stream_destroy)(handle stream);
	int (*capture_begin)(handle stream, int mode);
	int (*capture_end)(handle stream, handle* graph);
	int (*graph_destroy)(handle graph);
	int (*replay_create)(handle* replay, handle graph, unsigned long long flags);
	int (*replay_launch)(handle replay, handle stream);
	int (*replay_destroy)(handle replay);
	int (*device_current)(int* device);

	// Only HIP has the first of these, only CUDA the last, and only the host the second.
	int (*device_properties)(void* properties, int device);
	int (*module_load_sized)(handle* module, const void* image, size_t bytes);
	int (*encode_boxes)(void* map, int type, unsigned rank, handle address, const uint64_t* dims, const uint64_t* strides,
	                    const unsigned* box, const unsigned* steps, int interleave, int swizzle, int promotion, int fill);
} driver;

typedef struct { const driver* api; handle context; } device;

typedef struct {
	char name[256], arch[256];
	int major, minor, units, clock_khz;
	size_t memory;
} device_info;

enum { MAX_ARGS = 512, MAX_MAPS = 16, MAX_AXES = 5 };
typedef struct { handle function; unsigned blocks, threads, shared, args; } launch;
// Buffer -1 is the workspace, and -2 makes the offset an address. With a rank, the argument is a tensor map.
typedef struct { int64_t buffer, offset; unsigned rank, box[MAX_AXES]; uint64_t dims[MAX_AXES], strides[MAX_AXES]; } argument;
typedef struct { handle address; int64_t bytes; } buffer;    // with negative bytes, the address is a scalar's bits

const driver* host_driver(void);

const char* drv_count(const driver* api, int* count);
const char* drv_describe(const driver* api, int ordinal, const int attributes[4], device_info* info);
int drv_current(const driver* api); // or -1
const char* drv_open(device* d, int ordinal);
const char* drv_alloc(device d, handle* address, size_t bytes);
const char* drv_release(device d, handle address);
const char* drv_upload(device d, handle to, const void* from, size_t bytes);
const char* drv_download(device d, void* to, handle from, size_t bytes);
const char* drv_fill(device d, handle to, unsigned char value, size_t bytes, handle stream);
const char* drv_load(device d, handle* module, const void* image, size_t bytes);
const char* drv_unload(device d, handle module);
const char* drv_function(device d, launch* l, handle module, const char* name);
const char* drv_run(device d, handle stream, const launch* launches, size_t count, const argument* args,
                    const buffer* buffers, handle workspace);
// Leaves replay 0 on a device that cannot capture.
const char* drv_capture(device d, handle* replay, const launch* launches, size_t count, const argument* args,
                        const buffer* buffers, handle workspace);
const char* drv_replay(device d, handle replay, handle stream);
const char* drv_replay_destroy(device d, handle replay);
const char* drv_sync(device d, handle stream);
const char* drv_event(device d, handle* event);
const char* drv_event_destroy(device d, handle event);
const char* drv_record(device d, handle event, handle stream);
const char* drv_elapsed(device d, float* ms, handle start, handle end);
