package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/ir/kernel"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// Each graph gives four workgroups several tiles, some of them cut short.
func TestWarpSpecializedAttention(t *testing.T) {
	t.Parallel()
	attend := func(name string, heads, queries, keys, size int, change func(b batch, op *ops.AttentionOp)) *ops.Graph {
		b := newBatch(name, tensor.BF16)
		op := &ops.AttentionOp{Q: b.in(2, heads, queries, size), K: b.in(2, 2, keys, size), V: b.in(2, 2, keys, size)}
		change(b, op)
		b.out(ops.Apply(op).O)
		if op.Stats != nil {
			b.out(op.Stats).As(tensor.F32)
		}
		return b.Graph
	}
	graphs := []*ops.Graph{
		attend("full", 2, 200, 1030, 128, func(_ batch, op *ops.AttentionOp) { op.Stats = &ops.Tensor{} }),
		attend("an odd number of causal tiles", 2, 600, 1100, 128, func(_ batch, op *ops.AttentionOp) {
			op.Causal = true
		}),
		attend("tiles that see no key", 2, 1400, 1030, 128, func(_ batch, op *ops.AttentionOp) {
			op.CausalBottomRight = true
		}),
		attend("grouped heads in a window", 4, 250, 1700, 80, func(_ batch, op *ops.AttentionOp) {
			op.Left, op.Right = new(100), new(300)
		}),
		attend("three heads in a group", 6, 170, 1024, 128, func(batch, *ops.AttentionOp) {}),
		attend("a bias on wide heads", 2, 130, 700, 192, func(b batch, op *ops.AttentionOp) {
			op.Bias = b.in(1, 1, 130, 700)
		}),
	}
	for i, g := range graphs {
		if testkit.Turn("", i, len(graphs)) {
			t.Run(g.Name, func(t *testing.T) {
				t.Parallel()
				require.NoError(t, verifyUnit(t, g, onFourUnits(t, g, tunable.DefaultName)))
			})
		}
	}
}

func TestPersistentWorkgroupsTakeEveryMaskedTileOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, tiles          string
		heads, length, units int
		isRange, inPairs     bool
	}{
		{name: "a snake over an odd number of rounds", tiles: "128 x 128", heads: 3, length: 620, units: 6},
		{name: "a snake of narrow steps", tiles: "128 x 64", heads: 5, length: 140, units: 4},
		{name: "a snake at run-time lengths", tiles: "128 x", heads: 3, length: 600, units: 4, isRange: true},
		{name: "pairs", tiles: "128 x 128", heads: 4, length: 500, units: 4, inPairs: true},
		{name: "pairs and a middle tile", tiles: "128 x 128", heads: 4, length: 620, units: 4, inPairs: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			b, length := newBatch(c.name, tensor.F16), c.length
			if c.isRange {
				length = b.Dim("length", c.length/2, c.length)
			}
			in := func() *ops.Tensor { return b.in(1, c.heads, length, 128) }
			b.out(ops.Attention(in(), in(), in(), ops.AttentionParams{Causal: true}))
			u := onFewUnits(t, b.Graph, "sm_90", c.units)
			require.Contains(t, u.Source(), "cooperative")
			assert.Contains(t, u.Source(), "tiles of "+c.tiles)
			assert.Equal(t, c.inPairs, strings.Contains(u.Source(), "const int pair"))
			require.NoError(t, verifyUnit(t, b.Graph, u))
		})
	}
}

func TestAttentionsResultsLeaveInWholeVectors(t *testing.T) {
	t.Parallel()
	const halves = 8
	for _, g := range []*ops.Graph{
		attentionOfSize(tensor.BF16, 8, 2048, 128, true, false),
		attentionOfSize(tensor.BF16, 8, 2048, 256, true, false),
		attentionOfSize(tensor.BF16, 8, 512, 64, false, true),
	} {
		u, err := build.Schedule(g, "sm_90", jit.HIP)
		require.NoError(t, err)
		stores := 0
		for _, k := range u.Kernels {
			for _, store := range kernel.Statements[*kernel.Copy](k) {
				if m := store.Dst.Mem; m.Space == kernel.Global && m.Type == tensor.BF16 {
					assert.Equal(t, halves, store.Width, "%s of %s", m.Name, g.Name)
					stores++
				}
			}
		}
		assert.Positive(t, stores)
	}
}

func TestAResultTooWideForItsStagingAreaLeavesInHalves(t *testing.T) {
	t.Parallel()
	b := newBatch("wide", tensor.BF16)
	b.out(ops.Attention(b.in(1, 2, 300, 256), b.in(1, 1, 170, 256), b.in(1, 1, 170, 256), ops.AttentionParams{}))
	u := onFewUnits(t, b.Graph, "sm_90", 2)
	require.Contains(t, u.Source(), "part < 2")
	require.NoError(t, verifyUnit(t, b.Graph, u))
}
