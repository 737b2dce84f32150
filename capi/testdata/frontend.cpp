// What the example leaves out: errors, odd names, optional results, overridden shapes and saved plans. It prints each
// line that fails, and then a graph with every mode in turn.
#include <hipdnn_go/frontend.hpp>
#include <iostream>

using namespace hipdnn_frontend;
using namespace hipdnn_frontend::graph;

#define HOLDS(condition) \
  if (!(condition)) std::cout << "line " << __LINE__ << '\n'

bool says(const Error& error, const char* words) { return error.get_message().find(words) != std::string::npos; }
Tensor input(const std::vector<int64_t>& dims) { return Graph::tensor(TensorAttributes().set_dim(dims)); }

void misuse(hipdnnHandle_t handle) {
  Graph graph;
  int64_t bytes;
  HOLDS(says(graph.get_workspace_size(bytes), "build it first"));
  HOLDS(says(graph.execute(handle, {}, nullptr), "build it first"));
  HOLDS(says(graph.build_plans(), "create_execution_plans"));
  HOLDS(says(graph.create_execution_plans(), "build_operation_graph"));
  HOLDS(says(graph.deserialize_compiled_plan(handle, {1, 2, 3}), "plan file"));
  const Tensor b = input({4, 5});
  graph.set_io_data_type(DataType::FLOAT).matmul(input({2, 3}), b, MatmulAttributes())->set_output(true);
  HOLDS(graph.build(handle).get_code() == ErrorCode::INVALID_VALUE);
  b->set_dim({3, 5});
  HOLDS(says(graph.set_knob("nothing", "1").build(handle), "nothing"));
  graph.matmul(b, nullptr, MatmulAttributes());
  HOLDS(says(graph.validate(), "b_tensor_uid"));
}

void saved_plan(hipdnnHandle_t handle) {
  Graph graph, restored;
  const Tensor x = input({3, 2});
  x->set_uid(2).set_name("\"x\"\\\n");
  const auto [p, stats] = graph.softmax(x, SoftmaxAttributes());
  const Tensor y =
      graph.pointwise(p, Graph::tensor(TensorAttributes(6.0f)), PointwiseAttributes().set_mode(PointwiseMode::MUL));
  y->set_output(true);
  HOLDS(graph.set_io_data_type(DataType::FLOAT).set_override_shape_enabled(true).build(handle).is_good());
  HOLDS(!stats->has_uid() && y->get_dim() == x->get_dim() && y->get_stride() == std::vector<int64_t>({2, 1}));

  std::vector<uint8_t> bytes;
  HOLDS(graph.serialize_compiled_plan(bytes).is_good());
  HOLDS(restored.deserialize_compiled_plan(handle, bytes).is_good());
  alignas(16) float in[6] = {}, out[6] = {};
  const std::vector<int64_t> uids = {x->get_uid(), y->get_uid()};
  HOLDS(restored.execute(handle, {{uids[0], in}, {uids[1], out}}, nullptr, uids, {{2, 2}, {2, 2}}, {{2, 1}, {2, 1}})
            .is_good());
  HOLDS(out[0] == 3 && out[3] == 3 && out[4] == 0);
}

// Each node is named after its mode, so that a reader can compare the numbers.
void print_enums() {
  Graph graph;
  const Tensor x = input({2});
#define POINTWISE(mode) graph.pointwise(x, PointwiseAttributes().set_name(#mode).set_mode(PointwiseMode::mode));
#define REDUCE(mode) graph.reduction(x, ReductionAttributes().set_name(#mode).set_mode(ReductionMode::mode));
  HIPDNN_GO_POINTWISE_MODES(POINTWISE)
  HIPDNN_GO_REDUCTION_MODES(REDUCE)
  std::cout << graph.to_json();
}

int main() {
  hipdnnHandle_t handle;
  HOLDS(hipdnnCreateOnDevice_go(&handle, "host") == HIPDNN_STATUS_SUCCESS);
  misuse(handle);
  saved_plan(handle);
  print_enums();
  return hipdnnDestroy(handle);
}
