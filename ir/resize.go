package ir

import (
	"slices"

	"hipdnn/tensor/index"
)

// Symbols returns the run-time sizes that the function depends on.
func (f *Func) Symbols() (symbols []index.Dim) {
	for _, n := range f.Nodes {
		exprs := slices.Concat(n.Dims, n.Map)
		for _, b := range n.Valid {
			exprs = append(exprs, b.Expr, b.Size)
		}
		if n.Buffer != nil {
			exprs = slices.Concat(exprs, n.Buffer.Dims, n.Buffer.Strides)
		}
		for _, e := range exprs {
			symbols = e.Symbols(symbols)
		}
	}
	return symbols
}

// Resized returns a copy of the function, and of its buffers, with other symbols.
func (f *Func) Resized(symbols map[index.Dim]index.Dim) *Func {
	out, nodes, buffers := *f, map[*Node]*Node{}, map[*Buffer]*Buffer{}
	out.Nodes = nil
	for _, old := range f.Nodes {
		n := *old
		n.Dims, n.Map = index.ResizeAll(n.Dims, symbols), index.ResizeAll(n.Map, symbols)
		n.Valid, n.Args = n.Valid.Resize(symbols), nil
		for _, arg := range old.Args {
			n.Args = append(n.Args, nodes[arg])
		}
		if b := old.Buffer; b != nil && buffers[b] == nil {
			c := *b
			c.Dims, c.Strides, c.Original = index.ResizeAll(b.Dims, symbols), index.ResizeAll(b.Strides, symbols),
				b.Root()
			buffers[b] = &c
		}
		n.Buffer = buffers[old.Buffer]
		nodes[old] = out.Add(&n)
	}
	return &out
}
