// Prints the microseconds that queueing one kernel takes, through CUDA's driver and through the C library. See
// README.md.
#include <cuda.h>
#include <hipdnn_go/backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 201, CALLS = 500 };  // so many calls fit in the driver's queue
#define MUST(call) \
  if (call) fprintf(stderr, "failed: %s\n", #call), exit(1)
#define SET(descriptor, name, type, count, values) \
  MUST(hipdnnBackendSetAttribute(descriptor, HIPDNN_ATTR_##name, HIPDNN_TYPE_##type, count, values))

static const char empty_kernel[] =
    ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }";
static const char sum_graph[] =
    "{\"io_data_type\": \"float\", \"compute_data_type\": \"float\", \"tensors\": [{\"uid\": 1, \"dims\": [64]}, {\"uid\": 2, \"dims\": [64]}, {\"uid\": 3}],"
    " \"nodes\": [{\"type\": \"PointwiseAttributes\", \"operation\": \"add\", \"in_0_tensor_uid\": 1, \"in_1_tensor_uid\": 2, \"out_0_tensor_uid\": 3}]}";

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static hipdnnBackendDescriptor_t create(hipdnnBackendDescriptorType_t type) {
  hipdnnBackendDescriptor_t made;
  MUST(hipdnnBackendCreateDescriptor(type, &made));
  return made;
}

static hipdnnBackendDescriptor_t compile(hipdnnHandle_t handle) {
  hipdnnBackendDescriptor_t graph, heuristic = create(HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR),
                                   config = create(HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR),
                                   plan = create(HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  MUST(hipdnnBackendCreateAndDeserializeGraph_ext(&graph, (const uint8_t*)sum_graph, sizeof sum_graph - 1));
  SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle);
  MUST(hipdnnBackendFinalize(graph));
  SET(heuristic, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph);
  SET(heuristic, ENGINEHEUR_MODE, HEUR_MODE, 1, &(hipdnnBackendHeurMode_t){HIPDNN_HEUR_MODE_FALLBACK});
  MUST(hipdnnBackendFinalize(heuristic));
  MUST(hipdnnBackendGetAttribute(heuristic, HIPDNN_ATTR_ENGINEHEUR_RESULTS, HIPDNN_TYPE_BACKEND_DESCRIPTOR, 1, NULL,
                                 &config));
  MUST(hipdnnBackendFinalize(config));
  SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &config);
  MUST(hipdnnBackendFinalize(plan));
  return plan;
}

int main(void) {
  CUcontext context;
  CUmodule module;
  CUfunction empty;
  CUdeviceptr memory[3];
  MUST(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
  MUST(cuModuleLoadData(&module, empty_kernel) || cuModuleGetFunction(&empty, module, "empty"));
  for (int i = 0; i < 3; i++) MUST(cuMemAlloc(&memory[i], 256));
  void* arguments[] = {&memory[0], &memory[1], &memory[2]};

  hipdnnHandle_t handle;
  MUST(hipdnnCreateOnDevice_go(&handle, "cuda"));
  hipdnnBackendDescriptor_t plan = compile(handle), pack = create(HIPDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, 3, ((int64_t[]){1, 2, 3}));
  SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, 3, memory);
  MUST(hipdnnBackendFinalize(pack));

  double times[2][ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (int ours = 0; ours < 2; ours++) {
      const double start = now();
      for (int i = 0; i < CALLS; i++)
        MUST(ours ? (int)hipdnnBackendExecute(handle, plan, pack)
                  : (int)cuLaunchKernel(empty, 1, 1, 1, 64, 1, 1, 0, NULL, arguments, NULL));
      times[ours][round] = (now() - start) / CALLS;
      MUST(cuCtxSynchronize());
    }
  }
  for (int ours = 0; ours < 2; ours++) qsort(times[ours], ROUNDS, sizeof(double), ascending);
  printf("driver %.2f us, hipdnnBackendExecute %.2f us\n", times[0][ROUNDS / 2], times[1][ROUNDS / 2]);
  return 0;
}
