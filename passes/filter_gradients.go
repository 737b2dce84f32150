package passes

import (
	"slices"

	"hipdnn/internal/backend/kernels/reduce"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// The filter gradient of a depthwise or grouped convolution is a batch of tiny GEMMs with a very long K. These passes
// reshape it, for images whose channels are last, so that a load serves many products.

// correlation is a sum along an axis of a signal times a shifted copy of another, for each of a few shifts.
type correlation struct {
	sum      *ir.Node
	shifted  int   // the side of the product that the shifts move
	runAlong int   // the reduced axis that they move along
	rowAxes  []int // the other reduced axes, from the slowest to the fastest
}

// splitCorrelations cuts the sum of a depthwise filter gradient into parts of a few image rows, and each row into short
// runs. A part is then a stencil: its thread holds a whole row of taps, which share the inputs under a run.
func splitCorrelations(m *ir.Module, chip *target.Chip) {
	if chip.IsCPU() {
		return
	}
	analysis := schedule.Analyse(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		c, found := findCorrelation(old, analysis)
		if !found {
			return f.Add(n)
		}
		c.sum = n
		return c.split(f)
	})
}

func findCorrelation(n *ir.Node, analysis schedule.Analysis) (c correlation, found bool) {
	const leastProducts, mostConvolutionStride = 1 << 24, 2
	if n.Op != ir.OpReduce || n.Combine != ir.OpAdd || n.Args[0].Op != ir.OpMul ||
		n.Args[0].Elements().Typical() < leastProducts {
		return c, false
	}
	product := n.Args[0]
	for side, x := range product.Args {
		reduced := analysis.Locality.Order(x, n.Axes)
		c = correlation{sum: n, shifted: side, rowAxes: reduced[:len(reduced)-1], runAlong: reduced[len(reduced)-1]}
		own, other := analysis.Locality[x].Strides, analysis.Locality[product.Args[1-side]].Strides
		width, isConst := product.Dims[c.runAlong].Constant()
		if !isConst || width > reduce.LongestWindow || !analysis.Locality.Faster(x, n.Kept(), n.Axes) ||
			index.Product(num.Pick(product.Dims, n.Axes)).Typical() < reduce.LongestWindow {
			continue
		}
		for _, axis := range n.Kept() {
			shifts, isConst := product.Dims[axis].Constant()
			if isConst && shifts > 1 && shifts <= reduce.MostOutputsPerThread && own[axis] > 0 && other[axis] == 0 &&
				(own[c.runAlong] == own[axis] || own[c.runAlong] == mostConvolutionStride*own[axis]) {
				return c, true
			}
		}
	}
	return c, false
}

// runLength returns the length of a run that pads a row least, and of several the longest.
func runLength(width int) (best int) {
	const shortest, longest = 4, 7
	best = longest
	for length := longest; length >= shortest; length-- {
		if num.RoundUp(width, length) < num.RoundUp(width, best) {
			best = length
		}
	}
	return best
}

// rowsPerPart returns how many rows give a part enough terms. It prefers a number that divides all the rows.
func rowsPerPart(rows index.Dim, width int) int {
	least := num.CeilDiv(reduce.LongWindow, width)
	for count := least; count < 2*least && count*width <= reduce.LongestWindow; count++ {
		if rows.MultipleOf(count) {
			return count
		}
	}
	return least
}

// split adds the parts, over the axes [part, kept..., row, run, place in the run], and the sum of those.
func (c correlation) split(f *ir.Func) *ir.Node {
	product, kept := c.sum.Args[0], c.sum.Kept()
	rowDims, width := num.Pick(product.Dims, c.rowAxes), product.Dims[c.runAlong].Int()
	rows, run := index.Product(rowDims), runLength(width)
	runs := num.CeilDiv(width, run)
	each := rowsPerPart(rows, runs*run)
	parts := []index.Dim{rows.CeilDiv(each)}
	dims := slices.Concat(parts, num.Pick(product.Dims, kept), index.Dims(each, runs, run))

	coords, at, first := ir.Coords(dims), make([]index.Expr, len(product.Dims)), 1+len(kept)
	for i, axis := range kept {
		at[axis] = coords[1+i]
	}
	row := coords[0].Mul(each).Add(coords[first])
	for i, e := range index.Unflatten(row, rowDims) {
		at[c.rowAxes[i]] = e
	}
	at[c.runAlong] = coords[first+1].Mul(run).Add(coords[first+2])
	// The threads follow the first factor, and the shifted one puts the parts that share inputs side by side.
	view := f.View(f.Apply(ir.OpMul, product.Args[c.shifted], product.Args[1-c.shifted]), dims, at)
	view.Valid = index.Below(row, rows).And(index.Below(at[c.runAlong], width))

	partial := f.Reduce(ir.OpAdd, view, num.Range(first, len(dims)), slices.Concat(parts, c.sum.Dims))
	total := f.Reduce(ir.OpAdd, partial, []int{0}, c.sum.Dims)
	partial.Name, total.Name = c.sum.Name, c.sum.Name
	return total
}

// mergeGradientGroups joins neighbouring groups of a filter gradient into one GEMM, and keeps the diagonal blocks of
// its result. The other blocks cost products that would idle, and in return both operands are read in whole cache
// lines.
func mergeGradientGroups(m *ir.Module, chip *target.Chip) {
	const (
		leastMultiplications = 1 << 26
		// The merged GEMM has a row for so many of the chip's FLOPs in a clock, within these limits.
		flopsPerRow, leastRows, mostRows = 32, 16, 64
	)
	analysis := schedule.Analyse(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op != ir.OpContract || index.Product(n.Loops()).Typical() < leastMultiplications ||
			n.Args[tile.A].Type.Size() != 2 || chip.AtomFor(n.Args[tile.A].Type, n.Args[tile.B].Type, n.Type).IsFMA() {
			return f.Add(n)
		}
		g, found := findGroups(old, analysis)
		if !found {
			return f.Add(n)
		}
		loops, rows := n.Loops(), num.Clamp(chip.HalfFLOPs/flopsPerRow, leastRows, mostRows)
		widest := max(loops[g.channelAxes[tile.A]].Int(), loops[g.channelAxes[tile.B]].Int())
		merged := num.GCD(loops[g.axis].Int(), num.FloorPow2(max(rows/widest, 1)))
		// The blocks off the diagonal are written too, which only a long sum makes up for.
		if merged == 1 || index.Product(num.Pick(loops, n.Axes)).Typical() < rows*rows {
			return f.Add(n)
		}
		return g.merge(f, n, merged)
	})
}

// groups is a batch axis that continues, in the memory of each operand, an axis that only that operand has.
type groups struct {
	axis        int
	channelAxes [2]int
}

func findGroups(n *ir.Node, analysis schedule.Analysis) (g groups, found bool) {
	p, kept := analysis.GEMM(n), n.Kept()
	if !index.AllConst(num.Pick(n.Loops(), kept)...) {
		return g, false
	}
	for side := range n.Args {
		g.channelAxes[side] = p.Access(side).FastestAxis
		if !slices.Contains(kept, g.channelAxes[side]) || n.Args[1-side].Dims[g.channelAxes[side]] != index.One {
			return g, false
		}
	}
	continues := func(side, axis int) bool {
		x, channels := n.Args[side], g.channelAxes[side]
		strides := analysis.Locality[x].Strides
		return x.Dims[axis] != index.One && axis != channels &&
			strides[axis] == x.Dims[channels].Int()*strides[channels]
	}
	for _, g.axis = range kept {
		if continues(tile.A, g.axis) && continues(tile.B, g.axis) {
			return g, true
		}
	}
	return g, false
}

func (g groups) merge(f *ir.Func, n *ir.Node, merged int) *ir.Node {
	loops, kept, resultDims := n.Loops(), n.Kept(), n.Dims
	for side, x := range n.Args {
		axis, dims := g.channelAxes[side], slices.Clone(x.Dims)
		dims[g.axis], dims[axis] = dims[g.axis].Div(merged), dims[axis].Mul(merged)
		at := ir.Coords(dims)
		at[g.axis] = at[g.axis].Mul(merged).Add(at[axis].Over(loops[axis]))
		at[axis] = at[axis].Rem(loops[axis])
		n.Args[side] = f.View(x, dims, at)
	}
	n.Dims = num.Pick(n.Loops(), kept)
	f.Add(n)

	at := make([]index.Expr, len(loops))
	for i, e := range ir.Reshaped(ir.Coords(resultDims), resultDims, num.Pick(loops, kept)) {
		at[kept[i]] = e
	}
	for _, axis := range g.channelAxes {
		at[axis] = at[g.axis].Mod(merged).Times(loops[axis]).Add(at[axis])
	}
	at[g.axis] = at[g.axis].Div(merged)
	return f.View(n, resultDims, num.Pick(at, kept))
}
