package verify

import (
	"math"
	"math/rand/v2"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// indices makes test data for the inputs whose elements are positions.
type indices struct {
	arrays map[*ops.Tensor]*tensor.Array
	*rand.Rand
}

// set fills a tensor, if it is an input.
func (x indices) set(t *ops.Tensor, element func(i int) int) {
	if a := x.arrays[t]; a != nil {
		for i := range a.Len() {
			a.Set(i, float64(element(i)))
		}
	}
}

// cuts fills a tensor with positions up to a limit that ascend from 0.
func (x indices) cuts(t *ops.Tensor, limit int) {
	places := make([]int, t.Elements())
	for i := range places[1:] {
		places[i] = x.IntN(limit + 1)
	}
	slices.Sort(places)
	x.set(t, func(i int) int { return places[i] })
}

// length draws a batch's, up to a limit. The first is never short.
func (x indices) length(batch, limit int) int {
	if batch == 0 {
		return limit - x.IntN(limit/4+1)
	}
	return x.IntN(limit + 1)
}

// setLengths fills a tensor with each batch's length, or if it has one more entry, with their running sums.
func (x indices) setLengths(t *ops.Tensor, batches int, length func(batch int) int) {
	if t == nil || t.Elements() == batches {
		x.set(t, length)
		return
	}
	sum := 0
	x.set(t, func(i int) int {
		if i > 0 {
			sum += length(i - 1)
		}
		return sum
	})
}

func (x indices) attention(op *ops.AttentionOp) {
	dims := op.ScoreDims()
	queries, keys := op.GivenLengths()
	x.setLengths(queries, dims[0], func(batch int) int { return x.length(batch, dims[2]) })
	x.setLengths(keys, dims[0], func(batch int) int { return x.length(batch, dims[3]) })
	x.set(op.PagesK, func(int) int { return x.IntN(max(op.K.Dims[0], 1)) })
	x.set(op.PagesV, func(int) int { return x.IntN(max(op.V.Dims[0], 1)) })
	x.set(op.DropoutMask, func(int) int { return min(x.IntN(4), 1) })
	x.set(op.BlockMask, func(int) int { return x.IntN(256) | x.IntN(256) })
	x.set(op.Seed, func(int) int { return x.Int() >> 11 })
}

// distinct fills a tensor with places below a limit, no two alike. One in eight is -1, and so is any beyond the limit.
func (x indices) distinct(t *ops.Tensor, limit int) {
	places := x.Perm(limit)
	x.set(t, func(i int) int {
		if i >= limit || i > 0 && x.IntN(8) == 0 {
			return -1
		}
		return places[i]
	})
}

// sequences cuts all the tokens into some, and gives each a row in the pool of states if there is one.
func (x indices) sequences(tokens int, offsets, rows, pool *ops.Tensor) {
	x.cuts(offsets, tokens)
	if a := x.arrays[offsets]; a != nil && a.Len() > 1 {
		a.Set(a.Len()-1, float64(tokens))
	}
	if rows != nil {
		x.distinct(rows, pool.Dims[0])
	}
}

// deltaRule also draws the keys, gates and betas as a trained model has them. Otherwise the state would overflow.
func (x indices) deltaRule(op *ops.DeltaRuleParams) {
	x.sequences(op.O.Dims[0], op.Offsets, op.StateRows, op.Initial)
	redraw := func(t *ops.Tensor, element func() float64) {
		for i, a := 0, x.arrays[t]; a != nil && a.Type.IsFloat() && i < a.Len(); i++ {
			a.Set(i, element())
		}
	}
	const fastestDecay = 0.25
	if !op.NormaliseQK {
		redraw(op.K, func() float64 { return (2*x.Float64() - 1) * math.Sqrt(2/float64(op.K.Dims[2])) })
	}
	if !op.BetaSigmoid {
		redraw(op.Beta, x.Float64)
	}
	if !op.SafeGate {
		redraw(op.Gate, func() float64 { return truth(op.Domain == ops.GateLinear) - fastestDecay*x.Float64() })
	}
}

func (x indices) fill(operation ops.Operation) {
	switch op := operation.(type) {
	case *ops.ResampleBackwardOp: // each is one that a forward pass could have written
		if x.arrays[op.Index] != nil {
			windows := newPooling(&op.ResampleParams, op.DX.Dims, op.DY.Dims).windows
			x.set(op.Index, func(i int) int { return windows[i%len(windows)][x.IntN(len(windows[i%len(windows)]))] })
		}
	case *ops.AttentionOp:
		x.attention(op)
	case *ops.AttentionBackwardOp:
		x.attention(op.Forward())
	case *ops.GatherOp:
		x.set(op.Indices, func(int) int { return x.IntN(max(2*op.X.Dims[op.Axis], 1)) - op.X.Dims[op.Axis] })
	case *ops.GdnOp:
		x.deltaRule(&op.DeltaRuleParams)
	case *ops.KdaOp:
		x.deltaRule(&op.DeltaRuleParams)
	case *ops.CausalConvOp:
		x.sequences(op.X.Dims[0], op.Offsets, op.StateRows, op.Initial)
	case *ops.PagedCacheStoreOp:
		x.distinct(op.Slots, op.Cache.Dims[0]*op.Cache.Dims[2])
	case *ops.RoutingOp: // a few are not routed
		x.set(op.Choices, func(int) int { return x.IntN(op.Experts+2) - 1 })
	case *ops.GroupedMatMulBackwardOp:
		x.cuts(op.Offsets, op.Token.Dims[1])
	case *ops.GroupedMatMulOp:
		x.cuts(op.Offsets, op.Output.Dims[1])
		x.set(op.TokenIndex, func(int) int { return x.IntN(max(op.Token.Dims[1], 1)) })
		if op.Mode == ops.RouteScatter {
			places := x.Perm(op.Output.Dims[1])
			x.set(op.TokenIndex, func(i int) int { return places[i] / int(op.TopK) })
			x.set(op.TokenKs, func(i int) int { return places[i] % int(op.TopK) })
		}
	}
}

// hasNoValidIndex reports whether a node must fail whatever its data is, as some run-time sizes may leave an update no
// room.
func hasNoValidIndex(n *ops.Node) bool {
	switch op := n.Op.(type) {
	case *ops.ScatterOp:
		return op.X.Dims[op.Axis] == 0 && hasElements(op.Indices)
	case *ops.IndexSelectOp:
		return op.X.Dims[op.Axis] == 0 && hasElements(op.Indices)
	case *ops.UpdateSliceOp:
		return op.Update.Dims[op.Axis] > op.X.Dims[op.Axis] && hasElements(op.Start)
	}
	return false
}

// fillChecked keeps within range the indices that a graph checks. An input that they are only moved from gets any that
// are valid. One that they are computed from, as positions are from a mask, gets mostly ones and some zeros.
func fillChecked(g *ops.Graph, arrays map[*ops.Tensor]*tensor.Array, seed uint64) {
	const computed = -1
	limits := map[*ops.Tensor]int{} // the least length that a tensor indexes
	narrow := func(t *ops.Tensor, limit int) {
		if old, known := limits[t]; !t.Type.IsFloat() &&
			(!known || limit != computed && (old == computed || limit < old)) {
			limits[t] = limit
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		limit, indexes := limits[n.Outputs()[0]]
		switch op := n.Op.(type) {
		case *ops.CheckIndexOp:
			narrow(op.X, op.Length)
		case *ops.IndexSelectOp:
			narrow(op.Indices, op.X.Dims[op.Axis])
		case *ops.ScatterOp:
			narrow(op.Indices, op.X.Dims[op.Axis])
		case *ops.UpdateSliceOp:
			narrow(op.Start, max(op.X.Dims[op.Axis]-op.Update.Dims[op.Axis]+1, 0))
		case *ops.GatherOp:
			if indexes {
				narrow(op.X, limit)
			}
		default:
			if !ops.KeepsValues(op) {
				limit = computed
			}
			for _, t := range n.Inputs() {
				if indexes {
					narrow(t, limit)
				}
			}
		}
	}
	for t, limit := range limits {
		x := indices{arrays, rand.New(rand.NewPCG(seed, uint64(t.UID)))}
		x.set(t, func(int) int {
			if limit == computed {
				return min(x.IntN(8), 1)
			}
			return x.IntN(max(limit, 1))
		})
	}
}
