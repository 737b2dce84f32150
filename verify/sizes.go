package verify

import (
	"maps"
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor/dim"
)

// pathSteps is the length of a path on which all run-time sizes grow together, from their least to their greatest.
const pathSteps = 1 << 14

func rangesOf(g *ops.Graph) (ranges []dim.Range) {
	for i := 0; g != nil && i < len(g.Dims); i++ {
		ranges = append(ranges, g.Dims[i].Range())
	}
	return ranges
}

// sizesAt returns the sizes at a step of the path. Each step multiplies them by the same factor.
func sizesAt(ranges []dim.Range, step int) map[string]int {
	sizes := map[string]int{}
	for _, r := range ranges {
		multiple := max(r.Multiple, 1)
		least, most := float64(r.Min/multiple+1), float64(r.Max/multiple+1)
		sizes[r.Name] = multiple * (int(math.Round(least*math.Pow(most/least, float64(step)/pathSteps))) - 1)
	}
	return sizes
}

// oddSizesAt moves those that it can to an odd multiple, which no tile divides.
func oddSizesAt(ranges []dim.Range, step int) map[string]int {
	sizes := sizesAt(ranges, step)
	for _, r := range ranges {
		multiple := max(r.Multiple, 1)
		sizes[r.Name] = min((sizes[r.Name]/multiple|1)*multiple, r.Max)
	}
	return sizes
}

// MiddleSizes returns the run-time sizes for which [Inputs] makes data: odd ones, halfway along each range on a
// logarithmic scale.
func MiddleSizes(g *ops.Graph) map[string]int { return oddSizesAt(rangesOf(g), pathSteps/2) }

// atSizes returns the graph at some sizes, expanded.
func atSizes(g *ops.Graph, sizes map[string]int) (*ops.Graph, error) {
	if len(sizes) == 0 {
		return g.Expand()
	}
	g, err := g.At(sizes)
	if err != nil {
		return nil, err
	}
	return g.Expand()
}

// kernelsAt lists the kernels that a plan launches at some sizes. Where it refuses those, there are none.
func kernelsAt(p *plan.Plan, sizes map[string]int) (kernels []string) {
	sized, err := p.At(dim.InOrder(p.Dims, sizes)...)
	for i := 0; err == nil && i < len(sized.Launches); i++ {
		kernels = append(kernels, sized.Launches[i].Kernel)
	}
	return kernels
}

// sizesToTry returns the sizes that [CheckSeed] describes.
func sizesToTry(p *plan.Plan) (all []map[string]int) {
	add := func(sizes map[string]int) {
		if !slices.ContainsFunc(all, func(other map[string]int) bool { return maps.Equal(other, sizes) }) {
			all = append(all, sizes)
		}
	}
	var bisect func(low, high int)
	bisect = func(low, high int) {
		below, above := sizesAt(p.Dims, low), sizesAt(p.Dims, high)
		switch {
		case slices.Equal(kernelsAt(p, below), kernelsAt(p, above)):
		case high-low == 1:
			add(below)
			add(above)
		default:
			bisect(low, (low+high)/2)
			bisect((low+high)/2, high)
		}
	}
	const oddPoints = 3
	add(sizesAt(p.Dims, 0))
	for i := range oddPoints {
		add(oddSizesAt(p.Dims, (i+1)*pathSteps/(oddPoints+1)))
	}
	for _, r := range p.Dims {
		for _, end := range []int{r.Min, r.Max} {
			sizes := oddSizesAt(p.Dims, pathSteps/(oddPoints+1))
			sizes[r.Name] = end
			add(sizes)
		}
	}
	bisect(0, pathSteps)
	add(sizesAt(p.Dims, pathSteps))
	return all
}
