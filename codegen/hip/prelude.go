package hip

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor"
)

// In these files a line "//: name" starts the definition of a name. A definition follows those it uses.
var (
	//go:embed prelude/common.h
	commonText string
	//go:embed prelude/amd.h
	amdText string
	//go:embed prelude/nvidia.h
	nvidiaText string
)

// part defines one name. Where only NVRTC can compile its text, portable is what other compilers
// see, and an emulator supplies it if that is empty.
type part struct{ name, portable, nvrtc string }

func parts(text string, define func(name, body string)) {
	for _, section := range strings.Split(text, "//: ")[1:] {
		name, body, _ := strings.Cut(section, "\n")
		define(name, body)
	}
}

// prelude returns the definitions that the kernels' text needs.
func prelude(chip *target.Chip, atoms []*target.Atom, wgmmas []*kernel.WGMMA, kernels string) string {
	var all []part
	find := func(name string) *part {
		i := slices.IndexFunc(all, func(p part) bool { return p.name == name })
		if i < 0 {
			i, all = len(all), append(all, part{name: name})
		}
		return &all[i]
	}
	parts(commonText, func(name, body string) { find(name).portable = body })
	if chip.Dialect == target.AMD {
		parts(amdText, func(name, body string) { find(name).portable = body })
	}
	if chip.ConvertsBF16 {
		find("to_bf16").portable = find("convert_bf16").portable
	}
	if chip.Dialect == target.NVIDIA {
		parts(nvidiaText, func(name, body string) { find(name).nvrtc = body })
	}
	for _, a := range atoms {
		if p := find(atomName(a)); chip.Dialect == target.NVIDIA {
			p.nvrtc = ptxAtom(a)
		} else if a.Scaling != nil {
			p.portable = scaledAtom(a)
		} else {
			p.portable = builtinAtom(a)
		}
	}
	for _, s := range wgmmas {
		*find(wgmmaName(s)) = wgmmaPart(s)
	}

	used := map[string]bool{}
	use := func(text string) {
		for word := range strings.FieldsFuncSeq(text, separatesIdentifiers) {
			used[word] = true
		}
	}
	use(kernels)
	var texts []string
	for _, p := range slices.Backward(all) {
		if used[p.name] {
			use(p.portable + p.nvrtc)
			texts = append(texts, p.text())
		}
	}
	slices.Reverse(texts)
	return strings.ReplaceAll(strings.Join(texts, ""), "#endif\n#ifdef __CUDACC__\n", "")
}

func separatesIdentifiers(r rune) bool {
	return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

func (p part) text() string {
	switch {
	case p.nvrtc == "":
		return p.portable
	case p.portable == "":
		return "#ifdef __CUDACC__\n" + p.nvrtc + "#endif\n"
	}
	return "#ifndef __CUDACC__\n" + p.portable + "#else\n" + p.nvrtc + "#endif // __CUDACC__\n"
}

func atomName(a *target.Atom) string {
	if a.Scaling != nil {
		return fmt.Sprintf("scaled_mma_%dx%dx%d_%v_%v", a.M, a.N, a.K, a.Scaling.Elements[0], a.Scaling.Elements[1])
	}
	name := fmt.Sprintf("mma_%dx%dx%d_%v", a.M, a.N, a.K, a.TypeA)
	if a.TypeA.Size() == 1 {
		name += "_" + a.TypeB.String()
	}
	return name
}

func atomHead(a *target.Atom) string {
	return fmt.Sprintf("\n__device__ inline void %s(%v* c, const %v* a, const %v* b) {\n",
		atomName(a), a.Accumulator, a.TypeA, a.TypeB)
}

// builtinAtom wraps an AMD builtin, which takes vectors, bfloat16 as its bits, and 8-bit values packed into integers.
func builtinAtom(a *target.Atom) string {
	vector := func(name string, t tensor.Type, n int) string {
		element := t.String()
		switch {
		case t == tensor.BF16 && a.BFloatType:
			element = "__bf16"
		case t == tensor.BF16:
			element = "short"
		case t.Size() == 1:
			t, n = tensor.I32, n/a.PackedBytes
			if a.PackedBytes == tensor.I64.Size() {
				t = tensor.I64
			}
			element = t.String()
		}
		if n == 1 {
			return fmt.Sprintf("  typedef %s %s;\n", element, name)
		}
		return fmt.Sprintf("  typedef %s %s __attribute__((vector_size(%d)));\n", element, name, n*t.Size())
	}
	operands := "x, y"
	if a.SignFlags {
		operands = fmt.Sprintf("%t, x, %t, y", a.TypeA == tensor.I8, a.TypeB == tensor.I8)
	}
	return atomHead(a) + vector("Operand", a.TypeA, a.A.Regs()) + vector("Accumulator", a.Accumulator, a.C.Regs()) +
		"  Operand x, y;\n  Accumulator z;\n" +
		"  __builtin_memcpy(&x, a, sizeof x);\n  __builtin_memcpy(&y, b, sizeof y);\n" +
		"  __builtin_memcpy(&z, c, sizeof z);\n" +
		"  z = __builtin_amdgcn_" + a.Name + "(" + operands + ", z" + strings.Repeat(", 0", a.Modifiers) + ");\n" +
		"  __builtin_memcpy(c, &z, sizeof z);\n}\n"
}

// scaledAtom wraps a block-scaled builtin. That takes eight words of each operand, of which a 4-bit one fills half, and
// before each scale the number of the byte that holds it.
func scaledAtom(a *target.Atom) string {
	return fmt.Sprintf(`
__device__ inline void %s(f32* c, const u8* a, const u8* b, u8 scale_a, u8 scale_b) {
  typedef i32 Operand __attribute__((vector_size(32)));
  typedef f32 Accumulator __attribute__((vector_size(16)));
  Operand x = {}, y = {};
  Accumulator z;
  __builtin_memcpy(&x, a, %d);
  __builtin_memcpy(&y, b, %d);
  __builtin_memcpy(&z, c, sizeof z);
  z = __builtin_amdgcn_%s(x, y, z, %d, %d, 0, scale_a, 0, scale_b);
  __builtin_memcpy(c, &z, sizeof z);
}
`, atomName(a), a.A.Regs(), a.B.Regs(), a.Name, a.Scaling.Formats[0], a.Scaling.Formats[1])
}

// asmOperands numbers the operands of one inline assembly statement.
type asmOperands struct{ count int }

func (o *asmOperands) next() string {
	o.count++
	return fmt.Sprintf("%%%d", o.count-1)
}

// array takes the elements of an array as operands. It returns PTX's list of them, and their C++ bindings.
func (o *asmOperands) array(constraint, name string, length int) (list, bindings string) {
	var numbers, elements []string
	for i := range length {
		numbers = append(numbers, o.next())
		elements = append(elements, fmt.Sprintf("%q(%s[%d])", constraint, name, i))
	}
	return "{" + strings.Join(numbers, ", ") + "}", strings.Join(elements, ", ")
}

// ptxAtom wraps a PTX instruction, which takes doubles as they are, and other operands packed into 32-bit registers.
func ptxAtom(a *target.Atom) string {
	word, registerBytes, operand, accumulator := "u32", 4, "r", "+r"
	if a.TypeA == tensor.F64 {
		word, registerBytes, operand, accumulator = "f64", 8, "d", "+d"
	} else if a.Accumulator.IsFloat() {
		accumulator = "+f"
	}
	wordsA, wordsB := a.A.Regs()*a.TypeA.Size()/registerBytes, a.B.Regs()*a.TypeB.Size()/registerBytes
	var asm asmOperands
	listC, c := asm.array(accumulator, "c", a.C.Regs())
	listA, x := asm.array(operand, "x", wordsA)
	listB, y := asm.array(operand, "y", wordsB)
	return atomHead(a) + "  " + word + fmt.Sprintf(` x[%d], y[%d];
  __builtin_memcpy(x, a, sizeof x);
  __builtin_memcpy(y, b, sizeof y);
  asm("%s %s, %s, %s, %[4]s;"
      : %[7]s
      : %s, %s);
}
`, wordsA, wordsB, a.Name, listC, listA, listB, c, x, y)
}
