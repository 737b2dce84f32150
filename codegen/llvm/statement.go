package llvm

import (
	"slices"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/metadata"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"

	"hipdnn/ir/kernel"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

func (f *function) body(body []kernel.Stmt) {
	for _, s := range body {
		switch s := s.(type) {
		case *kernel.Comment:
		case *kernel.Declare:
			f.declare(s.Mem)
		case *kernel.Bind:
			v := f.resize(f.index(s.Expr), indexType(s.Var))
			if s.Scalar {
				v = f.call("llvm.amdgcn.readfirstlane", types.I32, v)
			}
			f.indices[s.Var] = f.named(s.Var.Name(), v)
		case *kernel.BindValue:
			f.indices[s.Var] = f.named(s.Var.Name(), f.value(s.Value))
		case *kernel.Let:
			f.values[s.Value] = f.named(s.Value.Name, f.compute(s.Value))
		case *kernel.Assign:
			f.store(s.Dst, f.stored(f.value(s.Value)), s.Width())
		case *kernel.Copy:
			f.move(s)
		case *kernel.Barrier:
			f.barrier("workgroup")
		case *kernel.MMA:
			f.multiply(s)
		case *kernel.For:
			f.when(index.AtMost(index.Const(1), s.Steps()), func() { f.loop(s) })
		case *kernel.If:
			f.when(s.Guard, func() { f.body(s.Body) })
		default:
			f.amdStatement(s)
		}
	}
}

// declare puts an array in the entry block, from where LLVM promotes it to registers.
func (f *function) declare(mem *kernel.Memory) {
	array := ll.NewAlloca(types.NewArray(uint64(mem.Len), storage(mem.Type)))
	array.Align, array.AddrSpace, array.Typ = 16, addressSpaces[mem.Space], pointer(array.ElemType, mem.Space)
	entry := f.fn.Blocks[0]
	entry.Insts = slices.Insert(entry.Insts, 0, ll.Instruction(array))
	f.arrays[mem] = f.named(mem.Name, f.NewBitCast(array, pointer(storage(mem.Type), mem.Space)))
}

// address points at width elements of type t, and gives their alignment.
func (f *function) address(r kernel.Ref, t types.Type, width int) (value.Value, ll.Align) {
	element := f.arrays[r.Mem]
	lane, scalar, immediate := r.Split()
	for _, part := range []index.Expr{lane, scalar, immediate} {
		if part != index.Const(0) {
			step := f.NewGetElementPtr(storage(r.Mem.Type), element, f.index(part))
			step.InBounds, element = true, step
		}
	}
	if width == 1 {
		return element, ll.Align(r.Mem.Type.Size())
	}
	return f.NewBitCast(element, pointer(t, r.Mem.Space)), ll.Align(min(width*r.Mem.Type.Size(), 16))
}

func (f *function) load(r kernel.Ref, t types.Type, width int) value.Value {
	if r.Mem.Space == kernel.Argument {
		return f.arrays[r.Mem]
	}
	from, alignment := f.address(r, t, width)
	v := f.NewLoad(t, from)
	v.Align = alignment
	if r.Mem.Space == kernel.Shared {
		v.Metadata = f.module.sharedReadScope()
	}
	return v
}

func (f *function) loadSource(c *kernel.Copy, t types.Type) value.Value {
	v := f.load(c.Src, t, c.Width)
	if load, ok := v.(*ll.InstLoad); ok && c.Streams() {
		load.Metadata = ll.Metadata{{Name: "nontemporal", Node: f.module.nonTemporal()}}
	}
	return v
}

func (f *function) store(r kernel.Ref, v value.Value, width int) {
	to, alignment := f.address(r, v.Type(), width)
	f.NewStore(v, to).Align = alignment
}

func (f *function) move(c *kernel.Copy) {
	t := storage(c.Src.Mem.Type)
	if bytes := c.Width * c.Src.Mem.Type.Size(); c.Width > 1 && bytes == 2 {
		t = types.I16
	} else if c.Width > 1 {
		t = vector(types.I32, bytes/4)
	}
	if c.Atomic {
		f.when(c.Guard, func() {
			total, _ := f.address(c.Dst, t, 1)
			f.NewAtomicRMW(enum.AtomicOpFAdd, total, f.load(c.Src, t, 1),
				enum.AtomicOrderingMonotonic).SyncScope = "agent"
		})
		return
	}
	if c.Async() {
		f.bufferLoadToLDS(c)
		return
	}
	if c.UsesBufferLoad(f.module.chip) {
		f.store(c.Dst, f.NewBitCast(f.bufferLoad(c), t), c.Width)
		return
	}
	if c.Dst.Mem.Space != kernel.Register || len(c.Guard) == 0 {
		f.when(c.Guard, func() { f.store(c.Dst, f.loadSource(c, t), c.Width) })
		return
	}
	incoming := []*ll.Incoming{ll.NewIncoming(constant.NewZeroInitializer(t), f.Block)}
	f.when(c.Guard, func() { incoming = append(incoming, ll.NewIncoming(f.loadSource(c, t), f.Block)) })
	f.store(c.Dst, f.NewPhi(incoming...), c.Width)
}

func (f *function) when(guard index.Guard, body func()) {
	if len(guard) == 0 {
		body()
		return
	}
	f.branch(f.holds(guard), body)
}

func (f *function) branch(condition value.Value, body func()) {
	inside, after := f.newBlock("inside"), f.newBlock("after")
	f.NewCondBr(condition, inside, after)
	f.enter(inside)
	body()
	f.NewBr(after)
	f.enter(after)
}

// loop tests at the end, since it is entered only to run at least once.
func (f *function) loop(s *kernel.For) {
	t, before, top := indexType(s.Var.Plus(1)), f.Block, f.newBlock(s.Var.Name()+".loop")
	f.NewBr(top)
	f.enter(top)
	counter := f.NewPhi(ll.NewIncoming(constant.NewInt(t, 0), before))
	f.indices[s.Var] = f.named(s.Var.Name(), counter)
	f.body(s.Body)

	last := f.resize(f.index(s.Steps().Plus(-1)), t)
	next, after := f.NewAdd(counter, constant.NewInt(t, 1)), f.newBlock(s.Var.Name()+".done")
	next.OverflowFlags = []enum.OverflowFlag{enum.OverflowFlagNUW, enum.OverflowFlagNSW}
	counter.Incs = append(counter.Incs, ll.NewIncoming(next, f.Block))
	hint := "llvm.loop.unroll.disable"
	if s.Unroll {
		hint = "llvm.loop.unroll.enable"
	}
	id := f.module.tuple(nil, f.module.tuple(&metadata.String{Value: hint}))
	id.Fields[0], id.Distinct = id, true
	branch := f.NewCondBr(f.NewICmp(enum.IPredULT, counter, last), top, after)
	branch.Metadata = ll.Metadata{{Name: "llvm.loop", Node: id}}
	f.enter(after)
}

func (f *function) multiply(s *kernel.MMA) {
	a, accumulators := s.Atom, s.Atom.C.Regs()
	operand := func(r kernel.Ref, elements int) value.Value {
		t := vector(storage(a.TypeA), elements)
		if a.BFloatType {
			t = vector(bfloat, elements)
		} else if a.PackedBytes > 0 {
			t = vector(types.NewInt(uint64(8*a.PackedBytes)), elements/a.PackedBytes)
		}
		return f.load(r, t, elements)
	}
	result, off := vector(storage(a.Accumulator), accumulators), i32(0)
	args := []value.Value{operand(s.A, a.A.Regs()), operand(s.B, a.B.Regs()), f.load(s.C, result, accumulators)}
	if a.SignFlags {
		args = []value.Value{
			constant.NewBool(a.TypeA == tensor.I8), args[0], constant.NewBool(a.TypeB == tensor.I8), args[1], args[2],
		}
	}
	if a.BoolModifiers {
		off = constant.False
	}
	for range a.Modifiers {
		args = append(args, off)
	}
	if a.Scaling != nil {
		args = append(args, i32(a.Scaling.Formats[0]), i32(a.Scaling.Formats[1]))
	}
	for _, scale := range s.Scales { // each follows the number of the byte that holds it
		args = append(args, i32(0), f.NewZExt(f.load(scale, types.I8, 1), types.I32))
	}
	f.store(s.C, f.call("llvm.amdgcn."+a.Intrinsic, result, args...), accumulators)
}

func vector(t types.Type, n int) types.Type {
	if n == 1 {
		return t
	}
	return types.NewVector(uint64(n), t)
}
