package ir

import (
	"errors"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// The operations in this file work on a matrix of attention scores, which never reaches memory. Its dims end in queries
// and keys. Causal attention is:
//
//	%s = scores %q %k
//	%t = mul %s %scale                  # any elementwise operations
//	%m = view %t valid=[...] value=-Inf  # last of all, one view that moves nothing, whose guard is the mask
//	%o = attention %m %v %one
//
// An operand such as %q has the scores' dims, with 1 where it is broadcast, and then the head dimension.
//
// The result of an attention or a score_matmul may have a new first axis, for split-KV. Each split then covers some of
// the elements of Axes.

// MaxHead is the largest head dimension.
const MaxHead = 256

// Scores is the QK GEMM: it multiplies queries by keys, and sums over the head dimension.
func (f *Func) Scores(queries, keys *Node) *Node {
	n := f.Add(&Node{Op: OpScores, Type: tensor.F32, Args: []*Node{queries, keys}})
	n.Dims = n.Loops()[:len(keys.Dims)-1]
	return n
}

// ScoreMatMul is a PV GEMM without a softmax, as in a backward pass. It sums weights*values over axes: the keys alone,
// or axes without them. It may round the weights to the values' type.
func (f *Func) ScoreMatMul(weights, values *Node, axes []int, dims []index.Dim) *Node {
	return f.Add(&Node{Op: OpScoreMatMul, Type: tensor.F32, Dims: dims, Args: []*Node{weights, values}, Axes: axes})
}

// AddsAtomically reports whether the node is a score_matmul of which several workgroups each compute a part. Its store
// must add to memory that has been zeroed.
func (n *Node) AddsAtomically() bool { return n.Op == OpScoreMatMul && n.Combine == OpAdd }

// Attention is [Func.ScoreMatMul] over the keys, with the weights softmax(scores)*factors. The factors serve dropout.
// A row of -Inf gives the node's Value.
func (f *Func) Attention(scores, values, factors *Node, dims []index.Dim) *Node {
	return f.Add(&Node{
		Op: OpAttention, Type: tensor.F32, Dims: dims, Args: []*Node{scores, values, factors},
		Axes: []int{len(scores.Dims) - 1},
	})
}

// RowStatistic returns an attention's greatest score in each row for OpRowMax, or for OpRowSum the sum of
// exp(score - max).
func (f *Func) RowStatistic(op Op, attention *Node) *Node {
	return f.Add(&Node{Op: op, Type: tensor.F32, Dims: RowDims(attention.Dims), Args: []*Node{attention}})
}

// ScoreSum sums a function of scores over axes before the queries, if there are any.
func (f *Func) ScoreSum(x *Node, axes []int, dims []index.Dim) *Node {
	return f.Add(&Node{Op: OpScoreSum, Type: tensor.F32, Dims: dims, Args: []*Node{x}, Axes: axes})
}

// RowDims returns dims with the last set to 1.
func RowDims(dims []index.Dim) []index.Dim {
	return append(slices.Clone(dims[:len(dims)-1]), index.One)
}

// ConsumesScores reports whether op is an anchor that takes scores, or a function of them.
func (op Op) ConsumesScores() bool {
	return op == OpScoreMatMul || op == OpAttention || op == OpScoreSum
}

// Remaining returns the dims that an operation on scores leaves, for one split.
func (n *Node) Remaining() []index.Dim {
	dims := num.Pick(n.Args[0].Dims, n.Kept())
	if n.Op != OpScoreSum {
		dims = append(dims, n.Args[1].Dims[len(n.Args[0].Dims)])
	}
	return dims
}

// Mask returns x without the view that masks it with a value, and that view or nil.
func Mask(x *Node, value float64) (unmasked, mask *Node) {
	if x.Op == OpView && x.Value == value && slices.Equal(x.Dims, x.Args[0].Dims) &&
		slices.Equal(x.Map, Coords(x.Dims)) {
		return x.Args[0], x
	}
	return x, nil
}

// isOperand reports whether x goes with scores of the given dims, and is broadcast along an axis unless that is
// negative.
func isOperand(x *Node, scores []index.Dim, broadcast int) bool {
	rank := len(scores)
	return rank >= 2 && len(x.Dims) == rank+1 && x.Dims[rank].IsConst() && x.Dims[rank].Most() <= MaxHead &&
		(broadcast < 0 || x.Dims[broadcast] == index.One) &&
		x.Type.IsFloat() && x.Type.Bits() >= 8 && x.Type != tensor.F64 &&
		slices.EqualFunc(x.Dims[:rank], scores, func(own, all index.Dim) bool { return own == all || own == index.One })
}

func (n *Node) verifyAttention() error {
	first, rank := n.Args[0], len(n.Args[0].Dims)
	switch {
	case n.Type != tensor.F32:
		return errors.New("must be f32")
	case n.Op == OpScores:
		if keys := n.Args[1]; !isOperand(first, n.Dims, rank-2) || !isOperand(keys, n.Dims, rank-3) ||
			first.Type != keys.Type || first.Dims[rank-1] != keys.Dims[rank-1] {
			return errors.New("needs queries and keys of one type and head size")
		}
	case !n.Op.ConsumesScores():
		if first.Op != OpAttention || !slices.Equal(n.Dims, RowDims(first.Dims)) {
			return errors.New("needs an attention, and has one element for each of its rows")
		}
	case first.Type != n.Type || rank < 2 || !slices.IsSorted(n.Axes) ||
		slices.ContainsFunc(n.Axes, func(axis int) bool { return axis < 0 || axis >= rank }):
		return errors.New("needs f32 scores, and some of their axes")
	case n.Op != OpScoreSum && (!isOperand(n.Args[1], first.Dims, -1) || len(n.Axes) == 0), n.Op == OpAttention &&
		!slices.Equal(n.Args[2].Dims, first.Dims):
		return errors.New("needs values and factors that go with the scores")
	case !isMultiple(n.Elements(), index.Product(n.Remaining())):
		return errors.New("needs dims that hold the elements that remain")
	}
	return nil
}

func isMultiple(a, b index.Dim) bool {
	_, divides := a.Divided(b)
	return divides
}
