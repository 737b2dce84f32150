package test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/test/testkit"
)

func TestOnlyTheRowsThatAreReadAreComputed(t *testing.T) {
	t.Parallel()
	const sequences, tokens, width = 3, 40, 24
	block := func(b batch, x *ops.Tensor) *ops.Tensor {
		x = ops.Add(x, b.linear(x, b.in(width, width)))
		return ops.Add(x, b.linear(ops.ReLU(ops.RMSNorm(x, b.in(width), 1e-5)), b.in(width, width)))
	}
	for name, c := range map[string]struct {
		add  func(b batch)
		rows int // of the largest product
	}{
		"the class token": {func(b batch) {
			b.out(ops.Slice(block(b, b.in(sequences, tokens, width)), 1, 0, 1))
		}, sequences},
		"the last of flattened tokens": {func(b batch) {
			x := ops.Reshape(block(b, b.in(sequences*tokens, width)), sequences, tokens, width)
			b.out(ops.Slice(x, 1, tokens-1, tokens))
		}, sequences},
		"the last of any number": {func(b batch) {
			length := b.Dim("length", 1, tokens)
			b.out(ops.Slice(block(b, b.in(sequences, length, width)), 1, dim.Difference(length, 1), length))
		}, sequences},
		"some in the middle": {func(b batch) {
			b.out(ops.Slice(block(b, b.in(sequences, tokens, width)), 1, 7, 12))
		}, 5 * sequences},
		"two slices": {func(b batch) {
			x := block(b, b.in(sequences, tokens, width))
			b.out(ops.Add(ops.Slice(x, 1, 0, 1), ops.Slice(x, 1, 5, 6)))
		}, sequences * tokens},
		"a softmax over the tokens": {func(b batch) {
			x := ops.Softmax(ops.Transpose(block(b, b.in(sequences, tokens, width)), 0, 2, 1))
			b.out(ops.Slice(ops.Slice(x, 2, 3, 4), 0, 1, 2))
		}, tokens},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBatch(name, tensor.F16)
			c.add(b)
			for _, u := range schedules(t, b.Graph) {
				products := 0
				for _, f := range u.Module.Funcs {
					for _, n := range f.Nodes {
						if n.Op == ir.OpContract {
							products = max(products, n.Elements().Most())
						}
					}
				}
				assert.Equal(t, c.rows*width, products, u.Arch)
			}
			onEachDevice(t, func(t *testing.T, device string) { checkOn(t, b.Graph, device) })
		})
	}
}

// sliceOutputs keeps a few positions along one axis of each output.
func sliceOutputs(g *ops.Graph, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	for _, t := range slices.Clone(g.Tensors) {
		isOutput := !t.Virtual && slices.ContainsFunc(g.Nodes, func(n *ops.Node) bool {
			return slices.Contains(n.Outputs(), t)
		})
		if !isOutput || t.Replaces != nil || t.Ragged != nil || len(t.Dims) == 0 || slices.Min(t.Dims) < 1 {
			continue
		}
		axis := random.IntN(len(t.Dims))
		start := random.IntN(t.Dims[axis])
		count := 1 + random.IntN(num.CeilDiv(t.Dims[axis]-start, 2))
		t.Virtual = true
		g.Output(t.Name+"_slice", ops.Slice(t, axis, start, start+count)).As(t.Type)
	}
}

func TestSlicesOfRandomGraphsMatchTheReference(t *testing.T) {
	t.Parallel()
	const graphs = 4
	for i := range graphs {
		seed := int(testkit.Seed()%(1<<20)) + i
		g := testkit.Graphs().Example(seed)
		sliceOutputs(g, seed)
		require.NoError(t, fault(soak(t, g, seed)), "seed %d: %v", seed, g)
	}
}
