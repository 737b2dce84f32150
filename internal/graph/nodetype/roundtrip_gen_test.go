// Code generated from ops/spec by internal/graph/opgen. DO NOT EDIT.

package nodetype_test

import (
	"testing"

	"hipdnn/ops"
	"hipdnn/tensor"
)

func TestAttentionOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.AttentionOp{Q: in(2, 4, 6, 6), K: in(2, 4, 6, 6), V: in(2, 4, 6, 6), Stats: &ops.Tensor{}, Diagonal: ops.BottomRight, AttentionParams: ops.AttentionParams{Left: new(2)}})
}

func TestAttentionBackwardOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.AttentionBackwardOp{Q: in(2, 4, 6, 6), K: in(2, 4, 6, 6), V: in(2, 4, 6, 6), O: in(2, 4, 6, 6), DO: in(2, 4, 6, 6), Stats: in(2, 4, 6, 1)})
}

func TestBatchNormInferenceOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.BatchNormInferenceOp{X: in(2, 4, 6, 6), Mean: in(4), InvVariance: in(4), Scale: in(4), Bias: in(4)})
}

func TestBatchNormVarianceOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.BatchNormVarianceOp{X: in(2, 4, 6, 6), Mean: in(4), Variance: in(4), Scale: in(4), Bias: in(4), Epsilon: g.Scalar(0.25)})
}

func TestBatchNormOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.BatchNormOp{X: in(2, 4, 6, 6), Scale: in(4), Bias: in(4), Epsilon: g.Scalar(0.25)})
}

func TestBatchNormBackwardOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.BatchNormBackwardOp{DY: in(2, 4, 6, 6), X: in(2, 4, 6, 6), Scale: in(4)})
}

func TestDequantizeOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.DequantizeOp{X: in(2, 8).As(tensor.I8), Scale: in(2, 2), BlockSize: []int32{4}})
}

func TestQuantizeOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.QuantizeOp{X: in(2, 8), Y: (&ops.Tensor{}).As(tensor.I8), BlockSize: 4, Axis: new(1)})
}

func TestConvOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ConvOp{X: in(2, 4, 6, 6), W: in(3, 4, 1, 1), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}})
}

func TestConvDataGradOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ConvDataGradOp{DY: in(2, 3, 7, 3), W: in(3, 4, 1, 1), DX: ops.WithDims(2, 4, 6, 6), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}})
}

func TestConvFilterGradOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ConvFilterGradOp{X: in(2, 4, 6, 6), DY: in(2, 3, 7, 3), DW: ops.WithDims(3, 4, 1, 1), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}})
}

func TestGdnOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.GdnOp{DeltaRuleParams: ops.DeltaRuleParams{Q: in(5, 2, 4), K: in(5, 2, 4), V: in(5, 4, 3), Gate: in(5, 4), Beta: in(5, 4), Offsets: in(3).As(tensor.I32), Final: &ops.Tensor{}, HasFinal: true, Domain: ops.GateLinear}, BatchInvariant: true})
}

func TestKdaOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.KdaOp{DeltaRuleParams: ops.DeltaRuleParams{Q: in(5, 2, 4), K: in(5, 2, 4), V: in(5, 2, 3), Gate: in(5, 2, 4), Beta: in(5, 2), Offsets: in(3).As(tensor.I32), SafeGate: true}, LowerBound: new(float32(-3)), BatchInvariant: true})
}

func TestCausalConvOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.CausalConvOp{X: in(7, 6), Weight: in(6, 4), Offsets: in(3).As(tensor.I32), Final: &ops.Tensor{}, Activation: ops.ConvSiLU})
}

func TestGatherOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.GatherOp{X: in(2, 4, 6, 6), Indices: in(3).As(tensor.I32), Axis: 1})
}

func TestCheckIndexOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.CheckIndexOp{X: in(3).As(tensor.I32), Length: 4})
}

func TestIndexSelectOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.IndexSelectOp{X: in(2, 4, 6, 6), Indices: in(3).As(tensor.I32), Axis: 1})
}

func TestGroupedMatMulOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.GroupedMatMulOp{Token: in(1, 6, 4), Weight: in(2, 4, 3), Offsets: in(2, 1, 1).As(tensor.I32)})
}

func TestGroupedMatMulBackwardOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.GroupedMatMulBackwardOp{DOutput: in(1, 6, 3), Token: in(1, 6, 4), Offsets: in(2, 1, 1).As(tensor.I32)})
}

func TestRoutingOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.RoutingOp{Choices: in(5, 2).As(tensor.I32), Experts: 4})
}

func TestLayerNormOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.LayerNormOp{X: in(2, 4, 6, 6), Scale: in(6), Bias: in(6), Epsilon: g.Scalar(0.25), Phase: ops.Training})
}

func TestLayerNormBackwardOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.LayerNormBackwardOp{DY: in(2, 4, 6, 6), X: in(2, 4, 6, 6), Scale: in(6)})
}

func TestRMSNormOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.RMSNormOp{X: in(2, 4, 6, 6), Scale: in(6), Epsilon: g.Scalar(0.25)})
}

func TestRMSNormBackwardOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.RMSNormBackwardOp{DY: in(2, 4, 6, 6), X: in(2, 4, 6, 6), Scale: in(6), InvRMS: in(2, 4, 6, 1)})
}

func TestMathOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.MathOp{A: in(2, 6), Function: ops.FuncCos})
}

func TestBitcastOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.BitcastOp{X: in(2, 6).As(tensor.I32), Y: new(ops.Tensor).As(tensor.F32)})
}

func TestMatMulOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.MatMulOp{A: in(2, 3), B: in(3, 4)})
}

func TestPointwiseOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.PointwiseOp{Mode: ops.ModeReLU, In0: in(2, 4, 6, 6), Upper: new(float32(6))})
}

func TestReductionOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ReductionOp{Mode: ops.ReduceMul, In: in(2, 4, 6, 6), Out: ops.WithDims(2, 1, 6, 1)})
}

func TestResampleOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ResampleOp{X: in(2, 4, 6, 6), ResampleParams: ops.ResampleParams{Window: []int{2, 2}, Stride: []int{2, 2}, Mode: ops.PoolAverage}})
}

func TestResampleBackwardOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ResampleBackwardOp{DY: in(2, 4, 3, 3), DX: ops.WithDims(2, 4, 6, 6), ResampleParams: ops.ResampleParams{Window: []int{2, 2}, Stride: []int{2, 2}, Mode: ops.PoolAverage}})
}

func TestRopeOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.RopeOp{X: in(2, 8), Freqs: in(2, 4), Length: 4, Offset: new(0)})
}

func TestScatterOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ScatterOp{X: in(2, 4, 6), Indices: in(3).As(tensor.I32), Updates: in(2, 3, 6), Axis: 1, Add: true})
}

func TestUpdateSliceOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.UpdateSliceOp{X: in(2, 8, 6), Update: in(2, 3, 6), Start: in(2).As(tensor.I32), Axis: 1})
}

func TestPagedCacheStoreOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.PagedCacheStoreOp{X: in(3, 2, 4), Slots: in(3).As(tensor.I32), Cache: ops.WithDims(5, 2, 8, 4)})
}

func TestReshapeOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ReshapeOp{X: in(2, 6), Y: ops.WithDims(3, 4)})
}

func TestTransposeOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.TransposeOp{X: in(2, 6), Axes: []int{1, 0}})
}

func TestSliceOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.SliceOp{X: in(2, 6), Axis: 1, Start: 1, End: 6, Step: 2})
}

func TestPadOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.PadOp{X: in(2, 6), Before: []int{1, 0}, After: []int{0, 2}, Value: new(float32(3))})
}

func TestConcatOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ConcatOp{A: in(2, 6), B: in(2, 3), Axis: 1})
}

func TestViewOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.ViewOp{X: in(6), Y: ops.WithDims(3, 2), Axes: []int{0, 0}, Steps: []int{2, 1}, Start: []int{-1}, Value: new(float32(3))})
}

func TestAddDimOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.AddDimOp{X: in(3).As(tensor.I32), Value: 4})
}

func TestMaterialiseOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.MaterialiseOp{X: in(2, 6)})
}

func TestSoftmaxOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.SoftmaxOp{P: in(2, 4, 6, 6), Stats: &ops.Tensor{}, StatsLog2: true})
}

func TestSortOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.SortOp{X: in(2, 6), Axis: 1, Count: 3, Descending: true})
}

func TestCumSumOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.CumSumOp{X: in(2, 6), Axis: 1})
}

func TestUniformOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.UniformOp{Seed: in(1).As(tensor.I64), Offset: in(1).As(tensor.I64), Y: ops.WithDims(2, 3)})
}

func TestTopKOpRoundTrips(t *testing.T) {
	g, in := newGraph()
	roundTrip(t, g, &ops.TopKOp{X: in(2, 6), Values: &ops.Tensor{}, Count: 3, Largest: new(false)})
}
