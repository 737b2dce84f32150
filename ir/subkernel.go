package ir

import (
	"fmt"
	"slices"
	"strings"
)

// Subkernels returns the independent functions that horizontal fusion has put into this one. They share its nodes.
func (f *Func) Subkernels() (all []*Func) {
	for _, n := range f.Nodes {
		if n.Subkernel == len(all) {
			part := *f
			part.Nodes = nil
			all = append(all, &part)
		}
		all[n.Subkernel].Add(n)
	}
	return all
}

// continuesSubkernels reports whether the node at a position lies in its arguments' subkernel, and that is the previous
// node's or the next.
func (f *Func) continuesSubkernels(position int) bool {
	n := f.Nodes[position]
	if position == 0 {
		return n.Subkernel == 0
	}
	previous := f.Nodes[position-1].Subkernel
	return (n.Subkernel == previous || n.Subkernel == previous+1) &&
		!slices.ContainsFunc(n.Args, func(arg *Node) bool { return arg.Subkernel != n.Subkernel })
}

// Signature describes all of a function that its kernel depends on, and lists its buffers in the order of their first
// use.
func (f *Func) Signature() (text string, buffers []*Buffer) {
	var out strings.Builder
	fmt.Fprint(&out, f.ReservedRegisters, f.Backwards)
	for _, s := range f.Symbols() {
		fmt.Fprint(&out, " ", s, s.Least(), s.Most(), s.Typical())
	}
	numbers := make(map[*Node]int, len(f.Nodes))
	for i, n := range f.Nodes {
		numbers[n] = i
		fmt.Fprint(&out, "\n", n.Op, n.Type, n.Dims, n.Attributes())
		for _, a := range n.Args {
			fmt.Fprint(&out, " ", numbers[a])
		}
		if b := n.Buffer; b != nil {
			if !slices.Contains(buffers, b) {
				buffers = append(buffers, b)
			}
			fmt.Fprint(&out, " @", slices.Index(buffers, b), b.Role, b.Type, b.Dims, b.Strides, b.Alignment)
		}
	}
	return out.String(), buffers
}
