package main

import (
	"fmt"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

const (
	pageSize = 64 // tokens
	// scaleBlock is how many 4-bit weights share a scale.
	scaleBlock = 32
)

// model builds the graphs of a decoder. Their inputs have the names of the session's tensors.
type model struct {
	*config
	weights weights
	kind    tensor.Type // of the weights and the cache
	fourBit bool
	pages   int
	topK    int
	// chunkTokens is the most of a prompt that one run takes.
	chunkTokens int
}

// promptGraph adds some tokens of one sequence to the cache, and draws the token that follows them.
func (m *model) promptGraph() *ops.Graph {
	g := ops.NewGraph("prompt")
	tokens := g.Input("prompt", tensor.I32, 1, g.Dim("length", 1, m.chunkTokens))
	p := m.newPass(g, tokens, g.Input("prompt_start", tensor.I32, 1, 1),
		g.Input("prompt_pages", tensor.I32, 1, m.pages))
	g.Output("first_token", p.sample(p.run()))
	return g
}

// stepGraph takes a token of each sequence, and replaces it by the next. It needs nothing from the host.
func (m *model) stepGraph(batch int) *ops.Graph {
	g := ops.NewGraph("step")
	tokens, positions := g.Input("tokens", tensor.I32, batch, 1), g.Input("positions", tensor.I32, batch, 1)
	p := m.newPass(g, tokens, positions, g.Input("pages", tensor.I32, batch, m.pages))
	g.Output("next_tokens", p.sample(p.run())).Replacing(tokens)
	g.Output("next_positions", ops.Add(positions, p.integer(1))).Replacing(positions)
	return g
}

// pass is one run of the decoder over some new tokens, as many for each sequence.
type pass struct {
	*model
	g             *ops.Graph
	batch, length int

	tokens, pageTable *ops.Tensor
	slots             *ops.Tensor // where in the cache each token goes
	lengths           *ops.Tensor // of the sequences, with the new tokens
	angles            *ops.Tensor
}

func (m *model) newPass(g *ops.Graph, tokens, starts, pageTable *ops.Tensor) *pass {
	p := &pass{model: m, g: g, batch: tokens.Dims[0], length: tokens.Dims[1], tokens: tokens, pageTable: pageTable}
	positions := ops.Add(starts, ops.Index(tokens, 1))
	p.lengths = ops.Reshape(ops.Add(starts, g.DimValue(p.length)), p.batch)

	entries := ops.Div(positions, p.integer(pageSize))
	rowStarts := ops.Mul(ops.Index(tokens, 0), p.integer(m.pages))
	pages := ops.Gather(ops.Reshape(pageTable, -1), 0, ops.Add(rowStarts, entries))
	p.slots = ops.Add(positions, ops.Mul(ops.Sub(pages, entries), p.integer(pageSize)))

	frequencies := g.Const("frequencies", tensor.From(tensor.F32, m.frequencies()))
	p.angles = ops.Mul(ops.Reshape(ops.Cast(positions, tensor.F32), p.batch, p.length, 1, 1), frequencies)
	return p
}

func (p *pass) integer(n int) *ops.Tensor { return p.g.Scalar(float64(n)).As(tensor.I32) }

// run returns the logits of each sequence's last token. The residual stream is a matrix of floats, a row for each
// token.
func (p *pass) run() *ops.Tensor {
	embedding := p.g.Input(embeddingName, p.kind, p.Vocabulary, p.Width)
	x := ops.Gather(embedding, 0, ops.CheckIndex(ops.Reshape(p.tokens, dim.Product(p.batch, p.length)), p.Vocabulary))
	for layer := range p.Layers {
		name := fmt.Sprintf("model.layers.%d.", layer)
		x = ops.Add(x, p.attend(layer, name+"self_attn.", p.norm(name+"input_layernorm", x)))
		x = ops.Add(x, p.feedForward(name+"mlp.", p.norm(name+"post_attention_layernorm", x)))
	}
	last := ops.Slice(ops.Reshape(x, p.batch, p.length, p.Width), 1, dim.Difference(p.length, 1), p.length)
	x = p.norm("model.norm", ops.Reshape(last, p.batch, p.Width))
	if p.TiedHead && !p.fourBit {
		return ops.MatMul(x, ops.Transpose(embedding, 1, 0))
	}
	return p.project("lm_head", x, p.Vocabulary)
}

func (p *pass) norm(name string, x *ops.Tensor) *ops.Tensor {
	return ops.RMSNorm(x, p.g.Input(name+".weight", p.kind, x.Dims[len(x.Dims)-1]), p.Epsilon).As(p.kind)
}

// project is a linear layer, whose weights have a row for each output.
func (p *pass) project(name string, x *ops.Tensor, outputs int) *ops.Tensor {
	var w *ops.Tensor
	if inputs := x.Dims[1]; p.fourBit {
		scales := p.g.Input(name+scalesSuffix, p.kind, outputs, (inputs+scaleBlock-1)/scaleBlock)
		w = ops.Dequantize(p.g.Input(name+codesSuffix, tensor.I4, outputs, inputs), scales, scaleBlock).As(p.kind)
	} else {
		w = p.g.Input(name+".weight", p.kind, outputs, inputs)
	}
	y := ops.MatMul(x, ops.Transpose(w, 1, 0))
	if p.weights.Has(name + ".bias") {
		return ops.Add(y, p.g.Input(name+".bias", p.kind, outputs))
	}
	return y
}

func (p *pass) feedForward(name string, x *ops.Tensor) *ops.Tensor {
	gate, up := p.project(name+"gate_proj", x, p.InnerWidth), p.project(name+"up_proj", x, p.InnerWidth)
	return p.project(name+"down_proj", ops.Mul(ops.Swish(gate), up).As(p.kind), p.Width)
}

func (p *pass) attend(layer int, name string, x *ops.Tensor) *ops.Tensor {
	keysFrom, valuesFrom, allHeads := p.Heads, p.Heads+p.KeyHeads, p.Heads+2*p.KeyHeads
	heads := ops.Reshape(p.project(name+mergedProjection, x, allHeads*p.HeadSize), p.batch, p.length, allHeads,
		p.HeadSize)
	q, k := ops.Slice(heads, 2, 0, keysFrom), ops.Slice(heads, 2, keysFrom, valuesFrom)
	if p.Architecture == "qwen3" {
		q, k = p.norm(name+"q_norm", q), p.norm(name+"k_norm", k)
	}
	keysName, valuesName := cacheNames(layer)
	op := &ops.AttentionOp{
		Q:      ops.Transpose(ops.Rope(q, p.angles).As(p.kind), 0, 2, 1, 3),
		K:      p.remember(keysName, ops.Rope(k, p.angles)),
		V:      p.remember(valuesName, ops.Slice(heads, 2, valuesFrom, allHeads)),
		PagesK: p.pageTable, PagesV: p.pageTable, LengthsKV: p.lengths,
	}
	op.CausalBottomRight = p.length != 1
	mixed := ops.Transpose(ops.Apply(op).O.As(p.kind), 0, 2, 1, 3)
	return p.project(name+"o_proj", ops.Reshape(mixed, x.Dims[0], p.Heads*p.HeadSize), p.Width)
}

func cacheNames(layer int) (keys, values string) {
	return fmt.Sprint("keys.", layer), fmt.Sprint("values.", layer)
}

// cacheDims are those of one layer's keys or values: a slot for each token.
func (m *model) cacheDims() []int { return []int{m.pages * pageSize, m.KeyHeads, m.HeadSize} }

// remember writes the new tokens' keys or values to their slots, in place, and returns the cache as pages.
func (p *pass) remember(name string, rows *ops.Tensor) *ops.Tensor {
	cache := p.g.Input(name, p.kind, p.cacheDims()...)
	next := p.g.Output("next_"+name, ops.Scatter(cache, 0, p.slots, rows)).Replacing(cache)
	return ops.Transpose(ops.Reshape(next, p.pages, pageSize, p.KeyHeads, p.HeadSize), 0, 2, 1, 3)
}

// sample draws a token for each sequence, and counts the random numbers that it has used.
func (p *pass) sample(logits *ops.Tensor) *ops.Tensor {
	draws := p.g.Input("draws", tensor.I64, 1)
	p.g.Output("next_draws", ops.Add(draws, p.integer(p.batch))).Replacing(draws)
	return ops.Sample(p.g.Output("logits", logits).As(tensor.F32), ops.SampleParams{
		Temperature: p.g.Input("temperature", tensor.F32, 1), TopK: min(p.topK, p.Vocabulary),
		TopP: p.g.Input("top_p", tensor.F32, 1), Seed: p.g.Input("seed", tensor.I64, 1), Offset: draws,
	})
}
