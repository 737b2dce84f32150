package kernel

import (
	"math"

	"hipdnn/target"
	"hipdnn/tensor/index"
)

// The statements in this file are AMD's. Each names its instruction in the ISA guides, or its LLVM intrinsic.

// SchedBarrier asks the compiler to move no instruction across it (llvm.amdgcn.sched.barrier). It changes no result.
type SchedBarrier struct {
	// PinsLoads also keeps earlier loads from sinking to their uses in a later basic block, as an empty asm does that
	// clobbers memory.
	PinsLoads bool
	// Results are registers that must have been computed by then. The asm takes them as inputs. Otherwise
	// instruction selection may put the arithmetic after the barrier.
	Results []Ref
}

// InstructionClass is a mask of llvm.amdgcn.sched.group.barrier.
type InstructionClass int

// The classes that schedules interleave.
const (
	MatrixInstructions InstructionClass = 0x8
	SharedReads        InstructionClass = 0x100
)

// SchedGroup asks the compiler to issue so many instructions of a class next (llvm.amdgcn.sched.group.barrier). A run
// of these orders the instructions between two of [SchedBarrier]. It changes no result.
type SchedGroup struct {
	Class InstructionClass
	Count int
}

// SetPriority is s_setprio. Of the waves on a SIMD, that with the highest Level issues first.
type SetPriority struct{ Level int }

// PhaseBarrier is s_barrier, after a wait for the wave's own reads and writes of the LDS. Unlike a [Barrier], it leaves
// global loads and asynchronous copies in flight. The hardware only counts arrivals, so waves may meet at different
// ones.
type PhaseBarrier struct{}

// LoadTransposed is ds_read_b64_tr_b16. Each lane gives the address of four 16-bit elements. Among each 16 lanes, lane
// l receives element l%4 of the lanes l/4, l/4+4, l/4+8 and l/4+12.
type LoadTransposed struct{ Dst, Src Ref }

// TransposedElements counts those that a lane receives from one [LoadTransposed].
const TransposedElements = 4

// GatherHalfWaves gives each lane of a 32-lane wave Width 16-bit elements from the lower of the lanes l and l^16, and
// then those of the higher (v_permlanex16_b32).
type GatherHalfWaves struct {
	Dst, Src Ref
	Width    int
}

// IfAnyLane runs its body in all lanes of a wave, if the condition holds in any.
type IfAnyLane struct {
	Condition *Value
	Body      []Stmt
}

func (*SchedBarrier) stmt()    {}
func (*SchedGroup) stmt()      {}
func (*SetPriority) stmt()     {}
func (*PhaseBarrier) stmt()    {}
func (*LoadTransposed) stmt()  {}
func (*GatherHalfWaves) stmt() {}
func (*IfAnyLane) stmt()       {}

// The operands of s_waitcnt on CDNA that wait for all of one kind of access, and for no other: vmcnt(0) and lgkmcnt(0).
const (
	WaitForGlobalLoads = 0x0f70
	WaitForShared      = 0xc07f
)

// FitsBufferLoad reports whether one buffer load can read so many elements of an array, at an offset from a base.
func FitsBufferLoad(chip *target.Chip, from *Memory, offset index.Expr, width int) bool {
	const widestLoad = 16
	_, last := offset.Range()
	return chip.BufferFormat != 0 && from.Space == Global && !offset.Wide() &&
		(last+width)*from.Type.Size() <= math.MaxInt32 && width*from.Type.Size() <= min(widestLoad, from.Alignment)
}

// HasBase reports whether the copy's address has a scalar part.
func (c *Copy) HasBase() bool { return c.Base != index.Expr{} }

// UsesBufferLoad reports whether the copy is an AMD buffer load. That needs no branch: where the guard fails, it is
// given an offset beyond the descriptor's range, and the hardware answers with zeros.
func (c *Copy) UsesBufferLoad(chip *target.Chip) bool {
	return c.HasBase() || len(c.Guard) > 0 && FitsBufferLoad(chip, c.Src.Mem, c.Src.Index, c.Width)
}

// Descriptor returns where a buffer load's descriptor starts, in elements, and the bytes that it spans.
func (c *Copy) Descriptor() (base index.Expr, bytes int) {
	if c.HasBase() {
		return c.Base, math.MaxInt32
	}
	return index.Const(0), min(c.Src.Mem.Buffer.Bytes(), math.MaxInt32)
}
