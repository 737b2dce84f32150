// What the attributes of all operations share, and the list of a graph's nodes.
#pragma once
#include <algorithm>
#include <array>
#include <deque>
#include <set>

#include "tensor.hpp"

namespace hipdnn_frontend::graph::detail {

// Operand is one of a node's fields that hold tensors.
struct Operand {
  std::vector<Tensor> tensors;
  bool is_list = false, is_output = false;
  bool is_optional = false;  // it is computed only if it is an output of the graph, or if a node reads it
};

struct Node {
  Object attributes;
  std::map<std::string, Operand> operands;

  // Each returns the tensor that the attributes gave for an output, or else a new virtual one.
  Tensor result(const char* key) { return result(key, false); }
  Tensor optional_result(const char* key) { return result(key, true); }

 private:
  Tensor result(const char* key, bool is_optional) {
    if (!operands.count(key)) {
      operands[key] = {{std::make_shared<TensorAttributes>()}, false, true, is_optional};
      operands[key].tensors[0]->set_is_virtual(true);
    }
    return operands[key].tensors[0];
  }
};

template <class Self>
class Attributes {
 public:
  Self& set_name(const std::string& name) { return attribute("name", name); }
  Self& set_compute_data_type(DataType type) { return attribute("compute_data_type", type); }
  const Node& node() const { return node_; }

 protected:
  explicit Attributes(const std::string& type) { node_.attributes["type"] = spell(type); }

  template <class Value>
  Self& attribute(const char* key, const Value& value) {
    node_.attributes[key] = spell(value);
    return static_cast<Self&>(*this);
  }
  Self& input(const char* key, const Tensor& tensor) { return operand(key, {{tensor}, false, false}); }
  Self& output(const char* key, const Tensor& tensor) { return operand(key, {{tensor}, false, true}); }
  Self& input(const char* key, const std::vector<Tensor>& list) { return operand(key, {list, true, false}); }
  Self& output(const char* key, const std::vector<Tensor>& list) { return operand(key, {list, true, true}); }

 private:
  // A null tensor is one that is absent.
  Self& operand(const char* key, Operand given) {
    auto& tensors = given.tensors;
    tensors.erase(std::remove(tensors.begin(), tensors.end(), nullptr), tensors.end());
    node_.operands.erase(key);
    if (!tensors.empty()) node_.operands[key] = given;
    return static_cast<Self&>(*this);
  }

  Node node_;
};

class Nodes {
 protected:
  template <class Self>
  Node& add(const Attributes<Self>& attributes) {
    return nodes_.emplace_back(attributes.node());
  }

  // Returns the nodes without the optional results that nothing wants.
  std::deque<Node> wanted_nodes() const {
    std::set<Tensor> read;
    for (const Node& node : nodes_)
      for (const auto& [key, operand] : node.operands)
        if (!operand.is_output) read.insert(operand.tensors.begin(), operand.tensors.end());
    std::deque<Node> wanted;
    for (const Node& node : nodes_) {
      wanted.emplace_back().attributes = node.attributes;
      for (const auto& [key, operand] : node.operands) {
        const Tensor& first = operand.tensors[0];
        if (!operand.is_optional || !first->get_is_virtual() || read.count(first))
          wanted.back().operands[key] = operand;
      }
    }
    return wanted;
  }

  // Returns the tensors of some nodes, each once, and gives a uid to those that have none.
  static std::vector<Tensor> number_tensors(const std::deque<Node>& nodes) {
    std::vector<Tensor> tensors;
    std::set<Tensor> seen;
    std::set<int64_t> taken;
    for (const Node& node : nodes)
      for (const auto& [key, operand] : node.operands)
        for (const Tensor& own : operand.tensors)
          for (const Tensor& tensor : {own, own->get_ragged_offset()}) {
            if (!tensor || !seen.insert(tensor).second) continue;
            tensors.push_back(tensor);
            if (tensor->has_uid()) taken.insert(tensor->get_uid());
          }
    int64_t next = 1;
    for (const Tensor& tensor : tensors) {
      while (taken.count(next)) ++next;
      if (!tensor->has_uid()) tensor->set_uid(next++);
    }
    return tensors;
  }

  static JSON spell_node(const Node& node) {
    Object members = node.attributes;
    for (const auto& [key, operand] : node.operands) {
      std::vector<int64_t> uids;
      for (const Tensor& tensor : operand.tensors) uids.push_back(tensor->get_uid());
      if (operand.is_list)
        members[key + "_tensor_uids"] = spell(uids);
      else
        members[key + "_tensor_uid"] = spell(uids[0]);
    }
    return spell(members);
  }

 private:
  std::deque<Node> nodes_;
};

}  // namespace hipdnn_frontend::graph::detail
