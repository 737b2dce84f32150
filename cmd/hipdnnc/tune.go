package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/tuner"
	"hipdnn/internal/driver/tuning"
	"hipdnn/jit"
	"hipdnn/runtime"
)

func tuneCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "tune GRAPH...",
		Short: "Time other schedules for graphs' kernels, and record the best",
		Long: `Compile other schedules for each graph's products and attention, drop those that spill, verify and
time the rest, and add the best to the tuning record. Every later compile for that chip uses it, ahead of
time too. Each find is saved at once, so an interrupted run loses nothing.

Among run-time sizes it tunes the kernels that run at the values of --dim, or else in the middle of the ranges.`,
		Example: "  hipdnnc tune graph.json --tuning tuning.json\n" +
			"  hipdnnc compile graph.json --tuning tuning.json --arch gfx942 -o graph.plan",
		Args: cobra.MinimumNArgs(1),
	}
	var flags runFlags
	flags.addDevice(c, "")
	budget := c.Flags().Duration("budget", tuner.DefaultBudget, "time for each graph")
	again := c.Flags().Bool("again", false, "also redo what the record holds")
	c.RunE = func(c *cobra.Command, args []string) error {
		if *budget <= 0 {
			return badUsage("--budget must be positive, such as 30s")
		}
		return eachInput(c, args, func(path string, in input) error {
			r, err := flags.tune(c, in, *budget, *again)
			state := ""
			if !r.Finished {
				state = "; the budget ended first"
			}
			switch {
			case err != nil:
			case r.Tried == 0:
				fmt.Fprintf(c.OutOrStdout(), "%s: nothing new was timed%s\n", path, state)
			default:
				fmt.Fprintf(c.OutOrStdout(), "%s: from %v to %v, after %d schedules%s\n",
					path, r.Before, r.After, r.Tried, state)
			}
			return err
		})
	}
	return c
}

func (f *runFlags) tune(c *cobra.Command, in input, budget time.Duration, again bool) (tuner.Result, error) {
	device, err := runtime.Open(f.device)
	if err != nil {
		return tuner.Result{}, err
	}
	return tuner.Job{
		Graph: in.graph, Device: device, Backend: jit.Backend(*f.backend), File: tuning.Path(""), Budget: budget,
		Again: again, Sizes: in.sizes,
		Progress: func(line string) { fmt.Fprintln(c.ErrOrStderr(), line) },
	}.Run(c.Context())
}

// checkTuningFile refuses a --tuning file that does not exist, unless the command may tune, and so make it.
func checkTuningFile(c *cobra.Command, path string) error {
	knobs, _ := c.Flags().GetStringArray("knob")
	tunes := c.Name() == "tune" || c.Flags().Changed("tune") ||
		strings.Contains(strings.Join(knobs, ";")+os.Getenv(build.KnobsVariable), build.TuningKnob)
	if path == "" || tunes {
		return nil
	}
	if _, err := os.Stat(path); err != nil {
		return badInput{fmt.Errorf("--tuning: %w", err)}
	}
	return nil
}
