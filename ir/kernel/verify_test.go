package kernel

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// sample is a valid kernel, with its parts at hand.
type sample struct {
	*Kernel
	in, out, lds, regs *Memory
}

func newSample() sample {
	s := sample{
		in:   &Memory{Name: "in", Type: tensor.F32, Len: 256},
		out:  &Memory{Name: "out", Type: tensor.F32, Len: 256, Written: true},
		lds:  &Memory{Name: "lds", Space: Shared, Type: tensor.F32, Len: 256},
		regs: &Memory{Name: "regs", Space: Register, Type: tensor.F32, Len: 4},
	}
	tid := index.Var("tid", 64)
	s.Kernel = &Kernel{
		Name: "sample", Blocks: index.One, Threads: 64, Block: index.Const(0), WarpGroup: index.Const(0), Thread: tid,
		Params: []*Memory{s.in, s.out}, Shared: []*Memory{s.lds}, SharedBytes: 1024,
		Body: []Stmt{
			&Declare{s.regs},
			&Copy{Dst: at(s.regs, 0), Src: Ref{Mem: s.in, Index: tid.Mul(4)}, Width: 4},
			&Barrier{},
			&Copy{Dst: Ref{Mem: s.out, Index: tid.Mul(4)}, Src: at(s.regs, 0), Width: 4},
		},
	}
	return s
}

func at(m *Memory, i int) Ref { return Ref{Mem: m, Index: index.Const(i)} }

func number(t tensor.Type) *Value { return &Value{Op: ir.OpConst, Type: t} }

func lookup(t *testing.T, name string) *target.Chip {
	chip, err := target.Lookup(name)
	require.NoError(t, err)
	return chip
}

func TestVerifyRejectsALaunchThatDoesNotFit(t *testing.T) {
	chip := lookup(t, "gfx942")
	require.NoError(t, newSample().Verify(chip))
	for want, damage := range map[string]func(s sample){
		"0 workgroups":            func(s sample) { s.Blocks = index.Zero },
		"not whole waves":         func(s sample) { s.Threads = 96 },
		"more than the chip has":  func(s sample) { s.SharedBytes = 1 << 20 },
		"outside the kernel's sh": func(s sample) { s.lds.Offset = 16 },
	} {
		s := newSample()
		damage(s)
		assert.ErrorContains(t, s.Verify(chip), want)
	}
}

func TestVerifyRejectsEachBrokenRule(t *testing.T) {
	chip, s, i := lookup(t, "gfx942"), newSample(), index.Var("i", 4)
	one, someThreads := number(tensor.F32), index.Below(s.Thread, 3)
	assign := func(x *Value) Stmt { return &Assign{at(s.regs, 0), x} }
	apply := func(op ir.Op, args ...*Value) Stmt { return assign(&Value{Op: op, Type: tensor.F32, Args: args}) }
	bytes := &Memory{Name: "bytes", Space: Register, Type: tensor.U8, Len: 4}
	named := &Value{Name: "x", Op: ir.OpConst, Type: tensor.F32}
	mma := &MMA{
		Atom: chip.AtomFor(tensor.F16, tensor.F16, tensor.F32), A: at(s.regs, 0), B: at(s.regs, 0), C: at(s.regs, 0),
	}
	for _, c := range []struct {
		want string
		body []Stmt
	}{
		{"regs is defined twice", []Stmt{&Declare{s.regs}}},
		{"only registers can be declared", []Stmt{&Declare{&Memory{Name: "more", Space: Shared, Len: 1}}}},
		{"i is not defined", []Stmt{&For{Var: i}, &Assign{Ref{Mem: s.out, Index: i}, one}}},
		{"x is not defined", []Stmt{&If{someThreads, []Stmt{&Let{named}}}, assign(named)}},
		{"bytes is not defined", []Stmt{&Assign{at(bytes, 0), number(tensor.U8)}}},
		{"table lds is not a parameter", []Stmt{&Assign{Ref{Mem: s.out, Index: index.Lookup("lds", s.Thread)}, one}}},
		{"a u8 is assigned", []Stmt{assign(number(tensor.U8))}},
		{"is read as f32", []Stmt{&Declare{bytes}, assign(&Value{Op: ir.OpLoad, Type: tensor.F32, Ref: at(bytes, 0)})}},
		{"in is read-only", []Stmt{&Assign{at(s.in, 0), one}}},
		{"known only at run time", []Stmt{&For{Var: i, Body: []Stmt{&Assign{Ref{Mem: s.regs, Index: i}, one}}}}},
		{"count must be a constant", []Stmt{&For{Var: i, Count: s.Thread, Unroll: true}}},
		{"outside the 4 registers", []Stmt{&Copy{Dst: at(s.regs, 2), Src: at(s.in, 0), Width: 4}}},
		{"is copied to an array of u8", []Stmt{&Declare{bytes}, &Copy{Dst: at(bytes, 0), Src: at(s.in, 0), Width: 1}}},
		{"power of two", []Stmt{&Copy{Dst: at(s.regs, 0), Src: at(s.in, 0), Width: 3}}},
		{"to or from registers", []Stmt{&Copy{Dst: at(s.out, 0), Src: at(s.in, 0), Width: 1}}},
		{"atomically", []Stmt{&Copy{Dst: at(s.lds, 0), Src: at(s.regs, 0), Width: 1, Atomic: true}}},
		{"reach this barrier", []Stmt{&If{someThreads, []Stmt{&Barrier{}}}}},
		{"reach this barrier", []Stmt{&For{Var: i, Count: s.Thread.Mod(4), Body: []Stmt{&Barrier{}}}}},
		{"reach this matrix instruction", []Stmt{&If{someThreads, []Stmt{mma}}}},
		{"takes f16 and f16", []Stmt{mma}},
		{"wrong address space", []Stmt{&MMA{Atom: mma.Atom, A: at(s.lds, 0), B: mma.B, C: mma.C}}},
		{"gfx942 lacks this instruction", []Stmt{&WGMMACommit{}}},
		{"cannot take 1 scalars", []Stmt{apply(ir.OpAdd, one)}},
		{"wrong types", []Stmt{apply(ir.OpAdd, one, number(tensor.I32))}},
		{"wrong types", []Stmt{apply(ir.OpSelect, one, one, one)}},
		{"wrong types", []Stmt{apply(ir.OpBitcast, number(tensor.F64))}},
		{
			"another lane",
			[]Stmt{assign(&Value{Op: ir.OpShuffleXor, Type: tensor.F32, Args: []*Value{one}, LaneMask: 64})},
		},
	} {
		k := *s.Kernel
		k.Body = append(k.Body[:len(k.Body):len(k.Body)], c.body...)
		assert.ErrorContains(t, k.Verify(chip), c.want)
	}
}

func TestVerifyRejectsMisuseOfHopper(t *testing.T) {
	chip, s := lookup(t, "sm_90"), newSample()
	wgmma := &WGMMA{
		Atom: chip.AtomFor(tensor.F16, tensor.F16, tensor.F32), N: 8, C: at(s.regs, 0),
		A: WGMMAOperand{Ref: at(s.lds, 0)}, B: WGMMAOperand{Ref: at(s.lds, 0)},
	}
	for want, statement := range map[string]Stmt{
		"reach this wgmma":   &If{index.Below(s.Thread, 3), []Stmt{wgmma}},
		"needs a tensor map": &TMALoad{Dst: at(s.lds, 0), MBarrier: at(s.lds, 0), Src: s.in},
		"has no warp groups": &WarpSpecialize{},
	} {
		k := *s.Kernel
		k.Body = []Stmt{&Declare{s.regs}, statement}
		assert.ErrorContains(t, k.Verify(chip), want)
	}
}

func TestVerifyRejectsMisuseOfAMDsInstructions(t *testing.T) {
	s := newSample()
	zero, own := index.Const(0), Ref{Mem: s.lds, Index: s.Thread.Mul(4)}
	scaled := lookup(t, "gfx950").ScaledAtom(tensor.F4E2M1, tensor.F4E2M1)
	bytes := &Memory{Name: "bytes", Space: Register, Type: tensor.U8, Len: 16}
	s.in.Alignment = 16
	for _, c := range []struct {
		chip, want string
		statement  Stmt
	}{
		{"gfx942", "only some lanes", &If{index.Below(s.Thread, 3), []Stmt{&PhaseBarrier{}}}},
		{"gfx942", "base must be the same", &Copy{Dst: at(s.regs, 0), Src: at(s.in, 0), Width: 4, Base: s.Thread}},
		{"gfx942", "does not fit a buffer load", &Copy{Dst: at(s.regs, 0), Src: at(s.in, -4), Width: 4, Base: zero}},
		{"gfx942", "lacks this instruction", &Copy{Dst: at(s.lds, 0), Src: at(s.in, 0), Width: 4, Base: zero}},
		{"gfx942", "lacks this instruction", &LoadTransposed{Dst: at(s.regs, 0), Src: own}},
		{"gfx942", "lacks this instruction", &GatherHalfWaves{Dst: at(s.regs, 0), Src: at(s.regs, 0), Width: 2}},
		{"gfx1201", "lacks this instruction", &PhaseBarrier{}},
		{"gfx950", "one destination for the wave", &Copy{Dst: own, Src: at(s.in, 0), Width: 4, Base: zero}},
		{"gfx950", "lacks this instruction", &AsyncWait{Pending: 1}},
		{"gfx950", "takes two scales", &MMA{Atom: scaled, A: at(bytes, 0), B: at(bytes, 0), C: at(s.regs, 0)}},
	} {
		k := *s.Kernel
		k.Body = []Stmt{&Declare{s.regs}, &Declare{bytes}, c.statement}
		assert.ErrorContains(t, k.Verify(lookup(t, c.chip)), c.want)
	}
}
