package onnx

import (
	"cmp"
	"math"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var attentions = map[string]operator{"Attention": {23, attention}, "RotaryEmbedding": {23, rotary}}

// heads gives an input the dims batch, heads, length and head size.
func (n *node) heads(input int, count string) *compose.Value {
	x := n.in(input).NeedRank(3, 4)
	n.ignore(count)
	if x.Rank() == 4 {
		return x
	}
	return x.Split(2, n.count(count), x.Static(2)/n.count(count)).Shift(2, 1)
}

// unheaded undoes heads, if the first input needed it.
func (n *node) unheaded(y *compose.Value) *compose.Value {
	y = y.Result(n.in(0).Kind)
	if n.in(0).Rank() == 4 {
		return y
	}
	return y.Shift(1, 2).Merge(2, 4)
}

func attention(n *node) *compose.Value {
	q, k, v, past := n.heads(0, "q_num_heads"), n.heads(1, "kv_num_heads"), n.heads(2, "kv_num_heads"), 0
	if n.optional(4) != nil {
		k, v, past = compose.Concat(2, n.in(4).NeedRank(4, 4), k), compose.Concat(2, n.in(5).NeedRank(4, 4), v),
			n.in(4).Dims[2]
	}
	n.set(1, k)
	n.set(2, v)
	n.ignore("softmax_precision")
	scale := n.real("scale", 1/math.Sqrt(float64(q.Static(3))))
	limit := n.real("softcap", 0)
	shown := n.integer("qk_matmul_output_mode", 0)
	compose.Need(shown >= 0 && shown <= 3, "its qk_matmul_output_mode must be from 0 to 3")
	keys, causal := k.Dims[2], n.flag("is_causal")
	fused := limit <= 0 && !n.wants(3)
	lengths := n.optional(6)
	staticCache := lengths != nil && n.optional(4) == nil // whose last live keys are those of the queries
	aligned := fused && causal && !staticCache && (past == 0 || past == dim.Difference(keys, q.Dims[2]))

	var bias *compose.Value
	hide := func(hidden *compose.Value) { bias = cmp.Or(bias, q.Operand(0)).Unless(hidden, -compose.Infinity) }
	if mask := n.optional(3); mask != nil {
		origin, dims := make([]int, mask.NeedRank(1, 4).Rank()), compose.With(mask.Dims, mask.Rank()-1, keys)
		if mask.Dims[mask.Rank()-1] == 1 { // it broadcasts, where any other that is too short hides the remaining keys
			dims = mask.Dims
		}
		if mask.Kind == compose.Bool {
			hide(mask.Window(origin, dims, 0).Not())
		} else {
			bias = mask.Float().Window(origin, dims, -compose.Infinity)
		}
	}
	if causal && !aligned {
		offset := n.SizeScalar(tensor.I32, past)
		if staticCache {
			offset = lengths.Cast(tensor.I32).Beside(q, 0).Sub(q.Dims[2])
		}
		hide(n.Iota(keys, 0).More(n.Iota(q.Dims[2], 1).Add(offset)))
	}
	if lengths != nil {
		hide(n.Iota(keys, 0).Less(lengths.Cast(tensor.I32).Beside(q, 0)).Not())
	}
	if fused {
		op := &ops.AttentionOp{Q: q.Tensor(), K: k.Tensor(), V: v.Tensor()}
		op.ScaleValue, op.Causal, op.CausalBottomRight = new(float32(scale)), aligned && past == 0, aligned && past > 0
		if bias != nil {
			op.Bias = bias.Tensor()
		}
		return n.unheaded(n.Shaped(ops.Apply(op).O))
	}

	shared := q.Static(1) / max(k.Static(1), 1)
	scores := q.Times(k.Repeat(1, shared).Shift(3, 2)).Mul(scale)
	capped := scores
	if limit > 0 {
		capped = scores.Div(limit).Do(ops.ModeTanh).Mul(limit)
	}
	steps := []*compose.Value{scores, capped, capped, capped.Softmax(3)}
	if bias != nil {
		steps[2] = capped.Add(bias)
		steps[3] = steps[2].Softmax(3).Unless(bias.Insert(0).Maximum(bias.Rank()).Drop(0).Equal(-compose.Infinity), 0)
	}
	y := n.unheaded(steps[3].Times(v.Repeat(1, shared)))
	n.set(3, steps[shown].To(q.Kind))
	return y
}

func rotary(n *node) *compose.Value {
	x := n.heads(0, "num_heads")
	length := cmp.Or(n.integer("rotary_embedding_dim", 0), x.Static(3))
	compose.Need(length > 0 && length <= x.Dims[3] && length%2 == 0, "it cannot turn %d elements of a head of %d",
		length, x.Dims[3])
	angles := func(cache *compose.Value) *compose.Value {
		if n.optional(3) != nil {
			cache = cache.NeedRank(2, 2).Gather(0, n.checked(n.in(3), cache.Dims[0]))
		}
		return cache.NeedRank(3, 3).Insert(1)
	}
	return n.unheaded(rotated(x, angles(n.in(1)), angles(n.in(2)), length, n.flag("interleaved")))
}

// rotated turns the pairs among the first so many elements of each head.
func rotated(x, cos, sin *compose.Value, length int, interleaved bool) *compose.Value {
	half := length / 2
	a, b, pairs := x.Slice(3, 0, half, 1), x.Slice(3, half, half, 1), 3
	if interleaved {
		a, b, pairs = x.Slice(3, 0, half, 2), x.Slice(3, 1, half, 2), 4
	}
	first, second := a.Mul(cos).Sub(b.Mul(sin)).Result(x.Kind), a.Mul(sin).Add(b.Mul(cos)).Result(x.Kind)
	return compose.Concat(3, compose.Stack(pairs, first, second).Merge(3, 5), x.Slice(3, length, x.Dims[3]-length, 1))
}
