package selftest

import (
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Family is a small graph that reaches one kind of kernel, or one of a chip's instructions.
type Family struct {
	Name  string
	build func(g *ops.Graph)
}

// Graph builds the family's graph.
func (f Family) Graph() *ops.Graph {
	g := ops.NewGraph(f.Name)
	f.build(g)
	return g
}

// Families has sizes that are no multiples of a tile, so that every kernel meets its edges.
var Families = []Family{
	{"map", func(g *ops.Graph) {
		x, bias := g.Input("x", tensor.F16, 67, 520), g.Input("bias", tensor.F32, 1, 520)
		g.Output("y", ops.GELU(ops.Add(x, bias)))
	}},
	{"transpose", func(g *ops.Graph) {
		g.Output("y", ops.Tanh(g.Input("x", tensor.BF16, 2, 72, 18, 20))).ChannelsLast()
	}},
	{"row reduction", func(g *ops.Graph) {
		scale, bias := g.Input("scale", tensor.F32, 1, 776), g.Input("bias", tensor.F32, 1, 776)
		g.Output("y", ops.Softmax(ops.LayerNorm(g.Input("x", tensor.F16, 37, 776), scale, bias, 1e-5)))
	}},
	{"column reduction", func(g *ops.Graph) { g.Output("y", ops.Sum(g.Input("x", tensor.F32, 3000, 72), 0)) }},
	{"stencil", func(g *ops.Graph) {
		x, w := g.Input("x", tensor.F16, 2, 32, 19, 21), g.Input("w", tensor.F16, 32, 1, 3, 3)
		g.Output("y", ops.Conv(x.ChannelsLast(), w, ops.Padded(1, 1)))
	}},
	{"matmul f16", matMul(tensor.F16, tensor.F16, 136, 200, 152)},
	{"matmul bf16", matMul(tensor.BF16, tensor.BF16, 136, 200, 152)},
	{"matmul f32", matMul(tensor.F32, tensor.F32, 70, 100, 68)},
	{"matmul f64", matMul(tensor.F64, tensor.F64, 35, 50, 34)},
	{"matmul i8", matMul(tensor.I8, tensor.I32, 72, 208, 80)},
	{"matmul fp8", matMul(tensor.F8E4M3, tensor.F32, 72, 208, 80)},
	{"matmul fp8 fnuz", matMul(tensor.F8E4M3FNUZ, tensor.F32, 72, 208, 80)},
	{"split matmul", matMul(tensor.F16, tensor.F32, 8, 4104, 40)},
	{"convolution", func(g *ops.Graph) {
		x, w := g.Input("x", tensor.F16, 2, 24, 13, 11), g.Input("w", tensor.F16, 40, 24, 3, 3)
		g.Output("y", ops.ReLU(ops.Conv(x.ChannelsLast(), w.ChannelsLast(), ops.Padded(1, 1))))
	}},
	{"grouped matmul", func(g *ops.Graph) {
		op := ops.Apply(&ops.GroupedMatMulOp{
			Token: g.Input("x", tensor.F16, 1, 50, 40), Weight: g.Input("w", tensor.F16, 3, 40, 24),
			Offsets: g.Input("offsets", tensor.I32, 3, 1, 1), Mode: ops.RouteScatter, TopK: 2,
			TokenIndex: g.Input("tokens", tensor.I32, 1, 50, 1), TokenKs: g.Input("ks", tensor.I32, 1, 50, 1),
		})
		g.Output("y", op.Output)
	}},
	{"delta rule", func(g *ops.Graph) {
		in := func(name string, dims ...int) *ops.Tensor { return g.Input(name, tensor.BF16, dims...) }
		o, state := ops.DeltaRule(in("q", 70, 1, 24), in("k", 70, 1, 24), in("v", 70, 2, 20), in("gate", 70, 2),
			in("beta", 70, 2), g.Input("offsets", tensor.I32, 2), nil)
		g.Output("o", o)
		g.Output("state", state)
	}},
	{"attention", attention(1, 4, 2, 150, 64)},
	{"attention gradient", func(g *ops.Graph) {
		in := func(name string) *ops.Tensor { return g.Input(name, tensor.BF16, 2, 1, 70, 32) }
		op := ops.Apply(&ops.AttentionBackwardOp{
			Q: in("q"), K: in("k"), V: in("v"), O: in("o"), DO: in("do"),
			Stats: g.Input("stats", tensor.F32, 2, 1, 70, 1),
			Bias:  g.Input("bias", tensor.BF16, 1, 1, 70, 70), DBias: &ops.Tensor{},
		})
		for name, gradient := range map[string]*ops.Tensor{"dq": op.DQ, "dk": op.DK, "dv": op.DV, "dbias": op.DBias} {
			g.Output(name, gradient)
		}
	}},
}

func matMul(operand, result tensor.Type, m, k, n int) func(g *ops.Graph) {
	return func(g *ops.Graph) {
		switch result {
		case tensor.I32, tensor.F64:
			g.ComputeType = result
		default:
		}
		g.Output("c", ops.MatMul(g.Input("a", operand, m, k), g.Input("b", operand, k, n).Ordered(1, 0))).As(result)
	}
}

func attention(batch, heads, keyHeads, length, size int) func(g *ops.Graph) {
	return func(g *ops.Graph) {
		in := func(name string, heads int) *ops.Tensor { return g.Input(name, tensor.F16, batch, heads, length, size) }
		g.Output("o",
			ops.Attention(in("q", heads), in("k", keyHeads), in("v", keyHeads), ops.AttentionParams{Causal: true}))
	}
}
