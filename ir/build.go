package ir

import (
	"cmp"
	"slices"

	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Add appends a node and returns it.
func (f *Func) Add(n *Node) *Node {
	f.Nodes = append(f.Nodes, n)
	return n
}

// Attribute gives an origin to each node from a position on that has none.
func (f *Func) Attribute(from, origin int) {
	for _, n := range f.Nodes[from:] {
		n.Origin = cmp.Or(n.Origin, origin)
	}
}

// Load reads a whole buffer.
func (f *Func) Load(b *Buffer) *Node {
	return f.Add(&Node{Op: OpLoad, Type: b.Type, Dims: b.Dims, Name: b.Name, Buffer: b})
}

// Store writes x, converted if need be, to a whole buffer.
func (f *Func) Store(b *Buffer, x *Node) *Node {
	return f.Add(&Node{Op: OpStore, Type: b.Type, Dims: b.Dims, Args: []*Node{f.Cast(x, b.Type)}, Buffer: b})
}

// LoadPart reads a buffer at the given function of Coords(dims).
func (f *Func) LoadPart(b *Buffer, dims []index.Dim, at []index.Expr) *Node {
	load := f.Load(b)
	load.Dims, load.Map = dims, []index.Expr{index.Dot(at, b.Strides)}
	return load
}

// StorePart writes x, converted if need be, to a buffer at the given function of x's coordinates.
func (f *Func) StorePart(b *Buffer, x *Node, at []index.Expr) *Node {
	store := f.Store(b, x)
	store.Dims, store.Map = x.Dims, []index.Expr{index.Dot(at, b.Strides)}
	return store
}

// Const is a tensor filled with one value.
func (f *Func) Const(t tensor.Type, dims []index.Dim, value float64) *Node {
	return f.Add(&Node{Op: OpConst, Type: t, Dims: dims, Value: t.Round(value)})
}

// Index is a tensor whose elements are a function of Coords(dims).
func (f *Func) Index(dims []index.Dim, e index.Expr) *Node {
	return f.Add(&Node{Op: OpIndex, Type: tensor.I32, Dims: dims, Map: []index.Expr{e}})
}

// Cast converts x, unless it has that type already.
func (f *Func) Cast(x *Node, t tensor.Type) *Node {
	if x.Type == t {
		return x
	}
	return f.Add(&Node{Op: OpCast, Type: t, Dims: x.Dims, Args: []*Node{x}})
}

// Bitcast gives the bits of x another type of the same size.
func (f *Func) Bitcast(x *Node, t tensor.Type) *Node {
	return f.Add(&Node{Op: OpBitcast, Type: t, Dims: x.Dims, Args: []*Node{x}})
}

// Table returns x as an i32 value in memory, in which a view can look up indices.
func (f *Func) Table(x *Node) *Node {
	x = f.Cast(x, tensor.I32)
	if count := x.Elements(); count.Least() == 0 { // a lookup has no guard, so there must be an entry for it to read
		dims := []index.Dim{count.Max(index.One)}
		x = f.View(f.Reshape(x, []index.Dim{count}), dims, Coords(dims))
	}
	if x.Op == OpLoad {
		return x
	}
	return f.Apply(OpMaterialise, x)
}

// Apply adds a scalar operation.
func (f *Func) Apply(op Op, args ...*Node) *Node {
	last := args[len(args)-1]
	return f.Add(&Node{Op: op, Type: op.ResultType(last.Type), Dims: last.Dims, Args: args})
}

// View reads x at the given function of Coords(dims). Coordinates outside x give zero.
func (f *Func) View(x *Node, dims []index.Dim, at []index.Expr) *Node {
	return f.Gather(x, dims, func(*Node) []index.Expr { return at })
}

// Gather is View for a function that may call the view's [Node.Lookup], and add to its Valid.
func (f *Func) Gather(x *Node, dims []index.Dim, at func(view *Node) []index.Expr) *Node {
	view := &Node{Op: OpView, Type: x.Type, Dims: dims, Args: []*Node{x}}
	view.Map = at(view)
	for axis, e := range view.Map {
		view.Valid = view.Valid.And(index.Below(e, x.Dims[axis]))
	}
	return f.Add(view)
}

// Broadcast repeats x along its axes of length 1, and along leading axes that it lacks.
func (f *Func) Broadcast(x *Node, dims []index.Dim) *Node {
	if slices.Equal(x.Dims, dims) {
		return x
	}
	return f.View(x, dims, Broadcasted(Coords(dims)[len(dims)-len(x.Dims):], x.Dims))
}

// Reshape gives x other dims with the same number of elements.
func (f *Func) Reshape(x *Node, dims []index.Dim) *Node {
	if slices.Equal(x.Dims, dims) {
		return x
	}
	return f.View(x, dims, Reshaped(Coords(dims), dims, x.Dims))
}

// Reduce reduces axes of x, and reshapes what remains to dims.
func (f *Func) Reduce(combine Op, x *Node, axes []int, dims []index.Dim) *Node {
	return f.Add(&Node{Op: OpReduce, Type: x.Type, Dims: dims, Args: []*Node{x}, Axes: axes, Combine: combine})
}

// Sort returns the least keys along the last axis of x, ascending.
func (f *Func) Sort(x *Node, count index.Dim) *Node {
	dims := slices.Clone(x.Dims)
	dims[len(dims)-1] = count
	return f.Add(&Node{Op: OpSort, Type: x.Type, Dims: dims, Args: []*Node{x}})
}

// Contract sums a*b over axes in type t, and reshapes what remains to dims.
func (f *Func) Contract(t tensor.Type, a, b *Node, axes []int, dims []index.Dim) *Node {
	return f.Add(&Node{Op: OpContract, Type: t, Dims: dims, Args: []*Node{a, b}, Axes: axes})
}
