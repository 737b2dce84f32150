// The C library. It has those of hipDNN's backend calls that building and running a graph need, with the numbers of
// commit c58b477839c7 of ROCm/rocm-libraries. Names that end in _go are ours alone. Every function may be called from
// any thread.
#pragma once
#include "common.h"
#include "modes.h"
#include "operations.h"

typedef struct hipdnnHandle* hipdnnHandle_t;
typedef struct HipdnnBackendDescriptor* hipdnnBackendDescriptor_t;
typedef struct {
  const void* ptr;
  size_t size;
} hipdnnBackendFlatbufferData_t;

typedef enum {
  HIPDNN_STATUS_SUCCESS,
  HIPDNN_STATUS_NOT_INITIALIZED,
  HIPDNN_STATUS_BAD_PARAM,
  HIPDNN_STATUS_BAD_PARAM_NULL_POINTER,
  HIPDNN_STATUS_BAD_PARAM_NOT_FINALIZED,
  HIPDNN_STATUS_BAD_PARAM_OUT_OF_BOUND,
  HIPDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT,
  HIPDNN_STATUS_BAD_PARAM_STREAM_MISMATCH,
  HIPDNN_STATUS_NOT_SUPPORTED,
  HIPDNN_STATUS_INTERNAL_ERROR,
  HIPDNN_STATUS_ALLOC_FAILED,
  HIPDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED,
  HIPDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
  HIPDNN_STATUS_EXECUTION_FAILED,
  HIPDNN_STATUS_PLUGIN_ERROR
} hipdnnStatus_t;

typedef enum {
  HIPDNN_INVALID_TYPE = 0,
  HIPDNN_BACKEND_ENGINE_DESCRIPTOR = 1,
  HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR = 2,
  HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 3,
  HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 4,
  HIPDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 10,
  HIPDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 11,
  HIPDNN_BACKEND_TENSOR_DESCRIPTOR = 14,
  HIPDNN_GO_OPERATION_DESCRIPTORS
} hipdnnBackendDescriptorType_t;

typedef enum {
  HIPDNN_TYPE_HANDLE = 0,
  HIPDNN_TYPE_DATA_TYPE = 1,
  HIPDNN_TYPE_BOOLEAN = 2,  // one byte
  HIPDNN_TYPE_INT64 = 3,
  HIPDNN_TYPE_FLOAT = 4,
  HIPDNN_TYPE_VOID_PTR = 6,
  HIPDNN_TYPE_HEUR_MODE = 7,
  HIPDNN_TYPE_BACKEND_DESCRIPTOR = 13,
  HIPDNN_TYPE_INT32 = 18,
  HIPDNN_TYPE_CHAR = 19,
  HIPDNN_TYPE_NORM_FWD_PHASE = 22,
  HIPDNN_TYPE_CONVOLUTION_MODE = 24,
  HIPDNN_TYPE_POINTWISE_MODE = 25,
  HIPDNN_TYPE_DIAGONAL_ALIGNMENT_EXT = 26,
  HIPDNN_TYPE_ATTENTION_IMPLEMENTATION_EXT = 27,
  HIPDNN_TYPE_REDUCTION_OPERATOR_TYPE = 28,
  HIPDNN_TYPE_RESAMPLE_MODE = 29,
  HIPDNN_TYPE_PADDING_MODE = 30,
  HIPDNN_TYPE_MOE_GROUPED_MATMUL_MODE = 31,
  HIPDNN_TYPE_CAUSAL_CONV1D_ACTIVATION_EXT = 32,
  HIPDNN_TYPE_FLATBUFFER_DATA_STRUCT_EXT = 10000
} hipdnnBackendAttributeType_t;

// Getting a descriptor makes a new reference, which the caller destroys. The heuristic's results instead fill
// configurations that the caller has created.
typedef enum {
  HIPDNN_ATTR_ENGINEHEUR_MODE = 100,
  HIPDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 101,
  HIPDNN_ATTR_ENGINEHEUR_RESULTS = 102,
  HIPDNN_ATTR_ENGINECFG_ENGINE = 200,
  HIPDNN_ATTR_ENGINECFG_WORKSPACE_SIZE = 203,
  HIPDNN_ATTR_EXECUTION_PLAN_HANDLE = 300,  // accepted and unused
  HIPDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 301,
  HIPDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 302,
  HIPDNN_ATTR_EXECUTION_PLAN_IS_OVERRIDE_SHAPE_ENABLED_EXT = 310,
  HIPDNN_ATTR_OPERATIONGRAPH_HANDLE = 600,
  HIPDNN_ATTR_OPERATIONGRAPH_OPS = 601,  // each setting appends
  HIPDNN_ATTR_OPERATIONGRAPH_COMPUTE_DATA_TYPE_EXT = 604,
  HIPDNN_ATTR_OPERATIONGRAPH_INTERMEDIATE_DATA_TYPE_EXT = 605,
  HIPDNN_ATTR_OPERATIONGRAPH_IO_DATA_TYPE_EXT = 606,
  HIPDNN_ATTR_OPERATIONGRAPH_PREFERRED_ENGINE_ID_EXT = 607,
  HIPDNN_ATTR_OPERATIONGRAPH_NAME_EXT = 608,
  HIPDNN_ATTR_OPERATIONGRAPH_IS_OVERRIDE_SHAPE_ENABLED_EXT = 609,
  HIPDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 700,
  HIPDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 701,
  HIPDNN_ATTR_VARIANT_PACK_WORKSPACE = 703,
  HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS_EXT = 704,
  HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_SHAPES_EXT = 705,  // those of all the tensors, end to end
  HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_STRIDES_EXT = 706,
  HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_LENGTHS_EXT = 707,  // each tensor's rank
  HIPDNN_ATTR_ENGINE_OPERATION_GRAPH = 1000,
  HIPDNN_ATTR_ENGINE_GLOBAL_INDEX = 1001,  // the engine's id
  HIPDNN_ATTR_TENSOR_UNIQUE_ID = 1300,
  HIPDNN_ATTR_TENSOR_NAME_EXT = 1301,
  HIPDNN_ATTR_TENSOR_DATA_TYPE = 1302,
  HIPDNN_ATTR_TENSOR_DIMENSIONS = 1303,
  HIPDNN_ATTR_TENSOR_STRIDES = 1304,
  HIPDNN_ATTR_TENSOR_IS_VIRTUAL = 1305,
  HIPDNN_ATTR_TENSOR_VALUE_EXT = 1306,    // the bytes of one element, after the type
  HIPDNN_ATTR_TENSOR_IS_BY_VALUE = 1307,  // only to get: whether it has a value
  HIPDNN_ATTR_TENSOR_IS_RUNTIME_PASS_BY_VALUE_EXT = 1308,
  HIPDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 1309,
  HIPDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC = 1310,
  HIPDNN_ATTR_TENSOR_RAGGED_OFFSET_MULTIPLIER = 1311,
  HIPDNN_ATTR_KNOB_INFO_SERIALIZED_VALUE =
      60000,  // of an engine: a Knob for each, which lasts as long as the descriptor
  HIPDNN_ATTR_KNOB_CHOICE_SERIALIZED_VALUE = 60100,  // of a configuration: each a KnobSetting
  HIPDNN_ATTR_KNOB_INFO_SERIALIZED_VALUE_EXT = 60000,
  HIPDNN_ATTR_KNOB_CHOICE_SERIALIZED_VALUE_EXT = 60100,
  HIPDNN_ATTR_OPERATION_NAME_EXT = 60300,
  HIPDNN_GO_OPERATION_ATTRIBUTES
} hipdnnBackendAttributeName_t;

typedef enum {
  HIPDNN_HEUR_MODE_FALLBACK,
  HIPDNN_HEUR_MODE_A,
  HIPDNN_HEUR_MODE_B
} hipdnnBackendHeurMode_t;  // all rank alike
typedef enum { HIPDNN_PLUGIN_LOADING_ADDITIVE, HIPDNN_PLUGIN_LOADING_ABSOLUTE } hipdnnPluginLoadingMode_ext_t;

#define HIPDNN_ERROR_STRING_MAX_LENGTH 2048

// The device is HIPDNN_DEVICE, or else the thread's current GPU, or else the best present. The second call names it, as
// in "cuda:1" or "host".
HIPDNN_GO_API hipdnnStatus_t hipdnnCreate(hipdnnHandle_t* handle);
HIPDNN_GO_API hipdnnStatus_t hipdnnCreateOnDevice_go(hipdnnHandle_t* handle, const char* device);
HIPDNN_GO_API hipdnnStatus_t hipdnnDestroy(hipdnnHandle_t handle);
HIPDNN_GO_API hipdnnStatus_t hipdnnSetStream(hipdnnHandle_t handle, hipStream_t stream);
HIPDNN_GO_API hipdnnStatus_t hipdnnGetStream(hipdnnHandle_t handle, hipStream_t* stream);

// The graph may be in the binary form or in JSON.
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendCreateAndDeserializeGraph_ext(hipdnnBackendDescriptor_t* graph,
                                                                        const uint8_t* bytes, size_t size);
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendCreateDescriptor(hipdnnBackendDescriptorType_t type,
                                                           hipdnnBackendDescriptor_t* descriptor);
// A descriptor keeps alive those that it was given. A plan must have finished running.
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendDestroyDescriptor(hipdnnBackendDescriptor_t descriptor);

// Attributes are set before a descriptor is finalized, and got afterwards. With room for 0, getting only counts.
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendSetAttribute(hipdnnBackendDescriptor_t descriptor,
                                                       hipdnnBackendAttributeName_t name,
                                                       hipdnnBackendAttributeType_t type, int64_t count,
                                                       const void* elements);
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendFinalize(hipdnnBackendDescriptor_t descriptor);
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendGetAttribute(hipdnnBackendDescriptor_t descriptor,
                                                       hipdnnBackendAttributeName_t name,
                                                       hipdnnBackendAttributeType_t type, int64_t room, int64_t* count,
                                                       void* elements);

// Describes a tensor of a graph that is deserialized or finalized, with its type as hipDNN's files number it. The rank
// is first that of the room for dims and for strides, which may be null.
HIPDNN_GO_API hipdnnStatus_t hipdnnGetTensor_go(hipdnnBackendDescriptor_t graph, int64_t uid, int32_t* type,
                                                int32_t* rank, int64_t* dims, int64_t* strides);

// The bytes are a plan file, which needs no compiler. With null for them, the first call gives only their count.
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendGetSerializedExecutionPlan_ext(hipdnnBackendDescriptor_t plan, size_t room,
                                                                         size_t* size, uint8_t* bytes);
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendCreateAndDeserializeExecutionPlan_ext(hipdnnHandle_t handle,
                                                                                hipdnnBackendDescriptor_t* plan,
                                                                                const uint8_t* bytes, size_t size);

// Sets a knob of a configuration from text.
HIPDNN_GO_API hipdnnStatus_t hipdnnSetKnob_go(hipdnnBackendDescriptor_t config, const char* id, const char* value);
// Gives JSON with a finalized graph's tensors, and its engines with their knobs. It lasts as long as the descriptor.
HIPDNN_GO_API hipdnnStatus_t hipdnnDescribeGraph_go(hipdnnBackendDescriptor_t graph, const char** json);

// Both queue a plan and return. The second needs no variant pack, and leaves the handle's stream alone.
// On the default stream its workspace may be NULL, and the plan then keeps one of its own.
HIPDNN_GO_API hipdnnStatus_t hipdnnBackendExecute(hipdnnHandle_t handle, hipdnnBackendDescriptor_t plan,
                                                  hipdnnBackendDescriptor_t variant_pack);
HIPDNN_GO_API hipdnnStatus_t hipdnnExecute_go(hipdnnBackendDescriptor_t plan, hipStream_t stream, void* workspace,
                                              const hipdnnPluginDeviceBuffer_t* buffers, uint32_t count);
// The same with each buffer's size in bytes. Our engines then keep within that of a ragged tensor, whatever its offsets
// say.
HIPDNN_GO_API hipdnnStatus_t hipdnnExecuteSized_go(hipdnnBackendDescriptor_t plan, hipStream_t stream, void* workspace,
                                                   const hipdnnPluginDeviceBuffer_t* buffers, const size_t* sizes,
                                                   uint32_t count);

// These two serve a JSON graph with "ext.dims", and take a size for each of the description's "dims". The first may be
// given NULL for the buffers' bytes. The second gives the workspace's bytes, and then for each of the description's
// tensors its bytes, its dims and its strides.
HIPDNN_GO_API hipdnnStatus_t hipdnnExecuteAt_go(hipdnnBackendDescriptor_t plan, hipStream_t stream, void* workspace,
                                                const hipdnnPluginDeviceBuffer_t* buffers, const size_t* bytes,
                                                uint32_t count, const int64_t* sizes, uint32_t size_count);
HIPDNN_GO_API hipdnnStatus_t hipdnnGetShapes_go(hipdnnBackendDescriptor_t plan, const int64_t* sizes,
                                                uint32_t size_count, int64_t* numbers, uint32_t room);

// The last error is the calling thread's. Getting it clears it, and peeking does not.
HIPDNN_GO_API const char* hipdnnGetErrorString(hipdnnStatus_t status);
HIPDNN_GO_API void hipdnnGetLastErrorString(char* message, size_t room);
HIPDNN_GO_API void hipdnnPeekLastErrorString_ext(char* message, size_t room);

// Paths are set while no handle exists. Relative ones start at the library's folder.
HIPDNN_GO_API hipdnnStatus_t hipdnnSetEnginePluginPaths_ext(size_t count, const char* const* paths,
                                                            hipdnnPluginLoadingMode_ext_t mode);
// With null paths, it gives their count and the room that the longest needs.
HIPDNN_GO_API hipdnnStatus_t hipdnnGetLoadedEnginePluginPaths_ext(hipdnnHandle_t handle, size_t* count, char** paths,
                                                                  size_t* room);

// The first writes to the log. The second sends the log to a function, from a severity up, or with null to where the
// environment says.
HIPDNN_GO_API void hipdnnLoggingCallback_ext(hipdnnSeverity_t severity, const char* message);
HIPDNN_GO_API hipdnnStatus_t hipdnnSetLogCallback_go(hipdnnCallback_t callback, hipdnnSeverity_t least);
