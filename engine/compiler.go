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

var errSizes = fmt.Errorf("%w: an engine's plan takes no run-time sizes; use hipdnn.Compile or a plan file",
	ops.ErrUnsupported)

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
	} else if len(g.Dims) > 0 {
		return nil, errSizes
	}
	return u.Offer(), nil
}

// Workspace tunes first if the settings ask for that, since tuning changes the answer.
func (c compiler) Workspace(g *ops.Graph, d *runtime.Device, s knob.Settings) (int, error) {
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
	if err := u.Schedule(g, nil); err != nil {
		return 0, err
	}
	return u.Module.WorkspaceBytes(), nil
}

func (c compiler) Build(ctx context.Context, g *ops.Graph, d *runtime.Device, s knob.Settings) (Plan, error) {
	if g != nil && len(g.Dims) > 0 {
		return nil, errSizes
	}
	options := []hipdnn.Option{hipdnn.WithDevice(d.Name), hipdnn.WithBackend(string(c.backend))}
	for id, value := range s {
		options = append(options, hipdnn.WithKnob(id, value))
	}
	p, err := hipdnn.Compile(ctx, g, options...)
	if err != nil {
		return nil, err
	}
	return &compiled{Executable: p.Executable, copies: map[*runtime.Device]*runtime.Executable{}}, nil
}

// compiled is a plan on the device that it was built for. It follows a stream to any other GPU that its code fits.
type compiled struct {
	*runtime.Executable

	mu     sync.Mutex
	copies map[*runtime.Device]*runtime.Executable
	closed bool
}

func (c *compiled) WorkspaceBytes() int { return c.Plan().WorkspaceBytes }

func (c *compiled) Execute(s runtime.Stream, workspace uintptr, buffers []Buffer) error {
	return c.ExecuteSized(s, workspace, buffers, nil)
}

func (c *compiled) ExecuteSized(s runtime.Stream, workspace uintptr, buffers []Buffer, sizes []int) error {
	const usual = 32 // so many stay on the stack
	ordered, err := order(make([]runtime.Buffer, 0, usual), c.Plan().Tensors, buffers, sizes)
	if err != nil {
		return err
	}
	e, err := c.beside(s)
	if err != nil {
		return err
	}
	return e.Execute(s, runtime.Buffer{Address: workspace, Bytes: c.WorkspaceBytes()}, ordered...)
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
func order(ordered []runtime.Buffer, tensors []plan.Tensor, buffers []Buffer, sizes []int) ([]runtime.Buffer, error) {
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
			ordered = append(ordered, runtime.Buffer{Address: address, Bytes: sizeOf(buffers, sizes, t.UID)})
		default:
			ordered = append(ordered, runtime.Buffer{Address: address, Bytes: t.Bytes()})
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

// sizeOf returns the size of a buffer that is there, if the caller has given sizes.
func sizeOf(buffers []Buffer, sizes []int, uid int64) int {
	if len(sizes) != len(buffers) {
		return runtime.Unbounded
	}
	return sizes[slices.IndexFunc(buffers, func(b Buffer) bool { return b.UID == uid })]
}
