package test

import (
	"fmt"
	"math"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"hipdnn"
	"hipdnn/format/graphbin"
	"hipdnn/format/graphjson"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// These tests hold hipDNN's meanings against answers that were worked out on paper.

// knownGraph is a graph with the data of its inputs, and what its outputs must be.
type knownGraph struct {
	*ops.Graph
	inputs arrays
	want   map[string][]float64
}

func newKnownGraph(name string) *knownGraph {
	return &knownGraph{ops.NewGraph(name), arrays{}, map[string][]float64{}}
}

func (k *knownGraph) given(kind tensor.Type, values []float64, dims ...int) *ops.Tensor {
	name := fmt.Sprint("x", len(k.inputs))
	k.inputs[name] = tensor.From(kind, values, dims...)
	return k.Input(name, kind, dims...)
}

func (k *knownGraph) expect(t *ops.Tensor, values ...float64) {
	name := fmt.Sprint("y", len(k.want))
	k.want[name] = values
	k.Output(name, t)
}

// check requires the answers of both the reference and the compiled code.
func (k *knownGraph) check(t *testing.T) {
	t.Helper()
	reference, err := verify.Reference(t.Context(), k.Graph, k.inputs)
	require.NoError(t, err)
	compiled, err := compile(t, k.Graph, testkit.Devices()[0]).Run(k.inputs)
	require.NoError(t, err)
	for name, want := range k.want {
		assert.InDeltaSlice(t, want, tensor.Values[float64](reference[name]), 1e-4, "the reference's %s", name)
		assert.InDeltaSlice(t, want, tensor.Values[float64](compiled[name]), 1e-4, name)
	}
}

// twoKeys is attention with a head size of 4, whose scores are 0 and ln(9) times the scale. So with the values 0 and
// 20, a scale of 1 gives 18, and one of 1/2 gives 15.
func twoKeys() (*knownGraph, *ops.AttentionOp) {
	k, x := newKnownGraph("two keys"), math.Log(9)/4
	return k, &ops.AttentionOp{
		Q: k.given(tensor.F32, []float64{1, 1, 1, 1}, 1, 1, 1, 4),
		K: k.given(tensor.F32, []float64{0, 0, 0, 0, x, x, x, x}, 1, 1, 2, 4),
		V: k.given(tensor.F32, []float64{0, 20}, 1, 1, 2, 1),
	}
}

func TestAttentionWithoutAScaleTakesOneInFilesAndTheRootInGo(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	hipdnn.SetLogger(zap.New(core))
	defer hipdnn.SetLogger(nil)
	k, op := twoKeys()
	k.expect(ops.Apply(op).O, 15)
	k.check(t)
	reads := func(unmarshal func([]byte) (*ops.Graph, error), data []byte, want float64, warnings int) {
		t.Helper()
		g, err := unmarshal(data)
		require.NoError(t, err)
		assert.Equal(t, warnings, logs.FilterMessageSnippet("taken as 1").Len())
		logs.TakeAll()
		(&knownGraph{g, k.inputs, map[string][]float64{"y0": {want}}}).check(t)
	}

	text, err := graphjson.Marshal(k.Graph)
	require.NoError(t, err)
	reads(graphjson.Unmarshal, text, 15, 0)
	binary, err := graphbin.Marshal(k.Graph)
	require.NoError(t, err)
	reads(graphbin.Unmarshal, binary, 15, 0)

	var root map[string]any
	require.NoError(t, json.Unmarshal(text, &root))
	attributes := root["nodes"].([]any)[0].(map[string]any)["attributes"].(map[string]any)
	require.InDelta(t, 0.5, attributes["attn_scale_value"], 0)
	delete(attributes, "attn_scale_value")
	text, err = json.Marshal(root)
	require.NoError(t, err)
	reads(graphjson.Unmarshal, text, 18, 1)
	reads(graphjson.UnmarshalRsqrt, text, 15, 0)

	binary = testkit.Flatc(t, "format/graphbin/graph.fbs", binary, `,\s*"attn_scale_value": 0.5`, "")
	reads(graphbin.Unmarshal, binary, 18, 1)
	reads(graphbin.UnmarshalRsqrt, binary, 15, 0)
}

func TestAmaxSIsNotDividedByTheSum(t *testing.T) {
	k, op := twoKeys()
	op.AmaxS = &ops.Tensor{}
	sunk := *op
	sunk.Sink, sunk.AmaxS = k.given(tensor.F32, []float64{math.Log(12)}, 1, 1, 1, 1), &ops.Tensor{}
	k.expect(ops.Apply(op).AmaxS, 1)
	k.expect(ops.Apply(&sunk).AmaxS, 3.0/12)
	k.check(t)
}

// Where all keys score alike, a row is the mean of the values that it sees.
func TestARightBoundRefinesACausalMask(t *testing.T) {
	k := newKnownGraph("bounded")
	queries := k.given(tensor.F32, make([]float64, 2), 1, 1, 2, 1)
	keys := k.given(tensor.F32, make([]float64, 5), 1, 1, 5, 1)
	values := k.given(tensor.F32, []float64{0, 2, 4, 6, 8}, 1, 1, 5, 1)
	k.expect(ops.Attention(queries, keys, values, ops.AttentionParams{Causal: true, Right: new(2)}), 2, 3)
	k.expect(ops.Attention(queries, keys, values, ops.AttentionParams{Causal: true, Right: new(-1)}), 0, 1)
	k.expect(ops.Attention(queries, keys, values, ops.AttentionParams{CausalBottomRight: true, Right: new(1)}), 4, 4)
	k.check(t)
}

func TestRunningSumsServeAsLengths(t *testing.T) {
	k := newKnownGraph("sums")
	zeros := k.given(tensor.F32, make([]float64, 6), 2, 1, 3, 1)
	op := &ops.AttentionOp{
		Q: zeros, K: zeros, V: k.given(tensor.F32, []float64{2, 4, 100, 3, 6, 9}, 2, 1, 3, 1),
		CumulativeQ:  k.given(tensor.I32, []float64{0, 3, 4}, 3, 1, 1, 1),
		CumulativeKV: k.given(tensor.I32, []float64{0, 2, 5}, 3),
	}
	op.PaddingMask = true
	k.expect(ops.Apply(op).O, 3, 3, 3, 6, 0, 0)
	k.check(t)
}

// With a sink of ln(4) the output is 60/(4 + e^sink), whose derivative by the sink is -60*4/64.
func TestTheSinkHasAGradient(t *testing.T) {
	k, f := twoKeys()
	f.Sink, f.Stats = k.given(tensor.F32, []float64{math.Log(4)}, 1, 1, 1, 1), &ops.Tensor{}
	k.expect(ops.Apply(f).O, 7.5)
	back := ops.Apply(&ops.AttentionBackwardOp{
		Q: f.Q, K: f.K, V: f.V, O: f.O, Stats: f.Stats, Sink: f.Sink, DSink: &ops.Tensor{},
		DO: k.given(tensor.F32, []float64{2}, 1, 1, 1, 1),
	})
	k.expect(back.DSink, 2*-3.75)
	k.expect(back.DV, 2.0/8, 2*3.0/8)
	k.check(t)
}

func TestOneMoreOffsetEndsTheLastGroup(t *testing.T) {
	k := newKnownGraph("experts")
	tokens := k.given(tensor.F32, []float64{1, 2, 3, 4}, 1, 4, 1)
	offsets := k.given(tensor.I32, []float64{0, 1, 3}, 3, 1, 1)
	weights := k.given(tensor.F32, []float64{10, 100}, 2, 1, 1)
	k.expect(ops.Apply(&ops.GroupedMatMulOp{Token: tokens, Weight: weights, Offsets: offsets}).Output, 10, 200, 300, 0)
	gradient := &ops.Tensor{Desc: tensor.Desc{Dims: []int{2, 1, 1}}}
	k.expect(ops.Apply(&ops.GroupedMatMulBackwardOp{
		Token: tokens, DOutput: tokens, Offsets: offsets, DWeight: gradient,
	}).DWeight, 1, 4+9)
	k.check(t)
}

// Upstream's references divide the variance by the count, put epsilon under the root, and save that root's inverse.
func TestNormsAndConvolutionFollowUpstreamsReferences(t *testing.T) {
	k := newKnownGraph("references")
	x, epsilon := k.given(tensor.F32, []float64{1, 7}, 1, 2), k.Scalar(16)
	scale, bias := k.given(tensor.F32, []float64{5, 10}, 1, 2), k.given(tensor.F32, []float64{1, 2}, 1, 2)
	layer := ops.Apply(&ops.LayerNormOp{
		X: x, Scale: scale, Bias: bias, Epsilon: epsilon, Mean: &ops.Tensor{}, InvVariance: &ops.Tensor{},
	})
	k.expect(layer.Y, -2, 8)
	k.expect(layer.Mean, 4)
	k.expect(layer.InvVariance, 0.2)
	rms := ops.Apply(&ops.RMSNormOp{X: x, Scale: scale, Bias: bias, Epsilon: k.Scalar(75), InvRMS: &ops.Tensor{}})
	k.expect(rms.Y, 1.5, 9)
	k.expect(rms.InvRMS, 0.1)

	signal, taps := k.given(tensor.F32, []float64{1, 2, 3}, 1, 1, 3), k.given(tensor.F32, []float64{1, 10}, 1, 1, 2)
	k.expect(ops.Conv(signal, taps, ops.Padded(1)), 10, 21, 32, 3)

	inputs := k.given(tensor.F32, []float64{-3, 0, 2, 9}, 4)
	clipped := ops.PointwiseOp{
		Mode: ops.ModeReLU, Lower: new(float32(1)), Upper: new(float32(6)), Slope: new(float32(0.5)),
	}
	k.expect(ops.PointwiseWith(clipped, inputs), -1, 0.5, 2, 6)
	k.check(t)
}
