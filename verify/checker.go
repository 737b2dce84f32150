package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// The errors of a check.
var (
	// ErrMismatch is for a program that disagrees with the reference, or writes where it must not.
	ErrMismatch = errors.New("verification failed")
	// ErrUnchecked is for one that showed no fault, but whose check could not have found one either.
	ErrUnchecked = errors.New("could not be checked")
)

// Report describes a check that found no fault.
type Report struct {
	Elements int     // of the outputs, that were compared
	Sampled  bool    // whether those are only a sample
	Open     int     // of those, how many could hold anything, because they follow an overflow or a pole
	Together int     // of those compared, how many have bounds so wide that their errors are judged as a whole
	Inner    int     // tensors between kernels that were compared too
	Worst    float64 // the largest error, as a share of its bound

	// Among run-time sizes, the figures above add up those of all that were checked. Those left unchecked were too
	// large, or their data said too little; their kernels have passed at other sizes.
	Sizes, UncheckedSizes int
}

func (r Report) String() string {
	text := fmt.Sprintf("%d elements, the worst at %.2f of its bound", r.Elements, r.Worst)
	if r.Sampled {
		text = "a sample of " + text
	}
	if r.Sizes > 0 {
		text += fmt.Sprintf(", at %d sizes", r.Sizes)
	}
	if r.UncheckedSizes > 0 {
		text += fmt.Sprintf("; %d more sizes, with the same kernels, could not be checked", r.UncheckedSizes)
	}
	if r.Inner > 0 {
		text += fmt.Sprintf("; %d tensors between kernels agree too", r.Inner)
	}
	if r.Open > 0 {
		text += fmt.Sprintf("; %d follow an overflow or a pole and are not checked", r.Open)
	}
	if r.Together > 0 {
		text += fmt.Sprintf("; %d have wide bounds and are judged together", r.Together)
	}
	return text
}

// run is what a program did.
type run struct {
	plan        *plan.Plan
	outputs     map[string]*tensor.Array
	temporaries []*tensor.Array // for those of the plan's taps that lie in the workspace
	badIndex    error
}

// observation is what a kernel made of one tensor of the graph.
type observation struct {
	got    *tensor.Array
	launch int
	output bool
	// exclusive says that its users saw just these values, so that the reference may go on from them.
	exclusive bool
}

// checker compares one run with the reference.
type checker struct {
	Report
	ctx      context.Context
	graph    *ops.Graph
	inputs   map[string]*tensor.Array
	run      *run
	observed map[*ops.Tensor][]observation

	spent  *atomic.Int64 // nil unless tensors are sampled
	budget int           // for the samples of each

	adopted   map[*ops.Tensor]*tensor.Array // from which the reference goes on
	loose     []*comparison                 // of the outputs whose bounds say too little
	unchecked []*ops.Tensor
	overflow  string // where a value first was not finite
	failure   error
}

func newChecker(ctx context.Context, g *ops.Graph, inputs map[string]*tensor.Array, r *run, thorough bool) *checker {
	const totalBudget, leastBudget, hurry = 3.4e9, 2e8, 8
	c := &checker{ctx: ctx, graph: g, inputs: inputs, run: r, adopted: map[*ops.Tensor]*tensor.Array{}}
	c.findObservations()
	total, least := totalBudget, leastBudget
	if !thorough {
		total, least = total/hurry, least/hurry
	}
	if work(g) > total {
		c.spent, c.budget = &atomic.Int64{}, int(max(total/float64(len(c.observed)), least))
	}
	return c
}

// findObservations takes the plan's word for where the graph's tensors lie, but sees every output in any case.
func (c *checker) findObservations() {
	p, byUID := c.run.plan, map[int64]*ops.Tensor{}
	for _, t := range c.graph.Tensors {
		byUID[t.UID] = t
	}
	c.observed = map[*ops.Tensor][]observation{}
	ports := c.graph.Ports()
	for i, port := range ports {
		if port.Output {
			c.observed[port.Tensor] = []observation{{got: c.run.outputs[port.Key], launch: writer(p, i), output: true}}
		}
	}
	for i, tap := range p.Taps {
		t, got := byUID[tap.UID], c.run.temporaries[i]
		if t == nil || !slices.Equal(t.Dims, tap.Dims) || t.Ragged != nil {
			continue
		}
		if tap.Tensor != plan.Workspace && ports[tap.Tensor].Tensor == t {
			c.observed[t][0].exclusive = tap.Exclusive
			continue
		}
		if tap.Tensor != plan.Workspace {
			got = c.run.outputs[ports[tap.Tensor].Key]
		}
		if got != nil && slices.Equal(got.Dims, t.Dims) {
			c.observed[t] = append(c.observed[t], observation{got: got, launch: tap.Launch, exclusive: tap.Exclusive})
		}
	}
}

// writer returns the first launch that takes one of a plan's outputs.
func writer(p *plan.Plan, output int) int {
	return slices.IndexFunc(p.Launches, func(l plan.Launch) bool {
		return slices.ContainsFunc(l.Args, func(a plan.Arg) bool { return a.Tensor == output })
	})
}

// where names a tensor and the kernel that wrote it.
func (c *checker) where(t *ops.Tensor, launch int) string {
	if launch < 0 {
		return t.String()
	}
	launches := c.run.plan.Launches
	return fmt.Sprintf("%v, from kernel %s (launch %d of %d)", t, launches[launch].Kernel, launch+1, len(launches))
}

func (c *checker) method(model errorModel, stored func(t *ops.Tensor, v *values) *values) method {
	p := c.run.plan
	allowed := shortcuts{
		tf32: p.TF32, flushHalves: p.FlushesHalves, roundHalves: p.RoundsHalves, roundStates: p.RoundsStates,
		shortenSums: p.ShortensSums,
	}
	return method{errors: model, shortcuts: allowed, spent: c.spent, stored: stored}
}

// compareAll walks over the graph once, and stops at the first tensor that is wrong.
func (c *checker) compareAll() error {
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	e, err := evaluate(ctx, c.graph, c.inputs, c.method(boundErrors, func(t *ops.Tensor, want *values) *values {
		if c.failure == nil {
			c.failure = c.compareTensor(ctx, t, want)
		}
		if c.failure != nil {
			stop()
		}
		return c.goOn(t, want)
	}))
	switch {
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case c.failure != nil:
		return c.failure
	case err != nil:
		return err
	case e.badIndex != nil && c.run.badIndex == nil:
		return fmt.Errorf("%w: the program missed this: %v", ErrMismatch, e.badIndex.Error())
	case c.run.badIndex != nil:
		return c.run.badIndex
	}
	return c.judgeLoose()
}

func (c *checker) compareTensor(ctx context.Context, t *ops.Tensor, want *values) error {
	if !hasElements(t) {
		return nil
	}
	for _, o := range c.observed[t] {
		k := &comparison{tensor: t, got: o.got, want: want, launch: o.launch}
		c.sample(ctx, k)
		if k.wrong > 0 {
			return c.mismatch(k, k.describeFirst())
		}
		if k.notFinite && c.overflow == "" {
			c.overflow = "; the first value that is not finite is in " + c.where(t, o.launch)
		}
		// To go on from values that the bounds do not pin down would hide their errors.
		if o.exclusive && k.sharp() {
			c.adopted[t] = o.got
		}
		c.Worst = max(c.Worst, k.worst)
		if !o.output {
			c.Inner++
			continue
		}
		c.Elements += k.compared
		c.Open += k.unbounded
		c.Sampled = c.Sampled || k.compared < t.Elements()
		if !k.sharp() {
			c.loose = append(c.loose, k)
		}
	}
	return nil
}

func (c *checker) mismatch(k *comparison, how string) error {
	return fmt.Errorf("%w: %s: %s%s", ErrMismatch, c.where(k.tensor, k.launch), how, c.overflow)
}

// goOn returns what later nodes read for a tensor: the program's own values, if those have passed.
func (c *checker) goOn(t *ops.Tensor, want *values) *values {
	got := c.adopted[t]
	if got == nil {
		return want
	}
	v := valuesOf(got, t.Dims)
	v.traits = want.traits
	v.jumps, v.depth = false, 0
	return v
}

// verdict returns an error if a wrong output might have passed.
func (c *checker) verdict() error {
	if len(c.unchecked) == 0 {
		return nil
	}
	names := make([]string, len(c.unchecked))
	for i, t := range c.unchecked {
		names[i] = t.String()
	}
	return fmt.Errorf("%s %w: on this data, overflow or rounding could hide an error of %g%%%s",
		strings.Join(names, ", "), ErrUnchecked, 100*sharpness, c.overflow)
}
