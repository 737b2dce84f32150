package engine

import (
	"fmt"
	"slices"
	"sync"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// layout is a graph with run-time sizes and its plan, with what it takes to read the sizes from a call's shapes.
type layout struct {
	plan    builtinPlan
	dims    []ops.Dim
	symbols []index.Dim // one for each dim
	sources [][]place   // for each dim, where it stands by itself
	ports   []layoutPort
	calls   sync.Pool
}

type layoutPort struct {
	uid           int64
	name          string
	dims, strides []index.Dim
	declared      Shape // what it is unless a call overrides it; empty if it follows from the sizes
	output        bool
	ragged        bool
}

// place is one dim or stride of a port.
type place struct {
	port, axis int
	isStride   bool
}

func newLayout(g *ops.Graph, p builtinPlan) *layout {
	l := &layout{plan: p, dims: g.Dims, sources: make([][]place, len(g.Dims))}
	l.calls.New = func() any { return l.newCall() }
	declared := g.Declared().Ports()
	for i, p := range g.Ports() {
		port := layoutPort{
			uid: p.UID, name: p.Key, dims: dim.Exprs(p.Dims), strides: dim.Exprs(p.Strides), output: p.Output,
			ragged: p.Ragged != nil,
		}
		if g.Declared() != g {
			port.declared = Shape{Dims: declared[i].Dims, Strides: declared[i].Strides}
		}
		l.ports = append(l.ports, port)
	}
	for i, d := range g.Dims {
		l.symbols = append(l.symbols, d.Symbol())
		own := dim.Expr(d.Handle())
		for j, port := range l.ports {
			if axis := slices.Index(port.dims, own); axis >= 0 {
				l.sources[i] = append(l.sources[i], place{port: j, axis: axis})
			} else if axis := slices.Index(port.strides, own); axis >= 0 && g.Declared() != g {
				l.sources[i] = append(l.sources[i], place{port: j, axis: axis, isStride: true})
			}
		}
	}
	return l
}

// call holds the numbers of one execution, so that matching does not allocate.
type call struct {
	*layout
	shapes       []Shape // one for each port
	sizes        []int
	symbolValues []int
}

func (l *layout) newCall() *call {
	return &call{
		layout: l, shapes: make([]Shape, len(l.ports)), sizes: make([]int, len(l.dims)),
		symbolValues: make([]int, len(l.dims)),
	}
}

func (c *call) set(i, size int) {
	c.sizes[i], c.symbolValues[i] = size, size/max(c.dims[i].Multiple, 1)
}

func (c *call) value(e index.Dim) int { return e.At(c.symbols, c.symbolValues) }

func (c *call) given(at place) int {
	if at.isStride {
		return c.shapes[at.port].Strides[at.axis]
	}
	return c.shapes[at.port].Dims[at.axis]
}

// match sets the sizes from some shapes, whose ranks are right, and tells whether the layout then has those shapes.
func (c *call) match(shapes []Shape) mismatch {
	defer clear(c.shapes) // the caller's memory lasts only for its call
	for i, port := range c.ports {
		c.shapes[i] = port.declared
		if j := slices.IndexFunc(shapes, func(s Shape) bool { return s.UID == port.uid }); j >= 0 {
			c.shapes[i] = shapes[j]
		}
	}
	for i := range c.dims {
		if m := c.readSize(i); m.kind != fits {
			return m
		}
	}
	for i := range c.ports {
		if m := c.compare(i); m.kind != fits {
			return m
		}
	}
	return mismatch{}
}

func (c *call) readSize(i int) mismatch {
	d := c.dims[i]
	known := slices.IndexFunc(c.sources[i], func(at place) bool { return c.shapes[at.port].Dims != nil })
	if known < 0 {
		return mismatch{kind: sizeUnknown, layout: c.layout, dim: d}
	}
	at := c.sources[i][known]
	size := c.given(at)
	if at.isStride && c.shapes[at.port].Dims[at.axis] == 1 { // whose stride may be anything
		size = d.Min
	}
	if size < d.Min || size > d.Max || size%max(d.Multiple, 1) != 0 {
		return mismatch{kind: outOfRange, layout: c.layout, at: at, given: size, dim: d}
	}
	c.set(i, size)
	return mismatch{}
}

// compare checks the shape that a port is given against the one that it has at the sizes.
func (c *call) compare(i int) mismatch {
	port, shape := &c.ports[i], c.shapes[i]
	differs := func(at place, e index.Dim) mismatch {
		m := mismatch{layout: c.layout, at: at, given: c.given(at), wanted: c.value(e)}
		switch {
		case m.given == m.wanted:
		case e.IsConst():
			m.kind = notVariable
		default:
			m.kind = disagrees
		}
		return m
	}
	for axis := range shape.Dims {
		if m := differs(place{port: i, axis: axis}, port.dims[axis]); m.kind != fits {
			return m
		}
	}
	for axis, length := range shape.Dims {
		matters := length > 1 && (!port.ragged || axis > 0) && !slices.Contains(shape.Dims, 0)
		if m := differs(place{port: i, axis: axis, isStride: true}, port.strides[axis]); matters && m.kind != fits {
			return m
		}
	}
	given := tensor.Desc{Dims: shape.Dims, Strides: shape.Strides}
	if port.output && !port.ragged && given.Overlaps() {
		return mismatch{kind: overlaps, layout: c.layout, at: place{port: i}}
	}
	return mismatch{}
}

type mismatchKind int

const (
	fits mismatchKind = iota
	sizeUnknown
	outOfRange
	notVariable
	disagrees
	overlaps
)

// mismatch says why a layout does not take a call. It becomes an error only if no later layout does.
type mismatch struct {
	kind          mismatchKind
	layout        *layout
	at            place
	dim           ops.Dim
	given, wanted int
}

func (m mismatch) err() error {
	port, what := m.layout.ports[m.at.port], "length"
	if m.at.isStride {
		what = "stride"
	}
	subject := fmt.Sprintf("the %s of axis %d of tensor %q is %d", what, m.at.axis, port.name, m.given)
	switch m.kind {
	case sizeUnknown:
		return fmt.Errorf("%w: no shape is given that shows %v", plan.ErrSize, m.dim.Range())
	case outOfRange:
		if port.declared.Dims == nil {
			return fmt.Errorf("%w: axis %d of tensor %q: %w",
				plan.ErrSize, m.at.axis, port.name, m.dim.Range().Check(m.given))
		}
		return fmt.Errorf("%w: %s, outside its range of %d..%d", plan.ErrSize, subject, m.dim.Min, m.dim.Max)
	case notVariable:
		return fmt.Errorf("%w: %s, but the plan is compiled for %d, which cannot change",
			plan.ErrSize, subject, m.wanted)
	case disagrees:
		return fmt.Errorf("%w: %s, but the other shapes make it %d", plan.ErrSize, subject, m.wanted)
	default:
		return fmt.Errorf("%w: the strides of output %q overlap, so two results would share an address",
			plan.ErrSize, port.name)
	}
}
