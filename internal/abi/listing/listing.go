// Package listing describes a graph's tensors and its engines, for `hipdnnc engines --json` and for the C library.
package listing

import (
	"slices"

	"hipdnn/engine"
	"hipdnn/ops"
	"hipdnn/runtime"
)

// Listing is the JSON form.
type Listing struct {
	Version int      `json:"version"`
	Device  string   `json:"device"`
	Tensors []Tensor `json:"tensors"`
	Engines []Engine `json:"engines"` // the best first, and last those that refuse
}

// Tensor is an input or an output.
type Tensor struct {
	UID      int64  `json:"uid"`
	Name     string `json:"name"`
	Type     string `json:"type"`
	Dims     []int  `json:"dims"`
	Strides  []int  `json:"strides"`
	Bytes    int    `json:"bytes"`
	Output   bool   `json:"output"`
	ByValue  bool   `json:"by_value"`
	Optional bool   `json:"optional"`
	Ragged   bool   `json:"ragged,omitempty"` // its bytes then hold every batch at its longest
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

// Of describes a finalized graph.
func Of(engines []engine.Engine, g *ops.Graph, d *runtime.Device) Listing {
	l := Listing{Version: 1, Device: d.Name}
	for _, p := range g.Ports() {
		t := Tensor{
			UID: p.UID, Name: p.Key, Type: p.Type.String(), Dims: p.Dims, Strides: p.Strides, Bytes: p.Bytes(),
			Output: p.Output, ByValue: p.ByValue, Optional: p.Constant != nil, Ragged: p.Ragged != nil,
		}
		if t.Ragged {
			t.Bytes = max(t.Bytes, p.BytesOfRows(p.PackedRows()))
		}
		l.Tensors = append(l.Tensors, t)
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
