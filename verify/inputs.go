package verify

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"

	"hipdnn/internal/graph/fields"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// role is what a tensor's use asks of its test data. Where uses differ, the later in this list wins.
type role uint8

const (
	general  role = iota // standard normal
	compared             // few distinct values, so that ties and zeros occur
	factors              // near 1 and -1, so that a long product stays finite
	sparse               // like factors, with some zeros
	positive
)

// Inputs returns test data for a graph, by key. It is normal, except where an input's role needs
// more: a variance, and what a root, logarithm or division depends on, is positive, and weights are
// small enough for a chain of products to keep its scale. A seed always gives the same data.
//
// A graph with run-time sizes gets data for its [MiddleSizes]; [ops.Graph.At] chooses others.
func Inputs(g *ops.Graph, seed uint64) (map[string]*tensor.Array, error) {
	g, err := atSizes(g, MiddleSizes(g))
	if err != nil {
		return nil, err
	}
	total := 0
	for _, p := range g.Ports() {
		total += p.Elements() * p.Type.Size()
	}
	if err := fitsMemory(total, "test data for the graph"); err != nil {
		return nil, err
	}
	scales := weightScales(g)
	roles, inputs, arrays := assignRoles(g), map[string]*tensor.Array{}, map[*ops.Tensor]*tensor.Array{}
	for _, p := range g.Ports() {
		if p.Output && !p.Partial || p.Constant != nil { // a scalar keeps its default
			continue
		}
		a := drawArray(p.Tensor, roles[p.Tensor], cmp.Or(scales[p.Tensor], 1), seed)
		inputs[p.Key], arrays[p.Tensor] = a, a
	}
	for _, n := range g.Nodes {
		indices{arrays, rand.New(rand.NewPCG(seed, 0))}.fill(n.Op)
	}
	fillChecked(g, arrays, seed)
	fillRagged(g, arrays, seed)
	for _, n := range g.Nodes {
		saveForward(n, arrays)
	}
	return inputs, nil
}

// drawArray returns test data for one tensor. Rounding each value would take most of a large check's time, so a large
// tensor picks its elements from a pool of values that are rounded once.
func drawArray(t *ops.Tensor, use role, scale float64, seed uint64) *tensor.Array {
	const large, poolSize, goldenRatio = 1 << 24, 1 << 16, 0x9e3779b97f4a7c15
	seed ^= uint64(t.UID) * goldenRatio
	a, e := tensor.NewArray(t.Type, t.Dims...), &evaluation{ctx: context.Background()}
	fill := func(array *tensor.Array, from, to int) {
		r, count := rand.New(rand.NewPCG(seed, uint64(from))), a.Len()
		for i := from; i < to; i++ {
			array.Set(i, scale*draw(r, t.Type, use, count))
		}
	}
	if a.Len() < large || use != general || t.Type.Size() != 2 {
		e.parallel(a.Len(), 4, func(from, to int) { fill(a, from, to) })
		return a
	}
	pool := tensor.NewArray(t.Type, poolSize)
	fill(pool, 0, poolSize)
	e.parallel(a.Len(), 4, func(from, to int) {
		r := rand.NewPCG(^seed, uint64(from))
		for i := from; i < to; i++ {
			picked := r.Uint64() % poolSize
			a.Data[2*i], a.Data[2*i+1] = pool.Data[2*picked], pool.Data[2*picked+1]
		}
	})
	return a
}

func draw(r *rand.Rand, t tensor.Type, use role, elements int) float64 {
	if use == general && t.IsFloat() && t != tensor.F8E8M0 {
		return r.NormFloat64()
	}
	sign := float64(2*r.IntN(2) - 1)
	lo, _ := t.Limits()
	switch {
	case t == tensor.F8E8M0:
		return math.Ldexp(1, r.IntN(5)-2)
	case use == positive && t.IsFloat():
		return 0.5 + 1.5*r.Float64()
	case use == positive:
		return float64(1 + r.IntN(8))
	case t == tensor.Bool:
		return float64(r.IntN(2))
	case use == sparse && r.IntN(8) == 0:
		return 0
	case use >= factors && t.IsFloat():
		return sign * math.Exp(r.NormFloat64()/math.Sqrt(float64(elements)+4))
	case use >= factors && r.IntN(elements) < 8:
		return 2
	case use >= factors && lo == 0:
		return 1
	case use >= factors:
		return sign
	case use == compared && t.IsFloat():
		return float64(r.IntN(9)-4) / 2
	}
	return max(lo, -8) + float64(r.IntN(17))
}

var positiveRoles = regexp.MustCompile(`variance|inv_rms|epsilon|momentum|descale|scale_[so]|dropout_scale`)

var reductionRoles = map[ops.ReductionMode]role{ops.ReduceMul: factors, ops.ReduceMulNoZeros: sparse}

// assignRoles works back from each use that has a need to the inputs behind it.
func assignRoles(g *ops.Graph) map[*ops.Tensor]role {
	roles := map[*ops.Tensor]role{}
	ask := func(use role, tensors ...*ops.Tensor) {
		for _, t := range tensors {
			roles[t] = max(roles[t], use)
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		wanted := roles[n.Outputs()[0]]
		for f := range fields.OfKind(n.Op, fields.In) {
			if t, ok := reflect.TypeAssert[*ops.Tensor](f.Value); ok && positiveRoles.MatchString(f.Name) {
				ask(positive, t)
			}
		}
		switch op := n.Op.(type) {
		case *ops.PointwiseOp:
			switch op.Mode {
			case ops.ModeLog, ops.ModeSqrt, ops.ModeRsqrt, ops.ModeReciprocal:
				ask(positive, op.In0)
			case ops.ModeDiv:
				ask(positive, op.In1)
				ask(wanted, op.In0)
			case ops.ModeCmpEq, ops.ModeCmpNeq, ops.ModeCmpGe, ops.ModeCmpGt, ops.ModeCmpLe, ops.ModeCmpLt,
				ops.ModeLogicalAnd, ops.ModeLogicalOr, ops.ModeLogicalNot:
				ask(compared, n.Inputs()...)
			case ops.ModeBinarySelect:
				ask(compared, op.In2)
				ask(wanted, op.In0, op.In1)
			case ops.ModeIdentity, ops.ModeAdd, ops.ModeMul, ops.ModeMin, ops.ModeMax, ops.ModeReLU:
				if op.In0 != op.In1 { // a square is positive as it is
					ask(wanted, n.Inputs()...)
				}
			default:
			}
		case *ops.ReductionOp:
			ask(reductionRoles[op.Mode], op.In)
			if wanted == positive &&
				!slices.Contains([]ops.ReductionMode{ops.ReduceAbsMax, ops.ReduceNorm1, ops.ReduceNorm2}, op.Mode) {
				ask(positive, op.In)
			}
		default:
			if wanted == positive {
				ask(positive, n.Inputs()...)
			}
		}
	}
	return roles
}

// weightScales returns a factor for each input that is a weight of a product whose result reaches another. As in a
// trained model, the results are then about as large as the data, and neither overflow nor saturate what follows.
func weightScales(g *ops.Graph) map[*ops.Tensor]float64 {
	scales, feeds, writers := map[*ops.Tensor]float64{}, map[*ops.Tensor]bool{}, writersOf(g)
	for _, n := range slices.Backward(g.Nodes) {
		goesOn := slices.ContainsFunc(n.Outputs(), func(t *ops.Tensor) bool { return feeds[t] })
		products := multiplications(n)
		for _, t := range n.Inputs() {
			feeds[t] = feeds[t] || goesOn || products > 0
		}
		var operands []*ops.Tensor
		switch op := n.Op.(type) {
		case *ops.MatMulOp:
			operands = []*ops.Tensor{op.B, op.A}
		case *ops.ConvOp:
			operands = []*ops.Tensor{op.W}
		case *ops.ConvDataGradOp:
			operands = []*ops.Tensor{op.W}
		case *ops.GroupedMatMulOp:
			operands = []*ops.Tensor{op.Weight}
		}
		for _, t := range operands {
			for writers[t] != nil && len(writers[t].Inputs()) == 1 && ops.KeepsValues(writers[t].Op) {
				t = writers[t].Inputs()[0]
			}
			if goesOn && writers[t] == nil && t.Data == nil && t.Type.IsFloat() && !t.Type.IsSmallFloat() {
				scales[t] = 1 / math.Sqrt(max(float64(products/max(n.Outputs()[0].Elements(), 1)), 1))
				break
			}
			if t.Data != nil {
				break
			}
		}
	}
	return scales
}

func writersOf(g *ops.Graph) map[*ops.Tensor]*ops.Node {
	writers := map[*ops.Tensor]*ops.Node{}
	for _, n := range g.Nodes {
		for _, t := range n.Outputs() {
			writers[t] = n
		}
	}
	return writers
}

// saveForward gives attention's gradient the output and the statistics that a forward pass would have, if all that it
// reads are inputs.
func saveForward(n *ops.Node, arrays map[*ops.Tensor]*tensor.Array) {
	const mostMultiplications = 1 << 33
	op, ok := n.Op.(*ops.AttentionBackwardOp)
	if !ok || slices.ContainsFunc(n.Inputs(), func(t *ops.Tensor) bool {
		return arrays[t] == nil && t.Constant == nil
	}) {
		return
	}
	if multiplications(n) > mostMultiplications {
		estimateForward(op, arrays)
		return
	}
	e := &evaluation{ctx: context.Background(), tensors: map[*ops.Tensor]*values{}, arrays: arrays}
	e.enter(n)
	for role, v := range e.newAttention(op.Forward()).forward() {
		for i := 0; arrays[*role] != nil && i < arrays[*role].Len(); i++ {
			arrays[*role].Set(i, v.at(i).value)
		}
	}
}

// estimateForward is for attention that is too large to run on the CPU. The gradient's formula holds for any output and
// statistics, so they need only keep the weights in range: the queries are scaled for scores of variance 1, and each
// row gets the statistic that such scores have on average.
func estimateForward(op *ops.AttentionBackwardOp, arrays map[*ops.Tensor]*tensor.Array) {
	q, stats, root := arrays[op.Q], arrays[op.Stats], math.Sqrt(float64(op.Q.Dims[3]))
	deviation := math.Abs(parameter(op.ScaleValue, 1/root)) * root
	if scale := arrays[op.Scale]; scale != nil {
		deviation = math.Abs(scale.At(0)) * root
	}
	for i := 0; q != nil && deviation > 1.01 && i < q.Len(); i++ {
		q.Set(i, q.At(i)/deviation)
	}
	for i := 0; stats != nil && i < stats.Len(); i++ {
		stats.Set(i, math.Log(float64(op.K.Dims[2]))+0.5+stats.At(i)/4)
	}
}
