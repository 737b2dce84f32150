package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Verify returns an error that names the first statement to break a rule of the IR, on a chip:
//
//   - The workgroup and its shared memory fit the chip, and the chip has every instruction.
//   - Each name is defined before it is used, and hides no other.
//   - Operands have the types and the address spaces that their statement needs.
//   - An index into registers is a constant once the loops are unrolled, and stays within its array.
//   - Only a parameter that is marked as written is stored to.
//   - All threads of a workgroup reach a barrier, or none.
func (k *Kernel) Verify(chip *target.Chip) error {
	v := &verifier{kernel: k, chip: chip, defined: map[string]*definition{}}
	v.launch()
	v.block(k.Body, uniform)
	if v.err != nil {
		return fmt.Errorf("kernel %s: %w", k.Name, v.err)
	}
	return nil
}

// variation says how much a value may vary.
type variation uint8

const (
	constant variation = iota // once the loops are unrolled
	uniform                   // over the threads of a workgroup, or of a warp group with a role
	perWave
	perThread
)

// definition is what a name stands for: an index variable, an array or a value.
type definition struct {
	variable  index.Expr
	variation variation
	memory    *Memory
	value     *Value
}

type verifier struct {
	kernel  *Kernel
	chip    *target.Chip
	defined map[string]*definition
	order   []string // of the names in scope
	current Stmt
	err     error
}

func (v *verifier) require(holds bool, format string, args ...any) {
	if holds || v.err != nil {
		return
	}
	v.err = fmt.Errorf(format, args...)
	if v.current != nil {
		text, _ := describe(v.current)
		v.err = errors.Join(v.err, fmt.Errorf("in: %s", text))
	}
}

func (v *verifier) define(name string, d definition) {
	v.require(v.defined[name] == nil, "%s is defined twice", name)
	v.defined[name], v.order = &d, append(v.order, name)
}

func (v *verifier) defineVariable(e index.Expr, how variation) {
	if e.Kind() == index.KindVar { // one with a single value is a constant
		v.define(e.Name(), definition{variable: e, variation: how})
	}
}

// launch checks the kernel's size, and defines the names that its body starts with.
func (v *verifier) launch() {
	k, chip := v.kernel, v.chip
	v.require(k.Blocks.Most() >= 1 && k.Blocks.Most() <= chip.MaxBlocksOf(k.Threads),
		"%v workgroups cannot be launched", k.Blocks)
	v.require(k.Threads >= 1 && k.Threads <= chip.MatrixThreads && k.Threads%chip.WaveSize == 0,
		"%d threads are not whole waves that fit a workgroup", k.Threads)
	v.require(k.SharedBytes <= chip.SharedBytes, "%d bytes of shared memory are more than the chip has", k.SharedBytes)
	v.defineVariable(k.Block, uniform)
	v.defineVariable(k.WarpGroup, uniform)
	v.defineVariable(k.Thread, perThread)
	for _, m := range k.Params {
		v.define(m.Name, definition{memory: m, variable: m.Index(), variation: uniform})
	}
	for _, m := range k.Shared {
		v.require(m.Offset >= 0 && m.Offset+m.Len*m.Type.Size() <= k.SharedBytes,
			"%s lies outside the kernel's shared memory", m.Name)
		v.define(m.Name, definition{memory: m})
	}
}

// block checks statements whose execution varies so much. Their names go out of scope at its end.
func (v *verifier) block(body []Stmt, control variation) {
	outer := len(v.order)
	for _, s := range body {
		v.current = s
		v.statement(s, control)
	}
	v.closeScope(outer)
}

func (v *verifier) closeScope(outer int) {
	for _, name := range v.order[outer:] {
		delete(v.defined, name)
	}
	v.order = v.order[:outer]
}

func (v *verifier) statement(s Stmt, control variation) {
	switch s := s.(type) {
	case *Comment:
	case *Declare:
		v.require(s.Mem.Space == Register && s.Mem.Len > 0, "only registers can be declared")
		v.define(s.Mem.Name, definition{memory: s.Mem})
	case *Bind:
		how := v.index(s.Expr)
		if s.Scalar {
			how = min(how, perWave)
		}
		v.defineVariable(s.Var, how)
	case *BindValue:
		v.value(s.Value)
		v.require(s.Value.Type == tensor.I32, "only an i32 can be an index")
		v.defineVariable(s.Var, perThread)
	case *Let:
		v.operation(s.Value)
		v.define(s.Value.Name, definition{value: s.Value})
	case *Assign:
		v.value(s.Value)
		v.store(s.Dst, s.Width())
		v.require(s.Value.Type == s.Dst.Mem.Type || s.Width() > 1,
			"a %v is assigned to an array of %v", s.Value.Type, s.Dst.Mem.Type)
	case *Copy:
		v.copy(s)
	case *AsyncCommit:
		v.need(len(v.chip.AsyncCopies) > 0)
	case *AsyncWait:
		v.need(len(v.chip.AsyncCopies) > 0 && (s.Pending == 0 || v.chip.Dialect != target.AMD))
	case *Barrier:
		v.require(control <= uniform, "only some threads reach this barrier")
	case *WarpSync:
		v.need(v.chip.Dialect == target.NVIDIA)
		v.require(control <= perWave, "only some lanes reach this instruction of the whole wave")
	case *SchedBarrier, *SchedGroup, *SetPriority, *PhaseBarrier, *LoadTransposed, *GatherHalfWaves, *IfAnyLane:
		v.need(v.chip.Dialect == target.AMD)
		v.amdStatement(s, control)
	case *LoadMatrix:
		const elementsPerMatrix = 2
		v.need(v.chip.LdMatrix)
		v.refIn(Shared, s.Src, 1)
		v.refIn(Register, s.Dst, elementsPerMatrix*s.Count)
	case *MMA:
		v.mma(s, control)
	case *For:
		v.loop(s, control)
	case *If:
		v.block(s.Body, max(control, v.guard(s.Guard)))
	default:
		v.need(v.chip.WarpGroupWaves > 0)
		v.hopperStatement(s, control)
	}
}

func (v *verifier) need(present bool) {
	v.require(present, "%s lacks this instruction", v.chip.Name)
}

func (v *verifier) loop(s *For, control variation) {
	outer, count := len(v.order), v.index(s.Steps())
	v.require(!s.Unroll || count == constant, "an unrolled loop's count must be a constant")
	if s.Unroll {
		v.defineVariable(s.Var, constant)
	} else {
		v.defineVariable(s.Var, max(count, uniform))
	}
	v.block(s.Body, max(control, count))
	v.closeScope(outer)
}

func (v *verifier) copy(s *Copy) {
	from, to := s.Src.Mem, s.Dst.Mem
	v.guard(s.Guard)
	v.ref(s.Src, s.Width)
	v.store(s.Dst, s.Width)
	v.require(from.Type == to.Type, "%v is copied to an array of %v", from.Type, to.Type)
	v.require(num.IsPow2(s.Width), "a copy's width must be a power of two")
	v.require(s.Async() || from.Space == Register || to.Space == Register,
		"a copy must go to or from registers, or from global to shared memory")
	v.require(!s.Atomic || s.Width == 1 && to.Space == Global && to.Type == tensor.F32,
		"only one f32 in global memory can be added to atomically")
	if s.HasBase() {
		first, _ := s.Src.Index.Range()
		v.require(v.index(s.Base) <= perWave, "a buffer load's base must be the same in all lanes")
		v.require(first >= 0 && FitsBufferLoad(v.chip, from, s.Src.Index, s.Width), "this does not fit a buffer load")
	}
	if s.Async() {
		instruction, present := v.chip.AsyncCopyOf(s.Width * from.Type.Size())
		v.need(present)
		v.require(!instruction.LaneOrder || s.HasBase() && v.index(s.Dst.Index) <= perWave,
			"a load to the LDS needs a base, and one destination for the wave")
	}
}

func (v *verifier) amdStatement(s Stmt, control variation) {
	const narrowWave = 32
	v.require(control <= perWave, "only some lanes reach this instruction of the whole wave")
	switch s := s.(type) {
	case *SchedBarrier:
		for _, result := range s.Results {
			v.refIn(Register, result, 1)
		}
	case *PhaseBarrier:
		v.need(v.chip.PingPong)
	case *LoadTransposed:
		v.need(v.chip.TransposingRead)
		v.refIn(Shared, s.Src, TransposedElements)
		v.refIn(Register, s.Dst, TransposedElements)
	case *GatherHalfWaves:
		v.need(v.chip.WaveSize == narrowWave)
		v.refIn(Register, s.Src, s.Width)
		v.refIn(Register, s.Dst, 2*s.Width)
	case *IfAnyLane:
		v.value(s.Condition)
		v.block(s.Body, perWave)
	}
}

func (v *verifier) mma(s *MMA, control variation) {
	a := s.Atom
	v.require(control != perThread || a.IsFMA() || a.M == 1, "only some lanes may reach this matrix instruction")
	v.refIn(Register, s.A, a.A.Regs())
	v.refIn(Register, s.B, a.B.Regs())
	v.refIn(Register, s.C, a.C.Regs())
	v.require((a.Scaling != nil) == (len(s.Scales) == 2),
		"a block-scaled instruction takes two scales, and no other any")
	for _, scale := range s.Scales {
		v.refIn(Register, scale, 1)
	}
	v.require(s.A.Mem.Type == a.TypeA && s.B.Mem.Type == a.TypeB && s.C.Mem.Type == a.Accumulator,
		"the instruction takes %v and %v, and adds to %v", a.TypeA, a.TypeB, a.Accumulator)
}

func (v *verifier) hopperStatement(s Stmt, control variation) {
	switch s := s.(type) {
	case *WGMMA:
		v.require(control != perThread, "only some threads reach this wgmma")
		v.guard(s.Accumulate)
		v.ref(s.A.Ref, 1)
		v.refIn(Shared, s.B.Ref, 1)
		v.refIn(Register, s.C, s.N/s.Atom.N*s.Atom.C.Regs())
	case *WGMMAFence:
		v.arrays(s.Registers...)
	case *WGMMAWait:
		v.arrays(s.Registers...)
	case *MBarrierInit:
		v.refIn(Shared, s.MBarrier, 1)
	case *MBarrierArrive:
		v.refIn(Shared, s.MBarrier, 1)
		v.index(cmp.Or(s.ClusterRank, index.Const(0)))
	case *MBarrierWait:
		v.refIn(Shared, s.MBarrier, 1)
		v.index(s.Phase)
	case *ClusterBarrier:
		v.require(control <= uniform && v.kernel.Cluster > 0, "only all the threads of a cluster may reach its barrier")
	case *ClusterLoad:
		v.refIn(Register, s.Dst, 1)
		v.refIn(Shared, s.Src, 1)
		v.index(s.Rank)
	case *TMALoad:
		v.arrays(s.Src)
		v.refIn(Shared, s.Dst, 1)
		v.refIn(Shared, s.MBarrier, 1)
		v.require(s.Src.TensorMap != nil && len(s.Coords) == len(s.Src.TensorMap.Dims) &&
			len(s.Offsets) == len(s.Src.TensorMap.Steps),
			"TMA needs a tensor map, and a coordinate for each of its axes")
		for _, e := range slices.Concat(s.Coords, s.Offsets) {
			v.index(e)
		}
	case *WarpSpecialize:
		v.require(v.kernel.WarpGroups > 1, "the workgroup has no warp groups")
		v.block(s.Producer, control)
		v.block(s.Consumer, control)
	}
}

// index checks that an expression's variables and tables are in scope, and returns how much it varies.
func (v *verifier) index(e index.Expr) (how variation) {
	e.Vars(func(variable index.Expr) {
		d := v.defined[variable.Name()]
		v.require(d != nil && d.variable == variable, "%v is not defined", variable)
		if d != nil {
			how = max(how, d.variation)
		}
	})
	e.Tables(func(name string) {
		d := v.defined[name]
		v.require(d != nil && d.memory != nil && d.memory.Space == Global, "the table %s is not a parameter", name)
		how = max(how, uniform)
	})
	return how
}

func (v *verifier) guard(g index.Guard) (how variation) {
	for _, bound := range g {
		how = max(how, v.index(bound.Expr), v.index(bound.Size))
	}
	return how
}

func (v *verifier) arrays(arrays ...*Memory) {
	for _, m := range arrays {
		d := v.defined[m.Name]
		v.require(d != nil && d.memory == m, "%s is not defined", m.Name)
	}
}

// ref checks an access to so many elements.
func (v *verifier) ref(r Ref, width int) {
	v.arrays(r.Mem)
	how := v.index(r.Index)
	_, scalar, immediate := r.Split()
	v.require(v.index(scalar) <= perWave, "the scalar part %v differs between lanes", scalar)
	v.require(v.index(immediate) == constant, "the immediate %v is known only at run time", immediate)
	if r.Mem.Space != Register {
		return
	}
	// A CPU keeps these arrays on its stack.
	v.require(how == constant || v.chip.IsCPU(), "the index into the registers %s is known only at run time",
		r.Mem.Name)
	first, last := r.Index.Range()
	v.require(first >= 0 && last+width <= r.Mem.Len, "%v may lie outside the %d registers", r, r.Mem.Len)
}

func (v *verifier) refIn(space Space, r Ref, width int) {
	v.require(r.Mem.Space == space, "%s is in the wrong address space", r.Mem.Name)
	v.ref(r, width)
}

func (v *verifier) store(r Ref, width int) {
	isParameter := r.Mem.Space == Global || r.Mem.Space == Argument
	v.require(!isParameter || r.Mem.Written, "%s is read-only", r.Mem.Name)
	v.ref(r, width)
}

func (v *verifier) value(x *Value) {
	if x.Name == "" {
		v.operation(x)
		return
	}
	d := v.defined[x.Name]
	v.require(d != nil && d.value == x, "%s is not defined", x.Name)
}

// operation checks how a value is computed.
func (v *verifier) operation(x *Value) {
	for _, arg := range x.Args {
		v.value(arg)
	}
	switch x.Op {
	case ir.OpConst:
	case ir.OpLoad:
		v.ref(x.Ref, max(x.Type.Size()/x.Ref.Mem.Type.Size(), 1))
		v.require(x.Type == x.Ref.Mem.Type || x.ReadsWord(), "an array of %v is read as %v", x.Ref.Mem.Type, x.Type)
	case ir.OpIndex:
		v.guard(x.Guard)
		v.index(cmp.Or(x.Ref.Index, index.Const(0)))
	case ir.OpShuffleXor:
		v.require(len(x.Args) == 1 && x.LaneMask > 0 && x.LaneMask < v.chip.WaveSize,
			"a shuffle must read one value from another lane of its wave")
	case ir.OpMaxNumber, ir.OpHighHalf, ir.OpAndOr, ir.OpPermuteBytes, ir.OpPackedFMA, ir.OpPackHalves:
		v.need(x.Op != ir.OpPackHalves || v.chip.WarpGroupWaves > 0)
		v.need(x.Op != ir.OpPackedFMA || slices.Contains(v.chip.PackedHalves, x.Halves))
		v.require(len(x.Args) == x.Op.Arity() && x.Args[0].Type.Size() == tensor.F32.Size(),
			"%v takes %d values of 32 bits", x.Op, x.Op.Arity())
	default:
		v.require(x.Op.IsElementwise() && len(x.Args) == x.Op.Arity(), "%v cannot take %d scalars", x.Op, len(x.Args))
		v.require(v.err != nil || hasOperandTypes(x), "%v has operands of the wrong types", x)
	}
}

func hasOperandTypes(x *Value) bool {
	operands := x.Args
	switch x.Op {
	case ir.OpCast:
		return true
	case ir.OpBitcast:
		return x.Type.Size() == operands[0].Type.Size()
	case ir.OpSelect:
		if operands[0].Type != tensor.Bool {
			return false
		}
		operands = operands[1:]
	}
	first := operands[0].Type
	return x.Type == x.Op.ResultType(first) &&
		!slices.ContainsFunc(operands, func(other *Value) bool { return other.Type != first })
}
