package ops_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/tensor"
)

type input func(dims ...int) *ops.Tensor

func finalize(build func(in input) *ops.Tensor) (*ops.Graph, error) {
	g := ops.NewGraph("g")
	g.Output("y", build(func(dims ...int) *ops.Tensor { return g.Input("x", tensor.F16, dims...) }))
	return g.Finalize()
}

func TestInference(t *testing.T) {
	for want, build := range map[string]func(in input) *ops.Tensor{
		"y f16[2,4,3] strides=[12 3 1]": func(in input) *ops.Tensor { return ops.Add(in(2, 1, 3), in(4, 1)) },
		"y bool[5] strides=[1]":         func(in input) *ops.Tensor { return ops.Less(in(5), in(1)) },
		"y i32[5] strides=[1]": func(in input) *ops.Tensor {
			return ops.Add(in(5).As(tensor.I8), in(5).As(tensor.U8))
		},
		"y f64[5] strides=[1]":         func(in input) *ops.Tensor { return ops.Mul(in(5), in(5).As(tensor.F64)) },
		"y f16[1,3,1] strides=[3 1 1]": func(in input) *ops.Tensor { return ops.Sum(in(2, 3, 4), 0, -1) },
		"y f16[6,2,5] strides=[10 5 1]": func(in input) *ops.Tensor {
			return ops.MatMul(in(6, 2, 3).Ordered(0, 2, 1), in(3, 5))
		},
		"y f16[7] strides=[1]":     func(in input) *ops.Tensor { return in(7) },
		"y f16[2,3] strides=[3 2]": func(in input) *ops.Tensor { return ops.Exp(in(2, 3)).Strided(3, 2) },
		"y f16[2,6,5,3] strides=[90 1 18 6]": func(in input) *ops.Tensor {
			return ops.Conv(in(2, 4, 9, 7).ChannelsLast(), in(6, 2, 3, 3),
				ops.ConvParams{PrePadding: []int{2, 0}, Stride: []int{2, 1}, Dilation: []int{1, 2}})
		},
	} {
		g, err := finalize(build)
		require.NoError(t, err)
		assert.Contains(t, g.String(), "output "+want)
	}
}

func TestErrorsNameTheLineTheValuesAndTheRule(t *testing.T) {
	_, err := finalize(func(in input) *ops.Tensor { return ops.ReLU(ops.MatMul(in(128, 64), in(32, 256).Named("w"))) })
	require.ErrorIs(t, err, ops.ErrShape)
	assert.Regexp(t,
		`^ops_test.go:\d+: matmul\(x f16\[128,64\], w f16\[32,256\]\): shape mismatch: inner dimensions 64 and 32 `+
			`must be equal$`, err.Error())
}

func attending(p ops.AttentionParams) func(in input) *ops.Tensor {
	return func(in input) *ops.Tensor { return ops.Attention(in(1, 1, 2, 2), in(1, 1, 2, 2), in(1, 1, 2, 2), p) }
}

func TestRejects(t *testing.T) {
	conv := func(x, w *ops.Tensor) *ops.Tensor { return ops.Conv(x, w, ops.ConvParams{}) }
	for want, build := range map[string]func(in input) *ops.Tensor{
		"does not broadcast":        func(in input) *ops.Tensor { return ops.Add(in(2, 3), in(2)) },
		"takes 2 inputs":            func(in input) *ops.Tensor { return ops.Pointwise(ops.ModeAdd, in(2)) },
		"no pointwise mode 99":      func(in input) *ops.Tensor { return ops.Pointwise(99, in(2)) },
		"needs an axis from 0 to 0": func(in input) *ops.Tensor { return ops.Index(in(2), 1) },
		"there is no axis 2":        func(in input) *ops.Tensor { return ops.Sum(in(2, 2), 2) },
		"no reduction mode 0":       func(in input) *ops.Tensor { return ops.Reduce(0, in(2)) },
		"at least 2 dims":           func(in input) *ops.Tensor { return ops.MatMul(in(2), in(2, 2)) },
		"one must divide the other": func(in input) *ops.Tensor { return ops.MatMul(in(2, 1, 1), in(3, 1, 1)) },
		"same rank, from 3 to 5":    func(in input) *ops.Tensor { return conv(in(1, 1), in(1, 1)) },
		"3 channels must divide":    func(in input) *ops.Tensor { return conv(in(1, 4, 5), in(2, 3, 1)) },
		"2 groups must divide":      func(in input) *ops.Tensor { return conv(in(1, 4, 5), in(3, 2, 1)) },
		"filter spans 6":            func(in input) *ops.Tensor { return conv(in(1, 1, 5), in(1, 1, 6)) },
		"pre_padding [-1] needs 1 values": func(in input) *ops.Tensor {
			return ops.Conv(in(1, 1, 5), in(1, 1, 1), ops.Padded(-1))
		},
		"hold 4 elements, not 6":    func(in input) *ops.Tensor { return ops.Reshape(in(2, 3), 4, -1) },
		"[0 2] must list each axis": func(in input) *ops.Tensor { return ops.Transpose(in(2, 3), 0, 2) },
		"lie within 3":              func(in input) *ops.Tensor { return ops.Slice(in(2, 3), 1, 1, 4) },
		"for each axis":             func(in input) *ops.Tensor { return ops.Pad(in(2, 3), []int{1}, []int{1}) },
		"equal but for axis 0":      func(in input) *ops.Tensor { return ops.Concat(0, in(2, 3), in(2, 4)) },
		"must have dims [1 3]": func(in input) *ops.Tensor {
			return ops.LayerNorm(in(2, 3), in(3), in(2), 0)
		},
		"must be even": func(in input) *ops.Tensor { return ops.Rope(in(2, 3), in(3)) },
		"the window [] needs": func(in input) *ops.Tensor {
			return ops.Pool(in(1, 1, 3), ops.ResampleParams{Mode: ops.PoolMax})
		},
		"peer_stats": func(in input) *ops.Tensor {
			return ops.Apply(&ops.BatchNormBackwardOp{DY: in(2, 3), X: in(2, 3), Scale: in(3), PeerStats: []int{1}}).DX
		},
		"do not follow from the inputs": func(in input) *ops.Tensor {
			return ops.Apply(&ops.ConvDataGradOp{DY: in(1, 1, 1), W: in(1, 1, 1)}).DX
		},
		"each at least 1":           func(in input) *ops.Tensor { return ops.Exp(in(2, 0)) },
		"2^40 elements":             func(in input) *ops.Tensor { return ops.Exp(in(1<<32, 1<<32)) },
		"2 dims but 1 strides":      func(in input) *ops.Tensor { return ops.Exp(in(2, 2).Strided(1)) },
		"must not be negative":      func(in input) *ops.Tensor { return ops.Exp(in(2).Strided(-1)) },
		"strides [2 1] overlap":     func(in input) *ops.Tensor { return ops.Exp(in(2, 3)).Strided(2, 1) },
		"strides [4 2] overlap":     func(in input) *ops.Tensor { return ops.Exp(in(2, 3)).Strided(4, 2) },
		"strides [0] overlap":       func(in input) *ops.Tensor { return ops.Exp(in(2)).Strided(0) },
		"must list each axis":       func(in input) *ops.Tensor { return ops.Exp(in(2, 3).Ordered(0, 0)) },
		"its data type is type(99)": func(in input) *ops.Tensor { return ops.Cast(in(2), 99) },
		"4 heads of": func(in input) *ops.Tensor {
			return ops.Attention(in(1, 6, 2, 2), in(1, 4, 2, 2), in(1, 6, 2, 2), ops.AttentionParams{})
		},
		"3 keys but 2 values": func(in input) *ops.Tensor {
			return ops.Attention(in(1, 1, 2, 2), in(1, 1, 3, 2), in(1, 1, 2, 2), ops.AttentionParams{})
		},
		"contradict each other": attending(ops.AttentionParams{Causal: true, CausalBottomRight: true}),
		"left_bound 0 must be":  attending(ops.AttentionParams{Left: new(0)}),
		"needs a seed":          attending(ops.AttentionParams{Dropout: new(float32(0.5))}),
		"padding_mask needs":    attending(ops.AttentionParams{PaddingMask: true}),
		"need a stride from 1": func(in input) *ops.Tensor {
			return ops.Exp(in(2, 3, 1).Strided(3, 1, 0).RaggedBy(in(3).As(tensor.I32), 1))
		},
		"must hold integers": func(in input) *ops.Tensor { return ops.Gather(in(2), 0, in(2)) },
		"must have dims [2 3]": func(in input) *ops.Tensor {
			return ops.Dequantize(in(2, 70), in(2, 2), 32)
		},
		"block_size 0 must be positive": func(in input) *ops.Tensor {
			y, _ := ops.Quantize(in(2), 0, tensor.I8, tensor.F32)
			return y
		},
		"3 experts must divide the 5": func(in input) *ops.Tensor {
			return ops.GroupedMatMul(in(1, 4, 2), in(3, 2, 2), in(5).As(tensor.I32))
		},
		"a gap must start a byte": func(in input) *ops.Tensor {
			return ops.Cast(in(2, 2), tensor.I4).Strided(3, 1)
		},
		"no lowering is registered": func(in input) *ops.Tensor { return ops.Custom("unknown", nil, in(2)) },
		"must be a tensor of one graph": func(in input) *ops.Tensor {
			return ops.Add(in(2), ops.NewGraph("").Scalar(1))
		},
		"add takes 2 inputs":                func(in input) *ops.Tensor { return ops.Add(in(2), nil) },
		`"y" is not a tensor of this graph`: func(input) *ops.Tensor { return ops.Sum(nil) },
	} {
		_, err := finalize(build)
		assert.ErrorContains(t, err, want)
	}
}

func TestKeys(t *testing.T) {
	g := ops.NewGraph("keys")
	sum := g.Input("", tensor.F32, 1)
	for _, name := range []string{"twin", "twin", "1", "own"} {
		sum = ops.Add(sum, g.Input(name, tensor.F32, 1))
	}
	g.Input("unused", tensor.F32, 1)
	g.Output("y", sum)
	var keys []string
	for _, p := range g.Ports() {
		keys = append(keys, p.Key)
	}
	assert.Equal(t, []string{"1", "2", "4", "6", "own", "y"}, keys)
}
