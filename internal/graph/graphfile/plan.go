package graphfile

import (
	"fmt"

	"hipdnn/format/graphjson"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
)

func offsets(p *plan.Plan) map[int64]int {
	all := map[int64]int{}
	for _, w := range p.Weights {
		all[w.UID] = w.Offset
	}
	return all
}

// ForPlan returns a graph as a plan file holds it: without the data that the plan's constants have already.
func ForPlan(g *ops.Graph, p *plan.Plan) ([]byte, error) {
	g, err := g.Finalize()
	if err != nil {
		return nil, err
	}
	held := offsets(p)
	for _, t := range g.Tensors {
		if _, found := held[t.UID]; found {
			t.Data, t.Virtual = nil, false
		}
	}
	return graphjson.Marshal(g)
}

// FromPlan returns the graph of one of a file's plans.
func FromPlan(f *plan.File, p *plan.Plan) (*ops.Graph, error) {
	text := f.Graph
	if p.Graph != nil {
		text = p.Graph
	}
	g, err := UnmarshalRsqrt(text) // only earlier files leave a scale out
	if err != nil {
		return nil, err
	}
	held := offsets(p)
	for _, t := range g.Tensors {
		switch at, found := held[t.UID]; {
		case !found:
		case len(t.Strides) != len(t.Dims) || !t.IsStatic() || at < 0 || t.Bytes() < t.DenseBytes() ||
			t.Bytes() > len(p.Constants)-at:
			return nil, fmt.Errorf("%w: %v lies outside its constants", plan.ErrFormat, t)
		case t.IsRowMajor():
			t.Data = &tensor.Array{Type: t.Type, Dims: t.Dims, Data: p.Constants[at:][:t.Bytes()]}
		default:
			t.Data = t.Gather(p.Constants[at:])
		}
	}
	if f.EarlierMeanings {
		keepEarlierMeanings(g, p)
	}
	return g.Finalize()
}
