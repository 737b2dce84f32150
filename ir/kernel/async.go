package kernel

import (
	"hipdnn/ir/index"
	"hipdnn/target"
)

// The statements in this file hand work to units that reach shared memory by themselves, and finish it later.

// Matrix is an operand of a [GroupMMA]: a fragment in registers, or the corner of a tile in a layout.Canonical placement.
type Matrix struct {
	Ref
	LineBytes, PanelBytes int
	Transposed            bool // its lines do not run along K
}

// GroupMMA starts to add a product of N columns to sums, or where Adds fails, to replace them. All waves of a group run it.
type GroupMMA struct {
	Atom *target.Atom
	N    int
	A, B Matrix
	C    Ref
	Adds index.Guard
}

// GroupFence comes before products that use registers which other statements have written.
type GroupFence struct{ Registers []*Memory }

// GroupCommit closes a batch of products.
type GroupCommit struct{}

// GroupWait blocks until at most Pending batches are unfinished. Registers are those that the others have written.
type GroupWait struct {
	Pending   int
	Registers []*Memory
}

// Publish lets those units see what this thread has written to shared memory, after the next barrier.
type Publish struct{}

// Arm prepares a signal, which is 8 bytes of shared memory.
type Arm struct{ Signal Ref }

// BulkCopy starts to copy the box of a parameter that has a corner at At. Elements outside the tensor are zero.
// If Expect is not 0, the signal's next phase ends once that many bytes have come, from this copy and the following ones.
type BulkCopy struct {
	Dst, Signal Ref
	Src         *Memory
	At          []index.Expr
	Expect      int
}

// Await blocks until a signal's phase has ended. Phases alternate between 0 and 1.
type Await struct {
	Signal Ref
	Phase  index.Expr
}

func (*GroupMMA) stmt()    {}
func (*GroupFence) stmt()  {}
func (*GroupCommit) stmt() {}
func (*GroupWait) stmt()   {}
func (*Publish) stmt()     {}
func (*Arm) stmt()         {}
func (*BulkCopy) stmt()    {}
func (*Await) stmt()       {}
