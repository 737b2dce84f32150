package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"hipdnn"
	"hipdnn/ops"
)

func verifyCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "verify GRAPH...",
		Short: "Check graphs on a device against the float64 reference",
		Long: `Run each graph on test data and compare it with the float64 reference.

Each element's bound follows from the graph's types and the length of its sums. The check also fails
if anything but the outputs' elements is written, or if two runs differ.`,
		Example: "  hipdnnc verify graphs/*.json --device host:gfx942",
		Args:    cobra.MinimumNArgs(1),
	}
	var flags jitFlags
	flags.add(c, "")
	c.RunE = func(c *cobra.Command, args []string) error {
		return eachGraph(c, args, func(path string, g *ops.Graph) error {
			return flags.withProgram(c, g, func(p *hipdnn.Program) error {
				done := progress(c, "checking "+path)
				report, err := p.Verify(c.Context(), flags.seed)
				if done(); err != nil {
					return err
				}
				open := ""
				if report.Open > 0 {
					open = fmt.Sprintf("; %d follow an overflow or a pole and are not checked", report.Open)
				}
				fmt.Fprintf(c.OutOrStdout(), "ok  %s on %s: %d elements, the worst at %.2f of its bound%s\n", path, p.Device().Name, report.Elements, report.Worst, open)
				return nil
			})
		})
	}
	return c
}
