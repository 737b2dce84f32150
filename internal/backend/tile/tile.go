package tile

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Tile is a block of values in registers.
type Tile struct {
	Layout layout.Layout
	Regs   *kernel.Memory
	// Scales holds those of a fragment for a block-scaled matrix instruction, in [TiledMMA.OfScales]'s layout.
	Scales *kernel.Memory

	width int // of the vectors in which it is loaded
	// inWords says that its narrow elements stay packed as they were loaded, so that nothing waits for the load before
	// they are used. [Builder.Element] reads them.
	inWords bool
	// widenedFrom, unless it is 0, is the type of its elements, of which each has a word to itself.
	widenedFrom tensor.Type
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
	return Tile{Layout: l, Regs: b.registers(stem, t, l.Regs())}
}

func (b *Builder) registers(stem string, t tensor.Type, count int) *kernel.Memory {
	m := &kernel.Memory{Name: b.label(stem+"_regs", b.innermost()), Space: kernel.Register, Type: t, Len: count}
	b.Emit(&kernel.Declare{Mem: m})
	return m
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

// Reduce reduces each row of a tile: within threads, then across lanes, then across waves. Every thread that held part
// of a row gets the same result, bit for bit.
func (b *Builder) Reduce(stem string, t Tile, op ir.Op) Tile {
	kind := t.Regs.Type
	rows := Tile{Layout: t.Layout.Collapse(reducedAxis), Regs: t.Regs}
	if rows.Layout.Regs() < t.Layout.Regs() {
		rows = b.Fill(stem, kind, rows.Layout, identity(op, kind))
		b.Each(t.Layout, func(e Element) { b.Accumulate(rows, e, op, Read(t.At(e))) })
	}
	if laneBits := layout.Moving(t.Layout.Lane, reducedAxis); len(laneBits) > 0 {
		b.Each(rows.Layout, func(e Element) {
			for _, bit := range laneBits { // a butterfly, after which all these lanes have the result
				other := Apply(ir.OpShuffleXor, kind, Read(rows.At(e)))
				other.LaneMask = 1 << bit
				b.Accumulate(rows, e, op, other)
			}
		})
	}
	if waveBits := layout.Moving(t.Layout.Wave, reducedAxis); len(waveBits) > 0 {
		b.reduceAcrossWaves(stem, rows, op, waveBits)
	}
	return rows
}

const reducedAxis = 1

// reduceAcrossWaves combines the results of the waves that differ in some bits of their number. Each leaves its own in
// one column of a matrix in shared memory, and then reduces that matrix's rows.
func (b *Builder) reduceAcrossWaves(stem string, rows Tile, op ir.Op, waveBits []int) {
	kind, height, waves := rows.Regs.Type, rows.Layout.Shape()[0], 1<<len(waveBits)
	matrix := rows.Layout
	matrix.Wave = slices.Clone(matrix.Wave)
	for i, bit := range waveBits {
		matrix.Wave[bit][reducedAxis] = 1 << i
	}
	shape := layout.Coord{height, waves}
	partials := b.Shared(stem, kind, shape.Area(), b.Kernel.SharedBytes)
	place := layout.Shared{Shape: shape, Vec: height, PerPhase: 1, MaxPhase: 1}
	if num.IsPow2(height) {
		place = layout.Swizzle(shape, 0, kind.Size(), b.Chip.Banks, BankPattern(matrix, 0, kind.Size()))
	}
	vars := Vars(shape)
	b.Store(Tile{Layout: matrix, Regs: rows.Regs}, Access{Vars: vars, Mem: partials, Offset: place.Offset(vars)})
	b.Barrier()
	b.Each(rows.Layout, func(e Element) {
		partial := func(wave index.Expr) *kernel.Value {
			return Read(b.ref(partials, place.Offset(layout.Point{e.Point[0], wave})))
		}
		b.Assign(rows.At(e), partial(index.Const(0)))
		b.Unrolled("wave", waves-1, func(wave index.Expr) { b.Accumulate(rows, e, op, partial(wave.Plus(1))) })
	})
}

func identity(op ir.Op, t tensor.Type) float64 {
	if op == ir.OpMaxNumber {
		op = ir.OpMax
	}
	return op.Identity(t)
}
