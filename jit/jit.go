// Package jit turns emitted source into code objects, with hipRTC, NVRTC or the host's C++ compiler,
// and keeps them in a cache on disk.
package jit

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"

	"hipdnn/internal/dl"
	"hipdnn/internal/logging"
	"hipdnn/ir/kernel"
	"hipdnn/target"
)

// ErrMissing is the error for a compiler that is not installed. Its text says how to get one.
var ErrMissing = dl.ErrMissing

// Compiler compiles for one architecture.
type Compiler struct {
	chip    *target.Chip
	tool    toolchain
	path    string // of the library or program
	options []string
}

// toolchain is what differs between compilers.
type toolchain interface {
	// find returns the compiler's file and its options.
	find(chip *target.Chip) (path string, options []string, err error)
	// unit returns the whole text to compile.
	unit(chip *target.Chip, source string, kernels []*kernel.Kernel) string
	compile(ctx context.Context, c *Compiler, unit string) ([]byte, error)
	assembly(ctx context.Context, c *Compiler, unit string) (string, error)
}

// ParseArch returns the chip behind an architecture such as gfx942, sm_90, host or host:gfx942, and
// whether its code runs on the host.
func ParseArch(arch string) (chip *target.Chip, onHost bool, err error) {
	name, emulated := strings.CutPrefix(arch, "host:")
	if chip, err = target.Lookup(name); err != nil {
		return nil, false, err
	}
	return chip, emulated || chip.Dialect == target.CPU, nil
}

// New finds the compiler for an architecture. It does not load it until something is not in the cache.
func New(arch string) (*Compiler, error) {
	chip, onHost, err := ParseArch(arch)
	if err != nil {
		return nil, err
	}
	c := &Compiler{chip: chip, tool: hipRTC{}}
	if onHost {
		c.tool = hostCXX{}
	} else if chip.Dialect == target.NVIDIA {
		c.tool = nvRTC{}
	}
	if c.path, c.options, err = c.tool.find(chip); err != nil {
		return nil, fmt.Errorf("compile for %s: %w", arch, err)
	}
	return c, nil
}

// Compile returns the code object for source that was printed from the given kernels.
func (c *Compiler) Compile(ctx context.Context, source string, kernels []*kernel.Kernel) ([]byte, error) {
	return c.cached(ctx, c.tool.unit(c.chip, source, kernels))
}

// Assembly returns a listing of what Compile returns: a disassembly for AMD, PTX for NVIDIA, and the
// compiler's own listing for the host.
func (c *Compiler) Assembly(ctx context.Context, source string, kernels []*kernel.Kernel) (string, error) {
	return c.tool.assembly(ctx, c, c.tool.unit(c.chip, source, kernels))
}

func (c *Compiler) cached(ctx context.Context, unit string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	info, err := os.Stat(c.path)
	if err != nil {
		return nil, err
	}
	// Asking the compiler for its version would mean loading it, so its file stands for that.
	entry := newEntry(fmt.Sprintf("%q %d %d %q", c.path, info.Size(), info.ModTime().UnixNano(), c.options), unit)
	if code := entry.read(); code != nil {
		logging.Printf(zap.DebugLevel, "jit", "found %s in the cache", entry)
		return code, nil
	}
	start := time.Now()
	code, err := c.tool.compile(ctx, c, unit)
	if err != nil {
		return nil, fmt.Errorf("compile for %s: %w", c.chip.Name, err)
	}
	logging.Printf(zap.InfoLevel, "jit", "compiled %d bytes for %s with %s in %v", len(unit), c.chip.Name, c.path, time.Since(start))
	if err := entry.write(code); err != nil {
		logging.Printf(zap.WarnLevel, "jit", "the code was not cached: %v", err)
	}
	return code, nil
}
