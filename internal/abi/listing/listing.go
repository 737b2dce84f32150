// Package listing describes a graph's tensors and its engines, for `hipdnnc engines --json` and for the C library.
package listing

import (
	"slices"

	"hipdnn/engine"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Listing is the JSON form.
type Listing struct {
	Version int      `json:"version"`
	Device  string   `json:"device"`
	Dims    []Dim    `json:"dims,omitempty"` // the run-time sizes; the tensors are described where each is greatest
	Tensors []Tensor `json:"tensors"`
	Engines []Engine `json:"engines"` // the best first, and last those that refuse
	// ChecksIndices says that a run can meet an index that is out of range.
	ChecksIndices bool `json:"checks_indices,omitempty"`
}

// Dim is a run-time size.
type Dim struct {
	Name     string `json:"name"`
	Min      int    `json:"min"`
	Max      int    `json:"max"`
	Multiple int    `json:"multiple"`
	// ShownBy lists the axes of inputs that have the size as their length.
	ShownBy []Axis `json:"shown_by"`
}

// Axis is one of a tensor's.
type Axis struct {
	Tensor string `json:"tensor"`
	Axis   int    `json:"axis"`
}

// Tensor is an input or an output.
type Tensor struct {
	UID      int64    `json:"uid"`
	Name     string   `json:"name"`
	Type     string   `json:"type"`
	Dims     []int    `json:"dims"`
	Strides  []int    `json:"strides"`
	Bytes    int      `json:"bytes"`
	Output   bool     `json:"output"`
	ByValue  bool     `json:"by_value"`
	Optional bool     `json:"optional"`
	Shape    []string `json:"shape,omitempty"`   // the dims as arithmetic, if any depends on a run-time size
	Ragged   bool     `json:"ragged,omitempty"`  // its bytes then hold every batch at its longest
	Partial  bool     `json:"partial,omitempty"` // a run writes only some of this output
}

// Engine has its knobs, or why it does not take the graph.
type Engine struct {
	ID      int64  `json:"id"`
	Name    string `json:"name"`
	Plugin  string `json:"plugin,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Knobs   []Knob `json:"knobs"`
}

// Knob has its constraint in words.
type Knob struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	Default     any    `json:"default"`
	Takes       string `json:"takes"`
	Deprecated  bool   `json:"deprecated,omitempty"`
}

// Bytes returns the size of a buffer that holds a tensor, and if that is ragged, every batch at its longest.
func Bytes(t *tensor.Desc, ragged bool) int {
	if ragged {
		return max(t.Bytes(), t.BytesOfRows(t.PackedRows()))
	}
	return t.Bytes()
}

func dimsOf(g *ops.Graph) (dims []Dim) {
	for _, d := range g.Dims {
		entry := Dim{Name: d.Name, Min: d.Min, Max: d.Max, Multiple: max(d.Multiple, 1)}
		for _, p := range g.Ports() {
			for axis, n := range p.Dims {
				if n == d.Handle() && !p.Output {
					entry.ShownBy = append(entry.ShownBy, Axis{p.Key, axis})
				}
			}
		}
		dims = append(dims, entry)
	}
	return dims
}

func shapeOf(dims []int) (texts []string) {
	if dim.IsSymbolic(dims...) {
		for _, n := range dims {
			texts = append(texts, dim.String(n))
		}
	}
	return texts
}

func checksIndices(n *ops.Node) bool {
	switch n.Op.(type) {
	case *ops.CheckIndexOp, *ops.ScatterOp, *ops.UpdateSliceOp, *ops.IndexSelectOp, *ops.PagedCacheStoreOp:
		return true
	}
	return false
}

// Of describes a finalized graph.
func Of(engines []engine.Engine, g *ops.Graph, d *runtime.Device) Listing {
	l := Listing{Version: 1, Device: d.Name, Dims: dimsOf(g)}
	l.ChecksIndices = slices.ContainsFunc(g.Nodes, checksIndices)
	for _, p := range g.Ports() {
		largest := p.Desc
		largest.Dims, largest.Strides = index.Mosts(dim.Exprs(p.Dims)), index.Mosts(dim.Exprs(p.Strides))
		l.Tensors = append(l.Tensors, Tensor{
			UID: p.UID, Name: p.Key, Type: p.Type.String(), Dims: largest.Dims, Strides: largest.Strides,
			Bytes: Bytes(&largest, p.Ragged != nil), Output: p.Output, ByValue: p.ByValue, Optional: p.Constant != nil,
			Ragged: p.Ragged != nil, Shape: shapeOf(p.Dims), Partial: p.Partial,
		})
	}
	ranked, _ := engine.Rank(engines, g, d) // each refusal is listed
	for _, e := range engines {
		if !slices.Contains(ranked, e) {
			ranked = append(ranked, e)
		}
	}
	for _, e := range ranked {
		entry := Engine{ID: e.ID(), Name: e.Name(), Plugin: engine.Source(e), Knobs: []Knob{}}
		knobs, err := e.Knobs(g, d)
		if err != nil {
			entry.Refusal = err.Error()
		}
		for _, k := range knobs {
			entry.Knobs = append(entry.Knobs, Knob{k.ID, k.Description, k.Default, k.Range(), k.Deprecated})
		}
		l.Engines = append(l.Engines, entry)
	}
	return l
}
