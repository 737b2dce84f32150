//go:build cgo

package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// The poisons make NaN, and a large number.
var firstRun, secondRun = setting{poison: 0xff}, setting{poison: 0x5b, inPlace: true}

// Check runs an executable that was compiled from g and compares it with the reference, kernel by kernel. The error
// wraps [ErrMismatch] if it is wrong, and [ErrUnchecked] if with these inputs even a wrong output might have passed.
//
// Outputs, gaps, margins and the workspace are poisoned first. It runs twice, with two poisons, and
// the results must agree bit for bit, so that nothing can depend on memory that was never written. If the plan
// uses atomics, each run must agree with the reference instead. In the second, outputs lie on the inputs that they
// replace.
func Check(ctx context.Context, g *ops.Graph, e *runtime.Executable, inputs map[string]*tensor.Array) (Report, error) {
	g, e, err := prepareFor(g, e, inputs)
	if err != nil {
		return Report{}, err
	}
	c, err := check(ctx, g, e, inputs, true)
	if err != nil {
		return Report{}, err
	}
	return c.Report, c.verdict()
}

// CheckOnce is [Check] with a single run and fewer samples, for choosing among many programs.
func CheckOnce(ctx context.Context, g *ops.Graph, e *runtime.Executable, inputs map[string]*tensor.Array) error {
	g, e, err := prepareFor(g, e, inputs)
	if err != nil {
		return err
	}
	c, err := check(ctx, g, e, inputs, false)
	if err != nil {
		return err
	}
	return c.verdict()
}

// CheckSeed is [Check] on the test data of a seed. If that leaves an output unchecked, as a sum that happens to lie
// near zero does, it tries a few more sets of data.
//
// Among run-time sizes it tries the ends of each range, both sides of each size at which one variant of a kernel hands
// over to another, and odd sizes between.
func CheckSeed(ctx context.Context, g *ops.Graph, e *runtime.Executable, seed uint64) (Report, error) {
	if len(e.Plan().Dims) > 0 {
		return checkSizes(ctx, g, e, seed)
	}
	const tries, stride = 4, 0x9e3779b97f4a7c15
	g, err := prepare(g, e)
	if err != nil {
		return Report{}, err
	}
	if i := slices.IndexFunc(g.Nodes, hasNoValidIndex); i >= 0 {
		return Report{}, fmt.Errorf("it %w: no index is valid for %v", ErrUnchecked, g.Nodes[i])
	}
	var first *checker
	for try := uint64(0); try < tries && (first == nil || len(first.unchecked) > 0); try++ {
		inputs, err := Inputs(g, seed+try*stride)
		if err != nil {
			return Report{}, err
		}
		c, err := check(ctx, g, e, inputs, true)
		if err != nil {
			return Report{}, err
		}
		if first == nil {
			first = c
		}
		first.unchecked = slices.DeleteFunc(first.unchecked, func(t *ops.Tensor) bool {
			return !slices.Contains(c.unchecked, t)
		})
	}
	return first.Report, first.verdict()
}

// Admits returns an [ErrUnchecked] if a graph is too large to be checked. It allocates nothing, and needs no compiled
// code. Of run-time sizes it takes the least.
func Admits(g *ops.Graph) error {
	const copies = 4 // the data, its image with the poison, that image again, and perhaps the device's memory
	g, err := atSizes(g, sizesAt(rangesOf(g), 0))
	if err != nil {
		return err
	}
	total := 0
	for _, p := range g.Ports() {
		total += copies * max(p.Bytes(), p.DenseBytes())
	}
	if err := cmp.Or(admit(g, false), fitsMemory(total, "checking the graph")); err != nil {
		return fmt.Errorf("it %w: %w", ErrUnchecked, err)
	}
	return nil
}

// prepareFor is prepare at the run-time sizes that some inputs show. It also returns the executable at those.
func prepareFor(
	g *ops.Graph, e *runtime.Executable, inputs map[string]*tensor.Array,
) (*ops.Graph, *runtime.Executable, error) {
	sizes, err := e.Plan().SizesOf(inputs)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ops.ErrShape, err)
	}
	if e, err = e.At(sizes...); err != nil {
		return nil, nil, err
	}
	if g, err = g.For(inputs); err != nil {
		return nil, nil, err
	}
	g, err = prepare(g, e)
	return g, e, err
}

// prepare returns the graph, expanded.
func prepare(g *ops.Graph, e *runtime.Executable) (*ops.Graph, error) {
	g, err := g.Expand()
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(g.Ports(), e.Plan().Tensors, func(p ops.Port, t plan.Tensor) bool {
		return p.Key == t.Name && p.Type == t.Type && p.Output == t.Output && slices.Equal(p.Dims, t.Dims)
	}) {
		return nil, fmt.Errorf("%w: the program's tensors are not those of the graph", ErrMismatch)
	}
	return g, Admits(g)
}

func check(
	ctx context.Context, g *ops.Graph, e *runtime.Executable, inputs map[string]*tensor.Array, thorough bool,
) (*checker, error) {
	if err := e.Plan().Takes(inputs); err != nil {
		return nil, fmt.Errorf("%w: %w", ops.ErrShape, err)
	}
	first, err := observe(e, g, inputs, firstRun, true)
	if err != nil {
		return nil, err
	}
	c := newChecker(ctx, g, inputs, first, thorough)
	if err := c.compareAll(); err != nil || !thorough {
		return c, err
	}
	second, err := observe(e, g, inputs, secondRun, e.Plan().Atomics)
	switch {
	case err != nil:
	case e.Plan().Atomics:
		err = newChecker(ctx, g, inputs, second, thorough).compareAll()
	default:
		for _, p := range g.Ports() {
			if p.Output && !bytes.Equal(first.outputs[p.Key].Data, second.outputs[p.Key].Data) {
				err = errors.Join(err, fmt.Errorf("%w: %v differs between two runs", ErrMismatch, p.Tensor))
			}
		}
	}
	if err == nil && g.AsWritten != nil {
		err = c.compareAsWritten()
	}
	return c, err
}
