// Builds y = min(2 * conv(x, w), 20) from descriptors, and misuses them on the way. It prints y, and each line that
// fails.
#include <hipdnn_go/backend.h>
#include <stdio.h>
#include <string.h>

#include "expect.h"

static descriptor tensor(int64_t uid, int64_t side, char is_virtual, const float* value) {
  const int64_t dims[] = {1, 1, side, side};
  const hipdnnDataType_t type = HIPDNN_DATA_FLOAT, unknown = (hipdnnDataType_t)99;
  descriptor t = create(HIPDNN_BACKEND_TENSOR_DESCRIPTOR);
  OK(SET(t, TENSOR_UNIQUE_ID, INT64, 1, &uid));
  FAILS(SET(t, TENSOR_VALUE_EXT, CHAR, 4, dims), BAD_PARAM, "after its type");
  FAILS(SET(t, TENSOR_DATA_TYPE, DATA_TYPE, 1, &unknown), BAD_PARAM, "99");
  OK(SET(t, TENSOR_DATA_TYPE, DATA_TYPE, 1, &type));
  OK(SET(t, TENSOR_DIMENSIONS, INT64, 4, dims));
  OK(SET(t, TENSOR_IS_VIRTUAL, BOOLEAN, 1, &is_virtual));
  if (value) OK(SET(t, TENSOR_VALUE_EXT, CHAR, sizeof *value, value));
  OK(hipdnnBackendFinalize(t));
  return t;
}

static descriptor convolution(descriptor x, descriptor w, descriptor y) {
  const hipdnnConvolutionMode_t mode = HIPDNN_CONVOLUTION;
  descriptor op = create(HIPDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
  FAILS(SET(op, OPERATION_CONVOLUTION_FORWARD_X, BACKEND_DESCRIPTOR, 1, &op), BAD_PARAM, "for the tensor");
  FAILS(SET(op, OPERATION_MATMUL_ADESC, BACKEND_DESCRIPTOR, 1, &x), NOT_SUPPORTED, "ConvolutionFwd");
  OK(SET(op, OPERATION_CONVOLUTION_FORWARD_X, BACKEND_DESCRIPTOR, 1, &x));
  OK(SET(op, OPERATION_CONVOLUTION_FORWARD_Y, BACKEND_DESCRIPTOR, 1, &y));
  FAILS(hipdnnBackendFinalize(op), BAD_PARAM, "lacks its w");
  OK(SET(op, OPERATION_CONVOLUTION_FORWARD_W, BACKEND_DESCRIPTOR, 1, &w));
  OK(SET(op, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode));
  OK(SET(op, CONVOLUTION_FILTER_STRIDES, INT64, 2, ((const int64_t[]){1, 1})));
  OK(SET(op, OPERATION_NAME_EXT, CHAR, 5, "conv"));
  OK(hipdnnBackendFinalize(op));

  char name[8];
  int64_t count, uid;
  descriptor again;
  hipdnnConvolutionMode_t given = HIPDNN_CROSS_CORRELATION;
  OK(GET(op, OPERATION_NAME_EXT, CHAR, sizeof name, &count, name));
  OK(GET(op, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, NULL, &given));
  OK(GET(op, OPERATION_CONVOLUTION_FORWARD_W, BACKEND_DESCRIPTOR, 1, NULL, &again));
  OK(GET(again, TENSOR_UNIQUE_ID, INT64, 1, NULL, &uid));
  HOLDS(count == 5 && !strcmp(name, "conv") && given == mode && uid == 2);
  return op;
}

static descriptor pointwise(hipdnnPointwiseMode_t mode, descriptor a, descriptor b, descriptor y) {
  descriptor op = create(HIPDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  OK(SET(op, POINTWISE_MODE, POINTWISE_MODE, 1, &mode));
  OK(SET(op, OPERATION_POINTWISE_IN_0_EXT, BACKEND_DESCRIPTOR, 1, &a));
  OK(SET(op, OPERATION_POINTWISE_OUT_0_EXT, BACKEND_DESCRIPTOR, 1, &y));
  if (b) OK(SET(op, OPERATION_POINTWISE_IN_1_EXT, BACKEND_DESCRIPTOR, 1, &b));
  if (!b) OK(SET(op, POINTWISE_RELU_UPPER_CLIP, FLOAT, 1, &(const float){20}));
  OK(hipdnnBackendFinalize(op));
  return op;
}

static descriptor plan_of(descriptor graph) {
  const hipdnnBackendHeurMode_t mode = HIPDNN_HEUR_MODE_FALLBACK;
  descriptor heuristic = create(HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR),
             config = create(HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR),
             plan = create(HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  OK(SET(heuristic, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph));
  OK(SET(heuristic, ENGINEHEUR_MODE, HEUR_MODE, 1, &mode));
  OK(hipdnnBackendFinalize(heuristic));
  OK(GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 1, NULL, &config));
  OK(hipdnnBackendFinalize(config));
  OK(SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &config));
  OK(hipdnnBackendFinalize(plan));
  return plan;
}

int main(void) {
  hipdnnHandle_t handle;
  OK(hipdnnCreateOnDevice_go(&handle, "host"));
  descriptor sums = tensor(4, 2, 1, NULL), doubled = tensor(5, 2, 1, NULL);
  const descriptor operations[] = {pointwise(HIPDNN_POINTWISE_RELU_FWD, doubled, NULL, tensor(3, 2, 0, NULL)),
                                   convolution(tensor(1, 3, 0, NULL), tensor(2, 2, 0, NULL), sums),
                                   pointwise(HIPDNN_POINTWISE_MUL, sums, tensor(6, 1, 0, &(const float){2}), doubled)};
  descriptor graph = create(HIPDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  OK(SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle));
  FAILS(hipdnnBackendFinalize(graph), BAD_PARAM, "no output");
  FAILS(SET(graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, &sums), BAD_PARAM, "for an operation");
  OK(SET(graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 2, operations));
  FAILS(hipdnnBackendFinalize(graph), BAD_PARAM, "no node writes it");
  OK(SET(graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, operations + 2));
  OK(hipdnnBackendFinalize(graph));

  static uint8_t bytes[1 << 20];
  size_t size;
  descriptor plan = plan_of(graph);
  FAILS(hipdnnBackendGetSerializedExecutionPlan_ext(plan, 1, &size, bytes), BAD_PARAM_SIZE_INSUFFICIENT, "room");
  OK(hipdnnBackendGetSerializedExecutionPlan_ext(plan, sizeof bytes, &size, bytes));
  OK(hipdnnBackendDestroyDescriptor(plan));
  OK(hipdnnBackendCreateAndDeserializeExecutionPlan_ext(handle, &plan, bytes, size));
  memset(bytes, 0, sizeof bytes);

  _Alignas(16) float x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, w[] = {1, 0, 0, 1.5}, y[4];
  OK(hipdnnExecute_go(plan, NULL, NULL, (const hipdnnPluginDeviceBuffer_t[]){{1, x}, {2, w}, {3, y}}, 3));
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
  return failures;
}
