package test

import (
	"fmt"
	"math"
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
)

func narrowGraphs() []*ops.Graph {
	b := newBatch("block_scales", tensor.BF16)
	for i, kind := range append(slices.Clone(testkit.RareTypes[:8]), tensor.I8) {
		scaleType := []tensor.Type{tensor.F8E8M0, tensor.F8E4M3, tensor.F32}[i%3]
		y, scale := ops.Quantize(b.in(5, []int{96, 37}[i%2]), 32, kind, scaleType)
		b.out(ops.Dequantize(b.out(y), b.out(scale), 32))
	}
	b.out(ops.MatMul(b.in(24, 192),
		ops.Dequantize(b.in(192, 40).As(tensor.F4E2M1).Ordered(1, 0), b.in(6, 40).As(tensor.F8E8M0), 32, 1)))
	b.out(ops.MatMul(ops.Dequantize(b.in(33, 70).As(tensor.F8E4M3), b.in(3, 5), 16, 16),
		ops.Dequantize(b.in(70, 9).As(tensor.F6E3M2), b.in(1, 9), 128, 1)))

	products := newBatch("byte_products", tensor.F32)
	for i, pair := range [][2]tensor.Type{
		{tensor.F8E4M3, tensor.F8E4M3}, {tensor.F8E5M2, tensor.F8E4M3}, {tensor.F8E4M3FNUZ, tensor.F8E5M2FNUZ},
		{tensor.F8E4M3FNUZ, tensor.F8E4M3FNUZ},
		{tensor.I8, tensor.I8}, {tensor.U8, tensor.I8}, {tensor.I4, tensor.I8},
	} {
		products.out(ops.MatMul(products.in(40, 144).As(pair[0]), products.in(144, 48).As(pair[1]).Ordered(1-i%2, i%2)))
	}
	products.IOType = tensor.F32
	return []*ops.Graph{b.Graph, products.Graph}
}

func TestNarrowTypes(t *testing.T) { check(t, narrowGraphs()...) }

// Each code, each tie between neighbours and what lies just beside it converts as package tensor says.
func TestEveryCodeConverts(t *testing.T) {
	g, inputs, want := ops.NewGraph("codes"), arrays{}, arrays{}
	convert := func(a *tensor.Array, to tensor.Type) {
		name := fmt.Sprint(a.Type, "_", to)
		inputs[name], want[name+"_out"] = a, tensor.From(to, tensor.Values[float64](a))
		g.Output(name+"_out", ops.Cast(g.Input(name, a.Type, a.Dims...), to))
	}
	for _, kind := range testkit.RareTypes[:9] {
		codes := tensor.From(tensor.U8, num.Range(0, 1<<kind.Bits()))
		codes.Type = kind
		convert(codes, tensor.F32)
		values := slices.DeleteFunc(slices.Sorted(slices.Values(tensor.Values[float64](codes))), math.IsNaN)
		for i := range len(values) - 1 {
			tie := (values[i] + values[i+1]) / 2
			values = append(values, tie, tie*(1+0x1p-22), tie*(1-0x1p-22))
		}
		convert(tensor.From(tensor.F32, append(values, math.NaN(), math.Inf(1), -1e30, 1e-42)), kind)
	}
	inTurns(t, "codes", 5, func(t *testing.T, device string) {
		got, err := compile(t, g, device).Run(inputs)
		require.NoError(t, err)
		for name, a := range want {
			assert.Equal(t, fmt.Sprint(tensor.Values[float64](a)), fmt.Sprint(tensor.Values[float64](got[name])), name)
		}
	})
}

func TestByteProductsUseTheChipsOwnInstructions(t *testing.T) {
	for _, c := range []struct {
		arch string
		kind tensor.Type
		want string
	}{
		{"gfx90a", tensor.I8, "mfma_i32_16x16x16i8"}, {"gfx942", tensor.I8, "mfma_i32_16x16x32_i8"},
		{"gfx1100", tensor.I8, "wmma_i32_16x16x16_iu8"},
		{"gfx942", tensor.F8E4M3FNUZ, "mfma_f32_16x16x32_fp8_fp8"}, {"gfx942", tensor.F8E4M3, "mfma_f32_16x16x16bf16"},
		{"gfx1201", tensor.F8E4M3, "wmma_f32_16x16x16_fp8_fp8"},
		{"gfx1201", tensor.F8E4M3FNUZ, "wmma_f32_16x16x16_bf16"},
		{"sm_90", tensor.F8E5M2, "f32.e5m2.e5m2"}, {"sm_80", tensor.I8, "s32.s8.s8"},
	} {
		b := newBatch("product", c.kind)
		b.out(ops.MatMul(b.in(64, 64), b.in(64, 64))).As(tensor.F32)
		b.Nodes[0].ComputeType = tensor.F32
		u, err := build.Schedule(b.Graph, c.arch, jit.HIP)
		require.NoError(t, err)
		assert.Contains(t, u.Source(), c.want, "%v on %s", c.kind, c.arch)
	}
}
