package kernel

import (
	"hipdnn/internal/base/num"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// The statements in this file are Hopper's. wgmma and TMA reach shared memory by themselves, through what the PTX ISA
// calls the async proxy, and finish later. Each statement names its PTX instruction, under which that manual has it.

// WGMMAOperand is a fragment in registers, or the corner of a tile that is placed by layout.TMASwizzle.
type WGMMAOperand struct {
	Ref
	LineBytes  int  // of one swizzled line: 32, 64 or 128
	PanelBytes int  // from one panel to the next
	Transposed bool // its lines run along M or N, and not along K
}

// WGMMA is wgmma.mma_async. All waves of a warp group start to add a product with N columns to the accumulators at C.
// Where Accumulate fails, the product overwrites them.
type WGMMA struct {
	Atom       *target.Atom
	N          int
	A, B       WGMMAOperand
	C          Ref
	Accumulate index.Guard
}

// WGMMAFence is wgmma.fence. It must come before a [WGMMA] that uses Registers which other statements have written.
type WGMMAFence struct{ Registers []*Memory }

// WGMMACommit is wgmma.commit_group, which closes a batch of [WGMMA] statements.
type WGMMACommit struct{}

// WGMMAWait is wgmma.wait_group. It blocks until at most Pending batches are unfinished. Registers are those that the
// finished batches have written.
type WGMMAWait struct {
	Pending   int
	Registers []*Memory
}

// ProxyFence is fence.proxy.async. After it and a barrier, wgmma and TMA see what this thread wrote to shared memory.
type ProxyFence struct{}

// MBarrierInit is mbarrier.init. An mbarrier is 8 bytes of shared memory. Each of its phases ends after Count arrivals.
type MBarrierInit struct {
	MBarrier Ref
	Count    int
}

// MBarrierArrive is mbarrier.arrive, which counts toward the end of the current phase. At most one option is set.
type MBarrierArrive struct {
	MBarrier Ref
	// ExpectBytes makes the phase also wait for so many bytes from TMA (expect_tx).
	ExpectBytes int
	// AfterAsyncCopies delays the arrival until this thread's cp.async copies have landed (cp.async.mbarrier.arrive).
	AfterAsyncCopies bool
	// ClusterRank arrives on the same mbarrier of another workgroup in the cluster (mapa).
	ClusterRank index.Expr
}

// MBarrierWait is mbarrier.try_wait.parity in a loop. It blocks until the phase with a parity, 0 or 1, has ended.
type MBarrierWait struct {
	MBarrier Ref
	Phase    index.Expr
}

// TMALoad is cp.async.bulk.tensor. It starts to copy the box of a tensor map that has its corner at Coords, and counts
// the bytes on an mbarrier. Elements outside the tensor are zero. With Multicast, so many workgroups of the cluster
// each receive the box.
type TMALoad struct {
	Dst, MBarrier Ref
	Src           *Memory
	Coords        []index.Expr
	Offsets       []index.Expr // in the im2col mode, by which each pixel moves along the spatial axes
	Multicast     int
}

// ClusterBarrier is barrier.cluster. It is a [Barrier] for all the workgroups of a cluster.
type ClusterBarrier struct{}

// ClusterLoad reads an element from the shared memory of the cluster's workgroup with a rank (mapa). That workgroup
// must not have ended.
type ClusterLoad struct {
	Dst, Src Ref
	Rank     index.Expr
}

// WarpSpecialize first waits for every warp group of the cluster. Then the last warp group gives up all but
// ProducerRegisters of each thread's registers (setmaxnreg), and runs Producer. The others share the rest, and run
// Consumer.
type WarpSpecialize struct {
	Producer, Consumer []Stmt
	ProducerRegisters  int
}

func (*WGMMA) stmt()          {}
func (*WGMMAFence) stmt()     {}
func (*WGMMACommit) stmt()    {}
func (*WGMMAWait) stmt()      {}
func (*ProxyFence) stmt()     {}
func (*MBarrierInit) stmt()   {}
func (*MBarrierArrive) stmt() {}
func (*MBarrierWait) stmt()   {}
func (*TMALoad) stmt()        {}
func (*ClusterBarrier) stmt() {}
func (*ClusterLoad) stmt()    {}
func (*WarpSpecialize) stmt() {}

// TensorMaps counts those among the kernel's parameters.
func (k *Kernel) TensorMaps() (count int) {
	for _, m := range k.Params {
		count += num.Bit(m.TensorMap != nil)
	}
	return count
}
