package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hipdnn/internal/graph/graphfile"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor/dim"
)

// Stored is a plan with the graph that it was compiled from, as a plan file holds them.
type Stored struct {
	Plan  Plan
	Graph *ops.Graph
}

// Marshal returns the plan file. That of a graph with OverrideShapes has a plan for each of its layouts.
func (s Stored) Marshal() ([]byte, error) {
	parts := []Plan{s.Plan}
	if shaped, hasLayouts := s.Plan.(interface{ layoutPlans() []Plan }); hasLayouts {
		parts = shaped.layoutPlans()
	}
	var f plan.File
	for _, part := range parts {
		own, isCompiled := part.(*compiled)
		if !isCompiled {
			return nil, fmt.Errorf("%w: only the plans of the compiler's own engines can be saved", ops.ErrUnsupported)
		}
		p := *own.Plan()
		graph, err := graphfile.ForPlan(s.Graph, &p)
		if err != nil {
			return nil, err
		}
		p.Graph = graph
		f.Plans = append(f.Plans, &p)
	}
	f.Graph = f.Plans[0].Graph
	return f.Marshal(), nil
}

func (p *shapedPlan) layoutPlans() (plans []Plan) {
	for _, l := range p.layouts {
		plans = append(plans, l.plan)
	}
	return plans
}

// LoadPlan is [LoadPlans] for a file that must hold one.
func LoadPlan(data []byte, d *runtime.Device) (Stored, error) {
	all, err := LoadPlans(data, d)
	if err != nil {
		return Stored{}, err
	} else if len(all) > 1 {
		err := fmt.Errorf("%w: the file holds a model at %d sizes; compile it for one, or for a range",
			ops.ErrUnsupported, len(all))
		return Stored{}, errors.Join(err, all[0].Plan.Close())
	}
	return all[0], nil
}

// LoadPlans loads the entry of a plan file that fits a device, and needs no compiler. A file that holds a model at
// several sizes gives a plan for each, and closing the first closes them all. They share data's memory.
func LoadPlans(data []byte, d *runtime.Device) (all []Stored, err error) {
	f, err := plan.Unmarshal(data)
	if err != nil {
		return nil, err
	}
	first, err := runtime.LoadFile(data, d.Name)
	if err != nil {
		return nil, err
	}
	for _, e := range first.Sizes() {
		var s Stored
		if s.Graph, err = graphfile.FromPlan(f, e.Plan()); err != nil {
			return nil, errors.Join(err, first.Close())
		}
		if s.Graph.OverrideShapes && (len(e.Plan().Dims) > 0 || len(first.Sizes()) > 1) {
			s.Plan, err = loadLayouts(s.Graph, first)
			return []Stored{s}, err
		}
		s.Plan, err = assemble([]*ops.Graph{s.Graph}, func(*ops.Graph) (builtinPlan, error) {
			return newCompiled(e), nil
		})
		if err != nil {
			return nil, errors.Join(err, first.Close())
		}
		all = append(all, s)
	}
	return all, nil
}

// loadLayouts takes over the executables of a graph with OverrideShapes. If they are for other layouts than this
// release chooses, it compiles the graph again.
func loadLayouts(g *ops.Graph, first *runtime.Executable) (Plan, error) {
	layouts, err := g.OverrideLayouts()
	if err != nil {
		return nil, errors.Join(err, first.Close())
	}
	stored := first.Sizes()
	if !slices.EqualFunc(layouts, stored, hasSameSizes) {
		if err := first.Close(); err != nil {
			return nil, err
		}
		return Builtin()[0].Build(context.Background(), g, first.Device(), nil)
	}
	return assemble(layouts, func(layout *ops.Graph) (builtinPlan, error) {
		return newCompiled(stored[slices.Index(layouts, layout)]), nil
	})
}

func hasSameSizes(layout *ops.Graph, e *runtime.Executable) bool {
	return slices.EqualFunc(layout.Dims, e.Plan().Dims, func(d ops.Dim, r dim.Range) bool { return d.Range() == r })
}
