package passes

import (
	"slices"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// batchedGEMVToReduction turns a batch of matrix-vector products, such as a depthwise convolution, into a multiply and
// a reduction. A matrix instruction would mostly idle on them, and could not read along the batch. It does the same
// to a single one: see [suitsRowReductions].
func batchedGEMVToReduction(m *ir.Module, chip *target.Chip) {
	const largeResult, smallShare = 1 << 19, 32
	analysis, anchors := schedule.Analyse(m.Funcs[0], chip), latestAnchors(m.Funcs[0])
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op != ir.OpContract {
			return f.Add(n)
		}
		p := analysis.GEMM(old)
		if suitsRowReductions(old, p, anchors) {
			return sumOfProducts(f, n)
		}
		if min(p.M(), p.N()) > 1 || p.Batch() == 1 {
			return f.Add(n)
		}
		// Threads will follow the large operand. A small one, which they all read, is repacked to match.
		fastest := [2]int{p.Access(tile.A).FastestAxis, p.Access(tile.B).FastestAxis}
		for side, x := range n.Args {
			wanted := fastest[1-side]
			isSmall := n.Elements().Typical() >= largeResult &&
				x.Elements().Typical() <= n.Elements().Div(smallShare).Typical()
			if isSmall && wanted >= 0 && fastest[side] != wanted && sourceAxis(x, wanted) >= 0 {
				n.Args[side] = repacked(f, x, wanted, x.Dims[wanted])
			}
		}
		return sumOfProducts(f, n)
	})
}

// suitsRowReductions reports whether a product is one vector times plain weights. Small workgroups that each read a few
// whole rows of those draw more bandwidth than a GEMV's do. A vector that comes from a norm stays with the GEMV, which
// can compute that norm too, unless the matrix is huge.
func suitsRowReductions(n *ir.Node, p gemm.Problem, latestAnchors map[*ir.Node]*ir.Node) bool {
	const hugeMatrix = 1 << 26 // elements
	vector, weights := behindViews(n.Args[tile.A]), behindViews(n.Args[tile.B])
	hasPlainWeights := weights.Op == ir.OpLoad && weights.Type.IsHalf()
	if !index.AllConst(n.Loops()...) || p.M() != 1 || !hasPlainWeights || !p.SuitsGEMV() {
		return false
	}
	anchor := latestAnchors[vector]
	if anchor == nil {
		return vector.Op == ir.OpLoad
	}
	return anchor.Op != ir.OpReduce || p.N()*p.K() >= hugeMatrix
}

// sumOfProducts adds a multiplication and a reduction that stand for a contraction.
func sumOfProducts(f *ir.Func, n *ir.Node) *ir.Node {
	factor := func(x *ir.Node) *ir.Node { return f.Cast(f.Broadcast(x, n.Loops()), n.Type) }
	sum := f.Reduce(ir.OpAdd, f.Apply(ir.OpMul, factor(n.Args[tile.A]), factor(n.Args[tile.B])), n.Axes, n.Dims)
	sum.Name = n.Name
	return sum
}

// accumulateInIntegers gives a float GEMM of 8-bit integers to an integer matrix instruction, if no sum can overflow.
func accumulateInIntegers(m *ir.Module, chip *target.Chip) {
	const longestK = 1 << 15 // each product is below 2^16
	rewrite(m.Funcs[0], func(f *ir.Func, _, n *ir.Node) *ir.Node {
		f.Add(n)
		if n.Op != ir.OpContract || n.Type != tensor.F32 ||
			index.Product(num.Pick(n.Loops(), n.Axes)).Most() > longestK ||
			chip.AtomFor(n.Args[tile.A].Type, n.Args[tile.B].Type, tensor.I32).IsFMA() {
			return n
		}
		n.Type = tensor.I32
		return f.Cast(n, tensor.F32)
	})
}

// mergeConvGroups joins neighbours in a large batch of thin GEMMs, such as a convolution's small groups, into one GEMM
// with a block-diagonal B. Threads then read whole vectors of A, and the zeros fill columns of the matrix instruction
// that would idle.
func mergeConvGroups(m *ir.Module, chip *target.Chip) {
	const atomColumns, leastMultiplications = 16, 1 << 26
	analysis := schedule.Analyse(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op != ir.OpContract || index.Product(n.Loops()).Typical() < leastMultiplications ||
			chip.AtomFor(n.Args[tile.A].Type, n.Args[tile.B].Type, n.Type).IsFMA() {
			return f.Add(n)
		}
		p, a := analysis.GEMM(old), n.Args[tile.A]
		channelAxis := p.Access(tile.A).FastestAxis
		if p.N() > atomColumns/2 || !slices.Contains(n.Axes, channelAxis) || !index.AllConst(n.Args[tile.B].Dims...) {
			return f.Add(n)
		}
		// The groups lie along a batch axis that continues the channels in memory.
		strides := analysis.Locality[old.Args[tile.A]].Strides
		groupAxis := slices.IndexFunc(num.Range(0, len(strides)), func(axis int) bool {
			return strides[axis] == a.Dims[channelAxis].Int()*strides[channelAxis] &&
				n.Args[tile.B].Dims[axis] != index.One && !slices.Contains(n.Axes, axis)
		})
		if groupAxis >= 0 && a.Dims[groupAxis].MultipleOf(2) {
			makeBlockDiagonal(f, n, groupAxis, channelAxis, num.GCD(a.Dims[groupAxis].Int(),
				num.CeilPow2(atomColumns/p.N())))
		}
		return f.Add(n)
	})
}

// makeBlockDiagonal merges so many groups of a contraction into one. Their channels are concatenated, and a new axis of
// N, after the groups', says which of them an output belongs to.
func makeBlockDiagonal(f *ir.Func, n *ir.Node, groupAxis, channelAxis, merged int) {
	channels, memberAxis := n.Args[tile.A].Dims[channelAxis], groupAxis+1
	members := [...]int{tile.A: 1, tile.B: merged}
	for side, x := range n.Args {
		dims := slices.Clone(x.Dims)
		dims[groupAxis], dims[channelAxis] = dims[groupAxis].Div(merged), channels.Mul(merged)
		dims = slices.Insert(dims, memberAxis, index.Const(members[side]))
		outputMember, at := ir.Coords(dims)[memberAxis], slices.Delete(ir.Coords(dims), memberAxis, memberAxis+1)
		inputMember := at[channelAxis].Over(channels)
		at[groupAxis] = at[groupAxis].Mul(merged).Add(inputMember)
		at[channelAxis] = at[channelAxis].Rem(channels)
		n.Args[side] = f.View(x, dims, at)
		if side == tile.B {
			n.Args[side].Valid = index.Below(inputMember.Sub(outputMember), 1) // on the diagonal
		}
	}
	renumbered := func(axis int) int { return axis + num.Bit(axis >= memberAxis) }
	n.Args[tile.B] = f.Apply(ir.OpMaterialise, n.Args[tile.B])
	n.Args[tile.B].Axes = []int{renumbered(channelAxis)}
	n.Axes = slices.Clone(n.Axes)
	for i, axis := range n.Axes {
		n.Axes[i] = renumbered(axis)
	}
}
