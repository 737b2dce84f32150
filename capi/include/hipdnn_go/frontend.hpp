// The C++17 frontend of the C library. It has the shape and the namespace of hipDNN's own, so use the one or the other.
#pragma once
#include <unordered_map>

#include "frontend/library.hpp"
#include "frontend/operations.hpp"

namespace hipdnn_frontend::graph {

// A graph is built by one thread. Once it has its plan, several may execute it.
class Graph : public Operations {
 public:
  using VariantPack = std::unordered_map<int64_t, void*>;

  Graph& set_name(const std::string& name) { return put("name", name); }
  Graph& set_io_data_type(DataType type) { return put("io_data_type", type); }
  Graph& set_intermediate_data_type(DataType type) { return put("intermediate_data_type", type); }
  Graph& set_compute_data_type(DataType type) { return put("compute_data_type", type); }
  Graph& set_preferred_engine_id_ext(int64_t id) { return put("preferred_engine_id", id); }
  Graph& set_override_shape_enabled(bool enabled) { return put("is_override_shape_enabled", enabled); }

  // This one is ours. It takes a knob's name and value as `hipdnnc --knob` does.
  Graph& set_knob(const std::string& id, const std::string& value) {
    knobs_[id] = value;
    return *this;
  }

  static Tensor tensor(const TensorAttributes& attributes) { return std::make_shared<TensorAttributes>(attributes); }

  // Returns the graph in hipDNN's JSON form, which hipdnnc reads. Every tensor then has a uid.
  std::string to_json() const {
    const auto nodes = wanted_nodes();
    std::vector<detail::JSON> spelt_nodes, spelt_tensors;
    for (const Tensor& tensor : number_tensors(nodes)) spelt_tensors.push_back(tensor->to_json());
    for (const detail::Node& node : nodes) spelt_nodes.push_back(spell_node(node));
    detail::Object members = head_;
    members.insert({{"tensors", detail::spell(spelt_tensors)}, {"nodes", detail::spell(spelt_nodes)}});
    return detail::spell(members).text;
  }

  // Checks the graph, and fills in what its tensors leave unset.
  Error validate() {
    detail::Descriptor graph = read();
    for (const Tensor& tensor : number_tensors(wanted_nodes())) {
      int32_t type = 0, rank = 0;
      graph.call(hipdnnGetTensor_go, tensor->get_uid(), &type, &rank, nullptr, nullptr);
      std::vector<int64_t> dims(rank), strides(rank);
      graph.call(hipdnnGetTensor_go, tensor->get_uid(), &type, &rank, dims.data(), strides.data());
      if (graph.error().is_bad()) break;
      tensor->set_data_type(static_cast<DataType>(type)).set_dim(dims).set_stride(strides);
    }
    return graph.error();
  }

  // Does all of the next four steps.
  Error build(hipdnnHandle_t handle) {
    Error error = build_operation_graph(handle);
    if (error.is_good()) error = create_execution_plans();
    if (error.is_good()) error = check_support();
    return error.is_good() ? build_plans() : error;
  }

  Error build_operation_graph(hipdnnHandle_t handle) {
    config_ = detail::Descriptor(no_config), plan_ = detail::Descriptor(no_plan);
    graph_ = detail::Descriptor(no_graph);
    if (Error error = validate(); error.is_bad()) return error;
    graph_ = read().set(HIPDNN_ATTR_OPERATIONGRAPH_HANDLE, HIPDNN_TYPE_HANDLE, &handle).finalize();
    return graph_.error();
  }

  // Chooses the engine.
  Error create_execution_plans() {
    const hipdnnBackendHeurMode_t mode = HIPDNN_HEUR_MODE_FALLBACK;
    detail::Descriptor heuristic(HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), config(HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    hipdnnBackendDescriptor_t best = config.get();
    int64_t count = 0;
    heuristic.set(HIPDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
        .set(HIPDNN_ATTR_ENGINEHEUR_MODE, HIPDNN_TYPE_HEUR_MODE, &mode)
        .finalize()
        .call(hipdnnBackendGetAttribute, HIPDNN_ATTR_ENGINEHEUR_RESULTS, HIPDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
              &best);
    if (heuristic.error().is_bad()) return heuristic.error();
    if (count == 0) return {ErrorCode::GRAPH_NOT_SUPPORTED, "no engine takes the graph; `hipdnnc engines` says why"};
    for (const auto& [id, value] : knobs_) config.call(hipdnnSetKnob_go, id.c_str(), value.c_str());
    config_ = config.finalize();
    return config_.error();
  }

  Error check_support() const { return config_.error(); }

  // Compiles the kernels.
  Error build_plans() {
    plan_ = detail::Descriptor(HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    return plan_.set(HIPDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config_).finalize().error();
  }

  Error get_workspace_size(int64_t& bytes) const {
    return detail::Descriptor(plan_)
        .call(hipdnnBackendGetAttribute, HIPDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, HIPDNN_TYPE_INT64, 1, nullptr,
              &bytes)
        .error();
  }

  // Queues the plan on the handle's stream. Some tensors may be given other dims and strides, if the graph allows it.
  Error execute(hipdnnHandle_t handle, const VariantPack& buffers, void* workspace,
                const std::vector<int64_t>& overridden_uids = {}, const std::vector<std::vector<int64_t>>& dims = {},
                const std::vector<std::vector<int64_t>>& strides = {}) const {
    if (plan_.error().is_bad()) return plan_.error();
    std::vector<int64_t> uids, ranks, all_dims, all_strides;
    std::vector<void*> pointers;
    for (const auto& [uid, pointer] : buffers) uids.push_back(uid), pointers.push_back(pointer);
    for (size_t i = 0; i < std::max(dims.size(), strides.size()); ++i) {
      if (dims.size() != strides.size() || dims[i].size() != strides[i].size())
        return {ErrorCode::INVALID_VALUE, "each overridden tensor needs as many strides as dims"};
      ranks.push_back(static_cast<int64_t>(dims[i].size()));
      all_dims.insert(all_dims.end(), dims[i].begin(), dims[i].end());
      all_strides.insert(all_strides.end(), strides[i].begin(), strides[i].end());
    }
    detail::Descriptor pack(HIPDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    const auto set_list = [&](hipdnnBackendAttributeName_t name, const std::vector<int64_t>& list) {
      pack.set(name, HIPDNN_TYPE_INT64, list.data(), list.size());
    };
    set_list(HIPDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids);
    set_list(HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS_EXT, overridden_uids);
    set_list(HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_LENGTHS_EXT, ranks);
    set_list(HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_SHAPES_EXT, all_dims);
    set_list(HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_STRIDES_EXT, all_strides);
    pack.set(HIPDNN_ATTR_VARIANT_PACK_DATA_POINTERS, HIPDNN_TYPE_VOID_PTR, pointers.data(), pointers.size())
        .set(HIPDNN_ATTR_VARIANT_PACK_WORKSPACE, HIPDNN_TYPE_VOID_PTR, &workspace)
        .finalize();
    if (pack.error().is_bad()) return pack.error();
    return detail::error_of(hipdnnBackendExecute(handle, plan_.get(), pack.get()));
  }

  // The bytes are a plan file.
  Error serialize_compiled_plan(std::vector<uint8_t>& data) const {
    detail::Descriptor plan = plan_;
    size_t size = 0;
    plan.call(hipdnnBackendGetSerializedExecutionPlan_ext, 0, &size, nullptr);
    if (plan.error().is_good()) data.resize(size);
    return plan.call(hipdnnBackendGetSerializedExecutionPlan_ext, size, &size, data.data()).error();
  }

  // The graph can then be executed, although it has no nodes.
  Error deserialize_compiled_plan(hipdnnHandle_t handle, const std::vector<uint8_t>& data) {
    plan_ = detail::Descriptor::made_by([&](hipdnnBackendDescriptor_t* to) {
      return hipdnnBackendCreateAndDeserializeExecutionPlan_ext(handle, to, data.data(), data.size());
    });
    return plan_.error();
  }

 private:
  static constexpr const char* no_graph = "build_operation_graph has not succeeded";
  static constexpr const char* no_config = "create_execution_plans has not succeeded";
  static constexpr const char* no_plan = "the graph has no plan; build it first";

  template <class Value>
  Graph& put(const char* key, const Value& value) {
    head_[key] = detail::spell(value);
    return *this;
  }

  detail::Descriptor read() const {
    const std::string text = to_json();
    return detail::Descriptor::made_by([&](hipdnnBackendDescriptor_t* to) {
      return hipdnnBackendCreateAndDeserializeGraph_ext(to, reinterpret_cast<const uint8_t*>(text.data()), text.size());
    });
  }

  detail::Object head_;
  std::map<std::string, std::string> knobs_;
  detail::Descriptor graph_{no_graph}, config_{no_config}, plan_{no_plan};
};

}  // namespace hipdnn_frontend::graph
