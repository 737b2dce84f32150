// Package engine chooses what runs a graph: the compiler through either of its back ends, the reference, or a plugin
// that follows hipDNN's C interface.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hipdnn/engine/knob"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/graph/upstream"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
)

// Errors that a caller can act on.
var (
	ErrUnknown = errors.New("unknown engine")
	ErrPlugin  = errors.New("plugin failed")
)

// Engine builds plans. Its methods may be called from several goroutines.
type Engine interface {
	ID() int64
	Name() string
	// Knobs returns those for a graph on a device, or says why the engine does not take it.
	Knobs(g *ops.Graph, d *runtime.Device) ([]knob.Knob, error)
	// Workspace returns the most bytes that Build's plan will need.
	Workspace(g *ops.Graph, d *runtime.Device, s knob.Settings) (int, error)
	Build(ctx context.Context, g *ops.Graph, d *runtime.Device, s knob.Settings) (Plan, error)
}

// Plan runs a graph. It may be used from several goroutines, and must be closed.
type Plan interface {
	WorkspaceBytes() int
	// Execute queues the graph on a stream. It takes the buffers in any order, and trusts each to be large enough.
	Execute(s runtime.Stream, workspace uintptr, buffers []Buffer) error
	Close() error
}

// SizedPlan is a plan that can be told the size of each buffer, as those of the built-in engines can. Whatever the
// offsets of a ragged tensor say, it then keeps within the buffer.
type SizedPlan interface {
	ExecuteSized(s runtime.Stream, workspace uintptr, buffers []Buffer, bytes []int) error
}

// Buffer is a tensor's memory on the device. That of a scalar which is passed by value is on the host, and may be left
// out if it has a default.
type Buffer struct {
	UID     int64
	Address uintptr
}

// ID returns the id of the engine with a name, as hipDNN derives it.
func ID(name string) int64 { return build.EngineID(name) }

// Builtin returns the compiler's engines, for HIP and LLVM, and the reference.
func Builtin() []Engine { return []Engine{compiler{jit.HIP}, compiler{jit.LLVM}, reference{}} }

// Rank returns the engines that take a graph, the best first: the one that the graph prefers, the others in their
// order, and last the reference. If there is none, the error has the reason of each.
func Rank(engines []Engine, g *ops.Graph, d *runtime.Device) (ranked []Engine, err error) {
	splits := upstream.SplitsDropout(g)
	for _, e := range engines {
		if _, loaded := e.(*foreign); loaded && splits {
			err = errors.Join(err, fmt.Errorf("%s: %w", e.Name(), upstream.ErrDropout))
		} else if _, refusal := e.Knobs(g, d); refusal != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", e.Name(), refusal))
		} else {
			ranked = append(ranked, e)
		}
	}
	if len(ranked) == 0 {
		return nil, errors.Join(fmt.Errorf("%w: no engine takes the graph", ops.ErrUnsupported), err)
	}
	place := func(e Engine) int {
		if g.PreferredEngine != nil && e.ID() == *g.PreferredEngine {
			return 0
		} else if _, slow := e.(reference); slow {
			return 2
		}
		return 1
	}
	slices.SortStableFunc(ranked, func(a, b Engine) int { return place(a) - place(b) })
	return ranked, nil
}

// Find returns the engine with a name, in any case and perhaps without HIPDNN_GO_, or with an id in decimal.
func Find(engines []Engine, name string) (Engine, error) {
	var names []string
	for _, e := range engines {
		if strings.EqualFold(e.Name(), name) || strings.EqualFold(e.Name(), "HIPDNN_GO_"+name) ||
			strconv.FormatInt(e.ID(), 10) == name {
			return e, nil
		}
		names = append(names, e.Name())
	}
	return nil, fmt.Errorf("%w %q: choose from %s", ErrUnknown, name, strings.Join(names, ", "))
}
