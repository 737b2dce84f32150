package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"hipdnn/runtime"
	"hipdnn/verify"
)

func verifyCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "verify (GRAPH|PLAN)...",
		Short: "Check graphs on a device against the float64 reference",
		Long: `Run each graph on test data and compare it with the float64 reference.

Each element's bound follows from the graph's types and the length of its sums. The check also fails
if anything but the outputs' elements is written, or if two runs differ.`,
		Example: "  hipdnnc verify graphs/*.json --device host:gfx942",
		Args:    cobra.MinimumNArgs(1),
	}
	var flags runFlags
	flags.add(c, "")
	c.RunE = func(c *cobra.Command, args []string) error {
		return eachInput(c, args, func(path string, in input) error {
			return flags.withCode(c, in, func(p *runtime.Executable) error {
				inputs, err := verify.Inputs(in.graph, flags.seed)
				if err != nil {
					return err
				}
				done := progress(c, "checking "+path)
				report, err := verify.Check(c.Context(), in.graph, p, inputs)
				if done(); err != nil {
					return err
				}
				open := ""
				if report.Open > 0 {
					open = fmt.Sprintf("; %d follow an overflow or a pole and are not checked", report.Open)
				}
				if report.Together > 0 {
					open += fmt.Sprintf("; %d lie deep in the graph and are judged together", report.Together)
				}
				fmt.Fprintf(c.OutOrStdout(), "ok  %s on %s: %d elements, the worst at %.2f of its bound%s\n", path, p.Device().Name, report.Elements, report.Worst, open)
				return nil
			})
		})
	}
	return c
}
