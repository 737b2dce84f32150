// Builds a fused convolution and a causal attention, and checks both against plain loops. It runs on the host, so
// vectors serve as device memory.
#include <cmath>
#include <cstdlib>
#include <hipdnn_go/frontend.hpp>
#include <iostream>
#include <random>

using namespace hipdnn_frontend;
using namespace hipdnn_frontend::graph;

void check(const Error& error) {
  if (error.is_good()) return;
  std::cerr << error.get_message() << '\n';
  std::exit(1);
}

Tensor input(const std::string& name, const std::vector<int64_t>& dims) {
  return Graph::tensor(TensorAttributes().set_name(name).set_dim(dims));
}

// Runs a graph on random inputs, and returns what each tensor then holds.
std::map<Tensor, std::vector<float>> run(hipdnnHandle_t handle, Graph& graph, const std::vector<Tensor>& tensors) {
  check(graph.set_io_data_type(DataType::FLOAT).set_intermediate_data_type(DataType::FLOAT).build(handle));
  std::mt19937 random;
  std::map<Tensor, std::vector<float>> data;
  std::unordered_map<int64_t, void*> pointers;
  for (const Tensor& tensor : tensors) {
    for (int64_t i = 0; i < tensor->get_volume(); ++i)
      data[tensor].push_back(std::normal_distribution<float>()(random));
    pointers[tensor->get_uid()] = data[tensor].data();
  }
  int64_t bytes = 0;
  check(graph.get_workspace_size(bytes));
  std::vector<char> workspace(bytes);
  check(graph.execute(handle, pointers, workspace.data()));
  return data;
}

bool is_close(double got, double want) { return std::abs(got - want) <= 1e-5 * (1 + std::abs(want)); }

bool convolution_is_right(hipdnnHandle_t handle) {
  constexpr int channels = 4, filters = 8, side = 6;
  const Tensor x = input("x", {1, channels, side, side}), w = input("w", {filters, channels, 3, 3});
  const Tensor bias = input("bias", {1, filters, 1, 1});
  Graph graph;
  Tensor y = graph.conv_fprop(x, w, ConvFpropAttributes().set_padding({1, 1}));
  y = graph.pointwise(y, bias, PointwiseAttributes().set_mode(PointwiseMode::ADD));
  y = graph.pointwise(y, PointwiseAttributes().set_mode(PointwiseMode::RELU_FWD));
  y->set_output(true);
  auto data = run(handle, graph, {x, w, bias, y});

  for (int at = 0; at < filters * side * side; ++at) {
    const int filter = at / side / side;
    double sum = data[bias][filter];
    for (int tap = 0; tap < channels * 9; ++tap) {
      const int row = at / side % side + tap / 3 % 3 - 1, column = at % side + tap % 3 - 1;
      if (row >= 0 && row < side && column >= 0 && column < side)
        sum += data[x][(tap / 9 * side + row) * side + column] * data[w][filter * channels * 9 + tap];
    }
    if (!is_close(data[y][at], std::max(sum, 0.0))) return false;
  }
  return true;
}

bool attention_is_right(hipdnnHandle_t handle) {
  constexpr int heads = 2, length = 10, size = 16;
  constexpr float scale = 0.25f;
  const std::vector<int64_t> dims = {1, heads, length, size};
  const Tensor q = input("q", dims), k = input("k", dims), v = input("v", dims);
  Graph graph;
  const auto [o, stats] = graph.sdpa(q, k, v, SdpaAttributes().set_attn_scale_value(scale).set_causal_mask(true));
  o->set_output(true);
  auto data = run(handle, graph, {q, k, v, o});

  for (int query = 0; query < heads * length; ++query) {
    double total = 0, sums[size] = {};
    for (int key = query / length * length; key <= query; ++key) {
      double score = 0;
      for (int i = 0; i < size; ++i) score += data[q][query * size + i] * data[k][key * size + i];
      total += std::exp(scale * score);
      for (int i = 0; i < size; ++i) sums[i] += std::exp(scale * score) * data[v][key * size + i];
    }
    for (int i = 0; i < size; ++i)
      if (!is_close(data[o][query * size + i], sums[i] / total)) return false;
  }
  return true;
}

int main() {
  hipdnnHandle_t handle;
  if (hipdnnCreateOnDevice_go(&handle, "host") != HIPDNN_STATUS_SUCCESS) return 1;
  const bool is_right = convolution_is_right(handle) && attention_is_right(handle);
  std::cout << (is_right ? "Both are right.\n" : "A result is wrong.\n");
  hipdnnDestroy(handle);
  return !is_right;
}
