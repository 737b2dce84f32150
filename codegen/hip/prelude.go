package hip

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor"
)

// In these files a line "//: name" starts the definition of a name. A definition follows those it uses.
var (
	//go:embed prelude/common.h
	commonText string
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
func prelude(chip *target.Chip, atoms []*target.Atom, groups []*kernel.WGMMA, kernels string) string {
	var all []part
	find := func(name string) *part {
		i := slices.IndexFunc(all, func(p part) bool { return p.name == name })
		if i < 0 {
			i, all = len(all), append(all, part{name: name})
		}
		return &all[i]
	}
	parts(commonText, func(name, body string) { find(name).portable = body })
	if chip.Dialect == target.NVIDIA {
		parts(nvidiaText, func(name, body string) { find(name).nvrtc = body })
	}
	for _, a := range atoms {
		if p := find(atomName(a)); chip.Dialect == target.NVIDIA {
			p.nvrtc = ptxAtom(a)
		} else {
			p.portable = builtinAtom(a)
		}
	}
	for _, s := range groups {
		*find(groupName(s)) = groupPart(s)
	}

	used := map[string]bool{}
	use := func(text string) {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool {
			return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
		}) {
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
	name := fmt.Sprintf("mma_%dx%dx%d_%v", a.M, a.N, a.K, a.TypeA)
	if a.TypeA.Size() == 1 {
		name += "_" + a.TypeB.String()
	}
	return name
}

func atomHead(a *target.Atom) string {
	return fmt.Sprintf("\n__device__ inline void %s(%v* c, const %v* a, const %v* b) {\n", atomName(a), a.Accumulator, a.TypeA, a.TypeB)
}

// builtinAtom wraps an AMD builtin, which takes vectors, bfloat16 as its bits, and 8-bit values packed into integers.
func builtinAtom(a *target.Atom) string {
	vector := func(name string, t tensor.Type, n int) string {
		element := t.String()
		if t == tensor.BF16 {
			element = "short"
		} else if t.Size() == 1 {
			t, n = map[int]tensor.Type{4: tensor.I32, 8: tensor.I64}[a.PackedBytes], n/a.PackedBytes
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
	return atomHead(a) + vector("Operand", a.TypeA, a.A.Regs()) + vector("Sums", a.Accumulator, a.C.Regs()) +
		"  Operand x, y;\n  Sums z;\n" +
		"  __builtin_memcpy(&x, a, sizeof x);\n  __builtin_memcpy(&y, b, sizeof y);\n  __builtin_memcpy(&z, c, sizeof z);\n" +
		"  z = __builtin_amdgcn_" + a.Name + "(" + operands + ", z" + strings.Repeat(", 0", a.Modifiers) + ");\n" +
		"  __builtin_memcpy(c, &z, sizeof z);\n}\n"
}

// ptxAtom wraps a PTX instruction, which takes its operands packed into 32-bit registers.
func ptxAtom(a *target.Atom) string {
	next := 0
	registers := func(constraint, array string, n int) (list, operands string) {
		var names, bindings []string
		for i := range n {
			names, bindings = append(names, fmt.Sprintf("%%%d", next+i)), append(bindings, fmt.Sprintf("%q(%s[%d])", constraint, array, i))
		}
		next += n
		return "{" + strings.Join(names, ", ") + "}", strings.Join(bindings, ", ")
	}
	wordsA, wordsB := a.A.Regs()*a.TypeA.Size()/4, a.B.Regs()*a.TypeA.Size()/4
	listC, c := registers(map[tensor.Type]string{tensor.F32: "+f", tensor.I32: "+r"}[a.Accumulator], "c", a.C.Regs())
	listA, x := registers("r", "x", wordsA)
	listB, y := registers("r", "y", wordsB)
	return atomHead(a) + fmt.Sprintf("  u32 x[%d], y[%d];\n", wordsA, wordsB) +
		"  __builtin_memcpy(x, a, sizeof x);\n  __builtin_memcpy(y, b, sizeof y);\n" +
		fmt.Sprintf("  asm(\"%s %s, %s, %s, %[2]s;\"\n      : %[5]s\n      : %s, %s);\n}\n", a.Name, listC, listA, listB, c, x, y)
}
