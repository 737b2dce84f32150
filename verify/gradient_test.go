package verify

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// layer builds a forward and a backward node, and returns for each input the gradient that dy gives it.
type layer func(
	in func(dims ...int) *ops.Tensor, dy func(y *ops.Tensor) *ops.Tensor,
) (gradients map[*ops.Tensor]*ops.Tensor)

func layers() map[string]layer {
	type (
		input    = func(dims ...int) *ops.Tensor
		upstream = func(y *ops.Tensor) *ops.Tensor
		pairs    = map[*ops.Tensor]*ops.Tensor
	)
	all := map[string]layer{
		"batch norm": func(in input, dy upstream) pairs {
			f := ops.Apply(&ops.BatchNormOp{
				X: in(3, 2, 4), Scale: in(2), Bias: in(2), Epsilon: in(1), Mean: &ops.Tensor{},
				InvVariance: &ops.Tensor{},
			})
			b := ops.Apply(&ops.BatchNormBackwardOp{
				DY: dy(f.Y), X: f.X, Scale: f.Scale, Mean: f.Mean, InvVariance: f.InvVariance,
			})
			return pairs{f.X: b.DX, f.Scale: b.DScale, f.Bias: b.DBias}
		},
		"layer norm": func(in input, dy upstream) pairs {
			f := ops.Apply(&ops.LayerNormOp{X: in(3, 2, 4), Scale: in(2, 4), Bias: in(2, 4), Epsilon: in(1)})
			b := ops.Apply(&ops.LayerNormBackwardOp{DY: dy(f.Y), X: f.X, Scale: f.Scale, Epsilon: f.Epsilon})
			return pairs{f.X: b.DX, f.Scale: b.DScale, f.Bias: b.DBias}
		},
		"rms norm": func(in input, dy upstream) pairs {
			f := ops.Apply(&ops.RMSNormOp{
				X: in(3, 5), Scale: in(5), Bias: in(5), Epsilon: in(1), InvRMS: &ops.Tensor{},
			})
			b := ops.Apply(&ops.RMSNormBackwardOp{
				DY: dy(f.Y), X: f.X, Scale: f.Scale, InvRMS: f.InvRMS, DBias: &ops.Tensor{},
			})
			return pairs{f.X: b.DX, f.Scale: b.DScale, f.Bias: b.DBias}
		},
		"attention": func(in input, dy upstream) pairs {
			p := ops.AttentionParams{ALiBi: true, Left: new(3), Dropout: new(float32(0.3))}
			f := ops.Apply(&ops.AttentionOp{
				Q: in(2, 4, 4, 3), K: in(2, 2, 5, 3), V: in(2, 1, 5, 2), Bias: in(4, 1, 5),
				LengthsKV: in(2).As(tensor.I32), Seed: in(1).As(tensor.I64),
				Stats: &ops.Tensor{}, AttentionParams: p,
			})
			b := ops.Apply(&ops.AttentionBackwardOp{
				Q: f.Q, K: f.K, V: f.V, O: f.O, DO: dy(f.O), Stats: f.Stats, Bias: f.Bias, LengthsKV: f.LengthsKV,
				Seed: f.Seed, DBias: &ops.Tensor{}, AttentionParams: p,
			})
			return pairs{f.Q: b.DQ, f.K: b.DK, f.V: b.DV, f.Bias: b.DBias}
		},
		"grouped matmul": func(in input, dy upstream) pairs {
			x, w, offsets := in(1, 9, 2), in(3, 2, 4), in(3).As(tensor.I32)
			return pairs{
				w: ops.Apply(&ops.GroupedMatMulBackwardOp{
					DOutput: dy(ops.GroupedMatMul(x, w, offsets)), Token: x, Offsets: offsets,
				}).DWeight,
			}
		},
		"convolution": func(in input, dy upstream) pairs {
			p := ops.ConvParams{
				PrePadding: []int{2, 0}, PostPadding: []int{0, 1}, Stride: []int{2, 1}, Dilation: []int{1, 2},
				Mode: ops.Convolution,
			}
			x, w := in(2, 4, 5, 4), in(6, 2, 3, 2)
			g := dy(ops.Conv(x, w, p))
			return pairs{
				x: ops.Apply(&ops.ConvDataGradOp{DY: g, W: w, DX: ops.WithDims(x.Dims...), ConvParams: p}).DX,
				w: ops.Apply(&ops.ConvFilterGradOp{X: x, DY: g, DW: ops.WithDims(w.Dims...), ConvParams: p}).DW,
			}
		},
	}
	for mode := ops.PoolMax; mode <= ops.PoolAveragePadded; mode++ {
		all[mode.String()] = func(in input, dy upstream) pairs {
			f := &ops.ResampleOp{
				X: in(1, 2, 5, 4),
				ResampleParams: ops.ResampleParams{
					Mode: mode, Window: []int{3, 2}, Stride: []int{2, 1}, PrePadding: []int{1, 1},
				},
			}
			if mode == ops.PoolMax {
				f.Index = &ops.Tensor{}
			}
			g := dy(ops.Apply(f).Y)
			return pairs{
				f.X: ops.Apply(&ops.ResampleBackwardOp{
					DY: g, Index: f.Index, DX: ops.WithDims(f.X.Dims...), ResampleParams: f.ResampleParams,
				}).DX,
			}
		}
	}
	return all
}

// The gradient of loss = sum(y * dy) is what a backward pass computes.
func TestBackwardReferencesAgreeWithFiniteDifferences(t *testing.T) {
	for name, build := range layers() {
		g := ops.NewGraph(name)
		in := func(dims ...int) *ops.Tensor { return g.Input(fmt.Sprint("x", len(g.Tensors)), tensor.F64, dims...) }
		gradients := build(in, func(y *ops.Tensor) *ops.Tensor {
			dy := in(y.Dims...)
			g.Output("loss", ops.Sum(ops.Mul(y, dy)))
			return dy
		})
		for x, dx := range gradients {
			g.Output("d"+x.Name, dx)
		}
		inputs, err := Inputs(g, 1)
		require.NoError(t, err)
		run := func() map[string]*tensor.Array {
			outputs, err := Reference(t.Context(), g, inputs)
			require.NoError(t, err)
			return outputs
		}
		const step = 1e-6
		exact := run()
		for x := range gradients {
			for a, i := inputs[x.Name], 0; i < a.Len(); i++ {
				middle := a.At(i)
				loss := func(at float64) float64 { a.Set(i, at); return run()["loss"].At(0) }
				slope := (loss(middle+step) - loss(middle-step)) / (2 * step)
				a.Set(i, middle)
				require.InDelta(t, slope, exact["d"+x.Name].At(i), 1e-6, "%s: %v, element %d", name, x, i)
			}
		}
	}
}
