package llvm

import (
	"fmt"
	"math"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/metadata"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"

	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

const wordBytes = 4

// bfloatType is LLVM's bfloat, which llir lacks.
type bfloatType struct{ types.FloatType }

var bfloat = &bfloatType{}

func (*bfloatType) String() string              { return "bfloat" }
func (*bfloatType) LLString() string            { return "bfloat" }
func (*bfloatType) Equal(other types.Type) bool { return other == types.Type(bfloat) }

func (f *function) amdStatement(s kernel.Stmt) {
	switch s := s.(type) {
	case *kernel.SchedBarrier:
		for _, result := range s.Results {
			x := f.load(result, storage(result.Mem.Type), 1)
			use := ll.NewInlineAsm(types.NewPointer(types.NewFunc(types.Void, x.Type())), "", "v")
			use.SideEffect = true
			f.NewCall(use, x)
		}
		if s.PinsLoads {
			clobber := ll.NewInlineAsm(types.NewPointer(types.NewFunc(types.Void)), "", "~{memory}")
			clobber.SideEffect = true
			f.NewCall(clobber)
		}
		f.call("llvm.amdgcn.sched.barrier", types.Void, i32(0))
	case *kernel.SchedGroup:
		f.call("llvm.amdgcn.sched.group.barrier", types.Void, i32(int(s.Class)), i32(s.Count), i32(0))
	case *kernel.SetPriority:
		f.call("llvm.amdgcn.s.setprio", types.Void, constant.NewInt(types.I16, int64(s.Level)))
	case *kernel.PhaseBarrier:
		f.call("llvm.amdgcn.s.waitcnt", types.Void, i32(kernel.WaitForShared))
		f.barrier("wavefront")
	case *kernel.AsyncCommit: // the hardware counts single loads
	case *kernel.AsyncWait:
		f.call("llvm.amdgcn.s.waitcnt", types.Void, i32(kernel.WaitForGlobalLoads))
	case *kernel.LoadTransposed:
		t := vector(types.I16, kernel.TransposedElements)
		from, _ := f.address(s.Src, t, kernel.TransposedElements)
		read := f.call("llvm.amdgcn.ds.read.tr16.b64.v4i16", t, from)
		read.Metadata = f.module.sharedReadScope()
		f.store(s.Dst, read, kernel.TransposedElements)
	case *kernel.GatherHalfWaves:
		f.gatherHalfWaves(s)
	case *kernel.IfAnyLane:
		lanes := types.NewInt(uint64(f.module.chip.WaveSize))
		ballot := f.call(fmt.Sprint("llvm.amdgcn.ballot.", lanes), lanes, f.value(s.Condition))
		f.branch(f.NewICmp(enum.IPredNE, ballot, constant.NewInt(lanes, 0)), func() { f.body(s.Body) })
	default:
		panic(fmt.Sprintf("llvm: AMD chips have no %T", s))
	}
}

// sharedReadScope returns an alias scope for reads of the LDS, on a chip that can load straight to it. Before a read
// without one, LLVM would wait for every such load. The kernel IR has waits of its own.
func (m *module) sharedReadScope() ll.Metadata {
	if m.readScope == nil && len(m.chip.AsyncCopies) > 0 {
		domain := m.tuple(&metadata.String{Value: "lds"})
		scope := m.tuple(&metadata.String{Value: "reads"}, domain)
		m.readScope = ll.Metadata{{Name: "alias.scope", Node: m.tuple(scope)}}
	}
	return m.readScope
}

// barrier stands between fences of a scope. Those of a wavefront only keep the compiler from moving accesses.
func (f *function) barrier(scope string) {
	f.NewFence(enum.AtomicOrderingRelease).SyncScope = scope
	f.call("llvm.amdgcn.s.barrier", types.Void)
	f.NewFence(enum.AtomicOrderingAcquire).SyncScope = scope
}

// bufferOperands returns a buffer load's descriptor, and its offsets in bytes.
func (f *function) bufferOperands(c *kernel.Copy) (descriptor, offset, scalarOffset value.Value) {
	const wordBits, outOfRange = 32, math.MinInt32
	base, bytes := c.Descriptor()
	size := c.Src.Mem.Type.Size()
	address := f.NewAdd(f.NewPtrToInt(f.arrays[c.Src.Mem], types.I64),
		f.NewMul(f.resize(f.index(base), types.I64), constant.NewInt(types.I64, int64(size))))
	high := f.NewLShr(address, constant.NewInt(types.I64, wordBits))
	descriptor = constant.NewVector(types.NewVector(4, types.I32),
		i32(0), i32(0), i32(bytes), i32(f.module.chip.BufferFormat))
	descriptor = f.NewInsertElement(descriptor, f.NewTrunc(address, types.I32), i32(0))
	descriptor = f.NewInsertElement(descriptor, f.NewTrunc(high, types.I32), i32(1))
	lane, scalar, immediate := c.Src.Split()
	offset = f.NewMul(f.resize(f.index(lane), types.I32), i32(size))
	if len(c.Guard) > 0 {
		offset = f.NewSelect(f.holds(c.Guard), offset, i32(outOfRange))
	}
	return descriptor, offset, f.index(scalar.Add(immediate).Mul(size))
}

func (f *function) bufferLoad(c *kernel.Copy) value.Value {
	bytes := c.Width * c.Src.Mem.Type.Size()
	t, name := types.Type(types.NewInt(uint64(8*bytes))), fmt.Sprint("i", 8*bytes)
	if bytes > wordBytes {
		t, name = vector(types.I32, bytes/wordBytes), fmt.Sprintf("v%di32", bytes/wordBytes)
	}
	descriptor, offset, scalarOffset := f.bufferOperands(c)
	return f.call("llvm.amdgcn.raw.buffer.load."+name, t, descriptor, offset, scalarOffset, i32(0))
}

func (f *function) bufferLoadToLDS(c *kernel.Copy) {
	descriptor, offset, scalarOffset := f.bufferOperands(c)
	to, _ := f.address(c.Dst, types.I8, c.Width)
	f.call("llvm.amdgcn.raw.buffer.load.lds", types.Void,
		descriptor, to, i32(c.Width*c.Src.Mem.Type.Size()), offset, scalarOffset, i32(0), i32(0))
}

const halfWave = 16

func (f *function) gatherHalfWaves(s *kernel.GatherHalfWaves) {
	perWord := wordBytes / s.Src.Mem.Type.Size()
	high := f.NewICmp(enum.IPredNE, f.NewAnd(f.thread, i32(halfWave)), i32(0))
	at := func(r kernel.Ref, offset int) kernel.Ref {
		return kernel.Ref{Mem: r.Mem, Index: r.Index.Add(index.Const(offset))}
	}
	for i := 0; i < s.Width; i += perWord {
		mine := f.load(at(s.Src, i), types.I32, perWord)
		theirs := f.shuffleWord(mine, halfWave)
		f.store(at(s.Dst, i), f.NewSelect(high, theirs, mine), perWord)
		f.store(at(s.Dst, s.Width+i), f.NewSelect(high, mine, theirs), perWord)
	}
}

// permuteBytes is v_perm_b32, whose selector has a byte where the IR's has a hexadecimal digit.
func (f *function) permuteBytes(first, second, selector value.Value) value.Value {
	const digitBits, digitMask = 4, 0xf
	var spread value.Value = i32(0)
	for i := range wordBytes {
		digit := f.NewAnd(selector, i32(digitMask<<(digitBits*i)))
		spread = f.NewOr(spread, f.NewShl(digit, i32(digitBits*i)))
	}
	return f.call("llvm.amdgcn.perm", types.I32, second, first, spread)
}
