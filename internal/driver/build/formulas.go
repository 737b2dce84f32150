package build

import (
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/passes"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// formulas turns expressions in run-time sizes into a plan's steps. Its methods return positions among the plan's
// values, and compute nothing twice.
type formulas struct {
	dims    []dim.Range
	steps   []plan.Step
	known   map[plan.Step]int
	exprs   map[index.Expr]int
	symbols map[string]int // by name, since each variant of a kernel assumes other things of a symbol
	offsets map[*ir.Buffer]int
}

func newFormulas(m *ir.Module) *formulas {
	f := &formulas{
		dims: m.Dims, known: map[plan.Step]int{}, exprs: map[index.Expr]int{}, symbols: map[string]int{},
		offsets: map[*ir.Buffer]int{},
	}
	for i, r := range m.Dims {
		multiple := f.constant(max(r.Multiple, 1))
		symbol := f.apply(plan.OpDiv, i, multiple)
		f.symbols[m.Symbols[i].Name()] = symbol
		f.known[plan.Step{Op: plan.OpMul, A: symbol, B: multiple}] = i
	}
	return f
}

func (f *formulas) step(s plan.Step) int {
	if _, found := f.known[s]; !found {
		f.known[s], f.steps = len(f.dims)+len(f.steps), append(f.steps, s)
	}
	return f.known[s]
}

func (f *formulas) constant(k int) int { return f.step(plan.Step{Op: plan.OpConst, A: k}) }

func (f *formulas) apply(op plan.Op, a, b int) int {
	soFar := plan.Plan{Dims: f.dims, Steps: f.steps}
	x, xIsConst := soFar.Constant(a)
	y, yIsConst := soFar.Constant(b)
	switch {
	case xIsConst && yIsConst:
		return f.constant(op.Apply(x, y))
	case yIsConst && (op == plan.OpAdd && y == 0 || (op == plan.OpMul || op == plan.OpDiv) && y == 1):
		return a
	case xIsConst && (op == plan.OpAdd && x == 0 || op == plan.OpMul && x == 1):
		return b
	}
	return f.step(plan.Step{Op: op, A: a, B: b})
}

func (f *formulas) of(e index.Dim) int {
	if _, found := f.exprs[e]; !found {
		f.exprs[e] = f.translate(e)
	}
	return f.exprs[e]
}

func (f *formulas) ofAll(dims []index.Dim) []int {
	all := make([]int, len(dims))
	for i, d := range dims {
		all[i] = f.of(d)
	}
	return all
}

var binaryOps = map[index.Kind]plan.Op{
	index.KindDiv: plan.OpDiv, index.KindQuotient: plan.OpDiv, index.KindProduct: plan.OpMul,
	index.KindMin: plan.OpMin, index.KindMax: plan.OpMax,
}

func (f *formulas) translate(e index.Dim) int {
	a, b := e.Operands()
	switch e.Kind() {
	case index.KindSymbol:
		return f.symbols[e.Name()]
	case index.KindGroup:
		return f.of(a)
	case index.KindConst, index.KindSum:
		terms, constant := e.Terms()
		sum := f.constant(constant)
		for _, t := range terms {
			sum = f.apply(plan.OpAdd, sum, f.scale(f.of(t.Atom), t.Weight))
		}
		return sum
	case index.KindMod, index.KindRemainder:
		whole := f.apply(plan.OpMul, f.apply(plan.OpDiv, f.of(a), f.of(b)), f.of(b))
		return f.apply(plan.OpAdd, f.of(a), f.scale(whole, -1))
	default:
	}
	op, found := binaryOps[e.Kind()]
	if !found {
		panic(fmt.Sprintf("build: %v is no size", e))
	}
	return f.apply(op, f.of(a), f.of(b))
}

func (f *formulas) scale(value, factor int) int {
	return f.apply(plan.OpMul, value, f.constant(factor))
}

// where returns a value where a guard holds, and 0 elsewhere.
func (f *formulas) where(guard index.Guard, value int) int {
	for _, b := range guard {
		room := f.apply(plan.OpMin, f.of(b.Expr.Plus(1)), f.of(b.Size.Sub(b.Expr)))
		holds := f.apply(plan.OpMin, f.apply(plan.OpMax, room, f.constant(0)), f.constant(1))
		value = f.apply(plan.OpMul, value, holds)
	}
	return value
}

// offset returns where a temporary starts in the workspace.
func (f *formulas) offset(b *ir.Buffer) int {
	if len(f.dims) == 0 {
		return f.constant(b.Offset)
	}
	if _, found := f.offsets[b]; !found {
		highest := f.constant(0)
		for _, below := range b.Below {
			highest = f.apply(plan.OpMax, highest, f.end(below, passes.WorkspaceGranule))
		}
		f.offsets[b] = highest
	}
	return f.offsets[b]
}

// end returns where a temporary ends, rounded up to a granule.
func (f *formulas) end(b *ir.Buffer, granule int) int {
	return f.apply(plan.OpAdd, f.offset(b), f.where(b.When, f.of(b.Size().RoundUp(granule))))
}

func (f *formulas) workspace(m *ir.Module) int {
	size := f.constant(0)
	for _, b := range m.Buffers {
		if b.Role == ir.Temp {
			size = f.apply(plan.OpMax, size, f.end(b, 1))
		}
	}
	return size
}

func (f *formulas) desc(b *ir.Buffer) tensor.Desc {
	d := *b.Desc()
	d.Dims, d.Strides = f.ofAll(b.Dims), f.ofAll(b.Strides)
	return d
}

// bytesMoved returns the size of a buffer without its gaps, and with elements that share an address counted once. Of
// one that is stored in steps, only the parts that a function moves count.
func (f *formulas) bytesMoved(b *ir.Buffer, fused *ir.Func) int {
	elements := b.Elements()
	if b.IsStoredInSteps() {
		elements = index.Zero
		for _, n := range slices.Concat(fused.Accesses(ir.OpLoad, b.Root()), fused.Accesses(ir.OpStore, b.Root())) {
			elements = elements.Add(n.Elements())
		}
	} else if d := b.Desc(); b.IsStatic() {
		return f.constant(min(d.Bytes(), d.DenseBytes()))
	}
	return f.apply(plan.OpMin, f.of(b.Size()), f.of(elements.Mul(b.Type.Bits()).CeilDiv(8)))
}
