package passes

import (
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// An exported model computes with positions: it counts up to a length, wraps negative indices round, checks their
// bounds and gathers by them. With fixed shapes the front end folds all that to constants. Among run-time sizes this
// file does so by index algebra, so that a gather by such positions is a plain view again.

// foldIndexArithmetic returns a constant or one index with the value of a node, or nil.
func foldIndexArithmetic(n *ir.Node) *ir.Node {
	const mostVisits = 64
	e, known := (&indexFolder{visitsLeft: mostVisits}).valueAt(n, ir.Coords(n.Dims))
	if !known {
		return nil
	} else if value, isConst := e.Constant(); isConst {
		return new(ir.Func).Const(n.Type, n.Dims, float64(value))
	} else if n.Type == tensor.I32 {
		return new(ir.Func).Index(n.Dims, e)
	}
	return nil
}

type indexFolder struct{ visitsLeft int }

// valueAt returns an integer or a truth value as an expression of a coordinate, and whether there is one.
func (f *indexFolder) valueAt(n *ir.Node, at []index.Expr) (e index.Expr, known bool) {
	f.visitsLeft--
	if f.visitsLeft < 0 || n.Type != tensor.I32 && n.Type != tensor.I64 && n.Type != tensor.Bool {
		return e, false
	}
	switch {
	case n.Op == ir.OpConst && math.Abs(n.Value) <= math.MaxInt32:
		return index.Const(int(n.Value)), true
	case n.Op == ir.OpIndex:
		source, _ := n.Follow(at)
		return source[0], !source[0].Wide()
	case n.Op == ir.OpView && !n.HasTables() && !n.IsSplitView():
		if source, valid := n.Follow(at); len(valid) == 0 {
			return f.valueAt(n.Args[0], source)
		}
	case n.Op == ir.OpSelect:
		if condition, known := f.valueAt(n.Args[0], at); known && condition == index.One {
			return f.valueAt(n.Args[1], at)
		} else if known && condition == index.Zero {
			return f.valueAt(n.Args[2], at)
		}
	case slices.Contains(indexOps, n.Op):
		args := make([]index.Expr, len(n.Args))
		for i, arg := range n.Args {
			args[i], known = f.valueAt(arg, at)
			if !known {
				return e, false
			}
		}
		e, known = applyToIndices(n, args)
		return e, known && !e.Wide()
	}
	return e, false
}

var indexOps = []ir.Op{ir.OpCast, ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpLt, ir.OpLe}

func applyToIndices(n *ir.Node, args []index.Expr) (e index.Expr, known bool) {
	a, b := args[0], args[len(args)-1]
	switch {
	case n.Op == ir.OpLt:
		return decide(b.Sub(a).Plus(-1))
	case n.Op == ir.OpLe:
		return decide(b.Sub(a))
	case n.Type == tensor.Bool:
		return e, false
	case n.Op == ir.OpCast:
		return a, true
	case n.Op == ir.OpAdd:
		return a.Add(b), true
	case n.Op == ir.OpSub:
		return a.Sub(b), true
	case a.IsDim() || b.IsDim():
		return a.Times(b), true
	}
	return e, false
}

// decide returns 1 if an expression is never negative, and 0 if it always is.
func decide(e index.Expr) (truth index.Expr, known bool) {
	if e.IsNonNegative() {
		return index.One, true
	}
	return index.Zero, e.Mul(-1).Plus(-1).IsNonNegative()
}

// foldIndexTable returns a view without its one table, if that only holds an index. Otherwise it returns nil.
func foldIndexTable(view *ir.Node) *ir.Node {
	if len(view.Args) != 2 || view.Args[1].Op != ir.OpMaterialise || view.Args[1].Args[0].Op != ir.OpIndex {
		return nil
	}
	table, direct := view.Args[1].Args[0], *view
	entry := func(_ string, position index.Expr) index.Expr {
		inTable := position.Between(index.Zero, table.Elements().Plus(-1).Max(index.Zero))
		source, _ := table.Follow(index.Unflatten(inTable, table.Dims))
		return source[0]
	}
	direct.Args, direct.Map, direct.Valid = view.Args[:1], nil, nil
	for _, e := range view.Map {
		direct.Map = append(direct.Map, e.Resolve(entry))
	}
	for _, b := range view.Valid {
		direct.Valid = direct.Valid.And(index.Below(b.Expr.Resolve(entry), b.Size))
	}
	return &direct
}
