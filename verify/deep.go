package verify

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Bounds assume the worst of every step, so through a model's layers they grow until they say nothing. There the reference
// runs again with each step off by its own bound, in a random direction, which shows how far errors really carry.

// isDeep reports whether a graph has so many products in a row that its bounds may say nothing.
func isDeep(g *ops.Graph) bool {
	depths, deepest := map[*ops.Tensor]int{}, 0
	for _, n := range g.Nodes {
		depth := 0
		for _, t := range n.Inputs() {
			depth = max(depth, depths[t])
		}
		switch n.Op.(type) {
		case *ops.MatMulOp, *ops.ConvOp, *ops.ConvDataGradOp, *ops.AttentionOp:
			depth++
		}
		for _, t := range n.Outputs() {
			depths[t], deepest = depth, max(deepest, depth)
		}
	}
	return deepest >= 6
}

// shake turns each element's bound into an error of that size. In a coarse type, errors are too rare to be sampled.
func (v *values) shake(t tensor.Type, random *rand.Rand) {
	for i, b := range v.data {
		if t.IsFloat() && !t.IsSmallFloat() && !math.IsInf(b.slack, 1) {
			v.data[i] = bounded{value: b.value + b.slack*float64(2*random.IntN(2)-1)}
		}
	}
}

// loose returns the positions of the finite elements whose bounds exceed a hundredth of a typical element.
func (v *values) loose() (positions []int) {
	typical := ninthDecile(len(v.data), func(i int) float64 { return math.Abs(v.data[i].value) })
	for i, b := range v.data {
		if b.slack > typical/100 && b.value-b.value == 0 {
			positions = append(positions, i)
		}
	}
	return positions
}

func ninthDecile(count int, item func(i int) float64) float64 {
	all := make([]float64, count)
	for i := range all {
		all[i] = item(i)
	}
	slices.Sort(all)
	return all[count*9/10]
}

// compareTogether requires that nine in ten of the loose elements stray little further than those of the shaken reference.
func (r *Report) compareTogether(p ops.Port, got *tensor.Array, exact, shaken *values) error {
	const least, allowance = 8, 8
	loose := exact.loose()
	if len(loose) < least || !p.Type.IsFloat() {
		return nil
	}
	found := ninthDecile(len(loose), func(i int) float64 { return distance(got.At(loose[i]), exact.data[loose[i]].value) })
	limit := allowance * ninthDecile(len(loose), func(i int) float64 {
		b, x := shaken.data[loose[i]], exact.data[loose[i]].value
		return distance(b.value, x) + b.slack + p.Type.Epsilon()*math.Abs(x)
	})
	if math.IsInf(limit, 1) {
		return nil
	}
	if found > limit {
		return fmt.Errorf("%w: %v: a tenth of %d elements are off by %.3g or more, where rounding explains %.3g", ErrMismatch, p.Tensor, len(loose), found, limit)
	}
	for _, at := range loose {
		if r.Together++; math.IsInf(exact.data[at].slack, 1) {
			r.Open--
		}
	}
	if found > 0 {
		r.Worst = max(r.Worst, found/limit)
	}
	return nil
}
