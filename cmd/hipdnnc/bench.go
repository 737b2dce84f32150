package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hipdnn/internal/driver/bench"
	"hipdnn/internal/driver/tuner"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor/dim"
	"hipdnn/verify"
)

type timing struct {
	Name           string  `json:"name"`
	Device         string  `json:"device"`
	Launches       int     `json:"launches"`
	TimeUS         float64 `json:"time_us"`
	CompileMS      float64 `json:"compile_ms"`
	Verified       bool    `json:"verified"`
	Unchecked      bool    `json:"unchecked,omitempty"` // the check found no fault, but could not have
	*bench.Profile         // with --kernels
}

type benchFlags struct {
	runFlags
	check, tuneFirst, json, kernels bool
	traceFile                       string

	timings []timing
	trace   bench.Trace
}

func benchCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "bench (GRAPH|PLAN)...",
		Short: "Check and time graphs",
		Long: `Check each graph against the reference, and then time it.

The time is the median of 30 runs, each after 256 MiB were written to empty the caches. The compile
time runs from the graph to loaded code, and is short if the code was in the cache.

--dim gives values to run-time sizes. One that has none is timed in the middle of its range.

--kernels also times each launch, and lists the kernels with the slowest first: their bytes against
the rate at which the device fills its memory, their FLOPs against its peak on 16-bit floats, and the
nodes in them. --trace writes those times as a timeline, which ui.perfetto.dev opens.`,
		Example: "  hipdnnc bench graphs/*.json --json\n" +
			"  hipdnnc bench model.onnx --dim batch=8 --kernels --trace model.trace.json",
		Args: cobra.MinimumNArgs(1),
	}
	f := &benchFlags{timings: []timing{}}
	f.add(c, "")
	c.Flags().BoolVar(&f.check, "verify", true,
		"check each graph first; for a large one that takes far longer than timing it")
	c.Flags().BoolVar(&f.tuneFirst, "tune", false, "tune each graph first, as the command tune does")
	c.Flags().BoolVar(&f.json, "json", false, "print JSON")
	c.Flags().BoolVar(&f.kernels, "kernels", false, "list each kernel's time, bytes, FLOPs and nodes")
	c.Flags().StringVar(&f.traceFile, "trace", "", "write a timeline of the kernels to this file, for Perfetto")
	c.RunE = func(c *cobra.Command, args []string) error {
		if f.traceFile == "-" {
			return badUsage("--trace takes a file, since the times go to standard output")
		} else if err := keepInputs(f.traceFile, args...); err != nil {
			return err
		}
		if _, err := runtime.Open(f.device); err != nil { // starting the driver is no part of compiling
			return err
		}
		err := eachInput(c, args, func(path string, in input) error { return f.benchOne(c, path, in) })
		if f.json {
			err = errors.Join(err, printJSON(c, f.timings))
		}
		return errors.Join(err, f.writeTrace(c))
	}
	return c
}

func (f *benchFlags) benchOne(c *cobra.Command, path string, in input) error {
	g, err := in.sizedGraph()
	if err != nil {
		return err
	} else if in.sizes == nil && len(in.graph.Dims) > 0 {
		label := labelOf(in.oneSize())
		path, in.label = path+label, in.label+label
	}
	if err := verify.Admits(g); err != nil && f.check {
		return fmt.Errorf("%w; --verify=false times it all the same", err)
	}
	if f.tuneFirst && in.plan == nil {
		if _, err := f.tune(c, in, tuner.DefaultBudget, false); err != nil {
			return err
		}
	}
	start := time.Now()
	return f.withCode(c, in, func(p *runtime.Executable) error {
		p, err := p.At(dim.InOrder(p.Plan().Dims, in.oneSize())...)
		if err != nil {
			return err
		}
		t := timing{
			Name: baseName(strings.TrimSuffix(path, in.label)) + in.label, Device: p.Device().Name,
			Launches: len(p.Plan().Launches), CompileMS: time.Since(start).Seconds() * 1e3,
		}
		done := progress(c, "checking and timing "+path)
		verdict := t.measure(c, g, p, f.seed, f.check)
		if verdict != nil && !isVerdict(verdict) {
			err = verdict
		} else if f.kernels || f.traceFile != "" {
			t.Profile, err = f.profile(c, in, p)
		}
		done()
		if err != nil {
			return err
		}
		return errors.Join(verdict, f.report(c, t))
	})
}

func (f *benchFlags) report(c *cobra.Command, t timing) error {
	if f.traceFile != "" {
		f.trace.Add(t.Name+" on "+t.Device, t.Profile)
	}
	if !f.kernels {
		t.Profile = nil
	}
	f.timings = append(f.timings, t)
	if f.json {
		return nil
	}
	fmt.Fprintf(c.OutOrStdout(), "%-28s %12.1f us on %s  launches %d  compile %.1f ms  verified %t\n",
		t.Name, t.TimeUS, t.Device, t.Launches, t.CompileMS, t.Verified)
	if t.Profile == nil {
		return nil
	}
	return printProfile(c.OutOrStdout(), t.Profile)
}

// writeTrace leaves the file alone if nothing was timed.
func (f *benchFlags) writeTrace(c *cobra.Command) error {
	if len(f.trace.Events) == 0 {
		return nil
	}
	data, err := marshalJSON(f.trace)
	if err != nil {
		return err
	}
	return writeFile(c, f.traceFile, data)
}

func isVerdict(err error) bool {
	return errors.Is(err, verify.ErrMismatch) || errors.Is(err, verify.ErrUnchecked)
}

// measure times the program even if it is wrong or could not be checked, and then returns that verdict.
func (t *timing) measure(c *cobra.Command, g *ops.Graph, p *runtime.Executable, seed uint64, check bool) error {
	var verdict error
	if check {
		_, verdict = verify.CheckSeed(c.Context(), g, p, seed)
	}
	if verdict != nil && !isVerdict(verdict) {
		return verdict
	}
	inputs, err := verify.Inputs(g, seed)
	if err != nil {
		return err
	}
	median, err := bench.Time(p, inputs)
	if err != nil {
		return err
	}
	t.TimeUS = bench.Microseconds(median)
	t.Verified, t.Unchecked = check && verdict == nil, errors.Is(verdict, verify.ErrUnchecked)
	return verdict
}
