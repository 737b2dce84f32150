package onnx

import (
	"cmp"
	"math"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var runtimeAttentions = map[string]operator{
	runtimeDomain + "Attention": {0, projectedAttention}, runtimeDomain + "MultiHeadAttention": {0, multiHeadAttention},
	runtimeDomain + "GroupQueryAttention": {0, groupQueryAttention},
	runtimeDomain + "RotaryEmbedding": {0, func(n *node) *compose.Value {
		x, positions, cos := n.in(0).NeedRank(3, 4), n.in(1), n.in(2).NeedRank(2, 2)
		length, heads := cmp.Or(n.integer("rotary_embedding_dim", 0), 2*cos.Static(1)), n.integer("num_heads", 0)
		if n.real("scale", 1) != 1 || n.flag("is_packed_batching") {
			compose.Refuse(ops.ErrUnsupported, "a scale, or packed batches")
		}
		if x.Rank() == 3 {
			x = headed(x, cmp.Or(heads, x.Static(2)/max(length, 1)))
		}
		if positions.Rank() < 2 { // it gives the first
			positions = positions.Reshape(1, 1).Add(n.Iota(x.Dims[2], 0))
		}
		return n.unheaded(n.rotatedAt(x, positions, 2, length, n.flag("interleaved")))
	}},
}

// headed turns [batch, length, width] into [batch, heads, length, head size].
func headed(x *compose.Value, heads int) *compose.Value {
	compose.Need(heads > 0, "it needs a positive number of heads")
	return x.NeedRank(3, 3).Split(2, heads, x.Static(2)/heads).Shift(2, 1)
}

// rotatedAt takes tables of cosines and sines from an input and the next.
func (n *node) rotatedAt(x, positions *compose.Value, input, length int, interleaved bool) *compose.Value {
	compose.Need(length > 0 && length <= x.Static(3) && length%2 == 0 &&
		length/2 <= n.in(input).NeedRank(2, 2).Static(1),
		"it cannot turn %d elements of a head of %d", length, x.Dims[3])
	positions = n.checked(positions.NeedRank(2, 2), n.in(input).Dims[0])
	angles := func(table *compose.Value) *compose.Value {
		return table.NeedRank(2, 2).Slice(1, 0, length/2, 1).Gather(0, positions).Insert(1)
	}
	return rotated(x, angles(n.in(input)), angles(n.in(input+1)), length, interleaved)
}

func (n *node) attentionScale(q *compose.Value) *float32 {
	return new(float32(cmp.Or(n.real("scale", 0), 1/math.Sqrt(float64(q.Static(3))))))
}

// attend is the end of both Attention and MultiHeadAttention. A mask is a length for each batch, perhaps followed by a
// start for each, or else says which keys count.
func (n *node) attend(q, k, v, mask, bias *compose.Value) *compose.Value {
	batch, keys, filter := q.Dims[0], k.Dims[2], n.real("mask_filter_value", -10000)
	if mask != nil {
		key := n.Iota(keys, 0)
		var kept *compose.Value
		switch {
		case mask.Rank() > 1:
			kept = mask.NeedRank(2, 3).More(0).Reshape(batch, 1, dim.Product(mask.Dims[1:mask.Rank()-1]...), keys)
		case mask.Size() == batch:
			kept = key.Less(mask.Reshape(batch, 1, 1, 1))
		default:
			bounds := mask.Reshape(2, batch, 1, 1, 1)
			kept = key.Less(bounds.Item(0, 0)).And(key.Test(ops.ModeCmpGe, bounds.Item(0, 1)))
		}
		bias = plus(q.Operand(0).Where(kept, filter), bias)
	}
	op := &ops.AttentionOp{Q: q.Tensor(), K: k.Tensor(), V: v.Tensor()}
	op.ScaleValue, op.CausalBottomRight = n.attentionScale(q), n.flag("unidirectional")
	if bias != nil {
		op.Bias = bias.Tensor()
	}
	return n.Shaped(ops.Apply(op).O).Result(q.Kind).Shift(1, 2).Merge(2, 4)
}

func projectedAttention(n *node) *compose.Value {
	x, heads := n.in(0).NeedRank(3, 3), n.count("num_heads")
	all := plus(x.Times(n.in(1).NeedRank(2, 2)), n.optional(2)).Result(x.Kind)
	parts := all.Parts(2, n.list("qkv_hidden_sizes", 3, all.Static(2)/3, 1)...)
	q, k, v := headed(parts[0], heads), headed(parts[1], heads), headed(parts[2], heads)
	if n.flag("do_rotary") || n.flag("past_present_share_buffer") {
		compose.Refuse(ops.ErrUnsupported, "do_rotary or past_present_share_buffer; use GroupQueryAttention")
	}
	if past := n.optional(4); past != nil {
		k, v = compose.Concat(2, past.NeedRank(5, 5).Item(0, 0), k), compose.Concat(2, past.Item(0, 1), v)
	}
	if n.wants(1) {
		n.set(1, compose.Stack(0, k, v))
	}
	return n.attend(q, k, v, n.optional(3), n.optional(5))
}

func multiHeadAttention(n *node) *compose.Value {
	if n.optional(8) != nil || n.optional(9) != nil {
		compose.Refuse(ops.ErrUnsupported, "a shared or indirect cache; use GroupQueryAttention")
	}
	var operands []*compose.Value
	for _, x := range n.inputs[:min(len(n.inputs), 3)] {
		switch {
		case x == nil:
		case x.Rank() == 5: // it packs several
			for i := range x.Static(3) {
				operands = append(operands, x.Item(3, i).Merge(2, 4))
			}
		default:
			operands = append(operands, x.NeedRank(3, 4))
		}
	}
	compose.Need(len(operands) == 3, "it needs a query, a key and a value")
	heads, start := n.count("num_heads"), 0
	for i, x := range operands {
		if x.Rank() == 4 { // it has its heads, and its bias, already
			continue
		}
		if bias := n.optional(3); bias != nil {
			x = x.Add(bias.NeedRank(1, 1).Slice(0, start, x.Static(2), 1)).Result(x.Kind)
		}
		operands[i], start = headed(x, heads), start+x.Dims[2]
	}
	q, k, v := operands[0], operands[1], operands[2]
	if n.optional(6) != nil {
		k, v = compose.Concat(2, n.in(6).NeedRank(4, 4), k), compose.Concat(2, n.in(7).NeedRank(4, 4), v)
	}
	n.set(1, k)
	n.set(2, v)
	return n.attend(q, k, v, n.optional(4), n.optional(5))
}

// groupQueryAttention writes the new keys and values into a cache, which may have room to spare. Each batch has its own
// length, and a first prompt may be padded at its end.
func groupQueryAttention(n *node) *compose.Value {
	heads, shared := n.count("num_heads"), n.count("kv_num_heads")
	var q, k, v *compose.Value
	if n.optional(1) == nil {
		parts := headed(n.in(0), heads+2*shared).Parts(1, heads, shared, shared)
		q, k, v = parts[0], parts[1], parts[2]
	} else {
		q, k, v = headed(n.in(0), heads), headed(n.in(1), shared), headed(n.in(2), shared)
	}
	batch, queries := q.Dims[0], q.Dims[2]
	totals := n.in(5).Reshape(batch).Cast(tensor.I32).Add(1)
	pasts := totals.Sub(queries).AtLeast(0)
	if interleaved := n.flag("rotary_interleaved"); n.flag("do_rotary") {
		positions := cmp.Or(n.optional(9), pasts.Insert(1).Add(n.Iota(queries, 0)))
		length := 2 * n.in(7).NeedRank(2, 2).Static(1)
		q, k = n.rotatedAt(q, positions, 7, length, interleaved), n.rotatedAt(k, positions, 7, length, interleaved)
	}
	room := dim.Expr(n.in(6).Length()).Max(dim.Expr(queries))
	cached := func(input int, fresh *compose.Value) *compose.Value {
		past := cmp.Or(n.optional(input), n.Nothing(compose.With(fresh.Dims, 2, 0), fresh.Kind)).NeedRank(4, 4)
		dims := compose.With(past.Dims, 2, dim.Of(room.Max(dim.Expr(past.Dims[2]))))
		cache := past.Window(make([]int, 4), dims, 0).To(fresh.Kind)
		return n.reporting(cache.Moved(ops.UpdateSlice(cache.Tensor(), 2, pasts.Tensor(), fresh.Tensor()), dims))
	}
	k, v = cached(3, k), cached(4, v)
	n.set(1, k)
	n.set(2, v)
	live := q.Along(2).Less(totals.Beside(q, 0))
	return n.unheaded(n.attendCache(q, k, v, totals, pasts).Where(live, 0))
}

// attendCache is causal attention for queries that follow so many keys of each batch.
func (n *node) attendCache(q, k, v, totals, pasts *compose.Value) *compose.Value {
	window, limit, bias, sink := n.integer("local_window_size", -1), n.real("softcap", 0), n.optional(10),
		n.optional(11)
	if bias != nil {
		bias = bias.NeedRank(4, 4).Window(make([]int, 4), compose.With(bias.Dims, 3, k.Dims[2]), 0)
	}
	if smooth := n.integer("smooth_softmax", -1) == 1; smooth && sink == nil {
		sink = q.Operand(0).Expand(q.Dims[1:2])
	}
	if n.flag("qk_output") || limit > 0 && sink != nil {
		compose.Refuse(ops.ErrUnsupported, "qk_output, or a soft cap together with sinks")
	}
	if limit > 0 {
		behind := q.Along(2).Add(pasts.Beside(q, 0)).Sub(n.Iota(k.Dims[2], 0))
		seen, shared := behind.Test(ops.ModeCmpGe, 0), q.Dims[1]/k.Dims[1]
		if window > 0 {
			seen = behind.Within(window)
		}
		scores := q.Times(k.Repeat(1, shared).Shift(3, 2)).Mul(float64(*n.attentionScale(q)) / limit)
		scores = plus(scores.Do(ops.ModeTanh).Mul(limit), bias)
		return scores.Where(seen, -compose.Infinity).Softmax(3).Times(v.Repeat(1, shared))
	}
	op := &ops.AttentionOp{Q: q.Tensor(), K: k.T, V: v.T, LengthsKV: totals.T, LengthsQ: totals.Sub(pasts).T}
	op.ScaleValue, op.CausalBottomRight = n.attentionScale(q), true
	if window > 0 {
		op.Left = &window
	}
	if bias != nil {
		op.Bias = bias.Tensor()
	}
	if sink != nil {
		op.Sink = sink.Reshape(1, q.Dims[1], 1, 1).Tensor()
	}
	return n.Shaped(ops.Apply(op).O)
}
