// Package hipdnn compiles graphs of hipDNN operations to fused GPU kernels, and runs them.
//
// Build a graph with package ops, or read one with [ReadGraph]. [Compile] turns it into a [Program]
// for the best device present.
package hipdnn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap"

	"hipdnn/engine/knob"
	"hipdnn/format/onnx"
	"hipdnn/internal/base/logging"
	"hipdnn/internal/base/mapped"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/dump"
	"hipdnn/internal/driver/tuner"
	"hipdnn/internal/driver/tuning"
	"hipdnn/internal/graph/graphfile"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/verify"
)

// ReadGraph reads a file in hipDNN's JSON or binary form, or an ONNX model. To bind a model's symbolic dimensions,
// choose its precision or unmap it in the end, use [onnx.Open].
func ReadGraph(path string) (g *ops.Graph, err error) {
	var files mapped.Files
	// A graph shares no memory with its file, and a model maps its own.
	defer func() { err = errors.Join(err, files.Close()) }()
	data, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	var model *onnx.Model
	if !onnx.Is(data) {
		g, err = graphfile.Unmarshal(data)
	} else if model, err = onnx.Open(path); err == nil {
		g, err = model.Graph(onnx.Options{})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return g, nil
}

// Option changes how a graph is compiled.
type Option func(*config)

type config struct {
	device  string
	backend jit.Backend
	record  string
	budget  time.Duration
	knobs   knob.Settings
}

// WithKnob sets one of the compiler's knobs, which `hipdnnc engines` lists.
func WithKnob(id string, value any) Option { return func(c *config) { c.knobs[id] = value } }

// WithTuning times other schedules for the graph's kernels before it is compiled, for up to about the given time, and
// adds the best to the tuning record. What the record holds already is not timed again.
func WithTuning(budget time.Duration) Option { return func(c *config) { c.budget = budget } }

// WithTuningFile names the tuning record, in place of HIPDNN_TUNING_FILE or the user's own.
func WithTuningFile(path string) Option { return func(c *config) { c.record = path } }

// WithBackend chooses the language that kernels are emitted in: "hip", the default, or for AMD chips "llvm".
// It overrules the graph's preferred engine.
func WithBackend(name string) Option { return func(c *config) { c.backend = jit.Backend(name) } }

// WithDevice names the device as [runtime.Open] does: hip, cuda, host, or an emulated chip such as
// host:gfx942. The default is the first GPU whose chip is known, or else the host.
func WithDevice(name string) Option { return func(c *config) { c.device = name } }

// SetLogger sends the whole process's log to l. Nil returns to what HIPDNN_LOG_LEVEL and
// HIPDNN_LOG_FILE ask for.
func SetLogger(l *zap.Logger) { logging.Set(l) }

// Program is a compiled graph, loaded on a device. Its Run method takes data on the host, and its
// Execute method buffers on the device. It may be used from several goroutines, and must be closed.
type Program struct {
	*runtime.Executable
	graph *ops.Graph
}

var errNilContext = errors.New("hipdnn: the context is nil; pass context.Background()")

// Close unloads the code, which must have finished running. On a nil or closed program it does nothing.
func (p *Program) Close() error {
	if p == nil {
		return nil
	}
	return p.Executable.Close()
}

// Compile checks a graph, generates its kernels and loads them. Code that was compiled before comes
// from the cache on disk. It returns within a second of the end of ctx.
func Compile(ctx context.Context, g *ops.Graph, options ...Option) (*Program, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	c := config{knobs: knob.Settings{}}
	for i, option := range options {
		if option == nil {
			return nil, fmt.Errorf("hipdnn: option %d is nil", i+1)
		}
		option(&c)
	}
	g, err := g.Finalize()
	if err != nil {
		return nil, err
	}
	device, err := build.OpenDevice(c.device)
	if err != nil {
		return nil, err
	}
	c.backend = cmp.Or(c.backend, build.Preferred(g, device.Arch))
	p, err := runCancellable(ctx, func() (*plan.Plan, error) { return c.compile(ctx, g, device) })
	if err != nil {
		return nil, err
	}
	e, err := device.Load(p)
	if err != nil {
		return nil, err
	}
	logging.Printf(zap.InfoLevel, "hipdnn", "graph %q runs on %s in %d launches", g.Name, device.Name, len(p.Launches))
	return &Program{e, g}, nil
}

func (c *config) compile(ctx context.Context, g *ops.Graph, device *runtime.Device) (*plan.Plan, error) {
	unit, err := c.schedule(ctx, g, device)
	if err != nil {
		return nil, err
	}
	if dir := os.Getenv("HIPDNN_DUMP_DIR"); dir != "" {
		record, err := dump.Trace(ctx, g, unit)
		if err == nil {
			err = record.Save(dir)
		}
		if err != nil {
			return nil, fmt.Errorf("HIPDNN_DUMP_DIR: %w", err)
		}
	}
	return unit.Compile(ctx)
}

func (c *config) schedule(ctx context.Context, g *ops.Graph, device *runtime.Device) (*build.Unit, error) {
	unit, err := build.NewFor(device, c.backend)
	if err != nil {
		return nil, err
	}
	unit.TuningFile, unit.Knobs = c.record, c.knobs
	settings, err := unit.Settings()
	if err != nil {
		return nil, err
	}
	if settings[build.TuningKnob] == int64(1) {
		c.budget = cmp.Or(c.budget, tuner.DefaultBudget)
	}
	if c.budget > 0 {
		job := tuner.Job{
			Graph: g, Device: device, Backend: c.backend, Knobs: c.knobs, File: tuning.Path(c.record), Budget: c.budget,
		}
		job.Progress = func(line string) { logging.Printf(zap.InfoLevel, "tuning", "%s", line) }
		_, err := job.Run(ctx)
		if errors.Is(err, verify.ErrUnchecked) {
			logging.Warn("tuning", "graph %q is not tuned, since %v", g.Name, err)
		} else if err != nil {
			return nil, fmt.Errorf("tune: %w", err)
		}
	}
	return unit, unit.Schedule(g, nil)
}

// Verify runs the program on test data from a seed, and compares it with the float64 reference. A
// difference is an error that wraps [verify.ErrMismatch], and a check that could not have found one is
// [verify.ErrUnchecked].
func (p *Program) Verify(ctx context.Context, seed uint64) (verify.Report, error) {
	if ctx == nil {
		return verify.Report{}, errNilContext
	}
	return verify.CheckSeed(ctx, p.graph, p.Executable, seed)
}
