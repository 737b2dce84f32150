package passes

import (
	"hipdnn/internal/backend/kernels/sorting"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// splitSorts cuts rows that are too long for one workgroup into chunks, which are sorted on their own. If few keys are
// wanted, those that each chunk offers are sorted again. Otherwise the chunks are merged in pairs.
func splitSorts(m *ir.Module, chip *target.Chip) {
	rewrite(m.Funcs[0], func(f *ir.Func, _, n *ir.Node) *ir.Node {
		if n.Op != ir.OpSort {
			return f.Add(n)
		}
		return sortInChunks(f, contenders(f, n.Args[0], n.LastDim(), chip), n.LastDim(), chip)
	})
}

// contenders drops most keys of long rows of which few are wanted. It cuts each row into groups, and keeps as many as
// keys are wanted: those with the least minima. Finding the minima takes one comparison for each key, and a sort
// dozens.
func contenders(f *ir.Func, keys *ir.Node, count index.Dim, chip *target.Chip) *ir.Node {
	const group, leastShrinkage, keysWorthALaunch = 32, 8, 4096 // for each compute unit
	rows, length := keys.Dims[0], keys.Dims[1]
	if !count.IsConst() || length.Least() < leastShrinkage*group*count.Int() ||
		keys.Elements().Typical() < keysWorthALaunch*chip.ComputeUnits {
		return keys
	}
	groups := inChunks(f, keys, group)
	minima := f.Apply(ir.OpMaterialise, f.Reduce(ir.OpMin, groups, []int{2}, groups.Dims[:2]))
	best := sortInChunks(f, minima, count, chip)
	columns := f.Table(f.Apply(ir.OpBitAnd, best, f.Const(best.Type, best.Dims, ir.KeyColumnMask)))

	dims := []index.Dim{rows, count.Mul(group)}
	kept := f.Gather(keys, dims, func(view *ir.Node) []index.Expr {
		row, place := ir.Coords(dims)[0], ir.Coords(dims)[1]
		column := view.Lookup(columns, row.Times(count).Add(place.Div(group)), index.Zero, length.Plus(-1))
		return []index.Expr{row, column.Div(group).Mul(group).Add(place.Mod(group))}
	})
	kept.Value = ir.LastKey
	return kept
}

// inChunks cuts each row of a matrix of keys into chunks, and pads the last of them.
func inChunks(f *ir.Func, keys *ir.Node, chunk int) *ir.Node {
	dims := []index.Dim{keys.Dims[0], keys.Dims[1].CeilDiv(chunk), index.Const(chunk)}
	at := ir.Coords(dims)
	chunks := f.View(keys, dims, []index.Expr{at[0], at[1].Mul(chunk).Add(at[2])})
	chunks.Value = ir.LastKey
	return chunks
}

// sortInChunks returns the least keys in each row of a matrix.
func sortInChunks(f *ir.Func, keys *ir.Node, count index.Dim, chip *target.Chip) *ir.Node {
	rows, length := keys.Dims[0], keys.Dims[1]
	chunk, merged := sorting.ChunkLength(length.Most(), count.Most(), chip)
	if length.Most() <= chunk {
		return f.Sort(keys, count)
	}
	chunks := inChunks(f, keys, chunk)
	dims := chunks.Dims
	if !merged {
		offered := f.Sort(chunks, index.Const(count.Most()))
		return sortInChunks(f, f.Reshape(offered, []index.Dim{rows, dims[1].Mul(count.Most())}), count, chip)
	}
	runs := f.Sort(chunks, dims[2])
	for run := chunk; run < length.Most(); run *= 2 {
		if 2*run >= length.Most() {
			dims = []index.Dim{rows, count}
		}
		runs = f.Add(&ir.Node{Op: ir.OpMerge, Type: runs.Type, Dims: dims, Args: []*ir.Node{runs}, Run: run})
	}
	return runs
}
