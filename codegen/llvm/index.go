package llvm

import (
	"math"

	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"

	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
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
	if e.Kind() == index.KindLookup {
		return f.load(kernel.Ref{Mem: f.params[e.Name()], Index: a}, types.I32, 1)
	}
	t := indexType(a)
	if b.Wide() {
		t = types.I64
	}
	x, y := f.resize(f.index(a), t), f.resize(f.index(b), t)
	switch e.Kind() {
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

// holds tests a guard that is not empty.
func (f *function) holds(guard index.Guard) (all value.Value) {
	for _, b := range guard {
		t := indexType(b.Expr)
		if b.Size > math.MaxInt32 {
			t = types.I64
		}
		less := enum.IPredSLT // which LLVM can fold into sums that do not wrap
		if lo, _ := b.Expr.Range(); lo < 0 {
			less = enum.IPredULT // without sign, a negative index is a large one
		}
		within := f.NewICmp(less, f.resize(f.index(b.Expr), t), constant.NewInt(t, int64(b.Size)))
		if all == nil {
			all = within
		} else {
			all = f.NewAnd(all, within)
		}
	}
	return all
}
