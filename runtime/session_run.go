package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"hipdnn/plan"
	"hipdnn/tensor"
)

// Run runs a program on the session's tensors, waits for it, and returns the outputs that are named. It first uploads
// the inputs that are given, and those stay too. Each output stays under its own name, or under that of the input which
// it replaces or is paired with. The inputs' dims give the run-time sizes.
//
// An error before the launches leaves the outputs' tensors undefined, but for those which are inputs too. After a
// [tensor.ErrIndex] the launches have run, and what they update in place has changed wherever its index was valid.
func (s *Session) Run(
	e *Executable, inputs map[string]*tensor.Array, fetch ...string,
) (outputs map[string]*tensor.Array, err error) {
	err = s.locked(func() error {
		b, swapped, err := s.queue(e, inputs, fetch)
		if err != nil {
			return err
		}
		if err := s.device.Sync(0); err != nil {
			return err
		}
		if err := b.executable.CheckIndices(0, b.Workspace); err != nil {
			return err
		}
		s.swap(swapped)
		outputs = map[string]*tensor.Array{}
		for _, name := range fetch {
			output := &b.Plan().Tensors[b.Plan().Position(name, true)]
			if outputs[name], err = s.download(s.home(output)); err != nil {
				return err
			}
		}
		return nil
	})
	return outputs, err
}

// home returns the name under which an output stays.
func (s *Session) home(output *plan.Tensor) string {
	return cmp.Or(s.pairs[output.Name], output.Replaces, output.Name)
}

// sizedFor returns the executable, with fixed shapes, that takes some inputs and the session's tensors.
func (s *Session) sizedFor(e *Executable, inputs map[string]*tensor.Array) (*Executable, error) {
	var refusals []error
	for _, candidate := range e.Sizes() {
		shapes, err := s.shapesOfInputs(candidate.plan, inputs)
		if err != nil {
			return nil, err
		}
		sizes, err := candidate.plan.SizesOf(shapes)
		if last := s.lastRuns[e.loaded]; last != nil && last.executable.loaded == candidate.loaded &&
			slices.Equal(last.executable.sizes, sizes) {
			candidate = last.executable
		} else if err == nil {
			candidate, err = candidate.At(sizes...)
		}
		if err == nil {
			err = s.checkInputs(candidate.plan, inputs)
		}
		if err == nil {
			return candidate, nil
		}
		refusals = append(refusals, err)
	}
	return nil, fmt.Errorf("%w: %w", ErrBuffer, errors.Join(refusals...))
}

// shapesOfInputs returns an array, perhaps without data, for each input of a plan that needs one.
func (s *Session) shapesOfInputs(p *plan.Plan, inputs map[string]*tensor.Array) (map[string]*tensor.Array, error) {
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if p.Position(name, false) < 0 { // it would otherwise be dropped in silence, and a stale tensor used
			return nil, fmt.Errorf("%w: the program has no input %q", ErrNoTensor, name)
		}
	}
	shapes := map[string]*tensor.Array{}
	for _, t := range p.Tensors {
		switch r := s.tensors[t.Name]; {
		case t.Ragged != "":
			return nil, fmt.Errorf("%w: tensor %q is ragged, and a session holds none such; use Execute", ErrBuffer,
				t.Name)
		case t.Output, t.Default != nil:
		case inputs[t.Name] != nil:
			shapes[t.Name] = inputs[t.Name]
		case t.ByValue:
			return nil, fmt.Errorf("%w: the scalar %q must be given at each run", ErrNoTensor, t.Name)
		case r == nil:
			return nil, fmt.Errorf("%w: input %q is not given, and the session does not hold it", ErrNoTensor, t.Name)
		case len(p.Dims) > 0:
			shapes[t.Name] = &tensor.Array{Type: r.Type, Dims: r.Dims}
		}
	}
	return shapes, nil
}

func (s *Session) checkInputs(p *plan.Plan, inputs map[string]*tensor.Array) error {
	for _, t := range p.Tensors {
		switch r := s.tensors[t.Name]; {
		case t.Output:
		case inputs[t.Name] != nil:
			if err := inputs[t.Name].Fits(&t.Desc); err != nil {
				return fmt.Errorf("input %q: %w", t.Name, err)
			}
		case !t.ByValue && !lieAlike(&r.Desc, &t.Desc):
			return fmt.Errorf("input %q must be %s with strides %v, but the session's is %s with strides %v",
				t.Name, tensor.Shape(t.Type, t.Dims), t.Strides, tensor.Shape(r.Type, r.Dims), r.Strides)
		}
	}
	return nil
}

// lieAlike reports whether two tensors have each element at the same offset.
func lieAlike(a, b *tensor.Desc) bool {
	if a.Type != b.Type || !slices.Equal(a.Dims, b.Dims) {
		return false
	}
	for axis, n := range a.Dims {
		if n > 1 && a.Strides[axis] != b.Strides[axis] {
			return slices.Contains(a.Dims, 0)
		}
	}
	return true
}

// queue starts a run. It returns its binding, and the names whose next values it leaves in spares.
func (s *Session) queue(
	e *Executable, inputs map[string]*tensor.Array, fetch []string,
) (b *Binding, swapped []string, err error) {
	if e == nil || s.device == nil || e.device.Name != s.device.Name {
		return nil, nil, fmt.Errorf("%w: the program must be loaded on the session's device", ErrBuffer)
	}
	sized, err := s.sizedFor(e, inputs)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range fetch {
		if sized.plan.Position(name, true) < 0 {
			return nil, nil, fmt.Errorf("%w: the program has no output %q", ErrNoTensor, name)
		}
	}
	buffers := make([]Buffer, len(sized.plan.Tensors))
	if err := s.workspace.reserve(s.device, sized.plan.WorkspaceBytes); err != nil {
		return nil, nil, fmt.Errorf("the workspace: %w", err)
	}
	if err := s.bindInputs(sized.plan, inputs, buffers); err != nil {
		return nil, nil, err
	}
	if swapped, err = s.bindOutputs(sized, buffers); err != nil {
		return nil, nil, err
	}
	if b, err = s.binding(e, sized, buffers); err != nil {
		return nil, nil, err
	}
	return b, swapped, b.Execute(0)
}

// swap makes the spares of some names their tensors.
func (s *Session) swap(names []string) {
	for _, name := range names {
		s.tensors[name], s.spares[name] = s.spares[name], s.tensors[name]
	}
}

func (s *Session) bindInputs(p *plan.Plan, inputs map[string]*tensor.Array, buffers []Buffer) error {
	for i, t := range p.Tensors {
		given := inputs[t.Name]
		switch {
		case t.Output, t.ByValue && given == nil:
			continue
		case t.ByValue:
			buffers[i] = ScalarOf(given)
			continue
		case given != nil:
			if err := s.upload(t.Name, &t.Desc, given); err != nil {
				return err
			}
		}
		buffers[i] = s.tensors[t.Name].memory.Buffer
	}
	return nil
}

// bindOutputs lays an output on the input that it becomes, wherever the plan allows that. It returns the names of the
// other such inputs, whose next values go to spares.
func (s *Session) bindOutputs(e *Executable, buffers []Buffer) (swapped []string, err error) {
	taken := map[string]string{}
	for i, t := range e.plan.Tensors {
		if !t.Output {
			continue
		}
		name, in := s.home(&t), s.tensors
		if other, isTaken := taken[name]; isTaken {
			return nil, fmt.Errorf("%w: the outputs %q and %q would both stay as %q", ErrBuffer, other, t.Name, name)
		}
		taken[name] = t.Name
		if input := e.plan.Position(name, false); input >= 0 && !e.plan.Tensors[input].ByValue {
			if lieAlike(&t.Desc, &e.plan.Tensors[input].Desc) && e.mayReplace(&e.needs[i], &e.needs[input]) {
				buffers[i] = buffers[input]
				continue
			}
			if t.Partial {
				return nil, fmt.Errorf("%w: the output %q is written only in part, and cannot lie on the input %q",
					ErrBuffer, t.Name, name)
			}
			in, swapped = s.spares, append(swapped, name)
		}
		if t.Partial {
			if err := s.holdPartial(name, &t.Desc); err != nil {
				return nil, err
			}
		}
		r, err := s.place(in, name, &t.Desc)
		if err != nil {
			return nil, err
		}
		buffers[i] = r.memory.Buffer
	}
	return swapped, nil
}

// holdPartial makes sure of a tensor that a run writes only in part. If the session has none yet, it starts as zeros.
func (s *Session) holdPartial(name string, d *tensor.Desc) error {
	r := s.tensors[name]
	if r == nil {
		return s.upload(name, d, tensor.NewArray(d.Type, d.Dims...))
	} else if !lieAlike(&r.Desc, d) {
		return fmt.Errorf("%w: the output %q is written only in part, so the session's must be %s with strides %v",
			ErrBuffer, name, tensor.Shape(d.Type, d.Dims), d.Strides)
	}
	return nil
}

// binding returns one for some buffers. If a program's last run had the same, its launches are captured.
func (s *Session) binding(e, sized *Executable, buffers []Buffer) (*Binding, error) {
	memory, last := s.workspace.memory, s.lastRuns[e.loaded]
	if last != nil && last.executable == sized && last.memory == memory && slices.Equal(last.Buffers, buffers) {
		if last.captured() || len(sized.launches) < manyLaunches {
			return last, nil
		}
		return last, last.Capture()
	}
	var err error
	maps.DeleteFunc(s.lastRuns, func(program *loaded, b *Binding) bool {
		if program != e.loaded && !program.isClosed() {
			return false
		}
		if b.captured() { // and perhaps still running
			err = errors.Join(err, s.device.Sync(0), b.forget())
		}
		return true
	})
	s.lastRuns[e.loaded] = &Binding{Buffers: buffers, Workspace: memory.Buffer, executable: sized, memory: memory}
	return s.lastRuns[e.loaded], err
}

func (c *loaded) isClosed() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.modules == nil
}
