package passes

import (
	"hipdnn/internal/num"
	"hipdnn/ir"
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
