package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/num"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func (b batch) linear(x, weights *ops.Tensor) *ops.Tensor {
	return ops.MatMul(x, ops.Transpose(weights, 1, 0))
}

// narrow returns dequantised weights with a row for each output.
func (b batch) narrow(codes, scales tensor.Type, rows, length, block int) *ops.Tensor {
	return ops.Dequantize(b.in(rows, length).As(codes), b.in(rows, num.CeilDiv(length, block)).As(scales), int32(block))
}

// withZeroPoints is [batch.narrow] for codes that are not centred.
func (b batch) withZeroPoints(codes tensor.Type, rows, length, block int) *ops.Tensor {
	centred := ops.Sub(ops.Cast(b.in(rows, length/block, block).As(codes), tensor.F32),
		b.in(rows, length/block, 1).As(codes))
	return ops.Reshape(ops.Mul(centred, b.in(rows, length/block, 1)).As(b.kind), rows, length)
}

// rotaryStep projects normed tokens to queries, keys and values, turns the first two, and writes the last two to
// caches.
func (b batch) rotaryStep(tokens, width, heads, keyHeads, size int) {
	x := ops.RMSNorm(b.in(tokens, width).As(tensor.F32), b.in(width), 1e-5).As(b.kind)
	all := ops.Reshape(b.linear(x, b.in((heads+2*keyHeads)*size, width)), tokens, -1, size)
	angles, places := b.in(tokens, 1, size).As(tensor.F32), b.in(1).As(tensor.I32)
	b.out(ops.Rope(ops.Slice(all, 1, 0, heads), angles)).As(b.kind)
	for _, rows := range []*ops.Tensor{
		ops.Rope(ops.Slice(all, 1, heads, heads+keyHeads), angles), ops.Slice(all, 1, heads+keyHeads, heads+2*keyHeads),
	} {
		cache := b.in(20, keyHeads, size)
		b.out(ops.UpdateSlice(cache, 0, places, rows)).Replacing(cache)
	}
}

func gemvGraphs() (graphs []*ops.Graph) {
	for _, kind := range []tensor.Type{tensor.F16, tensor.BF16} {
		b := newBatch("narrow_gemv", kind)
		b.IOType = kind
		b.out(b.linear(b.in(1, 4352), b.narrow(tensor.I4, kind, 40, 4352, 128)))
		b.out(b.linear(b.in(13, 1056), b.withZeroPoints(tensor.I4, 16, 1056, 32)))
		b.out(b.linear(b.in(3, 528), b.narrow(tensor.I8, kind, 20, 528, 32)))
		b.out(b.linear(b.in(2, 512), b.withZeroPoints(tensor.U8, 16, 512, 128)))
		b.out(b.linear(b.in(8, 1024), b.narrow(tensor.F4E2M1, tensor.F8E8M0, 24, 1024, 32)))
		b.out(b.linear(b.in(5, 768), b.narrow(tensor.F4E2M1, kind, 28, 768, 32)))
		graphs = append(graphs, b.Graph)
	}
	b := newBatch("decoding_layer", tensor.BF16)
	b.IOType = b.kind
	b.rotaryStep(2, 640, 2, 1, 32)
	x := ops.LayerNorm(b.in(3, 1032), b.in(1032), b.in(1032), 1e-5).As(b.kind)
	both := b.linear(x, b.in(48, 1032))
	b.out(ops.Mul(ops.Swish(ops.Slice(both, 1, 0, 24)), ops.Slice(both, 1, 24, 48)))
	return append(graphs, b.Graph)
}

func TestGEMVs(t *testing.T) { check(t, gemvGraphs()...) }

// schedules returns a graph's unit for each chip with matrix cores.
func schedules(t *testing.T, g *ops.Graph) (units []*build.Unit) {
	for _, arch := range append([]string{"gfx950", "sm_90"}, testkit.AMDChips...) {
		u, err := build.Schedule(g, arch, jit.HIP)
		require.NoError(t, err)
		for _, k := range u.Distinct() {
			require.NoError(t, k.Verify(u.Chip))
		}
		units = append(units, u)
	}
	return units
}

// launchesInPlace counts those that run when each output lies on the input that it replaces.
func launchesInPlace(u *build.Unit) (count int) {
	for _, l := range u.Plan().Launches {
		count += num.Bit(!l.Copy)
	}
	return count
}

func TestNarrowWeightsOfFewRowsNeedNoWorkspace(t *testing.T) {
	for _, g := range gemvGraphs()[:2] {
		for _, u := range schedules(t, g) {
			for _, k := range u.Kernels {
				assert.NotContains(t, k.Summary, "GEMM of", u.Arch)
			}
		}
	}
	b := newBatch("large", tensor.BF16)
	b.out(b.linear(b.in(16, 4096), b.narrow(tensor.I4, b.kind, 14336, 4096, 128)))
	for _, u := range schedules(t, b.Graph) {
		assert.Len(t, u.Kernels, 1, u.Arch)
		assert.Zero(t, u.Module.WorkspaceBytes(), u.Arch)
	}
}

func TestANormARotaryEmbeddingAndTheCachesJoinTheProjection(t *testing.T) {
	b := newBatch("step", tensor.BF16)
	b.rotaryStep(1, 4096, 32, 8, 128)
	for _, u := range schedules(t, b.Graph) {
		// The other launch checks the start of the updates.
		assert.Equal(t, 2, launchesInPlace(u), u.Arch)
	}
}

// With the identity as A, a GEMV gives back its weights, each of which must have been rounded once, to the nearest
// even.
func TestEveryCodeDequantisesExactly(t *testing.T) {
	const rows, columns, length = 8, 64, 512
	g, inputs, want := ops.NewGraph("exact"), arrays{}, map[string][]float64{}
	input := knownInputs(g, inputs)
	for _, kind := range []tensor.Type{tensor.F16, tensor.BF16} {
		for _, codeType := range []tensor.Type{tensor.I4, tensor.I8, tensor.U8} {
			least, most := codeType.Limits()
			identity, codes, scales := make([]float64, rows*length), make([]float64, columns*length), []float64{}
			var products [rows][]float64
			for column := range columns {
				scales = append(scales, kind.Round(float64(column-20)*0.0371))
				for row := range rows {
					code := least + float64((column*rows+row*3)%int(most-least+1))
					identity[row*length+row], codes[column*length+row] = 1, code
					products[row] = append(products[row], kind.Round(code*scales[column])+0)
				}
			}
			w := ops.Dequantize(input(codeType, codes, columns, length), input(kind, scales, columns, 1), length)
			name := fmt.Sprint(codeType, "_to_", kind)
			y := ops.MatMul(input(kind, identity, rows, length), ops.Transpose(w.As(kind), 1, 0))
			g.Output(name, y).As(tensor.F32)
			want[name] = slices.Concat(products[:]...)
		}
	}
	t.Parallel()
	inTurns(t, "exact", 7, func(t *testing.T, device string) {
		got, err := compile(t, g, device).Run(inputs)
		require.NoError(t, err)
		for name, values := range want {
			assert.InDeltaSlice(t, values, tensor.Values[float64](got[name]), 0, name)
		}
	})
}

func TestLoopCountsOfNarrowGEMVs(t *testing.T) {
	const weightsPerProduct = 256
	t.Parallel()
	for _, c := range []struct {
		chip        string
		kind, codes tensor.Type
		perWeight   float64 // vector instructions, at most
	}{
		{"gfx942", tensor.F16, tensor.I4, 3}, {"gfx942", tensor.BF16, tensor.I4, 5.3},
		{"gfx942", tensor.BF16, tensor.I8, 4.3}, {"gfx1201", tensor.F16, tensor.I4, 2.5},
	} {
		b := newBatch(fmt.Sprint(c.codes, "_gemv"), c.kind)
		b.out(b.linear(b.in(1, 16384), b.narrow(c.codes, c.kind, 14336, 16384, 128)))
		path := amdPath{chip: c.chip, graph: b.Graph}
		onOneOf(t, path.String(), []string{"hip", "llvm"}, 2, func(t *testing.T, backend string) {
			found := mainloops(t, path, jit.Backend(backend))
			require.Len(t, found, 1)
			lanes := float64(path.schedule(t, jit.HIP).Chip.WaveSize)
			assert.LessOrEqual(t, found[0].Vector*lanes/weightsPerProduct, c.perWeight)
			assert.Zero(t, found[0].LDS)
			if c.kind == tensor.F16 { // a packed product of floats may name a register that is still being loaded
				assert.GreaterOrEqual(t, found[0].LoadToWait, 0.5)
			}
		})
	}
}

func TestRandomDecodingGraphsAreScheduled(t *testing.T) {
	t.Parallel()
	for seed := range 12 {
		for _, u := range schedules(t, testkit.DecodingGraphs().Example(seed)) {
			require.NotEmpty(t, u.Source())
		}
	}
}

// On the third set of data, two logits lie a thousand apart, and are sums of terms that come to 700,000 in bfloat16.
func TestASoftmaxThatRoundingTipsIsNoMismatch(t *testing.T) {
	t.Parallel()
	const seed = 7031
	_, err := compile(t, testkit.DecodingGraphs().Example(seed), "host:gfx942").Verify(t.Context(), seed)
	require.ErrorIs(t, err, verify.ErrUnchecked)
}
