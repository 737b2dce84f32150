package pointwise

import (
	"fmt"

	"hipdnn/internal/backend/emit"
	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

// EmitInvert inverts a table of indices: out[table[i]] = i, wherever that lies within out.
func EmitInvert(g *emit.Generator) {
	table, out := g.Anchors[0].Args[0], g.Stores[0]
	threads := g.ThreadsFor(table.Elements().Typical())
	g.Kernel.Summary = fmt.Sprintf("Inverts a table of %v indices.", table.Elements())
	g.Grid(table.Elements().CeilDiv(threads), threads, func(block index.Expr) {
		i := block.Mul(threads).Add(g.Kernel.Thread)
		// Clamping to just outside the range keeps the guard's arithmetic within 32 bits.
		target := g.TableEntry(table, i).Between(index.Const(-1), out.Elements())
		g.If(index.Below(i, table.Elements()).And(index.Below(target, out.Elements())), func() {
			g.Assign(kernel.Ref{Mem: g.Params[out.Buffer], Index: target}, g.Index(i))
		})
	})
}
