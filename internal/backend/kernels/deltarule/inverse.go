package deltarule

import (
	"fmt"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// EmitInverse emits the kernel for an [ir.OpUnitLowerInverse]. A workgroup has some matrices side by side in shared
// memory, and each thread finds one column of an inverse by forward substitution.
func EmitInverse(g *emit.Generator) {
	const threads = 128
	n := g.Anchors[0]
	side, rowAxis := n.LastDim().Int(), len(n.Dims)-2
	space := emit.Space{Dims: n.Dims, Modes: [][]int{{rowAxis}, append(num.Range(0, rowAxis), rowAxis+1)}}
	shape := layout.Coord{side, threads}
	l := g.Blocked(shape, layout.Coord{side, 1}, emit.Columns, threads)
	g.Kernel.Summary = fmt.Sprintf("Inverts %v triangular matrices of %d x %d.",
		index.Product(n.Dims[:rowAxis]), side, side)
	g.Grid(space.Tiles(shape)[emit.Columns], threads, func(block index.Expr) {
		matrices := g.Shared("matrices", n.Type, shape.Area(), 0)
		element := func(row, column index.Expr) kernel.Ref {
			return kernel.Ref{Mem: matrices, Index: row.Mul(threads).Add(column)}
		}
		ev := g.NewEvaluator(shape)
		at, guard := space.TilePoint(ev.Vars, shape, index.Zero, block)
		given := ev.Bind(n.Args[0], at, guard)
		ev.Load(l, false)
		ev.ForEach(nil, func(e *emit.Element) { g.Assign(element(e.At.Point[0], e.At.Point[1]), e.Guarded(given, 0)) })
		g.Barrier()

		g.Origin = n.Origin
		inverse := g.Map("inverse", n.Type, l, func(e tile.Element) *kernel.Value {
			isDiagonal := index.Below(e.Point[emit.Rows].Sub(e.Point[emit.Columns].Mod(side)), 1)
			return g.Where(isDiagonal, tile.Const(n.Type, 1), 0)
		})
		own := func(row index.Expr) kernel.Ref { return kernel.Ref{Mem: inverse.Regs, Index: row} }
		first := g.NameIndex("first_column", g.Kernel.Thread.Div(side).Mul(side))
		for row := 1; row < side; row++ {
			sum := own(index.Const(row))
			g.Unrolled("earlier", row, func(earlier index.Expr) {
				factor := tile.Read(element(index.Const(row), first.Add(earlier)))
				term := tile.Apply(ir.OpMul, n.Type, factor, tile.Read(own(earlier)))
				g.Assign(sum, tile.Apply(ir.OpSub, n.Type, tile.Read(sum), term))
			})
			g.PinResult(sum) // or the compiler would read the whole matrix first
		}
		g.Results[n] = inverse
		g.NewEvaluator(shape).Store(l, g.Stores, at, guard)
	})
}
