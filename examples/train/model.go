package main

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/train"
)

const (
	warmUpSteps          = 20
	weightDecay, epsilon = 0.01, 1e-5
)

// gpt is a decoder like GPT-2, whose embedding also gives the logits.
type gpt struct {
	layers, heads, context, batch int
	vocabulary, headSize          int
	rate                          float64
	kind                          tensor.Type // of the matrices and of what they multiply

	g       *ops.Graph
	weights []*ops.Tensor
}

// build makes a graph one step of training on a text of some length.
func (m *gpt) build(g *ops.Graph, textBytes int) (*train.Step, error) {
	m.g = g
	steps := train.Steps(g)
	windows := m.drawWindows(g.Input("text", tensor.U8, textBytes), steps)
	if err := g.Err(); err != nil {
		return nil, err
	}
	tokens, labels := ops.Slice(windows, 1, 0, m.context), ops.Slice(windows, 1, 1, m.context+1)
	loss := g.Output("loss", ops.CrossEntropy(m.logits(tokens), labels)).As(tensor.F32)

	warmth := ops.Min(ops.Div(ops.Add(ops.Cast(steps, tensor.F32), g.Scalar(1)), g.Scalar(warmUpSteps)), g.Scalar(1))
	optimizer := train.AdamW{Rate: ops.Mul(warmth, g.Scalar(m.rate)), WeightDecay: weightDecay}
	return train.Minimize(g, loss, optimizer, m.weights...)
}

// drawWindows takes a batch of the text's bytes, from places that follow from the number of the step.
func (m *gpt) drawWindows(text, steps *ops.Tensor) *ops.Tensor {
	integer := func(n int) *ops.Tensor { return m.g.Scalar(float64(n)).As(tensor.I64) }
	shares := ops.Uniform(integer(1), ops.Mul(steps, integer(m.batch)), m.batch, 1)
	places := m.g.Scalar(float64(text.Dims[0] - m.context)).As(tensor.F64)
	starts := m.g.Output("starts", ops.Cast(ops.Mul(shares, places), tensor.I32))
	offsets := make([]int, max(m.context+1, 0))
	for i := range offsets {
		offsets[i] = i
	}
	return ops.Gather(text, 0, ops.Add(starts, m.g.Const("offsets", tensor.From(tensor.I32, offsets))))
}

func (m *gpt) weight(name string, kind tensor.Type, dims ...int) *ops.Tensor {
	m.weights = append(m.weights, m.g.Input(name, kind, dims...))
	return m.weights[len(m.weights)-1]
}

func (m *gpt) logits(tokens *ops.Tensor) *ops.Tensor {
	width := m.heads * m.headSize
	embedding := m.weight("embedding", m.kind, m.vocabulary, width)
	x := ops.Add(ops.Gather(embedding, 0, tokens), m.weight("positions", tensor.F32, m.context, width))
	for layer := range m.layers {
		name := fmt.Sprint("block", layer, ".")
		x = ops.Add(x, m.attend(name, m.norm(name+"norm1", x)))
		inner := ops.GELU(m.linear(name+"up", m.norm(name+"norm2", x), 4*width)).As(m.kind)
		x = ops.Add(x, m.linear(name+"down", inner, width))
	}
	return ops.MatMul(m.norm("norm", x), ops.Transpose(embedding, 1, 0)).As(m.kind)
}

func (m *gpt) norm(name string, x *ops.Tensor) *ops.Tensor {
	scale, bias := m.weight(name+".scale", tensor.F32, x.Dims[2]), m.weight(name+".bias", tensor.F32, x.Dims[2])
	return ops.LayerNorm(x, scale, bias, epsilon).As(m.kind)
}

func (m *gpt) linear(name string, x *ops.Tensor, outputs int) *ops.Tensor {
	product := ops.MatMul(x, m.weight(name+".weight", m.kind, x.Dims[2], outputs))
	return ops.Add(product, m.weight(name+".bias", tensor.F32, outputs)).As(m.kind)
}

func (m *gpt) attend(name string, x *ops.Tensor) *ops.Tensor {
	projected := m.linear(name+"qkv", x, 3*x.Dims[2])
	heads := ops.Transpose(ops.Reshape(projected, m.batch, m.context, -1, m.headSize), 0, 2, 1, 3)
	part := func(i int) *ops.Tensor { return ops.Slice(heads, 1, i*m.heads, (i+1)*m.heads) }
	mixed := ops.Attention(part(0), part(1), part(2), ops.AttentionParams{Causal: true}).As(m.kind)
	return m.linear(name+"out", ops.Reshape(ops.Transpose(mixed, 0, 2, 1, 3), x.Dims...), x.Dims[2])
}

// initialWeights starts as GPT-2 does: scales at 1, biases at 0, and the rest small and random.
type initialWeights map[string]*ops.Tensor

func newInitialWeights(weights []*ops.Tensor) initialWeights {
	byName := initialWeights{}
	for _, w := range weights {
		byName[w.Name] = w
	}
	return byName
}

func (w initialWeights) Has(name string) bool { return w[name] != nil }

func (w initialWeights) Read(name string) (*tensor.Array, error) {
	const spread = 0.02
	a := tensor.NewArray(w[name].Type, w[name].Dims...)
	random := rand.New(rand.NewPCG(0, uint64(crc32.ChecksumIEEE([]byte(name)))))
	for i := range a.Len() {
		switch {
		case strings.HasSuffix(name, ".scale"):
			a.Set(i, 1)
		case !strings.HasSuffix(name, ".bias"):
			a.Set(i, spread*random.NormFloat64())
		}
	}
	return a, nil
}
