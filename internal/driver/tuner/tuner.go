// Package tuner times the schedules that a graph's kernels could have, one problem after another, and records the best.
package tuner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	goruntime "runtime"
	"slices"
	"time"

	"hipdnn/engine/knob"
	"hipdnn/internal/driver/bench"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/tuning"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// DefaultBudget is how long a graph is tuned for, unless the user says otherwise.
const DefaultBudget = 30 * time.Second

// seeds is how many sets of test data are tried for one on which the graph can be checked.
const seeds = 4

// Job is the tuning of one graph.
type Job struct {
	Graph   *ops.Graph
	Device  *runtime.Device
	Backend jit.Backend
	Knobs   knob.Settings
	File    string // of the record
	Budget  time.Duration
	Again   bool // whether to redo the problems that the record has
	// Sizes has a value for each run-time size, or else is nil for [verify.MiddleSizes]. The kernels that run there are
	// tuned.
	Sizes    map[string]int
	Progress func(line string) // may be nil
}

// Result gives the graph's time before and after. Both are 0 if there was nothing to try, or no time to.
type Result struct {
	Before, After time.Duration
	Tried         int
	Finished      bool
}

type search struct {
	Job
	Result
	picked  map[tunable.Problem]tunable.Option
	sources map[string]bool // that have been tried
	sized   *ops.Graph      // at the Sizes
	inputs  map[string]*tensor.Array
	scratch int // that the first plan uses
}

// Run tunes until it is done or the budget is spent. If ctx ends, what it has found is in the record, and it returns
// ctx's error.
func (j Job) Run(ctx context.Context) (Result, error) {
	s := &search{Job: j, sources: map[string]bool{}}
	if s.Sizes == nil {
		s.Sizes = verify.MiddleSizes(j.Graph)
	}
	limited, cancel := context.WithTimeout(ctx, j.Budget)
	defer cancel()
	err := s.run(limited)
	s.Finished = err == nil
	if limited.Err() != nil && errors.Is(err, limited.Err()) {
		err = ctx.Err()
	}
	return s.Result, err
}

func (s *search) schedule(picked map[tunable.Problem]tunable.Option) (*build.Unit, error) {
	u, err := build.NewFor(s.Device, s.Backend)
	if err != nil {
		return nil, err
	}
	u.Choices, u.Knobs = &tunable.Choices{Picked: picked}, s.Knobs
	return u, u.Schedule(s.Graph, nil)
}

func (s *search) run(ctx context.Context) error {
	first, err := build.NewFor(s.Device, s.Backend)
	if err != nil {
		return err
	}
	if err := tuning.Create(s.File); err != nil {
		return err
	}
	first.TuningFile, s.picked = s.File, map[tunable.Problem]tunable.Option{}
	if !s.Again {
		maps.Copy(s.picked, first.Recorded())
	}
	for {
		u, err := s.schedule(s.picked)
		if err != nil {
			return err
		}
		next := slices.IndexFunc(u.Choices.Offered, func(o tunable.Offer) bool { return !o.Recorded || o.Illegal })
		if next < 0 {
			return nil
		}
		if err := s.solve(ctx, u, u.Choices.Offered[next]); err != nil {
			return err
		}
	}
}

// candidate is an option whose code is on its way.
type candidate struct {
	option tunable.Option
	plan   *plan.Plan
	err    error
	done   chan struct{}
}

// compile starts on each unit, a few at a time.
func compile(ctx context.Context, options []tunable.Option, units []*build.Unit) (all []*candidate) {
	for _, option := range options {
		all = append(all, &candidate{option: option, done: make(chan struct{})})
	}
	go func() {
		slots := make(chan struct{}, goruntime.GOMAXPROCS(0))
		for i, c := range all {
			slots <- struct{}{}
			go func() {
				c.plan, c.err = units[i].Compile(ctx)
				close(c.done)
				<-slots
			}()
		}
	}()
	return all
}

// solve tries the options for one problem, beside the current unit.
func (s *search) solve(ctx context.Context, current *build.Unit, offer tunable.Offer) error {
	options, units := []tunable.Option{{}}, []*build.Unit{current}
	s.picked[offer.Problem], s.sources[current.SourceAt(s.Sizes)] = tunable.Option{}, true
	for _, option := range offer.Options {
		picked := maps.Clone(s.picked)
		picked[offer.Problem] = option
		u, err := s.schedule(picked)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if source := u.SourceAt(s.Sizes); !s.sources[source] {
			options, units, s.sources[source] = append(options, option), append(units, u), true
		}
	}
	if len(units) == 1 {
		return nil
	}
	s.report("%s: %d options", offer.Problem, len(units))
	candidates := compile(ctx, options, units)
	if err := s.drawInputs(); err != nil {
		return err
	}
	if s.After > 0 { // the current one has been timed
		candidates = candidates[1:]
	}
	for _, c := range candidates {
		if err := s.try(ctx, offer.Problem, c); err != nil {
			return err
		}
	}
	return s.save(offer.Problem)
}

func (s *search) save(problem tunable.Problem) error {
	return tuning.Save(s.File, build.TuningKey(s.Device.Arch), problem, s.picked[problem])
}

func (s *search) drawInputs() (err error) {
	if s.inputs != nil {
		return nil
	}
	if s.sized, err = s.Graph.At(s.Sizes); err != nil {
		return err
	}
	if err := verify.Admits(s.sized); err != nil {
		return err
	}
	s.inputs, err = verify.Inputs(s.sized, 0)
	return err
}

// try keeps a candidate if it is clearly faster. Only the first must work.
func (s *search) try(ctx context.Context, problem tunable.Problem, c *candidate) error {
	select {
	case <-ctx.Done():
	case <-c.done:
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	took, err := s.measure(ctx, c)
	s.Tried++
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && s.After == 0:
		return err
	case err != nil:
		s.report("  %s: dropped: %.200v", c.option, err)
		return nil
	}
	s.report("  %s: %v", c.option, took)
	if s.After == 0 {
		s.Before, s.After = took, took
	} else if took < s.After-s.After/100 {
		s.After, s.picked[problem] = took, c.option
		return s.save(problem)
	}
	return nil
}

func (s *search) measure(ctx context.Context, c *candidate) (took time.Duration, err error) {
	if c.err != nil {
		return 0, c.err
	}
	kernels, err := codeobject.ReadAll(c.plan.Modules())
	if err != nil {
		return 0, err
	}
	scratch := 0
	for _, k := range kernels {
		scratch += k.ScratchBytes
	}
	if s.After == 0 {
		s.scratch = scratch
	} else if scratch > s.scratch {
		return 0, fmt.Errorf("it spills %d bytes", scratch)
	}
	e, err := s.Device.Load(c.plan)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	err = verify.CheckOnce(ctx, s.Graph, e, s.inputs)
	for seed := uint64(1); s.After == 0 && seed < seeds && errors.Is(err, verify.ErrUnchecked); seed++ {
		if s.inputs, err = verify.Inputs(s.sized, seed); err == nil {
			err = verify.CheckOnce(ctx, s.Graph, e, s.inputs)
		}
	}
	if err != nil {
		return 0, err
	}
	return bench.Time(e, s.inputs)
}

func (s *search) report(format string, args ...any) {
	if s.Progress != nil {
		s.Progress(fmt.Sprintf(format, args...))
	}
}
