package jit

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	"hipdnn/internal/toolchain/rtc"
	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor"
)

// comgr compiles LLVM IR for a GPU, with the library that lies beside hipRTC.
type comgr struct{ hipRTC }

func (c comgr) find(chip *target.Chip) (string, []string, error) {
	path, _, err := c.hipRTC.find(chip)
	return path, []string{"-O3", codeObjectOption(chip)}, err
}

func (comgr) compile(ctx context.Context, c *Compiler, u unit) ([]byte, error) {
	if _, err := c.openComgr(); err != nil {
		return nil, err
	}
	return rtc.Job{Library: c.path, Chip: c.chip.Name, Source: u.source, Options: c.options}.Run(ctx)
}

//go:embed host/intrinsics.h
var intrinsicsHeader string

// hostClang compiles AMDGPU LLVM IR for the CPU, with its intrinsics bound to the emulator.
type hostClang struct{ hostCXX }

func (hostClang) find(chip *target.Chip) (string, []string, error) {
	for _, command := range []string{"clang++-19", "clang++-20", "clang++-21", "clang++-22", "clang++"} {
		if path, err := exec.LookPath(command); err == nil {
			return path, hostOptions(chip), nil
		}
	}
	return "", nil, fmt.Errorf("%w: emulating the llvm back end needs clang 19 or later on the PATH", ErrMissing)
}

func (h hostClang) unit(chip *target.Chip, source string, kernels []*kernel.Kernel) unit {
	declarations, bound := intrinsicsHeader, map[string]bool{}
	for _, k := range kernels {
		for _, mma := range kernel.Statements[*kernel.MMA](k) {
			if !bound[mma.Atom.Intrinsic] {
				bound[mma.Atom.Intrinsic] = true
				declarations += bindToEmulator(mma.Atom)
			}
		}
		params := make([]string, len(k.Signature()))
		for i, m := range k.Signature() {
			params[i] = "void*"
			if m.Space == kernel.Argument {
				params[i] = scalarTypes[m.Type]
			}
		}
		declarations += fmt.Sprintf("extern \"C\" void %s(%s);\n", k.Name, strings.Join(params, ", "))
	}
	u := h.hostCXX.unit(chip, declarations, kernels)
	u.module = retarget(source)
	return u
}

var scalarTypes = map[tensor.Type]string{tensor.F32: "float", tensor.I32: "int", tensor.I64: "long long"}

// bindToEmulator returns the line that implements a matrix instruction's intrinsic by its emulated builtin.
func bindToEmulator(a *target.Atom) string {
	macro := "BIND_MATRIX"
	if a.SignFlags {
		macro = "BIND_SIGNED_MATRIX"
	} else if a.Scaling != nil {
		macro = "BIND_SCALED_MATRIX"
	}
	return fmt.Sprintf("%s(%s, __builtin_amdgcn_%s)\n", macro, strings.ReplaceAll(a.Intrinsic, ".", "_"), a.Name)
}

var (
	gpuOnly = regexp.MustCompile(
		`(?m)^target .*$|^@.*\.lds = .*$|,? addrspace\(\d\)|protected amdgpu_kernel |, !llvm\.loop !\d+|` +
			`^.* asm sideeffect "", "v".*$`)
	ldsBase    = regexp.MustCompile(`bitcast \[\d+ x i8\]\* @\S+\.lds to i8\*`)
	toBFloat   = regexp.MustCompile(`fptrunc (float .+) to bfloat`)
	bfloatType = regexp.MustCompile(`(\d x |bitcast )bfloat\b`)
	intrinsic  = regexp.MustCompile(`(?m)^declare (.+) @llvm\.amdgcn\.([\w.]+)\((.*)\)$`)
)

// retarget leaves every computation of a module as it is, and changes only what a CPU cannot have: the
// target, address spaces, the kernels' calling convention, LDS and the AMDGPU intrinsics.
//
// Each intrinsic becomes a function that hands its result and arguments to the emulator by address, so
// that no ABI for vectors is involved.
func retarget(module string) string {
	module = ldsBase.ReplaceAllString(gpuOnly.ReplaceAllString(module, ""), "call ptr @emulated_lds()")
	if toBFloat.MatchString(module) { // few CPUs have that conversion, or the type
		module = toBFloat.ReplaceAllString(module, "call i16 @llvm.amdgcn.cvt.pk.bf16.f32($1)") +
			"\ndeclare i16 @llvm.amdgcn.cvt.pk.bf16.f32(float %x)\n"
	}
	module = bfloatType.ReplaceAllString(module, "${1}i16")
	module = intrinsic.ReplaceAllStringFunc(module, func(declaration string) string {
		parts := intrinsic.FindStringSubmatch(declaration)
		result, name, params := parts[1], parts[2], strings.FieldsFunc(parts[3], func(r rune) bool { return r == ',' })
		emulated, body, addresses := "@emulated_"+strings.ReplaceAll(name, ".", "_"), "", "ptr %result"
		for i, param := range params {
			kind, _, _ := strings.Cut(param, " %")
			body += fmt.Sprintf("  %%arg%d = alloca %s\n  store %s, ptr %%arg%[1]d\n", i, kind, param)
			addresses += fmt.Sprintf(", ptr %%arg%d", i)
		}
		body += fmt.Sprintf("  %%result = alloca [64 x i8], align 64\n  call void %s(%s)\n", emulated, addresses)
		if result == "void" {
			body += "  ret void\n"
		} else {
			body += fmt.Sprintf("  %%value = load %s, ptr %%result\n  ret %[1]s %%value\n", result)
		}
		return fmt.Sprintf("define internal %s @llvm.amdgcn.%s(%s) {\nentry:\n%s}\ndeclare void %s(ptr%s)",
			result, name, parts[3], body, emulated, strings.Repeat(", ptr", len(params)))
	})
	return strings.ReplaceAll(module, "@llvm.amdgcn.", "@amdgcn.") + "\ndeclare ptr @emulated_lds()\n"
}
