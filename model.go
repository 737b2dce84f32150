package hipdnn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"hipdnn/format/onnx"
	"hipdnn/internal/base/logging"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// Model is an ONNX model that is compiled when it is called. The first call chooses a generous range for each dimension
// that the options leave open, and a call beyond those compiles wider ones. It may be used from several goroutines, and
// must be closed.
type Model struct {
	file    *onnx.Model
	given   onnx.Options
	options []Option

	compiling chan struct{} // holds a token during a compile, so that calls which need the same one wait for it

	calls  sync.RWMutex // a call reads, so that the file is not unmapped under it
	closed bool
	// abandoned says that a compile was cancelled, and may still be reading the file.
	abandoned atomic.Bool

	mu       sync.RWMutex    // a run reads, so that its program is not closed under it
	programs []*modelProgram // the newest last
}

// modelProgram is the model compiled with some ranges.
type modelProgram struct {
	*Program
	bound onnx.Options
}

// mostPrograms is how many a model keeps, where it cannot take a range for a dimension and needs one for each value.
const mostPrograms = 8

// OpenModel reads an ONNX model, and compiles nothing yet.
func OpenModel(path string, o onnx.Options, options ...Option) (*Model, error) {
	file, err := onnx.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Model{file: file, given: o, options: options, compiling: make(chan struct{}, 1)}, nil
}

// Run is [runtime.Executable.Run]. It compiles first if no earlier call has made a program for the inputs' sizes.
func (m *Model) Run(ctx context.Context, inputs map[string]*tensor.Array) (map[string]*tensor.Array, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	m.calls.RLock()
	defer m.calls.RUnlock()
	if m.closed {
		return nil, runtime.ErrClosed
	}
	sizes, err := m.file.OpenDims(m.given, inputs)
	if err != nil {
		return nil, err
	}
	for {
		if outputs, ran, err := m.runCompiled(sizes, inputs); ran || err != nil {
			return outputs, err
		}
		if err := m.compileFor(ctx, sizes); err != nil {
			return nil, err
		}
	}
}

// programFor returns one that takes some sizes, or nil. The caller holds the lock.
func (m *Model) programFor(sizes map[string]int) *modelProgram {
	for _, p := range slices.Backward(m.programs) {
		if p.bound.Takes(sizes) {
			return p
		}
	}
	return nil
}

func (m *Model) runCompiled(
	sizes map[string]int, inputs map[string]*tensor.Array,
) (outputs map[string]*tensor.Array, ran bool, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	p := m.programFor(sizes)
	if p == nil {
		return nil, false, nil
	}
	outputs, err = p.Run(inputs)
	return outputs, true, err
}

// compileFor adds a program that takes some sizes, unless another call has done so meanwhile.
func (m *Model) compileFor(ctx context.Context, sizes map[string]int) error {
	select {
	case m.compiling <- struct{}{}:
		defer func() { <-m.compiling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	m.mu.RLock()
	done, latest := m.programFor(sizes) != nil, m.given
	if len(m.programs) > 0 {
		latest = m.programs[len(m.programs)-1].bound
	}
	m.mu.RUnlock()
	if done {
		return nil
	}
	bound := m.file.Widen(latest, sizes)
	g, err := m.file.Graph(bound)
	if err != nil {
		return err
	}
	logging.Printf(zap.InfoLevel, "hipdnn", "compiling model %q for %v and %v", g.Name, bound.Ranges, bound.Dims)
	p, err := Compile(ctx, g, m.options...)
	if ctx.Err() != nil {
		m.abandoned.Store(true)
	}
	if err != nil {
		return err
	}
	return m.add(&modelProgram{p, bound})
}

// add closes the programs that a new one replaces.
func (m *Model) add(p *modelProgram) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var kept []*modelProgram
	for i, old := range m.programs {
		if p.bound.Covers(old.bound) || len(m.programs)-i >= mostPrograms {
			err = errors.Join(err, old.Close())
		} else {
			kept = append(kept, old)
		}
	}
	kept = append(kept, p)
	m.programs = kept
	return err
}

// Close waits for the calls that are running, unloads the code and unmaps the files. On a nil or closed model it
// does nothing.
func (m *Model) Close() (err error) {
	if m == nil {
		return nil
	}
	m.calls.Lock()
	defer m.calls.Unlock()
	for _, p := range m.programs {
		err = errors.Join(err, p.Close())
	}
	m.programs, m.closed = nil, true
	if m.abandoned.Load() {
		return err
	}
	return errors.Join(err, m.file.Close())
}
