package verify

import (
	"math"
	"slices"

	"hipdnn/ops"
)

// edges returns the row at which each group starts, and then that at which the last ends.
func (e *evaluation) edges(offsets *ops.Tensor, groups, rows int) []int {
	edges := append(make([]int, offsets.Elements()), rows)
	for g, b := range slices.Backward(e.tensors[offsets].data) {
		edges[g] = int(max(0, min(b.value, float64(edges[g+1]))))
	}
	return edges[:groups+1]
}

// openIfUnsure lifts the bounds of a result that depends on indices which may themselves differ.
func (e *evaluation) openIfUnsure(v *values, indices ...*ops.Tensor) *values {
	if slices.ContainsFunc(indices, func(t *ops.Tensor) bool {
		return t != nil && slices.ContainsFunc(e.tensors[t].data, func(b bounded) bool { return b.slack > 0 })
	}) {
		for i := range v.data {
			v.data[i].slack = math.Inf(1)
		}
	}
	return v
}

// route returns the row of the tokens that a routed row reads, and the row of the output that it writes, or -1 for none.
func (e *evaluation) route(op *ops.GroupedMatMulOp, r int) (from, to int) {
	within := func(v float64, t *ops.Tensor) int {
		if v < 0 || v >= float64(t.Dims[1]) {
			return -1
		}
		return int(v)
	}
	switch op.Mode {
	case ops.RouteGather:
		return within(e.tensors[op.TokenIndex].data[r].value, op.Token), r
	case ops.RouteScatter:
		k, topK := e.tensors[op.TokenKs].data[r].value, float64(op.TopK)
		if k < 0 || k >= topK {
			return r, -1
		}
		return r, within(e.tensors[op.TokenIndex].data[r].value*topK+k, op.Output)
	default:
		return r, r
	}
}

func (e *evaluation) groupedMatMul(op *ops.GroupedMatMulOp) *values {
	x, w, rows := e.tensors[op.Token].data, e.tensors[op.Weight].data, op.Output.Dims[1]
	experts, depth, columns := op.Weight.Dims[0], op.Weight.Dims[1], op.Weight.Dims[2]
	edges, routed, out := e.edges(op.Offsets, op.Groups(), rows), newValues(op.Output.Dims), newValues(op.Output.Dims)
	for g, start := range edges[:len(edges)-1] {
		if start == edges[g+1] {
			continue
		}
		e.multiply(e.dots(op.Token, op.Weight), edges[g+1]-start, columns, depth,
			func(i int) func(int) bounded {
				if from, _ := e.route(op, start+i); from >= 0 {
					return func(k int) bounded { return x[from*depth+k] }
				}
				return func(int) bounded { return bounded{} }
			},
			func(j int) func(int) bounded { return func(k int) bounded { return w[(g%experts*depth+k)*columns+j] } },
			func(i, j int) *bounded { return &routed.data[(start+i)*columns+j] })
	}
	written := make([]bool, rows)
	for r := range rows {
		if _, to := e.route(op, r); to >= 0 {
			row := out.data[to*columns:][:columns]
			copy(row, routed.data[r*columns:])
			for j := 0; written[to] && j < columns; j++ { // either row may win
				row[j].slack = math.Inf(1)
			}
			written[to] = true
		}
	}
	return e.openIfUnsure(out, op.Offsets, op.TokenIndex, op.TokenKs)
}

func (e *evaluation) groupedMatMulBackward(op *ops.GroupedMatMulBackwardOp) *values {
	x, dy, out := e.tensors[op.Token].data, e.tensors[op.DOutput].data, newValues(op.DWeight.Dims)
	edges, depth, columns := e.edges(op.Offsets, out.dims[0], op.Token.Dims[1]), out.dims[1], out.dims[2]
	for g, start := range edges[:len(edges)-1] {
		if start < edges[g+1] {
			e.multiply(e.dots(op.Token, op.DOutput), depth, columns, edges[g+1]-start,
				func(i int) func(int) bounded { return func(r int) bounded { return x[(start+r)*depth+i] } },
				func(j int) func(int) bounded { return func(r int) bounded { return dy[(start+r)*columns+j] } },
				func(i, j int) *bounded { return &out.data[(g*depth+i)*columns+j] })
		}
	}
	return e.openIfUnsure(out, op.Offsets)
}
