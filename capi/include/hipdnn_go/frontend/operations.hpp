// Code generated from ops/spec by internal/graph/opgen. DO NOT EDIT.
// Each operation's attributes and its method of the graph. docs/operations.md says what they compute.
#pragma once
#include "node.hpp"
// clang-format off

namespace hipdnn_frontend {

enum class DiagonalAlignment { TOP_LEFT, BOTTOM_RIGHT };

enum class AttentionImplementation { AUTO, COMPOSITE, UNIFIED };

enum class ConvolutionMode { UNSET, CONVOLUTION, CROSS_CORRELATION };

enum class GateDomain { LOG, LINEAR };

enum class CausalConv1dActivation { IDENTITY, SILU };

enum class MoeGroupedMatmulMode { NONE, GATHER, SCATTER };

enum class MathFunction { NOT_SET, COS, ROUND, EXPM1, LOG1P, BIT_AND, BIT_OR, BIT_XOR, SHIFT_LEFT, SHIFT_RIGHT };

enum class NormFwdPhase { NOT_SET, INFERENCE, TRAINING };

enum class ResampleMode { NOT_SET, MAXPOOL, AVGPOOL_EXCLUDE_PADDING, AVGPOOL_INCLUDE_PADDING };

enum class PaddingMode { PADDING_NOT_SET, NEG_INF_PAD, ZERO_PAD };

namespace graph {

class SdpaAttributes : public detail::Attributes<SdpaAttributes> {
 public:
  SdpaAttributes() : Attributes("Sdpa") {}
  SdpaAttributes& set_q(Tensor value) { return input("q", value); }
  SdpaAttributes& set_k(Tensor value) { return input("k", value); }
  SdpaAttributes& set_v(Tensor value) { return input("v", value); }
  SdpaAttributes& set_o(Tensor value) { return output("o", value); }
  SdpaAttributes& set_attn_mask(Tensor value) { return input("attn_mask", value); }
  SdpaAttributes& set_scale(Tensor value) { return input("scale", value); }
  SdpaAttributes& set_seq_len_q(Tensor value) { return input("seq_len_q", value); }
  SdpaAttributes& set_seq_len_kv(Tensor value) { return input("seq_len_kv", value); }
  SdpaAttributes& set_seed(Tensor value) { return input("seed", value); }
  SdpaAttributes& set_offset(Tensor value) { return input("offset", value); }
  SdpaAttributes& set_dropout_mask(Tensor value) { return input("dropout_mask", value); }
  SdpaAttributes& set_dropout_scale(Tensor value) { return input("dropout_scale", value); }
  SdpaAttributes& set_page_table_k(Tensor value) { return input("page_table_k", value); }
  SdpaAttributes& set_page_table_v(Tensor value) { return input("page_table_v", value); }
  SdpaAttributes& set_block_mask(Tensor value) { return input("block_mask", value); }
  SdpaAttributes& set_sink_token(Tensor value) { return input("sink_token", value); }
  SdpaAttributes& set_descale_q(Tensor value) { return input("descale_q", value); }
  SdpaAttributes& set_descale_k(Tensor value) { return input("descale_k", value); }
  SdpaAttributes& set_descale_v(Tensor value) { return input("descale_v", value); }
  SdpaAttributes& set_descale_s(Tensor value) { return input("descale_s", value); }
  SdpaAttributes& set_scale_s(Tensor value) { return input("scale_s", value); }
  SdpaAttributes& set_scale_o(Tensor value) { return input("scale_o", value); }
  SdpaAttributes& set_stats(Tensor value) { return output("stats", value); }
  SdpaAttributes& set_max(Tensor value) { return output("max", value); }
  SdpaAttributes& set_sum_exp(Tensor value) { return output("sum_exp", value); }
  SdpaAttributes& set_rng_dump(Tensor value) { return output("rng_dump", value); }
  SdpaAttributes& set_amax_s(Tensor value) { return output("amax_s", value); }
  SdpaAttributes& set_amax_o(Tensor value) { return output("amax_o", value); }
  SdpaAttributes& set_generate_stats(bool value) { return attribute("generate_stats", value); }
  SdpaAttributes& set_alibi_mask(bool value) { return attribute("alibi_mask", value); }
  SdpaAttributes& set_padding_mask(bool value) { return attribute("padding_mask", value); }
  SdpaAttributes& set_causal_mask(bool value) { return attribute("causal_mask", value); }
  SdpaAttributes& set_causal_mask_bottom_right(bool value) { return attribute("causal_mask_bottom_right", value); }
  SdpaAttributes& set_dropout_probability(float value) { return attribute("dropout_probability", value); }
  SdpaAttributes& set_attn_scale_value(float value) { return attribute("attn_scale_value", value); }
  SdpaAttributes& set_left_bound(int64_t value) { return attribute("left_bound", value); }
  SdpaAttributes& set_right_bound(int64_t value) { return attribute("right_bound", value); }
  SdpaAttributes& set_max_seq_len_kv(int32_t value) { return attribute("max_seq_len_kv", value); }
  SdpaAttributes& set_diagonal_alignment(DiagonalAlignment value) { return attribute("diagonal_alignment", value); }
  SdpaAttributes& set_mma_core_mode(DataType value) { return attribute("mma_core_mode", value); }
  SdpaAttributes& set_implementation(AttentionImplementation value) { return attribute("implementation", value); }
  SdpaAttributes& set_cu_seq_len_q(Tensor value) { return input("cu_seq_len_q", value); }
  SdpaAttributes& set_cu_seq_len_kv(Tensor value) { return input("cu_seq_len_kv", value); }
};

class SdpaBackwardAttributes : public detail::Attributes<SdpaBackwardAttributes> {
 public:
  SdpaBackwardAttributes() : Attributes("SdpaBackward") {}
  SdpaBackwardAttributes& set_q(Tensor value) { return input("q", value); }
  SdpaBackwardAttributes& set_k(Tensor value) { return input("k", value); }
  SdpaBackwardAttributes& set_v(Tensor value) { return input("v", value); }
  SdpaBackwardAttributes& set_o(Tensor value) { return input("o", value); }
  SdpaBackwardAttributes& set_do(Tensor value) { return input("do", value); }
  SdpaBackwardAttributes& set_stats(Tensor value) { return input("stats", value); }
  SdpaBackwardAttributes& set_dq(Tensor value) { return output("dq", value); }
  SdpaBackwardAttributes& set_dk(Tensor value) { return output("dk", value); }
  SdpaBackwardAttributes& set_dv(Tensor value) { return output("dv", value); }
  SdpaBackwardAttributes& set_scale(Tensor value) { return input("scale", value); }
  SdpaBackwardAttributes& set_attn_mask(Tensor value) { return input("attn_mask", value); }
  SdpaBackwardAttributes& set_seq_len_q(Tensor value) { return input("seq_len_q", value); }
  SdpaBackwardAttributes& set_seq_len_kv(Tensor value) { return input("seq_len_kv", value); }
  SdpaBackwardAttributes& set_seed(Tensor value) { return input("seed", value); }
  SdpaBackwardAttributes& set_offset(Tensor value) { return input("offset", value); }
  SdpaBackwardAttributes& set_dropout_mask(Tensor value) { return input("dropout_mask", value); }
  SdpaBackwardAttributes& set_dropout_scale(Tensor value) { return input("dropout_scale", value); }
  SdpaBackwardAttributes& set_dropout_scale_inv(Tensor value) { return input("dropout_scale_inv", value); }
  SdpaBackwardAttributes& set_dbias(Tensor value) { return output("dbias", value); }
  SdpaBackwardAttributes& set_alibi_mask(bool value) { return attribute("alibi_mask", value); }
  SdpaBackwardAttributes& set_padding_mask(bool value) { return attribute("padding_mask", value); }
  SdpaBackwardAttributes& set_causal_mask(bool value) { return attribute("causal_mask", value); }
  SdpaBackwardAttributes& set_causal_mask_bottom_right(bool value) { return attribute("causal_mask_bottom_right", value); }
  SdpaBackwardAttributes& set_dropout_probability(float value) { return attribute("dropout_probability", value); }
  SdpaBackwardAttributes& set_attn_scale_value(float value) { return attribute("attn_scale_value", value); }
  SdpaBackwardAttributes& set_left_bound(int64_t value) { return attribute("left_bound", value); }
  SdpaBackwardAttributes& set_right_bound(int64_t value) { return attribute("right_bound", value); }
  SdpaBackwardAttributes& set_diagonal_alignment(DiagonalAlignment value) { return attribute("diagonal_alignment", value); }
  SdpaBackwardAttributes& set_sink_token(Tensor value) { return input("sink_token", value); }
  SdpaBackwardAttributes& set_dsink_token(Tensor value) { return output("dsink_token", value); }
  SdpaBackwardAttributes& set_rng_dump(Tensor value) { return output("rng_dump", value); }
  SdpaBackwardAttributes& set_is_deterministic_algorithm(bool value) { return attribute("is_deterministic_algorithm", value); }
  SdpaBackwardAttributes& set_max_total_seq_len_q(int64_t value) { return attribute("max_total_seq_len_q", value); }
  SdpaBackwardAttributes& set_max_total_seq_len_kv(int64_t value) { return attribute("max_total_seq_len_kv", value); }
};

class BatchnormInferenceAttributes : public detail::Attributes<BatchnormInferenceAttributes> {
 public:
  BatchnormInferenceAttributes() : Attributes("BatchnormInference") {}
  BatchnormInferenceAttributes& set_x(Tensor value) { return input("x", value); }
  BatchnormInferenceAttributes& set_mean(Tensor value) { return input("mean", value); }
  BatchnormInferenceAttributes& set_inv_variance(Tensor value) { return input("inv_variance", value); }
  BatchnormInferenceAttributes& set_scale(Tensor value) { return input("scale", value); }
  BatchnormInferenceAttributes& set_bias(Tensor value) { return input("bias", value); }
  BatchnormInferenceAttributes& set_y(Tensor value) { return output("y", value); }
};

class BatchnormInferenceAttributesVarianceExt : public detail::Attributes<BatchnormInferenceAttributesVarianceExt> {
 public:
  BatchnormInferenceAttributesVarianceExt() : Attributes("BatchnormInferenceVarianceExt") {}
  BatchnormInferenceAttributesVarianceExt& set_x(Tensor value) { return input("x", value); }
  BatchnormInferenceAttributesVarianceExt& set_mean(Tensor value) { return input("mean", value); }
  BatchnormInferenceAttributesVarianceExt& set_variance(Tensor value) { return input("variance", value); }
  BatchnormInferenceAttributesVarianceExt& set_scale(Tensor value) { return input("scale", value); }
  BatchnormInferenceAttributesVarianceExt& set_bias(Tensor value) { return input("bias", value); }
  BatchnormInferenceAttributesVarianceExt& set_y(Tensor value) { return output("y", value); }
  BatchnormInferenceAttributesVarianceExt& set_epsilon(Tensor value) { return input("epsilon", value); }
};

class BatchnormAttributes : public detail::Attributes<BatchnormAttributes> {
 public:
  BatchnormAttributes() : Attributes("Batchnorm") {}
  BatchnormAttributes& set_x(Tensor value) { return input("x", value); }
  BatchnormAttributes& set_scale(Tensor value) { return input("scale", value); }
  BatchnormAttributes& set_bias(Tensor value) { return input("bias", value); }
  BatchnormAttributes& set_epsilon(Tensor value) { return input("epsilon", value); }
  BatchnormAttributes& set_peer_stats_tensor_uid(const std::vector<int64_t>& value) { return attribute("peer_stats_tensor_uid", value); }
  BatchnormAttributes& set_prev_running_mean(Tensor value) { return input("prev_running_mean", value); }
  BatchnormAttributes& set_prev_running_variance(Tensor value) { return input("prev_running_variance", value); }
  BatchnormAttributes& set_momentum(Tensor value) { return input("momentum", value); }
  BatchnormAttributes& set_y(Tensor value) { return output("y", value); }
  BatchnormAttributes& set_mean(Tensor value) { return output("mean", value); }
  BatchnormAttributes& set_inv_variance(Tensor value) { return output("inv_variance", value); }
  BatchnormAttributes& set_next_running_mean(Tensor value) { return output("next_running_mean", value); }
  BatchnormAttributes& set_next_running_variance(Tensor value) { return output("next_running_variance", value); }
};

class BatchnormBackwardAttributes : public detail::Attributes<BatchnormBackwardAttributes> {
 public:
  BatchnormBackwardAttributes() : Attributes("BatchnormBackward") {}
  BatchnormBackwardAttributes& set_dy(Tensor value) { return input("dy", value); }
  BatchnormBackwardAttributes& set_x(Tensor value) { return input("x", value); }
  BatchnormBackwardAttributes& set_mean(Tensor value) { return input("mean", value); }
  BatchnormBackwardAttributes& set_inv_variance(Tensor value) { return input("inv_variance", value); }
  BatchnormBackwardAttributes& set_scale(Tensor value) { return input("scale", value); }
  BatchnormBackwardAttributes& set_peer_stats_tensor_uid(const std::vector<int64_t>& value) { return attribute("peer_stats_tensor_uid", value); }
  BatchnormBackwardAttributes& set_dx(Tensor value) { return output("dx", value); }
  BatchnormBackwardAttributes& set_dscale(Tensor value) { return output("dscale", value); }
  BatchnormBackwardAttributes& set_dbias(Tensor value) { return output("dbias", value); }
};

class BlockScaleDequantizeAttributes : public detail::Attributes<BlockScaleDequantizeAttributes> {
 public:
  BlockScaleDequantizeAttributes() : Attributes("BlockScaleDequantize") {}
  BlockScaleDequantizeAttributes& set_x(Tensor value) { return input("x", value); }
  BlockScaleDequantizeAttributes& set_scale(Tensor value) { return input("scale", value); }
  BlockScaleDequantizeAttributes& set_y(Tensor value) { return output("y", value); }
  BlockScaleDequantizeAttributes& set_block_size(const std::vector<int32_t>& value) { return attribute("block_size", value); }
  BlockScaleDequantizeAttributes& set_is_negative_scale(bool value) { return attribute("is_negative_scale", value); }
};

class BlockScaleQuantizeAttributes : public detail::Attributes<BlockScaleQuantizeAttributes> {
 public:
  BlockScaleQuantizeAttributes() : Attributes("BlockScaleQuantize") {}
  BlockScaleQuantizeAttributes& set_x(Tensor value) { return input("x", value); }
  BlockScaleQuantizeAttributes& set_y(Tensor value) { return output("y", value); }
  BlockScaleQuantizeAttributes& set_scale(Tensor value) { return output("scale", value); }
  BlockScaleQuantizeAttributes& set_block_size(int32_t value) { return attribute("block_size", value); }
  BlockScaleQuantizeAttributes& set_axis(int64_t value) { return attribute("axis", value); }
  BlockScaleQuantizeAttributes& set_transpose(bool value) { return attribute("transpose", value); }
};

class ConvFpropAttributes : public detail::Attributes<ConvFpropAttributes> {
 public:
  ConvFpropAttributes() : Attributes("ConvolutionFwd") {}
  ConvFpropAttributes& set_x(Tensor value) { return input("x", value); }
  ConvFpropAttributes& set_w(Tensor value) { return input("w", value); }
  ConvFpropAttributes& set_y(Tensor value) { return output("y", value); }
  ConvFpropAttributes& set_pre_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value); }
  ConvFpropAttributes& set_post_padding(const std::vector<int64_t>& value) { return attribute("post_padding", value); }
  ConvFpropAttributes& set_stride(const std::vector<int64_t>& value) { return attribute("stride", value); }
  ConvFpropAttributes& set_dilation(const std::vector<int64_t>& value) { return attribute("dilation", value); }
  ConvFpropAttributes& set_conv_mode(ConvolutionMode value) { return attribute("conv_mode", value); }
  ConvFpropAttributes& set_convolution_mode(ConvolutionMode value) { return attribute("conv_mode", value); }
  ConvFpropAttributes& set_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value).attribute("post_padding", value); }
};

class ConvDgradAttributes : public detail::Attributes<ConvDgradAttributes> {
 public:
  ConvDgradAttributes() : Attributes("ConvolutionBwd") {}
  ConvDgradAttributes& set_dy(Tensor value) { return input("dy", value); }
  ConvDgradAttributes& set_w(Tensor value) { return input("w", value); }
  ConvDgradAttributes& set_dx(Tensor value) { return output("dx", value); }
  ConvDgradAttributes& set_pre_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value); }
  ConvDgradAttributes& set_post_padding(const std::vector<int64_t>& value) { return attribute("post_padding", value); }
  ConvDgradAttributes& set_stride(const std::vector<int64_t>& value) { return attribute("stride", value); }
  ConvDgradAttributes& set_dilation(const std::vector<int64_t>& value) { return attribute("dilation", value); }
  ConvDgradAttributes& set_conv_mode(ConvolutionMode value) { return attribute("conv_mode", value); }
  ConvDgradAttributes& set_convolution_mode(ConvolutionMode value) { return attribute("conv_mode", value); }
  ConvDgradAttributes& set_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value).attribute("post_padding", value); }
};

class ConvWgradAttributes : public detail::Attributes<ConvWgradAttributes> {
 public:
  ConvWgradAttributes() : Attributes("ConvolutionWrw") {}
  ConvWgradAttributes& set_x(Tensor value) { return input("x", value); }
  ConvWgradAttributes& set_dy(Tensor value) { return input("dy", value); }
  ConvWgradAttributes& set_dw(Tensor value) { return output("dw", value); }
  ConvWgradAttributes& set_pre_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value); }
  ConvWgradAttributes& set_post_padding(const std::vector<int64_t>& value) { return attribute("post_padding", value); }
  ConvWgradAttributes& set_stride(const std::vector<int64_t>& value) { return attribute("stride", value); }
  ConvWgradAttributes& set_dilation(const std::vector<int64_t>& value) { return attribute("dilation", value); }
  ConvWgradAttributes& set_conv_mode(ConvolutionMode value) { return attribute("conv_mode", value); }
  ConvWgradAttributes& set_convolution_mode(ConvolutionMode value) { return attribute("conv_mode", value); }
  ConvWgradAttributes& set_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value).attribute("post_padding", value); }
};

class CustomOpAttributes : public detail::Attributes<CustomOpAttributes> {
 public:
  CustomOpAttributes() : Attributes("CustomOp") {}
  CustomOpAttributes& set_custom_op_id(const std::string& value) { return attribute("custom_op_id", value); }
  CustomOpAttributes& set_input(std::vector<Tensor> value) { return input("input", value); }
  CustomOpAttributes& set_output(std::vector<Tensor> value) { return output("output", value); }
  CustomOpAttributes& set_data(const std::vector<uint8_t>& value) { return attribute("data", value); }
};

class GdnAttributes : public detail::Attributes<GdnAttributes> {
 public:
  GdnAttributes() : Attributes("Gdn") {}
  GdnAttributes& set_q(Tensor value) { return input("q", value); }
  GdnAttributes& set_k(Tensor value) { return input("k", value); }
  GdnAttributes& set_v(Tensor value) { return input("v", value); }
  GdnAttributes& set_g(Tensor value) { return input("g", value); }
  GdnAttributes& set_beta(Tensor value) { return input("beta", value); }
  GdnAttributes& set_cu_seqlens(Tensor value) { return input("cu_seqlens", value); }
  GdnAttributes& set_initial_state(Tensor value) { return input("initial_state", value); }
  GdnAttributes& set_a_log(Tensor value) { return input("a_log", value); }
  GdnAttributes& set_dt_bias(Tensor value) { return input("dt_bias", value); }
  GdnAttributes& set_state_indices(Tensor value) { return input("state_indices", value); }
  GdnAttributes& set_o(Tensor value) { return output("o", value); }
  GdnAttributes& set_final_state(Tensor value) { return output("final_state", value); }
  GdnAttributes& set_state_checkpoints(Tensor value) { return output("state_checkpoints", value); }
  GdnAttributes& set_scale(float value) { return attribute("scale", value); }
  GdnAttributes& set_output_final_state(bool value) { return attribute("output_final_state", value); }
  GdnAttributes& set_use_qk_l2norm(bool value) { return attribute("use_qk_l2norm", value); }
  GdnAttributes& set_checkpoint_every_n_tokens(int64_t value) { return attribute("checkpoint_every_n_tokens", value); }
  GdnAttributes& set_use_beta_sigmoid(bool value) { return attribute("use_beta_sigmoid", value); }
  GdnAttributes& set_allow_neg_eigval(bool value) { return attribute("allow_neg_eigval", value); }
  GdnAttributes& set_safe_gate(bool value) { return attribute("safe_gate", value); }
  GdnAttributes& set_gate_domain(GateDomain value) { return attribute("gate_domain", value); }
  GdnAttributes& set_batch_invariant(bool value) { return attribute("batch_invariant", value); }
  GdnAttributes& set_overwrite_initial_state(bool value) { return attribute("overwrite_initial_state", value); }
};

class KdaAttributes : public detail::Attributes<KdaAttributes> {
 public:
  KdaAttributes() : Attributes("Kda") {}
  KdaAttributes& set_q(Tensor value) { return input("q", value); }
  KdaAttributes& set_k(Tensor value) { return input("k", value); }
  KdaAttributes& set_v(Tensor value) { return input("v", value); }
  KdaAttributes& set_g(Tensor value) { return input("g", value); }
  KdaAttributes& set_beta(Tensor value) { return input("beta", value); }
  KdaAttributes& set_cu_seqlens(Tensor value) { return input("cu_seqlens", value); }
  KdaAttributes& set_initial_state(Tensor value) { return input("initial_state", value); }
  KdaAttributes& set_a_log(Tensor value) { return input("a_log", value); }
  KdaAttributes& set_dt_bias(Tensor value) { return input("dt_bias", value); }
  KdaAttributes& set_state_indices(Tensor value) { return input("state_indices", value); }
  KdaAttributes& set_o(Tensor value) { return output("o", value); }
  KdaAttributes& set_final_state(Tensor value) { return output("final_state", value); }
  KdaAttributes& set_state_checkpoints(Tensor value) { return output("state_checkpoints", value); }
  KdaAttributes& set_scale(float value) { return attribute("scale", value); }
  KdaAttributes& set_output_final_state(bool value) { return attribute("output_final_state", value); }
  KdaAttributes& set_use_qk_l2norm(bool value) { return attribute("use_qk_l2norm", value); }
  KdaAttributes& set_checkpoint_every_n_tokens(int64_t value) { return attribute("checkpoint_every_n_tokens", value); }
  KdaAttributes& set_use_beta_sigmoid(bool value) { return attribute("use_beta_sigmoid", value); }
  KdaAttributes& set_allow_neg_eigval(bool value) { return attribute("allow_neg_eigval", value); }
  KdaAttributes& set_safe_gate(bool value) { return attribute("safe_gate", value); }
  KdaAttributes& set_gate_domain(GateDomain value) { return attribute("gate_domain", value); }
  KdaAttributes& set_gate_lower_bound(float value) { return attribute("gate_lower_bound", value); }
  KdaAttributes& set_batch_invariant(bool value) { return attribute("batch_invariant", value); }
  KdaAttributes& set_overwrite_initial_state(bool value) { return attribute("overwrite_initial_state", value); }
};

class CausalConv1dAttributes : public detail::Attributes<CausalConv1dAttributes> {
 public:
  CausalConv1dAttributes() : Attributes("CausalConv1d") {}
  CausalConv1dAttributes& set_x(Tensor value) { return input("x", value); }
  CausalConv1dAttributes& set_weight(Tensor value) { return input("weight", value); }
  CausalConv1dAttributes& set_cu_seqlens(Tensor value) { return input("cu_seqlens", value); }
  CausalConv1dAttributes& set_y(Tensor value) { return output("y", value); }
  CausalConv1dAttributes& set_bias(Tensor value) { return input("bias", value); }
  CausalConv1dAttributes& set_initial_state(Tensor value) { return input("initial_state", value); }
  CausalConv1dAttributes& set_state_indices(Tensor value) { return input("state_indices", value); }
  CausalConv1dAttributes& set_final_state(Tensor value) { return output("final_state", value); }
  CausalConv1dAttributes& set_activation(CausalConv1dActivation value) { return attribute("activation", value); }
};

class GatherOrZeroAttributes : public detail::Attributes<GatherOrZeroAttributes> {
 public:
  GatherOrZeroAttributes() : Attributes("ext.Gather") {}
  GatherOrZeroAttributes& set_x(Tensor value) { return input("x", value); }
  GatherOrZeroAttributes& set_indices(Tensor value) { return input("indices", value); }
  GatherOrZeroAttributes& set_y(Tensor value) { return output("y", value); }
  GatherOrZeroAttributes& set_axis(int64_t value) { return attribute("axis", value); }
};

class CheckIndexAttributes : public detail::Attributes<CheckIndexAttributes> {
 public:
  CheckIndexAttributes() : Attributes("ext.CheckIndex") {}
  CheckIndexAttributes& set_x(Tensor value) { return input("x", value); }
  CheckIndexAttributes& set_y(Tensor value) { return output("y", value); }
  CheckIndexAttributes& set_length(int64_t value) { return attribute("length", value); }
};

class GatherAttributes : public detail::Attributes<GatherAttributes> {
 public:
  GatherAttributes() : Attributes("Gather") {}
  GatherAttributes& set_x(Tensor value) { return input("x", value); }
  GatherAttributes& set_indices(Tensor value) { return input("indices", value); }
  GatherAttributes& set_y(Tensor value) { return output("y", value); }
  GatherAttributes& set_axis(int64_t value) { return attribute("axis", value); }
};

class MoeGroupedMatmulAttributes : public detail::Attributes<MoeGroupedMatmulAttributes> {
 public:
  MoeGroupedMatmulAttributes() : Attributes("MoeGroupedMatmul") {}
  MoeGroupedMatmulAttributes& set_token(Tensor value) { return input("token", value); }
  MoeGroupedMatmulAttributes& set_weight(Tensor value) { return input("weight", value); }
  MoeGroupedMatmulAttributes& set_first_token_offset(Tensor value) { return input("first_token_offset", value); }
  MoeGroupedMatmulAttributes& set_token_index(Tensor value) { return input("token_index", value); }
  MoeGroupedMatmulAttributes& set_token_ks(Tensor value) { return input("token_ks", value); }
  MoeGroupedMatmulAttributes& set_output(Tensor value) { return output("output", value); }
  MoeGroupedMatmulAttributes& set_mode(MoeGroupedMatmulMode value) { return attribute("mode", value); }
  MoeGroupedMatmulAttributes& set_top_k(int32_t value) { return attribute("top_k", value); }
};

class MoeGroupedMatmulBwdAttributes : public detail::Attributes<MoeGroupedMatmulBwdAttributes> {
 public:
  MoeGroupedMatmulBwdAttributes() : Attributes("MoeGroupedMatmulBwd") {}
  MoeGroupedMatmulBwdAttributes& set_doutput(Tensor value) { return input("doutput", value); }
  MoeGroupedMatmulBwdAttributes& set_token(Tensor value) { return input("token", value); }
  MoeGroupedMatmulBwdAttributes& set_first_token_offset(Tensor value) { return input("first_token_offset", value); }
  MoeGroupedMatmulBwdAttributes& set_dweight(Tensor value) { return output("dweight", value); }
};

class MoeRoutingAttributes : public detail::Attributes<MoeRoutingAttributes> {
 public:
  MoeRoutingAttributes() : Attributes("MoeRouting") {}
  MoeRoutingAttributes& set_topk_ids(Tensor value) { return input("topk_ids", value); }
  MoeRoutingAttributes& set_first_token_offset(Tensor value) { return output("first_token_offset", value); }
  MoeRoutingAttributes& set_token_index(Tensor value) { return output("token_index", value); }
  MoeRoutingAttributes& set_token_ks(Tensor value) { return output("token_ks", value); }
  MoeRoutingAttributes& set_num_experts(int64_t value) { return attribute("num_experts", value); }
};

class LayernormAttributes : public detail::Attributes<LayernormAttributes> {
 public:
  LayernormAttributes() : Attributes("Layernorm") {}
  LayernormAttributes& set_x(Tensor value) { return input("x", value); }
  LayernormAttributes& set_scale(Tensor value) { return input("scale", value); }
  LayernormAttributes& set_bias(Tensor value) { return input("bias", value); }
  LayernormAttributes& set_epsilon(Tensor value) { return input("epsilon", value); }
  LayernormAttributes& set_y(Tensor value) { return output("y", value); }
  LayernormAttributes& set_normalized_dim_count(int64_t value) { return attribute("normalized_dim_count", value); }
  LayernormAttributes& set_mean(Tensor value) { return output("mean", value); }
  LayernormAttributes& set_inv_variance(Tensor value) { return output("inv_variance", value); }
  LayernormAttributes& set_forward_phase(NormFwdPhase value) { return attribute("forward_phase", value); }
};

class LayernormBackwardAttributes : public detail::Attributes<LayernormBackwardAttributes> {
 public:
  LayernormBackwardAttributes() : Attributes("LayernormBackward") {}
  LayernormBackwardAttributes& set_dy(Tensor value) { return input("dy", value); }
  LayernormBackwardAttributes& set_x(Tensor value) { return input("x", value); }
  LayernormBackwardAttributes& set_scale(Tensor value) { return input("scale", value); }
  LayernormBackwardAttributes& set_mean(Tensor value) { return input("mean", value); }
  LayernormBackwardAttributes& set_inv_variance(Tensor value) { return input("inv_variance", value); }
  LayernormBackwardAttributes& set_epsilon(Tensor value) { return input("epsilon", value); }
  LayernormBackwardAttributes& set_dx(Tensor value) { return output("dx", value); }
  LayernormBackwardAttributes& set_dscale(Tensor value) { return output("dscale", value); }
  LayernormBackwardAttributes& set_dbias(Tensor value) { return output("dbias", value); }
  LayernormBackwardAttributes& set_normalized_dim_count(int64_t value) { return attribute("normalized_dim_count", value); }
};

class RMSNormAttributes : public detail::Attributes<RMSNormAttributes> {
 public:
  RMSNormAttributes() : Attributes("RMSNorm") {}
  RMSNormAttributes& set_x(Tensor value) { return input("x", value); }
  RMSNormAttributes& set_scale(Tensor value) { return input("scale", value); }
  RMSNormAttributes& set_epsilon(Tensor value) { return input("epsilon", value); }
  RMSNormAttributes& set_y(Tensor value) { return output("y", value); }
  RMSNormAttributes& set_bias(Tensor value) { return input("bias", value); }
  RMSNormAttributes& set_inv_rms(Tensor value) { return output("inv_rms", value); }
  RMSNormAttributes& set_forward_phase(NormFwdPhase value) { return attribute("forward_phase", value); }
};

class RMSNormBackwardAttributes : public detail::Attributes<RMSNormBackwardAttributes> {
 public:
  RMSNormBackwardAttributes() : Attributes("RMSNormBackward") {}
  RMSNormBackwardAttributes& set_dy(Tensor value) { return input("dy", value); }
  RMSNormBackwardAttributes& set_x(Tensor value) { return input("x", value); }
  RMSNormBackwardAttributes& set_scale(Tensor value) { return input("scale", value); }
  RMSNormBackwardAttributes& set_inv_rms(Tensor value) { return input("inv_rms", value); }
  RMSNormBackwardAttributes& set_dx(Tensor value) { return output("dx", value); }
  RMSNormBackwardAttributes& set_dscale(Tensor value) { return output("dscale", value); }
  RMSNormBackwardAttributes& set_dbias(Tensor value) { return output("dbias", value); }
};

class MathAttributes : public detail::Attributes<MathAttributes> {
 public:
  MathAttributes() : Attributes("ext.Math") {}
  MathAttributes& set_a(Tensor value) { return input("a", value); }
  MathAttributes& set_b(Tensor value) { return input("b", value); }
  MathAttributes& set_y(Tensor value) { return output("y", value); }
  MathAttributes& set_function(MathFunction value) { return attribute("function", value); }
};

class BitcastAttributes : public detail::Attributes<BitcastAttributes> {
 public:
  BitcastAttributes() : Attributes("ext.Bitcast") {}
  BitcastAttributes& set_x(Tensor value) { return input("x", value); }
  BitcastAttributes& set_y(Tensor value) { return output("y", value); }
};

class MatmulAttributes : public detail::Attributes<MatmulAttributes> {
 public:
  MatmulAttributes() : Attributes("Matmul") {}
  MatmulAttributes& set_a(Tensor value) { return input("a", value); }
  MatmulAttributes& set_b(Tensor value) { return input("b", value); }
  MatmulAttributes& set_c(Tensor value) { return output("c", value); }
};

class PointwiseAttributes : public detail::Attributes<PointwiseAttributes> {
 public:
  PointwiseAttributes() : Attributes("Pointwise") {}
  PointwiseAttributes& set_operation(PointwiseMode value) { return attribute("operation", value); }
  PointwiseAttributes& set_relu_lower_clip(float value) { return attribute("relu_lower_clip", value); }
  PointwiseAttributes& set_relu_upper_clip(float value) { return attribute("relu_upper_clip", value); }
  PointwiseAttributes& set_relu_lower_clip_slope(float value) { return attribute("relu_lower_clip_slope", value); }
  PointwiseAttributes& set_axis_tensor_uid(int64_t value) { return attribute("axis_tensor_uid", value); }
  PointwiseAttributes& set_in_0(Tensor value) { return input("in_0", value); }
  PointwiseAttributes& set_in_1(Tensor value) { return input("in_1", value); }
  PointwiseAttributes& set_in_2(Tensor value) { return input("in_2", value); }
  PointwiseAttributes& set_out_0(Tensor value) { return output("out_0", value); }
  PointwiseAttributes& set_swish_beta(float value) { return attribute("swish_beta", value); }
  PointwiseAttributes& set_elu_alpha(float value) { return attribute("elu_alpha", value); }
  PointwiseAttributes& set_softplus_beta(float value) { return attribute("softplus_beta", value); }
  PointwiseAttributes& set_axis(int64_t value) { return attribute("axis_tensor_uid", value); }
  PointwiseAttributes& set_mode(PointwiseMode value) { return attribute("operation", value); }
};

class ReductionAttributes : public detail::Attributes<ReductionAttributes> {
 public:
  ReductionAttributes() : Attributes("Reduction") {}
  ReductionAttributes& set_mode(ReductionMode value) { return attribute("mode", value); }
  ReductionAttributes& set_in(Tensor value) { return input("in", value); }
  ReductionAttributes& set_out(Tensor value) { return output("out", value); }
  ReductionAttributes& set_is_deterministic(bool value) { return attribute("is_deterministic", value); }
};

class ResampleFwdAttributes : public detail::Attributes<ResampleFwdAttributes> {
 public:
  ResampleFwdAttributes() : Attributes("ResampleFwd") {}
  ResampleFwdAttributes& set_x(Tensor value) { return input("x", value); }
  ResampleFwdAttributes& set_y(Tensor value) { return output("y", value); }
  ResampleFwdAttributes& set_index(Tensor value) { return output("index", value); }
  ResampleFwdAttributes& set_pre_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value); }
  ResampleFwdAttributes& set_post_padding(const std::vector<int64_t>& value) { return attribute("post_padding", value); }
  ResampleFwdAttributes& set_stride(const std::vector<int64_t>& value) { return attribute("stride", value); }
  ResampleFwdAttributes& set_window(const std::vector<int64_t>& value) { return attribute("window", value); }
  ResampleFwdAttributes& set_resample_mode(ResampleMode value) { return attribute("resample_mode", value); }
  ResampleFwdAttributes& set_padding_mode(PaddingMode value) { return attribute("padding_mode", value); }
  ResampleFwdAttributes& set_generate_index(bool value) { return attribute("generate_index", value); }
  ResampleFwdAttributes& set_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value).attribute("post_padding", value); }
};

class ResampleBwdAttributes : public detail::Attributes<ResampleBwdAttributes> {
 public:
  ResampleBwdAttributes() : Attributes("ResampleBwd") {}
  ResampleBwdAttributes& set_dy(Tensor value) { return input("dy", value); }
  ResampleBwdAttributes& set_dx(Tensor value) { return output("dx", value); }
  ResampleBwdAttributes& set_index(Tensor value) { return input("index", value); }
  ResampleBwdAttributes& set_pre_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value); }
  ResampleBwdAttributes& set_post_padding(const std::vector<int64_t>& value) { return attribute("post_padding", value); }
  ResampleBwdAttributes& set_stride(const std::vector<int64_t>& value) { return attribute("stride", value); }
  ResampleBwdAttributes& set_window(const std::vector<int64_t>& value) { return attribute("window", value); }
  ResampleBwdAttributes& set_resample_mode(ResampleMode value) { return attribute("resample_mode", value); }
  ResampleBwdAttributes& set_padding_mode(PaddingMode value) { return attribute("padding_mode", value); }
  ResampleBwdAttributes& set_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value).attribute("post_padding", value); }
};

class RopeAttributes : public detail::Attributes<RopeAttributes> {
 public:
  RopeAttributes() : Attributes("Rope") {}
  RopeAttributes& set_x(Tensor value) { return input("x", value); }
  RopeAttributes& set_freqs(Tensor value) { return input("freqs", value); }
  RopeAttributes& set_y(Tensor value) { return output("y", value); }
  RopeAttributes& set_output_scale(float value) { return attribute("output_scale", value); }
  RopeAttributes& set_rope_dim(int64_t value) { return attribute("rope_dim", value); }
  RopeAttributes& set_rope_offset_ext(int64_t value) { return attribute("rope_offset_ext", value); }
};

class ScatterAttributes : public detail::Attributes<ScatterAttributes> {
 public:
  ScatterAttributes() : Attributes("ext.Scatter") {}
  ScatterAttributes& set_x(Tensor value) { return input("x", value); }
  ScatterAttributes& set_indices(Tensor value) { return input("indices", value); }
  ScatterAttributes& set_updates(Tensor value) { return input("updates", value); }
  ScatterAttributes& set_y(Tensor value) { return output("y", value); }
  ScatterAttributes& set_axis(int64_t value) { return attribute("axis", value); }
  ScatterAttributes& set_add(bool value) { return attribute("add", value); }
};

class UpdateSliceAttributes : public detail::Attributes<UpdateSliceAttributes> {
 public:
  UpdateSliceAttributes() : Attributes("ext.UpdateSlice") {}
  UpdateSliceAttributes& set_x(Tensor value) { return input("x", value); }
  UpdateSliceAttributes& set_update(Tensor value) { return input("update", value); }
  UpdateSliceAttributes& set_start(Tensor value) { return input("start", value); }
  UpdateSliceAttributes& set_y(Tensor value) { return output("y", value); }
  UpdateSliceAttributes& set_axis(int64_t value) { return attribute("axis", value); }
};

class PagedCacheStoreAttributes : public detail::Attributes<PagedCacheStoreAttributes> {
 public:
  PagedCacheStoreAttributes() : Attributes("PagedCacheStore") {}
  PagedCacheStoreAttributes& set_x(Tensor value) { return input("x", value); }
  PagedCacheStoreAttributes& set_slot_mapping(Tensor value) { return input("slot_mapping", value); }
  PagedCacheStoreAttributes& set_container(Tensor value) { return output("container", value); }
  PagedCacheStoreAttributes& set_scale(Tensor value) { return input("scale", value); }
};

class ReshapeAttributes : public detail::Attributes<ReshapeAttributes> {
 public:
  ReshapeAttributes() : Attributes("ext.Reshape") {}
  ReshapeAttributes& set_x(Tensor value) { return input("x", value); }
  ReshapeAttributes& set_y(Tensor value) { return output("y", value); }
};

class TransposeAttributes : public detail::Attributes<TransposeAttributes> {
 public:
  TransposeAttributes() : Attributes("ext.Transpose") {}
  TransposeAttributes& set_x(Tensor value) { return input("x", value); }
  TransposeAttributes& set_y(Tensor value) { return output("y", value); }
  TransposeAttributes& set_axes(const std::vector<int64_t>& value) { return attribute("axes", value); }
};

class SliceAttributes : public detail::Attributes<SliceAttributes> {
 public:
  SliceAttributes() : Attributes("ext.Slice") {}
  SliceAttributes& set_x(Tensor value) { return input("x", value); }
  SliceAttributes& set_y(Tensor value) { return output("y", value); }
  SliceAttributes& set_axis(int64_t value) { return attribute("axis", value); }
  SliceAttributes& set_start(int64_t value) { return attribute("start", value); }
  SliceAttributes& set_end(int64_t value) { return attribute("end", value); }
  SliceAttributes& set_step(int64_t value) { return attribute("step", value); }
};

class PadAttributes : public detail::Attributes<PadAttributes> {
 public:
  PadAttributes() : Attributes("ext.Pad") {}
  PadAttributes& set_x(Tensor value) { return input("x", value); }
  PadAttributes& set_y(Tensor value) { return output("y", value); }
  PadAttributes& set_pre_padding(const std::vector<int64_t>& value) { return attribute("pre_padding", value); }
  PadAttributes& set_post_padding(const std::vector<int64_t>& value) { return attribute("post_padding", value); }
  PadAttributes& set_value(float value) { return attribute("value", value); }
};

class ConcatAttributes : public detail::Attributes<ConcatAttributes> {
 public:
  ConcatAttributes() : Attributes("ext.Concat") {}
  ConcatAttributes& set_a(Tensor value) { return input("a", value); }
  ConcatAttributes& set_b(Tensor value) { return input("b", value); }
  ConcatAttributes& set_y(Tensor value) { return output("y", value); }
  ConcatAttributes& set_axis(int64_t value) { return attribute("axis", value); }
};

class ViewAttributes : public detail::Attributes<ViewAttributes> {
 public:
  ViewAttributes() : Attributes("ext.View") {}
  ViewAttributes& set_x(Tensor value) { return input("x", value); }
  ViewAttributes& set_y(Tensor value) { return output("y", value); }
  ViewAttributes& set_axes(const std::vector<int64_t>& value) { return attribute("axes", value); }
  ViewAttributes& set_steps(const std::vector<int64_t>& value) { return attribute("steps", value); }
  ViewAttributes& set_start(const std::vector<int64_t>& value) { return attribute("start", value); }
  ViewAttributes& set_value(float value) { return attribute("value", value); }
};

class AddDimAttributes : public detail::Attributes<AddDimAttributes> {
 public:
  AddDimAttributes() : Attributes("ext.AddDim") {}
  AddDimAttributes& set_x(Tensor value) { return input("x", value); }
  AddDimAttributes& set_y(Tensor value) { return output("y", value); }
  AddDimAttributes& set_value(int64_t value) { return attribute("value", value); }
};

class MaterialiseAttributes : public detail::Attributes<MaterialiseAttributes> {
 public:
  MaterialiseAttributes() : Attributes("ext.Materialise") {}
  MaterialiseAttributes& set_x(Tensor value) { return input("x", value); }
  MaterialiseAttributes& set_y(Tensor value) { return output("y", value); }
};

class SoftmaxAttributes : public detail::Attributes<SoftmaxAttributes> {
 public:
  SoftmaxAttributes() : Attributes("Softmax") {}
  SoftmaxAttributes& set_p(Tensor value) { return input("p", value); }
  SoftmaxAttributes& set_s(Tensor value) { return output("s", value); }
  SoftmaxAttributes& set_stats(Tensor value) { return output("stats", value); }
  SoftmaxAttributes& set_stats_use_log2(bool value) { return attribute("stats_use_log2", value); }
};

class SortAttributes : public detail::Attributes<SortAttributes> {
 public:
  SortAttributes() : Attributes("ext.Sort") {}
  SortAttributes& set_x(Tensor value) { return input("x", value); }
  SortAttributes& set_values(Tensor value) { return output("values", value); }
  SortAttributes& set_index(Tensor value) { return output("index", value); }
  SortAttributes& set_axis(int64_t value) { return attribute("axis", value); }
  SortAttributes& set_count(int64_t value) { return attribute("count", value); }
  SortAttributes& set_descending(bool value) { return attribute("descending", value); }
};

class CumSumAttributes : public detail::Attributes<CumSumAttributes> {
 public:
  CumSumAttributes() : Attributes("ext.CumSum") {}
  CumSumAttributes& set_x(Tensor value) { return input("x", value); }
  CumSumAttributes& set_y(Tensor value) { return output("y", value); }
  CumSumAttributes& set_axis(int64_t value) { return attribute("axis", value); }
};

class UniformAttributes : public detail::Attributes<UniformAttributes> {
 public:
  UniformAttributes() : Attributes("ext.Uniform") {}
  UniformAttributes& set_seed(Tensor value) { return input("seed", value); }
  UniformAttributes& set_offset(Tensor value) { return input("offset", value); }
  UniformAttributes& set_y(Tensor value) { return output("y", value); }
};

class TopkAttributes : public detail::Attributes<TopkAttributes> {
 public:
  TopkAttributes() : Attributes("Topk") {}
  TopkAttributes& set_x(Tensor value) { return input("x", value); }
  TopkAttributes& set_indices(Tensor value) { return output("indices", value); }
  TopkAttributes& set_values(Tensor value) { return output("values", value); }
  TopkAttributes& set_k(int64_t value) { return attribute("k", value); }
  TopkAttributes& set_largest(bool value) { return attribute("largest", value); }
};

class Operations : public detail::Nodes {
 public:
  std::array<Tensor, 2> sdpa(Tensor q, Tensor k, Tensor v, SdpaAttributes attributes) {
    detail::Node& node = add(attributes.set_q(q).set_k(k).set_v(v));
    return {node.result("o"), node.optional_result("stats")};
  }
  std::array<Tensor, 3> sdpa_backward(Tensor q, Tensor k, Tensor v, Tensor o, Tensor d_o, Tensor stats, SdpaBackwardAttributes attributes) {
    detail::Node& node = add(attributes.set_q(q).set_k(k).set_v(v).set_o(o).set_do(d_o).set_stats(stats));
    return {node.result("dq"), node.result("dk"), node.result("dv")};
  }
  Tensor batchnorm_inference(Tensor x, Tensor mean, Tensor inv_variance, Tensor scale, Tensor bias, BatchnormInferenceAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_mean(mean).set_inv_variance(inv_variance).set_scale(scale).set_bias(bias));
    return node.result("y");
  }
  Tensor batchnorm_inference_variance_ext(Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, Tensor epsilon, BatchnormInferenceAttributesVarianceExt attributes) {
    detail::Node& node = add(attributes.set_x(x).set_mean(mean).set_variance(variance).set_scale(scale).set_bias(bias).set_epsilon(epsilon));
    return node.result("y");
  }
  std::array<Tensor, 5> batchnorm(Tensor x, Tensor scale, Tensor bias, BatchnormAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_scale(scale).set_bias(bias));
    return {node.result("y"), node.optional_result("mean"), node.optional_result("inv_variance"), node.optional_result("next_running_mean"), node.optional_result("next_running_variance")};
  }
  std::array<Tensor, 3> batchnorm_backward(Tensor dy, Tensor x, Tensor scale, BatchnormBackwardAttributes attributes) {
    detail::Node& node = add(attributes.set_dy(dy).set_x(x).set_scale(scale));
    return {node.result("dx"), node.result("dscale"), node.result("dbias")};
  }
  Tensor block_scale_dequantize(Tensor x, Tensor scale, BlockScaleDequantizeAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_scale(scale));
    return node.result("y");
  }
  std::array<Tensor, 2> block_scale_quantize(Tensor x, BlockScaleQuantizeAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return {node.result("y"), node.result("scale")};
  }
  Tensor conv_fprop(Tensor x, Tensor w, ConvFpropAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_w(w));
    return node.result("y");
  }
  Tensor conv_dgrad(Tensor dy, Tensor w, ConvDgradAttributes attributes) {
    detail::Node& node = add(attributes.set_dy(dy).set_w(w));
    return node.result("dx");
  }
  Tensor conv_wgrad(Tensor dy, Tensor x, ConvWgradAttributes attributes) {
    detail::Node& node = add(attributes.set_dy(dy).set_x(x));
    return node.result("dw");
  }
  void custom_op(CustomOpAttributes attributes) {
    add(attributes);
  }
  std::array<Tensor, 3> gdn(Tensor q, Tensor k, Tensor v, Tensor g, Tensor beta, Tensor cu_seqlens, GdnAttributes attributes) {
    detail::Node& node = add(attributes.set_q(q).set_k(k).set_v(v).set_g(g).set_beta(beta).set_cu_seqlens(cu_seqlens));
    return {node.result("o"), node.optional_result("final_state"), node.optional_result("state_checkpoints")};
  }
  std::array<Tensor, 3> kda(Tensor q, Tensor k, Tensor v, Tensor g, Tensor beta, Tensor cu_seqlens, KdaAttributes attributes) {
    detail::Node& node = add(attributes.set_q(q).set_k(k).set_v(v).set_g(g).set_beta(beta).set_cu_seqlens(cu_seqlens));
    return {node.result("o"), node.optional_result("final_state"), node.optional_result("state_checkpoints")};
  }
  std::array<Tensor, 2> causal_conv1d(Tensor x, Tensor weight, Tensor cu_seqlens, CausalConv1dAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_weight(weight).set_cu_seqlens(cu_seqlens));
    return {node.result("y"), node.optional_result("final_state")};
  }
  Tensor gather_or_zero(Tensor x, Tensor indices, GatherOrZeroAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_indices(indices));
    return node.result("y");
  }
  Tensor check_index(Tensor x, CheckIndexAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor gather(Tensor x, Tensor indices, GatherAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_indices(indices));
    return node.result("y");
  }
  Tensor moe_grouped_matmul(Tensor token, Tensor weight, Tensor first_token_offset, MoeGroupedMatmulAttributes attributes) {
    detail::Node& node = add(attributes.set_token(token).set_weight(weight).set_first_token_offset(first_token_offset));
    return node.result("output");
  }
  Tensor moe_grouped_matmul_bwd(Tensor doutput, Tensor token, Tensor first_token_offset, MoeGroupedMatmulBwdAttributes attributes) {
    detail::Node& node = add(attributes.set_doutput(doutput).set_token(token).set_first_token_offset(first_token_offset));
    return node.result("dweight");
  }
  std::array<Tensor, 3> moe_routing(Tensor topk_ids, MoeRoutingAttributes attributes) {
    detail::Node& node = add(attributes.set_topk_ids(topk_ids));
    return {node.result("first_token_offset"), node.result("token_index"), node.result("token_ks")};
  }
  std::array<Tensor, 3> layernorm(Tensor x, Tensor scale, Tensor bias, LayernormAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_scale(scale).set_bias(bias));
    return {node.result("y"), node.optional_result("mean"), node.optional_result("inv_variance")};
  }
  std::array<Tensor, 3> layernorm_backward(Tensor dy, Tensor x, Tensor scale, LayernormBackwardAttributes attributes) {
    detail::Node& node = add(attributes.set_dy(dy).set_x(x).set_scale(scale));
    return {node.result("dx"), node.result("dscale"), node.result("dbias")};
  }
  std::array<Tensor, 2> rmsnorm(Tensor x, Tensor scale, RMSNormAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_scale(scale));
    return {node.result("y"), node.optional_result("inv_rms")};
  }
  std::array<Tensor, 3> rmsnorm_backward(Tensor dy, Tensor x, Tensor scale, Tensor inv_rms, RMSNormBackwardAttributes attributes) {
    detail::Node& node = add(attributes.set_dy(dy).set_x(x).set_scale(scale).set_inv_rms(inv_rms));
    return {node.result("dx"), node.result("dscale"), node.optional_result("dbias")};
  }
  Tensor math(Tensor a, MathAttributes attributes) {
    detail::Node& node = add(attributes.set_a(a));
    return node.result("y");
  }
  Tensor math(Tensor a, Tensor b, MathAttributes attributes) {
    detail::Node& node = add(attributes.set_a(a).set_b(b));
    return node.result("y");
  }
  Tensor bitcast(Tensor x, BitcastAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor matmul(Tensor a, Tensor b, MatmulAttributes attributes) {
    detail::Node& node = add(attributes.set_a(a).set_b(b));
    return node.result("c");
  }
  Tensor pointwise(Tensor in_0, PointwiseAttributes attributes) {
    detail::Node& node = add(attributes.set_in_0(in_0));
    return node.result("out_0");
  }
  Tensor pointwise(Tensor in_0, Tensor in_1, PointwiseAttributes attributes) {
    detail::Node& node = add(attributes.set_in_0(in_0).set_in_1(in_1));
    return node.result("out_0");
  }
  Tensor pointwise(Tensor in_0, Tensor in_1, Tensor in_2, PointwiseAttributes attributes) {
    detail::Node& node = add(attributes.set_in_0(in_0).set_in_1(in_1).set_in_2(in_2));
    return node.result("out_0");
  }
  Tensor reduction(Tensor in, ReductionAttributes attributes) {
    detail::Node& node = add(attributes.set_in(in));
    return node.result("out");
  }
  std::array<Tensor, 2> resample(Tensor x, ResampleFwdAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return {node.result("y"), node.optional_result("index")};
  }
  Tensor resample_backward(Tensor dy, ResampleBwdAttributes attributes) {
    detail::Node& node = add(attributes.set_dy(dy));
    return node.result("dx");
  }
  Tensor rope(Tensor x, Tensor freqs, RopeAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_freqs(freqs));
    return node.result("y");
  }
  Tensor scatter(Tensor x, Tensor indices, Tensor updates, ScatterAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_indices(indices).set_updates(updates));
    return node.result("y");
  }
  Tensor update_slice(Tensor x, Tensor update, Tensor start, UpdateSliceAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_update(update).set_start(start));
    return node.result("y");
  }
  Tensor paged_cache_store(Tensor x, Tensor slot_mapping, PagedCacheStoreAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x).set_slot_mapping(slot_mapping));
    return node.result("container");
  }
  Tensor reshape(Tensor x, ReshapeAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor transpose(Tensor x, TransposeAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor slice(Tensor x, SliceAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor pad(Tensor x, PadAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor concat(Tensor a, Tensor b, ConcatAttributes attributes) {
    detail::Node& node = add(attributes.set_a(a).set_b(b));
    return node.result("y");
  }
  Tensor view(Tensor x, ViewAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor add_dim(Tensor x, AddDimAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor materialise(Tensor x, MaterialiseAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  std::array<Tensor, 2> softmax(Tensor p, SoftmaxAttributes attributes) {
    detail::Node& node = add(attributes.set_p(p));
    return {node.result("s"), node.optional_result("stats")};
  }
  std::array<Tensor, 2> sort(Tensor x, SortAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return {node.result("values"), node.result("index")};
  }
  Tensor cumsum(Tensor x, CumSumAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return node.result("y");
  }
  Tensor uniform(Tensor seed, Tensor offset, UniformAttributes attributes) {
    detail::Node& node = add(attributes.set_seed(seed).set_offset(offset));
    return node.result("y");
  }
  std::array<Tensor, 2> topk(Tensor x, TopkAttributes attributes) {
    detail::Node& node = add(attributes.set_x(x));
    return {node.result("indices"), node.optional_result("values")};
  }
};

}  // namespace graph
}  // namespace hipdnn_frontend
