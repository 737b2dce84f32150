package onnx

import (
	"cmp"
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var attentions = map[string]operator{"Attention": {23, attention}, "RotaryEmbedding": {23, rotary}}

// heads gives an input the dims batch, heads, length and head size.
func (n *node) heads(input int, count string) *value {
	x := n.in(input).needRank(3, 4)
	n.ignore(count)
	if x.rank() == 4 {
		return x
	}
	return x.split(2, n.count(count), x.static(2)/n.count(count)).shift(2, 1)
}

// unheaded undoes heads, if the first input needed it.
func (n *node) unheaded(y *value) *value {
	y = y.result(n.in(0).kind)
	if n.in(0).rank() == 4 {
		return y
	}
	return y.shift(1, 2).merge(2, 4)
}

func attention(n *node) *value {
	q, k, v, past := n.heads(0, "q_num_heads"), n.heads(1, "kv_num_heads"), n.heads(2, "kv_num_heads"), 0
	if n.optional(4) != nil {
		k, v, past = concat(2, n.in(4).needRank(4, 4), k), concat(2, n.in(5).needRank(4, 4), v), n.in(4).dims[2]
	}
	n.set(1, k)
	n.set(2, v)
	n.ignore("softmax_precision")
	scale := n.real("scale", 1/math.Sqrt(float64(q.static(3))))
	limit := n.real("softcap", 0)
	shown := n.integer("qk_matmul_output_mode", 0)
	need(shown >= 0 && shown <= 3, "its qk_matmul_output_mode must be from 0 to 3")
	keys, causal := k.dims[2], n.flag("is_causal")
	fused := limit <= 0 && !n.wants(3)
	lengths := n.optional(6)
	staticCache := lengths != nil && n.optional(4) == nil // whose last live keys are those of the queries
	aligned := fused && causal && !staticCache && (past == 0 || past == dim.Difference(keys, q.dims[2]))

	var bias *value
	hide := func(hidden *value) { bias = cmp.Or(bias, q.operand(0)).unless(hidden, -infinity) }
	if mask := n.optional(3); mask != nil {
		origin, dims := make([]int, mask.needRank(1, 4).rank()), with(mask.dims, mask.rank()-1, keys)
		if mask.dims[mask.rank()-1] == 1 { // it broadcasts, where any other that is too short hides the remaining keys
			dims = mask.dims
		}
		if mask.kind == kindBool {
			hide(mask.window(origin, dims, 0).not())
		} else {
			bias = mask.float().window(origin, dims, -infinity)
		}
	}
	if causal && !aligned {
		offset := n.sizeScalar(tensor.I32, past)
		if staticCache {
			offset = lengths.cast(tensor.I32).beside(q, 0).sub(q.dims[2])
		}
		hide(n.iota(keys, 0).more(n.iota(q.dims[2], 1).add(offset)))
	}
	if lengths != nil {
		hide(n.iota(keys, 0).less(lengths.cast(tensor.I32).beside(q, 0)).not())
	}
	if fused {
		op := &ops.AttentionOp{Q: q.tensor(), K: k.tensor(), V: v.tensor()}
		op.ScaleValue, op.Causal, op.CausalBottomRight = new(float32(scale)), aligned && past == 0, aligned && past > 0
		if bias != nil {
			op.Bias = bias.tensor()
		}
		return n.unheaded(n.shaped(ops.Apply(op).O))
	}

	shared := q.static(1) / max(k.static(1), 1)
	scores := q.times(k.repeat(1, shared).shift(3, 2)).mul(scale)
	capped := scores
	if limit > 0 {
		capped = scores.div(limit).do(ops.ModeTanh).mul(limit)
	}
	steps := []*value{scores, capped, capped, capped.softmax(3)}
	if bias != nil {
		steps[2] = capped.add(bias)
		steps[3] = steps[2].softmax(3).unless(bias.insert(0).maximum(bias.rank()).drop(0).equal(-infinity), 0)
	}
	y := n.unheaded(steps[3].times(v.repeat(1, shared)))
	n.set(3, steps[shown].to(q.kind))
	return y
}

func rotary(n *node) *value {
	x := n.heads(0, "num_heads")
	length := cmp.Or(n.integer("rotary_embedding_dim", 0), x.static(3))
	need(length > 0 && length <= x.dims[3] && length%2 == 0, "it cannot turn %d elements of a head of %d",
		length, x.dims[3])
	angles := func(cache *value) *value {
		if n.optional(3) != nil {
			cache = cache.needRank(2, 2).gather(0, n.checked(n.in(3), cache.dims[0]))
		}
		return cache.needRank(3, 3).insert(1)
	}
	cos, sin, half := angles(n.in(1)), angles(n.in(2)), length/2
	a, b, pairs := x.slice(3, 0, half, 1), x.slice(3, half, half, 1), 3
	if n.flag("interleaved") {
		a, b, pairs = x.slice(3, 0, half, 2), x.slice(3, 1, half, 2), 4
	}
	turned := stack(pairs, a.mul(cos).sub(b.mul(sin)).result(x.kind),
		a.mul(sin).add(b.mul(cos)).result(x.kind)).merge(3, 5)
	return n.unheaded(concat(3, turned, x.slice(3, length, x.dims[3]-length, 1)))
}
