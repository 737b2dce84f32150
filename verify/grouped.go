package verify

import (
	"math"
	"slices"
	"sort"

	"hipdnn/ops"
)

// edges returns the row at which each group starts, and then that at which the last ends.
func (e *evaluation) edges(offsets *ops.Tensor, groups, rows int) []int {
	edges := append(make([]int, offsets.Elements()), rows)
	for g, b := range slices.Backward(e.tensors[offsets].all()) {
		edges[g] = int(max(0, min(b.value, float64(edges[g+1]))))
	}
	return edges[:groups+1]
}

// uncheckedIfUnsure lifts the bounds of a result that depends on indices which may themselves differ.
func (e *evaluation) uncheckedIfUnsure(v *values, indices ...*ops.Tensor) *values {
	unsure := func(t *ops.Tensor) bool {
		return t != nil && slices.ContainsFunc(e.tensors[t].all(), func(b bounded) bool { return b.bound > 0 })
	}
	if !slices.ContainsFunc(indices, unsure) {
		return v
	}
	lifted := *v
	lifted.at = func(i int) bounded { return within(v.at(i).value, math.Inf(1)) }
	return &lifted
}

// route returns the row of the tokens that a routed row reads, and the row of the output that it writes, or -1 for
// none.
func (e *evaluation) route(op *ops.GroupedMatMulOp, r int) (from, to int) {
	inside := func(v float64, t *ops.Tensor) int {
		if v < 0 || v >= float64(t.Dims[1]) {
			return -1
		}
		return int(v)
	}
	switch op.Mode {
	case ops.RouteGather:
		return inside(e.tensors[op.TokenIndex].at(r).value, op.Token), r
	case ops.RouteScatter:
		k, topK := e.tensors[op.TokenKs].at(r).value, float64(op.TopK)
		if k < 0 || k >= topK {
			return r, -1
		}
		return r, inside(e.tensors[op.TokenIndex].at(r).value*topK+k, op.Output)
	default:
		return r, r
	}
}

func (e *evaluation) groupedMatMul(op *ops.GroupedMatMulOp) *values {
	x, w, d, eager := e.tensors[op.Token], e.tensors[op.Weight], e.dots(op.Token, op.Weight), e.eager
	experts, depth, columns, rows := op.Weight.Dims[0], op.Weight.Dims[1], op.Weight.Dims[2], op.Output.Dims[1]
	tokens, writers := make([]int, rows), make([][]int, rows) // by routed row, and by row of the output
	for r := range rows {
		from, to := e.route(op, r)
		tokens[r] = from
		if to >= 0 {
			writers[to] = append(writers[to], r)
		}
	}
	edges := e.edges(op.Offsets, op.Groups(), rows)
	groups := table(e, op.Groups(), columns, func(g int) matrix {
		if edges[g] == edges[g+1] {
			return nil
		}
		return e.multiply(d, eager, edges[g+1]-edges[g], columns, depth,
			func(i int) func(int) bounded {
				if from := tokens[edges[g]+i]; from >= 0 {
					return func(k int) bounded { return x.at(from*depth + k) }
				}
				return func(int) bounded { return bounded{} }
			},
			func(j int) func(int) bounded {
				return func(k int) bounded { return w.at((g%experts*depth+k)*columns + j) }
			})
	})
	out := &values{dims: op.Output.Dims, cost: dotCost(depth), at: func(i int) (b bounded) {
		routed := writers[i/columns]
		if routed == nil {
			return b
		}
		r := routed[len(routed)-1]
		if g := sort.SearchInts(edges, r+1) - 1; g >= 0 && g < len(edges)-1 {
			b = groups(g)(r-edges[g], i%columns)
		}
		if len(routed) > 1 { // either row may win
			b.bound = math.Inf(1)
		}
		return b
	}}
	return e.uncheckedIfUnsure(out, op.Offsets, op.TokenIndex, op.TokenKs)
}

func (e *evaluation) groupedMatMulBackward(op *ops.GroupedMatMulBackwardOp) *values {
	x, dy, d, eager := e.tensors[op.Token], e.tensors[op.DOutput], e.dots(op.Token, op.DOutput), e.eager
	dims, rows := op.DWeight.Dims, op.Token.Dims[1]
	edges, depth, columns := e.edges(op.Offsets, dims[0], rows), dims[1], dims[2]
	groups := table(e, dims[0], columns, func(g int) matrix {
		start := edges[g]
		if start == edges[g+1] {
			return func(int, int) bounded { return bounded{} }
		}
		return e.multiply(d, eager, depth, columns, edges[g+1]-start,
			func(i int) func(int) bounded { return func(r int) bounded { return x.at((start+r)*depth + i) } },
			func(j int) func(int) bounded { return func(r int) bounded { return dy.at((start+r)*columns + j) } })
	})
	out := &values{dims: dims, cost: dotCost(rows / dims[0]), at: func(i int) bounded {
		return groups(i/columns/depth)(i/columns%depth, i%columns)
	}}
	return e.uncheckedIfUnsure(out, op.Offsets)
}

func (e *evaluation) routing(op *ops.RoutingOp) {
	byExpert := make([][]int, op.Experts+1) // the last holds the choices that are not routed
	for i, choice := range e.tensors[op.Choices].all() {
		expert := op.Experts
		if choice.value >= 0 && choice.value < float64(op.Experts) {
			expert = int(choice.value)
		}
		byExpert[expert] = append(byExpert[expert], i)
	}
	var order, offsets []int
	for _, choices := range byExpert {
		offsets, order = append(offsets, len(order)), append(order, choices...)
	}
	store := func(t *ops.Tensor, element func(i int) int) {
		at := func(i int) bounded { return bounded{value: float64(element(i))} }
		e.store(t, e.uncheckedIfUnsure(&values{dims: t.Dims, cost: readCost, at: at}, op.Choices))
	}
	store(op.Offsets, func(i int) int { return offsets[i] })
	store(op.TokenIndex, func(i int) int { return order[i] / op.Choices.Dims[1] })
	store(op.TokenKs, func(i int) int { return order[i] % op.Choices.Dims[1] })
}
