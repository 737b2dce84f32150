// Package jit turns emitted source into code objects, with hipRTC, NVRTC or the host's C++ compiler,
// and keeps them in a cache on disk.
package jit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"hipdnn/internal/base/dl"
	"hipdnn/internal/base/logging"
	"hipdnn/internal/toolchain/cache"
	"hipdnn/ir/kernel"
	"hipdnn/target"
)

// ErrMissing is the error for a compiler that is not installed. Its text says how to get one.
var ErrMissing = dl.ErrMissing

// ErrBackend is the error for a back end that does not exist, or does not serve a chip.
var ErrBackend = errors.New("bad back end")

// Backend is the language that kernels are emitted in.
type Backend string

// The back ends.
const (
	HIP  Backend = "hip"  // C++, for every chip
	LLVM Backend = "llvm" // AMDGPU LLVM IR
)

// Serves returns an error unless the back end can emit code for the chip.
func (b Backend) Serves(chip *target.Chip) error {
	switch {
	case b != HIP && b != LLVM:
		return fmt.Errorf("%w %q: choose hip or llvm", ErrBackend, b)
	case b == LLVM && chip.Dialect != target.AMD:
		return fmt.Errorf("%w: llvm is for AMD chips, real or emulated as in host:gfx942; use hip for %s",
			ErrBackend, chip.Name)
	}
	return nil
}

// Compiler compiles for one architecture.
type Compiler struct {
	chip    *target.Chip
	tool    toolchain
	path    string // of the library or program
	options []string
	lines   bool
}

// toolchain is what differs between compilers.
type toolchain interface {
	// find returns the compiler's file and its options.
	find(chip *target.Chip) (path string, options []string, err error)
	unit(chip *target.Chip, source string, kernels []*kernel.Kernel) unit
	compile(ctx context.Context, c *Compiler, u unit) ([]byte, error)
	assembly(ctx context.Context, c *Compiler, u unit) (string, error)
}

// unit is all the text that a compiler gets.
type unit struct {
	source  string
	module  string   // LLVM IR that is linked with C++ source
	options []string // beside the compiler's own
}

// ParseArch returns the chip behind an architecture such as gfx942, sm_90, host or host:gfx942, and
// whether its code runs on the host.
func ParseArch(arch string) (chip *target.Chip, onHost bool, err error) {
	name, emulated := strings.CutPrefix(arch, "host:")
	if chip, err = target.Lookup(name); err != nil {
		return nil, false, err
	}
	return chip, emulated || chip.IsCPU(), nil
}

// New finds the compiler for an architecture. It does not load it until something is not in the cache.
func New(arch string, backend Backend) (*Compiler, error) {
	chip, onHost, err := ParseArch(arch)
	if err != nil {
		return nil, err
	}
	if err := backend.Serves(chip); err != nil {
		return nil, err
	}
	c := &Compiler{chip: chip, tool: hipRTC{}}
	switch {
	case onHost && backend == LLVM:
		c.tool = hostClang{}
	case onHost:
		c.tool = hostCXX{}
	case backend == LLVM:
		c.tool = comgr{}
	case chip.Dialect == target.NVIDIA:
		c.tool = nvRTC{}
	}
	if c.path, c.options, err = c.tool.find(chip); err != nil {
		return nil, fmt.Errorf("compile for %s: %w", arch, err)
	}
	return c, nil
}

// WithLines returns a compiler whose disassembly of HIP source for an AMD chip gives each instruction's source line.
// For other code it changes nothing.
func (c *Compiler) WithLines() *Compiler {
	with := *c
	_, with.lines = c.tool.(hipRTC)
	if with.lines {
		with.options = append(slices.Clip(c.options), "-gline-tables-only")
	}
	return &with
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

func (c *Compiler) cached(ctx context.Context, u unit) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	info, err := os.Stat(c.path)
	if err != nil {
		return nil, err
	}
	// Asking the compiler for its version would mean loading it, so its file stands for that.
	entry := cache.For(fmt.Sprintf("%q %d %d %q", c.path, info.Size(), info.ModTime().UnixNano(),
		slices.Concat(c.options, u.options)), u.source+u.module)
	return once(ctx, string(entry), func() ([]byte, error) {
		if code := entry.Read(); code != nil {
			logging.Printf(zap.DebugLevel, "jit", "found %s in the cache", entry)
			return code, nil
		}
		start := time.Now()
		code, err := c.tool.compile(ctx, c, u)
		if err != nil {
			return nil, fmt.Errorf("compile for %s: %w", c.chip.Name, err)
		}
		logging.Printf(zap.InfoLevel, "jit", "compiled %d bytes for %s with %s in %v",
			len(u.source), c.chip.Name, c.path, time.Since(start))
		if err := entry.Write(code); err != nil {
			logging.Printf(zap.WarnLevel, "jit", "the code was not cached: %v", err)
		}
		return code, nil
	})
}

var underWay singleflight.Group

// once lets callers that want the same code at the same time share one call of compile, which must heed ctx.
func once(ctx context.Context, key string, compile func() ([]byte, error)) ([]byte, error) {
	for ctx.Err() == nil {
		var mine atomic.Bool
		results := underWay.DoChan(key, func() (any, error) {
			mine.Store(true)
			return compile()
		})
		select {
		case r := <-results:
			// The end of another caller's context is no reason to fail.
			if code, _ := r.Val.([]byte); mine.Load() ||
				!errors.Is(r.Err, context.Canceled) && !errors.Is(r.Err, context.DeadlineExceeded) {
				return slices.Clone(code), r.Err
			}
		case <-ctx.Done():
			if mine.Load() {
				<-results // for it to clean up
			}
		}
	}
	return nil, ctx.Err()
}
