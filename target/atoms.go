package target

import (
	"cmp"
	"slices"
	"strings"

	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// Atom is one matrix instruction, as in CuTe's MMA atoms: a wave's C[M][N] += A[M][K] * B[K][N].
type Atom struct {
	M, N, K            int
	TypeA, Accumulator tensor.Type
	TypeB              tensor.Type // which only among the 8-bit types may differ from TypeA

	// A maps to (m, k), B to (n, k) and C to (m, n).
	A, B, C layout.Layout

	// Name is the builtin after __builtin_amdgcn_, or the PTX instruction. It is empty for an atom of
	// plain multiply-adds.
	Name string
	// Intrinsic is LLVM's name after llvm.amdgcn.
	Intrinsic string
	// Modifiers counts the constant arguments, all zero, that follow the operands.
	Modifiers int
	// PackedBytes is the size of the integers into which a builtin packs 8-bit operands.
	PackedBytes int
	// BFloatType says that the builtin takes bfloat16 as a type of its own, and not as 16-bit integers.
	BFloatType bool
	// SignFlags says that a flag before each operand tells whether it is signed.
	SignFlags bool
	// BoolModifiers says that the modifiers are flags, and not integers.
	BoolModifiers bool

	// PackedDot, if it is set, is a packed dot product within one lane. The atom is then one such instruction for each
	// accumulator.
	PackedDot *Atom
	// Scaling is set if the instruction also takes a scale for each block of its operands.
	Scaling *BlockScaling
}

// IsFMA reports whether the atom is made of ordinary multiply-adds, for lack of a matrix instruction.
func (a *Atom) IsFMA() bool { return a.Name == "" }

// Instruction returns the atom that stands for one machine instruction: a itself, or its packed dot product.
func (a *Atom) Instruction() *Atom { return cmp.Or(a.PackedDot, a) }

// Swapped describes the atom with A and B exchanged, so that it computes the transposed product.
func (a *Atom) Swapped() *Atom {
	s := *a
	s.M, s.N, s.TypeA, s.TypeB = a.N, a.M, a.TypeB, a.TypeA
	s.A, s.B, s.C = a.B, a.A, a.C.Transposed()
	return &s
}

// Bases along the first and the second coordinate.
func rows(from, to int) []layout.Coord { return layout.Run(0, from, to) }
func cols(from, to int) []layout.Coord { return layout.Run(1, from, to) }

func fragment(reg []layout.Coord, lane ...[]layout.Coord) layout.Layout {
	return layout.Layout{Reg: reg, Lane: slices.Concat(lane...)}
}

// square returns a 16x16 atom whose operands share a layout, as all of AMD's do.
func square(name, intrinsic string, operand, accumulator tensor.Type, ab, c layout.Layout, modifiers int) *Atom {
	return &Atom{
		M: 16, N: 16, K: ab.Shape()[1], TypeA: operand, TypeB: operand, Accumulator: accumulator, A: ab, B: ab, C: c,
		Name: name, Intrinsic: intrinsic, Modifiers: modifiers,
	}
}

// Pairs of 8-bit types, with the names that instructions give them.
var (
	amdFloats = [2]string{"fp8", "bf8"}
	integers  = [2]tensor.Type{tensor.I8, tensor.U8}
	ocp       = [2]tensor.Type{tensor.F8E4M3, tensor.F8E5M2}
	fnuz      = [2]tensor.Type{tensor.F8E4M3FNUZ, tensor.F8E5M2FNUZ}
)

// mixed returns an atom for each choice of A and B from a pair of types. In its names, $a and $b stand for theirs.
func mixed(model *Atom, word int, types [2]tensor.Type, names [2]string) (atoms []*Atom) {
	for i := range 4 {
		a, spell := *model, strings.NewReplacer("$a", names[i/2], "$b", names[i%2])
		a.TypeA, a.TypeB, a.PackedBytes = types[i/2], types[i%2], word
		a.Name, a.Intrinsic, a.SignFlags = spell.Replace(a.Name), spell.Replace(a.Intrinsic), names[0] == ""
		a.BoolModifiers = a.SignFlags
		atoms = append(atoms, &a)
	}
	return atoms
}

func packed(word int, a *Atom) *Atom {
	a.PackedBytes = word
	return a
}

func asBFloat(a *Atom) *Atom {
	a.BFloatType = true
	return a
}

// AMD's layouts are those of its Matrix Instruction Calculator; a test compares them with its tables.
var (
	// CDNA's are in "Matrix Arithmetic Instructions" of the Instinct MI100, MI200, MI300 and CDNA4 ISA guides.
	mfmaHalves      = fragment(cols(1, 4), rows(1, 16), cols(4, 16))
	mfmaWords       = fragment(nil, rows(1, 16), cols(1, 4))
	mfmaAccumulator = fragment(rows(1, 4), cols(1, 16), rows(4, 16))
	mfmaPairs       = fragment(cols(1, 2), rows(1, 16), cols(2, 8))
	mfmaBytes       = fragment(cols(1, 8), rows(1, 16), cols(8, 32))

	mfmaF16 = square("mfma_f32_16x16x16f16", "mfma.f32.16x16x16f16", tensor.F16, tensor.F32, mfmaHalves,
		mfmaAccumulator, 3)
	mfmaF32 = square("mfma_f32_16x16x4f32", "mfma.f32.16x16x4f32", tensor.F32, tensor.F32, mfmaWords, mfmaAccumulator,
		3)
	mfmaTF32 = square("mfma_f32_16x16x8_xf32", "mfma.f32.16x16x8.xf32", tensor.F32, tensor.F32, mfmaPairs,
		mfmaAccumulator, 3)
	mfmaI8 = packed(4,
		square("mfma_i32_16x16x16i8", "mfma.i32.16x16x16i8", tensor.I8, tensor.I32, mfmaHalves, mfmaAccumulator, 3))

	cdna1 = []*Atom{
		mfmaF16, mfmaF32, mfmaI8,
		square("mfma_f32_16x16x8bf16", "mfma.f32.16x16x8bf16", tensor.BF16, tensor.F32, mfmaPairs, mfmaAccumulator, 3),
	}
	cdnaFloats = []*Atom{
		mfmaF16, mfmaF32,
		square("mfma_f32_16x16x16bf16_1k", "mfma.f32.16x16x16bf16.1k",
			tensor.BF16, tensor.F32, mfmaHalves, mfmaAccumulator, 3),
		square("mfma_f64_16x16x4f64", "mfma.f64.16x16x4f64", tensor.F64, tensor.F64, mfmaWords,
			fragment(rows(4, 16), cols(1, 16), rows(1, 4)), 3),
	}
	cdna2            = append(slices.Clip(cdnaFloats), mfmaI8)
	cdnaWithIntegers = append(slices.Clip(cdnaFloats),
		packed(8, square("mfma_i32_16x16x32_i8", "mfma.i32.16x16x32.i8", tensor.I8, tensor.I32, mfmaBytes,
			mfmaAccumulator, 3)))
	cdna3 = cdnaWithBytes(fnuz)
	// CDNA4 doubles K. Its instructions come first, so that they are chosen.
	cdna4 = append([]*Atom{
		square("mfma_f32_16x16x32_f16", "mfma.f32.16x16x32.f16", tensor.F16, tensor.F32, mfmaBytes, mfmaAccumulator, 3),
		asBFloat(square("mfma_f32_16x16x32_bf16", "mfma.f32.16x16x32.bf16", tensor.BF16, tensor.F32,
			mfmaBytes, mfmaAccumulator, 3)),
		packed(4, square("mfma_i32_16x16x64_i8", "mfma.i32.16x16x64.i8", tensor.I8, tensor.I32,
			fragment(cols(1, 16), rows(1, 16), cols(16, 64)), mfmaAccumulator, 3)),
	}, cdnaWithBytes(ocp)...)

	// RDNA 2 has no matrix cores. These are V_DOT2_F32_F16, V_DOT4_I32_I8 and V_DOT4_U32_U8 of its ISA guide.
	rdna2 = []*Atom{
		packedDots("fdot2", tensor.F16, tensor.F32),
		packedDots("sdot4", tensor.I8, tensor.I32),
		packedDots("udot4", tensor.U8, tensor.I32),
	}

	// See "Wave Matrix Multiply Accumulate (WMMA)" in the RDNA 3 ISA guide. Both halves of a wave hold the same
	// operands.
	rdna3Halves      = fragment(cols(1, 16), rows(1, 16), []layout.Coord{{}})
	rdna3Accumulator = fragment(rows(2, 16), cols(1, 16), rows(1, 2))
	rdna3            = append([]*Atom{
		square("wmma_f32_16x16x16_f16_w32", "wmma.f32.16x16x16.f16.v8f32.v16f16",
			tensor.F16, tensor.F32, rdna3Halves, rdna3Accumulator, 0),
		square("wmma_f32_16x16x16_bf16_w32", "wmma.f32.16x16x16.bf16.v8f32.v16i16",
			tensor.BF16, tensor.F32, rdna3Halves, rdna3Accumulator, 0),
	}, mixed(square("wmma_i32_16x16x16_iu8_w32", "wmma.i32.16x16x16.iu8.v8i32.v4i32",
		0, tensor.I32, rdna3Halves, rdna3Accumulator, 1), 4, integers, [2]string{})...)

	// See the same section of the RDNA 4 ISA guide.
	rdna4Halves      = fragment(slices.Concat(cols(1, 4), cols(8, 16)), rows(1, 16), cols(4, 8))
	rdna4Accumulator = fragment(rows(1, 8), cols(1, 16), rows(8, 16))
	rdna4Bytes       = fragment(cols(1, 8), rows(1, 16), cols(8, 16))
	rdna4            = slices.Concat([]*Atom{
		square("wmma_f32_16x16x16_f16_w32_gfx12", "wmma.f32.16x16x16.f16.v8f32.v8f16",
			tensor.F16, tensor.F32, rdna4Halves, rdna4Accumulator, 0),
		square("wmma_f32_16x16x16_bf16_w32_gfx12", "wmma.f32.16x16x16.bf16.v8f32.v8i16",
			tensor.BF16, tensor.F32, rdna4Halves, rdna4Accumulator, 0),
	},
		mixed(square("wmma_i32_16x16x16_iu8_w32_gfx12", "wmma.i32.16x16x16.iu8.v8i32.v2i32",
			0, tensor.I32, rdna4Bytes, rdna4Accumulator, 1), 4, integers, [2]string{}),
		mixed(square("wmma_f32_16x16x16_$a_$b_w32_gfx12", "wmma.f32.16x16x16.$a.$b.v8f32.v2i32",
			0, tensor.F32, rdna4Bytes, rdna4Accumulator, 0), 4, ocp, amdFloats),
	)

	ampere = append([]*Atom{mmaSync(tensor.F16), mmaSync(tensor.BF16)},
		mixed(mmaBytes(tensor.I32, "s32"), 4, integers, [2]string{"s8", "u8"})...)
	hopper = slices.Concat(ampere, mixed(mmaBytes(tensor.F32, "f32"), 4, ocp, [2]string{"e4m3", "e5m2"}),
		[]*Atom{mmaOfWords(tensor.F64, "f64.f64.f64.f64")})
	mmaTF32 = mmaOfWords(tensor.F32, "f32.tf32.tf32.f32")
)

func cdnaWithBytes(floats [2]tensor.Type) []*Atom {
	model := square("mfma_f32_16x16x32_$a_$b", "mfma.f32.16x16x32.$a.$b", 0, tensor.F32, mfmaBytes, mfmaAccumulator, 3)
	return slices.Concat(cdnaWithIntegers, mixed(model, 8, floats, amdFloats))
}

// packedDots returns an atom in which each lane of 32 owns 2 x 4 accumulators, and adds to each the dot product of one
// word of A with one of B.
func packedDots(name string, operand, accumulator tensor.Type) *Atom {
	const wordBytes = 4
	depth := wordBytes / operand.Size()
	word := fragment(cols(1, depth))
	dot := &Atom{
		M: 1, N: 1, K: depth, TypeA: operand, TypeB: operand, Accumulator: accumulator, A: word, B: word,
		Name: name, Intrinsic: name, Modifiers: 1, BoolModifiers: true,
	}
	if operand.Size() == 1 {
		dot.PackedBytes = wordBytes
	}
	same := func(bits int) []layout.Coord { return make([]layout.Coord, bits) } // lanes that hold the same elements
	return &Atom{
		M: 16, N: 16, K: depth, TypeA: operand, TypeB: operand, Accumulator: accumulator, Name: name, PackedDot: dot,
		A: fragment(slices.Concat(cols(1, depth), rows(8, 16)), same(2), rows(1, 8)),
		B: fragment(slices.Concat(cols(1, depth), rows(1, 4)), rows(4, 16), same(3)),
		C: fragment(slices.Concat(cols(1, 4), rows(8, 16)), cols(4, 16), rows(1, 8)),
	}
}

// mmaBytes follows the PTX manual's "Matrix Fragments for mma.m16n8k32".
func mmaBytes(accumulator tensor.Type, name string) *Atom {
	quads := slices.Concat(cols(4, 16), rows(1, 8))
	return &Atom{
		M: 16, N: 8, K: 32, Accumulator: accumulator, C: mmaSync(tensor.F16).C,
		A:    fragment(slices.Concat(cols(1, 4), rows(8, 16), cols(16, 32)), quads),
		B:    fragment(slices.Concat(cols(1, 4), cols(16, 32)), quads),
		Name: "mma.sync.aligned.m16n8k32.row.col." + name + ".$a.$b." + name,
	}
}

// mmaSync follows the PTX manual's "Matrix Fragments for mma.m16n8k16 with floating point type".
func mmaSync(t tensor.Type) *Atom {
	quads := slices.Concat(cols(2, 8), rows(1, 8))
	return &Atom{
		M: 16, N: 8, K: 16, TypeA: t, TypeB: t, Accumulator: tensor.F32,
		A:    fragment(slices.Concat(cols(1, 2), rows(8, 16), cols(8, 16)), quads),
		B:    fragment(slices.Concat(cols(1, 2), cols(8, 16)), quads),
		C:    fragment(slices.Concat(cols(1, 2), rows(8, 16)), quads),
		Name: "mma.sync.aligned.m16n8k16.row.col.f32." + t.String() + "." + t.String() + ".f32",
	}
}

// mmaOfWords follows the PTX manual's "Matrix Fragments for mma.m16n8k8", whose registers hold one element each.
func mmaOfWords(t tensor.Type, types string) *Atom {
	return &Atom{
		M: 16, N: 8, K: 8, TypeA: t, TypeB: t, Accumulator: t, C: mmaSync(tensor.F16).C,
		A:    fragment(slices.Concat(rows(8, 16), cols(4, 8)), cols(1, 4), rows(1, 8)),
		B:    fragment(cols(4, 8), cols(1, 4), rows(1, 8)),
		Name: "mma.sync.aligned.m16n8k8.row.col." + types,
	}
}

// fmaAtom returns an outer product in which each thread owns a small block of accumulators.
func fmaAtom(wave int, t tensor.Type) *Atom {
	m, n, across := 4, 4, 4 // a thread's block, and the lanes side by side along n
	if wave == 1 {
		n, across = 16, 1 // rows that fill a CPU's vector registers
	}
	down := wave / across
	return &Atom{
		M: m * down, N: n * across, K: 1, TypeA: t, TypeB: t, Accumulator: t,
		A: fragment(rows(1, m), make([]layout.Coord, len(cols(1, across))), rows(m, m*down)),
		B: fragment(rows(1, n), rows(n, n*across), make([]layout.Coord, len(rows(1, down)))),
		C: fragment(slices.Concat(cols(1, n), rows(1, m)), cols(n, n*across), rows(m, m*down)),
	}
}
