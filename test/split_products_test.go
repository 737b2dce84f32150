package test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/num"
	"hipdnn/internal/driver/build"
	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// operandTypes lists those of the A of a unit's matrix instructions.
func operandTypes(u *build.Unit) (types []tensor.Type) {
	for _, k := range u.Distinct() {
		for _, s := range kernel.Statements[*kernel.MMA](k) {
			types = append(types, s.Atom.TypeA)
		}
		for _, s := range kernel.Statements[*kernel.WGMMA](k) {
			types = append(types, s.Atom.TypeA)
		}
	}
	return slices.Compact(types)
}

func TestBlockScalesMultiplyTheSumsOfBytes(t *testing.T) {
	t.Parallel()
	// As DeepSeek-V3 has them: a scale for 128 activations, and for 128 x 128 weights.
	operand := func(b batch, kind tensor.Type, rows, length, rowsInBlock int) *ops.Tensor {
		scales := b.in(dim.Of(dim.Expr(rows).CeilDiv(rowsInBlock)), num.CeilDiv(length, 128)).As(tensor.F32)
		return ops.Dequantize(b.in(rows, length).As(kind), scales, int32(rowsInBlock), 128)
	}
	cases := map[string]func(b batch, kind tensor.Type){
		"odd sizes": func(b batch, kind tensor.Type) {
			b.out(b.linear(operand(b, kind, 150, 400, 1), operand(b, kind, 328, 400, 128)))
		},
		"a gate, with scales for each row of weights": func(b batch, kind tensor.Type) {
			x := operand(b, kind, 70, 256, 1)
			b.out(ops.Mul(b.linear(x, operand(b, kind, 136, 256, 1)), b.linear(x, operand(b, kind, 136, 256, 1))))
		},
		"a long sum": func(b batch, kind tensor.Type) {
			b.out(b.linear(operand(b, kind, 20, 4224, 1), operand(b, kind, 64, 4224, 32)))
		},
		"run-time rows": func(b batch, kind tensor.Type) {
			b.out(b.linear(operand(b, kind, b.Dim("rows", 20, 200), 256, 1), operand(b, kind, 256, 256, 128)))
		},
	}
	for name, build := range cases {
		for i, arch := range []string{"gfx942", "gfx950", "gfx1201", "sm_90"} {
			t.Run(name+"/"+arch, func(t *testing.T) {
				t.Parallel()
				b, kind := newBatch(name, tensor.BF16), tensor.F8E4M3
				if arch == "gfx942" {
					kind = tensor.F8E4M3FNUZ
				}
				build(b, kind)
				u := onFewUnits(t, b.Graph, arch, 4)
				require.Equal(t, []tensor.Type{kind}, operandTypes(u))
				if testkit.Turn(name, i, 4) {
					require.NoError(t, verifyUnit(t, b.Graph, u))
				}
			})
		}
	}
}

func TestAttentionMultipliesQueriesAndKeysAsBytes(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]struct{ queries, head int }{"prefill": {150, 128}, "decoding": {1, 80}} {
		for i, arch := range []string{"gfx942", "gfx950", "gfx1201", "sm_90"} {
			t.Run(name+"/"+arch, func(t *testing.T) {
				t.Parallel()
				b := newBatch(name, tensor.F8E4M3)
				if arch == "gfx942" {
					b = newBatch(name, tensor.F8E4M3FNUZ)
				}
				op := &ops.AttentionOp{
					Q: b.in(1, 4, size.queries, size.head),
					K: b.in(1, 2, 200, size.head), V: b.in(1, 2, 200, size.head),
				}
				op.CausalBottomRight, op.DescaleK = true, b.in(1, 1, 1, 1).As(tensor.F32)
				b.out(ops.Apply(op).O).As(tensor.BF16)
				u, want := onFewUnits(t, b.Graph, arch, 2), []tensor.Type{b.kind, tensor.BF16}
				if arch == "sm_90" {
					want = want[1:]
				}
				require.Equal(t, want, operandTypes(u))
				assert.Equal(t, name == "prefill", u.Module.WorkspaceBytes() >= 2*2*200*size.head, "V is widened once")
				if testkit.Turn(name, i, 4) {
					require.NoError(t, verifyUnit(t, b.Graph, u))
				}
			})
		}
	}
}

// planeGraphs are float products that are large for a chip of one compute unit.
func planeGraphs() (graphs []*ops.Graph) {
	add := func(name string, build func(b batch)) {
		b := newBatch(name, tensor.F32)
		build(b)
		graphs = append(graphs, b.Graph)
	}
	add("a biased batch", func(b batch) {
		b.out(ops.ReLU(ops.Add(ops.MatMul(b.in(2, 380, 256), b.in(2, 256, 248)), b.in(248))))
	})
	add("odd sizes and a prologue", func(b batch) {
		b.out(ops.MatMul(ops.Tanh(b.in(509, 251).Ordered(1, 0)), b.in(251, 247)))
	})
	add("a gate", func(b batch) {
		x := b.in(380, 264)
		b.out(ops.Mul(b.linear(x, b.in(248, 264)), b.linear(x, b.in(248, 264))))
	})
	add("a convolution", func(b batch) { b.out(ops.Conv(b.in(6, 64, 9, 9), b.in(128, 64, 3, 3), ops.Padded(1, 1))) })
	add("a convolution with a halo", func(b batch) {
		b.out(ops.Conv(b.in(2, 64, 9, 41).ChannelsLast(), b.in(64, 64, 3, 3).ChannelsLast(), ops.Padded(1, 1)))
	})
	add("a filter's gradient", func(b batch) {
		x, dy := b.in(4, 40, 9, 11).ChannelsLast(), b.in(4, 200, 9, 11).ChannelsLast()
		op := &ops.ConvFilterGradOp{X: x, DY: dy, DW: ops.WithDims(200, 40, 3, 3), ConvParams: ops.Padded(1, 1)}
		b.out(ops.Apply(op).DW)
	})
	add("run-time sizes", func(b batch) { b.out(b.linear(b.in(b.Dim("rows", 370, 390), 264), b.in(248, 264))) })
	return graphs
}

func TestLargeFloatProductsUsePlanesOfBFloat16(t *testing.T) {
	t.Parallel()
	for _, g := range planeGraphs() {
		for i, arch := range []string{"sm_90", "gfx950"} {
			t.Run(g.Name+"/"+arch, func(t *testing.T) {
				t.Parallel()
				u := onFewUnits(t, g, arch, 2)
				require.Equal(t, []tensor.Type{tensor.BF16}, operandTypes(u))
				if testkit.Turn(g.Name, i, 2) {
					require.NoError(t, verifyUnit(t, g, u))
				}
			})
		}
	}
}

// A product with the identity must give back every bit, and keep infinities from becoming NaN.
func TestPlanesHoldEveryFloat(t *testing.T) {
	t.Parallel()
	const side = 320
	b := newBatch("identity", tensor.F32)
	x, w := b.in(side, side), b.in(side, side)
	y := b.out(ops.MatMul(x, w))
	inputs, err := verify.Inputs(b.Graph, 1)
	require.NoError(t, err)
	for i := range side * side {
		inputs[w.Name].Set(i, 0)
		if i%(side+1) == 0 {
			inputs[w.Name].Set(i, 1)
		}
	}
	for i, value := range []float64{math.MaxFloat32, -math.MaxFloat32, 0x1.fffffep-100, 0x1.010102p0, math.Inf(-1)} {
		inputs[x.Name].Set(i*side, value)
	}
	want := tensor.NewArray(tensor.F32, side, side)
	copy(want.Data, inputs[x.Name].Data)
	for column := 1; column < side; column++ {
		want.Set(4*side+column, math.NaN()) // an infinity times zero
	}
	u := onFewUnits(t, b.Graph, "sm_90", 2)
	require.Equal(t, []tensor.Type{tensor.BF16}, operandTypes(u))
	outputs, err := loadUnit(t, u).Run(inputs)
	require.NoError(t, err)
	for i := range want.Len() {
		if got := outputs[y.Name].At(i); got != want.At(i) && (!math.IsNaN(got) || !math.IsNaN(want.At(i))) {
			require.Equal(t, want.At(i), got, "element %d", i)
		}
	}
}

func TestScalesOfTensorsAndRowsLeaveTheProduct(t *testing.T) {
	t.Parallel()
	for _, kind := range []tensor.Type{tensor.F8E4M3, tensor.I8} {
		b := newBatch("scaled", kind)
		scale := func(dims ...int) *ops.Tensor { return b.in(dims...).As(tensor.F32) }
		b.out(b.linear(ops.Mul(b.in(70, 96), scale(1, 1)), b.narrow(kind, tensor.F32, 40, 96, 96))).As(tensor.F32)
		image := ops.Mul(b.in(2, 32, 5, 6).ChannelsLast(), scale(2, 1, 1, 1)).As(tensor.BF16)
		b.out(ops.Conv(image, ops.Mul(b.in(24, 32, 3, 3).ChannelsLast(), scale(24, 1, 1, 1)), ops.Padded(1, 1))).
			As(tensor.BF16)
		for _, u := range schedules(t, b.Graph) {
			if slices.Contains([]string{"gfx950", "gfx1201", "sm_90"}, u.Arch) {
				assert.Equal(t, []tensor.Type{kind}, operandTypes(u), u.Arch)
			}
		}
		inTurns(t, b.Name, 2, func(t *testing.T, device string) { checkOn(t, b.Graph, device) })
	}
}

func TestScalesStayWhereTheyVaryOrAreRounded(t *testing.T) {
	b := newBatch("blocks", tensor.F8E4M3)
	b.out(b.linear(b.in(70, 96), b.narrow(b.kind, tensor.F32, 40, 96, 48))).As(tensor.F32)
	rounded := ops.Cast(ops.Mul(b.in(70, 64), b.in(1, 1).As(tensor.F32)), tensor.BF16)
	b.out(b.linear(rounded, b.in(40, 64))).As(tensor.F32)
	for _, u := range schedules(t, b.Graph) {
		assert.NotContains(t, operandTypes(u), b.kind, u.Arch)
	}
}

func TestWGMMAShortensOnlySumsThatAreRoundedFurther(t *testing.T) {
	t.Parallel()
	for _, result := range []tensor.Type{tensor.BF16, tensor.F32} {
		b := newBatch("fp8", tensor.F8E4M3)
		b.out(ops.Mul(b.linear(b.in(300, 512), b.in(264, 512).As(tensor.F8E5M2)), b.in(264).As(tensor.F32))).As(result)
		u := onFewUnits(t, b.Graph, "sm_90", 2)
		require.Equal(t, result == tensor.BF16, u.Plan().ShortensSums)
		require.NoError(t, verifyUnit(t, b.Graph, u))
	}
}
