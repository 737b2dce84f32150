package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"hipdnn"
	"hipdnn/engine/knob"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// compiler generates kernels through a back end.
type compiler struct{ backend jit.Backend }

func (c compiler) ID() int64    { return ID(c.Name()) }
func (c compiler) Name() string { return build.EngineName(c.backend) }

func (c compiler) Knobs(g *ops.Graph, d *runtime.Device) ([]knob.Knob, error) {
	u, err := build.NewFor(d, c.backend)
	if err != nil {
		return nil, err
	}
	if _, err := jit.New(d.Arch, c.backend); err != nil {
		return nil, err
	}
	if _, err := g.Expand(); err != nil {
		return nil, err
	}
	knobs := u.Offer()
	if g.OverrideShapes || len(g.Dims) > 0 { // tuning needs sizes, which a knob cannot give
		knobs = slices.DeleteFunc(knobs, func(k knob.Knob) bool { return k.ID == build.TuningKnob })
	}
	return knobs, nil
}

// graphs returns those to compile for a graph, if the engine takes it with some settings.
func (c compiler) graphs(g *ops.Graph, d *runtime.Device, s knob.Settings) ([]*ops.Graph, error) {
	graphs, err := graphsOf(g)
	if err != nil || len(graphs[0].Dims) == 0 {
		return graphs, err
	}
	knobs, err := c.Knobs(g, d)
	if err == nil {
		_, err = s.Resolve(knobs)
	}
	return graphs, err
}

// Workspace tunes first if the settings ask for that, since tuning changes the answer.
func (c compiler) Workspace(g *ops.Graph, d *runtime.Device, s knob.Settings) (most int, err error) {
	graphs, err := c.graphs(g, d, s)
	if err != nil {
		return 0, err
	}
	for _, each := range graphs {
		u, err := build.NewFor(d, c.backend)
		if err != nil {
			return 0, err
		}
		u.Knobs = s
		if resolved, _ := u.Settings(); resolved[build.TuningKnob] == int64(1) {
			p, err := c.Build(context.Background(), g, d, s)
			if err != nil {
				return 0, err
			}
			return p.WorkspaceBytes(), p.Close()
		}
		if err := u.Schedule(each, nil); err != nil {
			return 0, err
		}
		most = max(most, u.Module.WorkspaceBytes())
	}
	return most, nil
}

func (c compiler) Build(ctx context.Context, g *ops.Graph, d *runtime.Device, s knob.Settings) (Plan, error) {
	graphs, err := c.graphs(g, d, s)
	if err != nil {
		return nil, err
	}
	options := []hipdnn.Option{hipdnn.WithDevice(d.Name), hipdnn.WithBackend(string(c.backend))}
	for id, value := range s {
		options = append(options, hipdnn.WithKnob(id, value))
	}
	return assemble(graphs, func(g *ops.Graph) (builtinPlan, error) {
		p, err := hipdnn.Compile(ctx, g, options...)
		if err != nil {
			return nil, err
		}
		return newCompiled(p.Executable), nil
	})
}

// compiled is a plan on the device that it was built for. It follows a stream to any other GPU that its code fits.
type compiled struct {
	*runtime.Executable

	mu     sync.Mutex
	copies map[*runtime.Device]*runtime.Executable
	closed bool
}

func newCompiled(e *runtime.Executable) *compiled {
	return &compiled{Executable: e, copies: map[*runtime.Device]*runtime.Executable{}}
}

func (c *compiled) WorkspaceBytes() int { return c.Plan().WorkspaceBytes }

func (c *compiled) Execute(s runtime.Stream, workspace uintptr, buffers []Buffer) error {
	return c.ExecuteSized(s, workspace, buffers, nil)
}

func (c *compiled) workspaceAt(sizes []int) (int, error) {
	return c.Executable.WorkspaceBytes(sizes...)
}

func (c *compiled) ExecuteSized(s runtime.Stream, workspace uintptr, buffers []Buffer, bytes []int) error {
	return c.ExecuteAt(s, nil, workspace, buffers, bytes)
}

func (c *compiled) ExecuteAt(s runtime.Stream, sizes []int, workspace uintptr, buffers []Buffer, bytes []int) error {
	const usual = 32 // so many stay on the stack
	ordered, err := order(make([]runtime.Buffer, 0, usual), c.Plan().Tensors, buffers, bytes)
	if err != nil {
		return err
	}
	e, err := c.beside(s)
	if err != nil {
		return err
	}
	return e.ExecuteSizes(s, sizes, runtime.Buffer{Address: workspace, Bytes: c.WorkspaceBytes()}, ordered...)
}

// beside returns the plan on a stream's device, and loads it there the first time.
func (c *compiled) beside(s runtime.Stream) (*runtime.Executable, error) {
	owner, err := c.Device().Owner(s)
	if err != nil || owner == c.Device() {
		return c.Executable, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, runtime.ErrClosed
	}
	if c.copies[owner] == nil {
		loaded, err := owner.Load(c.Plan())
		if err != nil {
			return nil, fmt.Errorf("%w: %w", runtime.ErrStream, err)
		}
		c.copies[owner] = loaded
	}
	return c.copies[owner], nil
}

func (c *compiled) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	err := c.Executable.Close()
	for _, e := range c.copies {
		err = errors.Join(err, e.Close())
	}
	return err
}

// order appends a buffer for each tensor.
func order(ordered []runtime.Buffer, tensors []plan.Tensor, buffers []Buffer, bytes []int) ([]runtime.Buffer, error) {
	for i := range tensors {
		t := &tensors[i]
		switch address := addressOf(buffers, t.UID, i); {
		case address == 0 && t.Default != nil:
			ordered = append(ordered, runtime.Buffer{})
		case address == 0:
			return nil, fmt.Errorf("%w: there is none for tensor %q, whose uid is %d", runtime.ErrBuffer, t.Name, t.UID)
		case t.ByValue:
			ordered = append(ordered,
				runtime.ScalarOf(&tensor.Array{Type: t.Type, Data: hostBytes(address, t.Type.Size())}))
		case t.Compact():
			ordered = append(ordered, runtime.Buffer{Address: address, Bytes: bytesOf(buffers, bytes, t.UID)})
		default:
			ordered = append(ordered, runtime.Buffer{Address: address, Bytes: runtime.Unbounded})
		}
	}
	return ordered, nil
}

// addressOf looks first at a likely position. It returns 0 if the uid is missing.
func addressOf(buffers []Buffer, uid int64, likely int) uintptr {
	if likely >= len(buffers) || buffers[likely].UID != uid {
		likely = slices.IndexFunc(buffers, func(b Buffer) bool { return b.UID == uid })
	}
	if likely < 0 {
		return 0
	}
	return buffers[likely].Address
}

// bytesOf returns the size of a buffer that is there, if the caller has given those.
func bytesOf(buffers []Buffer, bytes []int, uid int64) int {
	if len(bytes) != len(buffers) {
		return runtime.Unbounded
	}
	return bytes[slices.IndexFunc(buffers, func(b Buffer) bool { return b.UID == uid })]
}
