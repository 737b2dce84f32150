package ops

import (
	"fmt"
	"slices"
	"sort"

	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// A graph with OverrideShapes declares only maxima, and each call may bring other dims and strides. A kernel that takes
// any of those cannot load vectors, so the graph becomes a few with run-time sizes, which assume less and less.

// layoutKind says what such a graph assumes of a call's tensors.
type layoutKind int

const (
	// In alignedLayout a stride of 1 stays 1, each row is as aligned as it was declared, and tensors that were declared
	// with the same shape keep the same strides.
	alignedLayout layoutKind = iota
	// unalignedLayout is the same, but a tensor's fastest axis may have any length.
	unalignedLayout
	// anyLayout assumes nothing of the strides.
	anyLayout
)

const (
	vectorBytes = 16
	// strideHeadroom is by how much a stride may grow beyond the declared one, short of anyLayout.
	strideHeadroom = 4
)

// OverrideLayouts returns graphs with run-time dims and strides that serve the shapes that may override those of g. The
// fastest is first, and the last takes all that the others do. An axis that an operation must know when it is compiled
// keeps its length.
func (g *Graph) OverrideLayouts() (layouts []*Graph, err error) {
	if g, err = g.Finalize(); err != nil {
		return nil, err
	} else if len(g.Dims) > 0 {
		return nil, fmt.Errorf("%w: give run-time sizes as ranges or by overriding shapes, not both", ErrInvalid)
	}
	o := &overrider{graph: g, axes: classifyAxes(g), least: map[tensorAxis]int{}}
	for _, p := range g.Ports() {
		for axis := range p.Dims {
			o.free(tensorAxis{p.Tensor, axis})
		}
	}
	for kind := range anyLayout + 1 {
		layout, err := o.layout(kind)
		if err != nil {
			return nil, err
		}
		if len(layouts) == 0 || layout.String() != layouts[len(layouts)-1].String() {
			layouts = append(layouts, layout)
		}
	}
	return layouts, nil
}

// Declared returns the graph whose [Graph.OverrideLayouts] g is one of, or else g.
func (g *Graph) Declared() *Graph {
	if g.declared != nil {
		return g.declared
	}
	return g
}

type overrider struct {
	graph *Graph
	axes  *axisClasses
	least map[tensorAxis]int // the shortest length of each class that has been tried
}

// free finds how short an axis and its class can be, with every operation still valid.
func (o *overrider) free(axis tensorAxis) {
	class, most := o.axes.find(axis), axis.length()
	if o.least[class] > 0 || most == 1 || most > mostDim || o.axes.fixed[class] {
		return
	}
	validFrom := func(least int) bool {
		o.least[class] = least
		layout, err := o.layout(unalignedLayout)
		if err == nil {
			_, err = layout.Lower()
		}
		return err == nil
	}
	switch {
	case validFrom(1):
	case validFrom(most - 1):
		o.least[class] = 1 + sort.Search(most-1, func(i int) bool { return validFrom(1 + i) })
	default:
		o.least[class] = most
	}
}

// layoutBuilder writes the dims and strides of one layout.
type layoutBuilder struct {
	*overrider
	kind    layoutKind
	dims    []Dim
	lengths map[tensorAxis]index.Dim // by class
	strides map[string][]int         // of ports, by what they share them for
}

func (o *overrider) layout(kind layoutKind) (*Graph, error) {
	b := &layoutBuilder{overrider: o, kind: kind, lengths: map[tensorAxis]index.Dim{}, strides: map[string][]int{}}
	for _, d := range o.axes.derived {
		length, err := d.length(b.shape(d.source))
		if err != nil {
			return nil, err
		}
		if class := o.axes.find(d.target); b.lengths[class] == (index.Dim{}) {
			b.lengths[class] = length
		}
	}
	out, err := o.graph.clone()
	if err != nil {
		return nil, err
	}
	isPort, written := map[*Tensor]bool{}, o.graph.written()
	for _, p := range o.graph.Ports() {
		isPort[p.Tensor] = true
	}
	for i, t := range o.graph.Tensors {
		own := out.Tensors[i]
		own.Dims = dim.OfAll(b.shape(t))
		switch {
		case len(t.Strides) != len(t.Dims) || t.Ragged != nil || t.fixed():
		case t.Virtual || t.Type.Bits() < 8 && t.Bytes() == t.DenseBytes():
			own.Strides = tensor.Packed(own.Dims, tensor.Order(t.Strides)...)
		case isPort[t] && t.Type.Bits() >= 8:
			own.Strides = b.portStrides(t, own.Dims, written[t])
		}
	}
	out.OverrideShapes, out.Dims, out.declared = false, b.dims, o.graph
	return out.Finalize()
}

// declare adds a run-time size.
func (b *layoutBuilder) declare(d Dim) int {
	stem := "length"
	if d.isStride {
		stem = "stride"
	}
	d.Name = fmt.Sprint(stem, len(b.dims))
	b.dims = append(b.dims, d)
	return d.Handle()
}

func (b *layoutBuilder) shape(t *Tensor) (dims []index.Dim) {
	for axis := range t.Dims {
		class := b.axes.find(tensorAxis{t, axis})
		if b.lengths[class] == (index.Dim{}) {
			b.lengths[class] = dim.Expr(b.length(class))
		}
		dims = append(dims, b.lengths[class])
	}
	return dims
}

// length returns that of a class which follows from no other.
func (b *layoutBuilder) length(class tensorAxis) int {
	d := Dim{Min: b.least[class], Max: class.length(), Multiple: 1}
	if d.Min == 0 {
		return d.Max
	}
	for _, p := range b.graph.Ports() {
		axis := unitAxis(p.Tensor)
		if b.kind == alignedLayout && axis >= 0 && b.axes.find(tensorAxis{p.Tensor, axis}) == class {
			d.Multiple = max(d.Multiple, num.GCD(d.Max, vectorElements(p.Tensor)))
		}
	}
	d.Min = num.RoundUp(d.Min, d.Multiple)
	if d.Min == d.Max {
		return d.Max
	}
	if b.kind == anyLayout { // which is slow at every size, and not worth variants
		d.Typical = []int{d.Max}
	}
	return b.declare(d)
}

// unitAxis returns the axis along which a tensor's elements are neighbours in memory, or -1.
func unitAxis(t *Tensor) int {
	for axis, stride := range slices.Backward(t.Strides) {
		if stride == 1 && t.Dims[axis] > 1 {
			return axis
		}
	}
	return -1
}

// vectorElements returns how many of a tensor's elements the widest load moves.
func vectorElements(t *Tensor) int { return num.CeilPow2(vectorBytes * 8 / t.Type.Bits()) }

// portStrides returns the strides of an input or an output, given its dims in the layout.
func (b *layoutBuilder) portStrides(t *Tensor, dims []int, isOutput bool) []int {
	alignment, unit := vectorElements(t), unitAxis(t)
	if b.kind == anyLayout || b.kind == unalignedLayout && unit >= 0 && dim.IsSymbolic(dims[unit]) {
		alignment = 1
	}
	shared := fmt.Sprint(dims, t.Strides, alignment)
	if b.strides[shared] != nil && b.kind != anyLayout {
		return slices.Clone(b.strides[shared])
	}
	strides := slices.Clone(t.Strides)
	for axis, declared := range t.Strides {
		d := Dim{Max: min(mostDim, limit.Span/len(dims)/t.Dims[axis]), Typical: []int{declared}, isStride: true}
		switch {
		case dims[axis] == 1 || declared > d.Max:
			continue
		case b.kind == anyLayout:
			d.Min = num.Bit(isOutput)
		case declared <= 1:
			continue
		default:
			d.Multiple = num.GCD(declared, alignment)
			d.Min, d.Max = d.Multiple, min(strideHeadroom, d.Max/declared)*declared
		}
		if d.Min < d.Max {
			strides[axis] = b.declare(d)
		}
	}
	b.strides[shared] = strides
	return strides
}
