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
		return sortInChunks(f, n.Args[0], n.LastDim(), chip)
	})
}

// sortInChunks returns the least keys in each row of a matrix.
func sortInChunks(f *ir.Func, keys *ir.Node, count index.Dim, chip *target.Chip) *ir.Node {
	rows, length := keys.Dims[0], keys.Dims[1]
	chunk, merged := sorting.ChunkLength(length.Most(), count.Most(), chip)
	if length.Most() <= chunk {
		return f.Sort(keys, count)
	}
	dims := []index.Dim{rows, length.CeilDiv(chunk), index.Const(chunk)}
	at := ir.Coords(dims)
	chunks := f.View(keys, dims, []index.Expr{at[0], at[1].Mul(chunk).Add(at[2])})
	chunks.Value = ir.LastKey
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
