// Code generated from ops/spec by internal/graph/opgen. DO NOT EDIT.

package nodetype

import "hipdnn/ops"

// Upstream holds hipDNN's types by their number in its union.
var Upstream = []Type{
	0:  {Name: "NONE"},
	1:  of[*ops.BatchNormInferenceOp]("BatchnormInference"),
	2:  of[*ops.PointwiseOp]("Pointwise"),
	3:  of[*ops.BatchNormBackwardOp]("BatchnormBackward"),
	4:  of[*ops.BatchNormOp]("Batchnorm"),
	5:  of[*ops.ConvOp]("ConvolutionFwd"),
	6:  of[*ops.ConvDataGradOp]("ConvolutionBwd"),
	7:  of[*ops.ConvFilterGradOp]("ConvolutionWrw"),
	8:  of[*ops.BatchNormVarianceOp]("BatchnormInferenceVarianceExt"),
	9:  of[*ops.MatMulOp]("Matmul"),
	10: of[*ops.RMSNormOp]("RMSNorm"),
	11: of[*ops.LayerNormOp]("Layernorm"),
	12: of[*ops.AttentionOp]("Sdpa"),
	13: of[*ops.DequantizeOp]("BlockScaleDequantize"),
	14: of[*ops.QuantizeOp]("BlockScaleQuantize"),
	15: of[*ops.AttentionBackwardOp]("SdpaBackward"),
	16: of[*ops.CustomOp]("CustomOp"),
	17: of[*ops.RMSNormBackwardOp]("RMSNormBackward"),
	18: of[*ops.ReductionOp]("Reduction"),
	19: of[*ops.ResampleOp]("ResampleFwd"),
	20: of[*ops.LayerNormBackwardOp]("LayernormBackward"),
	21: of[*ops.ResampleBackwardOp]("ResampleBwd"),
	22: of[*ops.GroupedMatMulOp]("MoeGroupedMatmul"),
	23: of[*ops.GroupedMatMulBackwardOp]("MoeGroupedMatmulBwd"),
	24: of[*ops.GdnOp]("Gdn"),
	25: of[*ops.KdaOp]("Kda"),
	26: of[*ops.RopeOp]("Rope"),
	27: of[*ops.SoftmaxOp]("Softmax"),
}

// Unnumbered holds hipDNN's types that have no settled number in its union, so that only JSON can hold them.
var Unnumbered = []Type{
	of[*ops.CausalConvOp]("CausalConv1d"),
	of[*ops.IndexSelectOp]("Gather"),
	of[*ops.RoutingOp]("MoeRouting"),
	of[*ops.PagedCacheStoreOp]("PagedCacheStore"),
	of[*ops.TopKOp]("Topk"),
}

// Extensions are our own types. They have no number, so only JSON can hold them, and upstream cannot read them.
var Extensions = []Type{
	of[*ops.GatherOp]("ext.Gather"),
	of[*ops.CheckIndexOp]("ext.CheckIndex"),
	of[*ops.MathOp]("ext.Math"),
	of[*ops.BitcastOp]("ext.Bitcast"),
	of[*ops.ScatterOp]("ext.Scatter"),
	of[*ops.UpdateSliceOp]("ext.UpdateSlice"),
	of[*ops.ReshapeOp]("ext.Reshape"),
	of[*ops.TransposeOp]("ext.Transpose"),
	of[*ops.SliceOp]("ext.Slice"),
	of[*ops.PadOp]("ext.Pad"),
	of[*ops.ConcatOp]("ext.Concat"),
	of[*ops.ViewOp]("ext.View"),
	of[*ops.AddDimOp]("ext.AddDim"),
	of[*ops.MaterialiseOp]("ext.Materialise"),
	of[*ops.SortOp]("ext.Sort"),
	of[*ops.CumSumOp]("ext.CumSum"),
	of[*ops.UniformOp]("ext.Uniform"),
}
