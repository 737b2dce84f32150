// Code generated from ops/spec by internal/graph/opgen. DO NOT EDIT.

package ops

import (
	"cmp"

	"hipdnn/tensor"
)

// Diagonal says where the diagonal of a causal mask or a window lies. Its values are hipDNN's numbers.
type Diagonal uint8

// The values of [Diagonal].
const (
	TopLeft     Diagonal = 0 // the first query is beside the first key
	BottomRight Diagonal = 1 // each batch's last query is beside its last key
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v Diagonal) String() string {
	switch v {
	case 0:
		return "TOP_LEFT"
	case 1:
		return "BOTTOM_RIGHT"
	}
	return ""
}

// Implementation is a hint that is kept for other readers of the file.
type Implementation uint8

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v Implementation) String() string {
	switch v {
	case 0:
		return "AUTO"
	case 1:
		return "COMPOSITE"
	case 2:
		return "UNIFIED"
	}
	return ""
}

// AttentionParams holds the attributes that attention and its gradient share. The zero value is plain attention.
type AttentionParams struct {
	ALiBi             bool     `attr:"alibi_mask,optional"`
	PaddingMask       bool     `attr:"padding_mask,optional"` // lengths apply whenever they are given
	Causal            bool     `attr:"causal_mask,optional"`
	CausalBottomRight bool     `attr:"causal_mask_bottom_right,optional"`
	Dropout           *float32 `attr:"dropout_probability,optional"`
	ScaleValue        *float32 `attr:"attn_scale_value,optional"` // 1/sqrt(D) by default, but 1 in hipDNN's files
	Left              *int     `attr:"left_bound,optional"`       // keys up to and including the diagonal; -1 is all
	Right             *int     `attr:"right_bound,optional"`      // keys past the diagonal; -1 is all
}

// AttentionOp computes softmax(Q Kᵀ * scale + Bias) V, for Q [B, H, Sq, D], K [B, Hk, Skv, D] and V [B, Hv, Skv, Dv].
// docs/attention.md describes each option.
type AttentionOp struct {
	Q             *Tensor `in:"q"`
	K             *Tensor `in:"k"`
	V             *Tensor `in:"v"`
	O             *Tensor `out:"o"`
	Bias          *Tensor `in:"attn_mask,optional"`
	Scale         *Tensor `in:"scale,optional"`
	LengthsQ      *Tensor `in:"seq_len_q,optional"`
	LengthsKV     *Tensor `in:"seq_len_kv,optional"`
	Seed          *Tensor `in:"seed,optional"`
	Offset        *Tensor `in:"offset,optional"`
	DropoutMask   *Tensor `in:"dropout_mask,optional"`
	DropoutScale  *Tensor `in:"dropout_scale,optional"`
	PagesK        *Tensor `in:"page_table_k,optional"`
	PagesV        *Tensor `in:"page_table_v,optional"`
	BlockMask     *Tensor `in:"block_mask,optional"`
	Sink          *Tensor `in:"sink_token,optional"`
	DescaleQ      *Tensor `in:"descale_q,optional"`
	DescaleK      *Tensor `in:"descale_k,optional"`
	DescaleV      *Tensor `in:"descale_v,optional"`
	DescaleS      *Tensor `in:"descale_s,optional"`
	ScaleS        *Tensor `in:"scale_s,optional"`
	ScaleO        *Tensor `in:"scale_o,optional"`
	Stats         *Tensor `out:"stats,optional"`
	Max           *Tensor `out:"max,optional"`
	SumExp        *Tensor `out:"sum_exp,optional"`
	Kept          *Tensor `out:"rng_dump,optional"`
	AmaxS         *Tensor `out:"amax_s,optional"`
	AmaxO         *Tensor `out:"amax_o,optional"`
	GenerateStats *bool   `attr:"generate_stats,optional"` // statistics are written whenever they have a tensor
	AttentionParams
	MaxLengthKV    *int32         `attr:"max_seq_len_kv,optional"`
	Diagonal       Diagonal       `attr:"diagonal_alignment,optional"`
	CoreMode       tensor.Type    `attr:"mma_core_mode,optional"` // kept for other readers of the file
	Implementation Implementation `attr:"implementation,optional"`
	CumulativeQ    *Tensor        `in:"cu_seq_len_q,optional"` // running sums from 0, in place of LengthsQ
	CumulativeKV   *Tensor        `in:"cu_seq_len_kv,optional"`
}

func (*AttentionOp) String() string { return "attention" }

// Attention returns softmax(q kᵀ * scale) v. For tensors beyond those, use [Apply] with an [AttentionOp].
func Attention(q, k, v *Tensor, p AttentionParams) *Tensor {
	return Apply(&AttentionOp{Q: q, K: k, V: v, AttentionParams: p}).O
}

// AttentionBackwardOp gives the gradients of an [AttentionOp] with the same options, from its O and Stats.
type AttentionBackwardOp struct {
	Q               *Tensor `in:"q"`
	K               *Tensor `in:"k"`
	V               *Tensor `in:"v"`
	O               *Tensor `in:"o"`
	DO              *Tensor `in:"do"`
	Stats           *Tensor `in:"stats"`
	DQ              *Tensor `out:"dq"`
	DK              *Tensor `out:"dk"`
	DV              *Tensor `out:"dv"`
	Scale           *Tensor `in:"scale,optional"`
	Bias            *Tensor `in:"attn_mask,optional"`
	LengthsQ        *Tensor `in:"seq_len_q,optional"`
	LengthsKV       *Tensor `in:"seq_len_kv,optional"`
	Seed            *Tensor `in:"seed,optional"`
	Offset          *Tensor `in:"offset,optional"`
	DropoutMask     *Tensor `in:"dropout_mask,optional"`
	DropoutScale    *Tensor `in:"dropout_scale,optional"`
	DropoutScaleInv *Tensor `in:"dropout_scale_inv,optional"` // counts only without DropoutScale
	DBias           *Tensor `out:"dbias,optional"`
	AttentionParams
	Diagonal      Diagonal `attr:"diagonal_alignment,optional"`
	Sink          *Tensor  `in:"sink_token,optional"`
	DSink         *Tensor  `out:"dsink_token,optional"`
	Kept          *Tensor  `out:"rng_dump,optional"`
	Deterministic bool     `attr:"is_deterministic_algorithm,optional"` // the gradients always are
	MaxTotalQ     *int     `attr:"max_total_seq_len_q,optional"`        // kept for other readers of the file
	MaxTotalKV    *int     `attr:"max_total_seq_len_kv,optional"`       // likewise
}

func (*AttentionBackwardOp) String() string { return "attention_backward" }

// BatchNormInferenceOp computes (X - Mean) * InvVariance * Scale + Bias, with one of each for every channel, which is axis 1.
type BatchNormInferenceOp struct {
	X           *Tensor `in:"x"`
	Mean        *Tensor `in:"mean"`
	InvVariance *Tensor `in:"inv_variance"`
	Scale       *Tensor `in:"scale"`
	Bias        *Tensor `in:"bias"`
	Y           *Tensor `out:"y"`
}

func (*BatchNormInferenceOp) String() string { return "batchnorm_inference" }

// BatchNormVarianceOp is [BatchNormInferenceOp] with 1 / sqrt(Variance + Epsilon) as the inverse variance.
type BatchNormVarianceOp struct {
	X        *Tensor `in:"x"`
	Mean     *Tensor `in:"mean"`
	Variance *Tensor `in:"variance"`
	Scale    *Tensor `in:"scale"`
	Bias     *Tensor `in:"bias"`
	Y        *Tensor `out:"y"`
	Epsilon  *Tensor `in:"epsilon"`
}

func (*BatchNormVarianceOp) String() string { return "batchnorm_variance" }

// BatchNormOp normalises each channel by its own mean and biased variance. The running statistics become
// (1 - Momentum) * old + Momentum * new, with the unbiased variance.
type BatchNormOp struct {
	X                   *Tensor `in:"x"`
	Scale               *Tensor `in:"scale"`
	Bias                *Tensor `in:"bias"`
	Epsilon             *Tensor `in:"epsilon"`
	PeerStats           []int   `attr:"peer_stats_tensor_uid,optional"` // must be empty
	PrevRunningMean     *Tensor `in:"prev_running_mean,optional"`
	PrevRunningVariance *Tensor `in:"prev_running_variance,optional"`
	Momentum            *Tensor `in:"momentum,optional"`
	Y                   *Tensor `out:"y"`
	Mean                *Tensor `out:"mean,optional"`
	InvVariance         *Tensor `out:"inv_variance,optional"`
	NextRunningMean     *Tensor `out:"next_running_mean,optional"`
	NextRunningVariance *Tensor `out:"next_running_variance,optional"`
}

func (*BatchNormOp) String() string { return "batchnorm" }

// BatchNormBackwardOp gives the gradients of [BatchNormOp]. Without saved statistics it computes them again, with epsilon 1e-5.
type BatchNormBackwardOp struct {
	DY          *Tensor `in:"dy"`
	X           *Tensor `in:"x"`
	Mean        *Tensor `in:"mean,optional"`
	InvVariance *Tensor `in:"inv_variance,optional"`
	Scale       *Tensor `in:"scale"`
	PeerStats   []int   `attr:"peer_stats_tensor_uid,optional"` // must be empty
	DX          *Tensor `out:"dx"`
	DScale      *Tensor `out:"dscale"`
	DBias       *Tensor `out:"dbias"`
}

func (*BatchNormBackwardOp) String() string { return "batchnorm_backward" }

// DequantizeOp multiplies each block of X by its scale. BlockSize gives the extent of a block along the last axes.
type DequantizeOp struct {
	X         *Tensor `in:"x"`
	Scale     *Tensor `in:"scale"`
	Y         *Tensor `out:"y"`
	BlockSize []int32 `attr:"block_size"`
	Negative  bool    `attr:"is_negative_scale,optional"` // multiply by 2^-Scale instead
}

func (*DequantizeOp) String() string { return "dequantize" }

// QuantizeOp cuts an axis of X into blocks. A block's Scale is its largest magnitude over the largest value of Y's type,
// rounded up, and Y is X / Scale.
type QuantizeOp struct {
	X         *Tensor `in:"x"`
	Y         *Tensor `out:"y"`
	Scale     *Tensor `out:"scale"`
	BlockSize int32   `attr:"block_size"`
	Axis      *int    `attr:"axis,optional"`      // the last by default
	Transpose bool    `attr:"transpose,optional"` // results without strides get Axis as their fastest
}

func (*QuantizeOp) String() string { return "quantize" }

// ConvMode says which way round a filter is applied. Its values are hipDNN's numbers.
// The zero mode means CrossCorrelation.
type ConvMode uint8

// The values of [ConvMode].
const (
	Convolution      ConvMode = 1 // flips the filter
	CrossCorrelation ConvMode = 2 // what frameworks call convolution
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v ConvMode) String() string {
	switch v {
	case 0:
		return "UNSET"
	case 1:
		return "CONVOLUTION"
	case 2:
		return "CROSS_CORRELATION"
	}
	return ""
}

// ConvParams is the geometry of a convolution. Each list has an entry for every spatial axis, or is
// empty for no padding and a stride and dilation of 1.
type ConvParams struct {
	PrePadding  []int    `attr:"pre_padding,optional"`
	PostPadding []int    `attr:"post_padding,optional"`
	Stride      []int    `attr:"stride,optional"`
	Dilation    []int    `attr:"dilation,optional"`
	Mode        ConvMode `attr:"conv_mode,optional"`
}

// ConvOp convolves X [N, C, spatial...] with W [K, C/groups, filter...], in one to three spatial axes.
type ConvOp struct {
	X *Tensor `in:"x"`
	W *Tensor `in:"w"`
	Y *Tensor `out:"y"`
	ConvParams
}

func (*ConvOp) String() string { return "conv" }

// ConvDataGradOp gives the gradient of [ConvOp] with respect to its image. DX must be given its dims.
type ConvDataGradOp struct {
	DY *Tensor `in:"dy"`
	W  *Tensor `in:"w"`
	DX *Tensor `out:"dx"`
	ConvParams
}

func (*ConvDataGradOp) String() string { return "conv_data_grad" }

// ConvFilterGradOp gives the gradient of [ConvOp] with respect to its filters. DW must be given its dims.
type ConvFilterGradOp struct {
	X  *Tensor `in:"x"`
	DY *Tensor `in:"dy"`
	DW *Tensor `out:"dw"`
	ConvParams
}

func (*ConvFilterGradOp) String() string { return "conv_filter_grad" }

// CustomOp is an operation whose meaning a program gives with [Register].
type CustomOp struct {
	ID      string    `attr:"custom_op_id"`
	Inputs  []*Tensor `in:"input"`
	Outputs []*Tensor `out:"output"`
	Data    []byte    `attr:"data,optional"`
}

// GateDomain says what the gate of a delta rule holds. Its values are hipDNN's numbers.
type GateDomain uint8

// The values of [GateDomain].
const (
	GateLog    GateDomain = 0 // the logarithm of the decay
	GateLinear GateDomain = 1 // the decay itself
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v GateDomain) String() string {
	switch v {
	case 0:
		return "LOG"
	case 1:
		return "LINEAR"
	}
	return ""
}

// DeltaRuleParams holds what [GdnOp] and [KdaOp] share. The tokens of N sequences are packed along T. There are
// HO = max(H, HV) heads of output, each with a state of V × K. docs/operations.md gives the recurrence.
type DeltaRuleParams struct {
	Q                   *Tensor    `in:"q"`                           // [T, H, K]
	K                   *Tensor    `in:"k"`                           // [T, H or HV, K]
	V                   *Tensor    `in:"v"`                           // [T, HV, V]
	Gate                *Tensor    `in:"g"`                           // [T, HO], or for Kda [T, HO, K]
	Beta                *Tensor    `in:"beta"`                        // [T, HO]
	Offsets             *Tensor    `in:"cu_seqlens"`                  // [N+1], never falling: where each sequence starts, and the last ends
	Initial             *Tensor    `in:"initial_state,optional"`      // [N, HO, V, K], or with StateRows a pool of any length
	ALog                *Tensor    `in:"a_log,optional"`              // [HO]
	DtBias              *Tensor    `in:"dt_bias,optional"`            // [HO], or for Kda [HO, K]
	StateRows           *Tensor    `in:"state_indices,optional"`      // [N], each sequence's row in both pools
	O                   *Tensor    `out:"o"`                          // [T, HO, V]
	Final               *Tensor    `out:"final_state,optional"`       // like Initial
	Checkpoints         *Tensor    `out:"state_checkpoints,optional"` // [T/CheckpointEvery + N, HO, V, K]
	Scale               *float32   `attr:"scale,optional"`            // 1/sqrt(K) by default
	HasFinal            bool       `attr:"output_final_state,optional"`
	NormaliseQK         bool       `attr:"use_qk_l2norm,optional"`
	CheckpointEvery     int        `attr:"checkpoint_every_n_tokens,optional"`
	BetaSigmoid         bool       `attr:"use_beta_sigmoid,optional"`
	NegativeEigenvalues bool       `attr:"allow_neg_eigval,optional"` // doubles that sigmoid
	SafeGate            bool       `attr:"safe_gate,optional"`        // the gate holds logits
	Domain              GateDomain `attr:"gate_domain,optional"`
}

// GdnOp is the gated delta rule of Gated DeltaNet, with one decay for each token and head.
type GdnOp struct {
	DeltaRuleParams
	BatchInvariant bool `attr:"batch_invariant,optional"`         // it then goes token by token
	Overwrites     bool `attr:"overwrite_initial_state,optional"` // the states may always share a buffer
}

func (*GdnOp) String() string { return "gdn" }

// KdaOp is Kimi delta attention: a [GdnOp] with a decay for each channel of the keys.
type KdaOp struct {
	DeltaRuleParams
	LowerBound     *float32 `attr:"gate_lower_bound,optional"`        // of a safe gate's logarithm; -5 by default
	BatchInvariant bool     `attr:"batch_invariant,optional"`         // it then goes token by token
	Overwrites     bool     `attr:"overwrite_initial_state,optional"` // the states may always share a buffer
}

func (*KdaOp) String() string { return "kda" }

// ConvActivation is what follows a [CausalConvOp]. Its values are hipDNN's numbers.
type ConvActivation uint8

// The values of [ConvActivation].
const (
	ConvIdentity ConvActivation = 0
	ConvSiLU     ConvActivation = 1
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v ConvActivation) String() string {
	switch v {
	case 0:
		return "IDENTITY"
	case 1:
		return "SILU"
	}
	return ""
}

// CausalConvOp filters each channel of packed sequences over its last W tokens, as in Mamba and Gated DeltaNet. The last
// weight meets the current token. A state holds the W-1 tokens before a sequence, the oldest first.
type CausalConvOp struct {
	X          *Tensor        `in:"x"`                      // [T, C]
	Weight     *Tensor        `in:"weight"`                 // [C, W]
	Offsets    *Tensor        `in:"cu_seqlens"`             // [N+1], never falling: where each sequence starts, and the last ends
	Y          *Tensor        `out:"y"`                     // [T, C]
	Bias       *Tensor        `in:"bias,optional"`          // [C]
	Initial    *Tensor        `in:"initial_state,optional"` // [N, C, W-1], or with StateRows a pool of any length
	StateRows  *Tensor        `in:"state_indices,optional"` // [N], each sequence's row in both pools
	Final      *Tensor        `out:"final_state,optional"`  // like Initial
	Activation ConvActivation `attr:"activation,optional"`
}

func (*CausalConvOp) String() string { return "causal_conv1d" }

// GatherOp replaces an axis of X by the axes of Indices, which say which slice to take. A negative index counts from the
// end, and one out of range gives zeros. It is not hipDNN's.
type GatherOp struct {
	X       *Tensor `in:"x"`
	Indices *Tensor `in:"indices"`
	Y       *Tensor `out:"y"`
	Axis    int     `attr:"axis"`
}

func (*GatherOp) String() string { return "gather" }

// CheckIndexOp hands on indices as they are, but makes it an error of the run if one lies outside [-Length, Length).
// It is not hipDNN's.
type CheckIndexOp struct {
	X      *Tensor `in:"x"`
	Y      *Tensor `out:"y"`
	Length int     `attr:"length"`
}

func (*CheckIndexOp) String() string { return "check_index" }

// IndexSelectOp is hipDNN's form of [GatherOp], in which an index out of range is an error of the run.
type IndexSelectOp struct {
	X       *Tensor `in:"x"`
	Indices *Tensor `in:"indices"`
	Y       *Tensor `out:"y"`
	Axis    int     `attr:"axis,optional"`
}

func (*IndexSelectOp) String() string { return "index_select" }

// Routing says how a grouped product finds its rows. Its values are hipDNN's numbers.
type Routing uint8

// The values of [Routing].
const (
	RouteNone    Routing = 0 // row r of the tokens gives row r of the output
	RouteGather  Routing = 1 // row TokenIndex[r] gives row r
	RouteScatter Routing = 2 // row r gives row TokenIndex[r]*TopK + TokenKs[r]
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v Routing) String() string {
	switch v {
	case 0:
		return "none"
	case 1:
		return "gather"
	case 2:
		return "scatter"
	}
	return ""
}

// GroupedMatMulOp multiplies groups of rows of Token [1, R, K] by the matrices of Weight [E, K, N], as in a mixture of experts.
// Group g starts at row Offsets[g], ends where the next starts, and uses matrix g mod E. Rows that nothing writes are zero.
// One offset more than a multiple of E is where the last group ends.
type GroupedMatMulOp struct {
	Token      *Tensor `in:"token"`
	Weight     *Tensor `in:"weight"`
	Offsets    *Tensor `in:"first_token_offset"`
	TokenIndex *Tensor `in:"token_index,optional"`
	TokenKs    *Tensor `in:"token_ks,optional"`
	Output     *Tensor `out:"output"`
	Mode       Routing `attr:"mode,optional"`
	TopK       int32   `attr:"top_k,optional"`
}

func (*GroupedMatMulOp) String() string { return "grouped_matmul" }

// GroupedMatMul multiplies the rows of token from offsets[e] up to offsets[e+1] by weight[e].
func GroupedMatMul(token, weight, offsets *Tensor) *Tensor {
	return Apply(&GroupedMatMulOp{Token: token, Weight: weight, Offsets: offsets}).Output
}

// GroupedMatMulBackwardOp gives the gradient of the weights of a [GroupedMatMulOp] with one group for each and no routing.
type GroupedMatMulBackwardOp struct {
	DOutput *Tensor `in:"doutput"`
	Token   *Tensor `in:"token"`
	Offsets *Tensor `in:"first_token_offset"`
	DWeight *Tensor `out:"dweight"`
}

func (*GroupedMatMulBackwardOp) String() string { return "grouped_matmul_backward" }

// RoutingOp sorts the tokens' choices by expert, token and rank, for a [GroupedMatMulOp]. Choices outside [0, Experts)
// come last, beyond the last offset.
type RoutingOp struct {
	Choices    *Tensor `in:"topk_ids"`            // [S, k]
	Offsets    *Tensor `out:"first_token_offset"` // [Experts+1, 1, 1]
	TokenIndex *Tensor `out:"token_index"`        // [1, S*k, 1]
	TokenKs    *Tensor `out:"token_ks"`           // [1, S*k, 1]
	Experts    int     `attr:"num_experts"`
}

func (*RoutingOp) String() string { return "moe_routing" }

// LayerNormOp normalises the last NormalizedDims axes by their mean and biased variance. If that count
// is 0, it covers the axes that Scale spans.
type LayerNormOp struct {
	X              *Tensor   `in:"x"`
	Scale          *Tensor   `in:"scale"`
	Bias           *Tensor   `in:"bias"`
	Epsilon        *Tensor   `in:"epsilon"`
	Y              *Tensor   `out:"y"`
	NormalizedDims int       `attr:"normalized_dim_count,optional"`
	Mean           *Tensor   `out:"mean,optional"`
	InvVariance    *Tensor   `out:"inv_variance,optional"`
	Phase          NormPhase `attr:"forward_phase,optional"`
}

func (*LayerNormOp) String() string { return "layernorm" }

// LayerNormBackwardOp gives the gradients of [LayerNormOp]. Without saved statistics it computes them
// again, with Epsilon or else 1e-5.
type LayerNormBackwardOp struct {
	DY             *Tensor `in:"dy"`
	X              *Tensor `in:"x"`
	Scale          *Tensor `in:"scale"`
	Mean           *Tensor `in:"mean,optional"`
	InvVariance    *Tensor `in:"inv_variance,optional"`
	Epsilon        *Tensor `in:"epsilon,optional"`
	DX             *Tensor `out:"dx"`
	DScale         *Tensor `out:"dscale"`
	DBias          *Tensor `out:"dbias"`
	NormalizedDims int     `attr:"normalized_dim_count,optional"`
}

func (*LayerNormBackwardOp) String() string { return "layernorm_backward" }

// RMSNormOp computes X / sqrt(mean(X²) + Epsilon) * Scale + Bias, over the trailing axes that Scale spans.
type RMSNormOp struct {
	X       *Tensor   `in:"x"`
	Scale   *Tensor   `in:"scale"`
	Epsilon *Tensor   `in:"epsilon"`
	Y       *Tensor   `out:"y"`
	Bias    *Tensor   `in:"bias,optional"`
	InvRMS  *Tensor   `out:"inv_rms,optional"`
	Phase   NormPhase `attr:"forward_phase,optional"`
}

func (*RMSNormOp) String() string { return "rmsnorm" }

// RMSNormBackwardOp gives the gradients of [RMSNormOp].
type RMSNormBackwardOp struct {
	DY     *Tensor `in:"dy"`
	X      *Tensor `in:"x"`
	Scale  *Tensor `in:"scale"`
	InvRMS *Tensor `in:"inv_rms"`
	DX     *Tensor `out:"dx"`
	DScale *Tensor `out:"dscale"`
	DBias  *Tensor `out:"dbias,optional"`
}

func (*RMSNormBackwardOp) String() string { return "rmsnorm_backward" }

// Function is an elementwise function that hipDNN lacks.
type Function uint8

// The values of [Function].
const (
	FuncCos        Function = 1
	FuncRound      Function = 2 // to the nearest whole number, or the even one
	FuncExpm1      Function = 3
	FuncLog1p      Function = 4
	FuncBitAnd     Function = 5 // from here on they take two tensors of integers
	FuncBitOr      Function = 6
	FuncBitXor     Function = 7
	FuncShiftLeft  Function = 8 // the count is taken modulo the bits, which are 32 or 64
	FuncShiftRight Function = 9 // which brings in zeros
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v Function) String() string {
	switch v {
	case 1:
		return "cos"
	case 2:
		return "round"
	case 3:
		return "expm1"
	case 4:
		return "log1p"
	case 5:
		return "bit_and"
	case 6:
		return "bit_or"
	case 7:
		return "bit_xor"
	case 8:
		return "shift_left"
	case 9:
		return "shift_right"
	}
	return ""
}

// MathOp applies a [Function] to each element. Its inputs broadcast.
type MathOp struct {
	A        *Tensor  `in:"a"`
	B        *Tensor  `in:"b,optional"`
	Y        *Tensor  `out:"y"`
	Function Function `attr:"function"`
}

// BitcastOp reads the bits of each element of X as the type of Y, which has as many. It is not hipDNN's.
type BitcastOp struct {
	X *Tensor `in:"x"`
	Y *Tensor `out:"y"`
}

func (*BitcastOp) String() string { return "bitcast" }

// MatMulOp multiplies [..., M, K] by [..., K, N]. A transpose is a matter of strides.
//
// Along each batch axis, one length must divide the other. Each matrix of the shorter side then
// serves a run of neighbours on the longer.
type MatMulOp struct {
	A *Tensor `in:"a"`
	B *Tensor `in:"b"`
	C *Tensor `out:"c"`
}

func (*MatMulOp) String() string { return "matmul" }

// NormPhase says whether a norm is meant for inference or training. It is kept for other readers of
// the file: here a statistic is written whenever it has a tensor.
type NormPhase uint8

// The values of [NormPhase].
const (
	Inference NormPhase = 1
	Training  NormPhase = 2
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v NormPhase) String() string {
	switch v {
	case 0:
		return "NOT_SET"
	case 1:
		return "INFERENCE"
	case 2:
		return "TRAINING"
	}
	return ""
}

// PointwiseOp applies a function to each element. Inputs broadcast to the output's dims, aligned at
// their last axis.
type PointwiseOp struct {
	Mode PointwiseMode `attr:"operation"`
	// ReLU is Slope·(x-Lower) + Lower up to Lower, Upper from Upper on, and x between them. By default Lower and Slope are 0, and there is no Upper.
	Lower *float32 `attr:"relu_lower_clip,optional"`
	Upper *float32 `attr:"relu_upper_clip,optional"`
	Slope *float32 `attr:"relu_lower_clip_slope,optional"`
	Axis  *int     `attr:"axis_tensor_uid,optional"`
	In0   *Tensor  `in:"in_0"`
	In1   *Tensor  `in:"in_1,optional"`
	In2   *Tensor  `in:"in_2,optional"`
	Out   *Tensor  `out:"out_0"`
	// These default to 1.
	SwishBeta    *float32 `attr:"swish_beta,optional"`
	ELUAlpha     *float32 `attr:"elu_alpha,optional"`
	SoftplusBeta *float32 `attr:"softplus_beta,optional"`
}

// ReductionOp folds the axes along which Out has length 1.
type ReductionOp struct {
	Mode ReductionMode `attr:"mode"`
	In   *Tensor       `in:"in"`
	Out  *Tensor       `out:"out"`
	// Deterministic is kept for other readers of the file. Results here always repeat.
	Deterministic bool `attr:"is_deterministic,optional"`
}

// ResampleMode says how a window's elements combine. Its values are hipDNN's numbers.
type ResampleMode uint8

// The values of [ResampleMode].
const (
	PoolMax           ResampleMode = 1
	PoolAverage       ResampleMode = 2 // of the elements inside the image
	PoolAveragePadded ResampleMode = 3 // of the whole window
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v ResampleMode) String() string {
	switch v {
	case 1:
		return "maxpool"
	case 2:
		return "avgpool_exclude_padding"
	case 3:
		return "avgpool_include_padding"
	}
	return ""
}

// PaddingMode says what a maximum finds outside the image. Its values are hipDNN's numbers.
// The zero mode pads with zeros, as upstream's reference does.
type PaddingMode uint8

// The values of [PaddingMode].
const (
	PadNegInf PaddingMode = 1
	PadZero   PaddingMode = 2
)

// String returns hipDNN's name for the value, or nothing if there is no such value.
func (v PaddingMode) String() string {
	switch v {
	case 0:
		return "padding_not_set"
	case 1:
		return "neg_inf_pad"
	case 2:
		return "zero_pad"
	}
	return ""
}

// ResampleParams is the geometry of pooling. Each list has an entry for every spatial axis; all but
// Window may be empty, for no padding and a stride of 1.
type ResampleParams struct {
	PrePadding  []int        `attr:"pre_padding,optional"`
	PostPadding []int        `attr:"post_padding,optional"`
	Stride      []int        `attr:"stride,optional"`
	Window      []int        `attr:"window"`
	Mode        ResampleMode `attr:"resample_mode"`
	Padding     PaddingMode  `attr:"padding_mode,optional"`
}

// ResampleOp pools X [N, C, spatial...]. For a maximum, Index is the row-major position within the
// spatial axes of the first greatest element, or -1 if that lies in the padding.
type ResampleOp struct {
	X     *Tensor `in:"x"`
	Y     *Tensor `out:"y"`
	Index *Tensor `out:"index,optional"`
	ResampleParams
	// GenerateIndex is kept for other readers of the file: here Index is written whenever it has a tensor.
	GenerateIndex *bool `attr:"generate_index,optional"`
}

func (*ResampleOp) String() string { return "resample" }

// Pool pools the spatial axes of x.
func Pool(x *Tensor, p ResampleParams) *Tensor {
	return Apply(&ResampleOp{X: x, ResampleParams: p}).Y
}

// ResampleBackwardOp gives the gradient of [ResampleOp]. DX must be given its dims, and a maximum needs Index.
type ResampleBackwardOp struct {
	DY    *Tensor `in:"dy"`
	DX    *Tensor `out:"dx"`
	Index *Tensor `in:"index,optional"`
	ResampleParams
}

func (*ResampleBackwardOp) String() string { return "resample_backward" }

// RopeOp is a rotary position embedding. In a segment of the last axis, element i of the first half
// and element i of the second turn as a pair, each by its own angle in Freqs. All of X is then scaled.
type RopeOp struct {
	X      *Tensor  `in:"x"`
	Freqs  *Tensor  `in:"freqs"` // broadcasts to X, but is as long as the segment
	Y      *Tensor  `out:"y"`
	Scale  *float32 `attr:"output_scale,optional"`    // 1 by default
	Length int      `attr:"rope_dim,optional"`        // of the segment; 0 is the whole axis
	Offset *int     `attr:"rope_offset_ext,optional"` // by default the segment ends with the axis
}

func (*RopeOp) String() string { return "rope" }

func (op *RopeOp) setDefaults() {
	op.Scale = cmp.Or(op.Scale, new(float32(1.0)))
}

// Rope turns the two halves of the last axis by the given angles.
func Rope(x, angles *Tensor) *Tensor {
	return Apply(&RopeOp{X: x, Freqs: angles}).Y
}

// ScatterOp is the reverse of [GatherOp]: it gives X with the slices that Indices name taken from Updates. Of several for
// one place the last counts, or with Add, all are added to what is there. An index out of range writes nothing, and is an
// error of the run. It is not hipDNN's.
type ScatterOp struct {
	X       *Tensor `in:"x"`
	Indices *Tensor `in:"indices"`
	Updates *Tensor `in:"updates"` // has the dims of X, with those of Indices in place of the axis
	Y       *Tensor `out:"y"`
	Axis    int     `attr:"axis"`
	Add     bool    `attr:"add,optional"`
}

func (*ScatterOp) String() string { return "scatter" }

// UpdateSliceOp gives X with the elements from Start on along an axis taken from Update. A start that is negative or
// leaves too little room writes nothing, and is an error of the run. It is not hipDNN's.
type UpdateSliceOp struct {
	X      *Tensor `in:"x"`
	Update *Tensor `in:"update"` // has the dims of X but for the axis
	Start  *Tensor `in:"start"`  // one integer, or one for each place along axis 0
	Y      *Tensor `out:"y"`
	Axis   int     `attr:"axis"`
}

func (*UpdateSliceOp) String() string { return "update_slice" }

// PagedCacheStoreOp writes tokens into the pages that attention reads. The rest of Cache, which must have its dims, keeps
// its contents. A token whose slot is negative is skipped, one past the end is an error of the run, and no two may share one.
type PagedCacheStoreOp struct {
	X     *Tensor `in:"x"`              // [T, H, D] or [B, H, S, D]
	Slots *Tensor `in:"slot_mapping"`   // [T] or [B, S]
	Cache *Tensor `out:"container"`     // [pages, H, slots of a page, D]
	Scale *Tensor `in:"scale,optional"` // one float that multiplies X
}

func (*PagedCacheStoreOp) String() string { return "paged_cache_store" }

// ReshapeOp gives X the dims of Y, in row-major order.
type ReshapeOp struct {
	X *Tensor `in:"x"`
	Y *Tensor `out:"y"`
}

func (*ReshapeOp) String() string { return "reshape" }

// TransposeOp makes axis Axes[i] of X axis i of Y.
type TransposeOp struct {
	X    *Tensor `in:"x"`
	Y    *Tensor `out:"y"`
	Axes []int   `attr:"axes"`
}

func (*TransposeOp) String() string { return "transpose" }

// SliceOp takes the elements from Start up to End, Step apart, along one axis.
type SliceOp struct {
	X     *Tensor `in:"x"`
	Y     *Tensor `out:"y"`
	Axis  int     `attr:"axis"`
	Start int     `attr:"start"`
	End   int     `attr:"end"`
	Step  int     `attr:"step,optional"` // 0 is 1; a negative step runs down to just above End
}

func (*SliceOp) String() string { return "slice" }

// PadOp surrounds each axis with a value.
type PadOp struct {
	X      *Tensor  `in:"x"`
	Y      *Tensor  `out:"y"`
	Before []int    `attr:"pre_padding"`
	After  []int    `attr:"post_padding"`
	Value  *float32 `attr:"value,optional"` // 0 by default
}

func (*PadOp) String() string { return "pad" }

// ConcatOp puts B after A along an axis.
type ConcatOp struct {
	A    *Tensor `in:"a"`
	B    *Tensor `in:"b"`
	Y    *Tensor `out:"y"`
	Axis int     `attr:"axis"`
}

func (*ConcatOp) String() string { return "concat" }

// ViewOp reads X from Start on. A step along axis i of Y moves Steps[i] elements along axis Axes[i] of X, so it can
// repeat, reverse, shift and take windows. Y must have its dims.
type ViewOp struct {
	X     *Tensor  `in:"x"`
	Y     *Tensor  `out:"y"`
	Axes  []int    `attr:"axes"`
	Steps []int    `attr:"steps"`
	Start []int    `attr:"start,optional"` // zeros by default
	Value *float32 `attr:"value,optional"` // outside X; 0 by default
}

func (*ViewOp) String() string { return "view" }

// AddDimOp adds a dim, which may be known only at run time, to some integers. It is not hipDNN's.
type AddDimOp struct {
	X     *Tensor `in:"x"`
	Y     *Tensor `out:"y"`
	Value int     `attr:"value"`
}

func (*AddDimOp) String() string { return "add_dim" }

// MaterialiseOp hands on X through memory, so that what follows is not fused with what came before. The rounds of a
// loop that is spelt out then become the same kernels. It is not hipDNN's.
type MaterialiseOp struct {
	X *Tensor `in:"x"`
	Y *Tensor `out:"y"`
}

func (*MaterialiseOp) String() string { return "materialise" }

// SoftmaxOp computes the softmax of P over its last axis. Stats is the logarithm of the sum of exponentials.
type SoftmaxOp struct {
	P         *Tensor `in:"p"`
	S         *Tensor `out:"s"`
	Stats     *Tensor `out:"stats,optional"`
	StatsLog2 bool    `attr:"stats_use_log2,optional"`
}

func (*SoftmaxOp) String() string { return "softmax" }

// Softmax returns the softmax over the last axis.
func Softmax(x *Tensor) *Tensor {
	return Apply(&SoftmaxOp{P: x}).S
}

// SortOp puts the elements along an axis in order, and keeps the first Count. Equal ones keep their order, and NaN is
// the greatest. It is not hipDNN's.
type SortOp struct {
	X          *Tensor `in:"x"`
	Values     *Tensor `out:"values"`
	Indices    *Tensor `out:"index"` // where along the axis each value was
	Axis       int     `attr:"axis"`
	Count      int     `attr:"count"`
	Descending bool    `attr:"descending,optional"`
}

func (*SortOp) String() string { return "sort" }

// CumSumOp adds to each element those before it along an axis. It is not hipDNN's.
type CumSumOp struct {
	X    *Tensor `in:"x"`
	Y    *Tensor `out:"y"`
	Axis int     `attr:"axis"`
}

func (*CumSumOp) String() string { return "cumsum" }

// UniformOp fills Y, which must have its dims, with random multiples of 2^-24 in [0, 1). Its elements are the numbers
// from Offset on of the stream that Seed names, and are the same on every device. It is not hipDNN's.
type UniformOp struct {
	Seed   *Tensor `in:"seed"`   // one integer
	Offset *Tensor `in:"offset"` // one integer
	Y      *Tensor `out:"y"`
}

func (*UniformOp) String() string { return "uniform" }

// TopKOp is hipDNN's form of [SortOp], along the last axis.
type TopKOp struct {
	X       *Tensor `in:"x"`
	Indices *Tensor `out:"indices"`
	Values  *Tensor `out:"values,optional"`
	Count   int     `attr:"k"`
	Largest *bool   `attr:"largest,optional"` // true by default
}

func (*TopKOp) String() string { return "topk" }

func (op *TopKOp) setDefaults() {
	op.Largest = cmp.Or(op.Largest, new(bool(true)))
}
