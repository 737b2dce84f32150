// Package kernel is the IR of one GPU thread: structured loops over scalars in single assignment
// form, arrays of registers, and memory.
//
// Every decision has been made by now. A printer only spells the statements.
package kernel

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Kernel is one launch. Its names are C identifiers, and none hides another.
type Kernel struct {
	Name    string
	Summary string // one line for the reader, free of users' text

	Blocks        index.Dim
	Threads       int
	Block, Thread index.Expr // variables, or 0 where there is only one

	// A warp-specialised workgroup has WarpGroups sets of Threads, and [Barrier] and Thread then concern one of them.
	// Otherwise WarpGroups is 0.
	WarpGroups int
	WarpGroup  index.Expr
	// Cluster, unless it is 0, counts the neighbouring workgroups that run together and can reach each other's
	// shared memory.
	Cluster int
	// Dependent says that it may start while the kernel before it still runs: see [Kernel.MakeDependent].
	Dependent bool

	// MinWavesPerSIMD, unless it is 0, limits the registers so that so many waves fit on a SIMD. With 2 on CDNA, the
	// compiler keeps accumulators in ordinary registers, and moves nothing to or from AGPRs.
	MinWavesPerSIMD int

	Params      []*Memory
	Sizes       []Size // follow the Params
	Shared      []*Memory
	SharedBytes int
	Body        []Stmt

	Origins map[string]int // of the names of values and arrays, as in ir.Node
}

// AllThreads returns the size of a workgroup.
func (k *Kernel) AllThreads() int { return k.Threads * max(k.WarpGroups, 1) }

// Space is where a [Memory] lives.
type Space uint8

// The address spaces.
const (
	Global Space = iota
	Shared
	Register
	Argument // one element, passed by value
)

// Memory is an array. In global memory, elements narrower than a byte are packed, and a [Ref] counts bytes.
type Memory struct {
	Name      string
	Space     Space
	Type      tensor.Type
	Len       int
	Alignment int                   // in bytes
	Offset    int                   // of a Shared array in the workgroup's memory, in bytes
	Buffer    *ir.Buffer            // behind a parameter
	Written   bool                  // whether the kernel stores to a Global array
	MayAlias  bool                  // whether the caller may pass the same memory for another parameter
	Streamed  bool                  // whether a run reads each element once, so that the caches need not keep it
	TensorMap *tensor.TMADescriptor // of a parameter that only a [TMALoad] reads
}

// Ref is an element of an array.
type Ref struct {
	Mem   *Memory
	Index index.Expr
	// Scalar and Immediate, unless they are the zero Expr, are parts of Index. The first is the same in all lanes, and
	// the second is constant once the loops are unrolled. Printers add them last, so that one address register serves
	// all steps of a loop, and an instruction's offset field holds the constant.
	Scalar, Immediate index.Expr
}

// Split returns the three parts of the index.
func (r Ref) Split() (lane, scalar, immediate index.Expr) {
	scalar, immediate = cmp.Or(r.Scalar, index.Const(0)), cmp.Or(r.Immediate, index.Const(0))
	return r.Index.Sub(scalar.Add(immediate)), scalar, immediate
}

// Value is a scalar. Its Op is an elementwise operation on Args, or one of:
//
//	ir.OpConst       Const
//	ir.OpLoad        the element at Ref, or in registers of bytes, the i32 that starts there
//	ir.OpIndex       Ref.Index, or with type bool, whether Guard holds
//	ir.OpShuffleXor  Args[0], as the lane with the number lane ^ LaneMask holds it
type Value struct {
	Name     string // empty where the value is spelt out at its use
	Op       ir.Op
	Type     tensor.Type
	Args     []*Value
	Const    float64
	Ref      Ref
	Guard    index.Guard
	LaneMask int
	Halves   tensor.Type // of an ir.OpPackedFMA or an ir.OpPackHalves
}

// ReadsWord reports whether the value is a load of four bytes as one i32.
func (v *Value) ReadsWord() bool {
	return v.Op == ir.OpLoad && v.Type == tensor.I32 && v.Ref.Mem.Space == Register && v.Ref.Mem.Type.Size() == 1
}

// Stmt is one of the statement types below.
type Stmt interface{ stmt() }

// Comment is a line for the reader.
type Comment struct{ Text string }

// Declare makes an array of registers, with undefined contents.
type Declare struct{ Mem *Memory }

// Bind gives the variable Var the value of Expr.
type Bind struct {
	Var, Expr index.Expr
	// Scalar says that all lanes of a wave have the same value, which then goes to a scalar register (readfirstlane).
	Scalar bool
}

// BindValue gives the variable Var the value of an i32, which must lie within the variable's range.
type BindValue struct {
	Var   index.Expr
	Value *Value
}

// Let computes a named value.
type Let struct{ Value *Value }

// Assign writes one element. In registers, it may write the two of a value with Halves, or the four bytes of an
// ir.OpPermuteBytes.
type Assign struct {
	Dst   Ref
	Value *Value
}

// Width returns the number of elements that are written.
func (a *Assign) Width() int {
	to := a.Dst.Mem
	isHalves := a.Value.Halves != 0 && to.Type == a.Value.Halves
	isBytes := a.Value.Op == ir.OpPermuteBytes && to.Type.Size() == 1
	if to.Space == Register && (isHalves || isBytes) {
		return a.Value.Type.Size() / to.Type.Size()
	}
	return 1
}

// Copy moves Width neighbouring elements, aligned to their size in memory or to 16 bytes. Where
// Guard fails, a store to global memory does nothing and any other copy writes zeros. A copy from
// global to shared memory is asynchronous: see [AsyncCommit]. If the chip's instruction for that writes in lane order,
// Dst is the place of the wave's first lane.
type Copy struct {
	Dst, Src Ref
	Width    int
	Guard    index.Guard
	Atomic   bool // makes a store of one f32 to global memory an atomic addition
	// Base, unless it is the zero Expr, makes this an AMD buffer load whose descriptor starts so many elements into the
	// array. It is the same in all lanes, so scalar instructions advance it. Src.Index counts from there, and is never
	// negative.
	Base index.Expr
}

// AsyncCommit closes a batch of asynchronous copies (cp.async.commit_group).
type AsyncCommit struct{}

// AsyncWait blocks until at most Pending of this thread's batches are unfinished (cp.async.wait_group). On
// AMD, where it is s_waitcnt vmcnt(0), Pending must be 0.
type AsyncWait struct{ Pending int }

// Barrier waits for the workgroup, and orders its accesses to shared memory.
type Barrier struct{}

// WarpSync is NVIDIA's __syncwarp. It changes no result here, but ptxas moves no load across it.
type WarpSync struct{}

// LoadMatrix is PTX's ldmatrix. It reads Count matrices of 8 x 8 16-bit values from shared memory. Lane l gives the
// address of row l%8 of matrix l/8. It receives elements 2*(l%4) and the next of row l/4 of every matrix, or of its
// transpose.
type LoadMatrix struct {
	Dst, Src  Ref
	Count     int
	Transpose bool
}

// MMA adds the product of two fragments to the accumulators at C. An atom of FMAs is a CPU's microkernel: there A is
// M x K, B is K x N and C is M x N, all row-major.
type MMA struct {
	Atom    *target.Atom
	A, B, C Ref
	Scales  []Ref // of A and of B, if the atom is block-scaled
}

// For runs Var over its range. Registers can only be indexed by loops that are unrolled.
type For struct {
	Var    index.Expr
	Count  index.Expr // of steps, if that is known only at run time; it may be 0 or less
	Unroll bool
	Body   []Stmt
}

// If runs its body where the guard holds.
type If struct {
	Guard index.Guard
	Body  []Stmt
}

func (*Comment) stmt()     {}
func (*Declare) stmt()     {}
func (*Bind) stmt()        {}
func (*BindValue) stmt()   {}
func (*Let) stmt()         {}
func (*Assign) stmt()      {}
func (*Copy) stmt()        {}
func (*AsyncCommit) stmt() {}
func (*AsyncWait) stmt()   {}
func (*Barrier) stmt()     {}
func (*WarpSync) stmt()    {}
func (*LoadMatrix) stmt()  {}
func (*MMA) stmt()         {}
func (*For) stmt()         {}
func (*If) stmt()          {}

// Steps returns how often the loop runs.
func (f *For) Steps() index.Expr {
	if _, last := f.Var.Range(); f.Count == (index.Expr{}) {
		return index.Const(last + 1)
	}
	return f.Count
}

// Async reports whether the copy goes straight from global to shared memory.
func (c *Copy) Async() bool { return c.Src.Mem.Space == Global && c.Dst.Mem.Space == Shared }

// Streams reports whether the copy loads a whole vector that the caches need not keep. An asynchronous one never
// does: with a cache hint, ptxas 13.0 may turn cp.async into an illegal instruction.
func (c *Copy) Streams() bool {
	const vectorBytes = 16
	return c.Src.Mem.Streamed && !c.Async() && c.Width*c.Src.Mem.Type.Size() == vectorBytes
}

// Index returns an i32 that is passed by value, for use in indices.
func (m *Memory) Index() index.Expr { return index.Ranged(m.Name, -math.MaxInt32, math.MaxInt32) }

// Walk visits each statement, outer ones first. The visitor may replace the statement in its slot.
func Walk(body []Stmt, visit func(slot *Stmt)) {
	for i := range body {
		visit(&body[i])
		switch s := body[i].(type) {
		case *For:
			Walk(s.Body, visit)
		case *If:
			Walk(s.Body, visit)
		case *IfAnyLane:
			Walk(s.Body, visit)
		case *WarpSpecialize:
			Walk(s.Producer, visit)
			Walk(s.Consumer, visit)
		}
	}
}

// Statements returns the kernel's statements of one type, such as *[MMA], outer ones first.
func Statements[S Stmt](k *Kernel) (found []S) {
	Walk(k.Body, func(slot *Stmt) {
		if s, ok := (*slot).(S); ok {
			found = append(found, s)
		}
	})
	return found
}

// ConvertsTo reports whether the kernel casts any value to a type.
func (k *Kernel) ConvertsTo(t tensor.Type) bool {
	var converts func(v *Value) bool
	converts = func(v *Value) bool {
		// A named argument has a Let of its own.
		return v.Op == ir.OpCast && v.Type == t ||
			slices.ContainsFunc(v.Args, func(arg *Value) bool { return arg.Name == "" && converts(arg) })
	}
	return slices.ContainsFunc(Statements[*Let](k), func(s *Let) bool { return converts(s.Value) }) ||
		slices.ContainsFunc(Statements[*Assign](k), func(s *Assign) bool { return converts(s.Value) })
}
