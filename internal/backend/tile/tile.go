package tile

import (
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// Tile is a block of values in registers.
type Tile struct {
	Layout layout.Layout
	Regs   *kernel.Memory
}

// Element is one of a thread's elements, inside [Builder.Each].
type Element struct {
	layout layout.Layout
	reg    index.Expr
	Point  layout.Point
}

// At returns the register that holds an element. The tile's layout may differ from the element's as
// [layout.Layout.Find] allows.
func (t Tile) At(e Element) kernel.Ref {
	return kernel.Ref{Mem: t.Regs, Index: t.Layout.Find(e.layout, e.reg)}
}

// Declare makes a tile with undefined contents.
func (b *Builder) Declare(stem string, t tensor.Type, l layout.Layout) Tile {
	m := &kernel.Memory{Name: b.label(stem+"_regs", len(b.scopes)-1), Space: kernel.Register, Type: t, Len: l.Regs()}
	b.Emit(&kernel.Declare{Mem: m})
	return Tile{l, m}
}

// Fill makes a tile that holds one value.
func (b *Builder) Fill(stem string, t tensor.Type, l layout.Layout, value float64) Tile {
	return b.Map(stem, t, l, func(Element) *kernel.Value { return Const(t, value) })
}

// Each runs body for every element that a thread holds.
func (b *Builder) Each(l layout.Layout, body func(e Element)) { b.vectors(l, 1, body) }

// vectors runs body for the first element of each run of width registers.
func (b *Builder) vectors(l layout.Layout, width int, body func(e Element)) {
	b.Unrolled("i", l.Regs()/width, func(i index.Expr) {
		body(Element{l, i.Mul(width), l.At(i.Mul(width), b.Kernel.Thread)})
	})
}

// Map makes a tile from the value of each element.
func (b *Builder) Map(stem string, t tensor.Type, l layout.Layout, value func(e Element) *kernel.Value) Tile {
	out := b.Declare(stem, t, l)
	b.Each(l, func(e Element) { b.Assign(out.At(e), value(e)) })
	return out
}

// Accumulate combines v into an element of a tile.
func (b *Builder) Accumulate(t Tile, e Element, op ir.Op, v *kernel.Value) {
	b.Assign(t.At(e), Apply(op, t.Regs.Type, Read(t.At(e)), v))
}

// Reduce folds each row of a tile: within threads, then across lanes, then across waves. Every
// thread that held part of a row gets the same result, bit for bit.
func (b *Builder) Reduce(stem string, t Tile, op ir.Op) Tile {
	const along = 1
	kind, rows := t.Regs.Type, Tile{t.Layout.Collapse(along), t.Regs}
	if rows.Layout.Regs() < t.Layout.Regs() {
		rows = b.Fill(stem, kind, rows.Layout, op.Identity(kind))
		b.Each(t.Layout, func(e Element) { b.Accumulate(rows, e, op, Read(t.At(e))) })
	}
	if lanes := layout.Moving(t.Layout.Lane, along); len(lanes) > 0 {
		b.Each(rows.Layout, func(e Element) {
			for _, bit := range lanes {
				b.Accumulate(rows, e, op, &kernel.Value{Op: ir.OpView, Type: kind, Args: []*kernel.Value{Read(rows.At(e))}, LaneMask: 1 << bit})
			}
		})
	}
	waves := layout.Moving(t.Layout.Wave, along)
	if len(waves) == 0 {
		return rows
	}

	// Each wave leaves its results in a column of its own.
	columns, count := rows.Layout, 1<<len(waves)
	columns.Wave = rows.Layout.Collapse(along).Wave
	for i, bit := range waves {
		columns.Wave[bit][along] = 1 << i
	}
	height := rows.Layout.Shape()[0]
	partial := b.Shared(stem, kind, count*height, b.Kernel.SharedBytes)
	vars := Vars(layout.Coord{height, count})
	place := layout.Shared{Shape: layout.Coord{height, count}, Vec: height, PerPhase: 1, MaxPhase: 1}
	if height == num.CeilPow2(height) {
		place = layout.Swizzle(place.Shape, 0, kind.Size(), b.Chip.Banks, BankPattern(columns, 0, kind.Size()))
	}
	b.Store(Tile{columns, rows.Regs}, Access{Vars: vars, Mem: partial, Offset: place.Offset(vars)})
	b.Barrier()
	b.Each(rows.Layout, func(e Element) {
		b.Assign(rows.At(e), Read(b.ref(partial, place.Offset(layout.Point{e.Point[0], index.Const(0)}))))
		b.Unrolled("wave", count-1, func(w index.Expr) {
			b.Accumulate(rows, e, op, Read(b.ref(partial, place.Offset(layout.Point{e.Point[0], w.Plus(1)}))))
		})
	})
	return rows
}
