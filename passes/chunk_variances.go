package passes

import (
	"slices"
	"sync"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// chunkVariances is for a mean and a variance over rows that many workgroups share, as in a batch norm or a group norm.
// It takes both in one reading, and in two launches instead of four. Each chunk has a mean m of its own, and for any c
// its n elements have
//
//	Σ(x - c)² = Σ(x - m)² + n (m - c)²
//
// in which nothing cancels (Chan, Golub and LeVeque, "Algorithms for Computing the Sample Variance", 1983).
func chunkVariances(m *ir.Module, chip *target.Chip) {
	analysis := sync.OnceValue(func() schedule.Analysis { return schedule.Analyse(m.Funcs[0], chip) })
	sumsOf, sumBefore, isChunked := map[*ir.Node][]*ir.Node{}, map[*ir.Node]*ir.Node{}, map[*ir.Node]bool{}
	for _, n := range m.Funcs[0].Nodes {
		if n.Op != ir.OpReduce || n.Combine != ir.OpAdd || !n.Type.IsFloat() || !index.AllConst(n.Args[0].Dims...) {
			continue
		}
		x, _ := matchSquaredDeviations(n)
		at := slices.IndexFunc(sumsOf[x], func(sum *ir.Node) bool { return slices.Equal(sum.Axes, n.Axes) })
		if at >= 0 && analysis().Splits(n) > 1 && !analysis().SuitsCluster(n) {
			sumBefore[n], isChunked[sumsOf[x][at]] = sumsOf[x][at], true
		}
		summed := unrounded(n.Args[0])
		sumsOf[summed] = append(sumsOf[summed], n)
	}
	if len(sumBefore) == 0 {
		return
	}
	chunksOf := map[*ir.Node]chunkMoments{}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		switch {
		case sumBefore[old] != nil:
			_, centre := matchSquaredDeviations(n)
			return chunksOf[sumBefore[old]].squaresAbout(f, centre, n)
		case isChunked[old]:
			chunksOf[old] = newChunkMoments(f, unrounded(n.Args[0]), chooseChunks(old, analysis()))
			return combineChunks(f, chunksOf[old].sums, n)
		}
		return f.Add(n)
	})
	simplify(m, chip)
}

// matchSquaredDeviations matches Σ(x - centre)², with one centre for all the terms of a sum, or returns nil.
func matchSquaredDeviations(sum *ir.Node) (x, centre *ir.Node) {
	square := unrounded(sum.Args[0])
	if square.Op != ir.OpMul || square.Args[0] != square.Args[1] || unrounded(square.Args[0]).Op != ir.OpSub {
		return nil, nil
	}
	difference := unrounded(square.Args[0])
	x, centre = unrounded(difference.Args[0]), difference.Args[1]
	if centre.Op != ir.OpView || len(centre.Valid) > 0 {
		return nil, nil
	}
	for _, v := range num.Pick(ir.Coords(centre.Dims), sum.Axes) {
		if slices.ContainsFunc(centre.Map, func(e index.Expr) bool { return e.Uses(v) }) {
			return nil, nil
		}
	}
	return x, centre
}

// chunks cuts some of a reduction's axes, from the slowest to the fastest, into runs that registers can hold.
type chunks struct {
	axes   []int
	length int
}

// chooseChunks leaves out the fastest axes if those make only a short run in memory, as the channels of a group do.
// The threads then read along them and the kept axes together.
func chooseChunks(sum *ir.Node, analysis schedule.Analysis) chunks {
	const shortRun, acrossRows, alongRows = 64, 128, 4096
	x, axes := sum.Args[0], analysis.ReducedAxes(sum)
	run, inner := 1, len(axes)
	for inner > 0 && analysis.Locality[x].Strides[axes[inner-1]] == run {
		inner--
		run *= x.Dims[axes[inner]].Int()
	}
	if run >= shortRun || index.Product(num.Pick(x.Dims, axes[:inner])).Int() < acrossRows {
		return chunks{axes: axes, length: alongRows}
	}
	const manyElements = 1 << 24 // from which longer chunks still fill the chip
	return chunks{axes: axes[:inner], length: acrossRows << num.Bit(x.Elements().Int() >= manyElements)}
}

// view shows x as [chunks, its own axes..., length], where those that are cut have a length of 1. It pads with zeros.
func (c chunks) view(f *ir.Func, x *ir.Node) *ir.Node {
	cut := num.Pick(x.Dims, c.axes)
	dims := slices.Concat([]index.Dim{index.Product(cut).CeilDiv(c.length)}, x.Dims, index.Dims(c.length))
	for _, axis := range c.axes {
		dims[1+axis] = index.One
	}
	coords := ir.Coords(dims)
	at, position := slices.Clone(coords[1:len(dims)-1]), coords[0].Mul(c.length).Add(coords[len(dims)-1])
	for i, e := range index.Unflatten(position, cut) {
		at[c.axes[i]] = e
	}
	view := f.View(x, dims, at)
	view.Valid = index.Below(position, index.Product(cut))
	return view
}

// chunkMoments holds, for each chunk, its number of elements, their sum, and that of their squares about their mean.
type chunkMoments struct{ counts, sums, squares *ir.Node }

func newChunkMoments(f *ir.Func, x *ir.Node, c chunks) chunkMoments {
	elements, isElement := c.view(f, x), c.view(f, f.Const(x.Type, x.Dims, 1))
	dims, within := ir.RowDims(elements.Dims), []int{len(elements.Dims) - 1}
	left := index.Product(num.Pick(x.Dims, c.axes)).Sub(ir.Coords(dims)[0].Mul(c.length))
	counts := f.Cast(f.Index(dims, left.Min(index.Const(c.length))), x.Type)
	sums := f.Reduce(ir.OpAdd, elements, within, dims)
	means := f.Broadcast(f.Apply(ir.OpDiv, sums, counts), elements.Dims)
	deviations := f.Apply(ir.OpMul, f.Apply(ir.OpSub, elements, means), isElement)
	squares := f.Reduce(ir.OpAdd, f.Apply(ir.OpMul, deviations, deviations), within, dims)
	return chunkMoments{counts, f.Apply(ir.OpMaterialise, sums), f.Apply(ir.OpMaterialise, squares)}
}

// squaresAbout replaces a sum of squared deviations from a centre.
func (c chunkMoments) squaresAbout(f *ir.Func, centre, sum *ir.Node) *ir.Node {
	dims := c.sums.Dims
	centres := f.View(centre, dims, ir.Coords(dims)[1:len(dims)-1])
	offsets := f.Apply(ir.OpSub, f.Apply(ir.OpDiv, c.sums, c.counts), centres)
	between := f.Apply(ir.OpMul, f.Apply(ir.OpMul, offsets, offsets), c.counts)
	return combineChunks(f, f.Apply(ir.OpAdd, c.squares, between), sum)
}

// combineChunks adds up the chunks' terms of a sum.
func combineChunks(f *ir.Func, terms, sum *ir.Node) *ir.Node {
	axes := []int{0}
	for _, axis := range sum.Axes {
		axes = append(axes, 1+axis)
	}
	total := f.Reduce(ir.OpAdd, terms, axes, sum.Dims)
	total.Name = sum.Name
	return total
}
