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

// VectorBytes is the most that one thread moves in one instruction.
const VectorBytes = 16

// Vars returns variables for the row and column within a tile.
func Vars(shape layout.Coord) layout.Point {
	return layout.Point{index.Var("row", shape[0]), index.Var("col", shape[1])}
}

// Bindings is the substitution that takes a tile's variables to an element.
func (e Element) Bindings(vars layout.Point) map[index.Expr]index.Expr {
	return map[index.Expr]index.Expr{vars[0]: e.Point[0], vars[1]: e.Point[1]}
}

// Access says where in memory each element of a tile lies.
type Access struct {
	Vars   layout.Point
	Mem    *kernel.Memory
	Offset index.Expr  // over Vars
	Guard  index.Guard // elsewhere, loads give zero and stores do nothing
	Atomic bool        // whether a store adds to what is there, atomically
	// InMainloop says that a load is repeated at offsets that move alike in all lanes.
	InMainloop bool
}

// longestRun returns the longest aligned run along an axis, up to limit, in which the guard does not
// change and the offset grows by stride at each step. For stride 1 the offset is aligned too.
func (a Access) longestRun(axis, stride, limit int) int {
	_, last := a.Vars[axis].Range()
	holds := func(width int) bool {
		lane := index.Var("lane", width)
		split := map[index.Expr]index.Expr{
			a.Vars[axis]: index.Var("vector", num.CeilDiv(last+1, width)).Mul(width).Add(lane),
		}
		base := a.Offset.Subst(split).Sub(lane.Mul(stride))
		return !base.Uses(lane) && (stride == 0 || base.MultipleOf(width)) && !a.Guard.Subst(split).Uses(lane)
	}
	limit = min(limit, num.CeilPow2(last+1))
	// Most vectors are as wide as they may be, so try that first.
	if stride != 0 && limit > 1 && holds(limit) {
		return limit
	}
	width := 1
	for width < limit && holds(2*width) {
		width *= 2
	}
	return width
}

// Width returns how many neighbours along an axis can move as one vector.
func (a Access) Width(axis int) int {
	return a.longestRun(axis, 1, num.FloorPow2(min(VectorBytes, a.Mem.Alignment)*8/a.Mem.Type.Bits()))
}

// RepeatsAlong reports whether each aligned run of so many neighbours along an axis reads one element.
func (a Access) RepeatsAlong(axis, length int) bool { return a.longestRun(axis, 0, length) == length }

// widest renumbers a layout's registers for the widest vectors that the access allows.
func (a Access) widest(l layout.Layout) (layout.Layout, int) {
	best, width := l, 1
	for _, axis := range [...]int{1, 0} {
		if along, run := l.Along(axis); run > width {
			if w := min(run, a.Width(axis)); w > width {
				best, width = along, w
			}
		}
	}
	return best, width
}

func (b *Builder) element(a Access, e Element) (kernel.Ref, index.Guard) {
	at := e.Bindings(a.Vars)
	if a.Mem.Space == kernel.Shared {
		return b.splitRef(a.Mem, a.Offset.Subst(at)), b.hoistGuard(a.Guard.Subst(at))
	}
	return b.ref(a.Mem, a.Offset.Subst(at)), b.hoistGuard(a.Guard.Subst(at))
}

// Load reads a tile. Along an axis that is broadcast, a thread reads the element once.
func (b *Builder) Load(stem string, l layout.Layout, a Access) Tile {
	t := b.DeclareFor(stem, l, a, false)
	b.LoadInto(t, a)
	return t
}

// DeclareFor makes the tile that [Builder.Load] would return, with undefined contents. If a loop carries it, narrow
// elements that are loaded singly get a word each. To pack them, the compiler would wait for the loads at once.
func (b *Builder) DeclareFor(stem string, l layout.Layout, a Access, carried bool) Tile {
	for axis, extent := range l.Shape() {
		if a.Mem.Space == kernel.Global { // a tile in shared memory is never broadcast
			l = l.Without(axis, 1, a.longestRun(axis, 0, num.CeilPow2(extent)))
		}
	}
	var t Tile
	t.Layout, t.width = a.widest(l)
	bits, count := a.Mem.Type.Bits(), l.Regs()
	t.inWords = a.InMainloop && !b.Chip.IsCPU() && byteBits%bits == 0 && a.Mem.Type != tensor.Bool &&
		t.width*bits >= wordBits
	if t.inWords {
		count = count * bits / byteBits
	} else if carried && t.width == 1 && count > 1 && bits >= byteBits && bits < wordBits &&
		a.Mem.Type != tensor.Bool {
		t.widenedFrom, t.Regs = a.Mem.Type, b.registers(stem, tensor.I32, count)
		return t
	}
	t.Regs = b.registers(stem, a.Mem.Type, count)
	return t
}

// LoadInto fills a tile from [Builder.DeclareFor]. The access must allow the same vectors as the one given there.
func (b *Builder) LoadInto(t Tile, a Access) {
	perByte := max(byteBits/a.Mem.Type.Bits(), 1)
	b.vectors(t.Layout, t.width, func(e Element) {
		if a.Mem.Type.Bits() < byteBits && !t.inWords {
			b.unpack(t, a, e, t.width)
			return
		}
		at := e.Bindings(a.Vars)
		c := b.read(a, a.Offset.Subst(at).Div(perByte), t.width/perByte)
		c.Dst, c.Guard = kernel.Ref{Mem: t.Regs, Index: t.At(e).Index.Div(perByte)}, b.loadGuard(a, a.Guard.Subst(at))
		if t.widenedFrom == 0 {
			b.Emit(c)
			return
		}
		c.Dst = kernel.Ref{Mem: b.registers("narrow", t.widenedFrom, 1), Index: index.Zero}
		b.Emit(c)
		b.Assign(t.At(e), b.Cast(Apply(ir.OpBitcast, unsignedLike(t.widenedFrom), Read(c.Dst)), tensor.I32))
	})
}

// Store writes a tile. Of the threads that hold the same element, one writes it.
func (b *Builder) Store(t Tile, a Access) {
	l, width := a.widest(t.Layout)
	if reg := index.Var("reg", l.Regs()); t.Layout.Find(l, reg) != reg {
		from := t
		t = b.Map("reordered", t.Regs.Type, l, func(e Element) *kernel.Value { return Read(from.At(e)) })
	}
	if a.Atomic {
		width = 1
	}
	b.If(index.Below(l.Replica(b.Kernel.Thread), 1), func() {
		b.vectors(l, width, func(e Element) {
			dst, guard := b.element(a, e)
			b.Emit(&kernel.Copy{Dst: dst, Src: t.At(e), Width: width, Guard: guard, Atomic: a.Atomic})
		})
	})
}

// CopyAsync starts to copy a tile from global to shared memory, in vectors of the given width along
// the layout's first registers.
func (b *Builder) CopyAsync(l layout.Layout, width int, shared, global Access) {
	b.If(index.Below(l.Replica(b.Kernel.Thread), 1), func() {
		b.vectors(l, width, func(e Element) {
			dst, _ := b.element(shared, e)
			src, guard := b.element(global, e)
			b.Emit(&kernel.Copy{Dst: dst, Src: src, Width: width, Guard: guard})
		})
	})
}

// Reorder returns a tile with its registers numbered as in a layout of the same elements. It moves them in the longest
// runs that both have.
func (b *Builder) Reorder(t Tile, l layout.Layout) Tile {
	if slices.Equal(t.Layout.Reg, l.Reg) {
		return t
	}
	commonBits := 0
	for t.Layout.Reg[commonBits] == l.Reg[commonBits] {
		commonBits++
	}
	width, out := min(1<<commonBits, VectorBytes/t.Regs.Type.Size()), b.Declare("reordered", t.Regs.Type, l)
	b.vectors(l, width, func(e Element) { b.Emit(&kernel.Copy{Dst: out.At(e), Src: t.At(e), Width: width}) })
	return out
}

// CopyPairs overwrites a tile of 16-bit elements with another of the same layout, a whole register at a time.
func (b *Builder) CopyPairs(to, from Tile) {
	b.vectors(to.Layout, 2, func(e Element) { b.Emit(&kernel.Copy{Dst: to.At(e), Src: from.At(e), Width: 2}) })
}

// Slice returns one of count equal parts of a tile: see [layout.Layout.Part].
func (b *Builder) Slice(stem string, t Tile, part index.Expr, count int) Tile {
	if count == 1 {
		return t
	}
	l := t.Layout.Part(count)
	return b.Map(stem, t.Regs.Type, l, func(e Element) *kernel.Value {
		return Read(kernel.Ref{Mem: t.Regs, Index: part.Mul(l.Regs()).Add(e.reg)})
	})
}

// PutSlice writes back a part that [Builder.Slice] has given.
func (b *Builder) PutSlice(t Tile, part index.Expr, slice Tile) {
	if slice.Regs != t.Regs {
		b.Each(slice.Layout, func(e Element) {
			b.Assign(kernel.Ref{Mem: t.Regs, Index: part.Mul(slice.Layout.Regs()).Add(e.reg)}, Read(slice.At(e)))
		})
	}
}
