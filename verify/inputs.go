package verify

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"

	"hipdnn/internal/fields"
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
// more: a variance, and what a root, logarithm or division depends on, is positive. A seed always gives the same data.
func Inputs(g *ops.Graph, seed uint64) (map[string]*tensor.Array, error) {
	const mostElements = 1 << 33
	g, err := g.Expand()
	if err != nil {
		return nil, err
	}
	roles, inputs, arrays := assignRoles(g), map[string]*tensor.Array{}, map[*ops.Tensor]*tensor.Array{}
	e := &evaluation{ctx: context.Background()}
	for _, p := range g.Ports() {
		if p.Output || p.Constant != nil { // a scalar keeps its default
			continue
		}
		if p.Elements() > mostElements {
			return nil, fmt.Errorf("%w: %v is too large to fill with test data", ops.ErrUnsupported, p.Tensor)
		}
		a := tensor.NewArray(p.Type, p.Dims...)
		e.parallel(a.Len(), 1, func(from, to int) {
			r := rand.New(rand.NewPCG(seed^uint64(p.UID)*0x9e3779b97f4a7c15, uint64(from)))
			for i, use := from, roles[p.Tensor]; i < to; i++ {
				a.Set(i, sample(r, p.Type, use, a.Len()))
			}
		})
		inputs[p.Key], arrays[p.Tensor] = a, a
	}
	for _, n := range g.Nodes {
		indices{arrays, rand.New(rand.NewPCG(seed, 0))}.fill(n.Op)
	}
	fillRagged(g, arrays, seed)
	for _, n := range g.Nodes {
		saveForward(n, arrays)
	}
	return inputs, nil
}

func sample(r *rand.Rand, t tensor.Type, use role, elements int) float64 {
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
	case t.IsFloat():
		return r.NormFloat64()
	}
	return max(lo, -8) + float64(r.IntN(17))
}

var positiveRoles = regexp.MustCompile(`variance|inv_rms|epsilon|momentum|descale|scale_[so]|dropout_scale`)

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
		for _, f := range fields.Of(n.Op) {
			if t, ok := reflect.TypeAssert[*ops.Tensor](f.Value); ok && f.Kind == fields.In && positiveRoles.MatchString(f.Name) {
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
			ask(map[ops.ReductionMode]role{ops.ReduceMul: factors, ops.ReduceMulNoZeros: sparse}[op.Mode], op.In)
			if wanted == positive && !slices.Contains([]ops.ReductionMode{ops.ReduceAbsMax, ops.ReduceNorm1, ops.ReduceNorm2}, op.Mode) {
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

// saveForward gives attention's gradient the output and the statistics that a forward pass would have, if all that it reads are inputs.
func saveForward(n *ops.Node, arrays map[*ops.Tensor]*tensor.Array) {
	op, ok := n.Op.(*ops.AttentionBackwardOp)
	if !ok || tooLong(n) || slices.ContainsFunc(n.Inputs(), func(t *ops.Tensor) bool { return arrays[t] == nil && t.Constant == nil }) {
		return
	}
	e, forward := &evaluation{ctx: context.Background(), node: n, tensors: map[*ops.Tensor]*values{}, arrays: arrays}, op.Forward()
	for _, t := range n.Inputs() {
		e.tensors[t] = e.load(t, arrays[t])
	}
	for role, v := range e.newAttention(forward).forward() {
		for i := 0; arrays[*role] != nil && i < len(v.data); i++ {
			arrays[*role].Set(i, v.data[i].value)
		}
	}
}
