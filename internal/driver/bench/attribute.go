package bench

import (
	"errors"
	"slices"

	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/ops"
)

// ErrOtherKernels is the error of [Profile.Attribute] for code that the unit's schedule does not describe.
var ErrOtherKernels = errors.New("the code was compiled by another version, or with other settings")

// Attribute says what each kernel does and which nodes are in it, given the graph, its schedule, and its run-time
// sizes.
func (p *Profile) Attribute(g *ops.Graph, u *build.Unit, sizes []int) error {
	g, err := g.Expand()
	if err != nil {
		return err
	}
	running, err := u.Plan().Running(sizes...)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(running, p.Kernels, func(function int, k Kernel) bool {
		return u.Kernels[function].Name == k.Name
	}) {
		return ErrOtherKernels
	}
	writers := nodesByOrigin(g)
	for i, function := range running {
		var numbers []int
		for _, n := range u.Module.Funcs[function].Nodes {
			if number, isWritten := writers[n.Origin]; isWritten && n.Op != ir.OpLoad {
				numbers = append(numbers, number)
			}
		}
		slices.Sort(numbers)
		k := &p.Kernels[i]
		k.Function, k.Summary = function, u.Kernels[function].Summary
		for _, number := range numbers {
			// A model's node may have become several.
			if name := g.Nodes[number].Name; !slices.Contains(k.Nodes, name) {
				k.Nodes = append(k.Nodes, name)
			}
		}
	}
	return nil
}

// nodesByOrigin returns the position of the node that writes the tensor with each origin, as the IR numbers those.
func nodesByOrigin(g *ops.Graph) map[int]int {
	origins, writers := map[*ops.Tensor]int{}, map[int]int{}
	for i, t := range g.Tensors {
		origins[t] = i + 1
	}
	for i, n := range g.Nodes {
		writers[origins[n.Outputs()[0]]] = i
	}
	return writers
}
