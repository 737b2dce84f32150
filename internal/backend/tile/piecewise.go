package tile

import (
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// LoadPiecewise is [Builder.Load] for an access that changes at most once within a thread's run of columns, as a
// channel's bias does along planes of odd size. It reads the run's first and last elements, and chooses between those.
// It reports whether the access is such.
func (b *Builder) LoadPiecewise(stem string, l layout.Layout, a Access) (Tile, bool) {
	const axis, shortestRun = 1, 4
	l, run := l.Along(axis)
	run = min(run, VectorBytes)
	quotient, found := a.soleQuotient(axis, run)
	guardAlone := Access{Vars: a.Vars, Offset: index.Zero, Guard: a.Guard}
	if !found || run < shortestRun || b.Chip.IsCPU() || a.Mem.Type.Bits() < byteBits || a.InMainloop ||
		a.RepeatsAlong(axis, run) || !guardAlone.RepeatsAlong(axis, run) {
		return Tile{}, false
	}
	position, divisor := quotient.Operands()
	t := b.Declare(stem, a.Mem.Type, l)
	b.vectors(l, run, func(first Element) {
		ends := b.registers(stem+"_ends", a.Mem.Type, 2)
		for end := range 2 {
			at := first.Bindings(a.Vars)
			at[a.Vars[axis]] = at[a.Vars[axis]].Plus(end * (run - 1))
			c := b.read(a, a.Offset.Subst(at), 1)
			c.Dst, c.Guard = kernel.Ref{Mem: ends, Index: index.Const(end)}, b.loadGuard(a, a.Guard.Subst(at))
			b.Emit(c)
		}
		piece := divisor.Int()
		left := b.NameIndex("left", index.Const(piece).Sub(position.Subst(first.Bindings(a.Vars)).Mod(piece)))
		b.Unrolled("lane", run, func(lane index.Expr) {
			isFirst := Apply(ir.OpLt, tensor.Bool, b.Index(lane), b.Index(left))
			b.Assign(kernel.Ref{Mem: t.Regs, Index: first.reg.Add(lane)}, Apply(ir.OpSelect, a.Mem.Type, isFirst,
				Read(kernel.Ref{Mem: ends, Index: index.Zero}), Read(kernel.Ref{Mem: ends, Index: index.One})))
		})
	})
	return t, true
}

// soleQuotient returns the quotient of a position by at least a length, if the access depends on an axis only so.
func (a Access) soleQuotient(axis, length int) (quotient index.Expr, found bool) {
	v := a.Vars[axis]
	var without func(e index.Expr) index.Expr
	without = func(e index.Expr) index.Expr {
		if e.Kind() == index.KindDiv && (!found || e == quotient) && e.Uses(v) {
			if position, divisor := e.Operands(); divisor.Int() >= length && !position.Sub(v).Uses(v) {
				quotient, found = e, true
				return index.Var("quotient", e.Most()+1)
			}
		}
		return e.Rebuild(without)
	}
	remains := without(a.Offset).Uses(v)
	return quotient, found && !remains
}
