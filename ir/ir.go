// Package ir is the tensor IR: whole-tensor values in static single assignment form.
//
// There are few kinds of node, because index maps do most of the work. Transposing, broadcasting,
// padding and the sliding window of a convolution are all an [OpView]. A one-dimensional
// convolution is a view and a contraction:
//
//	%0 = load f32[10] @0
//	%1 = view f32[10,3] %0 map=[d0 + d1 - 1] valid=[d0 + d1 - 1 < 10]
//	%2 = load f32[1,3] @1
//	%3 = contract f32[10] %1 %2 axes=[1]
//	%4 = store f32[10] %3 @2
//
// Lowering makes one function. After fusion there is one for each kernel.
package ir

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/ir/tunable"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Module is a program: functions that run in order, and the buffers that they share.
type Module struct {
	Name    string
	Buffers []*Buffer
	Funcs   []*Func

	// Symbols are the run-time sizes, and Typical holds, by name, values of them that deserve a schedule of their own.
	Symbols []index.Dim
	Typical map[string][]int

	// These pass through to the plan. Each of the Dims is its Multiple times the symbol at its position.
	Dims        []dim.Range
	FixedInputs []string
}

// Role says who owns a buffer.
type Role uint8

// The roles of a buffer.
const (
	Input Role = iota
	Output
	Temp     // lies in the workspace
	Constant // lies in the module's constants
	Scalar   // is one element, which kernels take by value
)

func (r Role) String() string { return [...]string{"input", "output", "temp", "constant", "scalar"}[r] }

// Buffer is a tensor in memory.
type Buffer struct {
	UID       int64
	Name      string
	Type      tensor.Type
	Dims      []index.Dim
	Strides   []index.Dim // in elements
	Alignment int         // in bytes

	Role   Role
	Offset int    // of a Temp, in bytes, where every buffer has its greatest size
	Reason string // why one function passes it to another, for the reader

	// Updated says that it is stored whole, then stored over in part, and may only then be loaded.
	Updated bool
	// Assembled says that it is stored in parts that do not overlap. A load reads only what the stores before it write.
	Assembled bool

	// Original is set in a variant's copy of a buffer, which differs only in what it assumes of the symbols. It is also
	// set in one slice of a buffer, which then begins Start bytes into that.
	Original *Buffer
	Start    *index.Dim
	// These concern a Temp among run-time sizes. It lies just above the highest of the buffers Below, and takes room
	// only where When holds. There it has at most Limit bytes, if that is not 0.
	Below []*Buffer
	When  index.Guard
	Limit int

	// These pass through to the plan, and are not part of the text form.
	Default          *float64      // of a Scalar
	Data             *tensor.Array // of a Constant
	Ragged           *Buffer       // the offsets of its batches
	RaggedMultiplier int
	RaggedLengths    []*Buffer
	RowsOf           *Buffer      // the ragged buffer, if this is a Scalar that says how many rows that holds
	Replaces         *Buffer      // the input that an Output must be able to share its memory with
	MayLieOn         *Buffer      // likewise, although it is not declared to be that input's next value
	Partial          bool         // an Output is only stored over in part
	Check            *IndexCheck  // if this is a Temp that must last until the run has ended
	Holds            *tensor.Desc // the graph's tensor that a function leaves here, if any
	Exclusive        bool         // every user of that tensor sees just what the buffer holds
}

// IndexCheck says what a buffer's one i64 is: an index that lay outside an axis, or else the least i64.
type IndexCheck struct {
	Node   string
	Length index.Dim
	// IsStart says that the index is where an update starts. It cannot be negative, and Length counts those that fit.
	IsStart bool
}

// Root returns the module's own buffer that b stands for.
func (b *Buffer) Root() *Buffer { return cmp.Or(b.Original, b) }

// IsStoredInSteps reports whether the buffer's loads must wait for the stores that come before them.
func (b *Buffer) IsStoredInSteps() bool { return b.Updated || b.Assembled }

// Desc describes the buffer where each dim and stride has its greatest value.
func (b *Buffer) Desc() *tensor.Desc {
	return &tensor.Desc{
		UID: b.UID, Name: b.Name, Type: b.Type, Dims: index.Mosts(b.Dims), Strides: index.Mosts(b.Strides),
		Alignment: b.Alignment,
	}
}

// IsStatic reports whether the buffer's dims and strides are constants.
func (b *Buffer) IsStatic() bool { return index.AllConst(b.Dims...) && index.AllConst(b.Strides...) }

// Elements returns the number of elements.
func (b *Buffer) Elements() index.Dim { return index.Product(b.Dims) }

// Size returns the bytes of the buffer.
func (b *Buffer) Size() index.Dim {
	if b.IsStatic() || b.Ragged != nil {
		return index.Const(b.Bytes())
	}
	return b.Span().Mul(b.Type.Bits()).CeilDiv(8)
}

// Span returns how many elements lie from the first to the last, with any gaps. It is 0 if the buffer is empty.
func (b *Buffer) Span() index.Dim {
	if b.isDense() {
		return b.Elements()
	}
	span := index.One
	for axis, n := range b.Dims {
		span = span.Add(n.Plus(-1).Max(index.Zero).Times(b.Strides[axis]))
	}
	return span.Times(b.Elements().Min(index.One))
}

func (b *Buffer) isDense() bool {
	axes := slices.DeleteFunc(num.Range(0, len(b.Dims)), func(axis int) bool { return b.Dims[axis] == index.One })
	for step := index.One; len(axes) > 0; {
		i := slices.IndexFunc(axes, func(axis int) bool { return b.Strides[axis] == step })
		if i < 0 {
			return false
		}
		step, axes = step.Times(b.Dims[axes[i]]), slices.Delete(axes, i, i+1)
	}
	return true
}

// Bytes returns the greatest size of the buffer. That of a ragged one is known only when it runs.
func (b *Buffer) Bytes() int {
	d := b.Desc()
	if b.Ragged != nil {
		return d.BytesOfRows(d.MostRows())
	}
	return min(d.Bytes(), cmp.Or(b.Limit, math.MaxInt))
}

// ConstantAlignment is what the address of each Constant is a multiple of.
const ConstantAlignment = 16

// WorkspaceBytes returns the size of the workspace that holds every Temp.
func (m *Module) WorkspaceBytes() int {
	size := 0
	for _, b := range m.Buffers {
		if b.Role == Temp {
			size = max(size, b.Offset+b.Bytes())
		}
	}
	return size
}

// Func is a list of nodes, each after its arguments. Its stores are its only effect.
type Func struct {
	Name  string
	Nodes []*Node
	// IsVariant says that the function is one of some schedules for the same work. It runs at the sizes where When
	// holds.
	IsVariant bool
	When      index.Guard

	// These are not part of the text form.
	Choices *tunable.Choices
	// ReservedRegisters are kept back from the tiles of its kernel, because the kernel spilled with them.
	ReservedRegisters int
	// Backwards has its workgroups start from the end of the data.
	Backwards bool
}

// IsFrugal reports whether the function must do without what trades workspace for speed.
func (f *Func) IsFrugal() bool { return f.Choices != nil && f.Choices.Frugal }

// Node is one value. Which fields count depends on Op.
//
// A reduction or contraction yields its remaining axes in order, reshaped to Dims. The arguments of
// a contraction have equal rank, and an axis of length 1 in either is broadcast.
//
// A view's map may look up indices in its further arguments: see [Node.Lookup]. A view with Axes is a
// [Node.IsSplitView]. It may hand out the elements along those axes in any order, since only their reduction is used.
type Node struct {
	Op   Op
	Type tensor.Type
	Dims []index.Dim
	Args []*Node
	Name string // from the graph, for readable output
	// Origin is the position, from 1, of the graph's tensor that the node helps to compute, or 0. Only dumps use it.
	Origin int
	// Holds is the graph's tensor that the node is the value of, before or after rounding, if there is one.
	Holds *tensor.Desc

	Buffer  *Buffer
	Value   float64
	Map     []index.Expr // over Coords(Dims)
	Valid   index.Guard  // over Coords(Dims)
	Axes    []int        // ascending
	Combine Op
	Storage tensor.Type
	// Run is the length of a merge's runs. On a contraction, it is the most terms that a matrix instruction may sum by
	// itself if it rounds worse than an addition does, and says that this is exact enough.
	Run int
	// Tile, if it is set, pins the output tile of a contraction, because a reduction after it is split at that tile's
	// edges.
	Tile *[2]int
	// Subkernel numbers the independent parts of a function, whose workgroups run side by side in one launch.
	Subkernel int
}

// LastDim returns the length of the value's last axis.
func (n *Node) LastDim() index.Dim { return n.Dims[len(n.Dims)-1] }

// HasTables reports whether a view or a store looks up indices in further arguments: see [Node.Lookup].
func (n *Node) HasTables() bool { return len(n.Args) > 1 }

// BlockScales returns a contraction's further arguments, by which each of its products is multiplied too. They are
// broadcast as its operands are, and along its one summed axis they change only every Run terms.
func (n *Node) BlockScales() []*Node {
	if n.Op != OpContract {
		return nil
	}
	return n.Args[n.Op.Arity():]
}

// IsSplitView reports whether the node is a view that splits some axes of its argument among workgroups, for a
// reduction of which each workgroup does a part. Its dims are [splits, the other axes..., the length of a split].
func (n *Node) IsSplitView() bool { return n.Op == OpView && len(n.Axes) > 0 }

// IsConcat reports whether the node is a select that joins two views along Axes[0]. It may be rounded to Storage.
func (n *Node) IsConcat() bool { return n.Op == OpSelect && len(n.Axes) > 0 }

// StoresOwnPart reports whether the node stores a part of a buffer that no other store touches.
func (n *Node) StoresOwnPart() bool {
	return n.Op == OpStore && len(n.Map) > 0 && n.Combine == 0 && !n.Buffer.Updated
}

// Hold notes that the node is the value of a graph's tensor, unless it is another's already, or is not computed.
func (n *Node) Hold(t *tensor.Desc) {
	if n.Holds == nil && t != nil && len(n.Args) > 0 && slices.Equal(n.Dims, dim.Exprs(t.Dims)) {
		n.Holds = t
	}
}

// WithArgs returns a copy with other arguments. It may become another value, so it holds no tensor of the graph.
func (n *Node) WithArgs(arg func(*Node) *Node) *Node {
	c := *n
	c.Args, c.Holds = make([]*Node, len(n.Args)), nil
	for i, a := range n.Args {
		c.Args[i] = arg(a)
	}
	return &c
}

// Elements returns the number of elements in the value.
func (n *Node) Elements() index.Dim { return index.Product(n.Dims) }

// Loops returns the extents that a reduction or contraction runs over.
func (n *Node) Loops() []index.Dim {
	loops := slices.Clone(n.Args[0].Dims)
	for axis, size := range n.Args[len(n.Args)-1-len(n.BlockScales())].Dims {
		if size != index.One {
			loops[axis] = size
		}
	}
	return loops
}

// Kept returns the axes of Loops that remain in the result.
func (n *Node) Kept() []int {
	return slices.DeleteFunc(num.Range(0, len(n.Args[0].Dims)), func(axis int) bool {
		return slices.Contains(n.Axes, axis)
	})
}

// Result maps a point of Loops to the coordinate in the result that it contributes to.
func (n *Node) Result(point []index.Expr) []index.Expr {
	kept := n.Kept()
	return Reshaped(num.Pick(point, kept), num.Pick(n.Loops(), kept), n.Dims)
}

// Coords returns the variables d0, d1, ... that index maps are written in.
func Coords(dims []index.Dim) []index.Expr {
	coords := make([]index.Expr, len(dims))
	for axis, size := range dims {
		coords[axis] = index.Var("d"+strconv.Itoa(axis), size)
	}
	return coords
}

// Follow returns the coordinate that a view or index reads for a coordinate of its own, and the
// condition under which it does.
func (n *Node) Follow(at []index.Expr) ([]index.Expr, index.Guard) {
	values := make(map[index.Expr]index.Expr, len(at))
	for axis, v := range Coords(n.Dims) {
		values[v] = at[axis]
	}
	source := make([]index.Expr, len(n.Map))
	for axis, e := range n.Map {
		source[axis] = e.Subst(values)
	}
	return source, n.Valid.Subst(values)
}

// Address returns the offset in its buffer of an element that a load or store moves.
func (n *Node) Address(at []index.Expr) index.Expr {
	if len(n.Map) == 0 {
		return index.Dot(at, n.Buffer.Strides)
	}
	offset, _ := n.Follow(at)
	return offset[0]
}

// Lookup returns what a table holds at a row-major position, limited to [lo, hi], for use in the node's map. The table
// becomes an argument. It must be an i32 value in memory or a scalar parameter: see [Func.Table].
func (n *Node) Lookup(table *Node, position index.Expr, lo, hi index.Dim) index.Expr {
	if !slices.Contains(n.Args[1:], table) {
		n.Args = append(n.Args, table)
	}
	return index.Lookup("t"+strconv.Itoa(1+slices.Index(n.Args[1:], table)), position).Between(lo, hi)
}

// Table returns the argument that a lookup names, or nil.
func (n *Node) Table(name string) *Node {
	if i, err := strconv.Atoi(strings.TrimPrefix(name, "t")); err == nil && i > 0 && i < len(n.Args) {
		return n.Args[i]
	}
	return nil
}

// Reshaped maps a coordinate to the one with the same row-major position in other dims.
func Reshaped(at []index.Expr, from, to []index.Dim) []index.Expr {
	// Runs of axes with equal products map on their own, which keeps the expressions small.
	var out []index.Expr
	for i, j := 0, 0; j < len(to); {
		if to[j] == index.One {
			out, j = append(out, index.Const(0)), j+1
			continue
		}
		i0, j0, have, want := i, j, index.One, to[j]
		for j++; have != want && (i < len(from) || j < len(to)); {
			if j == len(to) || i < len(from) && isLess(have, want) {
				have, i = have.Times(from[i]), i+1
			} else {
				want, j = want.Times(to[j]), j+1
			}
		}
		out = append(out, index.Unflatten(index.Flatten(at[i0:i], from[i0:i]), to[j0:j])...)
	}
	return out
}

// isLess compares two products of dims: by which divides the other, or failing that, by their typical values.
func isLess(a, b index.Dim) bool {
	if !index.AllConst(a, b) {
		if _, divides := b.Divided(a); divides {
			return true
		} else if _, divides := a.Divided(b); divides {
			return false
		}
	}
	return a.Typical() < b.Typical()
}

// Broadcasted maps a coordinate to one in dims of the same rank, where axes of length 1 repeat.
func Broadcasted(at []index.Expr, dims []index.Dim) []index.Expr {
	out := slices.Clone(at)
	for axis, size := range dims {
		if size == index.One {
			out[axis] = index.Const(0)
		}
	}
	return out
}
