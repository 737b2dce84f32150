// What an engine plugin exports. Graphs, details and configurations are FlatBuffers: see graph.fbs and engine.fbs.
#pragma once
#include "common.h"

typedef enum {
  HIPDNN_PLUGIN_STATUS_SUCCESS,
  HIPDNN_PLUGIN_STATUS_BAD_PARAM,
  HIPDNN_PLUGIN_STATUS_INVALID_VALUE,
  HIPDNN_PLUGIN_STATUS_INTERNAL_ERROR,
  HIPDNN_PLUGIN_STATUS_ALLOC_FAILED,
  HIPDNN_PLUGIN_STATUS_NOT_APPLICABLE,
  HIPDNN_PLUGIN_STATUS_NOT_INITIALIZED
} hipdnnPluginStatus_t;

typedef enum {
  HIPDNN_PLUGIN_TYPE_UNSPECIFIED,
  HIPDNN_PLUGIN_TYPE_ENGINE,
  HIPDNN_PLUGIN_TYPE_HEURISTIC
} hipdnnPluginType_t;
typedef struct {
  const void* ptr;
  size_t size;
} hipdnnPluginConstData_t;
typedef struct HipdnnEnginePluginHandle* hipdnnEnginePluginHandle_t;
typedef struct HipdnnEnginePluginExecutionContext* hipdnnEnginePluginExecutionContext_t;

#define HIPDNN_PLUGIN_ERROR_STRING_MAX_LENGTH 2048

// Texts belong to the plugin. The last error is that of the calling thread.
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnPluginGetName(const char** name);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnPluginGetVersion(const char** version);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnPluginGetType(hipdnnPluginType_t* type);
HIPDNN_GO_API void hipdnnPluginGetLastErrorString(const char** error);

// These four are optional. The interface's version is 1.0.0 if none is given; overridden shapes need 1.1.0,
// scalars by value 1.2.0, ragged tensors 1.3.0, their multiplier 1.4.0, and cumulative lengths 1.6.0.
// An engine's id must be the 64-bit FNV-1a hash of its name, if it has one.
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnPluginGetApiVersion(const char** version);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnPluginSetLoggingCallback(hipdnnCallback_t callback);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnPluginSetLogLevel(hipdnnSeverity_t level);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginGetEngineName(int64_t engine, const char** name);

// With room for 0, these two only count.
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginGetAllEngineIds(int64_t* engines, uint32_t room, uint32_t* count);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginGetApplicableEngineIds(hipdnnEnginePluginHandle_t handle,
                                                                            const hipdnnPluginConstData_t* graph,
                                                                            int64_t* engines, uint32_t room,
                                                                            uint32_t* count);

HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginCreate(hipdnnEnginePluginHandle_t* handle);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginDestroy(hipdnnEnginePluginHandle_t handle);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginSetStream(hipdnnEnginePluginHandle_t handle, hipStream_t stream);

// The details list an engine's knobs, in memory that the plugin allocates and frees.
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginGetEngineDetails(hipdnnEnginePluginHandle_t handle, int64_t engine,
                                                                      const hipdnnPluginConstData_t* graph,
                                                                      hipdnnPluginConstData_t* details);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginDestroyEngineDetails(hipdnnEnginePluginHandle_t handle,
                                                                          hipdnnPluginConstData_t* details);

HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginGetWorkspaceSize(hipdnnEnginePluginHandle_t handle,
                                                                      const hipdnnPluginConstData_t* config,
                                                                      const hipdnnPluginConstData_t* graph,
                                                                      size_t* bytes);

// A context is a graph that is ready to run. It must not keep the pointers that it was made from.
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginCreateExecutionContext(
    hipdnnEnginePluginHandle_t handle, const hipdnnPluginConstData_t* config, const hipdnnPluginConstData_t* graph,
    hipdnnEnginePluginExecutionContext_t* context);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginDestroyExecutionContext(
    hipdnnEnginePluginHandle_t handle, hipdnnEnginePluginExecutionContext_t context);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginGetWorkspaceSizeFromExecutionContext(
    hipdnnEnginePluginHandle_t handle, hipdnnEnginePluginExecutionContext_t context, size_t* bytes);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginExecuteOpGraph(hipdnnEnginePluginHandle_t handle,
                                                                    hipdnnEnginePluginExecutionContext_t context,
                                                                    void* workspace,
                                                                    const hipdnnPluginDeviceBuffer_t* buffers,
                                                                    uint32_t count);
// This one is optional, and serves graphs with is_override_shape_enabled. The lists last only for the call.
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginExecuteOpGraphWithOverrides(
    hipdnnEnginePluginHandle_t handle, hipdnnEnginePluginExecutionContext_t context, void* workspace,
    const hipdnnPluginDeviceBuffer_t* buffers, uint32_t count, uint32_t overrides, const int64_t* uids,
    const uint32_t* ranks, const int64_t* const* dims, const int64_t* const* strides);

// These three are optional, but go together. The bytes are the plugin's own, and it frees them.
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginSerializeExecutionContext(
    hipdnnEnginePluginHandle_t handle, hipdnnEnginePluginExecutionContext_t context, hipdnnPluginConstData_t* bytes);
HIPDNN_GO_API hipdnnPluginStatus_t
hipdnnEnginePluginDestroySerializedExecutionContext(hipdnnEnginePluginHandle_t handle, hipdnnPluginConstData_t* bytes);
HIPDNN_GO_API hipdnnPluginStatus_t hipdnnEnginePluginCreateExecutionContextFromSerialized(
    hipdnnEnginePluginHandle_t handle, const hipdnnPluginConstData_t* bytes,
    hipdnnEnginePluginExecutionContext_t* context);
