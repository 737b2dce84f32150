#include "driver.h"

#include <stdio.h>

static const char* describe(const driver* api, int code) {
	const char* text = NULL;
	api->error_string(code, &text);
	return text ? text : "unknown driver error";
}

#define TRY(api, call) do { int code = (api)->call; if (code) return describe(api, code); } while (0)
#define IN_CONTEXT(d, call) TRY(d.api, context_set(d.context)); TRY(d.api, call); return NULL

const char* drv_count(const driver* api, int* count) {
	TRY(api, init(0));
	TRY(api, device_count(count));
	return NULL;
}

const char* drv_describe(const driver* api, int ordinal, const int attributes[4], device_info* info) {
	int id, *values[] = {&info->major, &info->minor, &info->units, &info->clock_khz};
	TRY(api, device_get(&id, ordinal));
	TRY(api, device_name(info->name, sizeof info->name, id));
	TRY(api, device_memory(&info->memory, id));
	for (int i = 0; i < 4; i++) TRY(api, device_attribute(values[i], attributes[i], id));
	if (api->device_properties) {
		// hipDeviceProp_tR0600, of which only gcnArchName is needed.
		struct { _Alignas(8) char before[1160]; char arch[256], after[1024]; } properties = {0};
		TRY(api, device_properties(&properties, id));
		snprintf(info->arch, sizeof info->arch, "%.255s", properties.arch);
	}
	return NULL;
}

int drv_current(const driver* api) {
	int device;
	return api->device_current(&device) ? -1 : device;
}

const char* drv_open(device* d, int ordinal) {
	int id;
	TRY(d->api, device_get(&id, ordinal));
	TRY(d->api, context_retain(&d->context, id));
	return NULL;
}

const char* drv_alloc(device d, handle* address, size_t bytes) { IN_CONTEXT(d, alloc(address, bytes)); }
const char* drv_release(device d, handle address) { IN_CONTEXT(d, release(address)); }
const char* drv_download(device d, void* to, handle from, size_t bytes) { IN_CONTEXT(d, download(to, from, bytes)); }
const char* drv_unload(device d, handle module) { IN_CONTEXT(d, module_unload(module)); }
const char* drv_sync(device d, handle stream) { IN_CONTEXT(d, stream_sync(stream)); }
const char* drv_event(device d, handle* event) { IN_CONTEXT(d, event_create(event, 0)); }
const char* drv_event_destroy(device d, handle event) { IN_CONTEXT(d, event_destroy(event)); }
const char* drv_record(device d, handle event, handle stream) { IN_CONTEXT(d, event_record(event, stream)); }
const char* drv_elapsed(device d, float* ms, handle start, handle end) { IN_CONTEXT(d, event_elapsed(ms, start, end)); }

const char* drv_upload(device d, handle to, const void* from, size_t bytes) {
	TRY(d.api, context_set(d.context));
	TRY(d.api, upload(to, from, bytes));
	return drv_sync(d, 0); // the copy may still be under way, and other streams would not wait for it
}

const char* drv_fill(device d, handle to, unsigned char value, size_t bytes, handle stream) {
	IN_CONTEXT(d, fill(to, value, bytes, stream));
}

const char* drv_load(device d, handle* module, const void* image, size_t bytes) {
	if (d.api->module_load_sized) {
		IN_CONTEXT(d, module_load_sized(module, image, bytes));
	}
	IN_CONTEXT(d, module_load(module, image));
}

const char* drv_function(device d, launch* l, handle module, const char* name) {
	enum { MAX_DYNAMIC_SHARED = 8, ALLOWED_BY_DEFAULT = 48 << 10 };
	TRY(d.api, context_set(d.context));
	TRY(d.api, module_function(&l->function, module, name));
	if (l->shared > ALLOWED_BY_DEFAULT) TRY(d.api, function_attribute(l->function, MAX_DYNAMIC_SHARED, l->shared));
	return NULL;
}

// A tensor map is opaque on a GPU. The emulator reads these fields.
typedef struct { _Alignas(64) handle base; int64_t strides[MAX_AXES]; int dims[MAX_AXES], box[MAX_AXES]; } tensor_map;

static const char* encode(const driver* api, tensor_map* map, handle address, const argument* a) {
	enum { UINT16 = 1, PROMOTE_128_BYTES = 2 };
	static const unsigned steps[MAX_AXES] = {1, 1, 1, 1, 1};
	if (api->encode_boxes) {
		const int swizzle = a->box[0] == 64 ? 3 : a->box[0] / 16;
		TRY(api, encode_boxes(map, UINT16, a->rank, address, a->dims, a->strides + 1, a->box, steps, 0, swizzle, PROMOTE_128_BYTES, 0));
		return NULL;
	}
	if (!api->module_load_sized) return "the driver has no tensor maps; install one for CUDA 12 or later";
	map->base = address;
	for (int i = 0; i < MAX_AXES; i++) map->strides[i] = a->strides[i], map->dims[i] = a->dims[i], map->box[i] = a->box[i];
	return NULL;
}

const char* drv_run(device d, handle stream, const launch* launches, size_t count, const argument* args,
                    const buffer* buffers, handle workspace) {
	handle values[MAX_ARGS];
	void* pointers[MAX_ARGS];
	tensor_map maps[MAX_MAPS];
	TRY(d.api, context_set(d.context));
	for (const launch* l = launches; l < launches + count; l++) {
		for (unsigned i = 0, used = 0; i < l->args; i++, args++) {
			const buffer b = args->buffer >= 0 ? buffers[args->buffer] : (buffer){args->buffer == -1 ? workspace : 0, 0};
			values[i] = b.address + (b.bytes < 0 ? 0 : args->offset); // a scalar's offset is its default
			pointers[i] = args->rank ? (void*)&maps[used++ % MAX_MAPS] : &values[i];
			const char* error = args->rank ? encode(d.api, pointers[i], values[i], args) : NULL;
			if (error) return error;
		}
		TRY(d.api, launch(l->function, l->blocks, 1, 1, l->threads, 1, 1, l->shared, stream, pointers, NULL));
	}
	return NULL;
}

const char* drv_capture(device d, handle* replay, const launch* launches, size_t count, const argument* args,
                        const buffer* buffers, handle workspace) {
	enum { NON_BLOCKING = 1, RELAXED = 2 }; // so that other threads may go on using the device
	handle stream, graph = 0;
	if (!d.api->capture_begin) return NULL;
	TRY(d.api, context_set(d.context));
	TRY(d.api, stream_create(&stream, NON_BLOCKING));
	int code = d.api->capture_begin(stream, RELAXED);
	const char* error = code ? NULL : drv_run(d, stream, launches, count, args, buffers, workspace);
	if (!code) code = d.api->capture_end(stream, &graph);
	if (!code && !error) code = d.api->replay_create(replay, graph, 0);
	if (graph) d.api->graph_destroy(graph);
	d.api->stream_destroy(stream);
	return error || !code ? error : describe(d.api, code);
}

const char* drv_replay(device d, handle replay, handle stream) { IN_CONTEXT(d, replay_launch(replay, stream)); }
const char* drv_replay_destroy(device d, handle replay) { IN_CONTEXT(d, replay_destroy(replay)); }
