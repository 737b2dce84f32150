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
	Name      string  `json:"name"`
	Device    string  `json:"device"`
	Launches  int     `json:"launches"`
	TimeUS    float64 `json:"time_us"`
	CompileMS float64 `json:"compile_ms"`
	Verified  bool    `json:"verified"`
	Unchecked bool    `json:"unchecked,omitempty"` // the check found no fault, but could not have
}

func benchCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "bench (GRAPH|PLAN)...",
		Short: "Check and time graphs",
		Long: `Check each graph against the reference, and then time it.

The time is the median of 30 runs, each after 256 MiB were written to empty the caches. The compile
time runs from the graph to loaded code, and is short if the code was in the cache.

--dim gives values to run-time sizes. One that has none is timed in the middle of its range.`,
		Example: "  hipdnnc bench graphs/*.json --json",
		Args:    cobra.MinimumNArgs(1),
	}
	var flags runFlags
	flags.add(c, "")
	check := c.Flags().Bool("verify", true,
		"check each graph first; for a large one that takes far longer than timing it")
	tune := c.Flags().Bool("tune", false, "tune each graph first, as the command tune does")
	asJSON := c.Flags().Bool("json", false, "print JSON")
	c.RunE = func(c *cobra.Command, args []string) error {
		timings := []timing{}
		if _, err := runtime.Open(flags.device); err != nil { // starting the driver is no part of compiling
			return err
		}
		err := eachInput(c, args, func(path string, in input) error {
			g, err := in.sizedGraph()
			if err != nil {
				return err
			} else if in.sizes == nil && len(in.graph.Dims) > 0 {
				label := labelOf(in.oneSize())
				path, in.label = path+label, in.label+label
			}
			if err := verify.Admits(g); err != nil && *check {
				return fmt.Errorf("%w; --verify=false times it all the same", err)
			}
			if *tune && in.plan == nil {
				if _, err := flags.tune(c, in, tuner.DefaultBudget, false); err != nil {
					return err
				}
			}
			start := time.Now()
			return flags.withCode(c, in, func(p *runtime.Executable) error {
				p, err := p.At(dim.InOrder(p.Plan().Dims, in.oneSize())...)
				if err != nil {
					return err
				}
				t := timing{
					Name: baseName(strings.TrimSuffix(path, in.label)) + in.label, Device: p.Device().Name,
					Launches: len(p.Plan().Launches), CompileMS: time.Since(start).Seconds() * 1e3,
				}
				done := progress(c, "checking and timing "+path)
				err = t.measure(c, g, p, flags.seed, *check)
				done()
				if err != nil && !isVerdict(err) {
					return err
				}
				timings = append(timings, t)
				if !*asJSON {
					fmt.Fprintf(c.OutOrStdout(), "%-28s %12.1f us on %s  launches %d  compile %.1f ms  verified %t\n",
						t.Name, t.TimeUS, t.Device, t.Launches, t.CompileMS, t.Verified)
				}
				return err
			})
		})
		if *asJSON {
			err = errors.Join(err, printJSON(c, timings))
		}
		return err
	}
	return c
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
	t.TimeUS = float64(median.Nanoseconds()) / 1e3
	t.Verified, t.Unchecked = check && verdict == nil, errors.Is(verdict, verify.ErrUnchecked)
	return verdict
}
