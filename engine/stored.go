package engine

import (
	"errors"

	"hipdnn/internal/graph/graphfile"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
)

// Stored is a plan from a file, with the graph that it was compiled from.
type Stored struct {
	Plan  Plan
	Graph *ops.Graph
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
		if s.Graph, err = graphfile.FromPlan(f, e.Plan()); err == nil {
			s.Plan, err = assemble([]*ops.Graph{s.Graph}, func(*ops.Graph) (builtinPlan, error) {
				return newCompiled(e), nil
			})
		}
		if err != nil {
			return nil, errors.Join(err, first.Close())
		}
		all = append(all, s)
	}
	return all, nil
}
