package jit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hipdnn/internal/base/dl"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/internal/toolchain/rtc"
	"hipdnn/ir/kernel"
	"hipdnn/target"
)

// asEmitted is for compilers that take the source as it is.
type asEmitted struct{}

func (asEmitted) unit(_ *target.Chip, source string, _ []*kernel.Kernel) unit {
	return unit{source: source}
}

const archOption = "--offload-arch="

type hipRTC struct{ asEmitted }

func (hipRTC) find(chip *target.Chip) (string, []string, error) {
	path, err := dl.HipRTC.Find()
	// The id of a compilation unit would otherwise be a hash of a temporary path.
	return path, []string{archOption + chip.Name, "-O3", "-std=c++17", "-cuid=hipdnn", codeObjectOption(chip)}, err
}

func codeObjectOption(chip *target.Chip) string {
	return fmt.Sprint("-mcode-object-version=", chip.CodeObjectVersion())
}

// openComgr also checks that the installation knows the chip, since it crashes on one that it does not.
func (c *Compiler) openComgr() (*rtc.Comgr, error) {
	library, err := rtc.OpenComgr(c.path)
	if name, _, _ := strings.Cut(c.chip.Name, ":"); err == nil && !slices.Contains(library.Chips(), name) {
		return nil, fmt.Errorf("%w: %s does not know %s; install a newer ROCm", target.ErrUnknown, c.path, name)
	}
	return library, err
}

func (hipRTC) compile(ctx context.Context, c *Compiler, u unit) ([]byte, error) {
	if _, err := c.openComgr(); err != nil {
		return nil, err
	}
	named, retarget := rtc.SourceTarget(c.chip.Name)
	options := slices.Concat(c.options, retarget)
	options[slices.Index(options, archOption+c.chip.Name)] = archOption + named
	return rtc.Job{Library: c.path, Prefix: "hiprtc", Product: "Code", Source: u.source, Options: options}.Run(ctx)
}

func (hipRTC) assembly(ctx context.Context, c *Compiler, u unit) (string, error) {
	code, err := c.cached(ctx, u)
	if err != nil {
		return "", err
	}
	library, err := c.openComgr()
	if err != nil {
		return "", err
	}
	kernels, err := codeobject.Read(code)
	if err != nil {
		return "", err
	}
	var lines map[uint64]int
	if c.lines {
		if lines, err = codeobject.SourceLines(code); err != nil {
			return "", err
		}
	}
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(kernels)) {
		k := kernels[name]
		listing, err := library.Disassemble(c.chip.Name, k.Code)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&out, "%s: ; %s, %d VGPRs, %d SGPRs, %d bytes of LDS, %d of scratch\n",
			name, c.chip.Name, k.VGPRs, k.SGPRs, k.LDSBytes, k.ScratchBytes)
		for text := range strings.Lines(listing) {
			if offset, err := strconv.ParseUint(strings.Fields(text)[0], 16, 64); err == nil &&
				lines[k.Address+offset] > 0 {
				text = fmt.Sprintf("%s ; line %d\n", text[:len(text)-1], lines[k.Address+offset])
			}
			out.WriteString(text)
		}
		out.WriteString("\n")
	}
	return out.String(), nil
}

// Disassemble lists one kernel's machine code for an AMD chip.
func Disassemble(chip *target.Chip, code []byte) (string, error) {
	c, err := New(chip.Name, HIP)
	if err != nil {
		return "", err
	}
	library, err := c.openComgr()
	if err != nil {
		return "", err
	}
	return library.Disassemble(chip.Name, code)
}

type nvRTC struct{ asEmitted }

func (nvRTC) find(chip *target.Chip) (string, []string, error) {
	path, err := dl.NVRTC.Find()
	return path, []string{"--gpu-architecture=" + cmp.Or(chip.ArchSpecificName, chip.Name), "--std=c++17"}, err
}

func (nvRTC) compile(ctx context.Context, c *Compiler, u unit) ([]byte, error) {
	return rtc.Job{Library: c.path, Prefix: "nvrtc", Product: "CUBIN", Source: u.source, Options: c.options}.Run(ctx)
}

func (nvRTC) assembly(ctx context.Context, c *Compiler, u unit) (string, error) {
	ptx, err := rtc.Job{Library: c.path, Prefix: "nvrtc", Product: "PTX", Source: u.source, Options: c.options}.Run(ctx)
	return string(bytes.TrimRight(ptx, "\x00")), err
}
