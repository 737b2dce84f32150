package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"hipdnn/internal/base/limit"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// ErrNoTensor is the error for a name that a session does not hold.
var ErrNoTensor = errors.New("no such tensor")

// Session owns named tensors on a device. Any number of programs find their inputs in it by name, and leave their
// outputs there. So they share one copy of some weights, and keep state from one call to the next. It may be used from
// several goroutines, which take turns, and must be closed.
type Session struct {
	device *Device

	mu      sync.Mutex
	tensors map[string]*resident // nil once closed
	pairs   map[string]string    // from an output to the input that it becomes
	// spares holds where the next value of an input goes, if it cannot be written over the present one.
	spares    map[string]*resident
	workspace resident
	outbox    outbox
	// lastRuns holds each program's latest arguments, so that a run which repeats them can be replayed.
	lastRuns map[*loaded]*Binding
}

// resident is a tensor in device memory, which may be larger than it needs.
type resident struct {
	tensor.Desc
	memory *Memory
}

// NewSession returns an empty session on a device, such as that of a program.
func NewSession(d *Device) *Session {
	return &Session{
		device: d, tensors: map[string]*resident{}, pairs: map[string]string{}, spares: map[string]*resident{},
		lastRuns: map[*loaded]*Binding{},
	}
}

// locked runs a function while no other does, unless the session is closed.
func (s *Session) locked(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tensors == nil {
		return ErrClosed
	}
	return f()
}

func (s *Session) find(name string) (*resident, error) {
	if r := s.tensors[name]; r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("%w: the session holds none called %q", ErrNoTensor, name)
}

func (r *resident) capacity() int {
	if r == nil || r.memory == nil {
		return 0
	}
	return r.memory.Bytes
}

func (r *resident) free() error {
	if r == nil || r.memory == nil {
		return nil
	}
	return r.memory.Close()
}

// reserve makes room for so many bytes, and may lose what was there. If it fails, nothing has changed. A tensor that
// has grown once will grow again, so it gets half as much more if that can be had.
func (r *resident) reserve(d *Device, bytes int) error {
	if r.memory != nil && r.capacity() >= bytes {
		return nil
	}
	generous := max(bytes, r.capacity()+r.capacity()/2)
	memory, err := d.Alloc(generous)
	if err != nil && generous > bytes {
		memory, err = d.Alloc(bytes)
	}
	if err != nil {
		return err
	}
	old := *r
	r.memory = memory
	return old.free()
}

// place gives a name in one of the session's maps room for a tensor, with undefined contents.
func (s *Session) place(in map[string]*resident, name string, d *tensor.Desc) (*resident, error) {
	r := in[name]
	if r == nil {
		r = &resident{}
	}
	if err := r.reserve(s.device, d.Bytes()); err != nil {
		return nil, fmt.Errorf("tensor %q, %s: %w", name, tensor.Shape(d.Type, d.Dims), err)
	}
	r.Desc, in[name] = tensor.Desc{Type: d.Type, Dims: slices.Clone(d.Dims), Strides: slices.Clone(d.Strides)}, r
	return r, nil
}

// upload stores an array, which must fit a layout.
func (s *Session) upload(name string, d *tensor.Desc, a *tensor.Array) error {
	r, err := s.place(s.tensors, name, d)
	if err != nil {
		return err
	}
	data := a.Data
	if !d.IsRowMajor() {
		data = make([]byte, d.Bytes())
		d.Scatter(data, a.Data)
	}
	return s.device.Upload(r.memory.Buffer, data)
}

func (s *Session) download(name string) (*tensor.Array, error) {
	r, err := s.find(name)
	if err != nil {
		return nil, err
	}
	data := make([]byte, r.Bytes())
	if err := s.device.Download(data, r.memory.Buffer); err != nil {
		return nil, err
	}
	return r.Gather(data), nil
}

// rowMajor returns the layout of a tensor without gaps, if it can be one.
func rowMajor(name string, t tensor.Type, dims []int) (*tensor.Desc, error) {
	valid, room := t.Valid() && len(dims) > 0 && len(dims) <= limit.Rank, limit.Span
	for _, n := range dims {
		room /= max(n, 1)
		valid = valid && n >= 0 && room > 0
	}
	if !valid {
		return nil, fmt.Errorf("%w: tensor %q needs a type, and from 1 to %d dims with at most 2^40 elements, not %v",
			ErrBuffer, name, limit.Rank, dims)
	}
	return &tensor.Desc{Type: t, Dims: dims, Strides: tensor.Packed(dims)}, nil
}

// Set copies an array to the device, in row-major order, in place of whatever had the name.
func (s *Session) Set(name string, a *tensor.Array) error {
	if a == nil {
		return fmt.Errorf("%w: the array for %q is nil", ErrBuffer, name)
	}
	d, err := rowMajor(name, a.Type, a.Dims)
	if err != nil {
		return err
	}
	if err := a.Fits(d); err != nil {
		return fmt.Errorf("%w: tensor %q: %w", ErrBuffer, name, err)
	}
	return s.locked(func() error { return s.upload(name, d, a) })
}

// Zero is [Session.Set] for a tensor whose bytes are all zero, such as an empty cache. It copies nothing.
func (s *Session) Zero(name string, t tensor.Type, dims ...int) error {
	d, err := rowMajor(name, t, dims)
	if err != nil {
		return err
	}
	return s.locked(func() error {
		r, err := s.place(s.tensors, name, d)
		if err != nil {
			return err
		}
		return s.device.Fill(0, r.memory.Slice(0, d.Bytes()), 0)
	})
}

// Get copies a tensor to the host.
func (s *Session) Get(name string) (a *tensor.Array, err error) {
	err = s.locked(func() (err error) {
		a, err = s.download(name)
		return err
	})
	return a, err
}

// Rename gives a tensor another name, and frees whatever had that.
func (s *Session) Rename(from, to string) error {
	return s.locked(func() error {
		r, err := s.find(from)
		if err != nil {
			return err
		}
		delete(s.tensors, from)
		old := s.tensors[to]
		s.tensors[to] = r
		return old.free()
	})
}

// Delete frees a tensor, if there is one of that name.
func (s *Session) Delete(name string) error {
	return s.locked(func() error {
		err := errors.Join(s.tensors[name].free(), s.spares[name].free())
		delete(s.tensors, name)
		delete(s.spares, name)
		return err
	})
}

// Pair has every later run keep an output under the name of an input, as a model's present becomes its past. Their dims
// may differ. An output that replaces an input in its graph needs no such call.
func (s *Session) Pair(output, input string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pairs[output] = input
}

// Weights is where [Session.Load] finds tensors, such as a checkpoint of package tensorfile.
type Weights interface {
	Has(name string) bool
	Read(name string) (*tensor.Array, error)
}

// Load uploads those of a program's inputs that the session lacks and the weights have. It reads each while the one
// before is on its way. Each is laid out as the program wants it, and floats are converted to its type.
func (s *Session) Load(e *Executable, weights Weights) error {
	if e == nil || weights == nil {
		return fmt.Errorf("%w: loading needs a program and weights", ErrBuffer)
	}
	return s.locked(func() error {
		wanted := slices.DeleteFunc(slices.Clone(e.plan.Tensors), func(t plan.Tensor) bool {
			return t.Output || t.ByValue || s.tensors[t.Name] != nil || !weights.Has(t.Name)
		})
		var previous errgroup.Group
		for _, t := range wanted {
			a, err := readWeight(weights, &t.Desc)
			if err := cmp.Or(previous.Wait(), err); err != nil {
				return err
			}
			previous.Go(func() error { return s.upload(t.Name, &t.Desc, a) })
		}
		return previous.Wait()
	})
}

func readWeight(weights Weights, d *tensor.Desc) (*tensor.Array, error) {
	a, err := weights.Read(d.Name)
	if err != nil {
		return nil, err
	}
	if a != nil && a.Type != d.Type && a.Type.IsFloat() && d.Type.IsFloat() && slices.Equal(a.Dims, d.Dims) {
		a = a.Converted(d.Type)
	}
	if err := a.Fits(d); err != nil {
		return nil, fmt.Errorf("%w: weight %q: %w", ErrBuffer, d.Name, err)
	}
	return a, nil
}

// Bytes returns how much device memory the session holds, with its workspace.
func (s *Session) Bytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := 0
	for _, r := range s.residents() {
		total += r.capacity()
	}
	return total
}

func (s *Session) residents() []*resident {
	own := []*resident{&s.workspace, &s.outbox.resident}
	return slices.AppendSeq(slices.AppendSeq(own, maps.Values(s.tensors)), maps.Values(s.spares))
}

// Close frees every tensor. It does not close the programs. Closing it again does nothing.
func (s *Session) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.lastRuns {
		err = errors.Join(err, b.forget())
	}
	for _, r := range s.residents() {
		err = errors.Join(err, r.free())
	}
	s.tensors, s.spares, s.lastRuns = nil, nil, nil
	return err
}
