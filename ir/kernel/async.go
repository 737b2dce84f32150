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

// Arm prepares a signal, which is 8 bytes of shared memory. Each of its phases ends after Count arrivals.
type Arm struct {
	Signal Ref
	Count  int
}

// Arrive counts toward the end of a signal's phase, which then also waits for Bytes of bulk copies, or with Copies,
// for this thread's asynchronous ones. The signal is that of the cluster's workgroup with the number Member, if that is set.
type Arrive struct {
	Signal Ref
	Bytes  int
	Copies bool
	Member index.Expr
}

// BulkCopy starts to copy the box of a parameter that has a corner at At, and counts its bytes on a signal. Elements outside the tensor
// are zero. With Members, it does so in each of a cluster's so many workgroups.
type BulkCopy struct {
	Dst, Signal Ref
	Src         *Memory
	At          []index.Expr
	Members     int
}

// Roles waits for every team of the cluster. Then the last team runs Loader with so many Registers for each thread, and
// the others share the rest and run Workers.
type Roles struct {
	Loader, Workers []Stmt
	Registers       int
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
func (*Arrive) stmt()      {}
func (*Roles) stmt()       {}
