package jit

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hipdnn/internal/codeobject"
	"hipdnn/internal/dl"
	"hipdnn/internal/rtc"
	"hipdnn/ir/kernel"
	"hipdnn/target"
)

// asEmitted is for compilers that take the source as it is.
type asEmitted struct{}

func (asEmitted) unit(_ *target.Chip, source string, _ []*kernel.Kernel) string { return source }

type hipRTC struct{ asEmitted }

func (hipRTC) find(chip *target.Chip) (string, []string, error) {
	path, err := dl.Spec{
		Name: "libhiprtc.so", Roots: dl.ROCm,
		Remedy: "set ROCM_PATH to a ROCm installation, or run `make rocm` in a clone of hipdnn to get hipRTC from conda-forge",
	}.Find()
	// The id of a compilation unit would otherwise be a hash of a temporary path.
	return path, []string{"--offload-arch=" + chip.Name, "-O3", "-std=c++17", "-cuid=hipdnn"}, err
}

func (hipRTC) compile(_ context.Context, c *Compiler, unit string) ([]byte, error) {
	comgr, err := rtc.OpenComgr(c.path)
	if err != nil {
		return nil, err
	}
	// hipRTC crashes on a chip that it does not know.
	if name, _, _ := strings.Cut(c.chip.Name, ":"); !slices.Contains(comgr.Chips(), name) {
		return nil, fmt.Errorf("%w: %s does not know %s; install a newer ROCm", target.ErrUnknown, c.path, name)
	}
	return rtc.Compile(c.path, "hiprtc", "Code", unit, c.options)
}

func (hipRTC) assembly(ctx context.Context, c *Compiler, unit string) (string, error) {
	code, err := c.cached(ctx, unit)
	if err != nil {
		return "", err
	}
	comgr, err := rtc.OpenComgr(c.path)
	if err != nil {
		return "", err
	}
	kernels, err := codeobject.Read(code)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(kernels)) {
		k := kernels[name]
		listing, err := comgr.Disassemble(c.chip.Name, k.Code)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&out, "%s: ; %s, %d VGPRs, %d SGPRs, %d bytes of LDS, %d of scratch\n%s\n",
			name, c.chip.Name, k.VGPRs, k.SGPRs, k.LDSBytes, k.ScratchBytes, listing)
	}
	return out.String(), nil
}

type nvRTC struct{ asEmitted }

func (nvRTC) find(chip *target.Chip) (string, []string, error) {
	path, err := dl.Spec{
		Name: "libnvrtc.so", Roots: dl.CUDA,
		Remedy: "set CUDA_PATH to a CUDA toolkit, or to a conda environment with cuda-nvrtc",
	}.Find()
	return path, []string{"--gpu-architecture=" + chip.Name, "--std=c++17"}, err
}

func (nvRTC) compile(_ context.Context, c *Compiler, unit string) ([]byte, error) {
	return rtc.Compile(c.path, "nvrtc", "CUBIN", unit, c.options)
}

func (nvRTC) assembly(_ context.Context, c *Compiler, unit string) (string, error) {
	ptx, err := rtc.Compile(c.path, "nvrtc", "PTX", unit, c.options)
	return string(bytes.TrimRight(ptx, "\x00")), err
}
