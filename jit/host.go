package jit

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sys/cpu"

	"hipdnn/internal/base/logging"
	"hipdnn/internal/base/targetid"
	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor"
)

var (
	//go:embed host/language.h
	languageHeader string
	//go:embed host/native.h
	nativeHeader string
	//go:embed host/emulator.h
	emulatorHeader string
	//go:embed host/amd.h
	amdHeader string
	//go:embed host/nvidia.h
	nvidiaHeader string
	//go:embed host/hopper.h
	hopperHeader string
)

// hostCXX compiles a shared library for the CPU. Source for a GPU is compiled as it is, behind
// headers that emulate that GPU.
type hostCXX struct{}

func (hostCXX) find(chip *target.Chip) (path string, options []string, err error) {
	commands := []string{"c++", "g++", "clang++"}
	if chosen := strings.TrimSpace(os.Getenv("CXX")); chosen != "" {
		commands = []string{chosen}
	}
	for _, command := range commands {
		words := strings.Fields(command)
		if path, err = exec.LookPath(words[0]); err == nil {
			return path, slices.Concat(words[1:], hostOptions(chip)), nil
		}
	}
	return "", nil, fmt.Errorf("%w: no C++ compiler among %v; install g++ 12 or clang 15, or later, or set CXX",
		ErrMissing, commands)
}

func hostOptions(chip *target.Chip) []string {
	options := []string{
		"-std=c++17", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fno-math-errno", "-fno-trapping-math", "-w",
		"-O1",
	}
	if chip.IsCPU() {
		options[len(options)-1] = "-O3"
	}
	// Named levels, unlike -march=native, are part of the cache's key.
	switch x := cpu.X86; {
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512CD && x.HasAVX512DQ && x.HasAVX512VL:
		options = append(options, "-march=x86-64-v4")
	case x.HasAVX2 && x.HasFMA && x.HasBMI2:
		options = append(options, "-march=x86-64-v3")
	}
	return options
}

// emulated tells the emulator which AMD chip it is, by the number in its name. A generic target passes for the first of
// its family.
func emulated(chip *target.Chip) string {
	if number, found := strings.CutPrefix(targetid.First(chip.Name), "gfx"); found {
		return "#define GFX 0x" + number
	}
	return ""
}

func (hostCXX) unit(chip *target.Chip, source string, kernels []*kernel.Kernel) unit {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n#define WAVE_SIZE %d\n", emulated(chip), chip.WaveSize)
	out.WriteString(languageHeader)
	switch chip.Dialect {
	case target.CPU:
		out.WriteString(nativeHeader)
	case target.AMD:
		out.WriteString(emulatorHeader + amdHeader)
	case target.NVIDIA:
		out.WriteString(emulatorHeader + nvidiaHeader)
	}
	needsHopper := func(k *kernel.Kernel) bool { return k.Cluster > 0 || len(kernel.Statements[*kernel.WGMMA](k)) > 0 }
	if slices.ContainsFunc(kernels, needsHopper) {
		out.WriteString(hopperHeader)
	}
	out.WriteString("#line 1 \"kernels.hip\"\n" + source)
	for _, k := range kernels {
		fmt.Fprintf(&out, "ENTRY(%s, %d, %d, %d, %d)\n",
			k.Name, len(k.Signature()), k.AllThreads(), k.SharedBytes, max(k.Cluster, 1))
	}
	// Where g++ 12 vectorises straight code for AVX-512, it may drop a conversion from double to float and back.
	if slices.ContainsFunc(kernels, func(k *kernel.Kernel) bool { return k.ConvertsTo(tensor.F64) }) {
		return unit{source: out.String(), options: []string{"-fno-tree-slp-vectorize"}}
	}
	return unit{source: out.String()}
}

func (h hostCXX) compile(ctx context.Context, c *Compiler, u unit) ([]byte, error) {
	code, err := h.run(ctx, c, u, "-shared", "-s", "-lm")
	// Vectorisers have bugs: g++ 12 crashes on some conversions from int to double with AVX-512.
	if err != nil && crashed.MatchString(err.Error()) {
		logging.Printf(zap.WarnLevel, "jit", "compiling again with less optimisation, after: %.200v", err)
		return h.run(ctx, c, u, "-shared", "-s", "-lm", "-O1")
	}
	return code, err
}

var crashed = regexp.MustCompile(`internal compiler error|PLEASE submit a bug report`)

func (h hostCXX) assembly(ctx context.Context, c *Compiler, u unit) (string, error) {
	if u.module != "" {
		return "", fmt.Errorf("%w: an emulated module has no listing of its own; ask for the real chip's", ErrBackend)
	}
	listing, err := h.run(ctx, c, u, "-S")
	return string(listing), err
}

func (hostCXX) run(ctx context.Context, c *Compiler, u unit, options ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "hipdnn-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	inputs := []string{"-x", "c++", "-"}
	if u.module != "" {
		if err := os.WriteFile(filepath.Join(dir, "kernels.ll"), []byte(u.module), 0o600); err != nil {
			return nil, err
		}
		inputs = append(inputs, "-x", "ir", filepath.Join(dir, "kernels.ll"))
	}
	product := filepath.Join(dir, "kernels")
	command := exec.CommandContext(ctx, c.path,
		slices.Concat(c.options, u.options, inputs, []string{"-o", product}, options)...)
	command.Stdin, command.Env = strings.NewReader(u.source), append(os.Environ(), "TMPDIR="+dir)
	// The program is only a driver, so its children must be stopped with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	if output, err := command.CombinedOutput(); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("%s: %w\n%s", c.path, err, bytes.TrimSpace(output))
	}
	return os.ReadFile(product)
}
