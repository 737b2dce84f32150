// Package train makes a graph with a loss into one step of training, whose weights and optimiser stay in a session.
package train

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/format/tensorfile"
	"hipdnn/internal/base/atomicfile"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

const stepsName = "steps"

// Steps returns the input, one int64, that counts the steps before this one. A schedule or a random draw can follow it.
func Steps(g *ops.Graph) *ops.Tensor {
	if i := slices.IndexFunc(g.Tensors, func(t *ops.Tensor) bool { return t.Name == stepsName }); i >= 0 {
		return g.Tensors[i]
	}
	return g.Input(stepsName, tensor.I64, 1)
}

// Step lists the inputs that a graph replaces each time that it runs.
type Step struct {
	Weights []*ops.Tensor
	// State holds the count of steps, and what the optimiser keeps for each weight, under that weight's name and a
	// suffix.
	State []*ops.Tensor
}

// Minimize adds to a graph the gradients of its loss, and outputs that replace some of its inputs by what an optimiser
// makes of them. A weight of 16 bits gets a master copy in float, which it is rounded from after each step.
func Minimize(g *ops.Graph, loss *ops.Tensor, optimizer Optimizer, weights ...*ops.Tensor) (*Step, error) {
	if g == nil || optimizer == nil || len(weights) == 0 {
		return nil, fmt.Errorf("%w: minimising needs a graph, an optimiser and weights", ops.ErrInvalid)
	}
	if err := cmp.Or(g.Err(), checkWeights(g, weights)); err != nil {
		return nil, err
	}
	if err := optimizer.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ops.ErrInvalid, err)
	}
	gradients := ops.Gradients(loss, weights...)
	if err := g.Err(); err != nil {
		return nil, err
	}
	taken := Steps(g)
	step := &Step{Weights: slices.Clone(weights), State: []*ops.Tensor{taken}}
	steps := ops.Add(taken, g.Scalar(1).As(tensor.I64))
	for i, w := range weights {
		u := &update{g: g, step: step, weight: w, value: w, gradient: gradients[i], steps: steps}
		if !w.Type.IsHalf() {
			u.keep(w, optimizer.next(u))
			continue
		}
		master := u.state("master")
		u.gradient.As(tensor.F32)
		u.value = ops.Where(ops.Less(g.Scalar(0).As(tensor.I64), taken), master, w)
		u.keep(w, ops.Cast(u.keep(master, optimizer.next(u)), w.Type))
	}
	g.Output(nextName(taken), ops.Cast(steps, tensor.I64)).Replacing(taken)
	return step, g.Err()
}

// checkWeights requires inputs with names of their own, since a session finds them by those.
func checkWeights(g *ops.Graph, weights []*ops.Tensor) error {
	named := map[string]int{}
	for _, t := range g.Tensors {
		named[t.Name]++
	}
	if steps := Steps(g); named[nextName(steps)] > 0 || steps.Type != tensor.I64 || steps.Elements() != 1 {
		return fmt.Errorf("%w: a graph is minimised once, and the name %q is for the count of steps", ops.ErrInvalid,
			stepsName)
	}
	for _, w := range weights {
		switch {
		case w == nil || w.Virtual || w.ByValue || w.Data != nil || w.Constant != nil || !w.IsStatic():
			return fmt.Errorf("%w: every weight must be an input with a buffer and fixed dims", ops.ErrInvalid)
		case w.Name == "" || named[w.Name] != 1:
			return fmt.Errorf("%w: the weight %v needs a name of its own, and must be listed once", ops.ErrInvalid, w)
		case w.Type.IsSmallFloat():
			return fmt.Errorf("%w: the weight %v needs at least 16 bits", ops.ErrUnsupported, w)
		}
		named[w.Name]++
	}
	return nil
}

func nextName(input *ops.Tensor) string { return "next " + input.Name }

// update is the step of one weight.
type update struct {
	g               *ops.Graph
	step            *Step
	weight          *ops.Tensor
	value, gradient *ops.Tensor // in float or double
	steps           *ops.Tensor // with this one
}

func (u *update) wideType() tensor.Type {
	if u.weight.Type == tensor.F64 {
		return tensor.F64
	}
	return tensor.F32
}

func (u *update) constant(value float64) *ops.Tensor { return u.g.Scalar(value).As(u.wideType()) }

func (u *update) scale(x *ops.Tensor, factor float64) *ops.Tensor {
	return ops.Mul(x, u.constant(factor))
}

// state declares an input that lies as the weight does, and starts from zeros.
func (u *update) state(suffix string) *ops.Tensor {
	t := u.g.Input(u.weight.Name+"."+suffix, u.wideType(), u.weight.Dims...).Strided(u.weight.Strides...)
	u.step.State = append(u.step.State, t)
	return t
}

// keep makes a value the next of an input, and returns it.
func (u *update) keep(input, value *ops.Tensor) *ops.Tensor {
	return u.g.Output(nextName(input), value).Replacing(input)
}

// Names lists the tensors that [Step.Save] writes, in alphabetical order.
func (s *Step) Names() (names []string) {
	for _, t := range slices.Concat(s.Weights, s.State) {
		names = append(names, t.Name)
	}
	slices.Sort(names)
	return names
}

// Start gives a session the state from before the first step, unless it has loaded one.
func (s *Step) Start(session *runtime.Session, program *runtime.Executable) error {
	return session.Load(program, zeros(s.State))
}

// zeros is some tensors, as weights that are all zero.
type zeros []*ops.Tensor

func (z zeros) find(name string) int {
	return slices.IndexFunc(z, func(t *ops.Tensor) bool { return t.Name == name })
}

func (z zeros) Has(name string) bool { return z.find(name) >= 0 }

func (z zeros) Read(name string) (*tensor.Array, error) {
	t := z[z.find(name)]
	return tensor.NewArray(t.Type, t.Dims...), nil
}

// Save writes the weights and the state to a safetensors file, whole or not at all. A session that loads it goes on bit
// for bit as this one would.
func (s *Step) Save(session *runtime.Session, path string) error {
	arrays := map[string]*tensor.Array{}
	for _, name := range s.Names() {
		a, err := session.Get(name)
		if err != nil {
			return err
		}
		arrays[name] = a
	}
	data, err := tensorfile.Marshal(arrays)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o666)
}
