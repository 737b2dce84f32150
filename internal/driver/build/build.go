// Package build takes a graph through the compiler's steps, for the library and the command alike.
package build

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"

	"hipdnn/engine/knob"
	"hipdnn/format/graphjson"
	"hipdnn/internal/base/atomicfile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/logging"
	"hipdnn/internal/base/targetid"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/passes"
	"hipdnn/runtime"
	"hipdnn/target"
)

// Unit is a graph that has been scheduled for one architecture.
type Unit struct {
	Arch    string
	Backend jit.Backend
	Chip    *target.Chip
	Module  *ir.Module // fused
	// Kernels holds one for each function. A repeat has the name and body of its first, and only its parameters are its
	// own.
	Kernels []*kernel.Kernel
	// Whole asks for one code object, however many kernels there are.
	Whole     bool
	constants *constants

	Knobs   knob.Settings
	Unfused bool // sends every tensor of the graph through memory
	// TuningFile is the record that Choices come from, if those are nil. See [tuning.Path].
	TuningFile string
	Choices    *tunable.Choices
}

// New returns a unit with nothing scheduled yet, if the back end serves the architecture.
func New(arch string, backend jit.Backend) (*Unit, error) {
	chip, _, err := jit.ParseArch(arch)
	if err != nil {
		return nil, err
	}
	if err := backend.Serves(chip); err != nil {
		return nil, err
	}
	name := strings.TrimPrefix(arch, "host:")
	if own, taken := targetid.Processor(name), targetid.Processor(chip.Name); own != taken {
		logging.Warn("target", "%s is newer than this compiler, which takes it for %s; that may be slower", own, taken)
		arch = strings.TrimSuffix(arch, name) + chip.Name
	}
	return &Unit{Arch: arch, Backend: backend, Chip: chip}, nil
}

// NewFor is [New] for the board, or the partition of one, that a device is.
func NewFor(d *runtime.Device, backend jit.Backend) (*Unit, error) {
	u, err := New(d.Arch, backend)
	if err != nil {
		return nil, err
	}
	u.Chip.Resize(d.ComputeUnits, d.XCDs, d.CacheBytes)
	return u, nil
}

// Schedule runs every step that needs no compiler but this one.
func Schedule(g *ops.Graph, arch string, backend jit.Backend) (*Unit, error) {
	u, err := New(arch, backend)
	if err != nil {
		return nil, err
	}
	return u, u.Schedule(g, nil)
}

func (u *Unit) schedule(g *ops.Graph, choices *tunable.Choices, after func(pass string)) (err error) {
	last := time.Now()
	done := func(pass string) {
		logging.Printf(zap.DebugLevel, "passes", "%s took %v", pass, time.Since(last))
		last = time.Now()
		if after != nil {
			after(pass)
		}
	}
	if u.Module, err = g.Lower(); err != nil {
		return err
	}
	u.Module.Funcs[0].Choices = choices
	if u.Unfused {
		passes.Separate(u.Module)
	}
	done("lower")
	if err := record(g); err != nil {
		logging.Printf(zap.WarnLevel, "graph", "HIPDNN_LOG_GRAPH_DIR: %v", err)
	}
	if err := passes.Run(u.Module, u.Chip, done); err != nil {
		return err
	}
	u.Kernels, u.constants = kernels(u.Module, u.Chip), nil
	logging.Printf(zap.DebugLevel, "passes", "schedule took %v", time.Since(last))
	return nil
}

// record writes a graph where HIPDNN_LOG_GRAPH_DIR asks for it.
func record(g *ops.Graph) error {
	dir := os.Getenv("HIPDNN_LOG_GRAPH_DIR")
	if dir == "" {
		return nil
	}
	data, err := graphjson.Marshal(g.Declared())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return atomicfile.Write(filepath.Join(dir, fmt.Sprintf("%s_%x.json", ident.Stem(g.Name, "graph"), sum[:4])), data,
		0o666)
}
