package llvm

import (
	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"

	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

var noSignedWrap = []enum.OverflowFlag{enum.OverflowFlagNSW}

func indexType(e index.Expr) *types.IntType {
	if e.Wide() {
		return types.I64
	}
	return types.I32
}

// resize converts a signed integer to another width.
func (f *function) resize(v value.Value, to *types.IntType) value.Value {
	switch from, _ := v.Type().(*types.IntType); {
	case from.BitSize < to.BitSize:
		return f.NewSExt(v, to)
	case from.BitSize > to.BitSize:
		return f.NewTrunc(v, to)
	}
	return v
}

// index computes an expression in 32 bits, or in 64 where its range asks for them.
func (f *function) index(e index.Expr) value.Value {
	t := indexType(e)
	terms, k := e.Terms()
	var sum value.Value
	add := func(v value.Value) {
		if sum != nil {
			next := f.NewAdd(sum, v)
			next.OverflowFlags, v = noSignedWrap, next
		}
		sum = v
	}
	for _, term := range terms {
		v := f.resize(f.atom(term.Atom), t)
		if term.Weight != 1 {
			product := f.NewMul(v, constant.NewInt(t, int64(term.Weight)))
			product.OverflowFlags, v = noSignedWrap, product
		}
		add(v)
	}
	if k != 0 || sum == nil {
		add(constant.NewInt(t, int64(k)))
	}
	return sum
}

func (f *function) atom(e index.Expr) value.Value {
	if e.Kind() == index.KindVar {
		return f.indices[e]
	}
	a, b := e.Operands()
	switch e.Kind() {
	case index.KindSymbol:
		return f.arrays[f.params[e.Parameter()]]
	case index.KindGroup:
		return f.index(a)
	case index.KindLookup:
		return f.load(kernel.Ref{Mem: f.params[e.Name()], Index: a}, types.I32, 1)
	}
	t := indexType(a)
	if b.Wide() || e.Kind() == index.KindProduct && e.Wide() {
		t = types.I64
	}
	x := f.resize(f.index(a), t)
	if e.Kind() == index.KindQuotient {
		return f.quotient(e, x)
	}
	y := f.resize(f.index(b), t)
	switch e.Kind() {
	case index.KindProduct:
		product := f.NewMul(x, y)
		product.OverflowFlags = noSignedWrap
		return product
	case index.KindRemainder:
		return f.NewSub(x, f.NewMul(f.quotient(e, x), y))
	case index.KindDiv:
		return f.NewUDiv(x, y)
	case index.KindMod:
		return f.NewURem(x, y)
	case index.KindMin:
		return f.call("llvm.smin."+t.String(), t, x, y)
	case index.KindMax:
		return f.call("llvm.smax."+t.String(), t, x, y)
	default:
		return f.NewXor(x, y)
	}
}

// quotient divides x by the run-time size that a quotient or a remainder has as its second operand.
func (f *function) quotient(division index.Expr, x value.Value) value.Value {
	const wordBits = 32
	_, size := division.Operands()
	if !division.UsesDivider() {
		one := constant.NewInt(types.I64, 1)
		return f.NewUDiv(x, f.call("llvm.smax.i64", types.I64, f.resize(f.index(size), types.I64), one))
	}
	highWord := func(v value.Value) value.Value {
		return f.NewTrunc(f.NewLShr(v, constant.NewInt(types.I64, wordBits)), types.I32)
	}
	divider := f.arrays[f.params[size.DividerParameter()]]
	multiplier := f.NewZExt(f.NewTrunc(divider, types.I32), types.I64)
	return f.NewLShr(f.NewAdd(highWord(f.NewMul(f.NewZExt(x, types.I64), multiplier)), x), highWord(divider))
}

// holds tests a guard that is not empty.
func (f *function) holds(guard index.Guard) (all value.Value) {
	for _, b := range guard {
		t := indexType(b.Expr)
		if b.Size.Wide() {
			t = types.I64
		}
		less := enum.IPredSLT // which LLVM can fold into sums that do not wrap
		if lo, _ := b.Expr.Range(); lo < 0 {
			less = enum.IPredULT // without sign, a negative index is a large one
		}
		within := f.NewICmp(less, f.resize(f.index(b.Expr), t), f.bound(b.Size, t))
		if all == nil {
			all = within
		} else {
			all = f.NewAnd(all, within)
		}
	}
	return all
}

func (f *function) bound(size index.Dim, t *types.IntType) value.Value {
	if k, isConst := size.Constant(); isConst {
		return constant.NewInt(t, int64(k))
	}
	return f.resize(f.index(size), t)
}
