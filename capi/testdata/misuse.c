// Every misuse of the library gets its status and a message. Usage: misuse SUM.json PLUGIN
#include <hipdnn_go/backend.h>
#include <stdio.h>
#include <string.h>

#include "expect.h"

static int logged;

static void hear(hipdnnSeverity_t severity, const char* text) {
  logged += severity == HIPDNN_SEV_INFO && !strcmp(text, "plugin: the sum is 100% ready");
}

static void run(hipdnnHandle_t handle, descriptor config) {
  _Alignas(16) float a[] = {1, 2, 3, 4}, b[] = {10, 20, 30, 40}, c[4] = {0};
  const int64_t uids[] = {3, 1, 2};
  void* const pointers[] = {c, a, b};
  descriptor plan = create(HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
             pack = create(HIPDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  FAILS(SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &config), BAD_PARAM_NOT_FINALIZED,
        "configuration");
  OK(hipdnnBackendFinalize(config));
  OK(SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &config));
  OK(hipdnnBackendDestroyDescriptor(config));
  FAILS(hipdnnBackendExecute(handle, plan, pack), BAD_PARAM_NOT_FINALIZED, "plan");
  OK(hipdnnBackendFinalize(plan));
  OK(SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, 3, uids));
  OK(SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, 2, pointers));
  FAILS(hipdnnBackendFinalize(pack), BAD_PARAM, "3 uids and 2 pointers");
  OK(SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, 3, pointers));
  OK(hipdnnBackendFinalize(pack));
  FAILS(hipdnnBackendExecute(handle, pack, plan), BAD_PARAM, "variant pack");
  OK(hipdnnBackendExecute(handle, plan, pack));
  HOLDS(c[0] == 11 && c[3] == 44);
  const hipdnnStatus_t missing = hipdnnExecute_go(plan, NULL, NULL, &(hipdnnPluginDeviceBuffer_t){1, a}, 1);
  expect(__LINE__, missing, logged ? HIPDNN_STATUS_PLUGIN_ERROR : HIPDNN_STATUS_BAD_PARAM,
         logged ? "it needs tensors[0]" : "uid is 2");
  OK(hipdnnBackendDestroyDescriptor(plan));
  FAILS(hipdnnBackendExecute(handle, plan, pack), BAD_PARAM, "destroyed");
  FAILS(hipdnnBackendDestroyDescriptor(plan), BAD_PARAM, "destroyed");
  logged = 0;
}

// Adds a column of a to the diagonal of b, and writes the two sums next to each other.
static void override(hipdnnHandle_t handle, const uint8_t* text, size_t size) {
  _Alignas(16) float a[] = {1, 2, 3, 4}, b[] = {10, 20, 30, 40}, c[4] = {0};
  const int64_t uids[] = {1, 2, 3}, ranks[] = {2, 2, 2}, dims[] = {2, 1, 2, 1, 2, 1}, strides[] = {2, 1, 3, 1, 1, 1};
  descriptor graph, heuristic = create(HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), configs[4];
  int64_t count;
  OK(hipdnnBackendCreateAndDeserializeGraph_ext(&graph, text, size));
  OK(SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle));
  OK(SET(graph, OPERATIONGRAPH_IS_OVERRIDE_SHAPE_ENABLED_EXT, BOOLEAN, 1, &(_Bool){1}));
  OK(hipdnnBackendFinalize(graph));
  OK(SET(heuristic, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph));
  OK(SET(heuristic, ENGINEHEUR_MODE, HEUR_MODE, 1, &(hipdnnBackendHeurMode_t){HIPDNN_HEUR_MODE_FALLBACK}));
  OK(hipdnnBackendFinalize(heuristic));
  for (int i = 0; i < 4; i++) configs[i] = create(HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  OK(GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 4, &count, configs));
  HOLDS(count == 2);  // the example plugin has no entry for overrides

  descriptor pack = create(HIPDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  OK(SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, 3, uids));
  OK(SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, 3, (void*[]){a, b, c}));
  OK(SET(pack, VARIANT_PACK_OVERRIDE_UNIQUE_IDS_EXT, INT64, 3, uids));
  OK(SET(pack, VARIANT_PACK_OVERRIDE_LENGTHS_EXT, INT64, 3, ranks));
  OK(SET(pack, VARIANT_PACK_OVERRIDE_SHAPES_EXT, INT64, 6, dims));
  OK(SET(pack, VARIANT_PACK_OVERRIDE_STRIDES_EXT, INT64, 5, strides));
  FAILS(hipdnnBackendFinalize(pack), BAD_PARAM, "6 dims and 5 strides");
  OK(SET(pack, VARIANT_PACK_OVERRIDE_STRIDES_EXT, INT64, 6, strides));
  OK(hipdnnBackendFinalize(pack));
  for (int i = 0; i < count; i++) {
    descriptor plan = create(HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    _Bool enabled = 0;
    OK(hipdnnBackendFinalize(configs[i]));
    OK(SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &configs[i]));
    OK(hipdnnBackendFinalize(plan));
    OK(GET(plan, EXECUTION_PLAN_IS_OVERRIDE_SHAPE_ENABLED_EXT, BOOLEAN, 1, NULL, &enabled));
    memset(c, 0, sizeof c);
    OK(hipdnnBackendExecute(handle, plan, pack));
    HOLDS(enabled && c[0] == 11 && c[1] == 43 && c[2] == 0);
    OK(hipdnnExecute_go(plan, NULL, NULL, (hipdnnPluginDeviceBuffer_t[]){{1, a}, {2, b}, {3, c}}, 3));
    HOLDS(c[1] == 22 && c[3] == 44);
    FAILS(hipdnnGetShapes_go(plan, dims, 1, &count, 1), BAD_PARAM, "no run-time sizes");
  }
}

int main(int argc, char** argv) {
  uint8_t text[4096];
  const size_t size = argc == 3 ? fread(text, 1, sizeof text, fopen(argv[1], "rb")) : 0;
  hipdnnHandle_t handle;
  descriptor graph, engine, configs[4];
  int64_t count, id;
  size_t paths, room;
  OK(hipdnnSetLogCallback_go(hear, HIPDNN_SEV_INFO));
  OK(hipdnnSetEnginePluginPaths_ext(2, (const char*[]){"no_such_plugin", argv[2]}, HIPDNN_PLUGIN_LOADING_ABSOLUTE));
  FAILS(hipdnnCreate(NULL), BAD_PARAM_NULL_POINTER, "null");
  FAILS(hipdnnCreateOnDevice_go(&handle, "abacus"), BAD_PARAM, "abacus");
  OK(hipdnnCreateOnDevice_go(&handle, "host"));
  FAILS(hipdnnSetEnginePluginPaths_ext(0, NULL, HIPDNN_PLUGIN_LOADING_ADDITIVE), NOT_SUPPORTED, "handle");
  OK(hipdnnGetLoadedEnginePluginPaths_ext(handle, &paths, NULL, &room));
  HOLDS(paths == 1 && room == strlen(argv[2]) + 1);

  FAILS(hipdnnBackendCreateAndDeserializeGraph_ext(&graph, text, size / 2), BAD_PARAM, "JSON");
  FAILS(hipdnnBackendCreateDescriptor((hipdnnBackendDescriptorType_t)13, &graph), NOT_SUPPORTED, "13");
  OK(hipdnnBackendCreateAndDeserializeGraph_ext(&graph, text, size));
  FAILS(hipdnnBackendFinalize(graph), BAD_PARAM, "handle is not set");
  FAILS(hipdnnBackendFinalize(NULL), BAD_PARAM_NULL_POINTER, "descriptor");
  FAILS(hipdnnBackendFinalize((descriptor)handle), BAD_PARAM, "never created");
  FAILS(SET(graph, OPERATIONGRAPH_HANDLE, INT64, 1, &handle), BAD_PARAM, "type");
  FAILS(SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 2, &handle), BAD_PARAM, "2 elements");
  FAILS(SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, -1, &handle), BAD_PARAM, "-1 elements");
  FAILS(SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, NULL), BAD_PARAM_NULL_POINTER, "elements");
  FAILS(SET(graph, ENGINE_GLOBAL_INDEX, INT64, 1, &id), NOT_SUPPORTED, "1001");
  OK(SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle));
  OK(hipdnnBackendFinalize(graph));
  FAILS(hipdnnBackendFinalize(graph), BAD_PARAM, "already");
  FAILS(SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle), NOT_INITIALIZED, "finalized");

  descriptor heuristic = create(HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  OK(SET(heuristic, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph));
  FAILS(hipdnnBackendFinalize(heuristic), BAD_PARAM, "mode");
  OK(SET(heuristic, ENGINEHEUR_MODE, HEUR_MODE, 1, &(hipdnnBackendHeurMode_t){HIPDNN_HEUR_MODE_FALLBACK}));
  FAILS(GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, &count, NULL), NOT_INITIALIZED, "not finalized");
  OK(hipdnnBackendFinalize(heuristic));
  for (int i = 0; i < 4; i++) configs[i] = create(HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  OK(GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 4, &count, configs));
  HOLDS(count == 3);  // the compiler, the plugin and the reference
  FAILS(hipdnnSetKnob_go(configs[0], "hipdnn_go.fusion", "2"), BAD_PARAM, "from 0 up to 1");
  FAILS(hipdnnSetKnob_go(configs[1], "hipdnn_go.fusion", "1"), BAD_PARAM, "has no");
  FAILS(SET(configs[0], KNOB_CHOICE_SERIALIZED_VALUE, FLATBUFFER_DATA_STRUCT_EXT, 1,
            &(hipdnnBackendFlatbufferData_t){text, 16}),
        BAD_PARAM, "damaged");
  for (int i = 0; i < 3; i++) run(handle, configs[i]);
  override(handle, text, size);

  hipdnnBackendFlatbufferData_t knobs[8];
  engine = create(HIPDNN_BACKEND_ENGINE_DESCRIPTOR);
  OK(SET(engine, ENGINE_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph));
  OK(SET(engine, ENGINE_GLOBAL_INDEX, INT64, 1, &(int64_t){7}));
  FAILS(hipdnnBackendFinalize(engine), BAD_PARAM, "unknown engine");
  OK(GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 1, NULL, &configs[3]));
  OK(hipdnnBackendFinalize(configs[3]));
  OK(GET(configs[3], ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, NULL, &engine));
  OK(GET(engine, KNOB_INFO_SERIALIZED_VALUE, FLATBUFFER_DATA_STRUCT_EXT, 8, &count, knobs));
  HOLDS(count == 8 && knobs[3].size > 100);

  OK(hipdnnDestroy(handle));
  FAILS(hipdnnSetStream(handle, NULL), BAD_PARAM, "destroyed");
  FAILS(hipdnnDestroy(NULL), BAD_PARAM_NULL_POINTER, "handle");
  HOLDS(!strcmp(hipdnnGetErrorString(HIPDNN_STATUS_PLUGIN_ERROR), "HIPDNN_STATUS_PLUGIN_ERROR") &&
        strstr(hipdnnGetErrorString((hipdnnStatus_t)-1), "UNKNOWN"));
  return failures;
}
