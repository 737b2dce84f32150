package kernel

import (
	"hipdnn/ir/index"
	"hipdnn/target"
)

// The statements in this file hand work to units that reach shared memory by themselves, and finish it later.

// WGMMAOperand is an operand of a [GroupMMA]: a fragment in registers, or the corner of a tile in a layout.Canonical placement.
type WGMMAOperand struct {
	Ref
	LineBytes, PanelBytes int
	Transposed            bool // its lines do not run along K
}

// WGMMA starts to add a product of N columns to sums, or where Adds fails, to replace them. All waves of a group run it.
type WGMMA struct {
	Atom       *target.Atom
	N          int
	A, B       WGMMAOperand
	C          Ref
	Accumulate index.Guard
}

// WGMMAFence comes before products that use registers which other statements have written.
type WGMMAFence struct{ Registers []*Memory }

// WGMMACommit closes a batch of products.
type WGMMACommit struct{}

// WGMMAWait blocks until at most Pending batches are unfinished. Registers are those that the others have written.
type WGMMAWait struct {
	Pending   int
	Registers []*Memory
}

// ProxyFence lets those units see what this thread has written to shared memory, after the next barrier.
type ProxyFence struct{}

// MBarrierInit prepares a signal, which is 8 bytes of shared memory. Each of its phases ends after Count arrivals.
type MBarrierInit struct {
	MBarrier Ref
	Count    int
}

// MBarrierArrive counts toward the end of a signal's phase, which then also waits for Bytes of bulk copies, or with Copies,
// for this thread's asynchronous ones. The signal is that of the cluster's workgroup with the number Member, if that is set.
type MBarrierArrive struct {
	MBarrier         Ref
	ExpectBytes      int
	AfterAsyncCopies bool
	ClusterRank      index.Expr
}

// TMALoad starts to copy the box of a parameter that has a corner at At, and counts its bytes on a signal. Elements outside the tensor
// are zero. With Members, it does so in each of a cluster's so many workgroups.
type TMALoad struct {
	Dst, MBarrier Ref
	Src           *Memory
	Coords        []index.Expr
	Multicast     int
}

// WarpSpecialize waits for every team of the cluster. Then the last team runs Loader with so many Registers for each thread, and
// the others share the rest and run Workers.
type WarpSpecialize struct {
	Producer, Consumer []Stmt
	ProducerRegisters  int
}

// MBarrierWait blocks until a signal's phase has ended. Phases alternate between 0 and 1.
type MBarrierWait struct {
	MBarrier Ref
	Phase    index.Expr
}

func (*WGMMA) stmt()          {}
func (*WGMMAFence) stmt()     {}
func (*WGMMACommit) stmt()    {}
func (*WGMMAWait) stmt()      {}
func (*ProxyFence) stmt()     {}
func (*MBarrierInit) stmt()   {}
func (*TMALoad) stmt()        {}
func (*MBarrierWait) stmt()   {}
func (*MBarrierArrive) stmt() {}
func (*WarpSpecialize) stmt() {}
