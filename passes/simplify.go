package passes

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
)

// simplify folds constants and views, shares common subexpressions and drops dead code.
func simplify(m *ir.Module, _ *target.Chip) {
	type key struct {
		op     ir.Op
		args   [3]*ir.Node
		buffer *ir.Buffer
		text   string
	}
	seen, kept := map[key]*ir.Node{}, map[*ir.Node]bool{}
	var add func(out *ir.Func, _, n *ir.Node) *ir.Node
	add = func(out *ir.Func, _, n *ir.Node) *ir.Node {
		// A cast goes before a view, so that a kernel finds a view of plain memory.
		if n.Op == ir.OpCast && (isViewOfRoundable(n.Args[0], n.Type) || narrowsMovedValue(n)) {
			view := n.Args[0].WithArgs(func(a *ir.Node) *ir.Node { return a })
			view.Type, view.Args[0] = n.Type, add(out, nil, new(ir.Func).Cast(view.Args[0], n.Type))
			n = view
		}
		for folded := fold(n); folded != nil; folded = fold(n) {
			n = folded
			if kept[n] {
				return n
			}
		}
		k := key{op: n.Op, buffer: n.Buffer, text: ir.Shape(n.Type, n.Dims) + n.Attributes()}
		inKey := copy(k.args[:], n.Args)
		for _, a := range n.Args[inKey:] {
			k.text += fmt.Sprintf(" %p", a)
		}
		if seen[k] == nil {
			seen[k], kept[n] = out.Add(n), true
		}
		return seen[k]
	}
	rewrite(m.Funcs[0], add)
	dropDead(m.Funcs[0])
}

// isViewOfRoundable reports whether n only moves elements that may be rounded to a type.
func isViewOfRoundable(n *ir.Node, storage tensor.Type) bool {
	return n.Op == ir.OpView && !n.IsSplitView() && n.Args[0].Op == ir.OpMayRound && n.Args[0].Storage == storage &&
		storage.Round(n.Value) == n.Value
}

// narrowsMovedValue reports whether a cast narrows a reshape or a transpose of a value that some kernel computes.
func narrowsMovedValue(cast *ir.Node) bool {
	view := cast.Args[0]
	return view.Op == ir.OpView && cast.Type.IsHalf() && view.Type == tensor.F32 && view.Args[0].Op.IsElementwise() &&
		view.Args[0].Op != ir.OpMaterialise && inverse(view) != nil
}

func dropDead(f *ir.Func) {
	live := map[*ir.Node]bool{}
	for _, n := range slices.Backward(f.Nodes) {
		live[n] = live[n] || n.Op == ir.OpStore
		if live[n] {
			for _, a := range n.Args {
				live[a] = true
			}
		}
	}
	f.Nodes = slices.DeleteFunc(f.Nodes, func(n *ir.Node) bool { return !live[n] })
}

// fold returns a simpler node with exactly the same value, or nil. That is an earlier node, or a new
// one whose arguments are.
func fold(n *ir.Node) *ir.Node {
	if n.Op == ir.OpView || n.Op.IsElementwise() {
		if folded := foldIndexArithmetic(n); folded != nil {
			return folded
		}
	}
	switch {
	case n.Op == ir.OpView:
		return cmp.Or(foldIndexTable(n), foldView(n))
	case n.Op == ir.OpReduce && n.Args[0].Op == ir.OpConst && n.Args[0].Value == n.Combine.Identity(n.Type):
		return new(ir.Func).Const(n.Type, n.Dims, n.Args[0].Value)
	case n.Op == ir.OpReduce && n.Elements() == n.Args[0].Elements():
		return new(ir.Func).Reshape(n.Args[0], n.Dims)
	case !n.Op.IsElementwise(), n.Op == ir.OpBitcast:
		return nil
	case n.Op == ir.OpMaterialise && len(n.Axes) == 0 &&
		(n.Args[0].Op == ir.OpMaterialise || n.Args[0].Op == ir.OpLoad && n.Args[0].Buffer.Role != ir.Scalar):
		return n.Args[0]
	case !slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return a.Op != ir.OpConst }):
		return foldConstants(n)
	case n.Op == ir.OpCast:
		return foldCast(n)
	case n.Op == ir.OpMayRound && isViewOfRoundable(n.Args[0], n.Storage):
		return n.Args[0]
	}
	return foldIdentity(n)
}

// foldConstants leaves alone an i64 that a float64, in which constants are held, might round.
func foldConstants(n *ir.Node) *ir.Node {
	const exactIntegers = 1 << 53
	inexact := func(t tensor.Type, v float64) bool { return t.IsLong() && math.Abs(v) >= exactIntegers }
	values := make([]float64, len(n.Args))
	for i, a := range n.Args {
		if inexact(a.Type, a.Value) {
			return nil
		}
		values[i] = a.Value
	}
	result := n.Op.Eval(n.Type, values...)
	if inexact(n.Type, result) {
		return nil
	}
	return new(ir.Func).Const(n.Type, n.Dims, result)
}

func foldView(n *ir.Node) *ir.Node {
	x, c := n.Args[0], *n
	switch {
	case len(n.Valid) == 0 && slices.Equal(n.Dims, x.Dims) && slices.Equal(n.Map, ir.Coords(n.Dims)):
		return x
	case len(n.Valid) == 0 && x.Op == ir.OpConst:
		return new(ir.Func).Const(n.Type, n.Dims, x.Value)
	case len(n.Valid) == 0 && x.Op == ir.OpIndex && len(n.Args) == 1:
		c.Op, c.Args = ir.OpIndex, nil
		c.Map, _ = x.Follow(n.Map)
		return &c
	case n.IsSplitView(), n.HasTables() && x.HasTables():
		// Fusion must find a split view as it is, and two views' tables would take the same names.
	case x.Op == ir.OpView &&
		(len(n.Valid) == 0 || len(x.Valid) == 0 || math.Float64bits(n.Value) == math.Float64bits(x.Value)):
		at, inner := x.Follow(n.Map)
		c.Args, c.Map, c.Valid = slices.Concat(x.Args, n.Args[1:]), at, n.Valid.And(inner)
		if len(x.Valid) > 0 {
			c.Value = x.Value
		}
		return &c
	}
	return nil
}

// widens reports whether n is a cast that changes no value.
func widens(n *ir.Node) bool {
	if n.Op != ir.OpCast {
		return false
	}
	from := n.Args[0].Type
	return n.Type.Size() > from.Size() && (n.Type.IsFloat() || !from.IsFloat()) &&
		(from != tensor.F8E8M0 || n.Type != tensor.F16)
}

func foldCast(n *ir.Node) *ir.Node {
	x := n.Args[0]
	switch {
	case x.Type == n.Type:
		return x
	case widens(x), x.Op == ir.OpMayRound && x.Storage == n.Type:
		direct := n.WithArgs(func(*ir.Node) *ir.Node { return x.Args[0] })
		direct.Name = cmp.Or(n.Name, x.Name)
		return direct
	}
	return nil
}

func foldIdentity(n *ir.Node) *ir.Node {
	is := func(arg int, value float64) bool {
		a := n.Args[arg]
		return a.Op == ir.OpConst && math.Float64bits(a.Value) == math.Float64bits(n.Type.Round(value))
	}
	negativeZero := math.Copysign(0, -1) // adding +0 would turn -0 into +0
	switch {
	case (n.Op == ir.OpMul || n.Op == ir.OpDiv) && is(1, 1), n.Op == ir.OpSub && is(1, 0), n.Op == ir.OpAdd &&
		is(1, negativeZero), n.Op == ir.OpAnd && is(1, 1):
		return n.Args[0]
	case n.Op == ir.OpMul && is(0, 1), n.Op == ir.OpAdd && is(0, negativeZero), n.Op == ir.OpAnd && is(0, 1):
		return n.Args[1]
	case n.Op == ir.OpSelect && n.Args[0].Op == ir.OpConst && n.Args[0].Value != 0:
		return n.Args[1]
	case n.Op == ir.OpSelect && n.Args[0].Op == ir.OpConst:
		return n.Args[2]
	}
	return nil
}
