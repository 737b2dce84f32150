// Sums each 2 x 2 window of an image, through hipDNN's backend calls. It runs on the host, so plain arrays serve as
// device memory.
#include <hipdnn_go/backend.h>
#include <stdio.h>
#include <stdlib.h>

static const char graph_text[] =
    "{\"io_data_type\": \"float\", \"compute_data_type\": \"float\","
    " \"tensors\": [{\"uid\": 1, \"dims\": [1, 1, 3, 3]}, {\"uid\": 2, \"dims\": [1, 1, 2, 2]}, {\"uid\": 3}],"
    " \"nodes\": [{\"type\": \"ConvolutionFwdAttributes\", \"x_tensor_uid\": 1, \"w_tensor_uid\": 2, \"y_tensor_uid\": 3}]}";

static void check(hipdnnStatus_t status) {
  char message[HIPDNN_ERROR_STRING_MAX_LENGTH];
  if (status == HIPDNN_STATUS_SUCCESS) return;
  hipdnnGetLastErrorString(message, sizeof message);
  fprintf(stderr, "%s: %s\n", hipdnnGetErrorString(status), message);
  exit(1);
}

static hipdnnBackendDescriptor_t create(hipdnnBackendDescriptorType_t type) {
  hipdnnBackendDescriptor_t made;
  check(hipdnnBackendCreateDescriptor(type, &made));
  return made;
}

int main(void) {
  hipdnnHandle_t handle;
  hipdnnBackendDescriptor_t graph;
  check(hipdnnCreateOnDevice_go(&handle, "host"));
  check(hipdnnBackendCreateAndDeserializeGraph_ext(&graph, (const uint8_t*)graph_text, sizeof graph_text - 1));
  check(hipdnnBackendSetAttribute(graph, HIPDNN_ATTR_OPERATIONGRAPH_HANDLE, HIPDNN_TYPE_HANDLE, 1, &handle));
  check(hipdnnBackendFinalize(graph));

  const hipdnnBackendHeurMode_t mode = HIPDNN_HEUR_MODE_FALLBACK;
  hipdnnBackendDescriptor_t heuristic = create(HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR),
                            config = create(HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  check(hipdnnBackendSetAttribute(heuristic, HIPDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, HIPDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                  &graph));
  check(hipdnnBackendSetAttribute(heuristic, HIPDNN_ATTR_ENGINEHEUR_MODE, HIPDNN_TYPE_HEUR_MODE, 1, &mode));
  check(hipdnnBackendFinalize(heuristic));
  check(hipdnnBackendGetAttribute(heuristic, HIPDNN_ATTR_ENGINEHEUR_RESULTS, HIPDNN_TYPE_BACKEND_DESCRIPTOR, 1, NULL,
                                  &config));
  check(hipdnnSetKnob_go(config, "global.workspace_size_limit", "0"));
  check(hipdnnBackendFinalize(config));

  hipdnnBackendDescriptor_t plan = create(HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
                            pack = create(HIPDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  check(hipdnnBackendSetAttribute(plan, HIPDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, HIPDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                  &config));
  check(hipdnnBackendFinalize(plan));

  _Alignas(16) float x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, w[] = {1, 1, 1, 1}, y[4];
  const int64_t uids[] = {1, 2, 3};
  void* const pointers[] = {x, w, y};
  check(hipdnnBackendSetAttribute(pack, HIPDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, HIPDNN_TYPE_INT64, 3, uids));
  check(hipdnnBackendSetAttribute(pack, HIPDNN_ATTR_VARIANT_PACK_DATA_POINTERS, HIPDNN_TYPE_VOID_PTR, 3, pointers));
  check(hipdnnBackendFinalize(pack));
  check(hipdnnBackendExecute(handle, plan, pack));
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);

  const hipdnnBackendDescriptor_t all[] = {pack, plan, config, heuristic, graph};
  for (int i = 0; i < 5; i++) check(hipdnnBackendDestroyDescriptor(all[i]));
  check(hipdnnDestroy(handle));
  return 0;
}
