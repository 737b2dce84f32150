package verify

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

const (
	mostElements = 1 << 31
	mostWork     = 1 << 46 // which would take most of a day
	elementBytes = 24      // of a bounded value

	deltaRuleProducts = 8 // for each token and each element of the state, counting those of its bounds
)

// multiplications counts those of a node's matrix products.
func multiplications(n *ops.Node) int {
	switch op := n.Op.(type) {
	case *ops.MatMulOp:
		return op.C.Elements() * op.A.Dims[len(op.A.Dims)-1]
	case *ops.ConvOp:
		return op.Y.Elements() * num.Product(op.W.Dims[1:])
	case *ops.ConvDataGradOp:
		return op.DY.Elements() * num.Product(op.W.Dims[1:])
	case *ops.ConvFilterGradOp:
		return op.DY.Elements() * num.Product(op.DW.Dims[1:])
	case *ops.GroupedMatMulOp:
		return op.Output.Elements() * op.Weight.Dims[1]
	case *ops.GroupedMatMulBackwardOp:
		return op.DOutput.Elements() * op.Token.Dims[2]
	case *ops.GdnOp:
		return op.O.Elements() * op.Q.Dims[2] * deltaRuleProducts
	case *ops.KdaOp:
		return op.O.Elements() * op.Q.Dims[2] * deltaRuleProducts
	case *ops.AttentionOp:
		return num.Product(op.ScoreDims()) * (op.Q.Dims[3] + op.V.Dims[3] + scoreCost)
	case *ops.AttentionBackwardOp:
		return num.Product(op.Forward().ScoreDims()) * 3 * (op.Q.Dims[3] + op.V.Dims[3] + scoreCost)
	}
	return 0
}

// work estimates the cost of evaluating all of a graph.
func work(g *ops.Graph) (cost float64) {
	for _, n := range g.Nodes {
		steps := 4 // a composite operation has several, and a product reads its operands and bounds each result
		if _, plain := n.Op.(*ops.PointwiseOp); plain {
			steps = 1
		}
		cost += float64(multiplications(n))/2 + float64(largest(n).Elements()*steps)*2*stepCost
	}
	return cost
}

func largest(n *ops.Node) *ops.Tensor {
	return slices.MaxFunc(slices.Concat(n.Inputs(), n.Outputs()), func(a, b *ops.Tensor) int {
		return a.Elements() - b.Elements()
	})
}

// admit refuses a graph that is too large for the reference, which may have to evaluate all of it or only samples.
func admit(g *ops.Graph, whole bool) error {
	const copies = 4 // of a tensor that are alive at once, at most
	for _, n := range g.Nodes {
		t := largest(n)
		if t.Elements() > mostElements {
			return fmt.Errorf("%w: %v is too large for the reference, which takes up to 2^31 elements",
				ops.ErrUnsupported, t)
		}
		if whole {
			if err := fitsMemory(copies*elementBytes*t.Elements(), fmt.Sprint("the reference of ", t)); err != nil {
				return err
			}
		}
	}
	if whole && work(g) > mostWork {
		return fmt.Errorf("%w: the graph has too much arithmetic for the reference", ops.ErrUnsupported)
	}
	return nil
}

// fitsMemory refuses what needs more memory than the machine has.
func fitsMemory(bytes int, what string) error {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return fmt.Errorf("ask for the size of memory: %w", err)
	}
	if total := machine.Totalram * uint64(machine.Unit); uint64(bytes) > total {
		return fmt.Errorf("%w: %s needs %s of memory, and this machine has %s",
			ops.ErrUnsupported, what, humanize.IBytes(uint64(bytes)), humanize.IBytes(total))
	}
	return nil
}
