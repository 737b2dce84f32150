package passes

import (
	"slices"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// chooseByteProducts gives the large GEMMs of 8-bit floats to wgmma. Its instruction for those keeps 14 bits of a sum,
// so it serves only results that are then rounded to fewer. For any other, the operands are copied to bfloat16, which
// holds them all.
func chooseByteProducts(m *ir.Module, chip *target.Chip) {
	// A copy pays if many tiles read it, and each compute unit has so much to do.
	const leastSide, leastMultiplications = 256, 1 << 23
	if chip.WarpGroupWaves == 0 {
		return
	}
	analysis, rounded := schedule.Analyse(m.Funcs[0], chip), roundedToHalves(m.Funcs[0])
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op != ir.OpContract || n.Type != tensor.F32 || n.Args[tile.A].Type.Size() != 1 ||
			len(n.BlockScales()) > 0 {
			return f.Add(n)
		}
		p := analysis.GEMM(old)
		if rounded[old] && p.SuitsByteWGMMA() {
			n.Run = gemm.PromotedRun(n.Args[tile.A].Type)
			return f.Add(n)
		}
		if min(p.M(), p.N()) <= leastSide ||
			index.Product(n.Loops()).Typical() < leastMultiplications*chip.ComputeUnits {
			return f.Add(n)
		}
		for side, x := range n.Args {
			oldSource, _ := behind(old.Args[side])
			n.Args[side] = widened(f, x, analysis.Locality.FastestAxis(oldSource))
		}
		return f.Add(n)
	})
}

// widened reads a copy in bfloat16 of what lies behind an operand. That keeps its fastest axis.
func widened(f *ir.Func, x *ir.Node, fastestAxis int) *ir.Node {
	source, _ := behind(x)
	wide := f.Apply(ir.OpMaterialise, f.Cast(source, tensor.BF16))
	wide.Name, wide.Axes = source.Name, []int{fastestAxis}
	return withSource(f, x, wide)
}

// withSource returns an operand with another value, of any type, in place of what lies behind it.
func withSource(f *ir.Func, x, source *ir.Node) *ir.Node {
	if x.Op != ir.OpView {
		return source
	}
	view := *x
	view.Type, view.Args = source.Type, slices.Concat([]*ir.Node{source}, x.Args[1:])
	return f.Add(&view)
}

// roundedToHalves returns the values of which every use leads, by elementwise work alone, to a float of 16 bits or
// fewer.
func roundedToHalves(f *ir.Func) map[*ir.Node]bool {
	rounded, users := map[*ir.Node]bool{}, usersOf(f)
	isNarrow := func(t tensor.Type) bool { return t.IsFloat() && t.Size() <= 2 }
	for _, n := range slices.Backward(f.Nodes) {
		rounded[n] = !slices.ContainsFunc(users[n], func(user *ir.Node) bool {
			rounds := user.Op == ir.OpCast && isNarrow(user.Type) || user.Op == ir.OpMayRound && isNarrow(user.Storage)
			passesOn := (user.Op == ir.OpView || user.Op.IsElementwise()) && user.Type == n.Type
			return !rounds && (!passesOn || !rounded[user])
		})
	}
	return rounded
}
