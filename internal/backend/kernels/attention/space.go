package attention

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// The modes of the scores' axes. The rows are queries and the columns keys, except in the kernel for dK and dV, which
// computes the scores transposed.
const (
	rows      = emit.Rows
	columns   = emit.Columns
	modeBatch = emit.Batch
	// modeSummed holds the axes over which the bias gradient is summed.
	modeSummed = modeBatch + 1
	modeCount  = modeSummed + 1
)

// The arguments of an ir.OpScores.
const (
	argQueries = 0
	argKeys    = 1
)

// problem is the iteration space of some anchors that walk over the same scores.
type problem struct {
	anchors []*ir.Node
	// qkGEMMs holds the ir.OpScores nodes behind them: Q·Kᵀ, and in a backward pass dO·Vᵀ too.
	qkGEMMs []*ir.Node
	space   emit.Space
	// residentArg says which argument of a QK GEMM has the tile's rows, and so stays in place while the other streams
	// by.
	residentArg int
}

// newProblem takes as rows every axis along which all streamed operands are broadcast. So the query heads that share
// their keys, in grouped-query attention, share one tile. Queries and keys are the slowest axes of their modes, which
// keeps a mask monotonic along both.
func newProblem(anchors ...*ir.Node) problem {
	first := anchors[0]
	p := problem{anchors: anchors, qkGEMMs: qkGEMMsOf(anchors...), residentArg: argQueries}
	p.space = emit.Space{Dims: first.Args[0].Dims, Modes: make([][]int, modeCount)}
	modes, keyAxis := p.space.Modes, len(p.space.Dims)-1
	if first.Op == ir.OpScoreSum {
		kept := first.Kept()
		modes[rows], modes[columns] = []int{keyAxis - 1}, []int{keyAxis}
		modes[modeBatch], modes[modeSummed] = kept[:len(kept)-2], first.Axes
		return p
	}
	if first.Axes[0] != keyAxis {
		p.residentArg = argKeys
	}
	var streamed []*ir.Node
	for _, n := range anchors {
		streamed = append(streamed, valuesOf(n))
	}
	for _, n := range p.qkGEMMs {
		streamed = append(streamed, p.streamed(n))
	}
	for axis := keyAxis; axis >= 0; axis-- {
		switch {
		case slices.Contains(first.Axes, axis):
			modes[columns] = append(modes[columns], axis)
		case slices.ContainsFunc(streamed, func(x *ir.Node) bool { return x.Dims[axis] != index.One }):
			modes[modeBatch] = slices.Insert(modes[modeBatch], 0, axis)
		default:
			modes[rows] = append(modes[rows], axis)
		}
	}
	return p
}

// resident returns the operand of a QK GEMM that has the tile's rows.
func (p problem) resident(qk *ir.Node) *ir.Node { return qk.Args[p.residentArg] }

// streamed returns the operand of a QK GEMM that has the tile's columns.
func (p problem) streamed(qk *ir.Node) *ir.Node { return qk.Args[argQueries+argKeys-p.residentArg] }

// valuesOf returns the V of an anchor's PV GEMM.
func valuesOf(anchor *ir.Node) *ir.Node { return anchor.Args[1] }

// kvSplits returns how many workgroups share the columns of each row.
func (p problem) kvSplits() int {
	first := p.anchors[0]
	return first.Elements().Over(index.Product(first.Remaining())).Int()
}

func (p problem) isForward() bool { return p.anchors[0].Op == ir.OpAttention }

func (p problem) isBiasGradient() bool { return p.anchors[0].Op == ir.OpScoreSum }

// qkGEMMsOf returns the ir.OpScores nodes that some anchors' first arguments are computed from.
func qkGEMMsOf(anchors ...*ir.Node) (found []*ir.Node) {
	seen := map[*ir.Node]bool{}
	var visit func(n *ir.Node)
	visit = func(n *ir.Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		if n.Op == ir.OpScores {
			found = append(found, n)
		} else if n.Op.IsElementwise() || n.Op == ir.OpView {
			for _, arg := range n.Args {
				visit(arg)
			}
		}
	}
	for _, n := range anchors {
		visit(n.Args[0])
	}
	return found
}

// ShareScores reports whether two anchors walk over the same rows and columns, and have a QK GEMM in common, as dK and
// dV do.
func ShareScores(a, b *ir.Node) bool {
	one, other := newProblem(a), newProblem(b)
	return slices.Equal(one.space.Dims, other.space.Dims) &&
		slices.EqualFunc(one.space.Modes, other.space.Modes, slices.Equal) &&
		slices.ContainsFunc(one.qkGEMMs, func(n *ir.Node) bool { return slices.Contains(other.qkGEMMs, n) })
}
