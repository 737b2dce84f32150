// Package tile lowers programs over tiles to per-thread kernel IR.
//
// A [Tile] is a two-dimensional block of values spread over a workgroup's registers. Kernels load,
// map, reduce, multiply and store tiles; this package works out each thread's share from the layouts.
package tile

import (
	"maps"
	"slices"
	"strconv"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Builder appends statements to a kernel.
type Builder struct {
	Chip   *target.Chip
	Kernel *kernel.Kernel
	Origin int // of the values and arrays that are made next, as in ir.Node
	// Backwards has [Builder.Grid] deal out the work from its end.
	Backwards bool

	scopes []*scope
	depth  map[index.Expr]int        // the scope that defines each variable
	pinned map[index.Expr]index.Expr // the variables to which the enclosing guards leave one value
	taken  map[string]bool           // the names in scope

	// perLane holds the variables that may differ between the lanes of a wave or the copies of an unrolled loop, and
	// unrolled those that are constants once the loops are unrolled.
	perLane, unrolled map[index.Expr]bool
	wave              index.Expr // once it has been asked for
	block             index.Expr // of a warp-specialised grid

	// innerGrid, unless it is nil, takes the place of a launch: see [Builder.SideBySide] and [Builder.Inline].
	innerGrid func(count index.Dim, threads int, body func(block index.Expr))

	values, variables int // that have been named
}

type scope struct {
	body  []kernel.Stmt
	names []string
	// closed holds the names of the scopes within it that have ended.
	closed map[string]bool
	bound  map[index.Expr]index.Expr // expressions that have a variable here
}

func newScope() *scope { return &scope{closed: map[string]bool{}, bound: map[index.Expr]index.Expr{}} }

// New starts a kernel. Call [Builder.Grid] to write its body.
func New(chip *target.Chip, name string) *Builder {
	return &Builder{
		Chip:     chip,
		Kernel:   &kernel.Kernel{Name: name, WarpGroup: index.Const(0), Origins: map[string]int{}},
		scopes:   []*scope{newScope()},
		depth:    map[index.Expr]int{},
		perLane:  map[index.Expr]bool{},
		unrolled: map[index.Expr]bool{},
		taken:    map[string]bool{name: true},
	}
}

// innermost returns the depth of the scope that statements are appended to.
func (b *Builder) innermost() int { return len(b.scopes) - 1 }

// Lane returns the thread's number within its wave.
func (b *Builder) Lane() index.Expr { return b.Kernel.Thread.Mod(b.Chip.WaveSize) }

// Waves returns the number of waves in a workgroup.
func (b *Builder) Waves() int { return b.Kernel.Threads / b.Chip.WaveSize }

// Emit appends a statement.
func (b *Builder) Emit(s kernel.Stmt) {
	switch s := s.(type) { // whose indices are not hoisted
	case *kernel.MBarrierArrive:
		s.MBarrier.Index = b.substitutePinned(s.MBarrier.Index)
	case *kernel.MBarrierWait:
		s.MBarrier.Index, s.Phase = b.substitutePinned(s.MBarrier.Index), b.substitutePinned(s.Phase)
	case *kernel.TMALoad:
		s.MBarrier.Index, s.Dst.Index = b.substitutePinned(s.MBarrier.Index), b.substitutePinned(s.Dst.Index)
	}
	top := b.scopes[b.innermost()]
	top.body = append(top.body, s)
}

// Comment appends a line for the reader. It must hold no text from the graph.
func (b *Builder) Comment(text string) { b.Emit(&kernel.Comment{Text: text}) }

// Barrier makes what each thread wrote to shared memory visible to the others.
func (b *Builder) Barrier() {
	if b.Kernel.Threads > 1 {
		b.Emit(&kernel.Barrier{})
	}
}

// name reserves an identifier until the scope at the given depth closes.
func (b *Builder) name(stem string, depth int) string {
	name := stem
	// A definition in an outer scope comes before the inner ones that are still open, so none of their names may hide
	// it.
	hides := func(s *scope) bool { return s.closed[name] }
	for n := 2; b.taken[name] || slices.ContainsFunc(b.scopes[depth+1:], hides); n++ {
		name = stem + strconv.Itoa(n)
	}
	b.taken[name], b.scopes[depth].names = true, append(b.scopes[depth].names, name)
	return name
}

// label is [Builder.name] for a value or an array, which dumps trace back to the graph.
func (b *Builder) label(stem string, depth int) string {
	name := b.name(stem, depth)
	b.Kernel.Origins[name] = b.Origin
	return name
}

func (b *Builder) variable(stem string, lo, hi, depth int) index.Expr {
	return b.variableBelow(stem, lo, hi, index.Const(hi+1), depth)
}

// variableBelow is [Builder.variable] for one that also stays below a run-time size.
func (b *Builder) variableBelow(stem string, lo, hi int, extent index.Dim, depth int) index.Expr {
	b.variables++
	v := index.Numbered(b.name(stem, depth), b.variables, lo, hi).WithExtent(extent)
	b.depth[v] = depth
	return v
}

func (b *Builder) nested(body func()) []kernel.Stmt {
	inner := newScope()
	b.scopes = append(b.scopes, inner)
	body()
	b.scopes = b.scopes[:b.innermost()]
	outer := b.scopes[b.innermost()]
	maps.Copy(outer.closed, inner.closed)
	for _, name := range inner.names {
		delete(b.taken, name)
		outer.closed[name] = true
	}
	return inner.body
}

// loop runs over the most that an extent can be.
func (b *Builder) loop(name string, extent index.Dim, unroll bool, body func(i index.Expr)) {
	count := extent.Most()
	if count <= 1 {
		if count == 1 {
			body(index.Const(0))
		}
		return
	}
	loop := &kernel.For{Unroll: unroll}
	loop.Body = b.nested(func() {
		loop.Var = b.variableBelow(name, 0, count-1, extent, b.innermost())
		b.perLane[loop.Var], b.unrolled[loop.Var] = unroll, unroll
		body(loop.Var)
	})
	b.Emit(loop)
}

// Loop runs body count times.
func (b *Builder) Loop(name string, count int, body func(i index.Expr)) {
	b.loop(name, index.Const(count), false, body)
}

// DynamicLoop is [Builder.Loop] for a count that may be known only at run time. All threads must agree on it.
func (b *Builder) DynamicLoop(name string, count index.Expr, body func(i index.Expr)) {
	switch lo, hi := count.Range(); {
	case lo == hi || hi < 1:
		b.Loop(name, hi, body)
	case hi == 1:
		b.If(index.AtMost(index.Const(1), count), func() { body(index.Const(0)) })
	default:
		steps := b.bind(count, name+"_count")
		b.loop(name, count.Extent().Plus(-1).Min(index.Const(hi)), false, body)
		top := b.scopes[b.innermost()].body
		if loop, ok := top[len(top)-1].(*kernel.For); ok {
			loop.Count = steps
		}
	}
}

// Unrolled is a loop whose variable may index registers.
func (b *Builder) Unrolled(name string, count int, body func(i index.Expr)) {
	b.loop(name, index.Const(count), true, body)
}

// If runs body where the guard holds.
func (b *Builder) If(guard index.Guard, body func()) {
	if len(guard) == 0 {
		body()
		return
	}
	placed := b.hoistGuard(guard)
	b.Emit(&kernel.If{Guard: placed, Body: b.nested(func() {
		defer b.pin(guard)()
		body()
	})})
}

const pointerSuffix = "_ptr"

// Param adds a buffer to the kernel's parameters, as elements of type t.
func (b *Builder) Param(stem string, buffer *ir.Buffer, t tensor.Type, written bool) *kernel.Memory {
	m := &kernel.Memory{
		Type: t, Len: buffer.Bytes() * 8 / t.Bits(), Alignment: buffer.Alignment, Buffer: buffer, Written: written,
	}
	if buffer.Role == ir.Scalar {
		m.Name, m.Space = b.label(stem+"_value", 0), kernel.Argument
	} else {
		m.Name = b.label(stem+pointerSuffix, 0)
	}
	b.Kernel.Params = append(b.Kernel.Params, m)
	return m
}

// Shared places an array in shared memory, at an offset in bytes.
func (b *Builder) Shared(stem string, t tensor.Type, length, offset int) *kernel.Memory {
	m := &kernel.Memory{
		Name: b.label(stem+"_shared", 0), Space: kernel.Shared, Type: t, Len: length, Alignment: VectorBytes,
		Offset: offset,
	}
	b.Kernel.Shared = append(b.Kernel.Shared, m)
	b.Kernel.SharedBytes = max(b.Kernel.SharedBytes, num.RoundUp(offset+length*t.Size(), VectorBytes))
	return m
}

// ReuseShared waits until every wave is done with the shared memory from an offset on, and emits code whose new arrays
// start there.
func (b *Builder) ReuseShared(offset int, body func()) {
	before := b.Kernel.SharedBytes
	b.Barrier()
	b.Kernel.SharedBytes = offset
	body()
	b.Kernel.SharedBytes = max(b.Kernel.SharedBytes, before)
}

// Const returns a constant.
func Const(t tensor.Type, value float64) *kernel.Value {
	return &kernel.Value{Op: ir.OpConst, Type: t, Const: value}
}

// Apply returns a scalar operation, to be spelt out where it is used.
func Apply(op ir.Op, t tensor.Type, args ...*kernel.Value) *kernel.Value {
	return &kernel.Value{Op: op, Type: t, Args: args}
}

// Read returns what an element holds at the time when the value is used.
func Read(r kernel.Ref) *kernel.Value { return &kernel.Value{Op: ir.OpLoad, Type: r.Mem.Type, Ref: r} }

// Let computes a value here, once, under a name.
func (b *Builder) Let(stem string, v *kernel.Value) *kernel.Value {
	if v.Name != "" {
		return v
	}
	b.values++
	v = new(*v) // others may use the unnamed value outside this scope
	v.Name = b.label(stem+"_"+strconv.Itoa(b.values), b.innermost())
	b.Emit(&kernel.Let{Value: v})
	return v
}

// Assign writes one element.
func (b *Builder) Assign(dst kernel.Ref, v *kernel.Value) { b.Emit(&kernel.Assign{Dst: dst, Value: v}) }

// Index returns an index as a 32-bit value.
func (b *Builder) Index(e index.Expr) *kernel.Value {
	return &kernel.Value{Op: ir.OpIndex, Type: tensor.I32, Ref: kernel.Ref{Index: b.hoist(e, "index")}}
}

// Where returns v where the guard holds, and otherwise a constant.
func (b *Builder) Where(guard index.Guard, v *kernel.Value, otherwise float64) *kernel.Value {
	if len(guard) == 0 {
		return v
	}
	return Apply(ir.OpSelect, v.Type, b.Predicate(guard), v, Const(v.Type, otherwise))
}

// Predicate turns a guard, which must not be empty, into a boolean value.
func (b *Builder) Predicate(guard index.Guard) *kernel.Value {
	if comparison := b.comparisons(guard); comparison != nil {
		return comparison
	}
	return &kernel.Value{Op: ir.OpIndex, Type: tensor.Bool, Guard: b.hoistGuard(guard)}
}
