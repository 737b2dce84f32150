// A tensor of a graph, and the enums that ops/spec does not describe.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "../modes.h"
#include "json.hpp"

namespace hipdnn_frontend {

// The numbers are those of hipDNN's files, not of hipdnnDataType_t.
enum class DataType {
  NOT_SET,
  FLOAT,
  HALF,
  BFLOAT16,
  DOUBLE,
  UINT8,
  INT32,
  INT8,
  FP8_E4M3,
  FP8_E5M2,
  FP8_E8M0,
  FP4_E2M1,
  FP6_E2M3,
  FP6_E3M2,
  INT4,
  INT64,
  BOOLEAN,
  FP8_E4M3_FNUZ,
  FP8_E5M2_FNUZ
};

#define HIPDNN_GO_MEMBER(name) name,
enum class PointwiseMode { NOT_SET, HIPDNN_GO_POINTWISE_MODES(HIPDNN_GO_MEMBER) };
enum class ReductionMode { NOT_SET, HIPDNN_GO_REDUCTION_MODES(HIPDNN_GO_MEMBER) };
#undef HIPDNN_GO_MEMBER

namespace graph {

class TensorAttributes;
using Tensor = std::shared_ptr<TensorAttributes>;

// What is left unset is filled in by Graph::validate: a uid, the graph's type, and inferred dims and strides.
class TensorAttributes {
 public:
  TensorAttributes() = default;
  // A scalar that is compiled in.
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  explicit TensorAttributes(Number value) {
    set_value(value);
  }

  TensorAttributes& set_name(std::string name) { return set(name_, std::move(name)); }
  TensorAttributes& set_uid(int64_t uid) { return set(uid_, uid); }
  TensorAttributes& set_data_type(DataType type) { return set(type_, type); }
  TensorAttributes& set_dim(std::vector<int64_t> dims) { return set(dims_, std::move(dims)); }
  TensorAttributes& set_stride(std::vector<int64_t> strides) { return set(strides_, std::move(strides)); }
  TensorAttributes& set_is_virtual(bool is_virtual) { return set(is_virtual_, is_virtual); }
  TensorAttributes& set_output(bool is_output) { return set_is_virtual(!is_output); }
  TensorAttributes& set_alignment(int64_t bytes) { return put("alignment", bytes); }
  TensorAttributes& set_ragged_offset(Tensor offsets) { return set(ragged_offsets_, std::move(offsets)); }
  TensorAttributes& set_ragged_offset_multiplier(int64_t elements) { return put("ragged_offset_multiplier", elements); }
  // The variant pack then points to the scalar in host memory.
  TensorAttributes& set_is_runtime_pass_by_value(bool by_value) { return put("is_runtime_pass_by_value", by_value); }

  // This also gives the scalar the type of the number, unless it has one.
  template <class Number>
  TensorAttributes& set_value(Number value) {
    if (type_ == DataType::NOT_SET) type_ = type_of<Number>();
    return put("value", value);
  }

  const std::string& get_name() const { return name_; }
  bool has_uid() const { return uid_.has_value(); }
  int64_t get_uid() const { return uid_.value_or(0); }
  DataType get_data_type() const { return type_; }
  const std::vector<int64_t>& get_dim() const { return dims_; }
  const std::vector<int64_t>& get_stride() const { return strides_; }
  bool get_is_virtual() const { return is_virtual_; }
  const Tensor& get_ragged_offset() const { return ragged_offsets_; }

  int64_t get_volume() const {
    int64_t elements = 1;
    for (const int64_t length : dims_) elements *= length;
    return elements;
  }

  detail::JSON to_json() const {
    using detail::spell;
    detail::Object members = rest_;
    members.insert({{"uid", spell(get_uid())}, {"name", spell(name_)}, {"data_type", spell(type_)}});
    members.insert({{"dims", spell(dims_)}, {"strides", spell(strides_)}, {"virtual", spell(is_virtual_)}});
    if (ragged_offsets_) members["ragged_offset_tensor_uid"] = spell(ragged_offsets_->get_uid());
    return spell(members);
  }

 private:
  template <class Number>
  static DataType type_of() {
    const bool is_wide = sizeof(Number) > sizeof(int32_t);
    if (std::is_same_v<Number, bool>) return DataType::BOOLEAN;
    if (std::is_floating_point_v<Number>) return is_wide ? DataType::DOUBLE : DataType::FLOAT;
    return is_wide || std::is_unsigned_v<Number> ? DataType::INT64 : DataType::INT32;
  }

  template <class Member, class Value>
  TensorAttributes& set(Member& member, Value value) {
    member = std::move(value);
    return *this;
  }

  template <class Value>
  TensorAttributes& put(const char* key, Value value) {
    return set(rest_[key], detail::spell(value));
  }

  std::string name_;
  std::optional<int64_t> uid_;
  DataType type_ = DataType::NOT_SET;
  std::vector<int64_t> dims_, strides_;
  bool is_virtual_ = false;
  Tensor ragged_offsets_;
  detail::Object rest_;
};

}  // namespace graph
}  // namespace hipdnn_frontend
