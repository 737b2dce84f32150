package passes

import (
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor"
)

// unbatch turns a batch of products with a vector, such as a depthwise convolution, into a multiply
// and a reduction. A matrix instruction would idle on them, and could not read along the batch.
func unbatch(m *ir.Module, chip *target.Chip) {
	shapes := schedule.Shapes(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		s := shapes[old]
		if n.Op != ir.OpContract || min(s.M, s.N) > 1 || s.Batch == 1 {
			return f.Add(n)
		}
		// Threads will follow the large operand, so a small one that they all read is turned to match.
		for side, x := range n.Args {
			own, other := s.Operands[side], s.Operands[1-side]
			if n.Elements() >= 1<<20 && x.Elements() <= n.Elements()>>8 && other.Fastest >= 0 && own.Fastest != other.Fastest && sourceAxis(x, other.Fastest) >= 0 {
				n.Args[side] = staged(f, x, other.Fastest, x.Dims[other.Fastest])
			}
		}
		factor := func(x *ir.Node) *ir.Node { return f.Cast(f.Broadcast(x, n.Loops()), n.Type) }
		sum := f.Reduce(ir.OpAdd, f.Apply(ir.OpMul, factor(n.Args[0]), factor(n.Args[1])), n.Axes, n.Dims)
		sum.Name = n.Name
		return sum
	})
}

// sumIntegers gives a float product of 8-bit integers to an integer matrix instruction, if no sum can overflow.
func sumIntegers(m *ir.Module, chip *target.Chip) {
	const deepest = 1 << 15
	rewrite(m.Funcs[0], func(f *ir.Func, _, n *ir.Node) *ir.Node {
		if f.Add(n); n.Op != ir.OpContract || n.Type != tensor.F32 || num.Product(num.Pick(n.Loops(), n.Axes)) > deepest ||
			chip.AtomFor(n.Args[0].Type, n.Args[1].Type, tensor.I32).Name == "" {
			return n
		}
		n.Type = tensor.I32
		return f.Cast(n, tensor.F32)
	})
}

// mergeGroups joins neighbours in a large batch of thin products, such as a convolution's small groups, into one product with a
// block-diagonal B. Threads then read whole vectors of A, and the zeros fill columns of the matrix instruction that would idle.
func mergeGroups(m *ir.Module, chip *target.Chip) {
	const columns, leastWork = 16, 1 << 26
	shapes, near := schedule.Shapes(m.Funcs[0], chip), locality.Of(m.Funcs[0])
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		s := shapes[old]
		if n.Op != ir.OpContract || s.N > columns/2 || num.Product(n.Loops()) < leastWork || !slices.Contains(n.Axes, s.Operands[0].Fastest) ||
			chip.AtomFor(n.Args[0].Type, n.Args[1].Type, n.Type).Name == "" {
			return f.Add(n)
		}
		inner, strides := s.Operands[0].Fastest, near[old.Args[0]].Strides
		depth := n.Args[0].Dims[inner]
		group := slices.IndexFunc(num.Range(0, len(strides)), func(axis int) bool {
			return strides[axis] == depth*strides[inner] && n.Args[1].Dims[axis] > 1 && !slices.Contains(n.Axes, axis)
		})
		if group < 0 || n.Args[0].Dims[group]%2 != 0 {
			return f.Add(n)
		}
		together := num.GCD(n.Args[0].Dims[group], num.CeilPow2(columns/s.N))
		for side, x := range n.Args {
			dims := slices.Clone(x.Dims)
			dims[group], dims[inner] = dims[group]/together, depth*together
			dims = slices.Insert(dims, group+1, [...]int{1, together}[side])
			member, at := ir.Coords(dims)[group+1], slices.Delete(ir.Coords(dims), group+1, group+2)
			owner := at[inner].Div(depth)
			at[group], at[inner] = at[group].Mul(together).Add(owner), at[inner].Mod(depth)
			if n.Args[side] = f.View(x, dims, at); side == 1 {
				n.Args[1].Valid = index.Below(owner.Add(member.Mul(-1)), 1)
			}
		}
		shifted := func(axis int) int { return axis + num.Clamp(axis-group, 0, 1) }
		n.Args[1], n.Axes = f.Apply(ir.OpMaterialise, n.Args[1]), slices.Clone(n.Axes)
		n.Args[1].Axes = []int{shifted(inner)}
		for i, axis := range n.Axes {
			n.Axes[i] = shifted(axis)
		}
		return f.Add(n)
	})
}
